"""aclnnCtcLoss and aclnnCtcLossBackward, against PyTorch in float64 and against closed forms."""

import math
import re
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import torch
from aclnn_harness import FLOATS, LAYOUTS, NULLPTR, AclError, check_refusal, library
from torch.testing import assert_close

INF, NAN = math.inf, math.nan


@dataclass
class Batch:
    log_probs: torch.Tensor
    targets: torch.Tensor
    frames: list
    labels: list
    weights: torch.Tensor
    blank: int = 0
    zero_infinity: bool = False

    def to(self, dtype):
        return replace(self, log_probs=self.log_probs.to(dtype), weights=self.weights.to(dtype))

    def inputs(self):
        return [self.log_probs, self.targets, self.frames, self.labels]

    def forward_outputs(self):
        shape = (len(self.frames), len(self.log_probs), (2 * max(self.labels) + 8) // 8 * 8)
        return [torch.zeros_like(self.weights), self.log_probs.new_zeros(shape)]

    def despina(self, dist, layout="dense", forward=None):
        """The losses, log alpha and the gradient. Outputs and workspaces start dirty."""
        flags = [self.blank, self.zero_infinity]
        with library(dist).scope() as nn:
            forward = forward or nn.results(
                "CtcLoss", [*self.inputs(), *flags], self.forward_outputs(), layout
            )
            arguments = [self.weights, *self.inputs(), *forward, *flags]
            return [*forward, *nn.results("CtcLossBackward", arguments, [self.log_probs], layout)]

    def pytorch(self):
        wide, flags = self.to(torch.float64), [self.blank, self.zero_infinity]
        forward = torch.ops.aten._ctc_loss(*wide.inputs(), *flags)
        return [
            *forward,
            torch.ops.aten._ctc_loss_backward(wide.weights, *wide.inputs(), *forward, *flags),
        ]


def random_batch(frames, labels, classes, sigma=1, bias=0, blank=0):
    torch.manual_seed(0)
    logits = sigma * torch.randn(max(frames), len(frames), classes, dtype=torch.float64)
    logits[..., blank] += bias
    targets = (blank + torch.randint(1, classes, (len(frames), max(labels) + 2))) % classes
    weights = torch.rand(len(frames), dtype=torch.float64) + 0.5
    return Batch(logits.log_softmax(2), targets, frames, labels, weights, blank)


def uniform(frames, classes, target, length=None):
    """One sample in which every class is as likely as every other."""
    log_probs = torch.full((frames, 1, classes), -math.log(classes), dtype=torch.float64)
    lengths = [frames if length is None else length], [len(target)]
    return Batch(log_probs, torch.tensor(target, dtype=torch.int64), *lengths, torch.ones(1))


def assert_agrees(dist, batch, dtype, layout="dense"):
    batch = batch.to(dtype)
    (losses, log_alpha, gradient), want = batch.despina(dist, layout), batch.pytorch()
    for sample, (frames, labels) in enumerate(zip(batch.frames, batch.labels, strict=True)):
        # PyTorch leaves these unset.
        want[1][sample, frames:] = want[1][sample, :, 2 * labels + 1 :] = -INF
    want[1] = torch.nn.functional.pad(
        want[1], (0, log_alpha.shape[2] - want[1].shape[2]), value=-INF
    )
    # The result is rounded once, after a few roundings for each frame that add up as a random walk.
    # In float64 the larger error is PyTorch's, whose roundings are of the loss's size.
    step = 2**-52 * want[0].max().item() if dtype == torch.float64 else 2**-23
    walk = 4 * step * math.sqrt(max(batch.frames))
    found = [x.double() for x in (losses, log_alpha, gradient)]
    assert_close(found, want, rtol=torch.finfo(dtype).eps + walk, atol=walk)


def mixed():
    return random_batch([60, 47, 60, 1, 33], [21, 16, 0, 1, 7], classes=19, blank=4)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_type_and_layout(dist, dtype, layout):
    assert_agrees(dist, mixed(), dtype, layout)


@pytest.mark.parametrize("layout", ["dense", "gaps"])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_both_forms_of_targets(dist, dtype, layout):
    batch = mixed()
    rows = list(zip(batch.targets, batch.labels, strict=True))
    for row, length in rows:
        row[length:] = -7  # Padding is never read.
    for targets in (batch.targets, torch.cat([row[:length] for row, length in rows])):
        assert_agrees(dist, replace(batch, targets=targets.to(dtype)), torch.float32, layout)


@pytest.mark.parametrize("shape", [(), (1,)])
def test_one_sample_without_a_batch_axis(dist, shape):
    batch = random_batch([20], [6], classes=5)
    loss, _, gradient = batch.pytorch()
    weights, targets = batch.weights.reshape(shape), batch.targets[0, :6]
    alone = replace(batch, log_probs=batch.log_probs[:, 0], targets=targets, weights=weights)
    assert_close(alone.despina(dist)[::2], [loss.reshape(shape), gradient[:, 0]])


def test_log_alpha_needs_no_padding(dist):
    batch = random_batch([20], [6], classes=5)
    losses, log_alpha, gradient = batch.pytorch()
    with library(dist).scope() as nn:
        found = nn.results("CtcLoss", [*batch.inputs(), 0, False], [losses, log_alpha])
    assert_close(found, [losses, log_alpha])
    assert_close(batch.despina(dist, forward=found)[2], gradient)


def test_the_backward_does_not_trust_the_forwards_values(dist):
    batch = mixed()
    nonsense = [torch.full_like(output, NAN) for output in batch.forward_outputs()]
    assert_close(batch.despina(dist, forward=nonsense)[2], batch.pytorch()[2])


def test_dense_tensors_are_not_copied(dist):
    batch = random_batch([200] * 2, [5] * 2, classes=500).to(torch.float32)
    forward = [torch.zeros(2), torch.zeros(2, 200, 500)]
    backward = [batch.weights, *batch.inputs(), *forward, 0, False, batch.log_probs]
    for name, arguments in {
        "CtcLoss": [*batch.inputs(), 0, False, *forward],
        "CtcLossBackward": backward,
    }.items():
        with library(dist).scope() as nn:
            size, executor = nn.plan(name, *arguments)
            nn.launch(name, size, executor)
        assert size < batch.log_probs.nbytes / 4


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("frames", "sigma", "bias"), [(1000, 1, 0), (1000, 5, 0), (1000, 1, 8), (4000, 1, 0)]
)
def test_where_one_scale_for_each_frame_would_underflow(dist, frames, sigma, bias, dtype):
    assert_agrees(dist, random_batch([frames], [200], 32, sigma, bias), dtype)


