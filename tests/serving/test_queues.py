"""Instances, priorities, queue policies, cancellation and the rate limiter."""

import queue
from functools import partial

import pytest
import tritonclient.grpc
from scheduling_tools import FOREVER, Probe, arrays, calling, error_of, item
from serving_harness import PATIENCE, refusal, wait_until


@pytest.fixture
def start(despina_bin, tmp_path):
    return lambda *flags: calling(despina_bin, tmp_path, *flags)


def dynamic(settings, max_batch_size=1):
    return f"max_batch_size: {max_batch_size} dynamic_batching {{ {settings} }}"


def finish(probe, calls):
    probe.release()
    for call in calls:
        arrays(call)
    return probe.batches


def test_the_count_of_instances_limits_what_runs_at_once(start, tmp_path):
    groups = "instance_group [{ count: 2 }, { kind: KIND_GPU }]"
    probe = Probe(tmp_path, "m", f"max_batch_size: 4 {groups}")
    with start() as caller:
        calls = [probe.occupy(caller, value) for value in [-1, -2, -3]]
        calls += [caller.queue("m", item(value)) for value in [4, 5]]
        assert len(probe.batches) == 3
        probe.release(-2)
        arrays(calls[-1])
        probe.release(-3)
        # Without dynamic_batching, nothing is joined.
        assert finish(probe, calls) == [[-1], [-2], [-3], [4], [5]]


def test_the_largest_preferred_size_runs_first(start, tmp_path):
    probe = Probe(tmp_path, "m", dynamic("preferred_batch_size: [2, 4]", 8))
    with start() as caller:
        calls = [probe.occupy(caller)] + [caller.queue("m", item(n)) for n in range(7)]
        assert finish(probe, calls) == [[-1], [0, 1, 2, 3], [4, 5], [6]]


def test_a_batch_never_passes_its_limit(start, tmp_path):
    probe = Probe(tmp_path, "m", dynamic("", 4))
    with start() as caller:
        calls = [probe.occupy(caller)]
        calls += [caller.queue("m", item(n, rows)) for n, rows in enumerate([3, 2, 2, 4])]
        assert finish(probe, calls) == [[-1], [0], [1, 2], [3]]


def test_priorities_are_strict_and_first_come_first_served_within_each(start, tmp_path):
    probe = Probe(tmp_path, "m", dynamic("priority_levels: 3 default_priority_level: 2"))
    with start() as caller:
        calls = [probe.occupy(caller)]
        priorities = [3, 0, 1, 99, 2, 1]
        calls += [caller.queue("m", item(n), priority=level) for n, level in enumerate(priorities)]
        assert finish(probe, calls) == [[-1], [2], [5], [1], [3], [4], [0]]


def test_a_full_queue_refuses_at_once_and_each_level_has_its_own(start, tmp_path):
    policies = """priority_levels: 2 default_priority_level: 2
        default_queue_policy { max_queue_size: 1 }
        priority_queue_policy { key: 1 value { max_queue_size: 2 } }"""
    probe = Probe(tmp_path, "m", dynamic(policies))
    with start() as caller:
        calls = [probe.occupy(caller), caller.queue("m", item(0))]
        calls += [caller.queue("m", item(n), priority=1) for n in [1, 2]]
        for priority in [1, 2]:
            refused = error_of(caller.send("m", item(9), priority=priority))
            assert refused.startswith("UNAVAILABLE: Exceeds maximum queue size")
        assert caller.server.metric("request_failure", "m", "REJECTED") == 2
        assert finish(probe, calls) == [[-1], [1], [2], [0]]


def test_a_queue_with_no_policy_is_bounded_too(start, tmp_path):
    probe = Probe(tmp_path, "m", "max_batch_size: 1")
    with start("--max-queued-requests=2") as caller:
        calls = [probe.occupy(caller)] + [caller.queue("m", item(n)) for n in [0, 1]]
        assert "UNAVAILABLE: the model's queue is full" in error_of(caller.send("m", item(2)))
        assert finish(probe, calls) == [[-1], [0], [1]]


def test_a_timeout_is_reported_while_the_instance_is_still_busy(start, tmp_path):
    """triton-inference-server/server#7512"""
    policy = "default_queue_policy { default_timeout_microseconds: 200000 }"
    probe = Probe(tmp_path, "m", dynamic(policy))
    with start() as caller:
        busy = probe.occupy(caller)
        # A request may not lengthen the timeout.
        late = caller.send("m", item(0), timeout=FOREVER)
        assert error_of(late).startswith("UNAVAILABLE: Request timeout expired")
        assert finish(probe, [busy]) == [[-1]]


