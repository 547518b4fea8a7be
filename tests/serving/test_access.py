"""Restricted APIs, and TLS for gRPC."""

import json
import subprocess

import grpc
import numpy as np
import pytest
import tritonclient.grpc
from python_models import serve_python
from serving_harness import ECHO, PATIENCE, add_model, refusal, serve
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException
from wire_models import PROTOCOLS, inputs, mirrored, refused

MODEL = ["models/mirror", "models/mirror/versions/1", "models/%6dirror"]
# The groups of Triton's documentation: the HTTP paths, with + for a POST, and the gRPC methods.
APIS = {
    "health": (
        ["health/live", "health/ready", *(f"{model}/ready" for model in MODEL)],
        ["ServerLive", "ServerReady", "ModelReady", "/grpc.health.v1.Health/Check"],
    ),
    "metadata": (["", *MODEL], ["ServerMetadata", "ModelMetadata"]),
    "inference": (
        [f"+{m}/{route}" for m in MODEL for route in ["infer", "generate", "generate_stream"]],
        ["ModelInfer", "ModelStreamInfer"],
    ),
    "shared-memory": (
        [
            f"{mark}{kind}sharedmemory{region}/{action}"
            for kind in ["system", "cuda"]
            for region in ["", "/region/r"]
            for mark, action in [("", "status"), ("+", "register"), ("+", "unregister")]
        ],
        [
            f"{kind}SharedMemory{action}"
            for kind in ["System", "Cuda"]
            for action in ["Status", "Register", "Unregister"]
        ],
    ),
    "model-config": ([f"{model}/config" for model in MODEL], ["ModelConfig"]),
    "model-repository": (
        ["+repository/index", "+repository/models/m/load", "+repository/models/m/unload"],
        ["RepositoryIndex", "RepositoryModelLoad", "RepositoryModelUnload"],
    ),
    "statistics": (["models/stats", *(f"{model}/stats" for model in MODEL)], ["ModelStatistics"]),
    "trace": (["trace/setting", "+trace/setting", "models/mirror/trace/setting"], ["TraceSetting"]),
    "logging": (["logging", "+logging"], ["LogSettings"]),
}
PREFIX = "triton-grpc-protocol-"


@pytest.fixture(scope="module")
def restricted(despina_bin, wire_repository):
    """Each API has a key of its own name, and every header is to be forwarded."""
    flags = ["--model-control-mode=explicit", "--load-model=mirror"]
    flags += [f"--{door}-header-forward-pattern=.*" for door in ["http", "grpc"]]
    for flag in ["--http-restricted-api", "--grpc-restricted-protocol"]:
        flags += [f"{flag}={api}:{api}=open:{api}=1" for api in APIS]
    with serve_python(despina_bin, wire_repository, *flags) as running:
        yield running


def attempts(api):
    """Pairs of headers, and whether they open the API."""
    others = {other: f"open:{other}=1" for other in APIS if other != api}
    wrong = [{}, {api: ""}, {api: "open"}, {api: f"open:{api}=11"}, others]
    return [(headers, False) for headers in wrong] + [({api: f"open:{api}=1"}, True)]


def test_every_method_of_the_service_is_in_an_api():
    service = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
    assert set(service.methods_by_name) < {method for _, all_ in APIS.values() for method in all_}


@pytest.mark.parametrize("api", APIS)
def test_http_routes_need_their_header(restricted, api):
    denial = {"error": f"This API is restricted, expecting header '{api}'"}
    for path in APIS[api][0]:
        url, body = f"/v2/{path.lstrip('+')}".rstrip("/"), b"{}" if "+" in path else None
        for headers, opens in attempts(api):
            reply = restricted.request(url, body, headers)
            assert (
                reply.status not in [403, 405]
                if opens
                else (reply.status, reply.json) == (403, denial)
            )


@pytest.mark.parametrize(("path", "body"), [("/v1/embeddings", b"{}"), ("/v1/models", None)])
def test_openais_routes_are_no_way_round(restricted, path, body):
    assert restricted.request(path, body).status == 403


