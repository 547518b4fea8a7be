"""What a server does with more work, or larger work, than it has time or memory for."""

import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from graphs import Graph
from monitoring_tools import FEEDS, Scrape, add_chain, add_config, add_identity
from python_models import serve_python, stream
from raw_clients import connect
from serving_harness import ECHO, PATIENCE, add_model, json_input, serve, wait_until
from tritonclient.grpc import service_pb2
from wire_models import PROTOCOLS, refused, request

MIB = 1 << 20
BODY = {"inputs": [json_input("INPUT0", FEEDS["INPUT0"])]}
# Its work memory holds a square of x's length.
SQUARE = """g (float[N,1] x) => (float[1,1] y) {
    turned = Transpose(x)
    square = MatMul(x, turned)
    y = ReduceMax(square)
}"""


def held(server):
    return Scrape(server).value("despina_memory_held_bytes")


def add_weights(repository, name, mebibytes):
    g = Graph()
    table = np.arange(mebibytes * MIB // 4, dtype=np.float32)
    add_config(repository, name, 'backend: "onnxruntime"')
    model = g.model(g.Gather(table, g.input(np.int64([0]))))
    (repository / name / "1/model.onnx").write_bytes(model.SerializeToString())


@pytest.mark.parametrize(("limit", "is_shed"), [(1, True), (0, False)])
def test_a_request_that_would_wait_too_long_is_refused(despina_bin, tmp_path, limit, is_shed):
    add_identity(tmp_path, "m", delay_ms=200)
    flags = ["--model-repository", tmp_path, f"--max-queue-time-ms={limit}"]
    with serve(despina_bin, *flags) as server, ThreadPoolExecutor(8) as pool:

        def ask(_=None):
            return server.request("/v2/models/m/infer", BODY)

        assert ask().status == 200
        refusals = [reply for reply in pool.map(ask, range(8)) if reply.status != 200]
        assert bool(refusals) == is_shed and len(refusals) < 8
        assert all(r.status == 503 and "overloaded" in r.json["error"] for r in refusals)
        assert server.metric("request_failure", "m", "REJECTED") == len(refusals)
        assert ask().status == 200


def test_a_large_body_is_not_read_while_its_queue_is_full(despina_bin, wire_repository, notes):
    flags = ["--model-control-mode=explicit", "--load-model=gate", "--max-queued-requests=1"]
    with serve_python(despina_bin, wire_repository, *flags) as server, ThreadPoolExecutor() as pool:
        calls = [pool.submit(server.infer, "http", "gate", {"x": np.int64([notes.key])})]
        notes.wait_for("gate", "begun")
        calls.append(pool.submit(server.infer, "http", "gate", {"x": np.int64([notes.key])}))
        wait_until(lambda: server.metric("pending_request_count", "gate") == 1)
        with connect(server.http) as connection:
            connection.sendall(
                b"POST /v2/models/gate/infer HTTP/1.1\r\nContent-Length: 9999\r\n\r\n"
            )
            start = connection.recv(12)
        notes.open_gate()
        assert start == b"HTTP/1.1 503"
        assert [call.result()["y"] for call in calls] == [notes.key] * 2
        assert server.metric("request_failure", "gate", "REJECTED") == 1


def test_models_share_the_budget_and_an_unload_frees_it(despina_bin, tmp_path):
    for name, mebibytes in [("a", 12), ("b", 12), ("huge", 21)]:
        add_weights(tmp_path, name, mebibytes)
    flags = ["--model-control-mode=explicit", "--load-model=a", "--memory-budget=20MiB"]
    with (
        serve(despina_bin, "--model-repository", tmp_path, *flags) as s,
        s.client("http") as client,
    ):
        assert 12 * MIB <= held(s) < 13 * MIB
        for name, cause in [("b", "there is no room"), ("huge", "more than the memory budget")]:
            with refused("http", 400, cause):
                client.load_model(name)
        assert s.infer("grpc", "a", {"x0": np.int64([7])}).popitem()[1] == 7
        assert Scrape(s).value("despina_model_load_failed", model="b") == 1
        client.unload_model("a")
        wait_until(lambda: held(s) == 0)
        client.load_model("b")
        assert Scrape(s).value("despina_model_load_failed", model="b") == 0


def test_a_poll_tries_again_once_there_is_room(despina_bin, tmp_path):
    add_weights(tmp_path / "models", "a", 12)
    add_weights(tmp_path, "b", 12)
    flags = ["--model-control-mode=poll", "--repository-poll-secs=1", "--memory-budget=20MiB"]
    with serve(despina_bin, "--model-repository", tmp_path / "models", *flags) as server:
        (tmp_path / "b").rename(tmp_path / "models/b")
        wait_until(lambda: "there is no room" in server.log)
        (tmp_path / "models/a").rename(tmp_path / "a")
        wait_until(lambda: server.request("/v2/models/b/ready").status == 200)


def test_one_models_idle_memory_goes_to_another(despina_bin, tmp_path):
    for name in "ab":
        add_model(tmp_path, name, SQUARE)
    with serve(despina_bin, "--model-repository", tmp_path, "--memory-budget=24MiB") as server:
        for name in "aba":
            assert server.infer("grpc", name, {"x": np.full((2048, 1), 3, np.float32)})["y"] == 9
            assert 16 * MIB <= held(server) <= 24 * MIB
        with refused("grpc", 400, "more than the memory budget"):
            server.infer("grpc", "a", {"x": np.ones((4096, 1), np.float32)})


@PROTOCOLS
def test_requests_get_half_of_the_budget(despina_bin, wire_repository, notes, protocol):
    flags = ["--model-control-mode=explicit", "--load-model=gate", "--memory-budget=16MiB"]
    feeds = {"x": np.full(MIB // 8, notes.key)}
    with (
        serve_python(despina_bin, wire_repository, *flags) as server,
        ThreadPoolExecutor(10) as pool,
    ):
        calls = []
        try:
            while not any(call.done() for call in calls):
                assert len(calls) < 9
                calls.append(pool.submit(server.infer, protocol, "gate", feeds))
                notes.wait_for("gate", "begun")
                waiting = len(calls) - 1
                wait_until(
                    lambda waiting=waiting: (
                        calls[-1].done()
                        or server.metric("pending_request_count", "gate") == waiting
                    )
                )
        finally:
            notes.open_gate()
        with refused(protocol, 503, "there is no room"):
            calls.pop().result()
        assert len(calls) >= 5
        assert all(np.array_equal(call.result()["y"], feeds["x"]) for call in calls)
        wait_until(lambda: held(server) == 0)
        assert Scrape(server).value("despina_memory_refusals") == 1


def test_what_a_small_request_would_grow_into_counts(despina_bin, tmp_path):
    add_model(tmp_path, "m", ECHO.replace("float", "int64"))
    x, cause = np.zeros((1, MIB), np.int64), "the memory budget"
    typed = service_pb2.ModelInferRequest(model_name="m")
    typed.inputs.add(name="x", datatype="INT64", shape=x.shape).contents.int64_contents[:] = x[0]
    text = json.dumps({"inputs": [json_input("x", x)]}, separators=",:").encode()
    packed = gzip.compress(b" " * 20 * MIB), {"Content-Encoding": "gzip"}
    with serve(despina_bin, "--model-repository", tmp_path, "--memory-budget=12MiB") as server:
        # Only where the size is known ahead can the server tell that it will never fit.
        for status, body, headers in [(400, text, {}), (503, *packed)]:
            reply = server.request("/v2/models/m/infer", body, headers)
            assert reply.status == status and cause in reply.json["error"]
        with server.stub() as stub:
            for message, compression in [(typed, None), (request("m", x), grpc.Compression.Gzip)]:
                with pytest.raises(grpc.RpcError, match=cause):
                    stub.ModelInfer(message, PATIENCE, compression=compression)
        wait_until(lambda: held(server) == 0)


def test_a_stream_counts_for_its_buffers_and_waits_for_room(despina_bin, tmp_path):
    add_model(tmp_path, "m", ECHO)
    x = np.ones((1, MIB // 4), np.float32)
    with (
        serve(despina_bin, "--model-repository", tmp_path, "--memory-budget=16MiB") as server,
        stream(server) as calls,
    ):
        with connect(server.http) as hog:
            head = f"POST /v2/models/m/infer HTTP/1.1\r\nContent-Length: {8 * MIB}\r\n\r\n"
            hog.sendall(head.encode() + bytes(7 * MIB + MIB // 2))
            wait_until(lambda: held(server) > 7.4 * MIB)
            calls.send("m", x)
            wait_until(lambda: Scrape(server).value("despina_memory_refusals") > 0)
        assert np.array_equal(calls.receive().as_numpy("y"), x)
        wait_until(lambda: 2 * MIB <= held(server) < 2.1 * MIB)


def test_an_ensemble_is_refused_before_its_first_step(despina_bin, tmp_path):
    add_identity(tmp_path, "quick")
    add_identity(tmp_path, "slow", delay_ms=1000)
    add_chain(tmp_path, "chain", "quick", "slow")
    with (
        serve(despina_bin, "--model-repository", tmp_path, "--max-queue-time-ms=1") as server,
        ThreadPoolExecutor() as pool,
    ):

        def keep_busy():
            while not is_over.is_set():
                server.request("/v2/models/slow/infer", BODY)

        def is_refused_unrun():
            before = server.metric("request_success", "quick")
            status = server.request("/v2/models/chain/infer", BODY).status
            return (status, server.metric("request_success", "quick")) == (503, before)

        is_over = threading.Event()
        clients = [pool.submit(keep_busy) for _ in range(2)]
        try:
            wait_until(lambda: server.metric("request_success", "slow") > 0)
            # The queue is empty for a moment between two runs.
            wait_until(is_refused_unrun)
        finally:
            is_over.set()
        assert [client.result() for client in clients] == [None] * 2
