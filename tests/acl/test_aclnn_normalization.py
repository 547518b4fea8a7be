"""The aclnn softmaxes, normalisations and attention, against PyTorch."""

from math import inf, nan

import pytest
import torch
import torch.nn.functional as F
from aclnn_harness import Row, T, check, check_refusal, in_float64, rows, unit
from torch import bfloat16, float16, float32, int32, uint8

X = T(3, 4, 5)
aten = torch.ops.aten


def edges(dtype):
    values = [[0, -inf, 1], [-inf, -inf, -inf], [1e4, 1e4, -1e4], [0, nan, 1], [0, inf, 1]]
    return torch.tensor(values, dtype=dtype)


def gradient(function):
    return in_float64(lambda *arguments: function(*arguments, torch.float64))


@in_float64
def cross_entropy(logits, labels):
    loss = F.cross_entropy(logits, labels.expand_as(logits), reduction="none")
    return loss, logits.softmax(1) - labels


SHARES, LOGS = T(3, 4, 5, within=(0, 0.5)), T(3, 4, 5, within=(-4, -1))


@rows(
    *[
        Row(name, in_float64(function), x, dim)
        for name, function in [("Softmax", torch.softmax), ("LogSoftmax", torch.log_softmax)]
        for x, dim in [(X, 1), (T(2, 300), -1), (T(), 0), (T(2, 0), 1), (edges, 1)]
    ],
    Row("SoftmaxBackward", gradient(aten._softmax_backward_data), X, SHARES, 1),
    Row("SoftmaxBackward", gradient(aten._softmax_backward_data), T(), unit(), 0),
    Row("LogSoftmaxBackward", gradient(aten._log_softmax_backward_data), X, LOGS, -1),
    Row("LogSoftmaxBackward", gradient(aten._log_softmax_backward_data), T(0, 2), T(0, 2), 0),
    Row("SoftmaxCrossEntropyWithLogits", cross_entropy, T(3, 9), T(3, 9, within=(0, 0.2))),
    Row("SoftmaxCrossEntropyWithLogits", cross_entropy, T(3, 9), T(1, 9, within=(0, 0.2))),
)
def test_softmaxes(dist, row):
    check(dist, row)


layer_norm = in_float64(torch.native_layer_norm)


def without_statistics(*arguments):
    return layer_norm(*arguments)[0], None, None


def rms_norm(x, gamma, eps):
    wide, dims = x.double(), list(range(-gamma.dim(), 0))
    rstd = (wide.square().mean(dims, keepdim=True) + eps).rsqrt()
    return F.rms_norm(wide, gamma.shape, gamma.double(), eps).to(x.dtype), rstd.float()


def flat_rms_norm(*arguments):
    y, rstd = rms_norm(*arguments)
    return y, rstd.flatten()


def add_rms_norm(a, b, gamma, eps):
    return *rms_norm(a + b, gamma, eps), a + b


@in_float64
def batch_norm(x, weight, bias, mean, variance, training, *rates):
    y, *saved = torch.native_batch_norm(x, weight, bias, mean, variance, training, *rates)
    return mean, variance, y, *(saved if training else [None, None])


group_norm = in_float64(torch.native_group_norm)
C, VARIANCE = unit(4), T(4, within=(0.5, 2))


