"""gRPC's `ModelStreamInfer`."""

import contextlib
import queue

import grpc
import numpy as np
import pytest
from python_models import serve_python
from serving_harness import ECHO, PATIENCE, add_model, serve, wait_until
from tritonclient.grpc import service_pb2, service_pb2_grpc
from wire_models import ENDLESS, inputs, refused, request

ONE = np.float32([[1]])
EMPTY_FINAL = {"triton_enable_empty_final_response": {"bool_param": True}}


def outline(message):
    """The id, the error or the first value if there is either, and the final flag if it is set."""
    reply = message.infer_response
    values = [np.frombuffer(data, np.int64)[0] for data in reply.raw_output_contents]
    flags = [flag.bool_param for flag in reply.parameters.values()]
    return (reply.id, message.error_message or next(iter(values), None), *flags)


def exchange(server, requests, **options):
    with server.stub() as stub:
        return list(stub.ModelStreamInfer(iter(requests), timeout=PATIENCE, **options))


@contextlib.contextmanager
def open_stream(stub):
    """A function that sends a request, and the call, which yields the replies."""
    requests = queue.Queue()
    call = stub.ModelStreamInfer(iter(requests.get, None), timeout=PATIENCE)
    try:
        yield requests.put, call
    finally:
        call.cancel()
        requests.put(None)


def test_through_tritonclient(wire):
    arrivals = queue.Queue()
    with wire.client("grpc") as client:
        client.start_stream(
            lambda result, error: arrivals.put(error or result), headers={"x-a": "b"}
        )
        client.async_stream_infer("echo", inputs("grpc", x=ONE), request_id="first")
        client.async_stream_infer("absent", inputs("grpc", x=ONE))
        client.async_stream_infer("mirror", inputs("grpc", x=np.int64([1])))
        first, error, last = (arrivals.get(timeout=PATIENCE) for _ in range(3))
    assert (first.get_response().id, first.as_numpy("y").tolist()) == ("first", [[1]])
    assert first.get_response().parameters["triton_final_response"].bool_param
    assert "unknown model: 'absent'" in error.message()
    assert b'"x-a": "b"' in last.as_numpy("y")[0]


def test_a_bad_request_gets_a_message_and_the_stream_goes_on(wire):
    bad, good = exchange(wire, [request("echo", np.int64([1]), id="bad"), request("echo", ONE)])
    assert "[request id: bad] input 'x' is INT64" in bad.error_message
    assert bad.infer_response == service_pb2.ModelInferResponse(id="bad")
    assert good.infer_response.raw_output_contents == [ONE.tobytes()]


@pytest.mark.parametrize(
    ("bad", "code"),
    [(request("absent", ONE), "NOT_FOUND"), (request("spread", np.int64([-1])), "INTERNAL")],
    ids=["refused", "failed"],
)
def test_a_client_may_have_an_error_end_the_stream(wire, bad, code):
    with wire.stub() as stub:
        metadata = [("triton_grpc_error", "true")]
        call = stub.ModelStreamInfer(iter([request("echo", ONE), bad]), PATIENCE, metadata)
        with pytest.raises(grpc.RpcError) as caught:
            list(call)
    assert caught.value.code().name == code


@pytest.mark.parametrize(
    ("values", "parameters", "expected"),
    [
        ([4, 5], {}, [(4, False), (5, False)]),
        ([4, 5], EMPTY_FINAL, [(4, False), (5, False), (None, True)]),
        ([], {}, []),
        ([], EMPTY_FINAL, [(None, True)]),
        ([-4, 5], EMPTY_FINAL, [("-4 is negative", False), (5, False), (None, True)]),
    ],
)
def test_decoupled_responses(wire, values, parameters, expected):
    replies = exchange(wire, [request("spread", np.int64(values), id="r", parameters=parameters)])
    assert [outline(reply) for reply in replies] == [("r", *rest) for rest in expected]
    assert all(reply.infer_response.model_name == "spread" for reply in replies)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_decoupled_model_is_refused_without_a_stream(wire, protocol):
    with refused(protocol, 501, "is decoupled"):
        wire.infer(protocol, "spread", {"x": np.int64([1])})


