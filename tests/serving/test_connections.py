"""Ports and connections: addresses, limits, keepalive, and clients that leave or misbehave."""

import contextlib
import gzip
import http.client
import json
import os
import random
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import psutil
import pytest
from python_models import add_python_model
from raw_clients import DATA, END_STREAM, GOAWAY, PING, Http2, connect, connections
from serving_harness import (
    ECHO,
    FREE_PORTS,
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
from wire_models import PROTOCOLS, SLOW_START, framed, refused, request

X = np.float32([[1, 2]])
BODY = json.dumps({"inputs": [json_input("x", X)]}).encode()
DELAYED = """backend: "identity" instance_group { count: 4 }
    input { name: "x" data_type: TYPE_FP32 dims: [-1, -1] }
    output { name: "y" data_type: TYPE_FP32 dims: [-1, -1] }
    parameters { key: "execute_delay_ms" value { string_value: "2" } }
"""


@pytest.fixture
def start(despina_bin, tmp_path):
    return lambda *flags: serve(despina_bin, add_model(tmp_path, "m", ECHO), *flags)


def answers(server, model="echo"):
    for door in ["http", "grpc"]:
        assert_same(server.infer(door, model, {"x": X}), {"y": X})


def kilobytes(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0])


def test_ipv6(start):
    """triton-inference-server/server#5305: no port could listen on an IPv6 address."""
    with start("--http-address=::1", "--grpc-address=[::1]", "--metrics-address=::1") as server:
        assert all(door.startswith("[::1]:") for door in [server.http, server.grpc, server.metrics])
        assert server.request("/v2/models/model/infer", BODY).json["outputs"][0]["data"] == [1, 2]
        assert_same(server.infer("grpc", "model", {"x": X}), {"y": X})
        assert server.metric("request_success", "model") == 2


@pytest.mark.parametrize("door", ["http", "grpc", "metrics"])
def test_an_address_that_cannot_be_bound_stops_the_start(despina_bin, tmp_path, door):
    """triton-inference-server/server#5305. The address is one that is kept for documentation."""
    message = refusal(despina_bin, add_model(tmp_path, "m", ECHO), f"--{door}-address=2001:db8::1")
    assert "2001:db8::1" in message and f"--{door}-address" in message


@pytest.mark.parametrize("closed", ["http", "grpc", "metrics"])
def test_a_door_can_be_closed(start, closed):
    with start(f"--allow-{closed}=false") as server:
        assert [door for door in ["http", "grpc", "metrics"] if not getattr(server, door)] == [
            closed
        ]
        door = "grpc" if closed == "http" else "http"
        assert_same(server.infer(door, "model", {"x": X}), {"y": X})


@PROTOCOLS
def test_two_servers_can_share_a_port(despina_bin, tmp_path, protocol):
    model, shared = add_model(tmp_path, "m", ECHO), f"--reuse-{protocol}-port=1"
    with serve(despina_bin, model, shared) as first:
        port = getattr(first, protocol).split(":")[1]
        with serve(despina_bin, model, shared, f"--{protocol}-port={port}") as second:
            assert getattr(second, protocol) == getattr(first, protocol)
            first.process.terminate()
            assert first.process.wait(PATIENCE) == 0
            answers(second, "model")


