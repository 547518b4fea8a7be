"""Models that show what reached them, or that answer only when a test lets them."""

import contextlib
import json
import struct

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from python_models import DECOUPLED, add_python_model, tensors
from serving_harness import ADD_SUB, ECHO, add_model, wait_until
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

PROTOCOLS = pytest.mark.parametrize("protocol", ["http", "grpc"])
GRPC_CODES = {
    400: "INVALID_ARGUMENT",
    404: "NOT_FOUND",
    501: "UNIMPLEMENTED",
    503: "UNAVAILABLE",
}

MIRROR = """
    def run(self, request):
        seen = {"id": request.request_id(), "parameters": json.loads(request.parameters())}
        seen |= {"sequence": request.correlation_id(), "flags": request.flags()}
        y = np.array([json.dumps(seen | {"timeout": request.timeout()})], dtype=object)
        return answer(y, parameters={"flag": True, "count": -3, "text": 'a "b"'})
"""
# Waits until a file is named after its first element, or until it is cancelled.
GATE = """
    def run(self, request):
        key = x_of(request)[0]
        note(f"begun-{key}").touch()
        wait_for(lambda: note(f"open-{key}").exists() or request.is_cancelled())
        note(f"ended-{key}").touch()
        return answer(x_of(request))
"""
# Gives each element in a response of its own. A negative one is an error.
SPREAD = """
    def execute(self, requests):
        for request in requests:
            sender = request.get_response_sender()
            for value in x_of(request):
                error = pb_utils.TritonError(f"{value} is negative") if value < 0 else None
                sender.send(answer([value], error=error))
            sender.send(flags=FINAL)
"""
# Its input is a key, the length of each response and their count. It stops if it is cancelled.
FLOOD = """
    def execute(self, requests):
        for request in requests:
            (key, length, count), sender = x_of(request), request.get_response_sender()
            for index in range(count):
                if sender.is_cancelled():
                    break
                sender.send(answer(np.full(length, index)))
                time.sleep(0.001)
            note(f"ended-{key}").touch()
            sender.send(flags=FINAL)
"""
SLOW_START = """
    def initialize(self, args):
        note("begun").touch()
        wait_for(note("open").exists)
"""
ENDLESS = 1 << 40
TEXT = """backend: "identity"
    input { name: "INPUT0" data_type: TYPE_STRING dims: -1 }
    output { name: "OUTPUT0" data_type: TYPE_STRING dims: -1 }
"""
LABELLED = """max_batch_size: 8
    output { name: "sum" label_filename: "labels.txt" } output { name: "difference" }
"""


def add_wire_models(repository):
    add_model(repository, "echo", ECHO)
    add_model(repository, "add_sub", ADD_SUB, LABELLED)
    (repository / "add_sub/labels.txt").write_text("ant\nbee\ncat\ndog\n")
    (repository / "text/1").mkdir(parents=True)
    (repository / "text/config.pbtxt").write_text(TEXT)
    add_python_model(repository, "mirror", MIRROR, tensors(y="STRING"))
    add_python_model(repository, "gate", GATE)
    add_python_model(repository, "spread", SPREAD, tensors() + DECOUPLED)
    add_python_model(repository, "flood", FLOOD, tensors() + DECOUPLED)


class Notes:
    """The files by which a test and a Python model signal to each other."""

    _keys = iter(range(1, 1 << 30))

    def __init__(self, repository):
        self.repository, self.key = repository, next(self._keys)

    def wait_for(self, model, event):
        wait_until((self.repository / model / f"{event}-{self.key}").exists)

    def open_gate(self):
        (self.repository / "gate" / f"open-{self.key}").touch()


def inputs(protocol, **feeds):
    module = getattr(tritonclient, protocol)
    return [
        module.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
        for name, x in feeds.items()
    ]


def request(model, x, **fields):
    """A gRPC request with the one input `x`."""
    tensor = {"name": "x", "datatype": np_to_triton_dtype(x.dtype), "shape": x.shape}
    return service_pb2.ModelInferRequest(
        model_name=model, inputs=[tensor], raw_input_contents=[x.tobytes()], **fields
    )


def framed(message):
    """A message as the body of a gRPC call."""
    data = message.SerializeToString()
    return struct.pack(">BI", 0, len(data)) + data


def mirrored(server, door, **options):
    """What a model sees of a request."""
    return json.loads(server.infer(door, "mirror", {"x": np.int64([1])}, **options)["y"][0])


@contextlib.contextmanager
def refused(protocol, status, cause="", grpc_code=None):
    """tritonclient must raise that HTTP status, or the gRPC code that goes with it."""
    with pytest.raises(InferenceServerException) as caught:
        yield
    expected = (
        f"StatusCode.{grpc_code or GRPC_CODES[status]}" if protocol == "grpc" else str(status)
    )
    assert caught.value.status() == expected, caught.value
    assert cause in caught.value.message()
