"""Requests that succeed, through each door."""

import codecs
import json
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import tritonclient.http
from serving_harness import (
    ADD_SUB,
    ELEMENT_TYPES,
    NETWORK,
    assert_same,
    expected_outputs,
    json_input,
)
from tritonclient.grpc import service_pb2

DOORS = ["json", "http", "grpc"]
HALVES = ["FP16", "BF16"]
FEEDS = {"a": np.float32([[1, 2.5, -3, 0.1]]), "b": np.float32([[4, 0.5, 6, 1e-3]])}


def extremes(datatype):
    dtype = np.dtype(ELEMENT_TYPES[datatype][1])
    if datatype == "BOOL":
        return np.array([[True, False, True]])
    if "INT" in datatype:
        return np.array([[np.iinfo(dtype).min, 1, np.iinfo(dtype).max]], dtype)
    info = ml_dtypes.finfo(dtype)
    return np.array([[info.min, 0.1, info.tiny, info.max]], dtype)


@pytest.mark.parametrize("door", DOORS)
def test_a_network_agrees_with_onnx_runtime(server, door):
    feeds = {"image": np.random.default_rng(0).normal(size=(3, 1, 9, 12)).astype(np.float32)}
    found, expected = server.infer(door, "network", feeds), expected_outputs(NETWORK, feeds)
    # Sums of about a hundred float32 terms, in another order.
    np.testing.assert_allclose(found["scores"], expected["scores"], rtol=1e-5)


@pytest.mark.parametrize(
    ("door", "datatype"),
    [(d, t) for d in DOORS for t in ELEMENT_TYPES if not (d == "json" and t in HALVES)],
)
def test_every_element_type_comes_back_unchanged(server, door, datatype):
    x = extremes(datatype)
    y = server.infer(door, datatype, {"x": x})["y"]
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())


@pytest.mark.parametrize("datatype", [name for name in ELEMENT_TYPES if name not in HALVES])
def test_typed_contents(server, datatype):
    x = extremes(datatype)
    is_narrow = "INT" in datatype and x.itemsize < 8
    field = datatype.lower().rstrip("0123456789") if is_narrow else datatype.lower()
    tensor = {"name": "x", "datatype": datatype, "shape": x.shape}
    tensor["contents"] = {f"{field}_contents": x.ravel().tolist()}
    with server.stub() as stub:
        reply = stub.ModelInfer(
            service_pb2.ModelInferRequest(model_name=datatype, id="é", inputs=[tensor])
        )
    assert (reply.model_name, reply.model_version, reply.id) == (datatype, "1", "é")
    assert reply.raw_output_contents == [x.tobytes()]


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("row", [[np.nan, np.inf, -np.inf, 1], []], ids=["non-finite", "empty"])
def test_unusual_tensors(server, door, row):
    """triton-inference-server/server#3711: NaN and the infinities cut the JSON reply short."""
    x = np.float32([row])
    assert_same(server.infer(door, "echo", {"x": x}), {"y": x})


@pytest.mark.parametrize(
    ("door", "count"), [("json", 300_000), ("http", 5 << 20), ("grpc", 5 << 20)]
)
def test_tensors_past_the_libraries_default_limits(server, door, count):
    """SeldonIO/MLServer#290: a tensor of 20 MB met gRPC's default limit of 4 MB."""
    x = np.random.default_rng(1).random((1, count), np.float32)
    assert_same(server.infer(door, "echo", {"x": x}), {"y": x})


def test_the_json_reply(server):
    identifier = 'say "NaN"\\\n é'
    inputs = [json_input("x", np.float32([[0.1, 1, np.inf]]))]
    body = {"id": identifier, "inputs": inputs, "outputs": [{"name": "y"}] * 2}
    reply = server.request("/v2/models/echo/infer", body)
    assert reply.headers["Content-Type"] == "application/json"
    output = {"name": "y", "datatype": "FP32", "shape": [1, 3]}
    assert reply.json == {
        "id": identifier,
        "model_name": "echo",
        "model_version": "1",
        "outputs": [output | {"data": [0.10000000149011612, 1.0, np.inf]}],
    }


PLAIN = '{"inputs": [{"name": "x", "datatype": "FP32", "shape": [2, 2], "data": [1, 2, 3, 4]}]}'


