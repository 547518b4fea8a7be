"""A model whose weights can be found in the memory of a child process, and damaged there."""

from pathlib import Path

import numpy as np
from graphs import Graph

X = np.ones((1, 1024), np.float32)


def factors(seed=0):
    return np.random.default_rng(seed).normal(size=1024).astype(np.float32)


def scaling(seed=0):
    """Its answer to X is `factors(seed)`, negated."""
    g = Graph()
    return g.model(g.Mul(g.Neg(g.input(X)), factors(seed))).SerializeToString()


def damage(child):
    """Zeroes the first factors, wherever they are in the child's private, writable memory."""
    pattern, count = factors().tobytes(), 0
    with Path(f"/proc/{child.pid}/mem").open("r+b", buffering=0) as memory:
        for line in Path(f"/proc/{child.pid}/maps").read_text().splitlines():
            span, rights, *_ = line.split()
            start, end = (int(address, 16) for address in span.split("-"))
            if rights == "rw-p":
                memory.seek(start)
                try:
                    data, at = memory.read(end - start), -1
                except OSError:  # The child has unmapped it meanwhile.
                    continue
                while (at := data.find(pattern, at + 1)) >= 0:
                    memory.seek(start + at)
                    count += memory.write(bytes(64))
    assert count