def test_a_label_may_be_the_blank(dist):
    # With the blank as its only label, a path of two frames is any of three through the states.
    losses, _, gradient = uniform(2, 2, [0]).to(torch.float64).despina(dist)
    assert_close(losses.item(), -math.log(3 / 4))
    assert_close(gradient[:, 0].tolist(), [[-0.5, 0.5]] * 2)


# Faults that people have reported in other libraries.

ZEROED = {"zero_infinity": True}
ONE_LOW_LOGIT = torch.tensor([[[0, -150, 0, 0, 0]]], dtype=torch.float64).log_softmax(2)
RULED_OUT = torch.tensor([[[0.5, 0.5, 0]]], dtype=torch.float64).log()
REPORTS = {
    "pytorch-52241-127608-181534-gradient-is-for-logits": (
        uniform(1, 3, [1]), {}, math.log(3), [[1 / 3, -2 / 3, 1 / 3]],
    ),
    "pytorch-11750-weight-scales-both-terms": (
        uniform(1, 3, [1]), {"weights": torch.tensor([2.0])}, math.log(3), [[2 / 3, -4 / 3, 2 / 3]],
    ),
    "pytorch-18215-21680-empty-target": (uniform(2, 2, []), {}, math.log(4), [[-0.5, 0.5]] * 2),
    "pytorch-123193-no-frames-no-labels": (uniform(1, 2, [], length=0), {}, 0, [[0, 0]]),
    "pytorch-123193-no-frames": (uniform(1, 2, [1], length=0), {}, INF, [[0, 0]]),
    "tensorflow-41280-padding-is-zero": (
        uniform(3, 2, [1], length=2), {}, -math.log(3 / 4), [[1 / 6, -1 / 6]] * 2 + [[0, 0]],
    ),
    "returnn-1835-impossible": (uniform(2, 2, [1, 1]), {}, INF, [[NAN, NAN]] * 2),
    "returnn-1835-impossible-zeroed": (uniform(2, 2, [1, 1]), ZEROED, 0, [[0, 0]] * 2),
    "axlearn-211-repeats-need-a-blank": (uniform(3, 3, [1, 1, 2]), {}, INF, [[NAN] * 3] * 3),
    "warp-ctc-23-tensorflow-55405-underflow": (
        uniform(1, 5, [1]), {"log_probs": ONE_LOW_LOGIT}, 150 + math.log(4),
        [[0.25, -1, 0.25, 0.25, 0.25]],
    ),
    "an-unused-class-is-ruled-out": (
        uniform(1, 3, [1]), {"log_probs": RULED_OUT}, math.log(2), [[0.5, -0.5, 0]],
    ),
    "a-needed-class-is-ruled-out": (
        uniform(1, 3, [2]), {"log_probs": RULED_OUT, **ZEROED}, 0, [[0, 0, 0]],
    ),
}  # fmt: skip


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("report", REPORTS)
def test_reported_faults(dist, report, dtype):
    batch, changes, loss, rows = REPORTS[report]
    losses, _, gradient = replace(batch, **changes).to(dtype).despina(dist)
    want = [torch.tensor(x, dtype=torch.float64).to(dtype) for x in ([loss], rows)]
    # The inputs and the results are rounded.
    steps = 4 * torch.finfo(dtype).eps
    assert_close([losses, gradient[:, 0]], want, rtol=steps, atol=steps, equal_nan=True)


