"""Wrong requests get Triton's status and a message that names the cause, and the server goes on."""

import json
import socket

import grpc
import numpy as np
import pytest
from serving_harness import ECHO, PATIENCE, add_model, assert_same, serve
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

GRPC_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    404: grpc.StatusCode.NOT_FOUND,
}
LENGTH = "Inference-Header-Content-Length"


@pytest.fixture(autouse=True)
def the_server_goes_on(server):
    yield
    x = np.float32([[1]])
    assert_same(server.infer("http", "echo", {"x": x}), {"y": x})


def tensor(name, shape=(1, 4), datatype="FP32", data=None):
    """An input's description, and its bytes."""
    head = {"name": name, "datatype": datatype, "shape": shape}
    return head, bytes(4 * int(np.prod(shape))) if data is None else data


A, B = tensor("a"), tensor("b")
EITHER_DOOR = [
    ("absent", [A], {}, 404, "Request for unknown model: 'absent'"),
    ("add_sub", [A], {}, 400, "takes 2 inputs, but the request has 1; missing: 'b'"),
    ("add_sub", [A, B, tensor("c\n")], {}, 400, r"no input 'c\n'; its inputs are 'a', 'b'"),
    ("add_sub", [A, tensor("é" * 50_000)], {}, 400, "éé...'"),
    ("add_sub", [A, B, A], {"id": "n\n1"}, 400, r"[request id: n\n1] input 'a' is given twice"),
    ("add_sub", [A, A], {}, 400, "input 'a' is given twice"),
    ("add_sub", [A, tensor("b", datatype="INT32")], {}, 400, "INT32, but the model takes FP32"),
    ("add_sub", [A, tensor("b", datatype="float32")], {}, 400, "'b': the datatype 'float32'"),
    ("add_sub", [A, tensor("b", [1, 5])], {}, 400, "shape [1, 5], but the model takes [-1, 4]"),
    ("add_sub", [A, tensor("b", [4])], {}, 400, "the batch first"),
    ("add_sub", [A, tensor("b", [9, 4])], {}, 400, "batch of 9, but the model takes 1 to 8"),
    ("add_sub", [tensor("a", [0, 4]), B], {}, 400, "batch of 0"),
    ("add_sub", [A, tensor("b", [2, 4])], {}, 400, "'b' has a batch of 2, but others of 1"),
    ("add_sub", [A, tensor("b", data=bytes(15))], {}, 400, "but FP32 [1, 4] takes 16"),
    ("add_sub", [A, B], {"outputs": [{"name": "product"}]}, 400, "no output 'product'"),
    ("echo", [tensor("x", [1, -1], data=b"")], {}, 400, "negative size in [1, -1]"),
    ("echo", [tensor("x", [4, 1 << 62], data=b"")], {}, 400, "overflows"),
    ("echo", [tensor("x", [1, 1 << 50], data=b"")], {}, 400, "0 bytes of data"),
    ("echo", [tensor("x", [1] * 33)], {}, 400, "33 dimensions, but the limit is 32"),
    ("lookup", [tensor("index", [1, 1], "INT64", np.int64(7).tobytes())], {}, 400, "index 7"),
    ("network", [tensor("image", [1, 1, 1, 1])], {}, 400, "Conv"),
]  # fmt: skip
EITHER_DOOR_CASES = pytest.mark.parametrize(
    ("model", "inputs", "extra", "status", "cause"), EITHER_DOOR, ids=[c[4] for c in EITHER_DOOR]
)


def grpc_error(server, **fields):
    with server.stub() as stub, pytest.raises(grpc.RpcError) as caught:
        stub.ModelInfer(service_pb2.ModelInferRequest(**fields))
    return caught.value


@EITHER_DOOR_CASES
def test_over_http(server, model, inputs, extra, status, cause):
    heads = [head | {"parameters": {"binary_data_size": len(data)}} for head, data in inputs]
    text = json.dumps({"inputs": heads} | extra).encode()
    body = text + b"".join(data for _, data in inputs)
    reply = server.request(f"/v2/models/{model}/infer", body, {LENGTH: len(text)})
    assert reply.status == status
    assert cause in reply.json["error"]


@EITHER_DOOR_CASES
def test_over_grpc(server, model, inputs, extra, status, cause):
    heads, raw = zip(*inputs, strict=True)
    error = grpc_error(server, model_name=model, inputs=heads, raw_input_contents=raw, **extra)
    assert error.code() == GRPC_CODES[status]
    assert cause in error.details()


