"""Writes model repositories, and runs Despina or Triton on them."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx.parser
from huggingface_hub import hf_hub_download

PATIENCE_SECONDS = 120


class Connection(http.client.HTTPConnection):
    def __init__(self, address: str) -> None:
        super().__init__(address, timeout=PATIENCE_SECONDS)

    def ask(self, path: str, body: bytes | None = None, **headers: str) -> bytes:
        """A GET, or with `body` a POST. Any status but 200 is an error."""
        self.request("GET" if body is None else "POST", path, body, headers)
        reply = self.getresponse()
        content = reply.read()
        if reply.status != 200:
            raise http.client.HTTPException(f"{path}: {reply.status} {content[:300]!r}")
        return content


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    http: str
    grpc: str
    metrics: str
    start_seconds: float = 0

    def ask(self, path: str, body: bytes | None = None) -> bytes:
        with contextlib.closing(Connection(self.http)) as connection:
            return connection.ask(path, body)

    def is_ready(self) -> bool:
        try:
            self.ask("/v2/health/ready")
        except (OSError, http.client.HTTPException):
            return False
        return True

    def scrape(self) -> bytes:
        with contextlib.closing(Connection(self.metrics)) as connection:
            return connection.ask("/metrics")

    def control(self, action: str, model: str) -> None:
        self.ask(f"/v2/repository/models/{model}/{action}", b"")

    def statistics(self, model: str) -> Any:
        return json.loads(self.ask(f"/v2/models/{model}/stats"))["model_stats"][0]


def comes_true(
    condition: Callable[[], bool], seconds: float = PATIENCE_SECONDS, interval: float = 0.05
) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(interval)
    return True


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


@contextlib.contextmanager
def serve(command: list[str], repository: Path, *flags: str) -> Iterator[Server]:
    """`command` takes Triton's flags."""
    ports = dict(zip(["http", "grpc", "metrics"], free_ports(3), strict=True))
    command = [*command, f"--model-repository={repository}", *flags]
    for door, port in ports.items():
        command += [f"--{door}-address=127.0.0.1", f"--{door}-port={port}"]
    # Triton's S3 client would otherwise look for a cloud's metadata service.
    variables = os.environ | {"AWS_EC2_METADATA_DISABLED": "true"}
    log, start = repository.with_name(f"{ports['http']}.log"), time.monotonic()
    with (
        log.open("wb") as sink,
        subprocess.Popen(command, stdout=sink, stderr=sink, env=variables) as process,
    ):
        try:
            http, grpc, metrics = (f"127.0.0.1:{port}" for port in ports.values())
            server = Server(process, http, grpc, metrics)
            comes_true(lambda: process.poll() is not None or server.is_ready(), interval=0.001)
            server.start_seconds = time.monotonic() - start
            if not server.is_ready():
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            yield server
        finally:
            process.kill()


def onnx_bytes(graph: str) -> bytes:
    """`graph` is in ONNX's text syntax."""
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + graph)
    return bytes(model.SerializeToString())


def add_model(repository: Path, name: str, config: str) -> Path:
    """Returns the folder of version 1."""
    version = repository / name / "1"
    version.mkdir(parents=True)
    (repository / name / "config.pbtxt").write_text(config)
    return version


def add_identity(repository: Path, name: str, more: str = "", datatype: str = "FP32") -> Path:
    """It takes one row of any length."""
    tensor = f"data_type: TYPE_{datatype} dims: -1"
    tensors = f'input {{ name: "INPUT0" {tensor} }} output {{ name: "OUTPUT0" {tensor} }}'
    return add_model(repository, name, f'backend: "identity" {tensors} {more}')


def add_minilm(repository: Path) -> Path:
    """From the Hugging Face Hub, with its tokenizer. Returns the model's file."""
    folder = add_model(repository, "minilm", 'backend: "onnxruntime"')
    for name in ["onnx/model.onnx", "tokenizer.json"]:
        shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", name), folder / Path(name).name)
    return folder / "model.onnx"


def add_onnx_model(repository: Path, name: str, content: bytes, config: str = "") -> Path:
    """Returns the model's file."""
    file = add_model(repository, name, f'backend: "onnxruntime" {config}') / "model.onnx"
    file.write_bytes(content)
    return file
