"""A served model's requests per second, over the bare engine's runs per second.

The bare engine is `despina bench`, both as one caller with every core and as one caller on each
core. The faster of the two counts. All take turns, and the figures are medians.
"""

import argparse
import json
import math
import subprocess
from pathlib import Path
from statistics import median
from typing import Any

from .servers import add_onnx_model, serve
from .traffic import PROTOCOLS, Traffic, read_feed

ONE_CALLER, CALLER_PER_CORE = "bare, one caller", "bare, a caller per core"


def run_bare(args: argparse.Namespace, callers: int, *flags: str) -> list[Any]:
    command = [args.despina, "bench", args.model, f"--inputs={args.inputs}", "--json", *flags]
    command.append(f"--seconds={args.seconds}")
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(callers)]
    return [json.loads(process.communicate()[0]) for process in processes]


def bare_rates(args: argparse.Namespace) -> dict[str, float]:
    [alone] = run_bare(args, 1)
    together = run_bare(args, alone["threads"], "--threads=1")
    return {
        ONE_CALLER: alone["runs_per_second"],
        CALLER_PER_CORE: sum(report["runs_per_second"] for report in together),
    }


def run(args: argparse.Namespace, scratch: Path) -> bool:
    model, repository = args.model.read_bytes(), scratch / "models"
    add_onnx_model(repository, "model", model, args.config)
    traffic = Traffic("model", model, read_feed(args.inputs), scratch)
    rounds = []
    with serve([str(args.despina), "serve"], repository) as server:
        traffic.verify(server)
        traffic.rate(server, "HTTP", args.clients, 4 * args.clients)  # Warms every instance up.
        for _ in range(args.rounds):
            rates = bare_rates(args)
            requests = args.clients * math.ceil(rates[ONE_CALLER] * args.seconds / args.clients)
            served = {
                name: traffic.rate(server, name, args.clients, requests) for name in PROTOCOLS
            }
            rounds.append(rates | served)
    print(f"{'Per second':24}{'median':>9}{'least':>9}{'most':>9}")
    for name in rounds[0]:
        found = [rates[name] for rates in rounds]
        print(f"{name:24}{median(found):9.1f}{min(found):9.1f}{max(found):9.1f}")
    bare = max(ONE_CALLER, CALLER_PER_CORE, key=lambda name: median(r[name] for r in rounds))
    ratios = {name: median(rates[name] / rates[bare] for rates in rounds) for name in PROTOCOLS}
    print(f"served over {bare}:", ", ".join(f"{name} {x:.1%}" for name, x in ratios.items()))
    return bool(min(ratios.values()) >= args.need)
