"""Trace files, as the flags ask for them."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import ml_dtypes
import numpy as np
import pytest
from monitoring_tools import FEEDS, add_chain, add_identity, read_traces, stop
from serving_harness import LOOKUP, add_model, serve, wait_until
from tritonclient.grpc.service_pb2 import ModelInferRequest
from tritonclient.utils import InferenceServerException

STAMPS = [
    "REQUEST_START",
    "QUEUE_START",
    "COMPUTE_START",
    "COMPUTE_INPUT_END",
    "COMPUTE_OUTPUT_START",
    "COMPUTE_END",
    "REQUEST_END",
]


@pytest.fixture
def models(tmp_path):
    add_identity(tmp_path / "models", "m")
    return tmp_path / "models"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "traces").mkdir()
    return tmp_path / "traces" / "trace.json"


@pytest.fixture
def tracing(despina_bin, models, file):
    def start(*settings):
        settings = [f"triton,file={file}", "level=TIMESTAMPS", "rate=1", *settings]
        flags = [f"--trace-config={setting}" for setting in settings]
        return serve(despina_bin, "--model-repository", models, *flags)

    return start


def send(server, count):
    for number in range(1, count + 1):
        server.infer("grpc", "m", FEEDS, request_id=str(number))


def assert_files(folder, expected):
    """A trace ends just after its reply, so neighbours may swap files."""
    found = {f.name: [int(t["request_id"]) for t in read_traces(f)] for f in folder.iterdir()}
    assert {f: len(ids) for f, ids in found.items()} == {f: len(ids) for f, ids in expected.items()}
    assert sorted(chain(*found.values())) == sorted(chain(*expected.values()))


def is_readable(file, count):
    try:
        return len(read_traces(file)) == count
    except (FileNotFoundError, json.JSONDecodeError):
        return False


def test_the_times_of_a_request(tracing, models, file):
    add_identity(models, "slow", delay_ms=20)
    request_id = 'a "b"\\\n},{é'
    with tracing() as server:
        server.infer("grpc", "slow", FEEDS, request_id=request_id)
        server.infer("http", "m", FEEDS)
        stop(server)
    named, unnamed = read_traces(file)
    assert (named["model_name"], named["model_version"]) == ("slow", 1)
    assert named["request_id"] == request_id
    assert not {"request_id", "parent_id"} & set(unnamed)
    assert named["tensors"] == []
    times = [named["times"][name] for name in STAMPS]
    assert times == sorted(times)
    assert named["times"]["COMPUTE_OUTPUT_START"] - named["times"]["COMPUTE_INPUT_END"] >= 20e6


@pytest.mark.parametrize(
    ("door", "receiving", "sending"),
    [("http", "HTTP_RECV", "HTTP_SEND"), ("grpc", "GRPC_WAITREAD", "GRPC_SEND")],
)
def test_the_doors_add_their_own_times(tracing, file, door, receiving, sending):
    with tracing() as server:
        server.infer(door, "m", FEEDS)
        stop(server)
    (trace,) = read_traces(file)
    names = [
        f"{receiving}_START",
        f"{receiving}_END",
        *STAMPS,
        f"{sending}_START",
        f"{sending}_END",
    ]
    responded = trace["times"].pop("INFER_RESPONSE_COMPLETE")
    assert trace["times"]["COMPUTE_OUTPUT_START"] <= responded <= trace["times"]["REQUEST_END"]
    times = [trace["times"].pop(name) for name in names]
    assert (times, trace["times"]) == (sorted(times), {})


def test_streamed_requests_are_traced(tracing, file):
    tensor = {"name": "INPUT0", "datatype": "FP32", "shape": [1, 1]}
    request = ModelInferRequest(model_name="m", inputs=[tensor], raw_input_contents=[bytes(4)])
    with tracing() as server:
        with server.stub() as stub:
            assert len(list(stub.ModelStreamInfer(iter([request] * 2)))) == 2
        assert server.request("/v2/models/m/generate_stream", {"INPUT0": 1}).status == 200
        stop(server)
    firsts = [min(trace["times"], key=trace["times"].get) for trace in read_traces(file)]
    assert firsts == ["GRPC_WAITREAD_START"] * 2 + ["HTTP_RECV_START"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (["rate=3"], {"trace.json": [3, 6]}),
        (["rate=2", "count=2"], {"trace.json.0": [2, 4]}),
        (["rate=3", "count=5"], {"trace.json": [3, 6]}),
        (
            ["triton,log-frequency=3"],
            {"trace.json.0": [1, 2, 3], "trace.json.1": [4, 5, 6], "trace.json.2": [7]},
        ),
        (["triton,log-frequency=2", "count=3"], {"trace.json.0": [1, 2], "trace.json.1": [3]}),
        (["count=0"], {}),
        (["rate=0"], {}),
        (["level=OFF"], {}),
    ],
)
def test_which_requests_go_to_which_file(tracing, file, settings, expected):
    with tracing(*settings) as server:
        send(server, 7)
        stop(server)
    assert_files(file.parent, expected)


def test_the_older_flags(despina_bin, models, file):
    flags = ["--trace-level=MAX", "--trace-rate=2", "--trace-count", "-1", f"--trace-file={file}"]
    with serve(despina_bin, "--model-store", models, *flags, "--trace-log-frequency=2") as server:
        send(server, 4)
        stop(server)
    assert_files(file.parent, {"trace.json.0": [2, 4]})


def test_the_file_is_whole_while_the_server_runs_and_after_it_is_truncated(tracing, file):
    with tracing() as server:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: send(server, 10), range(4)))
        wait_until(lambda: is_readable(file, 40))
        os.truncate(file, 0)
        send(server, 2)
        wait_until(lambda: is_readable(file, 2))


def test_a_pipe_gets_an_array_on_each_line(tracing):
    with tracing("triton,file=/dev/stdout") as server:
        send(server, 2)
        stop(server)
        lines = [json.loads(line) for line in server.process.stdout]
    assert sorted(e["request_id"] for line in lines for e in line if "request_id" in e) == [
        "1",
        "2",
    ]
    assert len(lines) == 2


def send_large(server, count):
    """Each request is traced with 64 MiB of tensors."""
    for _ in range(count):
        server.infer("grpc", "text", {"INPUT0": np.array([[b"a" * (32 << 20)]], object)})


def test_large_traces_are_written_before_their_count_is_reached(tracing, models, file):
    add_identity(models, "text", datatype="TYPE_STRING")
    with tracing("level=TENSORS", "count=100") as server:
        send_large(server, 1)
        wait_until(lambda: is_readable(file.with_suffix(".json.0"), 1))


def test_traces_that_cannot_be_written_do_not_pile_up(tracing, models, file):
    add_identity(models, "text", datatype="TYPE_STRING")
    os.mkfifo(file)
    with tracing("level=TENSORS") as server:
        send_large(server, 7)
        assert not server.warnings
        send_large(server, 1)
        wait_until(lambda: "a trace is dropped, as 536870912 bytes" in server.log)
        assert server.metric("request_success", "text") == 8


def test_the_steps_of_an_ensemble_name_their_parent(tracing, models, file):
    add_identity(models, "second")
    add_chain(models, "chain", "m", "second")
    with tracing("rate=2") as server:
        for _ in range(2):
            server.infer("http", "chain", FEEDS)
        stop(server)
    whole, *steps = read_traces(file)
    assert whole["model_name"] == "chain"
    assert "COMPUTE_START" not in whole["times"]
    assert [(s["model_name"], s["parent_id"]) for s in steps] == [
        (name, whole["id"]) for name in ["m", "second"]
    ]


@pytest.mark.parametrize(
    ("datatype", "array", "text"),
    [
        ("FP32", np.float32([[1.5, -2, 0.1]]), "1.5,-2,0.1"),
        ("FP16", np.float16([[1.5, -2]]), "1.5,-2"),
        ("BF16", np.array([[1.5, -2]], ml_dtypes.bfloat16), "1.5,-2"),
        ("UINT8", np.uint8([[34, 0], [92, 255]]), "34,0,92,255"),
        ("INT64", np.int64([[-(2**63)]]), "-9223372036854775808"),
        ("BOOL", np.array([[True, False]]), "1,0"),
        ("BYTES", np.array([[b'a"b', b"\xff\n"]], object), '"a\\"b","\ufffd\\n"'),
    ],
)
def test_tensors(tracing, models, file, datatype, array, text):
    add_identity(models, "m", datatype="TYPE_" + datatype.replace("BYTES", "STRING"))
    with tracing("level=TENSORS") as server:
        server.infer("grpc", "m", {"INPUT0": array})
        stop(server)
    (trace,) = read_traces(file)
    tensor = {"data": text, "shape": ",".join(map(str, array.shape)), "dtype": datatype}
    assert trace["tensors"] == [
        ("TENSOR_QUEUE_INPUT", {"name": "INPUT0", **tensor}),
        ("TENSOR_BACKEND_OUTPUT", {"name": "OUTPUT0", **tensor}),
    ]


def test_a_failed_request_is_traced_and_an_invalid_one_still_ends_the_count(tracing, models, file):
    add_model(models, "lookup", LOOKUP)
    with tracing("count=2") as server:
        for index in [np.int64([[7]]), np.int32([[0]])]:
            with pytest.raises(InferenceServerException):
                server.infer("grpc", "lookup", {"index": index})
        wait_until(lambda: is_readable(file.with_name("trace.json.0"), 1))


def test_a_file_that_cannot_be_written_is_logged_once_and_fails_no_request(tracing, file):
    file.parent.rmdir()
    with tracing() as server:
        send(server, 3)
        stop(server)
        assert server.log.count(f"cannot write traces to {file}") == 1


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        (["triton,file="], "nothing is traced without"),
        (["mode=opentelemetry", "rate=0"], "the trace file has no effect"),
    ],
)
def test_tracing_that_cannot_happen_is_warned_of(tracing, file, settings, warning):
    with tracing(*settings) as server:
        send(server, 1)
        stop(server)
        assert warning in server.warnings[-1]
    assert list(file.parent.iterdir()) == []
