"""Python models that call each other: a call that could never run fails, and no other."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from python_models import add_python_model, serve_python, tensors
from serving_harness import wait_until
from tritonclient.utils import InferenceServerException

# x names the models that are still to be called, and y those that were. After "meet", a model
# waits until another has met it.
RELAY = """
    def initialize(self, args):
        self.name = args["model_name"]

    def run(self, request):
        route = x_of(request)
        if route[:1].tolist() == [b"meet"]:
            note("here").touch()
            wait_for(lambda: len(list(note(".").parent.glob("*/here"))) == 2)
            route = route[1:]
        if not route.size:
            return answer([self.name])
        response = call(route[0].decode(), route[1:]).exec()
        return response if response.has_error() else answer([self.name, *y_of(response)])
"""
AWAITING = """
    async def execute(self, requests):
        route = x_of(requests[0])
        return [await call(route[0].decode(), route[1:]).async_exec()]
"""
# Leaves a request with an empty route to a thread, which answers once the model has called on.
DEFERRING = """
    def execute(self, requests):
        route, sender = x_of(requests[0]), requests[0].get_response_sender()
        if route.size:
            pending = call(route[0].decode(), route[1:])
            return [pending.exec()]

        def finish():
            wait_for(note("go").exists)
            sender.send(answer(["deferring"]), FINAL)

        threading.Thread(target=finish).start()
        note("taken").touch()
"""
TEXT = tensors("STRING", "STRING")
THROUGH_A = """ensemble_scheduling { step { model_name: "a" model_version: -1
    input_map { key: "x" value: "x" } output_map { key: "y" value: "y" } } }"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("cycles")
    for name, count in {"a": 1, "b": 1, "pair": 2}.items():
        add_python_model(root, name, RELAY, f"instance_group {{ count: {count} }} {TEXT}")
    add_python_model(root, "awaiting", AWAITING, TEXT)
    add_python_model(root, "deferring", DEFERRING, TEXT)
    (root / "wrapped_a").mkdir()
    (root / "wrapped_a" / "config.pbtxt").write_text(f'platform: "ensemble" {TEXT} {THROUGH_A}')
    return root


@pytest.fixture(scope="module")
def server(despina_bin, repository):
    with serve_python(despina_bin, repository) as running:
        yield running


def follow(server, route):
    first, *rest = route.split()
    y = server.infer("grpc", first, {"x": np.array(rest, dtype=object)})["y"]
    return b" ".join(y).decode()


@pytest.mark.parametrize(
    "route",
    [
        "a a",
        "a b a",
        "a pair a",
        "pair pair pair",
        "pair a pair b pair",
        "a wrapped_a",
        "wrapped_a b wrapped_a",
        "awaiting a awaiting b",
    ],
)
def test_a_call_that_no_instance_could_run_fails(server, route):
    with pytest.raises(InferenceServerException, match="UNAVAILABLE.*has no instance left"):
        follow(server, route)
    assert follow(server, "pair a b pair") == "pair a b pair"


def test_calls_that_only_queue_are_all_answered(server):
    routes = ["a b", "pair a b", "pair b", "a", "wrapped_a b"] * 40
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda route: follow(server, route), routes))
    assert found == [route.replace("wrapped_", "") for route in routes]


def test_of_two_requests_that_wait_for_each_other_one_fails(server):
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(follow, server, route) for route in ["a meet b", "b meet a"]]
    (error,) = filter(None, (call.exception() for call in calls))
    assert "has no instance left" in str(error)


def test_a_call_that_a_thread_answers_is_no_part_of_a_cycle(server, repository):
    with ThreadPoolExecutor() as pool:
        first = pool.submit(follow, server, "a deferring")
        wait_until((repository / "deferring" / "taken").exists)
        second = pool.submit(follow, server, "deferring a")
        wait_until(lambda: second.done() or server.metric("pending_request_count", "a") == 1)
        (repository / "deferring" / "go").touch()
        assert [first.result(), second.result()] == ["a deferring", "a"]
