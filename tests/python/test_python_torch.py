"""`despina.torch` against the PyTorch functions that it replaces."""

import inspect
import subprocess
import sys

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import despina
from despina.torch import CTCLoss, ctc_loss

FRAMES, LABELS = [30, 24, 30, 9], [11, 0, 17, 4]


def batch():
    torch.manual_seed(0)
    return torch.randn(30, 4, 7, dtype=torch.float64).log_softmax(2), torch.randint(1, 6, (4, 18))


def loss_and_gradient(function, log_probs, *arguments, **options):
    log_probs = log_probs.detach().requires_grad_()
    loss = function(log_probs, *arguments, **options)
    weights = torch.arange(1, loss.numel() + 1).reshape(loss.shape).to(loss.dtype)
    return loss, torch.autograd.grad(loss, log_probs, weights)[0]


def assert_same(*arguments, **options):
    got = loss_and_gradient(ctc_loss, *arguments, **options)
    want = loss_and_gradient(functional.ctc_loss, *arguments, **options)
    assert_close(got, want, rtol=1e-12, atol=1e-12, equal_nan=True)


def test_the_signatures_are_pytorchs():
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    assert parameters(ctc_loss) == parameters(functional.ctc_loss)
    assert parameters(CTCLoss) == parameters(torch.nn.CTCLoss)
    assert parameters(CTCLoss.forward) == parameters(torch.nn.CTCLoss.forward)


def test_importing_despina_leaves_pytorch_alone():
    code = "import sys, despina; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("zero_infinity", [False, True])
@pytest.mark.parametrize("frames", [FRAMES, [30, 0, 16, 0]], ids=["possible", "impossible"])
def test_reductions_and_impossible_targets(reduction, zero_infinity, frames):
    options = {"blank": 6, "reduction": reduction, "zero_infinity": zero_infinity}
    assert_same(*batch(), frames, LABELS, **options)
    arguments = (*batch(), frames, LABELS)
    assert_close(CTCLoss(**options)(*arguments), torch.nn.CTCLoss(**options)(*arguments))


@pytest.mark.parametrize("lengths", [list, tuple, torch.tensor, torch.IntTensor])
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.uint8, torch.float32])
def test_forms_of_lengths_and_targets(lengths, dtype):
    log_probs, padded = batch()
    joined = torch.cat([row[:length] for row, length in zip(padded, LABELS, strict=True)])
    for targets in (padded, padded.T.contiguous().T, joined):
        assert_same(log_probs, targets.to(dtype), lengths(FRAMES), lengths(LABELS))


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_one_sample_without_a_batch_axis(reduction):
    log_probs, targets = batch()
    for frames, labels in [(torch.tensor(28), torch.tensor(5)), ((28,), (5,))]:
        assert_same(log_probs[:, 0], targets[0, :5], frames, labels, reduction=reduction)