def test_two_doors_cannot_have_one_port(despina_bin, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    ports = [f"--http-port={port}", f"--grpc-port={port}", "--metrics-port=0"]
    assert "--grpc-port" in refusal(despina_bin, add_model(tmp_path, "m", ECHO), *ports)


def test_a_restart_takes_the_port_that_has_just_been_used(despina_bin, tmp_path):
    model = add_model(tmp_path, "m", ECHO)
    with (
        serve(despina_bin, model) as first,
        connect(first.http) as connection,
        connection.makefile("rb") as incoming,
    ):
        # The side that closes first keeps the port in TIME_WAIT.
        connection.sendall(b"GET /v2 HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert incoming.read().startswith(b"HTTP/1.1 200")
    with serve(despina_bin, model, f"--http-port={first.http.split(':')[1]}") as second:
        answers(second, "model")


def test_a_server_that_is_still_loading_listens_on_no_port(despina_bin, tmp_path):
    """A TCP probe would call it ready, and it would take its share of a shared port's clients."""
    folder = add_python_model(tmp_path, "slow", SLOW_START)
    flags = ["--model-repository", tmp_path, "--python", sys.executable, *FREE_PORTS]
    with psutil.Popen([despina_bin, "serve", *flags], stdout=subprocess.PIPE) as process:

        def listening():
            return sum(own.status == psutil.CONN_LISTEN for own in process.connections())

        try:
            wait_until((folder / "begun").exists)
            assert listening() == 0
            (folder / "open").touch()
            assert process.stdout.readline() and listening() == 3
        finally:
            process.kill()


def test_an_idle_connection_is_kept_in_its_networks_memory(server):
    """triton-inference-server/server#6909: an overlay network forgot it after 15 minutes."""
    with connect(server.http) as connection:
        ends = [f":{end[1]:04X}" for end in [connection.getpeername(), connection.getsockname()]]
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    timer = next(row[5] for row in rows if [row[1][-5:], row[2][-5:]] == ends)
    kind, ticks = (int(part, 16) for part in timer.split(":"))
    assert kind == 2 and ticks <= 60 * os.sysconf("SC_CLK_TCK")


@PROTOCOLS
def test_a_connection_past_the_limit_is_told_why_but_may_probe(start, protocol):
    with start("--max-connections=3") as server:
        with contextlib.ExitStack() as held:
            for _ in range(3):
                held.enter_context(connect(getattr(server, protocol)))
            wait_until(lambda: connections(server) == 3)
            with refused(protocol, 503, "already has 3 connections"):
                server.infer(protocol, "model", {"x": X})
            with server.client(protocol) as client:
                assert client.is_server_live() and client.is_server_ready()
        wait_until(lambda: connections(server) == 0)
        answers(server, "model")


def test_one_connection_carries_requests_after_refusals(server):
    with contextlib.closing(
        http.client.HTTPConnection(server.http, timeout=PATIENCE)
    ) as connection:
        connection.connect()
        first = connection.sock
        for path, status in [("absent/infer", 404), ("echo/nothing", 404), ("echo/infer", 200)]:
            connection.request("POST", f"/v2/models/{path}", BODY.ljust(300_000))
            reply = connection.getresponse()
            assert (reply.status, bool(reply.read()), connection.sock) == (status, True, first)


@pytest.mark.parametrize(("chunks", "status"), [(100_000, b"200"), (140_000, b"400")])
def test_a_body_in_very_many_chunks(server, chunks, status):
    body = b"".join(b"1\r\n%c\r\n" % byte for byte in BODY.ljust(chunks)) + b"0\r\n\r\n"
    with connect(server.http) as connection:
        head = b"POST /v2/models/echo/infer HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        connection.sendall(head + body)
        assert connection.recv(12) == b"HTTP/1.1 " + status


def test_a_client_that_asks_before_it_sends(server):
    head = "POST /v2/models/echo/infer HTTP/1.1\r\nExpect: 100-continue"
    with connect(server.http) as connection, connection.makefile("rb") as incoming:
        connection.sendall(f"{head}\r\nContent-Length: {len(BODY)}\r\n\r\n".encode())
        assert incoming.readline() + incoming.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(BODY)
        assert incoming.readline() == b"HTTP/1.1 200 OK\r\n"


@pytest.mark.parametrize(
    "head",
    [
        b"\x16\x03\x01 not http",
        b"GET /v2 HTTP/1.1\r\nno colon",
        b"POST /v2/models/echo/infer HTTP/1.1\r\nContent-Length: -1",
        b"POST /v2/models/echo/infer HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2",
        b"POST /v2/models/echo/infer HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + b"f" * 17,
        b"GET /v2 HTTP/1.1" + b"\r\na: b" * 500,
        b"OPTIONS * HTTP/1.1",
    ],
    ids=range(7),
)
def test_malformed_http_is_refused(server, head):
    with connect(server.http) as connection:
        connection.sendall(head + b"\r\n\r\n")
        assert connection.recv(10) == b"HTTP/1.1 4"
    answers(server)


def test_grpc_messages_in_pieces_cut_short_or_garbled(server):
    message = framed(request("echo", X))
    with Http2(server.grpc) as client:
        for stream, body in [
            (1, message[:-1]),
            (3, b"\0\0\0\0\2\xff\xff"),
            (5, b"\7" + message[1:]),
        ]:
            client.call(stream)
            client.send(DATA, END_STREAM, stream, body)
            assert client.reply() == b""
        client.call(7)
        for index, byte in enumerate(message, 1):
            client.send(DATA, END_STREAM * (index == len(message)), 7, bytes([byte]))
        reply = service_pb2.ModelInferResponse.FromString(client.reply()[5:])
    assert reply.raw_output_contents == [X.tobytes()]


def test_grpc_replies_are_compressed_only_under_their_flag(server, wire):
    for running, inflate in [(server, None), (wire, gzip.decompress)]:
        with Http2(running.grpc) as client:
            client.call(1, **{"grpc-accept-encoding": "identity,gzip"})
            client.send(DATA, END_STREAM, 1, framed(request("echo", X)))
            data = client.reply()
        assert data[0] == bool(inflate)
        reply = service_pb2.ModelInferResponse.FromString((inflate or bytes)(data[5:]))
        assert reply.raw_output_contents == [X.tobytes()]


def test_the_http_port_takes_http2(server):
    with Http2(server.http) as client:
        client.call(1, **{":path": "/v2/models/echo/infer"})
        client.send(DATA, END_STREAM, 1, BODY)
        body = next(payload for kind, _, payload in client.frames() if kind == DATA)
    assert json.loads(body)["outputs"][0]["data"] == [1, 2]


def test_headers_past_the_limit_over_http2(server):
    with server.stub() as stub:
        stub.ModelInfer(request("echo", X), metadata=[("large", "a" * 60_000)])
        with pytest.raises(grpc.RpcError):
            stub.ModelInfer(request("echo", X), metadata=[("large", "a" * 70_000)])
    answers(server)


def test_deeply_nested_protobuf_is_refused(server):
    unknown_group = b"\x7b"
    with (
        grpc.insecure_channel(server.grpc) as channel,
        pytest.raises(grpc.RpcError, match="recurs"),
    ):
        channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(unknown_group * 1_000_000)
    answers(server)


def test_no_memory_is_set_aside_for_a_size_that_is_only_claimed(start):
    count, claim = 100, 60 << 20
    with start() as server, contextlib.ExitStack() as held:
        answers(server, "model")
        before = kilobytes(server, "VmData")
        client = held.enter_context(Http2(server.grpc))
        for stream in range(1, 2 * count, 2):
            client.call(stream)
            client.send(DATA, 0, stream, struct.pack(">BI", 0, claim) + b"some")
            head = f"POST /v2/models/model/infer HTTP/1.1\r\nContent-Length: {claim}\r\n\r\nsome"
            held.enter_context(connect(server.http)).sendall(head.encode())
        client.call(2 * count + 1)
        client.send(DATA, END_STREAM, 2 * count + 1, framed(request("model", X)))
        assert client.reply()
        answers(server, "model")
        assert (kilobytes(server, "VmData") - before) * 1024 < count * claim / 10


def test_a_deadline_holds_though_the_client_never_cancels(wire, notes):
    with Http2(wire.grpc) as client:
        client.call(1, **{"grpc-timeout": "50m"})
        client.send(DATA, END_STREAM, 1, framed(request("gate", np.int64([notes.key]))))
        assert client.reply() == b""


def test_a_peer_that_answers_no_ping_is_dropped(start):
    flags = ["--grpc-keepalive-time=50", "--grpc-keepalive-timeout=50"]
    with start(*flags) as server, Http2(server.grpc) as client:
        assert PING in [kind for kind, _, _ in client.frames()]


def test_a_connection_is_retired_at_its_age(start):
    flags = ["--grpc-max-connection-age=100", "--grpc-max-connection-age-grace=100"]
    with start(*flags) as server, Http2(server.grpc) as client:
        client.call(1)
        assert GOAWAY in [kind for kind, _, _ in client.frames()]


def test_deadlines_that_race_with_replies(despina_bin, tmp_path):
    """triton-inference-server/server#7368: the server crashed under a storm of cancelled calls."""
    (tmp_path / "m/1").mkdir(parents=True)
    (tmp_path / "m/config.pbtxt").write_text(DELAYED)
    with serve(despina_bin, "--model-repository", tmp_path) as server:
        with server.stub() as stub, ThreadPoolExecutor(8) as pool:

            def call(number):
                x, is_patient = X * number, number % 10 == 0
                timeout = PATIENCE if is_patient else random.Random(number).uniform(0, 0.008)
                future = stub.ModelInfer.future(request("m", x), timeout)
                if number % 10 == 1:
                    future.cancel()
                elif is_patient or future.code() == grpc.StatusCode.OK:
                    assert future.result().raw_output_contents == [x.tobytes()]
                else:
                    assert future.code() == grpc.StatusCode.DEADLINE_EXCEEDED

            list(pool.map(call, range(2000)))
            burst = [stub.ModelInfer.future(request("m", X)) for _ in range(2000)]
            patient = stub.ModelInfer.future(request("m", X))
            for future in burst:
                future.cancel()
            assert patient.result(PATIENCE).raw_output_contents == [X.tobytes()]
        wait_until(lambda: server.metric("pending_request_count", "m") == 0)
        wait_until(lambda: connections(server) == 0)
        # A stop waits for every request, so one that was never let go would fail it.
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


def test_cancellations_hang_ups_and_unloads_together(despina_bin, tmp_path):
    (tmp_path / "m/1").mkdir(parents=True)
    (tmp_path / "m/config.pbtxt").write_text(DELAYED)
    flags = ["--model-repository", tmp_path, "--model-control-mode=explicit", "--load-model=m"]
    with serve(despina_bin, *flags) as server:

        def cancel_a_stream():
            with server.stub() as stub:
                call = stub.ModelStreamInfer(iter([request("m", X)] * 20))
                assert next(call).ByteSize()
                call.cancel()

        def hang_up():
            for route, body in [("infer", BODY), ("generate_stream", b'{"x": 1}')]:
                with connect(server.http) as connection:
                    head = f"POST /v2/models/m/{route} HTTP/1.1\r\nContent-Length: {len(body)}"
                    connection.sendall(f"{head}\r\n\r\n".encode() + body)
                    time.sleep(random.uniform(0, 0.003))

        def reload():
            for action in ["unload", "load"]:
                assert server.request(f"/v2/repository/models/m/{action}", b"").status == 200

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda act: act(), [cancel_a_stream, hang_up, hang_up, reload] * 100))
        reload()
        answers(server, "m")
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


