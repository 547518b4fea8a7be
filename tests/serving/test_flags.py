"""Command lines that were written for Triton."""

import contextlib
import re
import shlex
import signal
import subprocess
import sys
import tempfile

import grpc
import numpy as np
import pytest
from monitoring_tools import FEEDS, TENSORS, add_config, add_identity, stop
from serving_harness import (
    ECHO,
    FREE_PORTS,
    PATIENCE,
    Server,
    add_model,
    assert_same,
    serve,
    wait_until,
)
from tritonclient.grpc.service_pb2 import ModelInferRequest

# The last of a repeated flag wins, so these keep any command line on this machine.
LOOPBACK = [f"--{door}-address=127.0.0.1" for door in ["http", "grpc", "metrics"]] + FREE_PORTS
# The flags of Triton 2.71 that have an effect, each with a harmless value.
HONOURED = """--id=mine --exit-timeout-secs=5 --exit-on-error=true --strict-readiness=true
    --model-control-mode=explicit --repository-poll-secs=1 --load-model=* --model-config-name=x
    --model-load-thread-count=2 --model-load-retry-count=1 --model-namespacing=false
    --allow-http=true --reuse-http-port=false --http-header-forward-pattern=x-.*
    --http-thread-count=2 --http-max-input-size=1000000 --http-restricted-api=trace:k=v
    --allow-grpc=true --reuse-grpc-port=false --grpc-header-forward-pattern=x-.*
    --grpc-use-ssl=false --grpc-use-ssl-mutual=false --grpc-infer-response-compression-level=low
    --grpc-keepalive-time=60000 --grpc-keepalive-timeout=60000 --grpc-max-connection-age=600000
    --grpc-max-connection-age-grace=600000 --grpc-restricted-protocol=trace:k=v
    --log-verbose=1 --log-info=true --log-warning=true --log-error=true --log-format=default
    --log-file= --allow-metrics=true --allow-cpu-metrics=true --metrics-interval-ms=500.5
    --metrics-config=summary_latencies=true --trace-config=level=OFF --trace-level=OFF
    --trace-rate=1 --trace-count=1 --trace-log-frequency=1 --trace-file=
    --cache-config=local,size=1048576 --response-cache-byte-size=1048576
    --rate-limit=execution_count --rate-limit-resource=R1:4 --allow-client-shm=true
    --backend-config=default-max-batch-size=4 --strict-model-config=false
    --disable-auto-complete-config"""
