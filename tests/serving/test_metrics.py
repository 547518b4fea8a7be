"""The metrics' names, labels and meanings. Triton's are the expected ones."""

import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from monitoring_tools import FEEDS, Scrape, add_chain, add_identity
from serving_harness import refusal, serve, wait_until

PHASES = ["request", "queue", "compute_input", "compute_infer", "compute_output"]
COUNTS = [
    f"nv_inference_{n}" for n in ["request_success", "request_failure", "count", "exec_count"]
]
DURATIONS = [f"nv_inference_{phase}_duration_us" for phase in PHASES]
SUMMARIES = [f"nv_inference_{phase}_summary_us" for phase in PHASES]
HISTOGRAM = "nv_inference_first_response_histogram_ms"
CPU = ["nv_cpu_utilization", "nv_cpu_memory_total_bytes", "nv_cpu_memory_used_bytes"]
CPU += ["process_resident_memory_bytes", "process_cpu_seconds"]
GAUGES = [
    "nv_inference_pending_request_count",
    "nv_model_load_duration_secs",
    "nv_pinned_memory_pool_total_bytes",
    "nv_pinned_memory_pool_used_bytes",
    "despina_model_fallback",
]
OWN = {
    **{f"despina_{name}_seconds": "histogram" for name in ["request", "queue"]},
    **{f"despina_{name}": "counter" for name in ["denials", "memory_refusals"]},
    **{f"despina_memory_{name}_bytes": "gauge" for name in ["budget", "held"]},
    **{f"despina_model_{name}": "gauge" for name in ["ready", "load_failed"]},
    **{
        f"despina_{n}": "gauge"
        for n in ["info", "ready", "uptime_seconds", "repository_poll_failed"]
    },
}
ALL_KINDS = ["--metrics-config=summary_latencies=true", "--metrics-config=histogram_latencies=true"]
POLL = ["--model-control-mode=poll", "--repository-poll-secs=1"]


def buckets(bounds, family=HISTOGRAM):
    return f"""model_metrics {{ metric_control {{ metric_identifier {{ family: "{family}" }}
        histogram_options {{ buckets: {bounds} }} }} }}"""


def test_the_default_families_and_their_labels(server):
    scrape = Scrape(server)
    counters, gauges = [*COUNTS, *DURATIONS, "process_cpu_seconds"], GAUGES + CPU
    kinds = dict.fromkeys(gauges, "gauge") | dict.fromkeys(counters, "counter") | OWN
    assert scrape.kinds == kinds
    assert "_total{" not in scrape.text
    versions = scrape.all("nv_inference_count", model="add_sub")
    assert [s.labels for s in versions] == [{"model": "add_sub", "version": v} for v in "12"]
    failures = scrape.all("nv_inference_request_failure", model="echo")
    assert {s.labels["reason"] for s in failures} == {"OTHER", "BACKEND", "CANCELED", "REJECTED"}
    assert scrape.value("despina_model_fallback", model="echo") == 0
    assert scrape.value("nv_model_load_duration_secs", model="echo") > 0


def test_the_machine(server):
    scrape = Scrape(server)
    total = int(re.search(r"MemTotal: +(\d+) kB", Path("/proc/meminfo").read_text())[1]) * 1024
    assert scrape.value("nv_cpu_memory_total_bytes") == total
    assert 0 < scrape.value("nv_cpu_memory_used_bytes") < total
    assert 0 <= scrape.value("nv_cpu_utilization") <= 1


def test_the_cpus_are_read_anew_after_the_interval_or_not_at_all(despina_bin, tmp_path):
    add_identity(tmp_path, "m")
    with serve(despina_bin, "--model-repository", tmp_path, "--metrics-interval-ms=1.5") as server:
        first = Scrape(server).value("nv_cpu_utilization")
        # The scraping itself keeps a CPU busy.
        wait_until(lambda: Scrape(server).value("nv_cpu_utilization") not in (0, first))
    with serve(despina_bin, "--model-repository", tmp_path, "--allow-cpu-metrics=0") as server:
        assert set(Scrape(server).kinds) == {*OWN, *COUNTS, *DURATIONS, *GAUGES}


def test_without_latency_counters_requests_are_still_counted(despina_bin, tmp_path):
    """triton-inference-server/server#8125"""
    add_identity(tmp_path, "m")
    flags = ["--metrics-config", "counter_latencies=false", ALL_KINDS[0]]
    with serve(despina_bin, "--model-repository", tmp_path, *flags) as server:
        for _ in range(10):
            server.infer("grpc", "m", FEEDS)
        scrape = Scrape(server)
    assert set(scrape.kinds) == {*OWN, *COUNTS, *SUMMARIES, *GAUGES, *CPU}
    for name in ["request_success", "count", "exec_count", "request_summary_us_count"]:
        assert scrape.value(f"nv_inference_{name}") == 10


