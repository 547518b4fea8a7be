"""Instances, priorities, queue policies, cancellation and the rate limiter."""

from functools import partial

import pytest
from scheduling_tools import FOREVER, Probe, arrays, calling, error_of, item
from serving_harness import ECHO, add_model, refusal, wait_until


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


def test_no_batch_waits_to_grow_past_the_largest_preferred_size(start, tmp_path):
    settings = f"preferred_batch_size: 4 max_queue_delay_microseconds: {FOREVER}"
    probe = Probe(tmp_path, "m", dynamic(settings, 16))
    with start() as caller:
        caller.infer("m", item(0, rows=5))
        first, second = caller.queue("m", item(1, rows=3)), caller.send("m", item(2, rows=3))
        arrays(first)
        caller.infer("m", item(3))
        arrays(second)
    assert probe.batches == [[0], [1], [2, 3]]


def test_once_the_delay_has_passed_a_batch_takes_all_that_fit(start, tmp_path):
    probe = Probe(
        tmp_path, "m", dynamic("preferred_batch_size: 2 max_queue_delay_microseconds: 1", 5)
    )
    with start() as caller:
        calls = [probe.occupy(caller)] + [caller.queue("m", item(n)) for n in range(6)]
        assert finish(probe, calls) == [[-1], [0, 1, 2, 3, 4], [5]]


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


def test_a_cancelled_request_leaves_its_place_in_the_batch_to_another(start, tmp_path):
    probe = Probe(tmp_path, "m", dynamic("", 2))
    with start() as caller:
        calls = [probe.occupy(caller), caller.queue("m", item(0))]
        caller.queue("m", item(1)).cancel()
        # The connection carries these after the cancellation.
        calls += [caller.queue("m", item(n)) for n in [2, 3]]
        assert finish(probe, calls) == [[-1], [0, 2], [3]]


@pytest.mark.parametrize("preserve", [True, False])
@pytest.mark.parametrize(
    "scheduler", ["dynamic_batching { %s }", "sequence_batching { oldest { %s } }"]
)
def test_preserve_ordering(start, tmp_path, scheduler, preserve):
    """The calls are separate, since a stream keeps its own replies in order."""
    config = scheduler % f"preserve_ordering: {preserve}"
    probe = Probe(tmp_path, "m", f"max_batch_size: 1 instance_group {{ count: 2 }} {config}")
    Probe(tmp_path, "other", "max_batch_size: 1")
    whole = {"sequence_start": True, "sequence_end": True}
    with start() as caller:
        first = probe.occupy(caller, sequence_id=1, **whole)
        second = caller.send("m", item(2), sequence_id=2, **whole)
        wait_until(lambda: caller.server.metric("request_success", "m") == 1)
        # An answer that was not held back arrives before this one.
        caller.infer("other", item(0))
        wait_until(lambda: preserve or second.done())
        assert second.done() != preserve
        assert finish(probe, [first, second]) == [[-1], [2]]


def needing(count, config="max_batch_size: 1"):
    resources = f'resources {{ name: "memory" count: {count} }}'
    return f"{config} instance_group {{ rate_limiter {{ {resources} }} }}"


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


def test_requests_stay_in_their_queue_while_a_resource_is_taken(start, tmp_path):
    policies = """priority_levels: 2 default_priority_level: 2
        default_queue_policy { allow_timeout_override: true }"""
    a, b = Probe(tmp_path, "a", needing(1)), Probe(tmp_path, "b", needing(1, dynamic(policies, 4)))
    c = Probe(tmp_path, "c", needing(1, "max_batch_size: 2 sequence_batching {}"))
    with start("--rate-limit=execution_count") as caller:
        calls = [a.occupy(caller)]
        assert "timeout expired" in error_of(caller.send("b", item(0), timeout=5000))
        calls += [caller.queue("b", item(1)), caller.queue("b", item(2), priority=1)]
        calls += [caller.queue("c", item(n), sequence_id=n, sequence_start=True) for n in [3, 4]]
        finish(a, calls)
        assert (b.batches, c.batches) == ([[2, 1]], [[3, 4]])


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
    add_model(tmp_path, "a", ECHO, needing(3))
    flags = ["--rate-limit=execution_count", "--rate-limit-resource=memory:2"]
    message = refusal(despina_bin, "--model-repository", tmp_path, *flags)
    assert "needs 3 of the resource 'memory', but --rate-limit-resource gives 2" in message