def test_a_request_sets_its_own_timeout_only_where_that_is_allowed(start, tmp_path):
    policies = """priority_levels: 2 default_priority_level: 1
        priority_queue_policy { key: 2 value { allow_timeout_override: true } }"""
    probe = Probe(tmp_path, "m", dynamic(policies))
    with start() as caller:
        calls = [probe.occupy(caller), caller.queue("m", item(0), timeout=1)]
        assert "timeout expired" in error_of(caller.send("m", item(1), timeout=5000, priority=2))
        assert finish(probe, calls) == [[-1], [0]]


def test_a_delayed_request_runs_after_the_timely_ones(start, tmp_path):
    policies = """priority_levels: 2 default_priority_level: 1
        default_queue_policy { timeout_action: DELAY allow_timeout_override: true }
        priority_queue_policy { key: 2 value { allow_timeout_override: true } }"""
    probe = Probe(tmp_path, "m", dynamic(policies))
    with start() as caller:
        calls = [probe.occupy(caller), caller.queue("m", item(0), timeout=1)]
        calls.append(caller.queue("m", item(1)))
        # Once a later timeout has been seen to, so has the first.
        error_of(caller.send("m", item(2), timeout=1, priority=2))
        assert finish(probe, calls) == [[-1], [1], [0]]


def test_a_cancelled_request_does_not_run(start, tmp_path):
    probe = Probe(tmp_path, "m", dynamic("default_queue_policy { max_queue_size: 2 }", 4))
    with start() as caller:
        calls = [probe.occupy(caller), caller.queue("m", item(0))]
        caller.queue("m", item(1)).cancel()
        # The queue is full until the cancellation has arrived.
        cancelled = partial(caller.server.metric, "request_failure", "m", "CANCELED")
        while cancelled() == 0:
            call = caller.send("m", item(2))
            wait_until(lambda call=call: call.done() or cancelled() == 1)
        calls.append(call)
        assert finish(probe, calls) == [[-1], [0, 2]]


@pytest.mark.parametrize(("preserve", "order"), [("true", [-1, 2]), ("false", [2, -1])])
def test_preserve_ordering(start, tmp_path, preserve, order):
    config = dynamic(f"preserve_ordering: {preserve}") + " instance_group { count: 2 }"
    probe, answers = Probe(tmp_path, "m", config), queue.Queue()
    with start() as caller, caller.server.client("grpc") as client:
        client.start_stream(lambda result, error: answers.put(error or result.as_numpy("y").item()))
        for value in [-1, 2]:
            x = tritonclient.grpc.InferInput("x", [1, 1], "INT32")
            client.async_stream_infer("m", [x.set_data_from_numpy(item(value)["x"])])
        wait_until(lambda: caller.server.metric("request_success", "m") == 1)
        wait_until(lambda: preserve == "true" or not answers.empty())
        probe.release()
        assert [answers.get(timeout=PATIENCE) for _ in order] == order


def needing(count):
    resources = f'resources {{ name: "memory" count: {count} }}'
    return f"max_batch_size: 1 instance_group {{ rate_limiter {{ {resources} }} }}"


def test_models_that_share_a_resource_take_turns(start, tmp_path):
    a, b = Probe(tmp_path, "a", needing(3)), Probe(tmp_path, "b", needing(2))
    free = Probe(tmp_path, "free", "max_batch_size: 1")
    with start("--rate-limit=execution_count") as caller:
        calls = [a.occupy(caller), caller.send("b", item(1))]
        for n in range(20):
            caller.infer("free", item(n))
        assert (len(free.batches), b.batches) == (20, [])
        finish(a, calls)
        assert b.batches == [[1]]


@pytest.mark.parametrize(
    "flags", [[], ["--rate-limit=execution_count", "--rate-limit-resource=memory:5"]]
)
def test_with_enough_of_a_resource_or_no_limiter_models_overlap(start, tmp_path, flags):
    a, _ = Probe(tmp_path, "a", needing(3)), Probe(tmp_path, "b", needing(2))
    with start(*flags) as caller:
        busy = a.occupy(caller)
        assert caller.infer("b", item(1))["y"].item() == 1
        finish(a, [busy])


def test_a_need_that_can_never_be_met_stops_the_load(despina_bin, tmp_path):
    Probe(tmp_path, "a", needing(3))
    flags = ["--rate-limit=execution_count", "--rate-limit-resource=memory:2"]
    message = refusal(despina_bin, "--model-repository", tmp_path, *flags)
    assert "needs 3 of the resource 'memory', but --rate-limit-resource gives 2" in message
