"""Reading and changing the trace settings, over both protocols."""

import contextlib

import pytest
from monitoring_tools import FEEDS, add_identity, read_traces, stop
from serving_harness import serve, wait_until
from tritonclient.utils import InferenceServerException

DEFAULTS = {
    "trace_level": ["OFF"],
    "trace_rate": "1000",
    "trace_count": "-1",
    "log_frequency": "0",
    "trace_file": "",
    "trace_mode": "triton",
}
ON = {"trace_level": ["TIMESTAMPS"], "trace_rate": "1"}
WRONG = {"http": "400", "grpc": "StatusCode.INVALID_ARGUMENT"}
UNSUPPORTED = {"http": "501", "grpc": "StatusCode.UNIMPLEMENTED"}


@pytest.fixture(params=["http", "grpc"])
def door(request):
    return request.param


def settings(server, door, model=None, **changes):
    """In the form that HTTP gives them."""
    with server.client(door) as client:
        call = client.update_trace_settings if changes else client.get_trace_settings
        reply = call(model_name=model, **({"settings": changes} if changes else {}))
    if door == "http":
        return reply
    lists = {name: list(setting.value) for name, setting in reply.settings.items()}
    return {name: v if name == "trace_level" else "".join(v) for name, v in lists.items()}


@contextlib.contextmanager
def refused(status, text):
    with pytest.raises(InferenceServerException, match=text) as caught:
        yield
    assert caught.value.status() == status


@pytest.fixture
def file(tmp_path):
    return tmp_path / "trace.json"


@pytest.fixture
def traced(despina_bin, tmp_path, file):
    for name in ["a", "b"]:
        add_identity(tmp_path / "models", name)
    flags = [f"--trace-config=triton,file={file}", "--trace-config=rate=50"]
    with serve(despina_bin, "--model-repository", tmp_path / "models", *flags) as running:
        yield running


def test_the_defaults(server, door):
    assert settings(server, door) == settings(server, door, "echo") == DEFAULTS


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        (ON, "trace file name is not given"),
        ({"trace_level": ["OFF", "TENSORS"]}, "OFF must stand alone"),
        ({"trace_level": ["ALL"]}, "'ALL'"),
        ({"trace_rate": "-1"}, "trace_rate"),
        ({"trace_rate": "5x"}, "trace_rate"),
        ({"trace_rate": ["1", "2"]}, "one value"),
        ({"trace_rate": "7", "trace_count": "-2"}, "trace_count"),
        ({"trace_rate": "7", "log_frequency": "9" * 30}, "log_frequency"),
    ],
)
def test_a_wrong_change_changes_nothing(server, door, changes, text):
    with refused(WRONG[door], text):
        settings(server, door, **changes)
    assert settings(server, door) == DEFAULTS


def test_json_may_have_plain_numbers_and_a_lone_level(traced):
    found = traced.request("/v2/trace/setting", {"trace_level": "TENSORS", "trace_rate": 3}).json
    assert (found["trace_level"], found["trace_rate"]) == (["TENSORS"], "3")
    for wrong in [{"trace_rate": {}}, {"trace_level": [["OFF"]]}, {"trace_level": [""] * 9999}]:
        assert traced.request("/v2/trace/setting", wrong).status == 400


def test_an_unknown_model(server, door):
    with refused(WRONG[door], "Request for unknown model"):
        settings(server, door, "nobody", trace_rate="1")


@pytest.mark.parametrize("model", [None, "a"])
def test_a_client_cannot_choose_the_file(traced, door, file, model):
    """CVE-2024-0100"""
    chosen = file.with_name("chosen.json")
    with refused(UNSUPPORTED[door], "trace file"):
        settings(traced, door, model, trace_file=str(chosen), **ON)
    assert settings(traced, door, model, **ON)["trace_file"] == str(file)
    traced.infer(door, "a", FEEDS)
    stop(traced)
    assert sorted(path.name for path in file.parent.iterdir()) == ["models", file.name]


def test_a_model_follows_the_server_and_the_server_its_flags(traced, door):
    def rate_and_frequency(model, **changes):
        found = settings(traced, door, model, **changes)
        return found["trace_rate"], found["log_frequency"]

    assert rate_and_frequency("a", trace_rate="3") == ("3", "0")
    assert rate_and_frequency(None, trace_rate="7", log_frequency="9") == ("7", "9")
    assert [rate_and_frequency(model) for model in "ab"] == [("3", "9"), ("7", "9")]
    assert rate_and_frequency("a", trace_rate=None) == ("7", "9")
    assert rate_and_frequency(None, trace_rate=None) == ("50", "9")
    assert rate_and_frequency("a") == ("50", "9")


def test_one_model_is_traced_for_a_while(traced, door, file):
    def call_both(request_id):
        for model in "ab":
            traced.infer(door, model, FEEDS, request_id=request_id)

    call_both("before")
    both = ["TIMESTAMPS", "TENSORS"]
    assert settings(traced, door, "a", trace_level=both, trace_rate="1")["trace_level"] == both
    call_both("during")
    settings(traced, door, "a", trace_level=["OFF"])
    call_both("after")
    stop(traced)
    (trace,) = read_traces(file)
    assert (trace["model_name"], trace["request_id"], len(trace["tensors"])) == ("a", "during", 2)


def test_the_count_runs_down_and_then_the_traces_are_written(traced, door, file):
    settings(traced, door, trace_count="2", **ON)
    left = []
    for _ in range(3):
        traced.infer(door, "a", FEEDS)
        left.append(settings(traced, door)["trace_count"])
    assert left == ["1", "0", "0"]
    numbered = file.with_name(file.name + ".0")
    wait_until(lambda: numbered.exists() and numbered.read_text().endswith("]\n"))
    assert len(read_traces(numbered)) == 2
    assert settings(traced, door, log_frequency="5")["trace_count"] == "0"


def test_a_change_writes_what_was_collected_before_it(traced, door, file):
    settings(traced, door, log_frequency="100", **ON)
    traced.infer(door, "a", FEEDS)
    with refused(WRONG[door], "trace_rate"):
        settings(traced, door, trace_rate="0")
    settings(traced, door, trace_level=["OFF"])
    numbered = file.with_name(file.name + ".0")
    wait_until(lambda: numbered.exists() and numbered.read_text().endswith("]\n"))
    assert len(read_traces(numbered)) == 1
