"""`generate` and `generate_stream`."""

import contextlib
import http.client
import json

import pytest
from serving_harness import PATIENCE, wait_until
from wire_models import ENDLESS


def origin(model):
    return {"model_name": model, "model_version": "1"}


def events(reply):
    assert reply.headers["Content-Type"] == "text/event-stream; charset=utf-8"
    *whole, rest = reply.body.decode().split("\n\n")
    assert rest == "" and all(event.startswith("data: ") for event in whole)
    return [json.loads(event.removeprefix("data: ")) for event in whole]


@pytest.mark.parametrize(
    ("model", "body", "outputs"),
    [
        ("text", {"INPUT0": "hi\n\ndata: é"}, {"OUTPUT0": "hi\n\ndata: é"}),
        ("text", {"INPUT0": ["a", "b, c"], "id": "7"}, {"OUTPUT0": ["a", "b, c"], "id": "7"}),
        ("text", {"INPUT0": []}, {"OUTPUT0": []}),
        ("text", {"parameters": {"INPUT0": ["one"]}}, {"OUTPUT0": "one"}),
        ("echo", {"x": 1.5}, {"y": 1.5}),
        ("echo", {"x": [1, float("inf")], "unset": None}, {"y": [1, float("inf")]}),
        ("add_sub", {"a": [[3] * 4] * 2, "b": [1] * 8}, {"sum": [4] * 8, "difference": [2] * 8}),
        ("spread", {"x": 5}, {"y": 5}),
    ],
)
def test_members_become_tensors_and_back(wire, model, body, outputs):
    assert wire.request(f"/v2/models/{model}/generate", body).json == origin(model) | outputs
    reply = wire.request(f"/v2/models/{model}/versions/1/generate_stream", body)
    assert events(reply) == [origin(model) | outputs]


def test_other_members_are_parameters_both_ways(wire):
    body = {"x": 1, "stream": False, "parameters": {"temperature": 0.5, "sequence_id": 9}}
    reply = wire.request("/v2/models/mirror/generate", body, {"X-User": "ann"}).json
    seen = json.loads(reply.pop("y"))
    assert seen["parameters"] == {"stream": False, "temperature": 0.5, "x-user": "ann"}
    assert seen["sequence"] == 9
    assert reply == origin("mirror") | {"flag": True, "count": -3, "text": 'a "b"'}


@pytest.mark.parametrize("route", ["generate", "generate_stream"])
@pytest.mark.parametrize(
    ("model", "body", "status", "cause"),
    [
        ("absent", {}, 404, "unknown model"),
        ("echo", b"", 400, "missing: 'x'"),
        ("echo", b"[1]", 400, "expected a map"),
        ("echo", {"x": "1"}, 400, "input 'x': element 0"),
        ("echo", {"x": {"a": 1}}, 400, "is not a valid FP32"),
        ("echo", {"x": 1, "parameters": 5}, 400, '"parameters" must be an object'),
        ("echo", {"x": 1, "parameters": {"a": {}}}, 400, "'a' must be a number"),
        ("echo", {"z": [1]}, 400, "no input 'z'; its inputs are 'x'"),
        ("text", {"INPUT0": 5}, 400, "is not a valid string"),
        ("add_sub", {"a": [1] * 5}, 400, "5 elements cannot have the shape [-1, 4]"),
    ],
)
def test_a_mistake_is_refused_before_any_event(wire, route, model, body, status, cause):
    reply = wire.request(f"/v2/models/{model}/{route}", body)
    assert reply.status == status
    assert cause in reply.json["error"]


@pytest.mark.parametrize(("values", "count"), [([], "none"), ([1, 2], "several")])
def test_generate_needs_exactly_one_response(wire, values, count):
    reply = wire.request("/v2/models/spread/generate", {"x": values})
    assert reply.status == 400
    assert f"the model gave {count}; use generate_stream" in reply.json["error"]


@pytest.mark.parametrize(
    ("values", "status"), [([], 200), ([*range(200)], 200), ([1, -2, 3], 200), ([-1, 2], 500)]
)
def test_each_response_is_an_event_and_the_first_sets_the_status(wire, values, status):
    reply = wire.request("/v2/models/spread/generate_stream", {"x": values})
    assert reply.status == status
    assert events(reply) == [
        {"error": f"{value} is negative"} if value < 0 else origin("spread") | {"y": value}
        for value in values
    ]


def test_a_client_that_hangs_up_halfway_frees_the_model(wire, notes):
    """triton-inference-server/server#6576: the server crashed."""
    cancelled = wire.metric("request_failure", "flood", "CANCELED")
    with contextlib.closing(http.client.HTTPConnection(wire.http, timeout=PATIENCE)) as connection:
        body = json.dumps({"x": [notes.key, 1, ENDLESS]})
        connection.request("POST", "/v2/models/flood/generate_stream", body)
        with connection.getresponse() as reply:
            assert json.loads(reply.readline().removeprefix(b"data: "))["y"] == 0
    notes.wait_for("flood", "ended")
    wait_until(lambda: wire.metric("request_failure", "flood", "CANCELED") == cancelled + 1)
    assert wire.request("/v2/models/flood/generate", {"x": [0, 2, 1]}).json["y"] == [0, 0]
