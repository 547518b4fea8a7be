"""Two slowdowns that users of other engines have reported. Each ratio should be near 1.

One is a convolution whose weights are subnormal, over the same with ordinary weights. The other is
three models called in turn, over the sum of their times alone.
"""

import argparse
import importlib
import os
import time
from collections.abc import Callable
from functools import partial
from statistics import median

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle workers would spin beside the engines.

import numpy as np
from onnx import TensorProto, helper, numpy_helper

Run = Callable[[], object]
IMAGE = np.random.default_rng(0).random((1, 64, 56, 56), np.float32)
ROUNDS, RUNS = 7, 20
SETTLE_SECONDS = 0.1  # Lets the last session's workers stop spinning.


def convolution(engine: str, threads: int, weight: float) -> Run:
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["y"], pads=[1] * 4)],
        "convolution",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, IMAGE.shape)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.full((64, 64, 3, 3), weight, np.float32), "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    runtime = importlib.import_module(engine)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(model.SerializeToString(), options)
    return partial(session.run, None, {"x": IMAGE})


def seconds_in_turn(*runs: Run) -> float:
    time.sleep(SETTLE_SECONDS)
    start = time.perf_counter()
    for run in runs * RUNS:
        run()
    return time.perf_counter() - start


def subnormal_ratio(engine: str, threads: int) -> float:
    subnormal, ordinary = (convolution(engine, threads, weight) for weight in (1e-39, 0.1))
    return median(seconds_in_turn(subnormal) / seconds_in_turn(ordinary) for _ in range(ROUNDS))


def in_turn_ratio(engine: str, threads: int) -> float:
    runs = [convolution(engine, threads, weight) for weight in (0.1, 0.2, 0.3)]
    return median(seconds_in_turn(*runs) / sum(map(seconds_in_turn, runs)) for _ in range(ROUNDS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    args = parser.parse_args()
    print(f"{'':20}{'threads':>8}{'despina':>12}{'onnxruntime':>12}")
    for name, ratio in {"subnormal weights": subnormal_ratio, "in turn": in_turn_ratio}.items():
        for threads in args.threads:
            ours, theirs = (ratio(engine, threads) for engine in ("despina", "onnxruntime"))
            print(f"{name:20}{threads:8}{ours:12.2f}{theirs:12.2f}")


if __name__ == "__main__":
    main()
