"""The integrity checks on real models: what they catch, what they cost, and their false alarms.

Each command takes folders with `model.onnx` and `case_0/inputs`, as bench/race.py makes them. It
prints its figure last, and exits with 0 if that meets its target.
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle workers would spin beside the engine.

import numpy as np
from models.store import MODEL, Array, Feed, read_feeds

import despina

COLUMNS = ["faults", "harmful", "caught", "refused", "silently_wrong", "by_nan_check", "by_rule"]
COST_LIMITS = {"watch": 0.02, "verify": 0.08}


def campaigns(args: argparse.Namespace, folder: Path, count: int) -> list[Any]:
    """Single bits seldom do harm, so they get a second campaign, a quarter as long."""
    command = [args.despina, "inject", folder / MODEL, "--inputs", folder / "case_0/inputs"]
    command += [f"--check={args.check}", f"--threads={args.threads or 1}", "--json"]
    sites = [f"--site={site}" for site in ("weights", "activations", "accumulators")]
    plans = [
        [f"--faults={count}", f"--seed={args.seed}"],
        [f"--faults={count // 4}", f"--seed={args.seed + 1}", "--kind=bit", *sites],
    ]
    results = [subprocess.run(command + flags, stdout=subprocess.PIPE) for flags in plans]
    return [json.loads(result.stdout) for result in results]


def faults(args: argparse.Namespace) -> bool:
    """Runs `despina inject` on all the models at once, and adds up the campaigns."""
    counts = args.faults or [4000] * len(args.models)
    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(partial(campaigns, args), args.models, counts))
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    models: dict[str, Counter[str]] = defaultdict(Counter)
    for folder, own in zip(args.models, reports, strict=True):
        for report in own:
            for name, tally in (report["sites"] | report["kinds"] | {"all": report["all"]}).items():
                rows[name].update(tally)
            models[folder.name].update(report["all"])
            for miss in report["misses"] if args.check == "verify" else []:
                print(f"{folder.name}: missed {miss}")
    print(" " * 16, *(f"{column:>14}" for column in COLUMNS))
    for name, tally in (models | rows).items():
        print(f"{name:16}", *(f"{tally[column]:14}" for column in COLUMNS))
    return rows["all"]["silently_wrong"] <= rows["all"]["harmful"] / 1000


def cost(args: argparse.Namespace) -> bool:
    """Times single runs at each level in turns, and takes the median of their ratios."""
    levels, ratios = ["off", *COST_LIMITS], defaultdict(list)
    for folder in args.models:
        feed, times = read_feeds(folder)[0], defaultdict(list)
        sessions = {
            level: despina.InferenceSession(folder / MODEL, threads=args.threads, check=level)
            for level in levels
        }
        end, random = time.perf_counter() + args.seconds, np.random.default_rng(0)
        while time.perf_counter() < end:
            for level in random.permutation(levels):
                start = time.perf_counter()
                sessions[level].run(None, feed)
                times[level].append(time.perf_counter() - start)
        for level in COST_LIMITS:
            ratios[level].append(median(np.divide(times[level], times["off"])))
        extras = (f"{level} {own[-1] - 1:+.1%}" for level, own in ratios.items())
        print(f"{folder.name}: {median(times['off']) * 1e3:.1f} ms", *extras, sep=", ")
    means = {level: geometric_mean(own) - 1 for level, own in ratios.items()}
    print("geometric mean", *(f"{level} {mean:+.1%}" for level, mean in means.items()), sep=", ")
    return all(means[level] <= limit for level, limit in COST_LIMITS.items())


def varied_image(photo: Array, random: np.random.Generator) -> Array:
    height, width = random.integers(32, photo.shape[2] + 1, 2)
    # The models' sizes are fixed, so a crop is stretched.
    rows, columns = (np.linspace(0, n - 1, photo.shape[2]).astype(int) for n in (height, width))
    image = photo[:, random.permutation(3)][:, :, rows][:, :, :, columns]
    noise = random.standard_normal(image.shape, np.float32)
    if random.random() < 0.8:
        return np.asarray(image * random.uniform(0.2, 2) + noise * random.uniform(0, 0.5), "f4")
    odd = random.choice([np.nan, np.inf, -np.inf, 3e38, 1e10, 1e4])
    extremes: list[Callable[[], Array]] = [
        lambda: image * 10 ** random.uniform(-44, 37),
        lambda: np.full_like(image, random.choice([0, 1, -1, 255])),
        lambda: np.where(noise > 4, odd, image),
        lambda: image * 10 ** (noise * 3),
        lambda: np.sign(noise),
    ]
    return np.asarray(extremes[random.integers(len(extremes))](), np.float32)


def varied(feed: Feed, random: np.random.Generator) -> Feed:
    """One in five is extreme: for text, one token throughout, or a mask with holes or all zero."""
    if "input_ids" not in feed:
        return {name: varied_image(photo, random) for name, photo in feed.items()}
    shape = random.integers(1, 4), int(2 ** random.uniform(0, 7))
    ids = random.choice(feed["input_ids"].ravel(), shape)
    ids = np.where(random.random(shape) < random.random(), random.integers(30000, size=shape), ids)
    mask = np.arange(shape[1]) < random.integers(1, shape[1] + 1, (shape[0], 1))
    if random.random() < 0.1:
        ids[:] = ids[0, 0]
    if random.random() < 0.1:
        mask = random.random(shape) < random.choice([0, 0.5])
    given = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
    return {name: given.get(name, np.zeros_like(ids)) for name in feed}


class Alarms(logging.Handler):
    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1
        print(record.getMessage())


def clean(args: argparse.Namespace) -> bool:
    """Sends varied requests with no fault, shared among the models. Any error ends it."""
    alarms, logger = Alarms(), logging.getLogger("despina.check")
    logger.addHandler(alarms)
    logger.setLevel(logging.INFO)
    each, random = -(-args.requests // len(args.models)), np.random.default_rng(args.seed)
    for folder in args.models:
        session = despina.InferenceSession(folder / MODEL, threads=args.threads, check=args.check)
        feed = read_feeds(folder)[0]
        for _ in range(each):
            with np.errstate(over="ignore"):
                session.run(None, varied(feed, random))
    requests = each * len(args.models)
    print(f"{requests} requests, no error, {alarms.count} recomputed")
    return bool(alarms.count <= requests / 1000)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    program = Path("target/dist/bin/despina")
    flags: dict[object, dict[str, object]] = {
        faults: {"--seed": 0, "--check": "verify", "--despina": program},
        cost: {"--seconds": 30},
        clean: {"--requests": 10000, "--seed": 0, "--check": "verify"},
    }
    for run in (faults, cost, clean):
        command = commands.add_parser(run.__name__, help=run.__doc__)
        command.add_argument("models", type=Path, nargs="+", metavar="FOLDER")
        for flag, default in (flags[run] | {"--threads": 0}).items():
            command.add_argument(flag, type=type(default), default=default, help="(%(default)s)")
        if run is faults:
            command.add_argument("--faults", type=int, nargs="+", help="for each model (4000)")
        command.set_defaults(run=run)
    args = parser.parse_args()
    return 0 if args.run(args) else 1


if __name__ == "__main__":
    sys.exit(main())