@rows(
    Row("LayerNorm", layer_norm, X, [5], unit(5), unit(5), 1e-5),
    Row("LayerNorm", layer_norm, X, [4, 5], None, unit(4, 5), 0.1),
    Row("LayerNorm", layer_norm, T(300), [300], unit(300, dtype=float32), None, 0),
    Row("LayerNorm", layer_norm, T(0, 5), [5], None, None, 1e-5),
    Row("LayerNorm", without_statistics, X, [5], None, None, 1e-5),
    Row("RmsNorm", rms_norm, X, unit(5), 1e-6),
    Row("RmsNorm", flat_rms_norm, X, unit(4, 5, dtype=float32), 0.1),
    Row("RmsNorm", rms_norm, T(0, 5), unit(5), 1e-6),
    # The squares overflow the type.
    Row("RmsNorm", rms_norm, T(2, 40, within=(300, 900)), unit(40), 1e-6, types=(float16,)),
    Row("AddRmsNorm", add_rms_norm, X, X, unit(5), 1e-6),
    Row("GroupNorm", group_norm, T(2, 4, 3, 5), C, C, 2, 4, 15, 2, 1e-5),
    Row("GroupNorm", group_norm, X, None, None, 3, 4, 5, 4, 1e-5),
    Row("GroupNorm", group_norm, T(3, 4), C, None, 3, 4, 1, 1, 0.1),
    Row("GroupNorm", group_norm, T(0, 4, 5), C, C, 0, 4, 5, 2, 1e-5),
    Row("BatchNorm", batch_norm, T(2, 4, 3, 5), C, C, C, VARIANCE, False, 0.1, 1e-5),
    Row("BatchNorm", batch_norm, T(2, 4, 3, 5), C, C, C, VARIANCE, True, 0.1, 1e-5),
    Row("BatchNorm", batch_norm, T(6, 4), None, None, None, None, True, 0.1, 1e-5),
    Row("BatchNorm", batch_norm, X, None, C, C, VARIANCE, False, 0.1, 0),
)
def test_normalizations(dist, row):
    check(dist, row)


@in_float64
def attend(q, keys, values, shift, mask, _, lengths, *rest):
    heads, scale, before, after, layout, key_heads, mode = rest[17:24]
    [k], [v] = keys, values
    if layout == "BSH":
        q, k, v = (x.unflatten(2, (n, -1)) for x, n in [(q, heads), (k, key_heads), (v, key_heads)])
    if layout.startswith("BS"):
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    i, j = torch.arange(q.shape[2])[:, None], torch.arange(k.shape[2])
    bias = q.new_zeros(*q.shape[:3], len(j))
    if shift is not None:
        bias += shift[..., : len(i), : len(j)]
    if mask is not None:
        mask = mask[:, None] if mask.dim() == 3 else mask
        bias.masked_fill_(mask[..., : len(i), : len(j)].bool(), -inf)
        if mode == 0 and len(i) > 1:
            bias.masked_fill_((j < i - before) | (j > i + after), -inf)
    if lengths:
        bias.masked_fill_(j >= torch.tensor(lengths).view(-1, 1, 1, 1), -inf)
    y = F.scaled_dot_product_attention(q, k, v, bias, scale=scale, enable_gqa=True)
    y = y if layout == "BNSD" else y.transpose(1, 2)
    return y.flatten(2) if layout == "BSH" else y, None


def attention_arguments(q, k, layout, heads, **given):
    """Those before the outputs."""
    get = given.get
    operands = [q, [k] * get("lists", 1), [get("v", k)], get("shift"), get("mask")]
    optional = [None, get("lengths"), get("quantized"), *[None] * 16]
    rules = [heads[0], 0.4, *get("band", (2**31 - 1,) * 2), layout, heads[1], get("mode", 0)]
    return [*operands, *optional, *rules, 0, 0, 0, get("lse", False), 0, 0]


def attention(*arguments, **given):
    arguments = attention_arguments(*arguments, **given)
    return Row("FusedInferAttentionScoreV2", attend, *arguments, types=(float32, float16, bfloat16))


def causal(dtype):
    return torch.full((1, 1, 8, 9), -inf, dtype=dtype).triu(1)


Q, K = unit(2, 4, 5, 8), unit(2, 2, 7, 8)
SPARSE = torch.arange(2 * 5 * 7).view(2, 5, 7) % 4 == 0


