"""Clients that are killed in the middle of their work, and the models that keep them waiting."""

import json
import multiprocessing
import queue
import random
import socket
import time
from collections.abc import Callable
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any

import numpy as np
import tritonclient.grpc
from models.store import Feed

from .servers import PATIENCE_SECONDS, Server, add_model, add_onnx_model, onnx_bytes
from .traffic import http_body, inputs

SLOTS = 16
IDLE_SECONDS = 1
# Large enough that leaked requests would show in the resident memory.
BULK: Feed = {"INPUT0": np.ones((1, 1 << 14), np.float32)}
ONE: Feed = {"x": np.ones((1, 1), np.float32)}
SLOW = """backend: "identity" max_batch_size: 1
    input { name: "INPUT0" data_type: TYPE_FP32 dims: -1 }
    output { name: "OUTPUT0" data_type: TYPE_FP32 dims: -1 }
    parameters { key: "execute_delay_ms" value { string_value: "500" } }"""
# Its reply is more than a socket's buffers hold.
WIDE = """g (float[1,1] x) => (float[1,1500000] y) <int64[2] shape = {1, 1500000}> {
    y = Expand(x, shape)
}"""
TOTAL = """g (float[N,1] x, float[N,1] before) => (float[N,1] y, float[N,1] after) {
    y = Add(x, before)
    after = Identity(y)
}"""
SEQUENCES = f"""max_batch_size: {SLOTS // 2} instance_group {{ count: 2 }}
    sequence_batching {{
        max_sequence_idle_microseconds: {IDLE_SECONDS * 1_000_000}
        state {{ input_name: "before" output_name: "after" data_type: TYPE_FP32 dims: 1
            initial_state {{ name: "zero" data_type: TYPE_FP32 dims: 1 zero_data: true }} }} }}"""
DECOUPLED = """backend: "python" model_transaction_policy { decoupled: true }
    input { name: "x" data_type: TYPE_FP32 dims: [-1, -1] }
    output { name: "y" data_type: TYPE_FP32 dims: [-1, -1] }"""
# A stream that is never cancelled keeps its thread for good.
TICKER = """import threading, time
import triton_python_backend_utils as pb

def tick(sender, x):
    while not sender.is_cancelled():
        sender.send(pb.InferenceResponse([pb.Tensor("y", x)]))
        time.sleep(0.05)
    sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            x = pb.get_input_tensor_by_name(request, "x").as_numpy()
            threading.Thread(target=tick, args=(request.get_response_sender(), x)).start()
"""


def add_models(repository: Path) -> None:
    add_model(repository, "slow", SLOW)
    add_onnx_model(repository, "wide", onnx_bytes(WIDE))
    add_onnx_model(repository, "total", onnx_bytes(TOTAL), SEQUENCES)
    (add_model(repository, "ticker", DECOUPLED) / "model.py").write_text(TICKER)


def new_sequence() -> int:
    return random.randrange(1, 1 << 62)


class Victims:
    """Each public method leaves one more client, on a connection of its own, halfway through."""

    def __init__(self, http: str, grpc: str) -> None:
        self.http, self.grpc = http, grpc
        self.held: list[object] = []

    def _post(self, path: str, body: bytes, headers: dict[str, str], unsent: int = 0) -> Any:
        host, port = self.http.split(":")
        connection = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
        self.held.append(connection)
        fields = headers | {"Host": self.http, "Content-Length": len(body)}
        lines = [f"POST /v2/models/{path} HTTP/1.1", *(f"{k}: {v}" for k, v in fields.items())]
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + body[: len(body) - unsent])
        return connection

    def _start_reading(self, connection: socket.socket) -> None:
        if (start := connection.recv(12, socket.MSG_WAITALL)) != b"HTTP/1.1 200":
            raise RuntimeError(f"a request failed: {start + connection.recv(1000)!r}")

    def _connect(self) -> Any:
        own_connection = [("grpc.use_local_subchannel_pool", 1)]
        client = tritonclient.grpc.InferenceServerClient(self.grpc, channel_args=own_connection)
        self.held.append(client)
        client.is_server_live()
        return client

    def _stream(self) -> tuple[Any, queue.Queue[Any]]:
        client, errors = self._connect(), queue.Queue[Any]()
        client.start_stream(lambda result, error: errors.put(error))
        return client, errors

    def http_upload(self) -> None:
        self._post("slow/infer", *http_body(BULK), unsent=1000)

    def http_wait(self) -> None:
        self._post("slow/infer", *http_body(BULK))

    def http_download(self) -> None:
        self._start_reading(self._post("wide/infer", *http_body(ONE)))

    def http_stream(self) -> None:
        self._start_reading(self._post("ticker/generate_stream", b'{"x": 1}', {}))

    def http_sequence(self) -> None:
        tensor = {"name": "x", "datatype": "FP32", "shape": [1, 1], "data": [1]}
        parameters = {"sequence_id": new_sequence(), "sequence_start": True}
        body = json.dumps({"inputs": [tensor], "parameters": parameters})
        self._post("total/infer", body.encode(), {})

    def grpc_wait(self) -> None:
        call = self._connect().async_infer("slow", inputs("gRPC", BULK), lambda result, error: None)
        self.held.append(call)

    def grpc_stream(self) -> None:
        client, errors = self._stream()
        client.async_stream_infer("ticker", inputs("gRPC", ONE))
        if error := errors.get(timeout=PATIENCE_SECONDS):
            raise error
        for _ in range(3):
            client.async_stream_infer("slow", inputs("gRPC", BULK))

    def grpc_sequence(self) -> None:
        (client, _), sequence = self._stream(), new_sequence()
        for step in range(3):
            place = {"sequence_id": sequence, "sequence_start": step == 0}
            client.async_stream_infer("total", inputs("gRPC", ONE), **place)


KINDS: list[Callable[[Victims], None]] = [
    Victims.http_upload,
    Victims.http_download,
    Victims.http_stream,
    Victims.grpc_stream,
    Victims.http_wait,
    Victims.grpc_wait,
    Victims.http_sequence,
    Victims.grpc_sequence,
]
# Their sequences outnumber the slots, so some die in the backlog.
CLIENTS_PER_WAVE = 10 * len(KINDS)


def await_death(http: str, grpc: str, is_under_way: Event) -> None:
    victims = Victims(http, grpc)
    for kind in KINDS * (CLIENTS_PER_WAVE // len(KINDS)):
        kind(victims)
    is_under_way.set()
    time.sleep(PATIENCE_SECONDS)


def kill_a_wave(server: Server) -> None:
    context = multiprocessing.get_context("spawn")
    is_under_way = context.Event()
    process = context.Process(target=await_death, args=(server.http, server.grpc, is_under_way))
    process.start()
    try:
        while not is_under_way.wait(0.1):
            if not process.is_alive():
                raise RuntimeError("the clients failed before they could be killed")
        time.sleep(random.uniform(0, 0.1))
    finally:
        process.kill()
        process.join()
