"""The aclnn convolutions, pools and resamplers, against PyTorch."""

import functools
from math import inf, nan

import pytest
import torch
import torch.nn.functional as F
from aclnn_harness import WIDTHS, Row, T, check, check_refusal, in_float64, rows, unit, whole
from torch import float16, float32, int8, int32, uint8

X = unit(2, 4, 7, 6)
Exact = functools.partial(Row, tolerance=0)


@in_float64
def convolve(x, weight, bias, stride, padding, dilation, transposed, extra, groups, _):
    steps = stride, padding, dilation
    return torch.convolution(x, weight, bias, *steps, transposed, extra or [0], groups)


def convolution(x, weight, bias=None, steps=([1], [0], [1]), extra=None, groups=1, **options):
    """With `extra` padding for the output, it is transposed."""
    arguments = x, weight, bias, *steps, extra is not None, extra, groups, 0
    return Row("Convolution", convolve, *arguments, **options)


@rows(
    convolution(X, unit(3, 4, 3, 2), unit(3), ([2, 1], [1, 2], [1, 2])),
    convolution(X, unit(6, 2, 3, 3), groups=2),
    convolution(X, unit(4, 1, 3, 3), unit(4), ([1], [1], [1]), groups=4),
    convolution(X, unit(5, 4, 1, 1), unit(5), ([2], [1], [1])),
    convolution(unit(2, 3, 9), unit(4, 3, 3), unit(4), ([2], [1], [2])),
    convolution(unit(1, 2, 4, 5, 4), unit(3, 2, 2, 3, 2), None, ([1, 2, 1], [1, 0, 1], [1])),
    convolution(unit(0, 4, 7, 6), unit(3, 4, 3, 3)),
    convolution(X, unit(4, 3, 3, 2), unit(6), ([2, 3], [1, 0], [1, 2]), [1, 2], groups=2),
    convolution(unit(1, 3, 5), unit(3, 2, 4), None, ([3], [0], [1]), [0]),
    convolution(unit(1, 3, 5), unit(3, 2, 2), unit(2), ([1], [1], [3]), [2]),
    convolution(unit(1, 2, 3, 2, 3), unit(2, 2, 2, 2, 2), unit(2), ([2], [0], [1]), [1, 0, 1]),
    convolution(
        *(whole(1, 32, 18, 18), whole(40, 32, 3, 3), whole(40), ([1], [1], [1])),
        types=(float32,),
        tolerance=0,
    ),
)
def test_convolution(dist, row):
    check(dist, row)


@in_float64
def average(x, kernel, stride, padding, ceil, with_padding, divisor, _):
    return F.avg_pool2d(x, kernel, stride, padding, ceil, with_padding, divisor or None)


def largest(x, kernel, stride, _, padding, dilation, ceil):
    if len(padding) == 4:
        x, padding = F.pad(x, padding[2:] + padding[:2], value=-inf), 0
    return F.max_pool2d(x, kernel, stride, padding, dilation, ceil)


def with_indices(dtype):
    def pool(*arguments):
        values, indices = torch.ops.aten.max_pool2d_with_indices(*arguments)
        return values, indices.to(dtype)

    return pool


