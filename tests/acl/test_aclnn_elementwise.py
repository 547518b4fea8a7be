"""The aclnn operators that work on each element by itself, against PyTorch."""

import itertools
from math import inf, nan

import pytest
import torch
import torch.nn.functional as F
from aclnn_harness import (
    ALL,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Row,
    T,
    assert_close,
    check,
    check_refusal,
    library,
    rows,
)
from torch import bfloat16, float16, float32, float64, int8, int32, int64, uint8

X = T(2, 3, 5)
POSITIVE, UNIT, MASK = T(3, 5, within=(1, 9)), T(3, 5, within=(-1, 1)), T(3, 1, dtype=torch.bool)
REAL = (*FLOATS, int32)
WIDE = (float32, float64)


def edges(dtype):
    return torch.tensor([0, -0.0, 0.5, -1.5, 2.5, 3, -3, 30, -30, inf, -inf, nan], dtype=dtype)


def named(name):
    return getattr(torch, name.lower())


def once(function):
    """PyTorch rounds some formulas on 16-bit floats at every step, and their scalars too."""

    def rounded(*arguments):
        wide = [x.float() if getattr(x, "dtype", 0) in FLOATS[1:3] else x for x in arguments]
        result = function(*wide)
        return result.to(arguments[0].dtype) if arguments[0].is_floating_point() else result

    return rounded


@rows(
    *[Row(n, named(n), X, types=NUMBERS) for n in ["Abs", "Neg", "Relu", "Floor", "Ceil", "Round"]],
    Row("Sign", torch.sign, X, types=ALL),
    *[Row(n, named(n), X, types=REAL) for n in ["Exp", "Expm1", "Erf", "Sigmoid", "Sin", "Cos"]],
    *[Row(n, named(n), X, types=REAL) for n in ["Tan", "Atan", "Sinh", "Cosh", "Tanh"]],
    *[Row(n, named(n), UNIT) for n in ["Asin", "Acos"]],
    *[Row(n, named(n), POSITIVE, types=REAL) for n in ["Sqrt", "Reciprocal", "Log", "Log1p"]],
    Row("Rsqrt", once(torch.rsqrt), POSITIVE, types=REAL),
    *[Row(n, named(n), edges, types=WIDE) for n in ["Abs", "Sign", "Relu", "Round", "Exp", "Log"]],
    *[Row(n, named(n), edges, types=WIDE) for n in ["Sqrt", "Rsqrt", "Tanh", "Sigmoid", "Erf"]],
    Row("Exp", torch.exp, T(), types=WIDE),
    Row("Exp", torch.exp, T(2, 0, 3), types=WIDE),
    Row("Tanh", torch.tanh, T(7, 33, 129), types=(float32, float16)),
)
def test_unary(dist, row):
    check(dist, row)


def swiglu(x, dim):
    gate, value = x.chunk(2, dim)
    return F.silu(gate) * value


def geglu(x, dim, approximate, left):
    gate, value = x.double().chunk(2, dim)[:: 1 if left else -1]
    gate = F.gelu(gate, approximate=["tanh", "none"][approximate])
    return (gate * value).to(x.dtype), gate.to(x.dtype)


@rows(
    *[Row(n, once(getattr(F, n.lower())), X) for n in ["Silu", "Mish", "Gelu"]],
    *[Row(n, getattr(F, n.lower()), X) for n in ["Hardsigmoid", "Hardswish"]],
    Row("GeluV2", once(lambda x, _: F.gelu(x)), X, 0),
    Row("GeluV2", once(lambda x, _: F.gelu(x, approximate="tanh")), X, 1),
    Row("LeakyRelu", F.leaky_relu, X, 0.1),
    Row("LeakyRelu", F.leaky_relu, edges, -2, types=WIDE),
    Row("Elu", once(torch.ops.aten.elu), X, 1.3, 0.7, 1.9),
    Row("Elu", torch.ops.aten.elu, edges, 1, 1, 1, types=WIDE),
    Row("Softplus", F.softplus, X, 1.7, 3),
    Row("Softplus", F.softplus, edges, 1, 20, types=WIDE),
    Row("Threshold", F.threshold, X, 1, 7, types=NUMBERS),
    Row("Threshold", F.threshold, edges, 0.5, -0.1),
    Row("SwiGlu", once(swiglu), T(3, 4, 6), -1),
    Row("SwiGlu", once(swiglu), T(3, 4, 6), 1),
    Row("GeGluV3", geglu, T(3, 4, 6), 2, 1, True),
    Row("GeGluV3", geglu, T(4, 5), 0, 0, False),
)
def test_activations(dist, row):
    check(dist, row)


