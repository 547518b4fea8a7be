"""Each stated limit, as something to do to a server at a given size.

A case raises if the server refuses. It may first write files into the server's repository.
"""

import contextlib
import gzip
import itertools
import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import numpy as np
from tritonclient.grpc import service_pb2, service_pb2_grpc

from . import victims
from .servers import (
    Connection,
    Server,
    add_identity,
    add_minilm,
    add_model,
    add_onnx_model,
    comes_true,
    onnx_bytes,
)
from .traffic import http_body
from .usage import MIB

INFER = "/v2/models/m/infer"
ONE = {"name": "INPUT0", "datatype": "UINT8", "shape": [1], "data": [1]}
SERIES = """from triton_python_backend_utils import MetricFamily

class TritonPythonModel:
    def initialize(self, args):
        self.family = MetricFamily("level", "", MetricFamily.GAUGE)
        self.series = [self.family.Metric({{"n": str(n)}}) for n in range({size})]

    def execute(self, requests):
        pass
"""


class Refused(Exception):
    pass


@dataclass
class Trial:
    """The server has the model `m`, which copies bytes."""

    server: Server
    repository: Path
    held: contextlib.ExitStack

    def post(self, body: bytes | dict[str, Any], path: str = INFER, **headers: str) -> bytes:
        with contextlib.closing(Connection(self.server.http)) as connection:
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            return connection.ask(path, content, **headers)

    def connect(self) -> socket.socket:
        host, port = self.server.http.split(":")
        return self.held.enter_context(socket.create_connection((host, int(port))))

    def send(self, request: bytes) -> None:
        connection = self.connect()
        connection.sendall(request)
        if (start := connection.recv(200)).split()[1] != b"200":
            raise Refused(start)

    def stub(self) -> Any:
        options = [("grpc.max_receive_message_length", -1)]
        channel = self.held.enter_context(grpc.insecure_channel(self.server.grpc, options))
        return service_pb2_grpc.GRPCInferenceServiceStub(channel)

    def load(self) -> None:
        self.server.control("load", "own")

    def region(self, size: int) -> str:
        file = Path("/dev/shm", f"despina-bench-{os.getpid()}")
        file.touch()
        self.held.callback(file.unlink)
        os.truncate(file, size)
        return file.name


class Case(NamedTuple):
    name: str
    act: Callable[[Trial, int], object]
    # It is also tried at a tenth of this.
    large: int
    # None where nothing is refused.
    past: int | None


CASES: list[Case] = []


def case(large: int, past: int | None) -> Callable[[Callable[[Trial, int], object]], None]:
    return lambda act: CASES.append(Case(act.__name__.replace("_", " "), act, large, past))


def message(size: int, model: str = "m", **fields: Any) -> Any:
    tensor = {"name": "INPUT0", "datatype": "UINT8", "shape": [size]}
    return service_pb2.ModelInferRequest(
        model_name=model, inputs=[tensor], raw_input_contents=[bytes(size)], **fields
    )


@case(63 * MIB, 65 * MIB)
def http_binary_bytes(trial: Trial, size: int) -> None:
    body, headers = http_body({"INPUT0": np.zeros(size, np.uint8)})
    trial.post(body, INFER, **headers)


