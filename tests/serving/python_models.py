"""Writes Python models, and serves them with the interpreter that runs the tests."""

import contextlib
import queue
import sys
import textwrap
from pathlib import Path

import tritonclient.grpc
from serving_harness import PATIENCE, serve
from tritonclient.utils import np_to_triton_dtype

HEADER = """\
import asyncio, json, os, sys, threading, time
from pathlib import Path

import numpy as np
import triton_python_backend_utils as pb_utils

FINAL = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL

def x_of(request):
    return pb_utils.get_input_tensor_by_name(request, "x").as_numpy()

def y_of(response):
    return pb_utils.get_output_tensor_by_name(response, "y").as_numpy()

def answer(y, **options):
    return pb_utils.InferenceResponse([pb_utils.Tensor("y", np.asarray(y))], **options)

def answer_json(value):
    return answer(np.array([json.dumps(value)], dtype=object))

def call(model, x, **options):
    inputs = [pb_utils.Tensor("x", np.asarray(x))]
    return pb_utils.InferenceRequest(
        model_name=model, inputs=inputs, requested_output_names=["y"], **options
    )

def wait_for(condition):
    while not condition():
        time.sleep(0.005)

def note(name):
    return Path(pb_utils.get_model_dir()).parent / name

class TritonPythonModel:
    def execute(self, requests):
        return [self.run(request) for request in requests]

"""
DECOUPLED = "model_transaction_policy { decoupled: true }"


def tensors(x="INT64", y="INT64", dims="-1"):
    """The configuration of a model from `x` to `y`."""
    return f"""
        input {{ name: "x" data_type: TYPE_{x} dims: [{dims}] }}
        output {{ name: "y" data_type: TYPE_{y} dims: [{dims}] }}
    """


def add_python_model(repository, name, methods, config=None):
    """`methods` has `run`, for one request, or its own `execute`. Returns the model's folder."""
    folder = repository / name
    (folder / "1").mkdir(parents=True, exist_ok=True)
    body = textwrap.indent(textwrap.dedent(methods), "    ")
    (folder / "1" / "model.py").write_text(HEADER + body + "\n")
    config = tensors() if config is None else config
    (folder / "config.pbtxt").write_text(f'backend: "python"\n{config}')
    return folder


def serve_python(program, repository, *arguments, **options):
    flags = ["--model-repository", repository, "--python", sys.executable]
    return serve(program, *flags, *arguments, **options)


def is_running(process):
    """A process whose parent was killed may stay a zombie, where nothing reaps orphans."""
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Stream:
    """One gRPC stream of tritonclient's."""

    def __init__(self, client):
        self.client, self._arrivals = client, queue.Queue()
        client.start_stream(lambda result, error: self._arrivals.put((result, error)))

    def send(self, model, x, **options):
        tensor = tritonclient.grpc.InferInput("x", x.shape, np_to_triton_dtype(x.dtype))
        inputs = [tensor.set_data_from_numpy(x)]
        self.client.async_stream_infer(model, inputs, enable_empty_final_response=True, **options)

    def receive(self):
        """The next result. An error is raised."""
        result, error = self._arrivals.get(timeout=PATIENCE)
        if error:
            raise error
        return result

    def rest(self, requests=1):
        """The values of `y` in each response, by request id, until that many have ended."""
        found = {}
        while requests:
            result = self.receive()
            response, y = result.get_response(), result.as_numpy("y")
            found.setdefault(response.id, []).extend([] if y is None else [y.tolist()])
            requests -= response.parameters["triton_final_response"].bool_param
        return found


@contextlib.contextmanager
def stream(server):
    with server.client("grpc") as client:
        try:
            yield Stream(client)
        finally:
            client.stop_stream(cancel_requests=True)
