"""The program's size, the time until it is ready and its idle memory, beside Triton's.

Both serve one identity model. Despina also serves a small ONNX model, which Triton is spared.
"""

import argparse
import shutil
import time
from pathlib import Path
from statistics import median

from .churn import adder
from .servers import add_identity, add_onnx_model, serve
from .usage import MIB, resources

MAX_BYTES = 40_000_000


def measure(command: list[str], repository: Path) -> tuple[float, float]:
    with serve(command, repository) as server:
        time.sleep(1)
        return server.start_seconds * 1000, resources(server).resident_bytes / MIB


def run(args: argparse.Namespace, scratch: Path) -> bool:
    add_identity(scratch / "triton", "m")
    shutil.copytree(scratch / "triton", scratch / "despina")
    add_onnx_model(scratch / "despina", "adder", adder(1))
    commands = {"despina": [str(args.despina), "serve"], "triton": args.triton}
    rounds = [
        [measure(c, scratch / name) for name, c in commands.items()] for _ in range(args.rounds)
    ]
    ours, theirs = ([median(r[side][n] for r in rounds) for n in range(2)] for side in range(2))
    size = args.despina.stat().st_size
    print(f"ready after {ours[0]:.1f} ms, against {theirs[0]:.1f}")
    print(f"idle in {ours[1]:.1f} MiB, against {theirs[1]:.1f}")
    print(f"the program has {size / 1e6:.1f} MB")
    return bool(ours[0] < theirs[0] and ours[1] < theirs[1] and size <= MAX_BYTES)
