"""Reloads and killed clients, which must cost other clients nothing and leak nothing.

Patient HTTP and gRPC clients check every answer throughout. The others get SIGKILL while they send,
wait, receive, stream or hold a sequence. Memory, descriptors and threads are those of the server
and its Python worker together. Linux only.
"""

import argparse
import contextlib
import math
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import linear_regression

import numpy as np
from tritonclient.utils import InferenceServerException

from . import victims
from .servers import Server, add_onnx_model, comes_true, onnx_bytes, serve
from .traffic import PROTOCOLS, connect, inputs
from .usage import MIB, Resources, resources

PATIENT_CLIENTS = [*PROTOCOLS] * 2
# Pools and the allocator's arenas grow to their working size in these.
WARM_UP_WAVES = 8
STAGES = 5
SETTLE_SECONDS = 20
EXIT_TIMEOUT_SECONDS = 10


def adder(edition: int) -> bytes:
    """A model whose answer tells which edition gave it."""
    constant = f"<float edition = {{{edition}}}>"
    return onnx_bytes(f"g (float[N,4] x) => (float[N,4] y) {constant} {{ y = Add(x, edition) }}")


class Patients:
    """Clients of the model `adder`."""

    def __init__(self, server: Server, pause: float = 0) -> None:
        self.server, self.pause = server, pause
        self.loaded_edition = self.written_edition = 0

    def ask_until(self, protocol: str, is_over: threading.Event) -> Counter[str]:
        outcomes, numbers = Counter[str](), np.random.default_rng()
        with connect(protocol, self.server) as client:
            while not is_over.wait(self.pause):
                x = numbers.integers(0, 1 << 20, (1, 4)).astype(np.float32)
                oldest = self.loaded_edition
                try:
                    y = client.infer("adder", inputs(protocol, {"x": x})).as_numpy("y")
                except (InferenceServerException, OSError) as error:
                    outcomes[f"lost over {protocol}: {error}"] += 1
                    continue
                editions = range(oldest, self.written_edition + 1)
                is_right = any(np.array_equal(y, x + edition) for edition in editions)
                outcomes["right" if is_right else "wrong or stale"] += 1
        return outcomes

    @contextlib.contextmanager
    def asking(self) -> Iterator[Counter[str]]:
        """The outcomes are there once the block has ended."""
        outcomes, is_over = Counter[str](), threading.Event()
        with ThreadPoolExecutor(len(PATIENT_CLIENTS)) as pool:
            clients = [pool.submit(self.ask_until, name, is_over) for name in PATIENT_CLIENTS]
            try:
                yield outcomes
            finally:
                is_over.set()
        for client in clients:
            outcomes += client.result()

    def reload(self, file: Path) -> None:
        """Returns once the new edition has had some traffic."""
        self.written_edition += 1
        file.write_bytes(adder(self.written_edition))
        self.server.control("load", "adder")
        self.loaded_edition = self.written_edition
        enough = self.answered() + 2 * len(PATIENT_CLIENTS)
        comes_true(lambda: self.answered() >= enough)

    def answered(self) -> int:
        return int(self.server.statistics("adder")["inference_count"])


def report(title: str, outcomes: Counter[str]) -> bool:
    right = outcomes.pop("right", 0)
    print(f"{title}: {right} requests answered rightly, {outcomes.total()} not", flush=True)
    for outcome, count in outcomes.most_common(5):
        print(f"  {count} {outcome}")
    return right > 0 and not outcomes


def has_every_slot(server: Server) -> bool:
    """Whether as many sequences as there are slots can be open at once, each with a fresh state."""
    sequences = [victims.new_sequence() for _ in range(victims.SLOTS)]
    steps = [({"sequence_start": True}, 1), ({"sequence_end": True}, 2)]
    with connect("gRPC", server) as client:
        try:
            for flag, total in steps:
                for sequence in sequences:
                    feed, place = inputs("gRPC", victims.ONE), flag | {"sequence_id": sequence}
                    reply = client.infer("total", feed, timeout=100_000, **place)
                    if reply.as_numpy("y").item() != total:
                        raise RuntimeError("a sequence has the state of another")
        except InferenceServerException:
            time.sleep(2 * victims.IDLE_SECONDS)  # Until those just opened have expired.
            return False
    return True


