"""Options, the life of a server and model control, through `programs/server.c`."""

import re

import pytest
from messages_2020 import (
    MODEL_READY,
    MODEL_UNAVAILABLE,
    SERVER_FAILED_TO_INITIALIZE,
    SERVER_READY,
    TYPE_FP32,
    decode,
    message,
)
from serving_harness import ADD_SUB, ECHO, add_model
from trtserver_models import ONNX_MODELS, add_models


def ready_versions(status):
    versions = {
        name: sorted(n for n, v in model.version_status.items() if v.ready_state == MODEL_READY)
        for name, model in status.model_status.items()
    }
    return {name: ready for name, ready in versions.items() if ready}


def index(outcome):
    return [model.name for model in decode("ModelRepositoryIndex", outcome.shown["index"]).models]


@pytest.mark.parametrize("scenario", ["errors", "handles"])
def test_objects(run, scenario):
    run("server.c", scenario)


def test_defaults_status_and_stop(run, tmp_path):
    for hidden in ["store/.ipynb_checkpoints", "store/lookup/.ipynb_checkpoints"]:
        (tmp_path / hidden).mkdir(parents=True)
    (tmp_path / "models").symlink_to("store")
    outcome = run("server.c", "defaults", "lookup add_sub", TENSORRT_SERVER_VERSION="1.11.0")
    assert index(outcome) == ["add_sub", "lookup"]
    one, unnamed, status = map(outcome.status, ["one", "unnamed", "all"])
    assert (status.id, status.version, status.ready_state) == (
        "inference:0",
        "1.11.0",
        SERVER_READY,
    )
    assert 0 < one.uptime_ns < status.uptime_ns
    assert ready_versions(status) == ready_versions(unnamed) == {"add_sub": [1, 2], "lookup": [1]}
    assert list(one.model_status) == ["add_sub"]
    config = one.model_status["add_sub"].config
    config.DiscardUnknownFields()
    four = {"data_type": TYPE_FP32, "dims": [4]}
    assert config == message(
        "ModelConfig",
        name="add_sub",
        platform="onnxruntime_onnx",
        max_batch_size=8,
        input=[four | {"name": "a"}, four | {"name": "b"}],
        output=[
            four | {"name": "sum", "label_filename": "labels.txt"},
            four | {"name": "difference"},
        ],
    )
    calls = {"status": 2, "health": 2, "model_control": 2, "shm_control": 1, "repository": 1}
    for kind, count in calls.items():
        success = getattr(status, f"{kind}_stats").success
        assert success.count == count and success.total_time_ns > 0


def test_a_repository_that_is_no_folder(run):
    status = run("server.c", "bad_repositories", "add_sub").status("failed")
    assert (status.ready_state, len(status.model_status)) == (SERVER_FAILED_TO_INITIALIZE, 0)


def test_a_model_that_fails_and_several_servers(run, tmp_path):
    add_model(tmp_path / "bare", "unconfigured", ECHO)
    outcome = run("server.c", "bad_models", "lookup")
    strict, completed = outcome.status("strict"), outcome.status("completed")
    assert (strict.ready_state, ready_versions(strict)) == (SERVER_READY, {"lookup": [1]})
    assert "unconfigured" in strict.model_status
    assert completed.id == "Zürich"
    assert ready_versions(completed) == {"lookup": [1], "unconfigured": [1]}
    assert completed.model_status["unconfigured"].config.input[0].name == "x"


def test_changes_apply_when_the_program_polls(run, tmp_path):
    add_models(tmp_path / "spare", "text")
    add_model(tmp_path / "spare", "add_sub", ADD_SUB, version=3)
    outcome = run("server.c", "polling", "add_sub lookup")
    assert ready_versions(outcome.status("before")) == {"add_sub": [1, 2], "lookup": [1]}
    assert ready_versions(outcome.status("after")) == {"add_sub": [2, 3], "text": [1]}


def test_explicit_control(run, tmp_path):
    add_models(tmp_path / "second", "echo", "text")
    outcome = run("server.c", "explicit_control", "add_sub lookup text")
    assert index(outcome) == ["add_sub", "echo", "lookup"]
    started, changed = outcome.status("started"), outcome.status("changed")
    assert set(started.model_status) == {"add_sub", "echo"}
    assert ready_versions(started) == {"add_sub": [1, 2], "echo": [1]}
    assert ready_versions(changed) == {"add_sub": [1, 2], "lookup": [1]}
    unloaded = changed.model_status["echo"].version_status[1]
    assert unloaded.ready_state == MODEL_UNAVAILABLE
    assert unloaded.ready_state_reason.message == "unloaded"


def test_the_log_setters_act_on_the_whole_process(run, tmp_path):
    add_model(tmp_path / "models", "warns", ECHO, ONNX_MODELS["echo"][1].replace("_CPU", "_GPU"))
    add_model(tmp_path / "models", "fails", ECHO, "no such setting")
    _, *parts = re.split(r"^== (.*)\n", run("server.c", "logs").log, flags=re.MULTILINE)
    logs = dict(zip(parts[::2], parts[1::2], strict=True))
    assert "starting the server 'inference:0'" in logs.pop("verbose")
    assert "starting the server" not in logs["default"]
    levels = {label: {line[0] for line in log.splitlines()} for label, log in logs.items()}
    assert levels == {
        "default": {"I", "W", "E"},
        "no info": {"W", "E"},
        "no warnings": {"E"},
        "nothing": set(),
    }
