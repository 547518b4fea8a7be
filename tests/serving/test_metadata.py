"""Health, metadata and configuration."""

from unittest.mock import ANY

import grpc
import pytest
from google.protobuf import json_format, text_format
from serving_harness import http_request
from tritonclient.grpc import model_config_pb2
from tritonclient.utils import InferenceServerException

PROTOCOLS = pytest.mark.parametrize("protocol", ["http", "grpc"])


@PROTOCOLS
def test_health(server, protocol):
    with server.client(protocol) as client:
        assert client.is_server_live()
        assert client.is_server_ready()
        assert client.is_model_ready("add_sub")
        assert client.is_model_ready("add_sub", "1")
        assert not client.is_model_ready("add_sub", "3")
        assert not client.is_model_ready("absent")


@pytest.mark.parametrize(
    ("path", "status", "answer"),
    [
        ("health/live", 200, {"live": True}),
        ("health/ready", 200, {"ready": True}),
        ("models/echo/ready", 200, {"name": "echo", "ready": True}),
        ("models/echo/versions/9/ready", 400, {"name": "echo", "ready": False, "error": ANY}),
        ("models/absent/ready", 400, {"name": "absent", "ready": False, "error": ANY}),
    ],
)
def test_probes_answer_with_tritons_status_and_kserves_json(server, path, status, answer):
    reply = server.request(f"/v2/{path}")
    assert (reply.status, reply.json) == (status, answer)


def test_the_standard_grpc_health_service(server):
    with grpc.insecure_channel(server.grpc) as channel:
        reply = channel.unary_unary("/grpc.health.v1.Health/Check")(b"")
    assert reply == b"\x08\x01"  # status: SERVING


def test_server_metadata(server):
    metadata = server.request("/v2").json
    assert metadata["name"] == "despina"
    assert metadata["extensions"] == [
        *["classification", "sequence", "model_repository", "model_repository(unload_dependents)"],
        *["schedule_policy", "model_configuration", "system_shared_memory", "cuda_shared_memory"],
        *["binary_tensor_data", "parameters", "statistics", "trace", "logging"],
    ]
    with server.client("grpc") as client:
        assert client.get_server_metadata(as_json=True) == metadata


@pytest.mark.parametrize(("version", "listed"), [("", ["1", "2"]), ("1", ["1"])])
def test_model_metadata(server, version, listed):
    def tensors(*names):
        return [{"name": name, "datatype": "FP32", "shape": [-1, 4]} for name in names]

    expected = {"name": "add_sub", "versions": listed, "platform": "onnxruntime_onnx"}
    expected |= {"inputs": tensors("a", "b"), "outputs": tensors("sum", "difference")}
    with server.client("http") as http, server.client("grpc") as rpc:
        assert http.get_model_metadata("add_sub", version) == expected
        message = rpc.get_model_metadata("add_sub", version)
    assert message == type(message)(**expected)


def test_a_missing_configuration_is_completed_as_by_triton(server):
    expected = text_format.Parse(
        """
        name: "echo" platform: "onnxruntime_onnx" backend: "onnxruntime"
        default_model_filename: "model.onnx"
        version_policy { latest { num_versions: 1 } }
        max_batch_size: 4
        input { name: "x" data_type: TYPE_FP32 dims: -1 }
        output { name: "y" data_type: TYPE_FP32 dims: -1 }
        instance_group { name: "echo" kind: KIND_CPU count: 2 }
        dynamic_batching { preferred_batch_size: 4 }
        optimization {}
        """,
        model_config_pb2.ModelConfig(),
    )
    with server.client("http") as http, server.client("grpc") as rpc:
        assert rpc.get_model_config("echo").config == expected
        as_json = http.get_model_config("echo")
    assert json_format.ParseDict(as_json, model_config_pb2.ModelConfig()) == expected
    # Clients index these without looking, so defaults are present and numbers are not strings.
    first = as_json["input"][0]
    assert (first["data_type"], first["format"], first["dims"]) == (
        "TYPE_FP32",
        "FORMAT_NONE",
        [-1],
    )
    assert as_json["parameters"] == {}
    assert "sequence_batching" not in as_json
    assert "reshape" not in first


@pytest.mark.parametrize(
    ("protocol", "status"), [("http", "404"), ("grpc", "StatusCode.NOT_FOUND")]
)
@pytest.mark.parametrize("model", [("absent",), ("echo", "9"), ("echo", "0")])
def test_an_unknown_model(server, protocol, status, model):
    with server.client(protocol) as client:
        for ask in [client.get_model_metadata, client.get_model_config]:
            with pytest.raises(InferenceServerException) as caught:
                ask(*model)
            assert caught.value.status() == status
            assert caught.value.message().startswith("Request for unknown model")
            assert all(part in caught.value.message() for part in model)


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v2/", None, 404),
        ("/v2/models", None, 404),
        ("/v2/models/%ff", None, 404),
        ("/v2/models/echo/versions/latest", None, 404),
        ("/v2/models/echo/infer/more/and/more/and/more", b"", 404),
        ("/api/status", None, 404),
        ("/v2/repository/index", None, 405),
        ("/v2/models/echo/infer", None, 405),
        ("/v2/health/live", b"", 405),
    ],
)
def test_other_routes_answer_with_an_error_object(server, path, body, status):
    reply = server.request(path, body)
    assert (reply.status, list(reply.json)) == (status, ["error"])


def test_head_is_a_wrong_method(server):
    reply = http_request(server.http, "/v2/health/live", method="HEAD")
    assert (reply.status, reply.headers["Allow"]) == (405, "GET")


def test_a_version_that_is_no_number_over_grpc(server):
    with server.client("grpc") as client, pytest.raises(InferenceServerException) as caught:
        client.get_model_metadata("echo", "latest")
    assert caught.value.status() == "StatusCode.INVALID_ARGUMENT"


@pytest.mark.parametrize(
    "method", ["/nvidia.inferenceserver.GRPCService/Status", "/inference.GRPCInferenceService/New"]
)
def test_other_methods_are_unimplemented(server, method):
    with grpc.insecure_channel(server.grpc) as channel, pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary(method)(b"")
    assert caught.value.code() == grpc.StatusCode.UNIMPLEMENTED
