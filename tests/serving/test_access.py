"""Restricted APIs, and API keys."""

import json
import os
import subprocess

import grpc
import numpy as np
import openai
import pytest
from monitoring_tools import Scrape
from python_models import serve_python
from raw_clients import call_once, connect
from serving_harness import ECHO, add_model, http_request, refusal, serve, wait_until
from tritonclient.grpc import service_pb2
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


def url_and_body(path):
    return f"/v2/{path.lstrip('+')}".rstrip("/"), b"{}" if "+" in path else None


def test_every_method_of_the_service_is_in_an_api():
    service = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
    assert set(service.methods_by_name) < {method for _, all_ in APIS.values() for method in all_}


@pytest.mark.parametrize("api", APIS)
def test_http_routes_need_their_header(restricted, api):
    denial = {"error": f"This API is restricted, expecting header '{api}'"}
    for path in APIS[api][0]:
        url, body = url_and_body(path)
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
            for headers, opens in attempts(api):
                metadata = [(PREFIX + key, value) for key, value in headers.items()]
                call = call_once(channel, method, metadata)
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
        (["health:a=secret", "metadata,health:c=d"], "'health' is in 2 restrictions"),
        (["helth:a=secret"], "there is no API 'helth'"),
        (["health:secret"], "API[,API...]:KEY=VALUE"),
    ],
)
def test_a_wrong_restriction_stops_the_start(despina_bin, tmp_path, rules, cause):
    flags = [f"--http-restricted-api={rule}" for rule in rules]
    said = refusal(despina_bin, add_model(tmp_path, "m", ECHO), *flags)
    assert cause in said and "secret" not in said


KEYS = ["sesame-0123456789", "sesame+/=_.~b"]
KEY_FILE = f"# Équipe A\n{KEYS[0]}\n\n{KEYS[1]}\n"
WRONG = [None, "", "Bearer", "Bearer ", KEYS[0], f"Basic {KEYS[0]}", f"Bearer {KEYS[0][:-1]}"]
WRONG += [f"Bearer {KEYS[0]}0", f"Bearer {KEYS[0].upper()}", "Bearer #"]
ATTEMPTS = [(value, False) for value in WRONG]
ATTEMPTS += [(f"Bearer {KEYS[0]}", True), (f"bearer  {KEYS[1]}", True)]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def locked(despina_bin, wire_repository, tmp_path_factory):
    file = tmp_path_factory.mktemp("keys") / "keys.txt"
    file.write_text(KEY_FILE, encoding="utf-8")
    flags = ["--model-control-mode=explicit", "--load-model=mirror", f"--api-key-file={file}"]
    flags += [f"--{door}-header-forward-pattern=.*" for door in ["http", "grpc"]]
    with serve_python(despina_bin, wire_repository, *flags, "--log-verbose=2") as running:
        yield running


@pytest.mark.parametrize("api", APIS)
def test_all_but_the_probes_need_a_key(locked, api):
    paths, methods = APIS[api]
    with grpc.insecure_channel(locked.grpc) as channel:
        for value, opens in ATTEMPTS:
            headers = {} if value is None else {"authorization": value}
            is_denied = not opens and api != "health"
            for path in paths:
                reply = locked.request(*url_and_body(path), headers)
                assert (reply.status == 401) == is_denied, (path, value)
                assert (reply.headers["WWW-Authenticate"] == "Bearer") == is_denied
            for method in methods:
                code = call_once(channel, method, list(headers.items())).code()
                assert (code == grpc.StatusCode.UNAUTHENTICATED) == is_denied, (method, value)


def test_a_stranger_learns_nothing_of_the_routes(locked):
    assert [locked.request("/else", None, h).status for h in [{}, bearer(KEYS[0])]] == [401, 404]
    with grpc.insecure_channel(locked.grpc) as channel:
        assert call_once(channel, "Else", []).code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_key_is_checked_before_the_body_is_read(locked):
    before = Scrape(locked).value("despina_denials", reason="key")
    with connect(locked.http) as connection:
        connection.sendall(b"POST /v2/models/mirror/infer HTTP/1.1\r\nContent-Length: 99\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 401"
    assert Scrape(locked).value("despina_denials", reason="key") == before + 1


def test_openais_client_sends_its_key(locked):
    def models(key):
        return openai.OpenAI(base_url=f"http://{locked.http}/v1", api_key=key).models.list().data

    assert models(KEYS[0]) == []
    with pytest.raises(openai.AuthenticationError) as caught:
        models("another")
    assert caught.value.code == "invalid_api_key"


@PROTOCOLS
def test_a_key_is_never_forwarded_or_logged(locked, protocol):
    with locked.client(protocol) as client:
        headers = bearer(KEYS[0]) | {"tenant": "a"}
        seen = client.infer("mirror", inputs(protocol, x=np.int64([1])), headers=headers)
    seen = seen.as_numpy("y")[0].decode()
    assert json.loads(seen)["parameters"]["tenant"] == "a"
    assert "sesame" not in (seen + locked.log + locked.command + Scrape(locked).text).lower()


def test_the_printed_command_asks_for_a_key(locked):
    env = os.environ | {"API_KEY": KEYS[1]}
    reply = subprocess.run(locked.command, shell=True, env=env, capture_output=True, check=True)
    assert json.loads(reply.stdout)["name"] == "despina"


@pytest.mark.parametrize(
    "saved",
    [
        KEY_FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        KEY_FILE.replace("\n", "\r\n").encode("utf-16"),
        KEY_FILE.replace("\n", " \t\r\r").encode("cp1252"),
        f"  {KEYS[0]}\n".encode("utf-8-sig") + KEYS[1].encode("utf-8-sig"),
    ],
    ids=["notepad", "powershell", "spaces", "joined"],
)
def test_a_key_file_as_people_save_it(despina_bin, tmp_path, saved):
    (tmp_path / "keys").write_bytes(saved)
    with serve(despina_bin, add_model(tmp_path, "m", ECHO), f"--api-key-file={tmp_path}/keys") as s:
        assert [s.request("/v2", None, bearer(key)).status for key in [*KEYS, ""]] == [
            200,
            200,
            401,
        ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n# sesame\n", "it has no key"),
        ("a\r\nsesame # mine\r\n", "line 2 is no key"),
        ("sesamé", "line 1 is no key"),
        ('"sesame"', "line 1 is no key"),
        pytest.param("sesame\n" * 600_000, "over 4194304 bytes", id="huge"),
    ],
)
def test_an_unusable_key_file_stops_the_start(despina_bin, tmp_path, text, cause):
    (tmp_path / "keys").write_bytes(text.encode())
    said = refusal(despina_bin, add_model(tmp_path, "m", ECHO), f"--api-key-file={tmp_path}/keys")
    assert cause in said and "sesam" not in said


def test_keys_change_without_a_restart(despina_bin, tmp_path):
    file = tmp_path / "keys"
    file.write_text("old")
    with serve(despina_bin, add_model(tmp_path, "m", ECHO), f"--api-key-file={file}") as server:

        def statuses():
            return [server.request("/v2", None, bearer(key)).status for key in ["old", "new"]]

        file.write_text("new")
        wait_until(lambda: statuses() == [401, 200])
        file.unlink()
        wait_until(lambda: "the API keys stay as they were" in server.log)
        assert statuses() == [401, 200]
        file.write_text("# nobody")
        wait_until(lambda: statuses() == [401, 401])


def test_a_probe_has_no_room_for_a_strangers_bytes(locked):
    reply = http_request(locked.http, "/v2/health/live", bytes(501), method="GET")
    assert reply.status == 400 and "over 500 bytes" in reply.json["error"]
