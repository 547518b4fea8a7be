"""Clients that stall or trickle are given up. Those that are slow, idle or waiting are not."""

import contextlib
import http.client
import json
import select
import time

import numpy as np
import pytest
from python_models import serve_python
from raw_clients import DATA, END_STREAM, GOAWAY, Http2, connect, connections
from serving_harness import ECHO, PATIENCE, add_model, json_input, serve, wait_until
from wire_models import framed, request

TIMEOUT = 2
X = np.float32([[1, 2]])
BODY = json.dumps({"inputs": [json_input("x", X)]}).encode()
HEAD = b"POST /v2/models/echo/infer HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(BODY)
CHUNKED = b"POST /v2/models/echo/infer HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
MESSAGE = framed(request("echo", X))
# What a client sends before it stalls, and the statuses that it gets before the server hangs up.
STALLS = [
    (b"", []),
    (HEAD[:20], []),
    (HEAD, [408]),
    (HEAD + BODY[:9], [408]),
    (CHUNKED + b"1\r\n{\r\n", [408]),
]


@pytest.fixture(scope="module")
def impatient(despina_bin, wire_repository):
    flags = ["--model-control-mode=explicit", "--load-model=echo", "--load-model=gate"]
    with serve_python(despina_bin, wire_repository, *flags, f"--stall-timeout-secs={TIMEOUT}") as s:
        yield s


@pytest.fixture
def held():
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


def head_for(length):
    return HEAD.replace(b": %d" % len(BODY), b": %d" % length)


def status(connection):
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        reply.read()
        return reply.status


def last_statuses(connection):
    with connection.makefile("rb") as incoming:
        return [int(reply[:3]) for reply in incoming.read().split(b"HTTP/1.1 ")[1:]]


def stall_over_http(server, held):
    """Each way, on a fresh connection and on a used one."""
    stalled = []
    for sent, statuses in STALLS:
        for is_used in [False, True] if sent else [False]:
            connection = held(connect(server.http))
            if is_used:
                connection.sendall(b"GET /v2 HTTP/1.1\r\n\r\n")
                assert status(connection) == 200
            connection.sendall(sent)
            stalled.append((connection, statuses))
    return stalled


def test_stalled_connections_are_closed(impatient, held):
    silent = [held(connect(door)) for door in [impatient.grpc, impatient.metrics]]
    greeted = held(Http2(impatient.grpc))
    for connection, statuses in stall_over_http(impatient, held):
        assert last_statuses(connection) == statuses
    assert [last_statuses(connection) for connection in silent] == [[], []]
    assert GOAWAY in [kind for kind, _, _ in greeted.frames()]


def test_a_stalled_grpc_call_fails_alone(impatient):
    stalls = [("ModelInfer", b""), ("ModelInfer", MESSAGE[:9]), ("ModelStreamInfer", MESSAGE[:9])]
    with Http2(impatient.grpc) as client:
        client.call(1, "ModelStreamInfer")
        for stream, (method, sent) in zip([3, 5, 7], stalls, strict=True):
            client.call(stream, method)
            client.send(DATA, 0, stream, sent)
        assert [client.reply() for _ in stalls] == [b""] * 3
        client.send(DATA, END_STREAM, 1, MESSAGE)
        assert client.reply().endswith(X.tobytes())


def test_slow_idle_and_waiting_clients_are_kept(impatient, held, notes):
    slow, idle, turned_away, waiting = (held(connect(impatient.http)) for _ in range(4))
    idle.sendall(HEAD + BODY)
    turned_away.sendall(HEAD.replace(b"infer", b"other"))
    assert (status(idle), status(turned_away)) == (200, 404)
    turned_away.sendall(BODY)
    gated = json.dumps({"x": notes.key}).encode()
    head = b"POST /v2/models/gate/generate HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(gated)
    waiting.sendall(head + gated)
    padded = head_for(20_000) + BODY.ljust(20_000)
    for start in range(0, len(padded), 200):
        slow.sendall(padded[start : start + 200])
        time.sleep(2 * TIMEOUT / 100)
    notes.open_gate()
    for connection in [slow, waiting]:
        assert status(connection) == 200
    for connection in [slow, idle, turned_away, waiting]:
        connection.sendall(HEAD + BODY)
        assert status(connection) == 200


def test_stalled_connections_do_not_delay_a_stop(despina_bin, tmp_path, held):
    add_model(tmp_path, "echo", ECHO)
    flags = ["--model-repository", tmp_path, "--stall-timeout-secs=0", "--exit-timeout-secs=600"]
    with serve(despina_bin, *flags) as server:
        stall_over_http(server, held)
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize(("start", "statuses"), [(HEAD[:-2] + b"X: ", []), (head_for(9999), [408])])
def test_a_trickle_is_a_stall(impatient, held, start, statuses):
    connection, deadline = held(connect(impatient.http)), time.monotonic() + PATIENCE
    connection.sendall(start)
    while not select.select([connection], [], [], TIMEOUT / 10)[0]:
        assert time.monotonic() < deadline
        connection.sendall(b"1")
    with contextlib.suppress(ConnectionResetError):  # Its last byte may have crossed the goodbye.
        assert last_statuses(connection) == statuses


def test_a_client_that_reads_no_reply_is_dropped(despina_bin, tmp_path, held):
    ones = "g (int64[1] x) => (float[N] y) { y = ConstantOfShape(x) }"
    add_model(tmp_path, "ones", ones)
    with serve(despina_bin, "--model-repository", tmp_path, "--stall-timeout-secs=1") as server:
        x = np.int64([16 << 20])
        head = "POST /v2/models/ones/infer HTTP/1.1\r\nInference-Header-Content-Length: 0\r\n"
        held(connect(server.http)).sendall(
            f"{head}Content-Length: 8\r\n\r\n".encode() + x.tobytes()
        )
        # Its socket has room for this reply, but HTTP/2's window has not.
        client = held(Http2(server.grpc))
        client.call(1)
        client.send(DATA, END_STREAM, 1, framed(request("ones", np.int64([30_000]))))
        wait_until(lambda: server.metric("request_success", "ones") == 2)
        wait_until(lambda: connections(server) == 0)


def test_an_idle_connection_is_closed_in_the_end(despina_bin, tmp_path, held):
    flags = ["--idle-timeout-secs=1", "--stall-timeout-secs=1"]
    with serve(despina_bin, add_model(tmp_path, "echo", ECHO), *flags) as server:
        # This one never answers the goodbye.
        silent = held(Http2(server.grpc))
        silent.call(1, "ServerLive")
        silent.send(DATA, END_STREAM, 1, bytes(5))
        assert silent.reply()
        connection = held(connect(server.http))
        connection.sendall(b"GET /v2 HTTP/1.1\r\n\r\n")
        assert last_statuses(connection) == [200]
        wait_until(lambda: connections(server) == 0)
