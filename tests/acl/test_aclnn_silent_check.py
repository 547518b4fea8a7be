"""`aclnnSilentCheck` and `aclnnSilentCheckV2`, beside the rule in plain Python."""

import math
import random

import pytest
import torch
from aclnn_harness import LAYOUTS, AclError, T, check_refusal, library
from torch import bfloat16, float16, float32, int32, int64

AICPU_EXCEPTION = 507018
MIN_STEPS, UPPER, JUMP, RATIO, BETA = 4, (1e6, 1e4), (50, 5), (100, 10), 0.75


class Check:
    """One operator's tensors, from call to call."""

    def __init__(self, nn, name, layout="dense", shape=(1,)):
        self.nn, self.name, self.layout, self.shape = nn, name, layout, shape
        self.gradient = nn.place(torch.arange(6.0).view(2, 3), layout)
        self.history = nn.place(torch.zeros(3 if name == "SilentCheck" else shape), layout)
        self.step = nn.place(torch.zeros(shape, dtype=int64), layout)
        self.result = nn.place(torch.zeros(shape, dtype=int32), layout, filled=False)

    def run(self, value, detect=1, dtype=float32):
        value = torch.full(self.shape, value, dtype=dtype)
        if self.name == "SilentCheck":
            limits = MIN_STEPS, UPPER[0], JUMP[0], UPPER[1], JUMP[1]
            arguments = value, self.gradient, self.history, self.step, *limits
        else:
            tensors = value, value, self.history, self.gradient, self.step
            arguments = *tensors, [2, 3], [3, 1], [0], *RATIO, BETA
        self.nn.run(self.name, *arguments, detect, self.result, layout=self.layout)
        return self.outputs()

    def outputs(self):
        result, history, step = map(self.nn.read, (self.result, self.history, self.step))
        assert torch.equal(self.nn.read(self.gradient), torch.arange(6.0).view(2, 3))
        return result.item(), history.flatten().tolist(), step.item()


def grade(value, trips):
    return 1 if not math.isfinite(value) or trips(0) else 2 if trips(1) else 0


def by_jumps(values):
    previous, accepted = 0, []
    for step, value in enumerate(values):
        width = max(accepted) - min(accepted) if step >= MIN_STEPS else 0
        jump = abs(value - previous) / width if width else 0
        result = grade(value, lambda k: value > UPPER[k] or jump > JUMP[k])  # noqa: B023
        accepted += [value] * (result != 1)
        previous = value
        yield result, [value, min(accepted, default=0), max(accepted, default=0)], step + 1


def by_average(values):
    average = 0
    for step, value in enumerate(values):
        ratio = value * (1 - BETA**step) / average if average else 0
        result = grade(value, lambda k: ratio > RATIO[k])  # noqa: B023
        average = average if result == 1 else BETA * average + (1 - BETA) * value
        yield result, [average], step + 1


both = pytest.mark.parametrize("name", ["SilentCheck", "SilentCheckV2"])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("name", "rule"), [("SilentCheck", by_jumps), ("SilentCheckV2", by_average)]
)
def test_a_sequence_follows_the_rule(dist, name, rule, layout):
    draw = random.Random(0)
    calm = [draw.randrange(64, 128) / 64 for _ in range(6)]
    values = [math.nan, *calm, 30, *calm, 4000, *calm, math.inf, 1, 2e6, math.nan, 2e4, *calm]
    expected = list(rule(values))
    assert {result for result, *_ in expected} == {0, 1, 2}
    with library(dist).scope() as nn:
        check = Check(nn, name, layout, shape=() if layout == "transposed" else (1,))
        for value, (result, history, step) in zip(values, expected, strict=True):
            # The average is rounded to `float32` at each step.
            assert check.run(value) == (result, pytest.approx(history, 1e-6, nan_ok=True), step)


@both
@pytest.mark.parametrize("dtype", [float16, bfloat16], ids=str)
def test_a_value_may_have_16_bits(dist, name, dtype):
    with library(dist).scope() as nn:
        history = [3, 3, 3] if name == "SilentCheck" else [3 * (1 - BETA)]
        assert Check(nn, name).run(3, dtype=dtype) == (0, history, 1)


@both
@pytest.mark.parametrize(
    ("detect", "logged"),
    [
        (0, []),
        (1, ["[WARNING]", "[ERROR]"]),
        (2, ["[WARNING]", "[ERROR]"]),
        (3, ["[INFO]", "[WARNING]", "[ERROR]"]),
    ],
)
def test_from_level_2_an_error_fails_the_synchronise(dist, name, detect, logged, capfd):
    with library(dist).scope() as nn:
        check = Check(nn, name)
        assert [check.run(value, detect)[0] for value in (1000, 2e4)] == [0, 2]
        if detect < 2:
            check.run(1e9, detect)
        else:
            message = f"aclrtSynchronizeStream: aclnn{name}, .* at step 2, val is 1.000e9"
            with pytest.raises(AclError, match=message) as failure:
                check.run(1e9, detect)
            assert failure.value.code == AICPU_EXCEPTION
        result, _, step = check.outputs()
        assert (result, step) == (1, 3)
        lines = capfd.readouterr().err.splitlines()
        assert [line.split()[0] for line in lines if f"] aclnn{name}: " in line] == logged
        assert check.run(1000, detect)[0] == 0


STEP, RESULT = T(1, dtype=int64), T(1, dtype=int32)
VALID = {
    "SilentCheck": [T(1), T(2, 3), T(3), STEP, 8, 1e6, 1e5, 1e4, 5e3, 1, RESULT],
    "SilentCheckV2": [T(1), T(1), T(1), T(2), STEP, [2], [1], [0], 1e6, 1e4, 0.99, 1, RESULT],
}


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("SilentCheck", 0, T(2), "val must have 1 element, not 2"),
        ("SilentCheck", 0, STEP, "val must hold floats"),
        ("SilentCheck", 1, STEP, "inputGradRef must hold floats"),
        ("SilentCheck", 2, T(4), "sfdaRef must have 3 elements, not 4"),
        ("SilentCheck", 2, T(3, dtype=float16), "sfdaRef must hold float32"),
        ("SilentCheck", 3, RESULT, "stepRef must hold int64"),
        ("SilentCheck", 3, T(0, dtype=int64), "stepRef must have 1 element, not 0"),
        ("SilentCheck", 4, -1, "cMinSteps is negative"),
        ("SilentCheck", 6, math.nan, "cCoeffL1 and cCoeffL2 must be at least 0"),
        ("SilentCheck", 9, 4, "npuAsdDetect is 4"),
        ("SilentCheck", 10, STEP, "result must hold int32"),
        ("SilentCheck", 10, T(2, dtype=int32), "result must have the shape"),
        ("SilentCheckV2", 1, T(2), "max must have 1 element"),
        ("SilentCheckV2", 2, T(3), "avgRef must have 1 element"),
        ("SilentCheckV2", 6, [1, 1], "dstSize and dstStride must be equally long"),
        ("SilentCheckV2", 7, [-1], "dstOffset is negative"),
        ("SilentCheckV2", 10, 1.0, "beta1 must be at least 0 and less than 1"),
    ],
)
def test_refusals(dist, name, index, value, message):
    check_refusal(dist, name, [*VALID[name][:index], value, *VALID[name][index + 1 :]], message)