@pytest.mark.parametrize(
    "body",
    [
        PLAIN.encode(),
        PLAIN.replace("[1, 2, 3, 4]", "[[1.0], [2e0, [3, 0.4E+1]]]").encode(),
        PLAIN.replace("[1, 2, 3, 4]", "[" * 97 + "1, 2, 3, 4" + "]" * 97).encode(),
        codecs.BOM_UTF8 + json.dumps(json.loads(PLAIN), indent="\t").replace("\n", "\r\n").encode(),
        PLAIN.encode("utf-16"),
        PLAIN.encode() + b"\0",
        json.dumps(json.loads(PLAIN), sort_keys=True).encode(),
        PLAIN.replace("{", '{"id": null, "parameters": null, "outputs": [], "new": {},').encode(),
        PLAIN.replace("{", '{"parameters": {"a": 1, "b": true, "c": "d", "e": 0.5},').encode(),
    ],
    ids=["plain", "ragged", "deep", "notepad", "powershell", "c", "sorted", "nulls", "parameters"],
)
def test_ways_of_writing_one_request(server, body):
    reply = server.request("/v2/models/echo/infer", body).json
    assert reply["outputs"] == [
        {"name": "y", "datatype": "FP32", "shape": [2, 2], "data": [1, 2, 3, 4]}
    ]
    assert "id" not in reply


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "application/octet-stream"])
def test_the_content_type_of_a_request_is_ignored(server, kind):
    reply = server.request("/v2/models/echo/infer", PLAIN.encode(), {"Content-Type": kind})
    assert reply.json["outputs"][0]["data"] == [1, 2, 3, 4]


def test_tritons_other_words_for_numbers_that_are_not_finite(server):
    body = PLAIN.replace("1, 2, 3, 4", "Inf, -Inf, -NaN, -Infinity").encode()
    found = server.request("/v2/models/echo/infer", body).json["outputs"][0]["data"]
    np.testing.assert_array_equal(found, [np.inf, -np.inf, np.nan, -np.inf])


def test_a_spare_raw_entry_that_is_empty_is_passed_over(server):
    tensor, data = {"name": "x", "datatype": "FP32", "shape": [1, 1]}, np.float32(3).tobytes()
    fields = {"model_name": "echo", "inputs": [tensor], "raw_input_contents": [data, b""]}
    with server.stub() as stub:
        assert stub.ModelInfer(service_pb2.ModelInferRequest(**fields)).raw_output_contents == [
            data
        ]


@pytest.mark.parametrize("padding", range(4))
def test_binary_and_json_tensors_mix_at_any_alignment(server, padding):
    inputs = [
        tritonclient.http.InferInput(name, [1, 4], "FP32").set_data_from_numpy(x, name == "a")
        for name, x in reversed(FEEDS.items())
    ]
    outputs = [tritonclient.http.InferRequestedOutput(n, n == "sum") for n in ["difference", "sum"]]
    with server.client("http") as client:
        result = client.infer("add_sub", inputs, outputs=outputs, request_id="-" * (1 + padding))
    assert [output["name"] for output in result.get_response()["outputs"]] == ["difference", "sum"]
    assert "data" in result.get_output("difference")
    assert result.get_output("sum")["parameters"] == {"binary_data_size": 16}
    expected = expected_outputs(ADD_SUB, FEEDS)
    assert_same({name: result.as_numpy(name) for name in expected}, expected)


def test_a_bare_tensor_gets_its_shape_from_the_model(server):
    data = np.float32([1, 2, 3]).tobytes()
    reply = server.request("/v2/models/echo/infer", data, {"Inference-Header-Content-Length": 0})
    length = int(reply.headers["Inference-Header-Content-Length"])
    assert reply.headers["Content-Type"] == "application/octet-stream"
    assert json.loads(reply.body[:length])["outputs"][0]["shape"] == [1, 3]
    assert reply.body[length:] == data


@pytest.mark.parametrize(("path", "version"), [("", "2"), ("/versions/1", "1")])
def test_the_version_and_the_outputs_can_be_chosen(server, path, version):
    body = {"inputs": [json_input(*feed) for feed in FEEDS.items()]}
    body["outputs"] = [{"name": "difference"}]
    reply = server.request(f"/v2/models/add_sub{path}/infer", body).json
    assert reply["model_version"] == version
    expected = expected_outputs(ADD_SUB, FEEDS)["difference"]
    assert [output["data"] for output in reply["outputs"]] == expected.tolist()


def test_concurrent_callers_each_get_their_own_answer(server):
    def call(number):
        x = np.full((1 + number % 4, 1 + number), number, np.float32)
        assert_same(server.infer(DOORS[number % 3], "echo", {"x": x}), {"y": x})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(120)))