def test_pytorch_51732_88047_negative_lengths_are_refused(dist):
    for name in ("CtcLoss", "CtcLossBackward"):
        refuse(dist, name, {"inputLengths": [-1, 6]}, "input length 0 is -1")
        refuse(dist, name, {"targetLengths": [2, -1]}, "target length 1 is -1")


@pytest.mark.parametrize(
    ("target", "message"),
    [([3, 5, 6, 7], "label 2 of target 0 is 6"), ([1, -1], "is -1"), ([2**32], "is 4294967296")],
)
@pytest.mark.parametrize("backward", [False, True])
def test_pytorch_193794_a_label_out_of_range_fails_the_synchronise(dist, target, message, backward):
    batch = uniform(5, 6, target).to(torch.float32)
    with pytest.raises(AclError, match=f"^aclrtSynchronizeStream.*{message}"):
        batch.despina(dist, forward=backward and batch.forward_outputs())
    assert_agrees(dist, mixed(), torch.float32)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_tensorflow_4193_twenty_thousand_frames(dist, dtype):
    batch = uniform(20_000, 5, [1, 2, 3, 4]).to(dtype)
    losses, _, gradient = batch.despina(dist)
    assert_close(
        losses.item(), 20_000 * math.log(5) - math.log(math.comb(20_004, 8)), rtol=2e-7, atol=0
    )
    assert gradient.sum(2).abs().max() < 4 * torch.finfo(dtype).eps
    assert_agrees(dist, batch, dtype)


def test_pytorch_27442_a_target_of_more_than_1024_labels(dist):
    assert_agrees(dist, random_batch([4000], [1100], classes=3), torch.float32)


def test_a_needed_class_with_a_logit_of_minus_1e30_gives_no_nan(dist):
    batch = random_batch([50], [10], classes=15).to(torch.float32)
    batch.targets[0, :10] = torch.arange(1, 11)
    batch.log_probs[..., 2] = -1e30
    losses, _, gradient = batch.despina(dist)
    assert_close(losses, torch.tensor([1e30]))
    # A frame's occupancies sum to one, and its probabilities now to less.
    assert_close(gradient.sum(2), batch.weights * (batch.log_probs.exp().sum(2) - 1))


# The rules of the specification's tables.

VALID = {
    "gradOut": torch.ones(2),
    "logProbs": torch.zeros(6, 2, 4),
    "targets": torch.ones(2, 3, dtype=torch.int64),
    "inputLengths": [6, 6],
    "targetLengths": [2, 3],
    "negLogLikelihood": torch.zeros(2),
    "logAlpha": torch.zeros(2, 6, 7),
    "blank": 0,
    "zeroInfinity": False,
    "out": torch.zeros(6, 2, 4),
}
POINTERS = [name for name in VALID if name not in ("blank", "zeroInfinity")]
PARAMETERS = {
    "CtcLoss": [*POINTERS[1:5], "blank", "zeroInfinity", *POINTERS[5:7]],
    "CtcLossBackward": list(VALID),
}


def refuse(dist, name, changes, message, **code):
    arguments = [(VALID | changes)[parameter] for parameter in PARAMETERS[name]]
    check_refusal(dist, name, arguments, message, **code)


def for_each_operator(rules):
    """Each rule is a parameter, a value and a message, and holds wherever that parameter is."""
    cases = [(name, *rule) for name in PARAMETERS for rule in rules if rule[0] in PARAMETERS[name]]
    ids = [f"{name}-{parameter}" for name, parameter, *_ in cases]
    return pytest.mark.parametrize(("name", "parameter", "value", "message"), cases, ids=ids)


@pytest.mark.parametrize("name", PARAMETERS)
def test_the_arguments_that_the_rules_start_from_are_valid(dist, name):
    with library(dist).scope() as nn:
        nn.launch(name, *nn.plan(name, *(VALID[parameter] for parameter in PARAMETERS[name])))


@for_each_operator([(name, None, f"{name}(Out)? is a null pointer") for name in POINTERS])
def test_a_null_pointer_is_161001(dist, name, parameter, value, message):
    refuse(dist, name, {parameter: value}, message, code=NULLPTR)


