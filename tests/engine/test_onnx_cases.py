"""ONNX's own operator cases: each is right, or is refused and listed in `refused_cases.txt`.

`cargo xtask refusals` takes the cases that pass off the list. It adds only to a new file.
"""

import os
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import despina

LIST = Path(__file__).with_name("refused_cases.txt")
# These expect NumPy's random stream, so only their types and shapes can be compared.
RANDOM = re.compile("bernoulli|training_dropout(?!_zero)")
# A case's tolerance is relative to each element, which a sum that cancels cannot keep to. It may
# also be off by a few roundings at the scale of the tensor's largest value.
ROUNDING = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 1e-5, "float64": 1e-12}


def plain(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return None if value is None else np.asarray(value)


def compare(got, want, case):
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            compare(*pair, case)
    elif want is None:
        assert got is None
    elif RANDOM.search(case.name):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
    else:
        assert got.shape == want.shape
        atol = case.atol
        if unit := ROUNDING.get(want.dtype.name):
            atol = max(atol, unit * float(np.abs(want[np.isfinite(want)]).max(initial=0)))
        Runner.assert_similar_outputs([want], [got], case.rtol, atol)


def check(case):
    session = despina.InferenceSession(case.model.SerializeToString())
    names = [value.name for value in case.model.graph.input]
    for inputs, outputs in case.data_sets:
        feed = dict(zip(names, plain(inputs), strict=False))
        compare(session.run(None, feed), plain(outputs), case)


@pytest.fixture(scope="module")
def outcomes():
    """The reasons of the refused cases, and those of the wrong ones, by name."""
    refused, wrong = {}, {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Making the cases overflows on purpose.
        cases = load_model_tests(kind="node")
    assert len(cases) > 2000
    for case in cases:
        try:
            check(case)
        except despina.Unsupported as refusal:
            refused[case.name] = str(refusal)
        except Exception as fault:
            wrong[case.name] = f"{type(fault).__name__}: {fault}"
    return refused, wrong


def report(reasons):
    return "\n".join(f"{name}: {' '.join(why.split())[:200]}" for name, why in reasons.items())


def test_no_case_is_wrong(outcomes):
    _, wrong = outcomes
    if wrong:
        pytest.fail(report(wrong), pytrace=False)


def test_the_refused_cases_are_the_listed_ones(outcomes):
    refused, _ = outcomes
    if os.environ.get("DESPINA_REWRITE_REFUSALS"):
        kept = refused.keys() & (LIST.read_text().split() if LIST.exists() else refused)
        LIST.write_text("".join(f"{name}\n" for name in sorted(kept)))
    listed = set(LIST.read_text().split())
    if unlisted := {name: why for name, why in refused.items() if name not in listed}:
        pytest.fail(f"these used to run:\n{report(unlisted)}", pytrace=False)
    assert not listed - refused.keys(), "these run now; `cargo xtask refusals` drops them"
