"""Traces, statistics, threads and re-entry, through `programs/callbacks.cpp`."""

import time

import pytest
from system_tools import needs

pytestmark = needs("c++")
SUCCESSES = 'nv_inference_request_success{model="add_sub",version="2"}'


@pytest.mark.parametrize(
    "scenario",
    ["traces", "providers_keep_their_model", "stops", "exit_timeout", "reentry", "threads"],
)
def test_scenario(run, scenario):
    run("callbacks.cpp", scenario, "add_sub echo")


def test_an_ensemble_traces_its_steps_and_borrows_their_labels(run):
    outcome = run("callbacks.cpp", "ensembles", "pipeline add_sub echo")
    [best] = outcome.header("response").output[0].batch_classes[0].cls
    assert (best.idx, best.value, best.label) == (2, 43, "two")
    for model in outcome.status("status").model_status.values():
        assert model.version_status[1].infer_stats[1].success.count == 2


def test_statistics_are_complete_when_the_callback_runs(run):
    start = time.time()
    outcome = run("callbacks.cpp", "statistics", "add_sub lookup")
    models = outcome.status("in_callback").model_status
    used, unused = (models["add_sub"].version_status[version] for version in [2, 1])
    assert (used.model_execution_count, used.model_inference_count) == (3, 5)
    assert int(start) <= used.last_inference_timestamp_milliseconds / 1000 <= time.time()
    assert {size: stats.success.count for size, stats in used.infer_stats.items()} == {1: 1, 2: 2}
    for stats in used.infer_stats.values():
        assert stats.compute.count == stats.queue.count == stats.success.count
        parts = stats.queue.total_time_ns, stats.compute.total_time_ns
        assert min(parts) > 0 and sum(parts) <= stats.success.total_time_ns
    assert not unused.infer_stats and not unused.last_inference_timestamp_milliseconds
    failed = models["lookup"].version_status[1].infer_stats[1]
    assert (failed.failed.count, failed.success.count) == (1, 0) and failed.failed.total_time_ns

    for label, count in {"before": 0, "after": 3, "idle": 0}.items():
        assert f"{SUCCESSES} {count}\n" in outcome.shown[label].decode()
    assert outcome.shown["off"] == outcome.shown["deleted"] == b""
