"""`InferenceSession(check=...)`."""

import subprocess
import sys

import numpy as np
import pytest
from weight_faults import X, damage, factors, scaling

import despina

CHILD = """
import despina, numpy
session = despina.InferenceSession("m.onnx", check="verify")
input("loaded\\n")
numpy.save("answer", session.run(None, {"x0": numpy.ones((1, 1024), "f4")})[0])
"""


def test_a_repair_is_logged(tmp_path):
    (tmp_path / "m.onnx").write_bytes(scaling())
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", CHILD], cwd=tmp_path, text=True, **pipes) as child:
        assert child.stdout.readline() == "loaded\n"
        damage(child)
        log = child.communicate("\n", timeout=60)[1]
    assert 'model "m": weights changed in memory' in log and "were restored" in log
    assert np.array_equal(np.load(tmp_path / "answer.npy"), -X * factors())


def test_an_unknown_check_is_refused(monkeypatch):
    with pytest.raises(despina.InvalidArgument, match='not "on"'):
        despina.InferenceSession(scaling(), check="on")
    monkeypatch.setenv("DESPINA_CHECK", "1")
    with pytest.raises(despina.InvalidArgument, match=r"DESPINA_CHECK.*off, watch or verify"):
        despina.InferenceSession(scaling())