def echo_body(datatype="FP32", extra=None, **fields):
    inputs = [{"name": "x", "datatype": datatype, "shape": [1, 2]} | fields]
    return json.dumps({"inputs": inputs} | (extra or {})).encode()


BINARY = echo_body(parameters={"binary_data_size": 8})
HALF = echo_body("FP16", parameters={"binary_data_size": 4})
HTTP_ONLY = [
    ("echo", b"", {}, 400, "EOF"),
    ("echo", b'{"inputs":\n[}', {}, 400, "line 2 column 2"),
    ("echo", b"{}", {}, 400, "missing field `inputs`"),
    ("echo", b'{"inputs": "' + b"x" * 10_000 + b'"}', {}, 400, "xx... at line 1"),
    ("echo", b'{"id": "caf\xe9"}', {}, 400, "not UTF-8"),
    ("echo", echo_body(data=[1, 2], extra={"id": 5}), {}, 400, "expected a string"),
    ("echo", echo_body(), {}, 400, 'input \'x\': it needs either "data" or a binary_data_size'),
    ("echo", echo_body(data=5), {}, 400, "must be an array"),
    ("echo", echo_body(data=[1]), {}, 400, "shape has 2 elements, but its data has 1"),
    ("echo", echo_body(data=[1, 2, 3]), {}, 400, "shape has 2 elements, but its data has 3"),
    ("echo", echo_body(data=[1], shape=[1, 1 << 50]), {}, 400, "its data has 1"),
    ("echo", echo_body(data=["1,2"]), {}, 400, "element 0"),
    ("echo", echo_body(data=[1, None]), {}, 400, "element 1, 'null', is not a valid FP32"),
    ("echo", echo_body(data=[1, 1e39]), {}, 400, "'1e+39', is not a valid FP32"),
    ("INT8", echo_body("INT8", data=[1, 300]), {}, 400, "'300', is not a valid INT8"),
    ("INT64", echo_body("INT64", data=[1, 1.5]), {}, 400, "'1.5', is not a valid INT64"),
    ("INT64", echo_body("INT64", data=[1, 1.0]), {}, 400, "'1.0', is not a valid INT64"),
    ("BOOL", echo_body("BOOL", data=[True, 1]), {}, 400, "'1', is not a valid BOOL"),
    ("FP16", echo_body("FP16", data=[1, 2]), {}, 400, "send it as binary"),
    ("FP16", HALF + bytes(4), {LENGTH: len(HALF)}, 400, "ask for it with binary_data"),
    ("echo", echo_body(extra={"parameters": {"a": {}}}), {}, 400, "'a' must be a number"),
    ("echo", echo_body(extra={"parameters": {"triton_a": 1}}), {}, 400, "reserved"),
    ("echo", echo_body(parameters={"binary_data_size": -8}), {}, 400, "a whole number, 0 or more"),
    ("echo", BINARY + bytes(7), {LENGTH: len(BINARY)}, 400, "only 7 bytes are left"),
    ("echo", BINARY + bytes(9), {LENGTH: len(BINARY)}, 400, "1 bytes that no binary_data_size"),
    ("echo", BINARY + bytes(8), {}, 400, LENGTH),
    ("echo", BINARY, {LENGTH: 9999}, 400, f"must be from 0 to {len(BINARY)}"),
    ("echo", BINARY, {LENGTH: "-1"}, 400, "is '-1'"),
    ("echo", bytes(7), {LENGTH: 0}, 400, "7 bytes of data"),
    ("add_sub", bytes(16), {LENGTH: 0}, 400, "needs one input, not 2"),
    ("network", bytes(36), {LENGTH: 0}, 400, "cannot give the shape"),
    ("echo", b'{"inputs": [{"name": "x"', {}, 400, "EOF while parsing"),
    ("echo", b'{"a":' * 100_000, {}, 400, "nests over 100 deep"),
    ("echo", echo_body(data="D").replace(b'"D"', b"[" * 98 + b"]" * 98), {}, 400, "over 100 deep"),
    ("echo", echo_body(extra={"outputs": [{"name": "y"}] * 300_000}), {}, 400, "262144 keys"),
    ("echo", echo_body(data=[1, 2], parameters={"binary_data_size": 0}), {}, 400, "has both"),
    ("echo", echo_body(extra={"parameters": {"priority": -1}}), {}, 400, "'priority' must be"),
    ("echo", echo_body(extra={"parameters": {"timeout": "1s"}}), {}, 400, "'timeout' must be"),
    ("echo", echo_body(extra={"parameters": {"sequence_end": 1}}), {}, 400, "true or false"),
    ("echo", BINARY, {LENGTH: 1 << 64}, 400, "is '18446744073709551616'"),
    ("echo", BINARY, {LENGTH: b"\xff"}, 400, "is '\ufffd'"),
    ("echo", b"plain", {"Content-Encoding": "gzip"}, 400, "cannot inflate"),
    ("echo", b"anything", {"Content-Encoding": "br"}, 501, "'br'"),
]  # fmt: skip