def test_summaries_agree_with_the_counters(despina_bin, tmp_path):
    add_identity(tmp_path, "m", delay_ms=20)
    name = "nv_inference_compute_infer_summary_us"
    with serve(despina_bin, "--model-repository", tmp_path, *ALL_KINDS) as server:
        idle = Scrape(server).all(name)
        assert [s.labels["quantile"] for s in idle] == ["0.5", "0.9", "0.95", "0.99", "0.999"]
        assert all(math.isnan(sample.value) for sample in idle)
        sums = [0]
        for _ in range(9):
            server.infer("http", "m", FEEDS)
            sums.append(server.metric("compute_infer_duration_us", "m"))
        scrape = Scrape(server)
    for summary, counter in zip(SUMMARIES, DURATIONS, strict=True):
        assert scrape.kinds[summary] == "summary"
        assert scrape.value(f"{summary}_count") == 9
        assert scrape.value(f"{summary}_sum") == scrape.value(counter)
    times = np.diff(sums)
    assert times.min() >= 20_000
    for sample in scrape.all(name):
        expected = np.quantile(times, float(sample.labels["quantile"]), method="lower")
        # The promised 1%, and the rounding of two sums and a quantile to microseconds.
        assert abs(sample.value - expected) <= expected / 100 + 3


@pytest.mark.parametrize("text", ["0.25:0.05,1:0.001", '"0.25:0.05, 1:0.001"', "0.25,1,1"])
def test_chosen_quantiles(despina_bin, tmp_path, text):
    add_identity(tmp_path, "m")
    flags = [*ALL_KINDS, "--metrics-config", f"summary_quantiles={text}"]
    with serve(despina_bin, "--model-repository", tmp_path, *flags) as server:
        assert [s.labels["quantile"] for s in Scrape(server).all(SUMMARIES[0])] == ["0.25", "1"]


def test_the_histogram_and_a_models_own_buckets(despina_bin, tmp_path):
    add_identity(tmp_path, "usual")
    add_identity(tmp_path, "own", buckets([0.5, 19, 1e9]), delay_ms=20)
    with serve(despina_bin, "--model-repository", tmp_path, *ALL_KINDS) as server:
        for _ in range(3):
            server.infer("grpc", "own", FEEDS)
        scrape = Scrape(server)
        assert server.warnings == []

    def counts(model):
        found = scrape.all(f"{HISTOGRAM}_bucket", model=model)
        return {float(sample.labels["le"]): sample.value for sample in found}

    assert scrape.kinds[HISTOGRAM] == "histogram"
    assert counts("usual") == {100: 0, 500: 0, 2000: 0, 5000: 0, math.inf: 0}
    assert counts("own") == {0.5: 0, 19: 0, 1e9: 3, math.inf: 3}
    assert scrape.value(f"{HISTOGRAM}_count", model="own") == 3
    whole = scrape.value("nv_inference_request_duration_us", model="own") / 1000
    assert 60 <= scrape.value(f"{HISTOGRAM}_sum", model="own") <= whole + 0.001


def test_buckets_that_have_no_effect_are_named(despina_bin, tmp_path):
    add_identity(tmp_path, "off", buckets([1]))
    add_identity(tmp_path, "other", buckets([1], "nv_other"))
    with serve(despina_bin, "--model-repository", tmp_path) as server:
        off, other = sorted(server.warnings)
    assert "histogram_latencies=true" in off
    assert "nv_other" in other


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        (buckets([2, 1]), "buckets"),
        (buckets([1, 1]), "buckets"),
        (buckets([math.nan]), "buckets"),
        (buckets([]), "buckets"),
        ('metric_tags { key: "my-team" value: "x" }', "'my-team'"),
        ('metric_tags { key: "_name__" value: "x" }', "'_name__'"),
    ],
)
def test_a_model_cannot_spoil_the_page(despina_bin, tmp_path, setting, named):
    add_identity(tmp_path, "m", setting)
    assert named in refusal(despina_bin, "--model-repository", tmp_path)


def test_names_and_tags_stay_text(despina_bin, tmp_path):
    name = 'é"} 1\nforged{a="\\'
    tags = r'metric_tags [{ key: "team" value: "a\"b\\c\nd" }, { key: "model" value: "x" }]'
    add_identity(tmp_path, name, tags)
    with serve(despina_bin, "--model-repository", tmp_path, *ALL_KINDS) as server:
        scrape = Scrape(server)
    assert set(scrape.kinds) == {*OWN, *COUNTS, *DURATIONS, *SUMMARIES, HISTOGRAM, *GAUGES, *CPU}
    expected = {"model": name, "version": "1", "_team": 'a"b\\c\nd', "_model": "x"}
    assert scrape.value("despina_model_load_failed", model=name) == 0
    unversioned = {"despina_info", "despina_denials", "despina_model_load_failed"}
    labelled = [s.labels for s in scrape.samples if s.labels and s.name not in unversioned]
    assert all(expected.items() <= labels.items() for labels in labelled)


