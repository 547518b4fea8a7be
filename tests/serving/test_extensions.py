"""Classification, parameters, forwarded headers, compression and statistics."""

import gzip
import json
import time
import zlib

import grpc
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from google.protobuf import json_format
from serving_harness import ADD_SUB, ECHO, add_model, assert_same, json_input, serve
from tritonclient.grpc import service_pb2
from wire_models import PROTOCOLS, inputs, mirrored, refused, request

DOORS = pytest.mark.parametrize("door", ["json", "http", "grpc"])
FEEDS = {"a": np.float32([[1, 30, 2.5, 0], [4, 3, 2, 1]]), "b": np.zeros((2, 4), np.float32)}


def classify(server, door, model, feeds, output, count):
    protocol = "grpc" if door == "grpc" else "http"
    form = {"binary_data": False} if door == "json" else {}
    wanted = getattr(tritonclient, protocol).InferRequestedOutput(output, class_count=count, **form)
    with server.client(protocol) as client:
        found = client.infer(model, inputs(protocol, **feeds), outputs=[wanted]).as_numpy(output)
    return found.astype(str).tolist()


@DOORS
def test_classification(wire, door):
    assert classify(wire, door, "add_sub", FEEDS, "sum", 2) == [
        ["30.000000:1:bee", "2.500000:2:cat"],
        ["4.000000:0:ant", "3.000000:1:bee"],
    ]
    unlabelled = classify(wire, door, "add_sub", FEEDS, "difference", 1 << 40)
    assert unlabelled[0] == ["30.000000:1", "2.500000:2", "1.000000:0", "0.000000:3"]


@PROTOCOLS
def test_what_cannot_be_classified(wire, protocol):
    with refused(protocol, 400, "is BYTES, but classification needs"):
        classify(wire, protocol, "text", {"INPUT0": np.array(["a"], object)}, "OUTPUT0", 1)
    with refused(protocol, 400, "1000000 at most"):
        classify(wire, protocol, "echo", {"x": np.zeros((1, 1_000_001), np.float32)}, "y", 1)
    with refused(protocol, 400, "output 'sum': parameter 'classification' must be a whole"):
        classify(wire, protocol, "add_sub", FEEDS, "sum", -1)


@PROTOCOLS
@pytest.mark.parametrize("sequence", [7, (1 << 63) - 1, "user é"])
def test_parameters_reach_the_model(wire, protocol, sequence):
    own = {"flag": True, "count": -5, "text": "é\n", "ratio": 0.5}
    options = {"sequence_id": sequence, "sequence_end": True, "timeout": 60_000_000, "priority": 2}
    assert mirrored(wire, protocol, request_id="r1", parameters=own, **options) == {
        "id": "r1",
        "parameters": own,
        "sequence": sequence,
        "flags": 2,
        "timeout": 60_000_000,
    }


def test_a_sequence_id_may_take_all_64_bits(wire):
    largest = (1 << 64) - 1
    assert mirrored(wire, "http", sequence_id=largest, sequence_start=True)["sequence"] == largest
    message = request(
        "mirror", np.int64([1]), parameters={"sequence_id": {"uint64_param": largest}}
    )
    with wire.stub() as stub:
        assert (
            json.loads(stub.ModelInfer(message).raw_output_contents[0][4:])["sequence"] == largest
        )


def test_a_responses_parameters_reach_the_client(wire):
    body = {"inputs": [json_input("x", np.int64([1]))]}
    reply = wire.request("/v2/models/mirror/infer", body).json
    assert reply["parameters"] == {"flag": True, "count": -3, "text": 'a "b"'}
    with wire.stub() as stub:
        found = stub.ModelInfer(request("mirror", np.int64([1]))).parameters
    assert (found["flag"].bool_param, found["count"].int64_param) == (True, -3)
    assert found["text"].string_param == 'a "b"'


@PROTOCOLS
def test_headers_that_match_the_pattern_become_parameters(wire, protocol):
    seen = mirrored(wire, protocol, headers={"x-tenant": 'a "b"', "other": "c"})
    assert seen["parameters"] == {"x-tenant": 'a "b"'}
    with refused(protocol, 400, "'timeout' cannot be forwarded"):
        mirrored(wire, protocol, headers={"timeout": "1"})


def test_bytes_that_are_not_text_travel_only_in_binary(wire):
    feeds = {"INPUT0": np.array([b"\xff\0", b""], object)}
    for door in ["http", "grpc"]:
        assert_same(wire.infer(door, "text", feeds), {"OUTPUT0": feeds["INPUT0"]})
    as_json = [tritonclient.http.InferRequestedOutput("OUTPUT0", binary_data=False)]
    with refused("http", 400, "element 0 is not UTF-8 text; ask for it with binary_data"):
        wire.infer("http", "text", feeds, outputs=as_json)