@rows(
    attention(Q, Q, "BNSD", (4, 0)),
    attention(Q, K, "BNSD", (4, 2), v=unit(2, 2, 7, 3), shift=unit(2, 4, 5, 7)),
    attention(Q, K, "BNSD_BSND", (4, 2), shift=causal),
    attention(unit(2, 5, 4, 8), unit(2, 7, 1, 8), "BSND", (4, 1), shift=unit(1, 4, 5, 7)),
    attention(unit(2, 5, 32), unit(2, 7, 16), "BSH", (4, 2), mask=SPARSE.to(uint8)),
    attention(unit(2, 1, 4, 16), unit(2, 150, 2, 16), "BSND", (4, 2), lengths=[150, 3]),
    attention(unit(1, 70, 2, 16), unit(1, 150, 2, 16), "BSND", (2, 2), shift=unit(1, 1, 70, 150)),
    attention(Q, K, "BNSD", (4, 2), mask=SPARSE[0], band=(1, 0)),
    attention(Q, K, "BNSD", (4, 2), mask=SPARSE[0], band=(1, 2), lengths=[6, 4]),
    attention(Q, K, "BNSD", (4, 2), mask=SPARSE, band=(0, 0), mode=1, shift=causal, lengths=[4]),
    attention(Q, K, "BNSD", (4, 2), lengths=[0, 7]),
    attention(unit(2, 4, 0, 8), K, "BNSD", (4, 2)),
    attention(Q, unit(2, 2, 0, 8), "BNSD", (4, 2)),
)
def test_attention(dist, row):
    check(dist, row)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"layout": "TND"}, 'layout "TND" is not supported'),
        ({"heads": (4, 3)}, "4 heads of queries cannot share 3"),
        ({"heads": (2, 2)}, "query does not have 2 heads in BNSD"),
        ({"k": unit(2, 2, 7, 8, dtype=float16)}, r"key\[0\] must hold float32"),
        ({"k": unit(2, 2, 7, 9)}, r"key\[0\] is float32"),
        ({"v": unit(2, 2, 6, 8)}, r"value\[0\] is float32"),
        ({"shift": unit(2, 4, 5, 6)}, "pseShift does not cover scores"),
        ({"mask": unit(5, 7)}, "attenMask must hold bool"),
        ({"mask": SPARSE, "band": (-1, 3)}, "negative preTokens"),
        ({"lengths": [8]}, "must be from 0 to 7"),
        ({"lists": 2}, "lists of one tensor"),
        ({"mode": 3}, "sparseMode 3 is not supported"),
        ({"lse": True}, "softmaxLseFlag is not supported"),
        ({"quantized": unit(1)}, "deqScale1 is not supported"),
    ],
)
def test_refusals_of_attention(dist, given, message):
    arguments = attention_arguments(**{"q": Q, "k": K, "layout": "BNSD", "heads": (4, 2), **given})
    check_refusal(dist, "FusedInferAttentionScoreV2", [*arguments, Q, None], message)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Softmax", [X, 3, X], "dim 3 is not among -3 to 2"),
        ("LogSoftmax", [T(2, dtype=int32), 0, T(2)], "self must hold floats"),
        ("SoftmaxBackward", [X, T(5), 0, X], r"output must have the shape \[3, 4, 5\]"),
        ("SoftmaxCrossEntropyWithLogits", [X, X, T(3), X], "features must have two axes"),
        ("LayerNorm", [X, [4], None, None, 0, X, None, None], "must end in the normalised shape"),
        ("LayerNorm", [X, [-5], None, None, 0, X, None, None], "must not be negative"),
        ("LayerNorm", [X, [5], C, None, 0, X, None, None], r"weight must have the shape \[5\]"),
        ("RmsNorm", [X, T(5), 0, X, T(3)], r"rstdOut must have the shape \[3, 4, 1\]"),
        ("GroupNorm", [X, C, C, 3, 4, 6, 2, 0, X, None, None], r"must be \[3, 4, 5\]"),
        ("GroupNorm", [X, C, C, 3, 4, 5, 3, 0, X, None, None], "do not make 3 equal groups"),
        ("BatchNorm", [X, C, C, None, C, False, 0, 0, X, None, None], "needs a running mean"),
        ("BatchNorm", [T(1, 4), C, C, C, C, True, 0, 0, X, None, None], "needs two values"),
        ("BatchNorm", [C, C, C, C, C, True, 0, 0, C, None, None], "a batch and channels"),
    ],
)
def test_refusals(dist, name, arguments, message):
    check_refusal(dist, name, arguments, message)