def with_mask(x, kernel, *steps):
    values, indices = torch.ops.aten.max_pool2d_with_indices(x, kernel, *steps)
    stride, padding, dilation, _ = steps
    # Counted from 1, since the padding is 0.
    places = torch.arange(1.0, x.shape[-2:].numel() + 1).view(1, *x.shape[-2:])
    taps = F.unfold(places, kernel, dilation, padding, stride)
    mask = (taps == indices.flatten(-2).unsqueeze(-2) + 1).to(int8)
    windows = mask.shape[-1]
    return values, F.pad(mask, [0, (-(-windows // 16) + 1) * 32 - windows])


def edges(dtype):
    image = [[-inf, -inf, 1, 1, 0, nan], [-inf, -inf, 1, 1, inf, 2]]
    return torch.tensor([image], dtype=dtype)


@rows(
    Row("AvgPool2d", average, X, [2], [], [0], False, True, 0, 0),
    Row("AvgPool2d", average, unit(3, 7, 6), [3, 2], [1, 2], [1, 0], False, False, 0, 0),
    *[
        Row("AvgPool2d", average, X, [3, 3], [3, 2], [1, 1], True, with_padding, divisor, 0)
        for with_padding, divisor in [(True, 0), (False, 0), (False, 5), (True, -2)]
    ],
    Row("AvgPool2d", average, unit(1, 1, 5, 2), [2, 3], [2], [1, 0], True, True, 0, 0),
    Row("AvgPool2d", average, unit(0, 2, 4, 4), [2], [2], [0], False, True, 3, 0),
    Exact("MaxPool", largest, X, [3, 2], [2, 1], 0, [1, 1], [1, 2], False),
    Exact("MaxPool", largest, X, [3], [2], 0, [0, 1, 1, 0], [1], False),
    Exact("MaxPool", largest, unit(3, 5, 6), [2], [], 0, [1], [1], True),
    Exact("MaxPool", largest, edges, [2], [2], 0, [0], [1], False),
    *[
        Exact("MaxPool2dWithIndices", with_indices(dtype), x, [3, 2], [2], [1], [1, 2], True)
        for x, dtype in [(whole(2, 3, 7, 6), torch.int64), (unit(3, 6, 5), int32)]
    ],
    Exact("MaxPool2dWithIndices", with_indices(int32), edges, [2], [2], [0], [1], False),
    Exact("MaxPool2dWithIndices", with_indices(int32), T(0, 2, 4, 4), [2], [2], [0], [1], False),
    Exact("MaxPool2dWithMask", with_mask, whole(2, 3, 7, 6), [3, 2], [2, 1], [1, 1], [1, 2], False),
    Exact("MaxPool2dWithMask", with_mask, unit(3, 4, 2), [2, 3], [2, 1], [0, 1], [1, 1], False),
    *[
        Row("AdaptiveAvgPool2d", in_float64(F.adaptive_avg_pool2d), X, size)
        for size in ([1, 1], [3, 4], [7, 3], [9, 13])
    ],
    Row("AdaptiveAvgPool2d", in_float64(F.adaptive_avg_pool2d), edges, [1, 4]),
)
def test_pools(dist, row):
    check(dist, row)


def unfold(x, *window):
    return F.unfold(x.double(), *[steps * (2 // len(steps)) for steps in window]).to(x.dtype)


@in_float64
def bilinear(x, size, align, *scales):
    return torch.ops.aten.upsample_bilinear2d(x, size, align, *[scale or None for scale in scales])


@rows(
    *[
        Exact("UpsampleNearest2d", F.interpolate, T(2, 3, 7, 6, within=(0, 99)), size, types=types)
        for size, types in [
            ([14, 18], (float32, uint8)),
            ([3, 47], (float16,)),
            ([7, 6], WIDTHS[:1]),
        ]
    ],
    Exact("UpsampleNearest2d", F.interpolate, T(0, 3, 7, 6), [2, 2]),
    *[
        Row("UpsampleBilinear2d", bilinear, X, size, align, 0, 0)
        for size in ([14, 17], [1, 4])
        for align in (False, True)
    ],
    Row("UpsampleBilinear2d", bilinear, X, [11, 4], False, 1.7, 0.75),
    Row("UpsampleBilinear2d", bilinear, unit(1, 2, 1, 1), [3, 2], True, 0, 0),
    Exact("Im2col", unfold, T(2, 3, 7, 6), [3, 2], [1, 2], [1, 2], [2, 1], types=WIDTHS),
    Exact("Im2col", unfold, T(3, 4, 5), [4], [1], [0], [1]),
    Exact("Im2col", unfold, T(0, 3, 4, 5), [2], [1], [3], [2]),
)
def test_resampling(dist, row):
    check(dist, row)


W, ONE = T(3, 4, 3, 3), [1]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Convolution", [X, T(3, 5, 3, 3), None, ONE, ONE, ONE, False, None, 1, X, 0], "channels"),
        ("Convolution", [X, W, T(4), ONE, ONE, ONE, False, None, 1, X, 0], "bias"),
        ("Convolution", [X, T(3, 4), None, ONE, ONE, ONE, False, None, 1, X, 0], "3 to 5 axes"),
        ("Convolution", [X, W, None, [0], ONE, ONE, False, None, 1, X, 0], r"stride \[0\]"),
        ("Convolution", [X, W, None, ONE, ONE * 3, ONE, False, None, 1, X, 0], "one for each of 2"),
        ("Convolution", [X, W, None, ONE, ONE, [9], False, None, 1, X, 0], "window"),
        ("Convolution", [X, W, None, ONE, ONE, ONE, False, None, 0, X, 0], "groups is 0"),
        ("Convolution", [X, W, None, ONE, ONE, ONE, True, ONE, 1, X, 0], "less than the stride"),
        ("Convolution", [X, W, None, ONE, ONE, ONE, False, None, 1, X, 0], r"shape \[2, 3, 7, 6\]"),
        ("AvgPool2d", [X, [2], [2], [2], False, True, 0, 0, X], "at most half of kernelSize"),
        ("AvgPool2d", [T(7, 6), [2], [2], ONE, False, True, 0, 0, X], "3 or 4 axes"),
        ("AvgPool2d", [X, [9], ONE, [0], False, True, 0, 0, X], "window"),
        ("MaxPool", [X, [2], [2], 1, ONE, ONE, False, X], "autoPad 1 is not supported"),
        ("MaxPool", [T(1, 2, 2, dtype=int32), ONE, ONE, 0, [0], ONE, False, X], "must hold floats"),
        ("MaxPool2dWithIndices", [X, ONE, ONE, [0], ONE, False, X, X], "indices must hold int64"),
        ("MaxPool2dWithMask", [X, ONE, ONE, [0], ONE, False, X, X], "indices must hold int8"),
        ("AdaptiveAvgPool2d", [X, [2], X], "two positive numbers"),
        ("UpsampleNearest2d", [X, [2, 2**40], X], "places along an axis"),
        ("UpsampleBilinear2d", [T(1, 1, 0, 2), [2, 2], False, 0, 0, X], "not empty"),
        ("Im2col", [X, [4], [3], [0], ONE, X], "a window that spans 10 does not fit"),
    ],
)
def test_refusals(dist, name, arguments, message):
    check_refusal(dist, name, arguments, message)