@pytest.mark.parametrize("api", APIS)
def test_grpc_methods_need_their_metadata(restricted, api):
    with grpc.insecure_channel(restricted.grpc) as channel:
        for method in APIS[api][1]:
            path = method if "/" in method else f"/inference.GRPCInferenceService/{method}"
            for headers, opens in attempts(api):
                metadata = [(PREFIX + key, value) for key, value in headers.items()]
                call = channel.stream_stream(path)(iter([b""]), PATIENCE, metadata)
                try:
                    list(call)
                except grpc.RpcError as error:
                    assert error is call
                is_denied = f"restricted, expecting header '{PREFIX}{api}'" in (
                    call.details() or ""
                )
                assert is_denied == (call.code() == grpc.StatusCode.UNAVAILABLE) == (not opens)


@PROTOCOLS
def test_a_secret_is_never_forwarded_or_logged(restricted, protocol):
    key = PREFIX + "inference" if protocol == "grpc" else "Inference"
    seen = mirrored(restricted, protocol, headers={key: "open:inference=1", "tenant": "a"})
    assert seen["parameters"]["tenant"] == "a"
    assert "open:" not in json.dumps(seen) + restricted.log


def test_a_refused_client_that_sends_a_large_body_hears_why(restricted):
    with refused("http", 403, "restricted"):
        restricted.infer("http", "mirror", {"x": np.zeros(2 << 20, np.int64)})


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        (["health:a=b", "metadata,health:c=d"], "'health' is in 2 restrictions"),
        (["helth:a=b"], "there is no API 'helth'"),
        (["health:a"], "API[,API...]:KEY=VALUE"),
    ],
)
def test_a_wrong_restriction_stops_the_start(despina_bin, tmp_path, rules, cause):
    command = [despina_bin, "serve", add_model(tmp_path, "m", ECHO)]
    command += [f"--http-restricted-api={rule}" for rule in rules]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=PATIENCE)
    assert done.returncode != 0
    assert cause in done.stderr


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority, a server and a client that it signed, and a stranger."""
    folder = tmp_path_factory.mktemp("keys")

    def make(name, *options):
        command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
        command += ["-keyout", f"{name}.key", "-out", f"{name}.crt", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    leaf = ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"]
    make("authority")
    make("stranger", *leaf)
    for name in ["server", "client"]:
        make(name, *leaf, "-CA", "authority.crt", "-CAkey", "authority.key")
    return folder


def tls_flags(keys, certificate="server.crt", key="server.key"):
    files = {"server-cert": certificate, "server-key": key, "root-cert": "authority.crt"}
    return [f"--grpc-{flag}={keys / file}" for flag, file in files.items()]


@pytest.mark.parametrize(
    ("flag", "admitted"),
    [
        ("--grpc-use-ssl=1", ["nameless", "client", "stranger"]),
        ("--grpc-use-ssl-mutual=1", ["client"]),
    ],
)
def test_tls(despina_bin, tmp_path, keys, flag, admitted):
    trusting = {"ssl": True, "root_certificates": keys / "authority.crt"}
    callers = {"plain": {}, "nameless": trusting}
    for name in ["client", "stranger"]:
        own = {"private_key": keys / f"{name}.key", "certificate_chain": keys / f"{name}.crt"}
        callers[name] = trusting | own
    x = np.ones((1, 100_000), np.float32)
    with serve(despina_bin, add_model(tmp_path, "m", ECHO), flag, *tls_flags(keys)) as server:
        for name, options in callers.items():
            with tritonclient.grpc.InferenceServerClient(server.grpc, **options) as client:
                if name in admitted:
                    y = client.infer("model", inputs("grpc", x=x)).as_numpy("y")
                    np.testing.assert_array_equal(y, x)
                else:
                    with pytest.raises(InferenceServerException, match="UNAVAILABLE"):
                        client.is_server_live()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"certificate": "absent.crt"}, "absent.crt"),
        ({"certificate": "server.key"}, "no certificate in PEM format"),
        ({"key": "server.crt"}, "no unencrypted private key"),
        ({"key": "client.key"}, "client.key"),
    ],
)
def test_unusable_tls_files_stop_the_start(despina_bin, tmp_path, keys, files, cause):
    flags = ["--grpc-use-ssl=1", *tls_flags(keys, **files)]
    assert cause in refusal(despina_bin, add_model(tmp_path, "m", ECHO), *flags)