# And the rest.
INERT = """--enable-peer-access=true --grpc-infer-thread-count=2 --grpc-max-response-pool-size=8
    --grpc-infer-allocation-pool-size=8 --grpc-keepalive-permit-without-calls=true
    --grpc-http2-max-pings-without-data=2 --grpc-http2-min-recv-ping-interval-without-data=300000
    --grpc-http2-max-ping-strikes=2 --allow-sagemaker=true --sagemaker-port=8080
    --sagemaker-safe-port-range=1000-2000 --sagemaker-thread-count=8 --allow-vertex-ai=true
    --vertex-ai-port=8080 --vertex-ai-thread-count=8 --vertex-ai-default-model=m
    --allow-gpu-metrics=true --cache-directory=/opt/caches --pinned-memory-pool-byte-size=0
    --cuda-memory-pool-byte-size=0:67108864 --cuda-virtual-address-size=0:1073741824
    --min-supported-compute-capability=6.0 --buffer-manager-thread-count=0
    --host-policy=cpu,numa-node=0 --model-load-gpu-limit=0:0.5 --backend-directory=/opt/backends
    --repoagent-directory=/opt/agents --backend-config=tensorflow,version=2
    --cache-config=redis,password=hunter2 --metrics-config=unknown=1
    --trace-config=opentelemetry,resource=service.name=x"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    repository = tmp_path_factory.mktemp("models")
    add_identity(repository, "m")
    return repository


@contextlib.contextmanager
def tritonserver(dist, *arguments):
    command = [dist / "bin" / "tritonserver", *arguments, *LOOPBACK]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            yield Server(process, log)
        finally:
            process.kill()


def assert_serves(server):
    assert_same(server.infer("grpc", "m", FEEDS), {"OUTPUT0": FEEDS["INPUT0"]})
    assert server.request("/v2/health/ready").status == 200


@pytest.mark.parametrize(
    "line",
    [
        "--model-store={} --model-control-mode=poll --repository-poll-secs=5",
        "--model-store={} --grpc-port=9000 --http-port=8080 --allow-grpc=true --allow-http=true",
        "--model-store={} --strict-model-config=False --log-verbose=0 --allow-gpu-metrics=True",
        "--model-repository {} --model-control-mode explicit --load-model m --log-verbose 1 "
        "--strict-model-config false --exit-on-error 0 --strict-readiness OFF",
        "--model-repo={0} --model-repo={0} --log-v=true --model-control-mode=NONE",
        "--model-repository={} --backend-config=python,shm-default-byte-size=16777216 "
        "--cuda-memory-pool-byte-size=0:1000 --cuda-memory-pool-byte-size=1:1000",
    ],
    ids=["chart", "kserve", "templated", "spaces", "shortened", "repeated"],
)
def test_a_deployments_command_line(dist, models, line):
    with tritonserver(dist, *shlex.split(line.format(models))) as server:
        assert_serves(server)
        assert server.request("/v2").json["name"] == "triton"


def test_flags_with_an_effect_get_no_warning(dist, models):
    with tritonserver(dist, "--model-repository", models, *HONOURED.split()) as server:
        assert_serves(server)
        assert server.warnings == []
        assert server.request("/v2").json["name"] == "mine"


def test_each_flag_without_an_effect_gets_one(despina_bin, models):
    with serve(despina_bin, "--model-repository", models, *INERT.split()) as server:
        assert_serves(server)
        named = [re.match(r"(--[\w-]+).* has no effect", text)[1] for text in server.warnings]
        assert sorted(named) == sorted(flag.split("=")[0] for flag in INERT.split())
        assert "hunter2" not in server.log


@pytest.mark.parametrize(
    ("spellings", "warnings"),
    [(["true", "True", "TRUE", "on", "1"], 5), (["false", "False", "FALSE", "Off", "0"], 0)],
)
def test_the_spellings_of_a_boolean(despina_bin, models, spellings, warnings):
    names = ["gpu-metrics", "sagemaker", "vertex-ai", "profiling"]
    names = [f"--allow-{name}" for name in names] + ["--enable-peer-access"]
    flags = [f"{name}={value}" for name, value in zip(names, spellings, strict=True)]
    with serve(despina_bin, "--model-repository", models, *flags) as server:
        assert len(server.warnings) == warnings


@pytest.mark.parametrize(
    ("command", "address"), [(["tritonserver"], "0.0.0.0"), (["despina", "serve"], "127.0.0.1")]
)
def test_the_default_addresses_follow_the_name(dist, command, address):
    text = subprocess.check_output([dist / "bin" / command[0], *command[1:], "--help"], text=True)
    for door in ["http", "grpc"]:
        assert re.search(rf"(?s)  --{door}-address <HOST>.*?default:\s+(.*?)]", text)[1] == address


def test_tritonserver_starts_on_an_empty_repository(dist, tmp_path):
    with tritonserver(dist, "--model-repository", tmp_path) as server:
        assert server.request("/v2/health/ready").status == 200
        assert "holds no model" in server.warnings[0]


@pytest.mark.parametrize(
    ("flag", "named"),
    [
        ("--no-such-flag", "--no-such-flag"),
        ("--exit-on-error=perhaps", "true or false"),
        ("--model-control-mode=auto", "explicit"),
        ("--http-port=65536", "--http-port"),
        ("--load-model=m", "--model-control-mode=explicit"),
        ("--log-format=xml", "ISO8601"),
        ("--log-file=/no/such/folder/log", "/no/such/folder/log"),
        ("--cache-config=local,size=big", "--cache-config local,size"),
        ("--rate-limit-resource=R1", "NAME:COUNT"),
        ("--backend-config=default-max-batch-size=-1", "default-max-batch-size"),
        ("--metrics-config=summary_latencies", "KEY=VALUE"),
        ("--metrics-config=summary_quantiles=50:1", "between 0 and 1"),
        ("--trace-config=level=ALL", "TIMESTAMPS"),
        ("--trace-config=rate=often", "--trace-config rate"),
        ("--grpc-use-ssl=true", "--grpc-server-cert"),
    ],
)
def test_a_wrong_flag_stops_the_start_and_is_named(despina_bin, models, flag, named):
    command = [despina_bin, "serve", "--model-repository", models, *LOOPBACK, flag]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode in (1, 2)
    assert named in done.stderr


def test_the_default_batch_size(despina_bin, tmp_path):
    add_model(tmp_path, "m", ECHO)
    flags = ["onnxruntime,default-max-batch-size=6", "default-max-batch-size=2"]
    flags = [f"--backend-config={flag}" for flag in flags]
    with serve(despina_bin, "--model-repository", tmp_path, *flags) as server:
        assert server.request("/v2/models/m/config").json["max_batch_size"] == 6
        assert server.infer("http", "m", {"x": np.ones((6, 1), np.float32)})["y"].shape == (6, 1)


@pytest.mark.parametrize("door", ["HTTP", "gRPC", "metrics"])
def test_a_port_can_be_left_closed(despina_bin, models, door):
    flags = ["--model-repository", models, f"--allow-{door.lower()}=false", *LOOPBACK]
    with subprocess.Popen([despina_bin, "serve", *flags], stderr=subprocess.PIPE) as process:
        try:
            line = next(line for line in process.stderr if b"listening:" in line).decode()
        finally:
            process.kill()
    assert set(re.findall(r"(\w+) on 127", line)) == {"HTTP", "gRPC", "metrics"} - {door}


def test_the_limit_on_queued_bytes(despina_bin, tmp_path):
    add_identity(tmp_path, "m", delay_ms=10 * PATIENCE * 1000)

    def request(count):
        inputs = [{"name": "INPUT0", "datatype": "FP32", "shape": [1, count]}]
        data = [bytes(4 * count)]
        return ModelInferRequest(model_name="m", inputs=inputs, raw_input_contents=data)

    with (
        serve(despina_bin, "--model-repository", tmp_path, "--max-queued-bytes=1KiB") as server,
        server.stub() as stub,
    ):
        # One runs and one waits.
        calls = [stub.ModelInfer.future(request(100)) for _ in range(2)]
        wait_until(lambda: server.metric("pending_request_count", "m") == 1)
        with pytest.raises(grpc.RpcError) as caught:
            stub.ModelInfer(request(200), timeout=PATIENCE)
        assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
        assert server.metric("request_failure", "m", "REJECTED") == 1
        assert not any(call.done() for call in calls)


FAILS_ONCE = """
from pathlib import Path