def test_namespaces_tell_models_of_one_name_apart(despina_bin, tmp_path):
    roots = [tmp_path / "a", tmp_path / "b"]
    for root in roots:
        add_identity(root, "m")
    flags = [f"--model-repository={root}" for root in roots]
    with serve(despina_bin, *flags, "--model-namespacing=true") as server:
        found = Scrape(server).all("nv_inference_count", model="m")
    assert [sample.labels["namespace"] for sample in found] == [str(root) for root in roots]


def test_cache_hits_are_successes_and_not_inferences(despina_bin, tmp_path):
    add_identity(tmp_path, "cached", "response_cache { enable: true }")
    add_identity(tmp_path, "plain")
    flags = ["--cache-config=local,size=1048576", *ALL_KINDS]
    with serve(despina_bin, "--model-repository", tmp_path, *flags) as server:
        for _ in range(3):
            server.infer("grpc", "cached", FEEDS)
        scrape = Scrape(server)
    expected = {
        "nv_cache_num_hits_per_model": 2,
        "nv_cache_num_misses_per_model": 1,
        "nv_cache_hit_summary_per_model_count": 2,
        "nv_cache_miss_summary_per_model_count": 1,
        "nv_inference_request_success": 3,
        "nv_inference_count": 1,
        "nv_inference_exec_count": 1,
        "nv_inference_compute_infer_summary_us_count": 1,
    }
    assert {name: scrape.value(name, model="cached") for name in expected} == expected
    for use in ["hit", "miss"]:
        total = scrape.value(f"nv_cache_{use}_summary_per_model_sum")
        assert scrape.value(f"nv_cache_{use}_duration_per_model") == total
    assert {s.labels["model"] for s in scrape.samples if "nv_cache" in s.name} == {"cached"}


def test_an_ensemble_and_its_steps_are_each_counted(despina_bin, tmp_path):
    add_identity(tmp_path, "step")
    add_chain(tmp_path, "chain", "step", "step")
    with serve(despina_bin, "--model-repository", tmp_path) as server:
        server.infer("http", "chain", {"INPUT0": np.ones((3, 1), np.float32)})
        assert [server.metric("request_success", name) for name in ["chain", "step"]] == [1, 2]
        assert [server.metric("count", name) for name in ["chain", "step"]] == [3, 6]


def test_series_outlast_a_reload_and_go_with_the_model(despina_bin, tmp_path):
    repository, staging = tmp_path / "models", tmp_path / "staging"
    add_identity(repository, "m")
    add_identity(repository, "other")
    add_identity(staging, "m", 'metric_tags { key: "new" value: "yes" }')
    with serve(despina_bin, "--model-repository", repository, *ALL_KINDS, *POLL) as server:
        server.infer("grpc", "m", FEEDS)
        (staging / "m/config.pbtxt").replace(repository / "m/config.pbtxt")
        wait_until(lambda: Scrape(server).all("nv_inference_count", _new="yes"))
        server.infer("grpc", "m", FEEDS)
        scrape = Scrape(server)
        for name in ["nv_inference_count", f"{SUMMARIES[0]}_count", f"{HISTOGRAM}_count"]:
            assert scrape.value(name, model="m") == 2
        shutil.move(repository / "m", tmp_path / "removed")
        wait_until(
            lambda: {s.labels.get("model") for s in Scrape(server).samples} == {"other", None}
        )


def test_the_latency_histograms_agree_with_the_counters(despina_bin, tmp_path):
    add_identity(tmp_path, "m", delay_ms=30)
    with serve(despina_bin, "--model-repository", tmp_path) as server:
        for door in ["http", "grpc", "json"]:
            server.infer(door, "m", FEEDS)
        scrape = Scrape(server)
    for phase in ["request", "queue"]:
        microseconds = scrape.value(f"nv_inference_{phase}_duration_us")
        assert scrape.value(f"despina_{phase}_seconds_sum") * 1e6 == pytest.approx(
            microseconds, abs=2
        )
        counts = [sample.value for sample in scrape.all(f"despina_{phase}_seconds_bucket")]
        assert counts == sorted(counts)
        assert counts[-1] == scrape.value(f"despina_{phase}_seconds_count") == 3
    assert scrape.value("despina_request_seconds_bucket", le="0.025") == 0