def test_idle_connections_do_not_delay_a_stop(start):
    with start("--exit-timeout-secs=600") as server, contextlib.ExitStack() as held:
        for door in [server.http, server.grpc, server.metrics]:
            held.enter_context(connect(door))
        held.enter_context(connect(server.http)).sendall(b"GET /v2 HT")
        held.enter_context(Http2(server.grpc))
        for protocol in ["http", "grpc"]:
            assert held.enter_context(server.client(protocol)).is_server_live()
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


def test_a_stop_waits_for_a_reply_that_is_still_being_read(start):
    data = np.arange(8 << 20, dtype=np.float32).tobytes()
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 8 << 20]}
    tensor["parameters"] = {"binary_data_size": len(data)}
    head = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
    with start("--exit-timeout-secs=600") as server:
        connection = http.client.HTTPConnection(server.http, timeout=PATIENCE)
        with contextlib.closing(connection), connect(server.http) as idle:
            headers = {"Inference-Header-Content-Length": len(head)}
            connection.request("POST", "/v2/models/model/infer", head + data, headers)
            reply = connection.getresponse()
            server.process.terminate()
            assert idle.recv(1) == b""
            assert reply.read().endswith(data)
        assert server.process.wait(PATIENCE) == 0


def test_the_metrics_port_serves_nothing_else(server):
    assert http_request(server.metrics, "/v2/models/echo/infer", BODY).status == 404
    assert http_request(server.metrics, "/metrics", b"").status == 405
    assert http_request(server.metrics, "/metrics/").status == 200
