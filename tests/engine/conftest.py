import json
import subprocess

import graphs
import numpy as np
import onnx
import pytest


@pytest.fixture(autouse=True)
def same_values_in_any_order():
    graphs.reseed()


@pytest.fixture
def profile(despina_bin, tmp_path):
    """Gives the steps that compute a graph's outputs."""

    def run(g, *outputs, flags=()):
        onnx.save(g.model(*outputs), tmp_path / "model.onnx")
        for name, array in g.feeds.items():
            np.save(tmp_path / f"{name}.npy", array)
        command = [despina_bin, "bench", tmp_path / "model.onnx", "--inputs", tmp_path, *flags]
        report = subprocess.check_output([*command, "--profile", "--json", "--runs", "1"])
        return [step for step in json.loads(report)["steps"] if step["nodes"]]

    return run


@pytest.fixture
def profiled(profile):
    """Gives only their operators."""
    return lambda g, *outputs: [step["operator"] for step in profile(g, *outputs)]
