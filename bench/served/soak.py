"""Mixed traffic, reloads, killed clients and bad requests together, with every answer checked.

After each of ten stages the traffic pauses, and the memory, descriptors and threads of the server
and its Python workers are read. MiniLM's work memory and what the allocator keeps swing by 20 MiB
with the last few calls, so the trend is of a second reading, after MiniLM has been reloaded. One
more stage comes first, to warm up. Linux only.
"""

import argparse
import os
import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import victims
from .churn import (
    EXIT_TIMEOUT_SECONDS,
    Patients,
    adder,
    is_level,
    report,
    settled_resources,
    stops_at_once,
)
from .mixture import KINDS, RELOADED, Mixture, Models
from .servers import add_onnx_model, serve
from .usage import MIB, peak_resident_bytes

STAGES = 10
CLIENTS = 4
WARM_UP_SECONDS = 45
# Tokio keeps an idle thread for blocking work this long.
SPARE_THREAD_SECONDS = 10


class Soak:
    def __init__(self, mixture: Mixture, adder_file: Path) -> None:
        self.mixture, self.server, self.adder_file = mixture, mixture.server, adder_file
        self.patients, self.events = Patients(self.server, pause=0.005), Counter[str]()

    def call(self) -> str:
        kind = random.choice(KINDS)
        try:
            return "right" if kind(self.mixture) else f"wrong: {kind.__name__}"
        except Exception as error:
            return f"lost: {kind.__name__}: {error!r}"

    def reload(self) -> str:
        self.patients.reload(self.adder_file)
        self.server.control("load", random.choice(RELOADED))
        self.events["reloads"] += 2
        return ""

    def kill(self) -> str:
        victims.kill_a_wave(self.server)
        self.events["clients killed"] += victims.CLIENTS_PER_WAVE
        return ""

    def stage(self, seconds: float) -> Counter[str]:
        is_over = threading.Event()

        def repeat(action: Callable[[], str], pause: float) -> Counter[str]:
            outcomes = Counter[str]()
            while not is_over.wait(random.uniform(0, 2 * pause)):
                outcomes.update(filter(None, [action()]))
            return outcomes

        actors = [(self.call, 0.04)] * CLIENTS + [(self.reload, 2), (self.kill, 8)]
        with self.patients.asking() as outcomes, ThreadPoolExecutor(len(actors)) as pool:
            running = [pool.submit(repeat, *actor) for actor in actors]
            try:
                time.sleep(seconds)
            finally:
                is_over.set()
        return sum((actor.result() for actor in running), outcomes)


def run(args: argparse.Namespace, scratch: Path) -> bool:
    repository = scratch / "models"
    file, models = add_onnx_model(repository, "adder", adder(0)), Models(repository)
    victims.add_models(repository)
    flags = ["--model-control-mode=explicit", "--load-model=*", f"--python={sys.executable}"]
    flags += [f"--exit-timeout-secs={EXIT_TIMEOUT_SECONDS}", "--cache-config=local,size=4MiB"]
    flags += ["--metrics-config=summary_latencies=true", "--log-format=json"]
    flags += ["--trace-config=level=TIMESTAMPS", f"--trace-config=triton,file={os.devnull}"]
    with serve([str(args.despina), "serve"], repository, *flags) as server:
        soak, outcomes, readings = Soak(Mixture(server, models), file), Counter[str](), []
        print("Stage  requests  resident, MiB  after a reload  descriptors  threads")
        for stage, seconds in enumerate([WARM_UP_SECONDS] + [60 * args.minutes / STAGES] * STAGES):
            outcomes += soak.stage(seconds)
            time.sleep(SPARE_THREAD_SECONDS)
            as_left = settled_resources(server).resident_bytes / MIB
            server.control("load", "minilm")
            readings.append(settled_resources(server))
            resident, descriptors, threads = readings[-1]
            row = f"{stage:5}{outcomes.total():10}{as_left:15.1f}{resident / MIB:16.1f}"
            print(f"{row}{descriptors:13}{threads:9}", flush=True)
        print(f"{dict(soak.events)}; its peak was {peak_resident_bytes(server) / MIB:.0f} MiB")
        checks = [report("in all", outcomes), is_level(readings, args.limit), stops_at_once(server)]
    print("every answer was right, and nothing leaked" if all(checks) else "FAILED")
    return all(checks)