@case(63 * MIB, 65 * MIB)
def http_json_bytes(trial: Trial, size: int) -> None:
    text = json.dumps({"inputs": [ONE | {"shape": [size // 2], "data": "?"}]}).encode()
    trial.post(text.replace(b'"?"', b"[" + b"0," * (size // 2 - 1) + b"0]"))


@case(63 * MIB, 640 * MIB)
def http_inflated_bytes(trial: Trial, size: int) -> None:
    body = gzip.compress(json.dumps({"inputs": [ONE]}).encode().ljust(size), 1)
    trial.post(body, INFER, **{"Content-Encoding": "gzip"})


@case(MIB, MIB + 1)
def bytes_of_another_call(trial: Trial, size: int) -> None:
    trial.post(b"{}".ljust(size), "/v2/logging")


@case(255 * MIB, 257 * MIB)
def grpc_bytes(trial: Trial, size: int) -> None:
    trial.stub().ModelInfer(message(size))


@case(255 * MIB, 640 * MIB)
def grpc_inflated_bytes(trial: Trial, size: int) -> None:
    trial.stub().ModelInfer(message(size), compression=grpc.Compression.Gzip)


@case(65_000, 650_000)
def grpc_fields(trial: Trial, size: int) -> None:
    parameters = {f"p{n}": {"bool_param": True} for n in range(size)}
    trial.stub().ModelInfer(message(1, parameters=parameters))


@case(100, 1000)
def headers(trial: Trial, size: int) -> None:
    trial.send(b"GET /v2 HTTP/1.1\r\n" + b"a: b\r\n" * size + b"\r\n")


@case(131_000, 1_310_000)
def chunks(trial: Trial, size: int) -> None:
    body = json.dumps({"inputs": [ONE]}).encode().ljust(size)
    head = f"POST {INFER} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
    trial.send(head + b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n")


@case(90, 1_000_000)
def json_nesting(trial: Trial, size: int) -> None:
    trial.post(
        json.dumps({"inputs": [ONE]}).replace("[1]}", "[" * size + "1" + "]" * size + "}").encode()
    )


@case(260_000, 2_600_000)
def json_keys(trial: Trial, size: int) -> None:
    trial.post({"inputs": [ONE], "parameters": dict.fromkeys(range(size), 1)})


@case(32, 1_000_000)
def dimensions(trial: Trial, size: int) -> None:
    shape = ",".join(["1"] * min(size, 32))
    graph = f"g (uint8[{shape}] INPUT0) => (uint8[{shape}] y) {{ y = Identity(INPUT0) }}"
    add_onnx_model(trial.repository, "own", onnx_bytes(graph))
    trial.load()
    trial.post({"inputs": [ONE | {"shape": [1] * size}]}, "/v2/models/own/infer")


@case(1_000_000, 10_000_000)
def classes(trial: Trial, size: int) -> None:
    output = {"name": "OUTPUT0", "parameters": {"classification": {"int64_param": size}}}
    trial.stub().ModelInfer(message(size, outputs=[output]))


# These two fit where the limit on open files lowers the server's own.
@case(4000, 16_390)
def connections(trial: Trial, size: int) -> None:
    for _ in range(size):
        trial.send(b"GET /v2 HTTP/1.1\r\n\r\n")


@case(10_000, 16_000)
def queued_requests(trial: Trial, size: int) -> None:
    delay = 'parameters { key: "execute_delay_ms" value { string_value: "600000" } }'
    add_identity(trial.repository, "own", delay, "UINT8")
    trial.load()
    call, request = trial.stub().ModelInfer, message(1000, "own")
    calls = [call.future(request) for _ in range(size)]
    is_queued = b'pending_request_count{model="own",version="1"} %d\n' % (size - 1)
    comes_true(lambda: any(c.done() for c in calls) or is_queued in trial.server.scrape())
    for finished in filter(lambda c: c.done(), calls):
        finished.result()


def read_late(trial: Trial, request: Any, count: int) -> None:
    replies = trial.stub().ModelStreamInfer(itertools.repeat(request, count))
    time.sleep(2)
    if (answered := sum(not reply.error_message for reply in replies)) != count:
        raise Refused(f"{answered} of {count} were answered")


# In these three, whatever is past the limit waits.
@case(82_000, None)
def unread_replies(trial: Trial, size: int) -> None:
    read_late(trial, message(1000), size)


@case(1280 * MIB, None)
def unread_bytes(trial: Trial, size: int) -> None:
    read_late(trial, message(MIB), size // MIB)


@case(320, None)
def loads_at_once(trial: Trial, size: int) -> None:
    # Each load lists the repository, so that has one size.
    names = [f"m{number}" for number in range(320)]
    for name in names:
        add_identity(trial.repository, name)
    with ThreadPoolExecutor(size) as pool:
        list(pool.map(partial(trial.server.control, "load"), names[:size]))


@case(100_000, 100_001)
def sequences(trial: Trial, size: int) -> None:
    config = victims.SEQUENCES.replace("idle_microseconds: ", "idle_microseconds: 60").replace(
        "state {", "oldest { max_candidate_sequences: 100000 } state {", 1
    )
    add_onnx_model(trial.repository, "own", onnx_bytes(victims.TOTAL), config)
    trial.load()
    request = message(4, "own", parameters={"sequence_start": {"bool_param": True}})
    request.inputs[0].CopyFrom(type(request.inputs[0])(name="x", datatype="FP32", shape=[1, 1]))

    places = threading.Semaphore(64)

    def starts() -> Iterator[Any]:
        for number in range(size):
            places.acquire()
            request.parameters["sequence_id"].int64_param = number + 1
            yield request

    for reply in trial.stub().ModelStreamInfer(starts()):
        places.release()
        if reply.error_message:
            raise Refused(reply.error_message)


@case(4000, 16_385)
def shared_memory_regions(trial: Trial, size: int) -> None:
    body = json.dumps({"key": trial.region(8), "byte_size": 8}).encode()
    with contextlib.closing(Connection(trial.server.http)) as connection:
        for number in range(size):
            connection.ask(f"/v2/systemsharedmemory/region/{number}/register", body)


@case(400 * MIB, 2049 * MIB)
def shared_memory_bytes(trial: Trial, size: int) -> None:
    region = {"key": trial.region(size), "byte_size": size}
    trial.post(region, "/v2/systemsharedmemory/region/r/register")
    place = {"parameters": {"shared_memory_region": "r", "shared_memory_byte_size": size}}
    tensor = {"name": "INPUT0", "datatype": "UINT8", "shape": [size]} | place
    trial.post({"inputs": [tensor], "outputs": [{"name": "OUTPUT0"} | place]})


@case(1000 * MIB, 10_000 * MIB)
def bytes_of_a_run(trial: Trial, size: int) -> None:
    graph = "g (int64[1] x) => (float y) { z = ConstantOfShape(x) y = ReduceMax<keepdims=0>(z) }"
    add_onnx_model(trial.repository, "own", onnx_bytes(graph))
    trial.load()
    trial.post({"x": size // 4}, "/v2/models/own/generate")


@case(50_000, None)
def nodes_of_a_model(trial: Trial, size: int) -> None:
    nodes = " ".join(f"t{n + 1} = {['Neg', 'Softmax'][n % 2]}(t{n})" for n in range(size))
    graph = f"g (float[N] t0) => (float[N] t{size}) {{ {nodes} }}"
    add_onnx_model(trial.repository, "own", onnx_bytes(graph))
    trial.load()
    trial.post({"t0": 1}, "/v2/models/own/generate")


@case(4 * MIB, 4 * MIB + 1)
def bytes_of_config(trial: Trial, size: int) -> None:
    tags = "".join(f'metric_tags {{ key: "k{n:06}" }}\n' for n in range(size // 32 - 9))
    file = add_identity(trial.repository, "own", tags).with_name("config.pbtxt")
    file.write_text(file.read_text().ljust(size))
    trial.load()


@case(10_000, 30_000)
def tensors_in_a_config(trial: Trial, size: int) -> None:
    pair = 'input { name: "INPUT%d" data_type: TYPE_FP32 dims: 1 } '
    pair += pair.replace("input", "output").replace("INPUT", "OUTPUT")
    tensors = "".join(pair.replace("%d", str(n)) for n in range(size))
    add_model(trial.repository, "own", f'backend: "identity" {tensors}')
    trial.load()


@case(4_000_000, 120_000_000)
def labels(trial: Trial, size: int) -> None:
    file = add_identity(trial.repository, "own").with_name("config.pbtxt")
    file.write_text(file.read_text().replace('"OUTPUT0"', '"OUTPUT0" label_filename: "labels"'))
    file.with_name("labels").write_bytes(b"a\n" * size)
    trial.load()


@case(1000 * MIB, 10_000 * MIB)
def warm_up_bytes(trial: Trial, size: int) -> None:
    sample = f"value {{ data_type: TYPE_UINT8 dims: {size} random_data: true }}"
    warm_up = f'model_warmup {{ batch_size: 1 inputs {{ key: "INPUT0" {sample} }} }}'
    add_identity(trial.repository, "own", warm_up, "UINT8")
    trial.load()


@case(100_000, 100_001)
def series_of_a_python_model(trial: Trial, size: int) -> None:
    folder = add_identity(trial.repository, "own")
    config = folder.with_name("config.pbtxt")
    config.write_text(config.read_text().replace('"identity"', '"python"'))
    (folder / "model.py").write_text(SERIES.format(size=size))
    trial.load()
    trial.server.scrape()


@case(1024, 10_240)
def instances(trial: Trial, size: int) -> None:
    add_identity(trial.repository, "own", f"instance_group {{ count: {size} }}")
    trial.load()


@case(30, 300)
def nested_ensembles(trial: Trial, size: int) -> None:
    names = ["own", *map(str, range(size - 1)), "m"]
    tensors = (trial.repository / "m/config.pbtxt").read_text().removeprefix('backend: "identity"')
    maps = (
        'input_map { key: "INPUT0" value: "INPUT0" } output_map { key: "OUTPUT0" value: "OUTPUT0" }'
    )
    for outer, inner in itertools.pairwise(names):
        step = f'step {{ model_name: "{inner}" model_version: -1 {maps} }}'
        add_model(trial.repository, outer, f"{tensors} ensemble_scheduling {{ {step} }}")
    trial.load()
    trial.post({"inputs": [ONE]}, "/v2/models/own/infer")


@case(2048, 20_480)
def texts_to_embed(trial: Trial, size: int) -> None:
    add_minilm(trial.repository)
    trial.server.control("load", "minilm")
    trial.post({"input": ["The ferry leaves."] * size}, "/v1/embeddings")
