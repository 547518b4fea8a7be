"""Checks real models against ONNX Runtime, and compares the two engines' times.

A model is downloaded or exported when it is first needed, with the packages in requirements.txt.
The engines take turns in bursts, so that drift in the machine's speed hits both alike. The ratio is
Despina's time over ONNX Runtime's.
"""

import argparse
import importlib
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, TypeVar

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle workers would spin beside the engines.

import numpy as np
from models import store
from models.catalog import MODELS

BURST_SECONDS = 0.3
SETTLE_SECONDS = 0.1  # Lets the other engine's workers stop spinning.
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "despina-bench"
Result = TypeVar("Result")


@dataclass
class Measurement:
    distance: float
    """The largest over all cases and outputs."""
    seconds: list[float]
    """Despina's and ONNX Runtime's, on the first case. Empty if there were no rounds."""


def distance(got: Any, want: Any) -> float:
    """Relative L2 distance for floats. Anything else is equal, or infinitely far."""
    if isinstance(want, list) and want and isinstance(want[0], dict):
        if list(map(sorted, got)) != list(map(sorted, want)):
            return np.inf
        got, want = (np.array([[row[k] for k in sorted(row)] for row in m]) for m in (got, want))
    if isinstance(want, list):
        return max(map(distance, got, want), default=0) if len(got) == len(want) else np.inf
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return np.inf
    if np.array_equal(got, want):
        return 0
    if want.dtype.kind != "f" or not np.isfinite(got).all():
        return np.inf
    want = want.astype(np.float64)
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def open_session(engine: str, model: Path, threads: int) -> Any:
    runtime = importlib.import_module(engine)
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return runtime.InferenceSession(str(model), options, ["CPUExecutionProvider"])


def burst(run: Callable[[], object], clock: Callable[[], float]) -> float:
    time.sleep(SETTLE_SECONDS)
    times: list[float] = []
    while len(times) < 2 or sum(times) < BURST_SECONDS:
        start = clock()
        run()
        times.append(clock() - start)
    return median(times)


def measure(folder: Path, threads: int, rounds: int, clock: str) -> Measurement:
    feeds = store.read_feeds(folder)
    sessions = [open_session(e, folder / store.MODEL, threads) for e in ("despina", "onnxruntime")]
    worst = max(distance(*(session.run(None, feed) for session in sessions)) for feed in feeds)
    runs = [partial(session.run, None, feeds[0]) for session in sessions]
    bursts = [[burst(run, CLOCKS[clock]) for run in runs] for _ in range(rounds)]
    return Measurement(worst, [median(times) for times in zip(*bursts, strict=True)])


def in_fresh_process(work: Callable[[], Result]) -> Result:
    """So that no exporter's threads or memory stay beside the engines, and a crash is survived."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work).result()


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:22}{model.about}" for name, model in MODELS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"models:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", help="parts of models' names; default: all")
    parser.add_argument("--cache", type=Path, default=CACHE, help="default: %(default)s")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5, help="0 checks the answers only")
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="cpu suits a busy machine")
    parser.add_argument("--limit", type=float, default=np.inf, help="fail above this ratio")
    parser.add_argument("--make-only", action="store_true", help="fill the cache, and run nothing")
    args = parser.parse_args()
    for part in args.names:
        if not any(part in name for name in MODELS):
            parser.error(f"no model's name contains {part!r}")
    return args


def compare(name: str, args: argparse.Namespace, ratios: list[float]) -> bool:
    """Prints a row for each thread count, and says whether the model is right and fast enough."""
    good = True
    for threads in args.threads:
        work = partial(measure, args.cache / name, threads, args.rounds, args.clock)
        found = in_fresh_process(work)
        row, faults = f"{name:22}{threads:8}{found.distance:10.1e}", []
        if found.distance > MODELS[name].tolerance:
            faults.append("WRONG")
        if found.seconds:
            ours, theirs = found.seconds
            ratios.append(ours / theirs)
            row += f"{ours * 1e3:13.2f}{theirs * 1e3:18.2f}{ratios[-1]:7.2f}"
            faults += ["SLOW"] * (ratios[-1] > args.limit)
        print(row, *faults, flush=True)
        good &= not faults
    return good


def main() -> int:
    args = parse_arguments()
    names = [name for name in MODELS if any(part in name for part in args.names or [""])]
    ratios: list[float] = []
    passed = 0
    if not args.make_only:
        print(f"{'Model':22} Threads  Distance  Despina, ms  ONNX Runtime, ms  Ratio")
    for name in names:
        try:
            if not (args.cache / name).exists():
                in_fresh_process(partial(store.make, MODELS[name].maker, args.cache / name))
            passed += args.make_only or compare(name, args, ratios)
        except Exception as problem:
            print(f"{name:22} FAILED: {type(problem).__name__}: {problem}", flush=True)
    summary = f"{passed} of {len(names)} passed"
    if ratios:
        summary += f"; mean ratio {geometric_mean(ratios):.2f}, largest {max(ratios):.2f}"
    print(summary)
    return 0 if passed == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
