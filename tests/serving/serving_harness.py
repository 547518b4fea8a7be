"""Writes small model repositories, starts `despina serve` on loopback, and talks to it."""

import contextlib
import http.client
import json
import os
import re
import select
import subprocess
import tempfile
import time
from dataclasses import dataclass

import grpc
import ml_dtypes
import numpy as np
import onnx.parser
import onnxruntime
import tritonclient.grpc
import tritonclient.http
from tritonclient.grpc import service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype

# Only ends a test that would otherwise hang.
PATIENCE = 120
FREE_PORTS = ["--http-port=0", "--grpc-port=0", "--metrics-port=0"]

ECHO = "g (float[N,M] x) => (float[N,M] y) { y = Identity(x) }"
ADD_SUB = """g (float[N,4] a, float[N,4] b) => (float[N,4] sum, float[N,4] difference) {
    sum = Add(a, b)
    difference = Sub(a, b)
}"""
LOOKUP = """g (int64[N] index) => (float[N] value) <float[3] table = {10, 20, 30}> {
    value = Gather(table, index)
}"""
NETWORK = """g (float[N,1,H,W] image) => (float[N,2] scores)
    <float[2,1,3,3] kernel = {1, 0, -1, 2, 0, -2, 1, 0, -1, 0.5, 1, 0.5, 0, 0, 0, -1, -1, 0.25}> {
    edges = Conv(image, kernel)
    positive = Relu(edges)
    pooled = GlobalAveragePool(positive)
    flat = Flatten(pooled)
    scores = Softmax(flat)
}"""
# The protocol's name, to ONNX's and NumPy's.
ELEMENT_TYPES = {
    "BOOL": ("bool", np.bool_),
    **{f"INT{bits}": (f"int{bits}", f"int{bits}") for bits in [8, 16, 32, 64]},
    **{f"UINT{bits}": (f"uint{bits}", f"uint{bits}") for bits in [8, 16, 32, 64]},
    "FP16": ("float16", np.float16),
    "BF16": ("bfloat16", ml_dtypes.bfloat16),
    "FP32": ("float", np.float32),
    "FP64": ("double", np.float64),
}


def model_bytes(graph):
    """`graph` is in ONNX's text syntax."""
    header = '<ir_version: 8, opset_import: ["": 17]>'
    return onnx.parser.parse_model(header + graph).SerializeToString()


def adder(number):
    """A model whose answer tells which edition gave it."""
    constant = f"<float n = {{{number}}}>"
    return model_bytes(f"g (float[N,1] x) => (float[N,1] y) {constant} {{ y = Add(x, n) }}")


def added(server, model="m"):
    return server.infer("http", model, {"x": np.float32([[0]])})["y"].item()


def add_model(repository, name, graph, config=None, version=1):
    """Returns the path of the model's file."""
    file = repository / name / str(version) / "model.onnx"
    file.parent.mkdir(parents=True)
    file.write_bytes(model_bytes(graph))
    if config is not None:
        text = config.encode() if isinstance(config, str) else config
        (repository / name / "config.pbtxt").write_bytes(text)
    return file


def expected_outputs(graph, feeds):
    """What ONNX Runtime computes."""
    session = onnxruntime.InferenceSession(model_bytes(graph))
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feeds), strict=True))


def json_input(name, array):
    datatype = np_to_triton_dtype(array.dtype)
    return {"name": name, "datatype": datatype, "shape": array.shape, "data": array.tolist()}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def http_request(address, path, body=None, headers=None, method=None):
    """A GET, or with `body` a POST. A dictionary goes as JSON."""
    if isinstance(body, dict):
        body = json.dumps(body).encode()
    with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as connection:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())


class Server:
    """A running `despina serve`, and the `command` that it printed."""

    def __init__(self, process, log_file):
        self.process, self._log_file = process, log_file
        select.select([process.stdout], [], [], PATIENCE)
        found = re.search(r'listening: ([^"\n]*)', self.log)
        assert found, self.log
        ports = dict(re.findall(r"(\w+) on ([^\s,]+)", found[1]))
        self.http, self.grpc, self.metrics = map(ports.get, ["HTTP", "gRPC", "metrics"])
        self.command = process.stdout.readline()

    @property
    def log(self):
        return os.pread(self._log_file.fileno(), 1 << 20, 0).decode()

    @property
    def warnings(self):
        return re.findall(r"(?m)^W.*?\] (.*)", self.log)

    def request(self, path, body=None, headers=None):
        return http_request(self.http, path, body, headers)

    def client(self, protocol):
        patience = {"network_timeout": PATIENCE} if protocol == "http" else {}
        module = getattr(tritonclient, protocol)
        return module.InferenceServerClient(getattr(self, protocol), **patience)

    @contextlib.contextmanager
    def stub(self):
        """gRPC without tritonclient's own checks."""
        with grpc.insecure_channel(self.grpc) as channel:
            yield service_pb2_grpc.GRPCInferenceServiceStub(channel)

    def infer(self, door, model, feeds, **options):
        """Every output by name, through tritonclient. `door` is "json", "http" or "grpc"."""
        protocol = "grpc" if door == "grpc" else "http"
        module = getattr(tritonclient, protocol)
        form = {"binary_data": False} if door == "json" else {}
        inputs = [
            module.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(
                x, **form
            )
            for name, x in feeds.items()
        ]
        with self.client(protocol) as client:
            if door == "json":
                outputs = client.get_model_metadata(model)["outputs"]
                options["outputs"] = [
                    module.InferRequestedOutput(o["name"], **form) for o in outputs
                ]
            result = client.infer(model, inputs, **options)
        reply = result.get_response(**({"as_json": True} if door == "grpc" else {}))
        return {output["name"]: result.as_numpy(output["name"]) for output in reply["outputs"]}

    def metric(self, name, model, reason=None):
        labels = f'model="{model}",' + (f'reason="{reason}",' if reason else "") + 'version="1"'
        lines = http_request(self.metrics, "/metrics").body.decode().splitlines()
        series = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return int(series[f"nv_inference_{name}{{{labels}}}"])


@contextlib.contextmanager
def serve(program, *arguments, env=None):
    with tempfile.TemporaryFile() as log:
        command = [program, "serve", *FREE_PORTS, *arguments]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, env=env, encoding="utf-8"
        ) as process:
            try:
                server = Server(process, log)
                yield server
                assert "panicked" not in server.log
            finally:
                process.kill()


def refusal(program, *arguments, env=None):
    """What `despina serve` says when it does not start."""
    has_ports = any("-port" in str(argument) for argument in arguments)
    command = [program, "serve", *([] if has_ports else FREE_PORTS), *arguments]
    done = subprocess.run(command, capture_output=True, env=env, encoding="utf-8", timeout=PATIENCE)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    return done.stderr


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], strict=True)
