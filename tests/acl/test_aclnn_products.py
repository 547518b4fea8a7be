"""The aclnn matrix products and triangular systems, against PyTorch."""

from ctypes import byref, c_uint64
from math import nan

import pytest
import torch
from aclnn_harness import (
    FLOATS,
    INTEGERS,
    TYPE_CODES,
    AclError,
    Row,
    T,
    check,
    check_refusal,
    in_float64,
    library,
    rows,
    unit,
    whole,
)
from torch import bfloat16, float16, float32, float64, int8, int32, uint8

A, B = unit(3, 7), unit(7, 5)
NARROW = (float32, float16, bfloat16)


def product(name, *operands, **options):
    def multiply(a, b, _):
        dtype = torch.promote_types(a.dtype, b.dtype)
        wide = float64 if dtype.is_floating_point else torch.int64
        return (a.to(wide) @ b.to(wide)).to(dtype)

    return Row(name, multiply, *operands, 0, **options)


def added(name, *arguments, **options):
    def add(x, a, b, beta, alpha, _):
        return getattr(torch, name.lower())(x, a, b, beta=beta, alpha=alpha)

    return Row(name, in_float64(add), *arguments, 1, **options)


@rows(
    product("Matmul", unit(2, 1, 3, 7), unit(4, 7, 5)),
    product("Matmul", unit(7), unit(2, 7, 5)),
    product("Matmul", unit(2, 3, 7), unit(7)),
    product("Matmul", unit(7), unit(7)),
    product("Matmul", unit(2, 3, 7), lambda dtype: B.make(dtype).expand(2, 7, 5)),
    product("Matmul", T(3, 7, within=(0, 99)), T(7, 5, within=(0, 99)), types=INTEGERS),
    product("Matmul", whole(2, 33, 300), whole(300, 70), types=(float32, float16), tolerance=0),
    product("Mm", A, B),
    product("Mm", A, unit(7, 5, dtype=float16)),
    product("Mm", unit(3, 0), unit(0, 5)),
    product("Mm", unit(0, 7), B),
    product("BatchMatMul", unit(2, 3, 7), unit(2, 7, 5)),
    product("BatchMatMul", unit(1, 3, 7), unit(2, 7, 1)),
    product("Mv", A, unit(7)),
    *[added("Addmm", unit(*shape), A, B, 0.5, -2) for shape in [(3, 5), (3, 1), ()]],
    added("Addmm", unit(5), A, B, 1, 1),
    added("Addmm", unit(3, 5), A, B, 1, 1),
    added("Addmm", lambda dtype: torch.full((5,), nan, dtype=dtype), A, B, 0, 1),
    added("Addmm", unit(5), unit(3, 0), unit(0, 5), 2, 1),
    added("Addmm", T(5), T(3, 7), T(7, 5), 2, -3, types=(int32, int8)),
    added("Baddbmm", unit(2, 1, 5), unit(2, 3, 7), unit(2, 7, 5), 1, 0.25),
    Row("Ger", torch.outer, T(3), T(5), types=(*FLOATS, int32)),
    Row("Ger", torch.outer, T(3, dtype=int32), T(0)),
)
def test_products(dist, row):
    check(dist, row)


@in_float64
def dequantized_product(x, weight, scale, offset, _, __, bias, group):
    def spread(values):
        return values.repeat_interleave(group, 0)[: len(weight)] if group else values

    weight = (weight + (0 if offset is None else spread(offset))) * spread(scale)
    return x @ weight + (0 if bias is None else bias.flatten())


def quantized(x, scales, group, offset=False, bias=None):
    weight, scale = T(x.shape[-1], 6, dtype=int8, within=(-128, 128)), T(*scales, within=(0, 0.005))
    arguments = x, weight, scale, T(*scales) if offset else None, None, None, bias, group
    return Row("WeightQuantBatchMatmulV2", dequantized_product, *arguments, types=NARROW)


@rows(
    quantized(unit(3, 8), [1], 0),
    quantized(unit(3, 8), [6], 0, offset=True, bias=unit(6)),
    quantized(unit(2, 3, 8), [1, 6], 0, bias=unit(1, 6, dtype=float32)),
    quantized(unit(3, 8), [2, 6], 4, offset=True),
    quantized(unit(1, 10), [3, 6], 4),
    quantized(unit(1, 10), [1, 6], 32),
    quantized(unit(0, 8), [2, 6], 4),
    quantized(unit(3, 0), [6], 0),
)
def test_quantized_weights(dist, row):
    check(dist, row)


