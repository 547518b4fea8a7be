"""`despina inject`, `despina selftest` and `--check`."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import Graph, floats

MODELS = Path(__file__).parents[2] / "crates/despina/tests/models"
SITES = ["weights", "activations", "accumulators", "checker"]


def test_verify_catches_every_harmful_fault_and_the_baselines_do_not(cli):
    words = [f"--input={name}={MODELS}/encoder.{name}.npy" for name in ("ids", "mask")]
    for model in [[MODELS / "encoder.onnx", *words], [MODELS / "convnet.onnx"]]:
        report = json.loads(cli.ok("inject", *model, "--faults=600", "--json"))
        found = report["all"]
        assert found["faults"] == 600 and found["caught"] == found["harmful"] > 100
        assert found["by_nan_check"] <= found["by_rule"] < found["harmful"] / 2
        harmed = {site for site in SITES if report["sites"][site]["harmful"]}
        assert harmed == set(SITES[:3])
        assert all(kind["harmful"] for kind in report["kinds"].values())


def suppressed_class(g):
    bias = np.where(np.arange(64) == 0, np.float32(-1e9), floats(64))
    return g.Softmax(g.Gemm(g.input(floats(4, 64)), floats(64, 64) / 8, bias))


def scan(g):
    body = onnx.parser.parse_graph("b (float[16] s, float[16] e) => (float[16] t) {t = Add(s, e)}")
    return g.Scan(g.input(floats(16)), floats(4, 16), body=body, num_scan_inputs=1)


def depthwise(g):
    return g.Conv(g.input(floats(1, 32, 9, 9)), floats(32, 1, 3, 3), group=32)


@pytest.mark.parametrize(
    ("layer", "kind"), [(suppressed_class, "bit"), (scan, "word"), (depthwise, "lane")]
)
def test_verify_has_no_blind_spot_at(cli, layer, kind):
    g = Graph()
    onnx.save(g.model(layer(g)), "m.onnx")
    np.save("x.npy", g.feeds["x0"])
    flags = ["--input=x0=x.npy", "--faults=200", f"--kind={kind}", "--json"]
    found = json.loads(cli.ok("inject", "m.onnx", *flags))["all"]
    assert found["caught"] == found["harmful"] > 10


def test_watch_misses_some_and_says_where(cli):
    flags = ["inject", "encoder.onnx", "--inputs=in", "--check=watch", "--site=weights"]
    result = cli.start(*flags, "--kind=line", "--faults=40")
    assert result.returncode == 3 and b"missed fault" in result.stdout
    assert b"line in the weights" in result.stdout


def test_a_seed_decides_the_campaign(cli):
    flags = ["inject", "encoder.onnx", "--inputs=in", "--faults=100"]
    assert cli.ok(*flags, "--seed=1") == cli.ok(*flags, "--seed=1") != cli.ok(*flags, "--seed=2")


def test_a_campaign_needs_a_check(cli):
    assert "watch or verify" in cli.error("inject", "encoder.onnx", "--inputs=in", "--check=off")


def test_a_checked_run_prints_the_same(cli):
    flags = ["run", "encoder.onnx", "--inputs=in"]
    assert cli.ok(*flags, "--check=verify") == cli.ok(*flags, "--check=watch") == cli.ok(*flags)
    assert "off, watch or verify" in cli.error(*flags, "--check=all")


def test_selftest_visits_every_core(cli):
    report = json.loads(cli.ok("selftest", "--seconds=0", "--memory=1MiB"))
    assert report["sound"] and report["memory"] == {"bytes": 2**20, "wrong_words": 0}
    cores = sorted(os.sched_getaffinity(0))
    assert report["cores"] == [{"core": core, "rounds": 1, "failures": []} for core in cores]
