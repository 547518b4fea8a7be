"""The server under load: its throughput, its fairness, its limits, and what it leaks.

Servers listen on loopback. The load comes from h2load (Debian: nghttp2-client), which is light
enough to share a few cores with them. Each command prints its figure last, and exits with 0 if that
meets its target.
"""

import argparse
import os
import shlex
import sys
import tempfile
from pathlib import Path
from types import ModuleType

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle workers would spin beside the servers.

from served import churn, limits, neighbour, overload, soak, startup, throughput, unloading


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, module: ModuleType) -> argparse.ArgumentParser:
        about = module.__doc__ or ""
        command = commands.add_parser(name, help=about.splitlines()[0], description=about)
        command.add_argument("--despina", type=Path, default=Path("target/dist/bin/despina"))
        command.set_defaults(run=module.run)
        return command

    def add_load(command: argparse.ArgumentParser) -> None:
        command.add_argument("model", type=Path, help="an .onnx file")
        command.add_argument("inputs", type=Path, help="a folder with <name>.npy for each input")
        command.add_argument("--config", default="", help="text for the model's config.pbtxt")
        command.add_argument("--clients", type=int, default=8, help="requests in flight")
        command.add_argument("--seconds", type=float, default=5, help="of each measurement")
        command.add_argument("--rounds", type=int, default=5)

    def add_triton(command: argparse.ArgumentParser, backend: str) -> None:
        about = f"starts a tritonserver that has the {backend} back end"
        command.add_argument(
            "--triton", type=shlex.split, required=True, metavar="COMMAND", help=about
        )

    command = add_command("throughput", throughput)
    add_load(command)
    command.add_argument("--need", type=float, default=0.95, help="the least ratio that passes")

    command = add_command("neighbour", neighbour)
    add_load(command)
    add_triton(command, "onnxruntime")
    command.add_argument(
        "--small",
        type=Path,
        nargs=2,
        metavar=("MODEL", "INPUTS"),
        help="default: three dense layers, with 400,000 weights",
    )
    command.add_argument("--limit", type=float, default=1, help="the greatest ratio that passes")

    command = add_command("churn", churn)
    command.add_argument("--reloads", type=int, default=100)
    command.add_argument("--clients", type=int, default=4000, help="how many are killed")
    command.add_argument("--limit", type=float, default=8, help="MiB of growth that pass")

    command = add_command("soak", soak)
    command.add_argument("--minutes", type=float, default=20)
    command.add_argument("--limit", type=float, default=8, help="MiB of growth that pass")

    command = add_command("overload", overload)
    add_load(command)
    command.add_argument("--factor", type=float, default=10, help="times the capacity")
    command.add_argument("--queue-time-ms", type=int, default=1000)
    command.add_argument("--need", type=float, default=0.9, help="the least ratio that passes")

    command = add_command("unloading", unloading)
    command.add_argument("--cycles", type=int, default=30)
    command.add_argument("--limit", type=float, default=25, help="MiB of growth that pass")

    command = add_command("startup", startup)
    add_triton(command, "identity")
    command.add_argument("--rounds", type=int, default=9)

    command = add_command("limits", limits)
    command.add_argument("only", nargs="*", help="parts of the cases' names")
    command.add_argument("--verbose", action="store_true", help="show each refusal")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if args.run(args, Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