def add(x, y, alpha):
    return torch.add(x, y, alpha=alpha)


def sub(x, y, alpha):
    return torch.sub(x, y, alpha=alpha)


def div(x, y, mode):
    return torch.div(x, y, rounding_mode=[None, "trunc", "floor"][mode])


def divisors(dtype):
    return torch.tensor([-3, -2, 1, 2, 3]).to(dtype)


def expanded(dtype):
    return T(2, 1, 5).make(dtype).expand(2, 3, 5)


@rows(
    Row("Add", add, X, T(3, 1), 1, types=ALL),
    Row("Add", once(add), T(2, 1, 5), T(3, 1), 3, types=NUMBERS),
    Row("Add", once(add), X, expanded, -0.3),
    Row("Add", add, T(0, 1), T(4), 1),
    Row("Add", add, T(), T(), 2, types=WIDE),
    Row("Add", add, T(2, 1, 3, 1, 2, 2, 1, 3), T(2, 1, 2, 1, 1, 2, 3), 1, types=WIDE),
    Row("Add", add, T(65, 3, 301), T(3, 1), 1, types=(float32, int8)),
    Row("Adds", once(add), X, 0.3, 2, types=REAL),
    Row("Adds", add, X, 2**60 + 1, 1, types=(int64,)),
    Row("Sub", once(sub), X, T(5), 2, types=NUMBERS),
    Row("Subs", sub, X, 3, 1, types=NUMBERS),
    Row("Mul", torch.mul, X, T(2, 1, 1), types=ALL),
    Row("Muls", torch.mul, X, 0.1, types=REAL),
    Row("Muls", torch.mul, X, 100, types=INTEGERS),
    Row("Div", torch.div, X, POSITIVE, types=NUMBERS),
    Row("Div", torch.div, edges, lambda dtype: edges(dtype)[:, None], types=WIDE),
    Row("Divs", torch.div, X, 3, types=REAL),
    *[Row("DivMod", once(div), T(9, 1), divisors, mode, types=NUMBERS) for mode in range(3)],
    Row("DivMod", div, edges, lambda dtype: edges(dtype)[:, None], 2, types=WIDE),
    Row("DivMods", div, lambda dtype: torch.arange(-9, 9, dtype=dtype), 0.1, 2, types=WIDE),
    Row("DivMods", div, X, -3, 1, types=(int32,)),
    Row("PowTensorTensor", torch.pow, POSITIVE, T(5, within=(0, 4)), types=NUMBERS),
    *[Row("PowTensorScalar", once(torch.pow), POSITIVE, e, types=REAL) for e in (2, 0.5, -1.5)],
    Row("PowScalarTensor", torch.pow, 2.5, X, types=REAL),
    Row("Maximum", torch.maximum, X, T(5), types=ALL),
    Row("Minimum", torch.minimum, X, T(5), types=ALL),
    Row("Maximum", torch.maximum, edges, lambda dtype: edges(dtype)[:, None], types=WIDE),
    Row("Clamp", torch.clamp, X, 1, 2, types=NUMBERS),
    Row("Clamp", torch.clamp, X, None, 0.3, types=REAL),
    Row("Clamp", torch.clamp, edges, 2, 1),
    Row("Clamp", torch.clamp, edges, nan, None, types=WIDE),
    Row("ClampMin", torch.clamp_min, X, 1, types=NUMBERS),
    Row("ClampMax", torch.clamp_max, edges, 0.1),
    Row("Addcmul", lambda x, a, b, v: x.addcmul(a, b, value=v), X, T(5), UNIT, 2, types=REAL),
    Row("Addcdiv", lambda x, a, b, v: x.addcdiv(a, b, value=v), X, T(5), POSITIVE, 0.7),
)
def test_arithmetic(dist, row):
    check(dist, row)


def tenths(dtype):
    return (torch.arange(-3, 4) / 10).to(dtype)


COMPARISONS = ["Eq", "Ne", "Lt", "Le", "Gt", "Ge"]


