"""Dumps and comparisons on a real model: what `compare` finds, what a dump costs, what it leaks.

Each command prints its figure last, and exits with 0 if that meets its target.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle workers would spin beside the engine.

import numpy as np
import onnx
from models.store import read_array

import despina

BURST_SECONDS = 0.5


def compare(args: argparse.Namespace, scratch: Path, *arguments: object) -> dict[str, Any]:
    report = scratch / "report.json"
    report.unlink(missing_ok=True)
    command = [args.despina, "compare", *arguments, "--against=onnxruntime", "--json", report]
    subprocess.run([*map(str, command), "--python", sys.executable], stdout=subprocess.DEVNULL)
    return dict(json.loads(report.read_text()))


def alter(source: Path, tensor: str, factors: Any, target: Path) -> None:
    """Multiplies a node's output by `factors`, under the name that the output had."""
    model = onnx.load(source)
    nodes = model.graph.node
    index = next(index for index, node in enumerate(nodes) if tensor in node.output)
    nodes[index].output[list(nodes[index].output).index(tensor)] = "unaltered"
    nodes.insert(index + 1, onnx.helper.make_node("Mul", ["unaltered", "factors"], [tensor]))
    stored = onnx.numpy_helper.from_array(np.asarray(factors, np.float32), "factors")
    model.graph.initializer.append(stored)
    onnx.save(model, target)


def faults(args: argparse.Namespace, scratch: Path) -> bool:
    """Alters one node's output by 0.1% to 1%, evenly or with random signs, and asks which."""
    given = ["--inputs", args.inputs]
    flags = [[], given, ["--no-fusion"], ["--no-fusion", *given]]
    sound = [compare(args, scratch, args.model, *own) for own in flags]
    alarms = [report["findings"][0] for report in sound if report["verdict"] != "agree"]
    floats = [row for row in sound[-1]["tensors"] if row["nodes"] and row["type"] == "float32"]
    # No factor changes zeros.
    spreads = ["ReferenceMean", "ReferenceStandardDeviation"]
    rows = [row for row in floats if any(row["metrics"][name] for name in spreads)]
    named = 0
    for seed in range(args.seed, args.seed + args.trials):
        random = np.random.default_rng(seed)
        row, size = rows[random.integers(len(rows))], 10 ** random.uniform(-3, -2)
        signs = random.choice([-1, 1], row["shape"] if seed % 2 else [])
        alter(args.model, row["tensor"], 1 + size * signs, scratch / "altered.onnx")
        # Either may be the subject. In the altered model, the multiplication makes the tensor.
        models, key = [scratch / "altered.onnx", args.model], "other_nodes"
        if seed % 4 >= 2:
            models, key = models[::-1], "nodes"
        report = compare(args, scratch, *models, *given)
        if report["verdict"] == "jump" and report["first"][key] == [row["name"]]:
            named += 1
        else:
            print(f"missed {row['name']}, off by {size:.2%}: {report['findings'][0]}")
    counted = (row for report in sound for row in report["tensors"] if row["state"] != "near zero")
    print(
        *alarms,
        f"greatest error of the unaltered runs: {max(r['error'] for r in counted):.1e}",
        sep="\n",
    )
    print(f"named {named} of {args.trials}, among {len(rows)} nodes; false alarms: {len(alarms)}")
    return bool(named >= 0.98 * args.trials) and not alarms


def load(args: argparse.Namespace) -> tuple[despina.InferenceSession, dict[str, Any]]:
    feed = {file.stem: read_array(file) for file in args.inputs.glob("*.npy")}
    return despina.InferenceSession(args.model, threads=args.threads), feed


def cost(args: argparse.Namespace, scratch: Path) -> bool:
    """Times runs under each kind of dump, in turns with none, until the last file is written."""
    session, feed = load(args)
    kinds: dict[str, dict[str, Any] | None] = {
        "none": None,
        "tensors": {},
        "overflow": {"content": "overflow"},
        "statistics with MD5": {"content": "statistics", "md5": True},
        "statistics": {"content": "statistics"},
    }

    def burst(settings: dict[str, Any] | None) -> float:
        session.run(None, feed)
        start, runs = time.perf_counter(), 0
        with contextlib.nullcontext() if settings is None else session.dump(scratch, **settings):
            while time.perf_counter() - start < BURST_SECONDS:
                session.run(None, feed)
                runs += 1
        seconds = (time.perf_counter() - start) / runs
        for folder in scratch.iterdir():
            shutil.rmtree(folder)
        return seconds

    rounds = [{kind: burst(own) for kind, own in kinds.items()} for _ in range(args.rounds)]
    for kind in kinds:
        extra = sorted(times[kind] / times["none"] - 1 for times in rounds)
        run = median(times[kind] for times in rounds) * 1e3
        print(f"{kind}: {run:.1f} ms, {median(extra):+.1%} ({extra[0]:+.0%} to {extra[-1]:+.0%})")
    return bool(median(extra) <= 0.25)


def memory(args: argparse.Namespace, scratch: Path) -> bool:
    """Resident memory, on Linux, over many runs whose tensors and statistics are all written."""
    session, feed = load(args)
    sizes, tenth = [], args.runs // 10
    with session.dump(scratch / "tensors"), session.dump(scratch / "table", content="statistics"):
        for run in range(args.runs):
            session.run(None, feed)
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            sizes.append(pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
            # The disk would fill. A run is written once a later one has its folder.
            for done in sorted(scratch.glob("tensors/*/*/*/*/*"), key=lambda f: int(f.name))[:-1]:
                shutil.rmtree(done)
            if (run + 1) % tenth == 0:
                print(f"{run + 1} runs: {max(sizes[-tenth:]):.1f} MiB at most")
    growth = median(sizes[-tenth:]) - median(sizes[tenth : 2 * tenth])
    print(f"growth from the second tenth to the last: {growth:+.1f} MiB")
    return bool(growth <= 8)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    numbers = {
        faults: {"--trials": 50, "--seed": 0},
        cost: {"--threads": 0, "--rounds": 9},
        memory: {"--threads": 0, "--runs": 1000},
    }
    for run, defaults in numbers.items():
        command = commands.add_parser(run.__name__, help=(run.__doc__ or "").replace("%", "%%"))
        command.add_argument("model", type=Path, help="an .onnx file")
        command.add_argument("inputs", type=Path, help="a folder with <name>.npy for each input")
        for flag, default in defaults.items():
            command.add_argument(flag, type=int, default=default, help="default: %(default)s")
        if run is faults:
            command.add_argument("--despina", type=Path, default=Path("target/dist/bin/despina"))
        command.set_defaults(run=run)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if args.run(args, Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