def test_replies_keep_their_requests_order_unless_the_model_is_decoupled(wire, notes):
    with wire.stub() as stub, open_stream(stub) as (send, call):
        send(request("gate", np.int64([notes.key]), id="slow"))
        send(request("echo", ONE, id="quick"))
        send(request("absent", ONE, id="wrong"))
        send(request("spread", np.int64([1]), id="decoupled"))
        assert next(call).infer_response.id == "decoupled"
        notes.open_gate()
        assert [next(call).infer_response.id for _ in range(3)] == ["slow", "quick", "wrong"]


def test_more_requests_than_a_queue_holds_wait_and_are_all_answered(despina_bin, tmp_path):
    waiting = "max_batch_size: 20000 dynamic_batching { max_queue_delay_microseconds: 3600000000 }"
    add_model(tmp_path, "m", ECHO, waiting)
    values = np.arange(10_100, dtype=np.float32).reshape(-1, 1, 1)
    flags = ["--model-repository", tmp_path, "--model-control-mode=explicit", "--load-model=m"]
    with serve(despina_bin, *flags) as server, server.stub() as stub:
        call = stub.ModelStreamInfer(request("m", x) for x in values)
        wait_until(lambda: server.metric("pending_request_count", "m") == 8192)
        with server.client("http") as client:
            client.load_model("m", config="{}")
        found = b"".join(reply.infer_response.raw_output_contents[0] for reply in call)
    assert found == values.tobytes()


def test_cancelling_a_stream_cancels_its_requests(wire, notes):
    """triton-inference-server/server#6576, over gRPC."""
    with wire.stub() as stub, open_stream(stub) as (send, call):
        send(request("gate", np.int64([notes.key])))
        send(request("flood", np.int64([notes.key, 1, ENDLESS])))
        assert outline(next(call)) == ("", 0, False)
        notes.wait_for("gate", "begun")
    notes.wait_for("gate", "ended")
    notes.wait_for("flood", "ended")
    assert len(exchange(wire, [request("flood", np.int64([0, 1, 3]))])) == 3


def test_a_client_that_stops_reading_is_given_up(wire, notes):
    # With the probe on, gRPC would widen its window and take the data in for the client.
    options = [("grpc.http2.bdp_probe", 0), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(wire.grpc, options) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        call = stub.ModelStreamInfer(iter([request("flood", np.int64([notes.key, 1 << 18, 500]))]))
        notes.wait_for("flood", "ended")
        with pytest.raises(grpc.RpcError, match="the client read nothing"):
            list(call)


def test_a_stop_answers_open_requests_and_ends_idle_streams(despina_bin, wire_repository, notes):
    """triton-inference-server/server#6230, on streams."""
    flags = ["--model-control-mode=explicit", "--load-model=gate", "--exit-timeout-secs=600"]
    with (
        serve_python(despina_bin, wire_repository, *flags) as server,
        server.stub() as stub,
        open_stream(stub) as (send, call),
    ):
        send(request("gate", np.int64([notes.key]), id="accepted"))
        notes.wait_for("gate", "begun")
        server.process.terminate()
        wait_until(lambda: server.request("/v2/health/ready").status == 503)
        assert server.request("/v2/health/live").status == 200
        send(request("gate", np.int64([notes.key]), id="late"))
        wait_until(lambda: server.metric("request_failure", "gate", "REJECTED") == 1)
        notes.open_gate()
        assert outline(next(call)) == ("accepted", notes.key, True)
        assert outline(next(call)) == ("late", "the server is shutting down")
        with pytest.raises(grpc.RpcError) as caught:
            next(call)
        assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
        assert server.process.wait(PATIENCE) == 0
