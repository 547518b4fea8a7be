"""The index, loads and unloads, as they look on the wire."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from python_models import add_python_model, serve_python
from serving_harness import ECHO, PATIENCE, add_model, assert_same, model_bytes, wait_until
from tritonclient.grpc import service_pb2
from wire_models import PROTOCOLS, SLOW_START, refused

FEEDS = {"x": np.float32([[1, 2]])}
PIPELINE = """platform: "ensemble" max_batch_size: 4
    input { name: "x" data_type: TYPE_FP32 dims: -1 }
    output { name: "y" data_type: TYPE_FP32 dims: -1 }
    ensemble_scheduling { step {
        model_name: "m" model_version: -1
        input_map { key: "x" value: "x" } output_map { key: "y" value: "y" }
    } }
"""


@pytest.fixture
def explicit(despina_bin, tmp_path):
    for version in [1, 2]:
        add_model(tmp_path, "m", ECHO, "version_policy { all {} }", version)
    add_model(tmp_path, "broken", ECHO).write_bytes(b"not a model")
    with serve_python(despina_bin, tmp_path, "--model-control-mode=explicit") as running:
        yield running


@pytest.fixture
def client(explicit, protocol):
    with explicit.client(protocol) as connected:
        yield connected


def index(server, ready=False):
    """The index, which both doors must agree on."""
    rows = server.request("/v2/repository/index", {"ready": True} if ready else b"").json
    with server.stub() as stub:
        reply = stub.RepositoryIndex(service_pb2.RepositoryIndexRequest(ready=ready))
    assert reply == service_pb2.RepositoryIndexResponse(models=rows)
    return rows


def versions(**fields):
    return [{"name": "m", "version": version} | fields for version in "12"]


@PROTOCOLS
def test_a_model_is_loaded_and_unloaded(explicit, client, protocol):
    assert index(explicit) == [{"name": "broken"}, {"name": "m"}]
    assert not client.is_model_ready("m")
    with refused(protocol, 404, "Request for unknown model: 'm'"):
        explicit.infer(protocol, "m", FEEDS)
    for _ in range(2):
        client.load_model("m")
    assert index(explicit) == [{"name": "broken"}, *versions(state="READY")]
    assert index(explicit, ready=True) == versions(state="READY")
    with refused(protocol, 404, "version 9 is not found"):
        explicit.infer(protocol, "m", FEEDS, model_version="9")

    for name in ["m", "never heard of"]:
        client.unload_model(name)
    assert index(explicit)[1:] == versions(state="UNAVAILABLE", reason="unloaded")
    assert client.is_server_ready() and not client.is_model_ready("m")
    assert explicit.request("/v2/models/m/ready").status == 400
    with refused(protocol, 404, "has no available versions"):
        explicit.infer(protocol, "m", FEEDS)
    with refused(protocol, 503, "version 1 is not at ready state"):
        explicit.infer(protocol, "m", FEEDS, model_version="1")


@PROTOCOLS
def test_loads_that_fail(explicit, client, protocol):
    with refused(protocol, 400, "'absent'"):
        client.load_model("absent")
    assert client.is_server_ready()
    with refused(protocol, 400, "cannot load model 'broken'"):
        client.load_model("broken")
    row = index(explicit)[0]
    assert row["state"] == "UNAVAILABLE" and "model.onnx" in row["reason"]
    with refused(protocol, 404, "has no available versions"):
        explicit.infer(protocol, "broken", FEEDS)
    assert client.is_server_live() and not client.is_server_ready()
    assert explicit.request("/v2/health/ready").status == 400
    with grpc.insecure_channel(explicit.grpc) as channel:
        assert (
            channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x02"
        )  # NOT_SERVING


@PROTOCOLS
def test_a_load_brings_a_configuration_and_files(explicit, client, protocol):
    client.load_model("m", config=json.dumps({"max_batch_size": 32}))
    config = explicit.request("/v2/models/m/config").json
    assert (config["max_batch_size"], config["input"][0]["name"]) == (32, "x")
    files = {"file:1/model.onnx": model_bytes(ECHO.replace("Identity", "Neg"))}
    with refused(protocol, 400, "needs a config"):
        client.load_model("sent", files=files)
    client.load_model("sent", config="{}", files=files)
    assert_same(explicit.infer(protocol, "sent", FEEDS), {"y": -FEEDS["x"]})


@PROTOCOLS
@pytest.mark.parametrize(("dependents", "left"), [(False, ["m", "m"]), (True, [])])
def test_an_ensemble_may_take_its_steps_along(explicit, client, tmp_path, dependents, left):
    (tmp_path / "pipeline/1").mkdir(parents=True)
    (tmp_path / "pipeline/config.pbtxt").write_text(PIPELINE)
    client.load_model("pipeline")
    client.unload_model("pipeline", unload_dependents=dependents)
    assert [row["name"] for row in index(explicit, ready=True)] == left


def test_bodies_of_the_http_routes(explicit):
    def load(name, parameters):
        return explicit.request(f"/v2/repository/models/{name}/load", {"parameters": parameters})

    in_lines = base64.encodebytes(model_bytes(ECHO)).decode()
    reply = load("sent", {"config": "{}", "file:1/model.onnx": in_lines})
    assert (reply.status, reply.body) == (200, b"")
    for name, parameters, cause in [
        ("m", {"config": {}}, "'config' must be"),
        ("m", {"config": '{"input":' + "[" * 100_000}, "the configuration's JSON"),
        ("m", {"config": "{"}, "the configuration's JSON"),
        ("m", {"config": "{}", "file:1/model.onnx": "?"}, "'file:1/model.onnx' is not base64"),
        ("m", {"config": "{}", "file:../escaped": "AAAA"}, "../escaped"),
        ("m", [], "expected a map"),
        ("..%2Fm", {}, "../m"),
    ]:
        reply = load(name, parameters)
        assert reply.status == 400
        assert cause in reply.json["error"]
    assert explicit.request("/v2/repository/index", {"ready": "yes"}).status == 400


def test_ways_of_writing_an_empty_body(explicit):
    for body in [b"", b"{}", b"null\n"]:
        for route in ["index", "models/m/load", "models/m/unload"]:
            assert explicit.request(f"/v2/repository/{route}", body).status == 200


@pytest.mark.parametrize("opening", ["input {", "unknown {", "input: [", "input <"])
def test_a_deeply_nested_configuration_fails_its_load(explicit, tmp_path, opening):
    (tmp_path / "m/config.pbtxt").write_text(opening * 100_000)
    reply = explicit.request("/v2/repository/models/m/load", b"")
    assert reply.status == 400 and "config.pbtxt" in reply.json["error"]


def test_a_python_models_name_reaches_no_shell(explicit, tmp_path):
    name = "-c $(exit 1) `exit 1`; 'a\" | b"
    add_python_model(tmp_path, name, "def run(self, request): return answer(x_of(request))")
    x = np.int64([1])
    with explicit.client("grpc") as client:
        client.load_model(name)
    assert_same(explicit.infer("grpc", name, {"x": x}), {"y": x})


def test_messages_of_the_grpc_methods(explicit):
    load = service_pb2.RepositoryModelLoadRequest
    with explicit.stub() as stub:
        with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"):
            stub.RepositoryIndex(service_pb2.RepositoryIndexRequest(repository_name="other"))
        for parameters, cause in [
            ({"config": {"bool_param": True}}, "must be a string_param"),
            ({"file:1/model.onnx": {"string_param": ""}}, "must be a bytes_param"),
            ({"confg": {"string_param": "{}"}}, "not 'confg'"),
        ]:
            with pytest.raises(grpc.RpcError, match=rf"INVALID_ARGUMENT[\s\S]*{cause}"):
                stub.RepositoryModelLoad(load(model_name="m", parameters=parameters))


@PROTOCOLS
def test_loads_need_the_explicit_mode(server, protocol):
    with server.client(protocol) as client:
        for call in [client.load_model, client.unload_model]:
            with refused(protocol, 503, "--model-control-mode=explicit"):
                call("echo")


def test_all_else_is_answered_while_loads_are_slow(explicit, tmp_path):
    """triton-inference-server/server#4715: probes waited behind a repository call."""
    folder = add_python_model(tmp_path, "slow", SLOW_START)
    assert explicit.request("/v2/repository/models/m/load", b"").status == 200
    load = service_pb2.RepositoryModelLoadRequest(model_name="slow")
    with explicit.stub() as stub, ThreadPoolExecutor() as pool:
        first = pool.submit(explicit.request, "/v2/repository/models/slow/load", b"")
        wait_until((folder / "begun").exists)
        # More than the server has threads for.
        others = [stub.RepositoryModelLoad.future(load) for _ in range(60)]
        assert stub.ServerLive(service_pb2.ServerLiveRequest(), PATIENCE).live
        for protocol in ["http", "grpc"]:
            with explicit.client(protocol) as client:
                assert client.is_server_live() and client.is_server_ready()
                assert client.is_model_ready("m") and not client.is_model_ready("slow")
        large = {"x": np.ones((1, 50_000), np.float32)}
        assert_same(explicit.infer("json", "m", large), {"y": large["x"]})
        assert explicit.metric("request_success", "m") == 0
        assert index(explicit)[-1] == {"name": "slow", "state": "LOADING"}
        assert not first.done() and not any(call.done() for call in others)
        (folder / "open").touch()
        assert first.result(PATIENCE).status == 200