@pytest.mark.parametrize("order", [(1, 0, 2), (2, 1, 0), (0, 2, 1)])
def test_log_probs_in_any_order_and_with_gaps(order):
    log_probs, targets = batch()
    assert_same(log_probs.permute(order).contiguous().permute(order), targets, FRAMES, LABELS)
    assert_same(
        log_probs.repeat_interleave(2, order[0])[(slice(None),) * order[0] + (slice(0, None, 2),)],
        targets,
        FRAMES,
        LABELS,
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("batch_first", [False, True])
def test_dense_log_probs_are_not_copied(dtype, batch_first):
    log_probs, targets = batch()
    log_probs = log_probs.to(dtype)
    if batch_first:
        log_probs = log_probs.transpose(0, 1).contiguous().transpose(0, 1)
    loss = ctc_loss(log_probs.requires_grad_(), targets, FRAMES, LABELS, reduction="none")
    kept = [tensor.data_ptr() for tensor in loss.grad_fn.saved_tensors]
    assert kept == [log_probs.data_ptr(), targets.data_ptr()]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_narrow_types_are_as_good_as_their_rounding(dtype, reduction):
    log_probs, targets = batch()
    log_probs, rest = log_probs.to(dtype), (targets, FRAMES, LABELS, 0, reduction)
    got = loss_and_gradient(ctc_loss, log_probs, *rest)
    want = loss_and_gradient(functional.ctc_loss, log_probs.double(), *rest)
    # Roundings of the weight and of the result, and float32's along 30 frames.
    assert_close(got, [x.to(dtype) for x in want], rtol=2 * torch.finfo(dtype).eps, atol=2e-6)


def test_autocast_computes_in_float32():
    log_probs, targets = batch()
    with torch.autocast("cpu"):
        arguments = (log_probs.bfloat16(), targets, FRAMES, LABELS)
        assert_close(ctc_loss(*arguments), functional.ctc_loss(*arguments))


def test_the_gradient_for_logits_is_the_true_derivative():
    logits, targets = batch()

    def loss(logits):
        return ctc_loss(logits.log_softmax(2), targets[:2], [8, 6], [3, 2], reduction="none")

    assert torch.autograd.gradcheck(loss, logits[:8, :2].requires_grad_())


def test_torch_func_differentiates_it():
    arguments = (*batch(), FRAMES, LABELS)
    want = loss_and_gradient(functional.ctc_loss, *arguments)[1]
    assert_close(torch.func.grad(ctc_loss)(*arguments), want)


def test_a_second_derivative_is_refused():
    log_probs, targets = batch()
    loss = ctc_loss(log_probs.requires_grad_(), targets, FRAMES, LABELS)
    (gradient,) = torch.autograd.grad(loss, log_probs, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        gradient.sum().backward()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"input_lengths": [30, -1, 30, 9]}, "input length 1 is -1, and must be from 0 to 30"),
        ({"input_lengths": [31, 24, 30, 9]}, "input length 0 is 31"),
        ({"input_lengths": torch.ones(4)}, "input_lengths must hold integers"),
        ({"target_lengths": [1, 2, 3]}, "3 target lengths for 4 samples"),
        ({"target_lengths": [19, 0, 0, 0]}, "target length 0 is 19"),
        ({"targets": torch.ones(33)}, "add up to 32, but the targets hold 33"),
        ({"targets": torch.full((4, 18), 7)}, "label 0 of target 0 is 7"),
        ({"log_probs": torch.zeros(30, 4, 7, dtype=torch.int32)}, "must be floats"),
        ({"log_probs": torch.zeros(30, 0, 7)}, "must not be empty"),
        ({"log_probs": torch.zeros(30)}, "2 or 3 axes"),
        ({"blank": 7}, "the blank is 7"),
        ({"reduction": "median"}, "not 'median'"),
    ],
)
def test_a_wrong_argument_is_named(change, message):
    names = ("log_probs", "targets", "input_lengths", "target_lengths")
    arguments = dict(zip(names, (*batch(), FRAMES, LABELS), strict=True))
    with pytest.raises(RuntimeError, match=message) as caught:
        ctc_loss(**arguments | change)
    assert isinstance(caught.value, despina.InvalidArgument)


def training_curve(criterion):
    """Learns to read labels that are each held for four noisy frames, with a gap after each."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv1d(6, 16, 3, padding=1), torch.nn.Tanh(), torch.nn.Conv1d(16, 6, 1)
    )
    optimizer, curve = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9), []
    for _ in range(80):
        targets, labels = torch.randint(1, 6, (8, 7)), torch.randint(3, 8, (8,))
        held = functional.pad(targets[..., None].expand(-1, -1, 4), (0, 1)).flatten(1)
        features = functional.one_hot(held, 6).mT + 0.1 * torch.randn(8, 6, 35)
        log_probs = model(features).permute(2, 0, 1).log_softmax(2)
        loss = criterion(log_probs, targets, 5 * labels, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        curve.append(loss.item())
    return torch.tensor(curve)


def test_training_follows_pytorchs_loss_curve():
    ours, theirs = training_curve(CTCLoss()), training_curve(torch.nn.CTCLoss())
    assert theirs[-1] < theirs[0] / 20
    # PyTorch's own float32 gradient is off by about 1e-5, and each step builds on the last.
    assert_close(ours, theirs, rtol=1e-3, atol=0)
