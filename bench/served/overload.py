"""Throughput, latency and memory when requests come ten times as fast as they can be answered.

The load is open: it keeps its rate whatever the server says. It shares the server's cores.
"""

import argparse
import subprocess
import time
from pathlib import Path
from statistics import median

from .servers import Server, add_onnx_model, comes_true, serve
from .traffic import PROTOCOLS, Traffic, read_feed
from .usage import MIB, peak_resident_bytes

CONNECTIONS = 8
ENDLESS = 1 << 30
# The queue fills in this time.
WARM_UP_SECONDS = 1.5


def counts(server: Server) -> tuple[int, int, float]:
    found = server.statistics("model")["inference_stats"]
    return found["success"]["count"], found["fail"]["count"], time.monotonic()


def rates(server: Server, command: list[str], seconds: float) -> tuple[float, float]:
    """Answers and refusals a second."""
    command = [*command, f"--duration={round(1000 * (seconds + 2 * WARM_UP_SECONDS))}ms"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL):
        time.sleep(WARM_UP_SECONDS)
        before = counts(server)
        time.sleep(seconds)
        answered, refused, elapsed = (a - b for a, b in zip(counts(server), before, strict=True))
    comes_true(lambda: b'pending_request_count{model="model",version="1"} 0' in server.scrape())
    return answered / elapsed, refused / elapsed


def run(args: argparse.Namespace, scratch: Path) -> bool:
    model, repository = args.model.read_bytes(), scratch / "models"
    add_onnx_model(repository, "model", model, args.config)
    traffic, log = Traffic("model", model, read_feed(args.inputs), scratch), scratch / "times.tsv"
    flags, medians = [f"--max-queue-time-ms={args.queue_time_ms}"], []
    for protocol in PROTOCOLS:
        with serve([str(args.despina), "serve"], repository, *flags) as server:
            traffic.verify(server)
            closed, ratios = traffic.h2load(server, protocol, args.clients, ENDLESS), []
            # Over HTTP/1, a client would wait for its answer.
            flood = traffic.h2load(server, protocol, CONNECTIONS, ENDLESS)
            flood = [word for word in flood if word != "--h1"]
            flood += ["--max-concurrent-streams=10000", f"--log-file={log}"]
            for _ in range(args.rounds):
                capacity, _ = rates(server, closed, args.seconds)
                log.unlink(missing_ok=True)
                rate = f"--rps={args.factor * capacity / CONNECTIONS:.1f}"
                answered, refused = rates(server, [*flood, rate], args.seconds)
                slowest = max(int(line.split()[2]) for line in log.read_text().splitlines())
                ratios.append(answered / capacity)
                print(
                    f"{protocol}: capacity {capacity:.1f}/s; of {answered + refused:.0f}/s sent, "
                    f"{answered:.1f}/s answered; slowest {slowest / 1e6:.2f} s; "
                    f"peak {peak_resident_bytes(server) / MIB:.0f} MiB",
                    flush=True,
                )
            traffic.verify(server)
        medians.append(median(ratios))
        print(f"{protocol}: keeps {medians[-1]:.1%} ({min(ratios):.1%} to {max(ratios):.1%})")
    return bool(min(medians) >= args.need)