@DOORS
@pytest.mark.parametrize("coding", ["gzip", "deflate"])
@pytest.mark.parametrize("count", [3, 50_000])
def test_compression_through_tritonclient(wire, door, coding, count):
    x = np.arange(count, dtype=np.float32)[None]
    names = [""] if door == "grpc" else ["request_", "response_"]
    options = {f"{name}compression_algorithm": coding for name in names}
    assert_same(wire.infer(door, "echo", {"x": x}, **options), {"y": x})


@pytest.mark.parametrize(
    ("accepted", "chosen"),
    [
        ("gzip", "gzip"),
        ("br, Deflate, gzip", "deflate"),
        ("deflate;q=0.5, gzip; q=0.8", "gzip"),
        ("gzip;q=0, br", None),
        ("gzip;q=, ;;,", None),
    ],
)
def test_a_reply_is_compressed_as_the_client_prefers(wire, accepted, chosen):
    body = {"inputs": [json_input("x", np.float32([[1, 2]]))]}
    reply = wire.request("/v2/models/echo/infer", body, {"Accept-Encoding": accepted})
    assert reply.headers["Content-Encoding"] == chosen
    inflate = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}[chosen]
    assert json.loads(inflate(reply.body))["outputs"][0]["data"] == [1, 2]


def test_another_coding_is_refused_with_those_that_would_do(wire):
    reply = wire.request("/v2/models/echo/infer", b"data", {"Content-Encoding": "br"})
    assert (reply.status, reply.headers["Accept-Encoding"]) == (501, "gzip, deflate")


def test_the_limit_on_size_holds_after_inflating(despina_bin, tmp_path):
    limits = [f"--{door}-max-input-size=100000" for door in ["http", "grpc"]]
    fits, too_large = (np.zeros((1, count), np.float32) for count in [20_000, 10_000_000])
    with serve(despina_bin, add_model(tmp_path, "m", ECHO), *limits) as server:
        for coding in ["gzip", "deflate"]:
            options = {"request_compression_algorithm": coding}
            with refused("http", 400, "inflates to over 100000 bytes"):
                server.infer("http", "model", {"x": too_large}, **options)
            assert_same(server.infer("http", "model", {"x": fits}, **options), {"y": fits})
        with server.stub() as stub:
            with pytest.raises(grpc.RpcError, match=r"RESOURCE_EXHAUSTED[\s\S]*inflates to over"):
                stub.ModelInfer(request("model", too_large), compression=grpc.Compression.Gzip)
            reply = stub.ModelInfer(request("model", fits), compression=grpc.Compression.Gzip)
        assert reply.raw_output_contents == [fits.tobytes()]


def test_statistics(despina_bin, tmp_path):
    add_model(tmp_path, "idle", ECHO)
    for version in [1, 2]:
        add_model(tmp_path, "m", ADD_SUB, "max_batch_size: 8 version_policy { all {} }", version)
    with serve(despina_bin, "--model-repository", tmp_path) as server:
        start = time.time()
        for door, rows in [("http", 2), ("grpc", 2), ("json", 1)]:
            server.infer(door, "m", {name: x[:rows] for name, x in FEEDS.items()})
        with refused("http", 400):
            server.infer("http", "m", {"a": FEEDS["a"]})
        everything = server.request("/v2/models/stats").json
        idle, first, second = everything["model_stats"]
        assert server.request("/v2/models/m/stats").json == {"model_stats": [first, second]}
        assert server.request("/v2/models/m/versions/1/stats").json == {"model_stats": [first]}
        with server.client("grpc") as client:
            expected = json_format.ParseDict(everything, service_pb2.ModelStatisticsResponse())
            assert client.get_inference_statistics() == expected
            assert client.get_inference_statistics("m", "2").model_stats == expected.model_stats[2:]

    kinds = ["success", "fail", "queue", "compute_input", "compute_infer", "compute_output"]
    kinds += ["cache_hit", "cache_miss"]
    assert idle == {
        **{"name": "idle", "version": "1", "last_inference": 0},
        **{"inference_count": 0, "execution_count": 0},
        "inference_stats": {kind: {"count": 0, "ns": 0} for kind in kinds},
        **{"response_stats": {}, "batch_stats": [], "memory_usage": []},
    }
    assert (second["version"], second["inference_count"], second["execution_count"]) == ("2", 5, 3)
    assert int(start * 1000) <= second["last_inference"] <= time.time() * 1000
    assert [second["inference_stats"][kind]["count"] for kind in kinds] == [3, 0, 3, 3, 3, 3, 0, 0]
    assert second["inference_stats"]["success"]["ns"] > 0
    batches = {batch["batch_size"]: batch["compute_infer"] for batch in second["batch_stats"]}
    assert {size: tally["count"] for size, tally in batches.items()} == {1: 1, 2: 2}


@PROTOCOLS
@pytest.mark.parametrize("model", [("absent",), ("echo", "9")])
def test_statistics_of_an_unknown_model(server, protocol, model):
    with server.client(protocol) as client, refused(protocol, 400, "unknown model"):
        client.get_inference_statistics(*model)