@pytest.mark.parametrize("by_columns", [False, True])
def test_weights_of_four_bits(dist, by_columns):
    x, weight, scale = whole(3, 8)(float16), torch.randint(-8, 8, (8, 6)), whole(2, 6)(float16)
    expected = dequantized_product(x, weight, scale, None, None, None, None, 4)
    stored = (weight.T if by_columns else weight).flatten() & 15
    with library(dist).scope() as nn:
        block = nn.upload(torch.cat([stored[:1], stored[::2] | stored[1::2] << 4]).to(uint8))
        packed = nn.tensor(block, torch.int4, [8, 6], [1, 8] if by_columns else [6, 1], offset=2)
        arguments = [x, packed, scale, None, None, None, None, 4]
        assert torch.equal(*nn.results("WeightQuantBatchMatmulV2", arguments, [expected]), expected)
        arguments[1] = nn.tensor(block, torch.int4, [8, 6], offset=1)
        with pytest.raises(AclError, match="weight holds int4, so its runs must start"):
            nn.results("WeightQuantBatchMatmulV2", arguments, [expected])


@rows(Row("TransMatmulWeight", lambda weight: weight, B, tolerance=0))
def test_weights_keep_their_form(dist, row):
    check(dist, row)


def test_weights_that_were_transformed_may_be_called_nz(dist):
    x, weight, size = whole(3, 7)(float16), whole(7, 5)(float16), c_uint64()
    with library(dist).scope() as nn:
        shape = nn.argument("aclIntArray", [7, 5], None, None)
        nn.call("aclnnCalculateMatmulWeightSizeV2", shape, TYPE_CODES[float16], byref(size))
        assert size.value == weight.numel()
        placed = nn.place(weight)
        nn.run("TransMatmulWeight", placed)
        named = nn.tensor(placed.data, float16, [7, 5], form=29)
        assert torch.equal(*nn.results("Mm", [x, named, 2], [x @ weight]), x @ weight)


@in_float64
def solve(b, a, upper, transpose, unitriangular):
    system, upper = (a.mT, not upper) if transpose else (a, upper)
    x = torch.linalg.solve_triangular(system, b, upper=upper, unitriangular=unitriangular)
    return x, a.expand(*x.shape[:-1], -1)


def matrices(*shape):
    return lambda dtype: unit(*shape).make(dtype) + 3 * torch.eye(shape[-1], dtype=dtype)


@rows(
    *[
        Row("TriangularSolve", solve, unit(2, 1, 5, 3), matrices(3, 5, 5), *flags)
        for flags in [(n & 1 > 0, n & 2 > 0, n > 3) for n in range(6)]
    ],
    Row("TriangularSolve", solve, unit(4, 0), matrices(4, 4), True, False, False),
    Row("TriangularSolve", solve, unit(0, 2), matrices(0, 0), True, False, False),
)
def test_triangular_systems(dist, row):
    check(dist, row)


OUT, BYTES, FLAGS = T(3, 5), T(7, 5, dtype=int8), T(3, 3, dtype=torch.bool)
QUANTIZED = "WeightQuantBatchMatmulV2"


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Matmul", [A, A, OUT, 0], r"self is float32\[3, ?7\], mat2 is"),
        ("Matmul", [T(), B, OUT, 0], "self is float32"),
        ("Matmul", [T(2, 3, 7), T(3, 7, 5), OUT, 0], "broadcast"),
        ("Matmul", [A, B, T(5, 3), 0], r"out must have the shape \[3, 5\]"),
        ("Matmul", [A, B, T(3, 5, dtype=int32), 0], "out cannot hold"),
        ("Matmul", [A, B, OUT, 4], "cubeMathType is 4"),
        ("Matmul", [FLAGS, FLAGS, FLAGS, 0], "booleans have no matrix product"),
        ("Mm", [T(7), B, T(5), 0], "self must have the rank 2"),
        ("BatchMatMul", [T(1, 3, 7), B, OUT, 0], "mat2 must have the rank 3"),
        ("Mv", [A, B, OUT, 0], "vec must have the rank 1"),
        ("Addmm", [T(2, 3, 5), A, B, 1, 1, OUT, 0], "does not broadcast"),
        ("Addmm", [*[T(3, 3, dtype=int32)] * 3, 0.5, 1, T(3, 3), 0], "whole numbers"),
        ("Ger", [A, T(5), OUT], "self must have the rank 1"),
        (QUANTIZED, [A, B, T(5), None, None, None, None, 0, OUT], "weight must hold int8"),
        (QUANTIZED, [A, BYTES, T(5), None, None, None, None, 4, OUT], r"shape \[2, 5\]"),
        (QUANTIZED, [A, BYTES, T(5), None, None, None, None, -1, OUT], "must not be negative"),
        (QUANTIZED, [A, BYTES, T(5), None, T(5), None, None, 0, OUT], "quantScale is not supp"),
        ("TransMatmulWeight", [T(5)], "must have two axes"),
        ("TriangularSolve", [OUT, A, True, False, False, OUT, A], "A must hold square matrices"),
        ("TriangularSolve", [OUT, T(3, 3, dtype=float64), 0, 0, 0, OUT, A], "A must hold float32"),
    ],
)
def test_refusals(dist, name, arguments, message):
    check_refusal(dist, name, arguments, message)
