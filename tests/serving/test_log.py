"""The log: its flags, its lines, and its settings over both protocols."""

import json
import re
import subprocess

import pytest
from monitoring_tools import FEEDS, add_identity
from serving_harness import FREE_PORTS, PATIENCE, http_request, refusal, serve
from tritonclient.utils import InferenceServerException

DEFAULTS = {
    "log_file": "",
    "log_info": True,
    "log_warning": True,
    "log_error": True,
    "log_verbose_level": 0,
    "log_format": "default",
}
# As in Triton's documents, which log collectors' patterns follow.
LINES = {
    "default": r"[IWE]\d{4} \d\d:\d\d:\d\d\.\d{6} \d+ \S+:\d+\] .*",
    "ISO8601": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ [IWE] \d+ \S+:\d+\] .*",
}
IDENTITY = """{"backend": "identity",
    "input": [{"name": "INPUT0", "data_type": "TYPE_FP32", "dims": [1, 2]}],
    "output": [{"name": "OUTPUT0", "data_type": "TYPE_FP32", "dims": [1, 2]}]}"""
both_doors = pytest.mark.parametrize("door", ["http", "grpc"])


def settings(server, door, **changes):
    """In the form that HTTP gives them."""
    with server.client(door) as client:
        reply = client.update_log_settings(changes) if changes else client.get_log_settings()
    if door == "http":
        return reply
    return {name: value.ListFields()[0][1] for name, value in reply.settings.items()}


@pytest.fixture
def start(despina_bin, tmp_path):
    add_identity(tmp_path / "models", "m")
    return lambda *flags: serve(despina_bin, "--model-repository", tmp_path / "models", *flags)


@both_doors
def test_the_defaults(server, door):
    assert settings(server, door) == DEFAULTS


@pytest.mark.parametrize("name", LINES)
def test_the_formats(start, name):
    with start(f"--log-format={name}", "--allow-gpu-metrics=true") as server:
        assert all(re.fullmatch(LINES[name], line) for line in server.log.splitlines())
        assert "has no effect" in server.log
        assert settings(server, "http")["log_format"] == name


def test_a_log_file_is_appended_to_and_can_be_rotated(despina_bin, tmp_path):
    add_identity(tmp_path, "m")
    file = tmp_path / "server.log"
    file.write_text("earlier\n")
    flags = ["--model-repository", tmp_path, f"--log-file={file}", *FREE_PORTS]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([despina_bin, "serve", *flags], **pipes) as process:
        try:
            assert process.stdout.readline()
            text = file.rename(tmp_path / "server.log.1").read_text()
            address = re.fullmatch(r"(?s)earlier\n.*HTTP on (\S+),.*", text)[1]
            assert http_request(address, "/v2/logging").json["log_file"] == str(file)
            process.terminate()
            assert process.communicate(timeout=PATIENCE)[1] == b""
        finally:
            process.kill()
    assert "stopping" in file.read_text()


def test_warnings_can_be_switched_off(start):
    with start("--log-warning=false", "--log-error=0", "--allow-gpu-metrics=true") as server:
        assert server.warnings == []
        assert settings(server, "grpc") == DEFAULTS | {"log_warning": False, "log_error": False}


@both_doors
def test_a_change_takes_effect_at_once(start, door):
    with start() as server:
        quiet = server.log
        server.infer(door, "m", FEEDS)
        assert server.log == quiet
        changes = {"log_verbose_level": 1, "log_format": "ISO8601", "log_warning": False}
        assert settings(server, door, **changes) == DEFAULTS | changes
        server.infer(door, "m", FEEDS)
        (line,) = server.log.removeprefix(quiet).splitlines()
        assert re.fullmatch(LINES["ISO8601"], line)
        assert "model 'm' version 1 answered a request" in line
        assert settings(server, door, log_format=None) == DEFAULTS | changes


@both_doors
def test_a_wrong_change_changes_nothing(server, door):
    with pytest.raises(InferenceServerException, match="default, ISO8601 or json") as caught:
        settings(server, door, log_error=False, log_format="xml")
    assert caught.value.status() in ["400", "StatusCode.INVALID_ARGUMENT"]
    assert settings(server, door) == DEFAULTS


@pytest.mark.parametrize(
    "body",
    [
        {"log_info": "false"},
        {"log_verbose_level": -1},
        {"log_verbose_level": 2**32},
        {"log_verbose_level": 1.5},
        {"log_format": 1},
        {"log_format": []},
        b"[]",
        b"{",
    ],
)
def test_a_value_of_the_wrong_kind(server, body):
    assert server.request("/v2/logging", body).status == 400
    assert server.request("/v2/logging", b"").json == DEFAULTS


@both_doors
def test_a_client_cannot_choose_the_file(server, door, tmp_path):
    """CVE-2024-0087"""
    with pytest.raises(InferenceServerException, match="log file") as caught:
        settings(server, door, log_file=str(tmp_path / "chosen.log"))
    assert caught.value.status() in ["501", "StatusCode.UNIMPLEMENTED"]
    assert settings(server, door) == DEFAULTS
    assert list(tmp_path.iterdir()) == []


def test_a_client_cannot_forge_a_line(start):
    """CVE-2024-0095"""
    forged = "x\r\nE0101 00:00:00.000000 1 a.rs:1] forged\x1b[2J\u2028"
    with start("--model-control-mode=explicit", "--log-verbose=2") as server:
        with server.client("grpc") as client:
            files = {"file:1/unused": b""}
            client.load_model(forged, config=IDENTITY, files=files)
            with pytest.raises(InferenceServerException):
                client.load_model("m", config=IDENTITY.replace("identity", r"x\nE0101 forged"))
        server.infer("grpc", forged, FEEDS, request_id=forged)
        lines = server.log.splitlines()
    assert sum("forged" in line for line in lines) >= 2
    assert all(re.fullmatch(LINES["default"], line) and line.isprintable() for line in lines)
    assert not any(line.startswith("E0101 00:00:00.000000") for line in lines)


def test_in_json_every_line_of_both_streams_is_an_object(despina_bin, tmp_path):
    name = 'caf\u00e9 "x"'
    add_identity(tmp_path, name)
    flags = ["--model-repository", tmp_path, "--log-format=JSON", "--allow-gpu-metrics"]
    with serve(despina_bin, *flags) as server:
        assert settings(server, "grpc")["log_format"] == "json"
        records = [json.loads(line) for line in (server.log + server.command).splitlines()]
    assert {frozenset(record) for record in records} == {
        frozenset(["time", "level", "process", "source", "message"])
    }
    assert {record["process"] for record in records} == {server.process.pid}
    assert all(re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{6}Z", record["time"]) for record in records)
    assert records[0]["level"] == "warning" and "no effect" in records[0]["message"]
    assert "loaded model 'caf\u00e9" in records[1]["message"]
    assert records[-1]["message"].startswith("curl ")

    (tmp_path / name / "config.pbtxt").write_text("wrong")
    last = json.loads(refusal(despina_bin, *flags).splitlines()[-1])
    assert last["level"] == "error" and "cannot load all the models" in last["message"]
