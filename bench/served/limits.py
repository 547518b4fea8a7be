"""Each limit at its size, at a tenth of that, and past it, under a cap on memory and time.

A trial has a server of its own, whose CPU time and growth in peak memory are given. From the tenth
to the whole, each may grow twentyfold, above a floor for noise. Past the limit, the server must
refuse and go on. A time is the least of three trials, since in a virtual machine the first touch of
a page can cost several times as much from one trial to the next. Linux only.
"""

import argparse
import contextlib
import http.client
import resource
import shutil
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import grpc

from .limit_cases import CASES, Case, Refused, Trial
from .servers import add_identity, serve
from .usage import MIB, cpu_seconds, peak_resident_bytes

MEMORY_CAP = 3072 * MIB
SECONDS_CAP = 60
GROWTH = 20
TRIALS = 3
FLOOR_SECONDS, FLOOR_BYTES = 0.005, MIB


class Outcome(NamedTuple):
    seconds: float
    grown_bytes: int
    refusal: str
    has_survived: bool

    def __str__(self) -> str:
        return f"{self.seconds * 1000:9.1f}{self.grown_bytes / MIB:7.0f}"


def try_size(program: Path, case: Case, size: int, repository: Path) -> Outcome:
    shutil.rmtree(repository, ignore_errors=True)
    add_identity(repository, "m", datatype="UINT8")
    command = ["prlimit", f"--data={MEMORY_CAP}", str(program), "serve"]
    flags = ["--model-control-mode=explicit", "--load-model=m", "--allow-client-shm"]
    flags += [f"--memory-budget={MEMORY_CAP * 3 // 4}", f"--python={sys.executable}"]
    with contextlib.ExitStack() as held, serve(command, repository, *flags) as server:
        deadline = threading.Timer(SECONDS_CAP, server.process.kill)
        deadline.start()
        held.callback(deadline.cancel)
        seconds, peak, refusal = cpu_seconds(server), peak_resident_bytes(server), ""
        try:
            case.act(Trial(server, repository, held), size)
        except (Refused, OSError, http.client.HTTPException, grpc.RpcError) as error:
            refusal = " ".join(str(error).split())
        if not server.is_ready() and server.process.poll() is not None:
            return Outcome(0, 0, refusal, has_survived=False)
        return Outcome(
            cpu_seconds(server) - seconds, peak_resident_bytes(server) - peak, refusal, True
        )


def measure(program: Path, case: Case, size: int, repository: Path) -> Outcome:
    """The least time of some trials, and the worst of all else."""
    trials = [try_size(program, case, size, repository) for _ in range(TRIALS)]
    seconds, grown_bytes, refusals, survivals = zip(*trials, strict=True)
    return Outcome(min(seconds), max(grown_bytes), max(refusals), all(survivals))


def faults(small: Outcome, large: Outcome, past: Outcome | None) -> list[str]:
    found = {
        "it died or hung": not all(o.has_survived for o in [small, large, past] if o),
        f"refused: {small.refusal or large.refusal}"[:300]: small.refusal or large.refusal,
        "not refused": past and not past.refusal,
        "time grows too fast": large.seconds > GROWTH * max(small.seconds, FLOOR_SECONDS),
        "memory grows too fast": large.grown_bytes > GROWTH * max(small.grown_bytes, FLOOR_BYTES),
    }
    return [fault for fault, holds in found.items() if holds]


def run(args: argparse.Namespace, scratch: Path) -> bool:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    cases, failed = [c for c in CASES if not args.only or any(w in c.name for w in args.only)], 0
    print(f"{'ms and MiB for':28}{'size':>11}{'a tenth':>16}{'the size':>16}{'past the limit':>16}")
    for case in cases:
        sizes, repository = [case.large // 10, case.large], scratch / "models"
        small, large = (measure(args.despina, case, size, repository) for size in sizes)
        past = try_size(args.despina, case, case.past, repository) if case.past else None
        found = faults(small, large, past)
        print(
            f"{case.name:28}{case.large:11}{small}{large}{past or ''}", *found, sep="  ", flush=True
        )
        if args.verbose and past:
            print(f"    {past.refusal[:200]}")
        failed += bool(found)
    print(f"{len(cases) - failed} of {len(cases)} limits hold")
    return not failed