class TritonPythonModel:
    def initialize(self, args):
        marker = Path(__file__).with_name("tried")
        if not marker.exists():
            marker.touch()
            raise RuntimeError("not yet")

    def execute(self, requests):
        pass
"""


@pytest.mark.parametrize(("retries", "status"), [(0, 400), (1, 200)])
def test_a_load_can_be_tried_again(despina_bin, tmp_path, retries, status):
    add_config(tmp_path, "m", 'backend: "python" ' + TENSORS % {"type": "TYPE_FP32"})
    (tmp_path / "m/1/model.py").write_text(FAILS_ONCE)
    flags = [f"--model-load-retry-count={retries}", "--exit-on-error=0", "--python", sys.executable]
    with serve(despina_bin, "--model-repository", tmp_path, *flags) as server:
        assert server.request("/v2/models/m/ready").status == status


def test_a_failed_poll_is_logged_and_the_models_stay(despina_bin, tmp_path):
    repository = tmp_path / "models"
    add_identity(repository, "m")
    flags = ["--model-control-mode=poll", "--repository-poll-secs=1"]
    with serve(despina_bin, "--model-repository", repository, *flags) as server:
        away = repository.rename(tmp_path / "away")
        wait_until(lambda: re.search(r"(?m)^E.*cannot poll", server.log))
        assert_serves(server)
        add_identity(away, "new")
        away.rename(repository)
        wait_until(lambda: server.request("/v2/models/new/ready").status == 200)


def test_slow_models_do_not_hold_up_the_start(despina_bin, tmp_path):
    products = "".join(f"m{step + 1} = MatMul(m{step}, m{step}) " for step in range(2000))
    body = f"m0 = MatMul(column, row) {products} y = ReduceMean(m2000)"
    endless = f"g (float[4096,1] column, float[1,4096] row) => (float[1,1] y) {{ {body} }}"
    add_model(tmp_path, "a", ECHO, "dynamic_batching { max_queue_delay_microseconds: 9000000000 }")
    add_identity(tmp_path, "b", delay_ms=10 * PATIENCE * 1000)
    add_model(tmp_path, "c", endless)
    with serve(despina_bin, "--model-repository", tmp_path, "--threads=1") as server:
        assert server.command == f"curl 'http://{server.http}/v2'\n"
        # The trial run was cancelled, or this would wait for it.
        stop(server)


def test_a_signal_ends_a_start_that_is_slow(despina_bin, tmp_path):
    warmup = """model_warmup { name: "w" batch_size: 1
        inputs { key: "INPUT0" value { data_type: TYPE_FP32 dims: 1 zero_data: true } } }"""
    add_identity(tmp_path, "m", warmup, delay_ms=10 * PATIENCE * 1000)
    flags = ["--model-repository", tmp_path, "--allow-gpu-metrics=true", *LOOPBACK]
    with subprocess.Popen([despina_bin, "serve", *flags], stderr=subprocess.PIPE) as process:
        try:
            # Signals are caught before the first warning.
            assert b"has no effect" in process.stderr.readline()
            process.send_signal(signal.SIGTERM)
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
