"""Clients of many kinds, each of which knows what its answer must be."""

import contextlib
import gzip
import http.client
import json
import queue
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from models.catalog import SINGLE
from tokenizers import Tokenizer
from tritonclient.utils import InferenceServerException

from . import victims
from .servers import (
    PATIENCE_SECONDS,
    Connection,
    Server,
    add_identity,
    add_minilm,
    add_model,
    add_onnx_model,
    onnx_bytes,
)
from .traffic import PROTOCOLS, connect, http_body, inputs, token_feed

DOUBLING = """import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        given = [pb.get_input_tensor_by_name(r, "x").as_numpy() for r in requests]
        return [pb.InferenceResponse([pb.Tensor("y", 2 * x)]) for x in given]
"""
TENSORS = """input { name: "x" data_type: TYPE_FP32 dims: -1 }
    output { name: "y" data_type: TYPE_FP32 dims: -1 }"""
CHAIN = """ensemble_scheduling {
    step { model_name: "echo" model_version: -1
        input_map { key: "INPUT0" value: "x" } output_map { key: "OUTPUT0" value: "between" } }
    step { model_name: "doubling" model_version: -1
        input_map { key: "x" value: "between" } output_map { key: "y" value: "y" } } }"""
LOOKUP = "g (int64[N] x) => (float[N] y) <float[3] table = {1, 2, 3}> { y = Gather(table, x) }"
WORDS = ["the", "ferry", "leaves", "at", "seven", "café", "naïve", "東京", "tomorrow"]
# With more lengths than a model keeps plans for.
LENGTHS = range(2, 80)
RELOADED = ["minilm", "echo", "doubling", "chain", "tally", "lookup"]


class Models:
    """Writes them, and has ONNX Runtime work out MiniLM's answers."""

    def __init__(self, repository: Path) -> None:
        add_identity(repository, "echo", "response_cache { enable: true }")
        add_model(repository, "chain", f'platform: "ensemble" {TENSORS} {CHAIN}')
        folder = add_model(repository, "doubling", f'backend: "python" {TENSORS}')
        (folder / "model.py").write_text(DOUBLING)
        add_onnx_model(repository, "lookup", onnx_bytes(LOOKUP))
        patient = victims.SEQUENCES.replace("idle_microseconds: ", "idle_microseconds: 6")
        add_onnx_model(repository, "tally", onnx_bytes(victims.TOTAL), patient)
        file = add_minilm(repository)
        peer = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
        self.states = {length: peer.run(None, token_feed(length))[0] for length in LENGTHS}
        tokenizer, self.vectors = Tokenizer.from_file(str(file.with_name("tokenizer.json"))), {}
        tokenizer.no_padding()
        for count in range(1, 30):
            text = " ".join(random.choices(WORDS, k=count))
            ids = np.array([tokenizer.encode(text).ids])
            states = peer.run(None, token_feed(ids.size) | {"input_ids": ids})[0]
            # With no modules.json, nothing asks for normalisation.
            self.vectors[text] = states[0].mean(axis=0)


def is_close(found: Any, wanted: Any) -> bool:
    return bool(np.linalg.norm(found - wanted) <= SINGLE * np.linalg.norm(wanted))


def numbers(most: int) -> Any:
    return np.random.default_rng().integers(0, 1000, random.randint(1, most)).astype(np.float32)


class Mixture:
    """Each of `KINDS` makes a call on new connections, and says whether the answer was right."""

    def __init__(self, server: Server, models: Models) -> None:
        self.server, self.models = server, models

    def infer(self, model: str, output: str, **feed: Any) -> Any:
        protocol = random.choice(list(PROTOCOLS))
        coding = random.choice([None, None, "gzip", "deflate"])
        key = "compression_algorithm" if protocol == "gRPC" else "request_compression_algorithm"
        with connect(protocol, self.server) as client:
            return client.infer(model, inputs(protocol, feed), **{key: coding}).as_numpy(output)

    def transformer(self) -> bool:
        length = random.choice(LENGTHS)
        found = self.infer("minilm", "last_hidden_state", **token_feed(length))
        return is_close(found, self.models.states[length])

    def embeddings(self) -> bool:
        texts = random.sample(list(self.models.vectors), 2)
        reply = self.server.ask("/v1/embeddings", json.dumps({"input": texts}).encode())
        found = np.array([item["embedding"] for item in json.loads(reply)["data"]])
        return is_close(found, np.array([self.models.vectors[text] for text in texts]))

    def bulk(self) -> bool:
        x = numbers(random.choice([3, 1000, 200_000]))
        return np.array_equal(self.infer("echo", "OUTPUT0", INPUT0=x), x)

    def ensemble(self) -> bool:
        x = numbers(1000)
        return np.array_equal(self.infer("chain", "y", x=x), 2 * x)

    def text(self) -> bool:
        x = [0, *numbers(2000).tolist()]
        reply = self.server.ask("/v2/models/doubling/generate", json.dumps({"x": x}).encode())
        return bool(json.loads(reply)["y"] == [2 * value for value in x])

    def sequence(self) -> bool:
        steps, results, place = numbers(6), queue.Queue[Any](), victims.new_sequence()
        with connect("gRPC", self.server) as client:
            client.start_stream(lambda result, error: results.put(error or result))
            for n, step in enumerate(steps):
                flags = {"sequence_start": n == 0, "sequence_end": n == len(steps) - 1}
                feed = inputs("gRPC", {"x": step.reshape(1, 1)})
                client.async_stream_infer("tally", feed, sequence_id=place, **flags)
            found = [results.get(timeout=PATIENCE_SECONDS).as_numpy("y").item() for _ in steps]
        return np.array_equal(found, np.cumsum(steps))

    def bad_index(self) -> bool:
        try:
            self.infer("lookup", "y", x=np.array([7]))
        except InferenceServerException as error:
            return error.status() in ("400", "StatusCode.INVALID_ARGUMENT")
        return False

    def bad_body(self) -> bool:
        body, headers = http_body({"INPUT0": numbers(1000)})
        cut = body[: random.randrange(len(body))]
        model, body, more, status = random.choice(
            [
                ("echo", cut, {}, 400),
                ("echo", random.randbytes(len(body)), {}, 400),
                ("echo", gzip.compress(body)[:-9], {"Content-Encoding": "gzip"}, 400),
                ("minilm", body, {}, 400),
                (f"absent-{random.random()}", body, {}, 404),
            ]
        )
        with contextlib.closing(Connection(self.server.http)) as connection:
            try:
                connection.ask(f"/v2/models/{model}/infer", body, **headers, **more)
            except http.client.HTTPException as error:
                return f': {status} b\'{{"error":' in str(error)
        return False

    def monitoring(self) -> bool:
        return b"\ndespina_ready 1\n" in self.server.scrape() and self.server.is_ready()


KINDS: list[Callable[[Mixture], bool]] = [
    Mixture.transformer,
    Mixture.embeddings,
    Mixture.bulk,
    Mixture.ensemble,
    Mixture.text,
    Mixture.sequence,
    Mixture.bad_index,
    Mixture.bad_body,
    Mixture.monitoring,
]
