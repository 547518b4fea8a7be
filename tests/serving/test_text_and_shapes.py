"""`BYTES` tensors, outputs whose shapes depend on data, and what the protocol cannot carry."""

import json
import struct
import subprocess

import grpc
import numpy as np
import pytest
from serving_harness import PATIENCE, add_model, assert_same, expected_outputs, refusal, serve
from tritonclient.grpc import service_pb2

DOORS = ["json", "http", "grpc"]
TEXT = "g (string[N,M] x) => (string[N,M] y) { y = Identity(x) }"
ONE_TEXT = "g (string[1] x) => (string[1] y) { y = Identity(x) }"
FIND = "g (float[N] x) => (int64[K,1] y) { at = NonZero(x) y = Transpose(at) }"
PIECES = """g (float[N] x) => (float[N] y, seq(float[1]) pieces) {
    y = Relu(x)
    pieces = SplitToSequence(x)
}"""
WORDS = ["", 'a "b", [c] NaN\\\n', "图像 🙂", "nul\0in"]


@pytest.fixture(scope="module")
def server(despina_bin, tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    for name, graph in {"text": TEXT, "one_text": ONE_TEXT, "find": FIND}.items():
        add_model(repository, name, graph)
    add_model(repository, "pieces", PIECES, 'output { name: "y" }')
    with serve(despina_bin, "--model-repository", repository, "--memory-limit=1MiB") as running:
        yield running


def framed(*elements):
    return b"".join(struct.pack("<I", len(element)) + element for element in elements)


def post(server, shape, data):
    tensor = {"name": "x", "datatype": "BYTES", "shape": shape}
    if isinstance(data, list):
        return server.request("/v2/models/text/infer", {"inputs": [tensor | {"data": data}]})
    tensor["parameters"] = {"binary_data_size": len(data)}
    head = json.dumps({"inputs": [tensor]}).encode()
    headers = {"Inference-Header-Content-Length": len(head)}
    return server.request("/v2/models/text/infer", head + data, headers)


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("rows", [[WORDS[:2], WORDS[2:]], [[]]], ids=["words", "empty"])
def test_strings_come_back_unchanged(server, door, rows):
    y = server.infer(door, "text", {"x": np.array(rows, object)})["y"]
    assert [[word if door == "json" else word.decode() for word in row] for row in y] == rows


def test_strings_in_the_metadata(server):
    assert server.request("/v2/models/text").json["inputs"][0]["datatype"] == "BYTES"
    assert server.request("/v2/models/text/config").json["output"][0]["data_type"] == "TYPE_STRING"


def test_nested_json(server):
    assert post(server, [2, 2], [WORDS[:2], WORDS[2:]]).json["outputs"][0]["data"] == WORDS


def test_typed_contents(server):
    def infer(**contents):
        tensor = {"name": "x", "datatype": "BYTES", "shape": [1, 4], "contents": contents}
        with server.stub() as stub:
            return stub.ModelInfer(
                service_pb2.ModelInferRequest(model_name="text", inputs=[tensor])
            )

    words = [word.encode() for word in WORDS]
    assert infer(bytes_contents=words).raw_output_contents == [framed(*words)]
    with pytest.raises(grpc.RpcError, match="BYTES belongs in bytes_contents"):
        infer(int_contents=[1, 2, 3, 4])


def test_a_bare_body_is_one_string(server):
    headers = {"Inference-Header-Content-Length": 0}
    reply = server.request("/v2/models/one_text/infer", b"plain", headers)
    assert reply.body[int(reply.headers["Inference-Header-Content-Length"]) :] == framed(b"plain")


@pytest.mark.parametrize(
    ("count", "data", "message"),
    [
        (2, ["a", 5], "element 1, '5', is not a valid string"),
        (2, ["a"], "has 2 elements, but its data has 1"),
        (1, framed(b"a", b"b"), "has 1 elements, but its data has 2"),
        (1 << 40, framed(b"a"), "but its data has 1"),
        (1, b"\xff\xff\xff\xffa", "element 0 runs past the end"),
        (2, framed(b"a") + b"\0", "element 1 runs past the end"),
        (1, framed(b"\xff"), "element 0 is not UTF-8"),
        pytest.param(50_000, bytes(200_000), "memory limit", id="many"),
    ],
)
def test_wrong_strings(server, count, data, message):
    reply = post(server, [1, count], data)
    assert reply.status == 400 and message in reply.json["error"]


def test_the_printed_command_sends_text(despina_bin, tmp_path):
    with serve(despina_bin, add_model(tmp_path, "m", TEXT)) as server:
        done = subprocess.run(server.command, shell=True, capture_output=True, timeout=PATIENCE)
    assert json.loads(done.stdout)["outputs"][0]["data"] == ["text"]


@pytest.mark.parametrize("door", DOORS)
def test_a_first_axis_that_depends_on_data_is_no_batch(server, door):
    for values in [[0, 2, 0, 0, 1, 1], [0, 0], [3]]:
        feeds = {"x": np.float32(values)}
        assert_same(server.infer(door, "find", feeds), expected_outputs(FIND, feeds))


def test_the_tensors_beside_a_sequence_can_be_served(server):
    assert server.infer("grpc", "pieces", {"x": np.float32([[-1], [2]])})["y"].tolist() == [
        [0],
        [2],
    ]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (PIECES, "output 'pieces': the protocol cannot carry sequence of float32"),
        (
            "g (seq(float[1]) x) => (int64 y) { y = SequenceLength(x) }",
            "input 'x': the protocol cannot carry sequence of float32",
        ),
        (
            "g (float[4] x, int64[N] shape) => (float[] y) { y = Reshape(x, shape) }",
            "output 'y': the model does not say how many axes it has",
        ),
    ],
)
def test_what_the_protocol_cannot_carry_is_refused_at_load(despina_bin, tmp_path, graph, message):
    assert message in refusal(despina_bin, add_model(tmp_path, "m", graph))
