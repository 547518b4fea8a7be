"""What a server takes of its machine. Linux only."""

import contextlib
import re
import time
from pathlib import Path
from typing import NamedTuple

from .servers import Server

MIB = 1 << 20


class Resources(NamedTuple):
    resident_bytes: int
    descriptors: int
    threads: int


def resources(server: Server) -> Resources:
    """With its Python workers."""
    statuses = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # It has ended meanwhile.
            statuses[process] = status(process)
    ours = {p: s for p, s in statuses.items() if server.process.pid in (s["Pid"], s["PPid"])}
    return Resources(
        sum(own["VmRSS"] for own in ours.values()) * 1024,
        sum(len(list((process / "fd").iterdir())) for process in ours),
        sum(own["Threads"] for own in ours.values()),
    )


def status(process: Path) -> dict[str, int]:
    numbers = re.findall(r"(?m)^(\w+):\s+(\d+)", (process / "status").read_text())
    return {key: int(number) for key, number in numbers}


def peak_resident_bytes(server: Server) -> int:
    return status(Path(f"/proc/{server.process.pid}"))["VmHWM"] * 1024


def cpu_seconds(server: Server) -> float:
    # This is how clock_getcpuclockid names a process's clock.
    return time.clock_gettime(~server.process.pid << 3 | 2)
