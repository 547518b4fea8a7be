"""Starting, the printed command, metrics, cancellation and stopping."""

import http.client
import json
import os
import signal
import socket
import subprocess

import grpc
import numpy as np
import pytest
from serving_harness import (
    ADD_SUB,
    ECHO,
    LOOKUP,
    NETWORK,
    PATIENCE,
    add_model,
    assert_same,
    http_request,
    json_input,
    refusal,
    serve,
    wait_until,
)
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException


def run_printed_command(server, folder):
    shell, no_proxies = ["sh", "-c", server.command], {"PATH": os.environ["PATH"]}
    return subprocess.run(shell, cwd=folder, env=no_proxies, capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    "graph",
    [
        ADD_SUB,
        NETWORK,
        "g (int64[N] i) => (float[N] y) <float[1] table = {5}> { y = Gather(table, i) }",
        "g (int32[N] a, int32[N] b) => (int32[N] y) { y = Div(a, b) }",
        "g (float[1,3,224,224] x, float k) => (float[1,3,1,1] y) "
        "{ z = Mul(x, k) y = GlobalAveragePool(z) }",
        "g (float16[2] x) => (float[2] y) { y = Cast<to=1>(x) }",
    ],
    ids=["plain", "needs-3x3", "needs-zeros", "needs-ones", "large", "half"],
)
def test_the_printed_command_works(despina_bin, tmp_path, graph):
    with serve(despina_bin, add_model(tmp_path, "m", graph)) as server:
        assert len(server.command) < 1000
        assert server.metric("request_success", "model") == 0
        assert json.loads(run_printed_command(server, tmp_path))["outputs"][0]["data"]


def test_the_printed_command_saves_a_reply_that_is_not_text(despina_bin, tmp_path):
    with serve(despina_bin, add_model(tmp_path, "m", ECHO.replace("float", "float16"))) as server:
        assert run_printed_command(server, tmp_path) == b""
    assert (tmp_path / "reply.bin").read_bytes().endswith(b'"binary_data_size":2}}]}\0\0')


def test_names_stay_text_in_the_command_the_metrics_and_the_log(despina_bin, tmp_path):
    name, tensor = "é \"$(x)' {a,b}\\\n#", "it's $HOME `x` %s"
    add_model(tmp_path, name, ECHO.replace(" x)", f' "{tensor}")').replace("(x)", f'("{tensor}")'))
    with serve(despina_bin, "--model-repository", tmp_path) as server:
        assert json.loads(run_printed_command(server, tmp_path))["model_name"] == name
        assert server.metric("request_success", r"""é \"$(x)' {a,b}\\\n#""") == 1
        assert all(line.startswith(("I", "W")) for line in server.log.splitlines())


def test_one_file_is_named_after_itself_and_has_no_batch_limit(despina_bin, tmp_path):
    file = add_model(tmp_path, "m", ECHO).rename(tmp_path / "my-net.v2.onnx")
    x = np.ones((100, 2), np.float32)
    with serve(despina_bin, file) as server:
        assert_same(server.infer("grpc", "my-net.v2", {"x": x}), {"y": x})
        assert {door.split(":")[0] for door in [server.http, server.grpc, server.metrics]} == {
            "127.0.0.1"
        }


def test_metrics_follow_the_http_address(despina_bin, tmp_path):
    with serve(despina_bin, add_model(tmp_path, "m", ECHO), "--http-address=127.0.0.2") as server:
        hosts = [door.split(":")[0] for door in [server.http, server.grpc, server.metrics]]
        assert hosts == ["127.0.0.2", "127.0.0.1", "127.0.0.2"]
        assert (
            http_request(server.metrics, "/metrics")
            .headers["Content-Type"]
            .startswith("text/plain")
        )


