"""Checks Despina's answers on real models, and races it against ONNX Runtime and OpenVINO.

A model is downloaded or exported when it is first needed, with the packages in requirements.txt.
Each engine has a process of its own. They take turns in bursts, so that drift in the machine's
speed hits all alike, and a time is the median of the bursts' medians.

The ratio is the faster peer's time over Despina's, so more is better. Its spread is its least and
greatest in any round. The distance is the relative L2 distance from ONNX Runtime's outputs.
"""

import argparse
import fnmatch
import os
import sys
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle workers would spin beside the engines.

from models import store
from models.catalog import MODELS, SETS
from racing import report
from racing.engines import OURS, PEERS, REFERENCE, Settings
from racing.heat import Rules, run_heat
from racing.lane import CLOCKS, fresh_process
from racing.machine import describe_cpu
from racing.results import Results

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "despina-bench"
# OpenVINO's dependencies are NumPy and its telemetry.
INSTALL = "pip install . -r bench/requirements.txt && pip install --no-deps openvino==2026.5.1"


def parse_arguments() -> argparse.Namespace:
    listing = [
        f"the set {title}:\n" + "".join(f"  {name:22}{m.about}\n" for name, m in models.items())
        for title, models in SETS.items()
    ]
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(listing),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", default=["headline"], help="sets, models or globs; default: headline")
    add("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    add("--rounds", type=int, default=5, help="default: 5; 0 checks the answers only")
    add("--precision", choices=["f32", "bf16"], default="f32", help="of Despina and OpenVINO")
    add("--no-openvino", action="store_true", help="race ONNX Runtime alone")
    add("--clock", choices=CLOCKS, default="wall", help="cpu suits one thread on a busy machine")
    add("--need", type=float, default=0, help="fail if the overall ratio is below this")
    add("--floor", type=float, default=0, help="fail if any model's ratio is below this")
    add("--save", type=Path, metavar="JSON", help="write the results")
    add("--load", type=Path, metavar="JSON", help="show saved results, and run nothing")
    add("--chart", type=Path, metavar="SVG", help="draw the ratios")
    add("--cache", type=Path, default=CACHE, help="of models; default: %(default)s")
    add("--make-only", action="store_true", help="fill the cache, and run nothing")
    args = parser.parse_args()
    found = {name: list(SETS.get(name) or fnmatch.filter(MODELS, name)) for name in args.names}
    if unknown := [name for name, models in found.items() if not models]:
        parser.error(f"no set or model is called {unknown[0]!r}; --help lists them")
    args.names = list(dict.fromkeys(model for models in found.values() for model in models))
    if args.rounds < 0 or min(args.threads) < 1:
        parser.error("--rounds must be 0 or more, and --threads 1 or more")
    if not args.rounds and (args.chart or args.need or args.floor):
        parser.error("--chart, --need and --floor need times, and --rounds is 0")
    for path in filter(None, [args.save, args.chart]):
        if not path.parent.is_dir():
            parser.error(f"cannot write {path}: there is no folder {path.parent}")
    return args


def version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        sys.exit(f"error: {package} is not installed; run: {INSTALL}")


def model_file(name: str, cache: Path) -> Path:
    if not (cache / name).exists():
        print(f"Making {name}", file=sys.stderr)
        # So that no exporter's threads or memory stay beside the engines.
        with fresh_process() as process:
            process.submit(store.make, MODELS[name].maker, cache / name).result()
    return cache / name / store.MODEL


def race(args: argparse.Namespace) -> Results:
    """Prints each row as soon as it is known."""
    peers = PEERS if args.rounds and not args.no_openvino else [REFERENCE]
    rules = Rules([OURS, *peers], args.rounds, args.clock)
    versions = {engine: version(engine) for engine in rules.engines}
    results = Results(describe_cpu(), versions, args.rounds, args.clock)
    print(report.heading(results), flush=True)
    for name in args.names:
        try:
            file = model_file(name, args.cache)
            for threads in args.threads:
                for row in run_heat(name, Settings(file, threads, args.precision), rules):
                    results.rows.append(row)
                    print(report.line(results, row), flush=True)
        except Exception as problem:
            results.failures[name] = f"{type(problem).__name__}: {problem}"
    return results


def recall(path: Path) -> Results:
    try:
        results = Results.load(path)
    except (OSError, ValueError, LookupError, TypeError) as problem:
        sys.exit(f"error: cannot read results from {path}: {type(problem).__name__}: {problem}")
    print(report.heading(results), *(report.line(results, row) for row in results.rows), sep="\n")
    return results


def passes(results: Results, need: float, floor: float) -> bool:
    if results.failures or not all(row.is_right(OURS) for row in results.rows):
        return False
    if ratios := results.model_ratios().values():
        return geometric_mean(ratios) >= need and min(ratios) >= floor
    return not (need or floor)


def main() -> int:
    args = parse_arguments()
    if args.make_only:
        for name in args.names:
            print(model_file(name, args.cache), flush=True)
        return 0
    if args.chart:
        version("matplotlib")  # Better missed now than after the race.
    results = recall(args.load) if args.load else race(args)
    print(f"\n{report.notes(results)}")
    if args.save:
        results.save(args.save)
    if args.chart:
        from racing import chart

        if not results.model_ratios():
            sys.exit("error: there are no times to draw")
        chart.draw(results, args.chart)
    return 0 if passes(results, args.need, args.floor) else 1


if __name__ == "__main__":
    sys.exit(main())
