"""The resident memory that is left after MiniLM has been loaded, run and unloaded many times."""

import argparse
import time
from pathlib import Path

from .servers import add_minilm, serve
from .traffic import Traffic, token_feed
from .usage import MIB, resources


def run(args: argparse.Namespace, scratch: Path) -> bool:
    repository = scratch / "models"
    traffic = Traffic("minilm", add_minilm(repository).read_bytes(), token_feed(128), scratch)
    with serve([str(args.despina), "serve"], repository, "--model-control-mode=explicit") as server:
        empty = resources(server).resident_bytes
        for cycle in range(1, args.cycles + 1):
            server.control("load", "minilm")
            traffic.verify(server)
            server.ask("/v1/embeddings", b'{"input": "The ferry leaves at seven."}')
            loaded = resources(server).resident_bytes
            server.control("unload", "minilm")
            # The call does not wait for the model's threads to end.
            time.sleep(0.2)
            growth = (resources(server).resident_bytes - empty) / MIB
            if cycle in (1, args.cycles // 2, args.cycles):
                print(
                    f"cycle {cycle}: {loaded / MIB:.1f} MiB loaded, then {empty / MIB + growth:.1f}"
                )
    print(f"from {empty / MIB:.1f} MiB before the first load, it has grown by {growth:.1f} MiB")
    return bool(growth <= args.limit)