LIKE_LOG_PROBS = ["gradOut", "negLogLikelihood", "logAlpha", "out"]


@for_each_operator(
    [
        ("logProbs", VALID["logProbs"].int(), "must be floats"),
        ("logProbs", VALID["logProbs"].cfloat(), "logProbs"),
        ("targets", VALID["targets"].float(), "must be int32 or int64"),
        ("targets", VALID["targets"].short(), "must be int32 or int64"),
        *((name, VALID[name].int(), f"{name}.*float32.*not int32") for name in LIKE_LOG_PROBS),
        *((name, VALID[name].half(), f"{name}.*float32.*not float16") for name in LIKE_LOG_PROBS),
        *((name, VALID[name].double(), f"{name}.*float32.*not float64") for name in LIKE_LOG_PROBS),
    ]
)
def test_a_wrong_type_is_161002(dist, name, parameter, value, message):
    refuse(dist, name, {parameter: value}, message)


@for_each_operator(
    [
        ("gradOut", torch.ones(3), r"gradOut must have the shape \[2\]"),
        ("gradOut", torch.ones(1), r"gradOut must have the shape \[2\]"),
        ("gradOut", torch.ones(2, 1), r"gradOut must have the shape \[2\]"),
        ("logProbs", torch.zeros(6), "2 or 3 axes"),
        ("logProbs", torch.zeros(6, 2, 4, 1), "2 or 3 axes"),
        ("logProbs", torch.zeros(0, 2, 4), "must not be empty"),
        ("logProbs", torch.zeros(6, 2, 0), "must not be empty"),
        ("targets", torch.ones(2, 2).long(), "target length 1 is 3, and must be from 0 to 2"),
        ("targets", torch.ones(3, 3).long(), "one axis, or two and 2 rows"),
        ("targets", torch.ones(2, 3, 1).long(), "one axis, or two and 2 rows"),
        ("targets", torch.ones(4).long(), "add up to 5, but the targets hold 4"),
        ("targets", torch.ones(6).long(), "add up to 5, but the targets hold 6"),
        ("inputLengths", [6], "1 input lengths for 2 samples"),
        ("inputLengths", [6, 6, 6], "3 input lengths for 2 samples"),
        ("inputLengths", [6, 7], "input length 1 is 7, and must be from 0 to 6"),
        ("targetLengths", [], "0 target lengths for 2 samples"),
        ("targetLengths", [2, 3, 1], "3 target lengths for 2 samples"),
        ("targetLengths", [2**63 - 1, 1], "target length 0 is 9223372036854775807"),
        ("negLogLikelihood", torch.zeros(3), r"negLogLikelihood.* must have the shape \[2\]"),
        ("negLogLikelihood", torch.zeros(()), r"negLogLikelihood.* must have the shape \[2\]"),
        ("logAlpha", torch.zeros(2, 6), "log alpha must have 3 axes"),
        ("logAlpha", torch.zeros(2, 6, 0), "room for 0 states"),
        ("logAlpha", torch.zeros(2, 6, 6), "room for 6 states, and a target of 3 labels has 7"),
        ("logAlpha", torch.zeros(6, 2, 7), r"logAlpha.* must have the shape \[2, 6, 7\]"),
        ("logAlpha", torch.zeros(2, 5, 7), r"logAlpha.* must have the shape \[2, 6, 7\]"),
        ("blank", -1, "the blank is -1"),
        ("blank", 4, "the blank is 4, which is not one of the 4 classes"),
        ("out", torch.zeros(2, 6, 4), r"out must have the shape \[6, 2, 4\]"),
        ("out", torch.zeros(6, 8), r"out must have the shape \[6, 2, 4\]"),
    ]
)
def test_a_wrong_shape_length_or_blank_is_161002(dist, name, parameter, value, message):
    refuse(dist, name, {parameter: value}, message)


def test_the_example_learns_to_spell(build_c):
    program = build_c(Path(__file__).parents[2] / "examples" / "acl" / "ctc_loss.c")
    output = subprocess.check_output([program], text=True)
    scores, target, want = (
        torch.zeros(12, 5, dtype=torch.float64),
        torch.tensor([2, 1, 3, 3, 4]),
        [],
    )
    for _ in range(101):
        log_probs = scores.requires_grad_().log_softmax(1)
        loss = torch.nn.functional.ctc_loss(log_probs, target, [12], [5], reduction="sum")
        scores = (scores - torch.autograd.grad(loss, scores)[0]).detach()
        want.append(loss.item())
    # It prints four decimals.
    assert [float(x) for x in re.findall(r"loss +(\S+)", output)] == pytest.approx(
        want[::20], abs=2e-4
    )
    assert output.endswith('"hello"\n')
