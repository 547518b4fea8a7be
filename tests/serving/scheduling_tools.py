"""Requests that overlap, and a model that waits to be released and says how it was batched."""

import contextlib
import sys

import grpc
import numpy as np
import tritonclient.grpc
from serving_harness import PATIENCE, serve, wait_until
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype, serialize_byte_tensor

# In microseconds. No test waits for it to pass.
FOREVER = 3_600_000_000


def tensors(role, datatype, dims, *names, extra=""):
    """Lines of a config.pbtxt."""
    return "".join(
        f'{role} {{ name: "{name}" data_type: TYPE_{datatype} dims: {dims} {extra} }}\n'
        for name in names
    )


def batches_of(rows):
    """Runs nothing until that many rows wait."""
    return (
        f"max_batch_size: {rows} dynamic_batching {{ max_queue_delay_microseconds: {FOREVER} }}\n"
    )


def write_config(repository, name, config):
    (repository / name).mkdir(parents=True, exist_ok=True)
    (repository / name / "config.pbtxt").write_text(config)


def message(model, feeds, outputs=(), version="", **parameters):
    kinds = {bool: "bool_param", int: "int64_param", str: "string_param"}
    return service_pb2.ModelInferRequest(
        model_name=model,
        model_version=version,
        inputs=[
            {"name": name, "datatype": np_to_triton_dtype(x.dtype), "shape": x.shape}
            for name, x in feeds.items()
        ],
        raw_input_contents=[
            serialize_byte_tensor(x).item() if x.dtype == object else x.tobytes()
            for x in feeds.values()
        ],
        outputs=[{"name": name} for name in outputs],
        parameters={name: {kinds[type(value)]: value} for name, value in parameters.items()},
    )


def arrays(call):
    """The outputs of a call, by name."""
    result = tritonclient.grpc.InferResult(call.result(PATIENCE))
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}


def error_of(call):
    """The code's name and the message of a call that must fail."""
    error = call.exception(PATIENCE)
    assert isinstance(error, grpc.RpcError), "the call succeeded"
    return f"{error.code().name}: {error.details()}"


class Caller:
    """A server, and calls to it that do not wait for their answers."""

    def __init__(self, server, stub):
        self.server, self.stub = server, stub

    def send(self, model, feeds, **options):
        return self.stub.ModelInfer.future(message(model, feeds, **options))

    def infer(self, model, feeds, **options):
        return arrays(self.send(model, feeds, **options))

    def queue(self, model, feeds, **options):
        """Returns once the request waits, so that the order of arrival is known."""
        before = self.server.metric("pending_request_count", model)
        call = self.send(model, feeds, **options)
        wait_until(lambda: self.server.metric("pending_request_count", model) > before)
        return call

    def statistics(self, model):
        return self.server.request(f"/v2/models/{model}/stats").json["model_stats"][0]


@contextlib.contextmanager
def calling(program, repository, *flags):
    with (
        serve(
            program, "--model-repository", repository, "--python", sys.executable, *flags
        ) as server,
        server.stub() as stub,
    ):
        yield Caller(server, stub)


PROBE = """
import json, pathlib, time
import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    def initialize(self, args):
        self.notes = pathlib.Path(args["model_repository"]) / ".notes"

    def execute(self, requests):
        inputs = [pb_utils.get_input_tensor_by_name(r, "x").as_numpy() for r in requests]
        values = [int(x.flat[0]) for x in inputs]
        with open(self.notes / "batches", "a") as batches:
            batches.write(json.dumps(values) + "\\n")
        while any(v < 0 and not (self.notes / str(v)).exists() for v in values):
            time.sleep(0.002)
        return [pb_utils.InferenceResponse([pb_utils.Tensor("y", x)]) for x in inputs]
"""


class Probe:
    """A Python model that returns its input. A negative one holds its instance until released."""

    def __init__(self, repository, name, config=""):
        self.notes = repository / name / ".notes"
        self.notes.mkdir(parents=True)
        (self.notes / "batches").touch()
        (repository / name / "1").mkdir()
        (repository / name / "1/model.py").write_text(PROBE)
        lists = tensors("input", "INT32", "[-1]", "x") + tensors("output", "INT32", "[-1]", "y")
        write_config(repository, name, f'backend: "python" {lists} {config}')
        self.name = name

    @property
    def batches(self):
        """The first value of each request of each batch that has begun."""
        lines = (self.notes / "batches").read_text().split("\n")[:-1]
        return [[int(value) for value in line.strip("[]").split(",")] for line in lines]

    def occupy(self, caller, value=-1, **options):
        call = caller.send(self.name, item(value), **options)
        wait_until(lambda: any(value in batch for batch in self.batches))
        return call

    def release(self, value=-1):
        (self.notes / str(value)).touch()


def item(value, rows=1, length=1):
    return {"x": np.full((rows, length), value, np.int32)}