def test_a_port_in_use_stops_the_start(despina_bin, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ports = ["--http-port=0", f"--grpc-port={port}", "--metrics-port=0"]
        message = refusal(despina_bin, add_model(tmp_path, "m", ECHO), *ports)
    assert f"port {port}" in message
    assert "--grpc-port" in message


def test_counters(despina_bin, tmp_path):
    add_model(tmp_path, "m", LOOKUP)
    with serve(despina_bin, "--model-repository", tmp_path) as server:
        server.infer("http", "m", {"index": np.int64([[0], [1], [2]])})
        server.infer("grpc", "m", {"index": np.int64([[0], [1]])})
        for wrong in [np.int64([[7]]), np.int32([[0]])]:
            with pytest.raises(InferenceServerException):
                server.infer("grpc", "m", {"index": wrong})
        counts = ["request_success", "exec_count", "count", "pending_request_count"]
        assert [server.metric(name, "m") for name in counts] == [2, 2, 5, 0]
        reasons = ["BACKEND", "REJECTED", "CANCELED", "OTHER"]
        assert [server.metric("request_failure", "m", reason) for reason in reasons] == [1, 0, 0, 0]
        phases = ["queue", "compute_input", "compute_infer", "compute_output"]
        parts = sum(server.metric(f"{phase}_duration_us", "m") for phase in phases)
        assert 0 < parts <= server.metric("request_duration_us", "m")


# The work grows with the cube of the input's length, and the answer is always 1.
STEPS = 200
BUSY = (
    "g (float[N,1] x) => (float[1,1] y) { row = Transpose(x) outer = MatMul(x, row) "
    "m0 = Softmax(outer) "
    + "".join(f"m{step + 1} = MatMul(m{step}, m0) " for step in range(STEPS))
    + f"column = MatMul(m{STEPS}, x) y = ReduceMean(column) }}"
)
# Minutes of work: the tests end it themselves, so none of them races against it.
ENDLESS = 4096


def busy_request(size):
    tensor = {"name": "x", "datatype": "FP32", "shape": [size, 1]}
    data = np.ones(size, np.float32).tobytes()
    return service_pb2.ModelInferRequest(model_name="m", inputs=[tensor], raw_input_contents=[data])


@pytest.fixture
def busy(despina_bin, tmp_path, request):
    """A server whose one instance is occupied, the call that occupies it, and a queued call."""
    add_model(tmp_path, "m", BUSY, "instance_group { count: 1 }")
    flags = ["--threads=1", f"--exit-timeout-secs={getattr(request, 'param', PATIENCE)}"]
    with (
        serve(despina_bin, "--model-repository", tmp_path, *flags) as server,
        server.stub() as stub,
    ):
        # Whichever of two starts first occupies the instance, and then the other shows as waiting.
        blockers = [stub.ModelInfer.future(busy_request(ENDLESS)) for _ in range(2)]
        wait_until(lambda: server.metric("pending_request_count", "m") == 1)
        accepted = stub.ModelInfer.future(busy_request(1))
        wait_until(lambda: server.metric("pending_request_count", "m") == 2)
        yield server, blockers, accepted


def test_callers_that_leave_cost_no_more_work(busy):
    server, blockers, accepted = busy
    body = {"inputs": [json_input("x", np.ones((ENDLESS, 1), np.float32))]}
    connection = http.client.HTTPConnection(server.http)
    connection.request("POST", "/v2/models/m/infer", json.dumps(body))
    wait_until(lambda: server.metric("pending_request_count", "m") == 3)
    connection.close()
    assert server.request("/v2/health/ready").status == 200
    for call in blockers:
        call.cancel()
    assert accepted.result(PATIENCE).raw_output_contents == [np.float32(1).tobytes()]
    wait_until(lambda: server.metric("request_failure", "m", "CANCELED") == 3)
    assert server.metric("exec_count", "m") == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_accepted_requests_finish_and_refuses_late_ones(busy, number):
    """triton-inference-server/server#6230: late requests heard that the model was unknown."""
    server, blockers, accepted = busy
    server.process.send_signal(number)
    wait_until(lambda: server.request("/v2/health/ready").status == 503)
    late = server.request("/v2/models/m/infer", {"inputs": [json_input("x", np.float32([[1]]))]})
    assert (late.status, late.json) == (503, {"error": "the server is shutting down"})
    with server.stub() as stub, pytest.raises(grpc.RpcError) as caught:
        stub.ModelInfer(busy_request(1))
    assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
    assert server.metric("request_failure", "m", "REJECTED") == 2
    for call in blockers:
        call.cancel()
    assert accepted.result(PATIENCE).raw_output_contents == [np.float32(1).tobytes()]
    assert server.process.wait(PATIENCE) == 0


def test_a_second_signal_stops_at_once(busy):
    server, _, _ = busy
    server.process.terminate()
    wait_until(lambda: "stopping" in server.log)
    server.process.terminate()
    assert server.process.wait(PATIENCE) == 1
    assert "second signal" in server.log


@pytest.mark.parametrize("busy", [0], indirect=True)
def test_the_exit_timeout_ends_the_wait(busy):
    server, _, _ = busy
    server.process.terminate()
    assert server.process.wait(PATIENCE) == 1
    assert "requests were still running" in server.log