@pytest.mark.parametrize(
    ("model", "body", "headers", "status", "cause"), HTTP_ONLY, ids=[c[4] for c in HTTP_ONLY]
)
def test_bodies(server, model, body, headers, status, cause):
    reply = server.request(f"/v2/models/{model}/infer", body, headers)
    assert reply.status == status
    assert cause in reply.json["error"]


def typed(datatype, **contents):
    return [{"name": "x", "datatype": datatype, "shape": [1, 1], "contents": contents}]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"inputs": typed("INT8", int_contents=[300])}, "'x': 300 does not fit in INT8"),
        ({"inputs": typed("INT8", int_contents=[1, 2])}, "2 bytes of data"),
        ({"inputs": typed("INT8", int64_contents=[1])}, "INT8 belongs in int_contents"),
        ({"inputs": typed("FP16", fp32_contents=[1])}, "FP16 belongs in raw_input_contents"),
        ({"inputs": typed("INT8", int_contents=[1]), "raw_input_contents": [b"1"]}, "both"),
        ({"inputs": typed("INT8"), "raw_input_contents": [b"1", b"2"]}, "2 entries for 1 inputs"),
        ({"parameters": {"triton_a": {"bool_param": True}}}, "reserved"),
        ({"inputs": typed("INT8") * 2, "raw_input_contents": [b"1"]}, "1 entries for 2 inputs"),
        ({"parameters": {"sequence_id": {"int64_param": -1}}}, "0 or more"),
        ({"parameters": {"empty": {}}}, "'empty' has no value"),
        ({"model_version": "latest"}, "'latest' is not a number"),
        ({"outputs": [{}] * 70_000}, "the limit is 65536"),
    ],
)
def test_messages(server, fields, cause):
    error = grpc_error(server, model_name="INT8", **fields)
    assert error.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert cause in error.details()


def test_size_limits(despina_bin, tmp_path):
    limits = ["--http-max-input-size=1000", "--grpc-max-input-size=2000"]
    with serve(despina_bin, add_model(tmp_path, "m", ECHO), *limits) as server:
        path, body = "/v2/models/model/infer", echo_body(data=[1, 2])
        assert server.request(path, body.ljust(1000)).status == 200
        # An iterator goes in chunks, with no length announced.
        for too_long in [body.ljust(1001), iter([body, b" " * 1000]), body.ljust(20 << 20)]:
            reply = server.request(path, too_long)
            assert reply.status == 400
            assert "over 1000 bytes; see --http-max-input-size" in reply.json["error"]
        host, port = server.http.split(":")
        with socket.create_connection((host, port), PATIENCE) as connection:
            connection.sendall(
                f"POST {path} HTTP/1.1\r\nContent-Length: {1 << 50}\r\n\r\n".encode()
            )
            assert connection.recv(12) == b"HTTP/1.1 400"
        assert server.infer("grpc", "model", {"x": np.ones((1, 400), np.float32)})["y"].size == 400
        with pytest.raises(InferenceServerException, match=r"RESOURCE_EXHAUSTED.*limit is 2000"):
            server.infer("grpc", "model", {"x": np.ones((1, 500), np.float32)})


def test_a_run_past_the_memory_limit(despina_bin, tmp_path):
    outer = "g (float[N,1] a, float[1,M] b) => (float[N,M] y) { y = Mul(a, b) }"
    with serve(despina_bin, add_model(tmp_path, "m", outer), "--memory-limit=1MiB") as server:
        column = np.ones((1000, 1), np.float32)
        with pytest.raises(InferenceServerException, match=r"\[400\].*limit"):
            server.infer("http", "model", {"a": column, "b": column.T})
        assert server.infer("http", "model", {"a": column, "b": column[:1]})["y"].shape == (1000, 1)