@rows(
    *[Row(f"{n}Tensor", named(n), X, T(5), types=(int32, torch.bool)) for n in COMPARISONS],
    *[Row(f"{n}Tensor", named(n), edges, lambda t: edges(t)[:, None]) for n in COMPARISONS],
    *[Row(f"{n}Scalar", named(n), tenths, 0.1, types=REAL) for n in COMPARISONS],
    Row("GtScalar", lambda x, limit: (x > limit).to(x.dtype), X, 0),
    Row("LogicalNot", torch.logical_not, X, types=(torch.bool, int8)),
    Row("LogicalNot", torch.logical_not, edges),
    Row("LogicalAnd", torch.logical_and, T(3, 5), MASK, types=(torch.bool, int32)),
    Row("LogicalOr", torch.logical_or, T(3, 5), MASK, types=(torch.bool, int32)),
    Row("LogicalXor", torch.logical_xor, T(3, 5), MASK, types=(torch.bool, int32)),
    Row("SWhere", torch.where, MASK, T(2, 1, 5), T(5), types=ALL),
    Row("SWhere", torch.where, MASK, T(5, dtype=int32), T()),
    Row("InplaceMaskedFillScalar", torch.masked_fill, X, MASK, 1, types=ALL),
    Row("InplaceMaskedFillScalar", torch.masked_fill, X, MASK, -inf),
)
def test_logic(dist, row):
    check(dist, row)


@pytest.mark.parametrize("shape", [(4,), ()], ids=["tensor", "no axes"])
def test_every_pair_of_types_is_promoted_as_in_pytorch(dist, shape):
    torch.manual_seed(0)
    for first, second in itertools.product(ALL, repeat=2):
        # Values this large overflow or round in a way that shows the type of the product.
        x, y = T(4, within=(50, 120)).make(first), T(*shape, within=(50, 120)).make(second)
        expected = (x * y).double()
        with library(dist).scope() as nn:
            [found] = nn.results("Mul", [x, y], [expected])
        assert_close(found, expected, 0, f"{first} and {second}")


@pytest.mark.parametrize("dtype", [*ALL, torch.uint16, torch.uint32, torch.uint64])
def test_a_scalar_may_have_any_type(dist, dtype):
    scalar, x = torch.tensor(100).to(dtype), torch.arange(3, dtype=int64)
    expected = x + scalar.item()
    with library(dist).scope() as nn:
        assert_close(*nn.results("Adds", [x, scalar, 1], [expected]), expected, 0)


WHOLE, FLAGS = T(2, 3, 5, dtype=int32), T(2, 3, 5, dtype=torch.bool)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Add", [X, T(4), 1, X], r"do not broadcast \(self is float32\[2, 3, 5\], other is"),
        ("Add", [X, X, 1, T(3, 5)], r"out must have the shape \[2, 3, 5\], not \[3, 5\]"),
        ("Add", [T(5), T(5), 1, X], r"out must have the shape \[5\]"),
        ("Add", [X, X, 1, WHOLE], "the result is float32, which out cannot hold as int32"),
        ("Add", [WHOLE, WHOLE, 0.5, WHOLE], "the factor 0.5 must be whole"),
        ("Add", [T(1, dtype=torch.uint64), T(1, dtype=int8), 1, X], "no type holds both"),
        ("InplaceAdd", [T(5), X, 1], r"selfRef must have the shape \[2, 3, 5\]"),
        ("InplaceDivs", [WHOLE, 2], "selfRef cannot hold as int32"),
        ("Sub", [FLAGS, FLAGS, 1, FLAGS], "booleans cannot be subtracted"),
        ("Neg", [FLAGS, FLAGS], "self must hold numbers"),
        ("Gelu", [WHOLE, X], "self must hold floats, not int32"),
        ("GeluV2", [X, 2, X], "approximate is 2"),
        ("DivMod", [X, X, 3, X], "mode is 3"),
        ("PowTensorScalar", [WHOLE, -1, WHOLE], "negative exponent -1"),
        ("Clamp", [X, None, None, X], "must not both be absent"),
        ("SwiGlu", [X, 2, X], "dim 2 has the odd size 5"),
        ("SwiGlu", [X, -4, X], "dim -4 is not among -3 to 2"),
        ("SWhere", [X, X, X, X], "condition must hold bool or uint8"),
        ("InplaceMaskedFillScalar", [T(5), MASK, 0], "mask has the shape"),
        ("InplaceMaskedFillScalar", [T(3, 5, dtype=uint8), MASK, 256], "256 is out of range"),
        ("Addcdiv", [X, WHOLE, WHOLE, 1, X], "must hold floats"),
        ("Exp", [T(5, dtype=bfloat16), T(5, dtype=torch.bool)], "the result is bfloat16"),
    ],
)
def test_refusals(dist, name, arguments, message):
    check_refusal(dist, name, arguments, message)
