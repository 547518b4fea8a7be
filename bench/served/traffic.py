"""One request to one ONNX model, in the forms that tritonclient and h2load send."""

import re
import struct
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tritonclient.grpc
import tritonclient.http
from models.catalog import SINGLE
from models.store import Feed
from tritonclient.utils import np_to_triton_dtype

from .servers import Server

PROTOCOLS = {"HTTP": tritonclient.http, "gRPC": tritonclient.grpc}
GRPC_METHOD = "inference.GRPCInferenceService/ModelInfer"


def read_feed(folder: Path) -> Feed:
    return {file.stem: np.load(file) for file in folder.glob("*.npy")}


def token_feed(length: int) -> Feed:
    """For MiniLM."""
    ids = np.random.default_rng(length).integers(1000, 30000, (1, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def inputs(protocol: str, feed: Feed) -> list[Any]:
    describe = PROTOCOLS[protocol].InferInput
    return [
        describe(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in feed.items()
    ]


def connect(protocol: str, server: Server) -> Any:
    address = server.http if protocol == "HTTP" else server.grpc
    return PROTOCOLS[protocol].InferenceServerClient(address)


def http_body(feed: Feed) -> tuple[bytes, dict[str, str]]:
    """With its headers. Tensors travel as bytes in both directions."""
    client = tritonclient.http.InferenceServerClient
    body, json_size = client.generate_request_body(inputs("HTTP", feed))
    return body, {"Inference-Header-Content-Length": str(json_size)}


def grpc_body(model: str, feed: Feed) -> bytes:
    request = tritonclient.grpc.service_pb2.ModelInferRequest(model_name=model)
    for name, array in feed.items():
        request.inputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
        request.raw_input_contents.append(array.tobytes())
    message: bytes = request.SerializeToString()
    return struct.pack(">BI", 0, len(message)) + message


class Traffic:
    def __init__(self, name: str, model: bytes, feed: Feed, scratch: Path) -> None:
        self.name, self.feed, self.scratch = name, feed, scratch
        self.path = f"/v2/models/{name}/infer"
        peer = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        outputs = [output.name for output in peer.get_outputs()]
        self.expected: Feed = dict(zip(outputs, peer.run(outputs, feed), strict=True))

    def verify(self, server: Server) -> None:
        """The server must give ONNX Runtime's answer."""
        for protocol in PROTOCOLS:
            with connect(protocol, server) as client:
                reply = client.infer(self.name, inputs(protocol, self.feed))
            for name, want in self.expected.items():
                if not np.linalg.norm(reply.as_numpy(name) - want) <= SINGLE * np.linalg.norm(want):
                    raise RuntimeError(f"output {name} of {self.name} is wrong over {protocol}")

    def h2load(self, server: Server, protocol: str, clients: int, requests: int) -> list[str]:
        if protocol == "HTTP":
            body, headers = http_body(self.feed)
            target = ["--h1", f"http://{server.http}{self.path}"]
        else:
            body = grpc_body(self.name, self.feed)
            headers = {"content-type": "application/grpc", "te": "trailers"}
            target = [f"http://{server.grpc}/{GRPC_METHOD}"]
        file = self.scratch / f"{self.name}.{protocol}"
        file.write_bytes(body)
        flags = [f"--clients={clients}", f"--requests={requests}", f"--data={file}"]
        return ["h2load", *flags, *(f"--header={k}: {v}" for k, v in headers.items()), *target]

    def rate(self, server: Server, protocol: str, clients: int, requests: int) -> float:
        """Requests per second."""
        command = self.h2load(server, protocol, clients, requests)
        report = subprocess.check_output(command, text=True)
        found = re.search(r"([\d.]+) req/s.* (\d+) 2xx.*\((\d+)\) data", report, re.DOTALL)
        # A gRPC failure is a 200 too, but has no tensors.
        least_bytes = requests * sum(array.nbytes for array in self.expected.values())
        if not found or int(found[2]) != requests or int(found[3]) < least_bytes:
            raise RuntimeError(f"requests failed:\n{report}")
        return float(found[1])
