"""What all clients together may take of a server, and what one large request costs the others."""

import contextlib
import gzip
import json
import shlex
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import grpc
import numpy as np
import psutil
import pytest
from python_models import serve_python
from raw_clients import connect, connections
from serving_harness import (
    ECHO,
    PATIENCE,
    add_model,
    http_request,
    json_input,
    model_bytes,
    serve,
    wait_until,
)
from tritonclient.grpc import service_pb2, service_pb2_grpc
from wire_models import PROTOCOLS, refused, request


@pytest.fixture
def start(despina_bin, tmp_path):
    add_model(tmp_path, "m", ECHO)
    return lambda *flags: serve(despina_bin, "--model-repository", tmp_path, *flags)


def test_regions_leave_files_for_connections(despina_bin, tmp_path):
    program = tmp_path / "with-few-files"
    program.write_text(f'#!/bin/sh\nulimit -n 2048\nexec {shlex.quote(str(despina_bin))} "$@"\n')
    program.chmod(0o755)
    flags = [add_model(tmp_path, "m", ECHO), "--allow-client-shm"]
    memory = Path("/dev/shm") / f"despina-test-{uuid.uuid4()}"
    memory.write_bytes(bytes(8))
    with contextlib.ExitStack() as held:
        held.callback(memory.unlink)
        server = held.enter_context(serve(program, *flags))
        client = held.enter_context(server.client("http"))
        for number in range(512):
            client.register_system_shared_memory(str(number), memory.name, 8)
        with refused("http", 503, "512 regions are registered"):
            client.register_system_shared_memory("more", memory.name, 8)
        client.unregister_system_shared_memory("0")
        client.register_system_shared_memory("more", memory.name, 8)
        client.unregister_system_shared_memory()
        assert psutil.Process(server.process.pid).num_fds() < 100


def test_connections_to_the_metrics_port(start):
    with start() as server:
        with contextlib.ExitStack() as held:
            for _ in range(256):
                held.enter_context(connect(server.metrics))
            reply = http_request(server.metrics, "/metrics")
            assert reply.status == 503 and "already has 256 connections" in reply.json["error"]
            assert server.request("/v2/models/m").status == 200
        wait_until(lambda: connections(server) == 0)
        assert http_request(server.metrics, "/metrics").status == 200


def test_a_body_waits_while_it_might_inflate_past_what_is_left(despina_bin, wire_repository, notes):
    flags = ["--model-control-mode=explicit", "--load-model=echo", "--load-model=gate"]
    with (
        serve_python(despina_bin, wire_repository, *flags, "--http-max-input-size=4GiB") as server,
        ThreadPoolExecutor() as pool,
    ):

        def post(model, x, padding=0):
            text = json.dumps({"inputs": [json_input("x", x)]}).encode().ljust(padding)
            body, headers = gzip.compress(text, compresslevel=0), {"Content-Encoding": "gzip"}
            return pool.submit(server.request, f"/v2/models/{model}/infer", body, headers)

        holding = post("gate", np.int64([notes.key]))
        notes.wait_for("gate", "begun")
        assert post("echo", np.float32([[1]])).result(PATIENCE).status == 200
        # Deflate could pack more than the whole budget into this size.
        large = post("echo", np.float32([[1]]), padding=3 << 20)
        has_waited = bool(wait([large], timeout=1).not_done)
        notes.open_gate()
        assert [call.result(PATIENCE).status for call in [holding, large]] == [200, 200]
        assert has_waited


def test_only_inference_and_loads_may_be_large(server):
    for path in ["logging", "trace/setting", "repository/index", "repository/models/m/unload"]:
        reply = server.request(f"/v2/{path}", b"{}".ljust((1 << 20) + 1))
        assert reply.status == 400 and "over 1048576 bytes" in reply.json["error"]
    # Each of these would take 24 bytes once decoded.
    message = service_pb2.TraceSettingRequest(settings={"trace_level": {"value": [""] * 600_000}})
    with server.stub() as stub:
        for compression in [None, grpc.Compression.Gzip]:
            with pytest.raises(grpc.RpcError, match=r"RESOURCE_EXHAUSTED[\s\S]*1048576"):
                stub.TraceSetting(message, compression=compression)


@PROTOCOLS
def test_the_files_of_a_load_count_against_the_limit_on_size(start, protocol):
    flags = ["--model-control-mode=explicit", f"--{protocol}-max-input-size=8MiB"]
    files = {"file:1/model.onnx": model_bytes(ECHO)}
    with start(*flags) as server, server.client(protocol) as client:
        client.load_model("sent", config="{}", files=files | {"file:1/more": bytes(5 << 20)})
        with refused(protocol, 400, f"--{protocol}-max-input-size", "RESOURCE_EXHAUSTED"):
            client.load_model("sent", config="{}", files=files | {"file:1/more": bytes(9 << 20)})
        assert client.is_model_ready("sent")


@pytest.mark.parametrize("is_streamed", [False, True])
def test_large_grpc_messages_are_converted_off_the_network_threads(start, is_streamed):
    """Probes would wait behind them."""
    flags = ["--http-thread-count=1", "--grpc-infer-response-compression-level=low"]
    x = np.ones((1, 4 << 20), np.float32)
    with (
        start(*flags) as server,
        grpc.insecure_channel(server.grpc, [("grpc.max_receive_message_length", -1)]) as channel,
    ):
        process = psutil.Process(server.process.pid)
        names = {t.id: Path(f"/proc/{process.pid}/task/{t.id}/comm") for t in process.threads()}
        network = [id for id, name in names.items() if "network" in name.read_text()]
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        requests, options = [request("m", x * n) for n in range(3)], {"timeout": PATIENCE}
        options["compression"] = grpc.Compression.Gzip
        if is_streamed:
            replies = [r.infer_response for r in stub.ModelStreamInfer(iter(requests), **options)]
        else:
            replies = [stub.ModelInfer(message, **options) for message in requests]
        times = {thread.id: thread.user_time + thread.system_time for thread in process.threads()}
    assert [r.raw_output_contents for r in replies] == [r.raw_input_contents for r in requests]
    assert network and sum(times[id] for id in network) < sum(times.values()) / 10