def settled_resources(server: Server) -> Resources:
    """Once the sequences of the dead have expired, and nothing has been given back for a second."""
    time.sleep(2 * victims.IDLE_SECONDS)
    before, after = None, resources(server)
    while before is None or any(now < then for now, then in zip(after, before, strict=True)):
        time.sleep(1)
        before, after = after, resources(server)
    return after


def kill_clients(args: argparse.Namespace, server: Server, patients: Patients) -> bool:
    waves = math.ceil(args.clients / victims.CLIENTS_PER_WAVE / STAGES)
    killed, outcomes, readings = 0, Counter[str](), []
    print(f"{'Clients killed':>14}{'resident, MiB':>15}{'descriptors':>13}{'threads':>9}")
    for count in [WARM_UP_WAVES] + [waves] * STAGES:
        with patients.asking() as of_stage:
            for _ in range(count):
                victims.kill_a_wave(server)
        killed += count * victims.CLIENTS_PER_WAVE
        outcomes += of_stage
        readings.append(settled_resources(server))
        resident, descriptors, threads = readings[-1]
        print(f"{killed:14}{resident / MIB:15.1f}{descriptors:13}{threads:9}", flush=True)
    is_served = report("meanwhile", outcomes)
    has_slots = comes_true(lambda: has_every_slot(server), SETTLE_SECONDS)
    for model in ["slow", "ticker", "total"]:
        counts = server.statistics(model)["inference_stats"]
        done, failed = counts["success"]["count"], counts["fail"]["count"]
        print(f"model {model}: {done} requests finished, {failed} were cut short")
    print(f"all {victims.SLOTS} sequence slots are free:", "yes" if has_slots else "NO")
    return is_level(readings, args.limit) and is_served and has_slots


def is_level(readings: list[Resources], limit: float) -> bool:
    """`limit` is in MiB. What the allocator keeps swings by a few, so a line is fitted."""
    resident_bytes = [reading.resident_bytes for reading in readings]
    slope = linear_regression(range(len(readings)), resident_bytes).slope
    growth, first, last = slope * (len(readings) - 1) / MIB, readings[0], readings[-1]
    print(f"trend of resident memory after the warm-up: {growth:+.1f} MiB")
    return (
        last.descriptors <= first.descriptors and last.threads <= first.threads and growth <= limit
    )


def stops_at_once(server: Server) -> bool:
    """A request or a sequence that is still counted would hold the stop up until its timeout."""
    start = time.monotonic()
    server.process.terminate()
    status, seconds = server.process.wait(), time.monotonic() - start
    print(f"SIGTERM: exit status {status} after {seconds:.2f} s")
    return status == 0 and seconds < EXIT_TIMEOUT_SECONDS


def run(args: argparse.Namespace, scratch: Path) -> bool:
    repository = scratch / "models"
    file = add_onnx_model(repository, "adder", adder(0))
    victims.add_models(repository)
    flags = ["--model-control-mode=explicit", "--load-model=*", f"--python={sys.executable}"]
    flags.append(f"--exit-timeout-secs={EXIT_TIMEOUT_SECONDS}")
    with serve([str(args.despina), "serve"], repository, *flags) as server:
        patients = Patients(server)
        with patients.asking() as outcomes:
            for _ in range(args.reloads):
                patients.reload(file)
        is_sound = report(f"{args.reloads} reloads", outcomes)
        is_sound &= kill_clients(args, server, patients)
        is_sound &= stops_at_once(server)
    print("nothing was lost or leaked" if is_sound else "FAILED")
    return is_sound
