"""The latency of a small model beside a saturated large one, under Despina and under Triton.

Both serve one repository, and take turns. One HTTP client asks the small model, with random pauses.
The large model's rate is shown too, as starving it would be an easy way to win.
"""

import argparse
import contextlib
import random
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from models.store import Feed

from .servers import Connection, Server, add_onnx_model, comes_true, onnx_bytes, serve
from .traffic import Traffic, http_body, read_feed

MEAN_PAUSE_SECONDS = 0.005
SETTLE_SECONDS = 0.3  # Lets the last server's workers stop spinning.
ENDLESS = 1 << 30
WEIGHTS = {"first": (256, 512), "second": (512, 512), "third": (512, 16)}
DENSE = """g (float[N,256] x) => (float[N,16] y) {
    a = MatMul(x, first)
    b = Relu(a)
    c = MatMul(b, second)
    d = Relu(c)
    y = MatMul(d, third)
}"""


@dataclass
class Samples:
    """Of all rounds. Latencies are in seconds."""

    alone: list[float] = field(default_factory=list)
    beside: list[float] = field(default_factory=list)
    large_rates: list[float] = field(default_factory=list)


def dense_model() -> tuple[bytes, Feed]:
    model, numbers = onnx.load_from_string(onnx_bytes(DENSE)), np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        weights = numbers.standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return model.SerializeToString(), {"x": numbers.random((1, 256), np.float32)}


def latencies(server: Server, small: Traffic, seconds: float) -> list[float]:
    (body, headers), found = http_body(small.feed), []
    with contextlib.closing(Connection(server.http)) as connection:
        connection.ask(small.path, body, **headers)
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end:
            connection.ask(small.path, body, **headers)
            found.append(time.perf_counter() - start)
            time.sleep(random.expovariate(1 / MEAN_PAUSE_SECONDS))
    return found


def measure(
    args: argparse.Namespace, server: Server, small: Traffic, large: Traffic, samples: Samples
) -> None:
    def answered() -> int:
        return int(server.statistics(large.name)["inference_stats"]["success"]["count"])

    time.sleep(SETTLE_SECONDS)
    samples.alone += latencies(server, small, args.seconds / 2)
    saturated = answered() + args.clients
    command = large.h2load(server, "HTTP", args.clients, ENDLESS)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as load:
        try:
            if not comes_true(lambda: answered() >= saturated):
                raise RuntimeError("the large model does not answer")
            before, start = answered(), time.perf_counter()
            samples.beside += latencies(server, small, args.seconds)
            samples.large_rates.append((answered() - before) / (time.perf_counter() - start))
        finally:
            load.kill()
    # These come behind whatever is still queued.
    large.verify(server)


def run(args: argparse.Namespace, scratch: Path) -> bool:
    repository = scratch / "models"

    def add(name: str, model: bytes, feed: Feed, config: str = "") -> Traffic:
        add_onnx_model(repository, name, model, config)
        return Traffic(name, model, feed, scratch)

    large = add("large", args.model.read_bytes(), read_feed(args.inputs), args.config)
    if args.small:
        small = add("small", args.small[0].read_bytes(), read_feed(args.small[1]))
    else:
        small = add("small", *dense_model())
    ours, theirs = Samples(), Samples()
    with (
        serve([str(args.despina), "serve"], repository) as despina,
        serve(args.triton, repository) as triton,
    ):
        for server in (despina, triton):
            small.verify(server)
        for server, samples in [(despina, ours), (triton, theirs)] * args.rounds:
            measure(args, server, small, large, samples)
    columns = ["alone p50", "alone p99", "beside p50", "beside p99", "samples", "large, per s"]
    print(f"{'Latency, ms':12}" + "".join(f"{column:>13}" for column in columns))
    for name, samples in {"Despina": ours, "Triton": theirs}.items():
        times = [np.percentile(s, p) for s in (samples.alone, samples.beside) for p in (50, 99)]
        row = "".join(f"{seconds * 1e3:13.2f}" for seconds in times)
        print(f"{name:12}{row}{len(samples.beside):13}{np.mean(samples.large_rates):13.1f}")
    ratio = np.percentile(ours.beside, 99) / np.percentile(theirs.beside, 99)
    print(f"p99 beside the large model, over Triton's: {ratio:.2f}")
    return bool(ratio <= args.limit)
