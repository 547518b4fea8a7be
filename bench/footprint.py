"""Load time, peak resident memory, work memory and the cost of a new shape, beside ONNX Runtime.

Each measurement has a fresh process, and the engines take turns. The figures are medians.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import re
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle workers would spin beside the engines.

import numpy as np
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
ENGINES = ["despina", "onnxruntime"]
MIB = 1 << 20


def read_feed(folder: Path) -> Feed:
    return {file.stem: np.load(file) for file in folder.glob("*.npy")}


def peak_resident_bytes() -> int:
    """Linux only. `ru_maxrss` would include the peak of the process that started this one."""
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


def seconds_to_run(session: Any, feed: Feed) -> float:
    start = time.perf_counter()
    session.run(None, feed)
    return time.perf_counter() - start


def new_shape_seconds(session: Any, feed: Feed) -> float:
    """How much longer the first run of a shape takes than the second, for shorter last axes."""
    longest = min(array.shape[-1] for array in feed.values())
    extra = []
    for size in range(longest - 1, max(longest - 33, 0), -1):
        shorter = {name: array[..., :size].copy() for name, array in feed.items()}
        extra.append(seconds_to_run(session, shorter) - seconds_to_run(session, shorter))
    return median(extra)


def measure(engine: str, model: Path, inputs: Path, threads: int) -> dict[str, float]:
    runtime, feed = importlib.import_module(engine), read_feed(inputs)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    start = time.perf_counter()
    session = runtime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    figures = {"load, ms": (time.perf_counter() - start) * 1e3}
    for _ in range(5):
        session.run(None, feed)
    figures["peak resident, MiB"] = peak_resident_bytes() / MIB
    if not any(isinstance(declared.shape[-1], int) for declared in session.get_inputs()):
        figures["new shape, ms"] = new_shape_seconds(session, feed) * 1e3
    return figures


def in_fresh_process(engine: str, model: Path, inputs: Path, threads: int) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, engine, model, inputs, threads).result()


def work_size(despina: Path, model: Path, inputs: Path, threads: int) -> int:
    command = [despina, "bench", model, "--inputs", inputs, f"--threads={threads}", "--runs=1"]
    return int(json.loads(subprocess.check_output([*map(str, command), "--json"]))["work_size"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an .onnx file")
    parser.add_argument("inputs", type=Path, help="a folder with <name>.npy for each input")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--despina", type=Path, default=Path("target/dist/bin/despina"))
    args = parser.parse_args()
    case = args.model, args.inputs, args.threads
    rounds = [[in_fresh_process(engine, *case) for engine in ENGINES] for _ in range(args.rounds)]
    print(f"{'':20}{ENGINES[0]:>12}{ENGINES[1]:>12}")
    for figure in rounds[0][0]:
        ours, theirs = (median(pair[side][figure] for pair in rounds) for side in range(2))
        print(f"{figure:20}{ours:12.2f}{theirs:12.2f}")
    print(f"{'work memory, MiB':20}{work_size(args.despina, *case) / MIB:12.2f}")


if __name__ == "__main__":
    main()
