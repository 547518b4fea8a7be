"""Elementwise operators against NumPy and ONNX Runtime: every type, broadcasts, and shapes."""

import numpy as np
import pytest
from graphs import RANDOM, Graph, assert_same, f32, floats, i64
from onnx import TensorProto, numpy_helper

import despina

MICROSOFT = "com.microsoft"
FLOATS = [np.float16, np.float32, np.float64]
INTEGERS = [np.dtype(f"{sign}int{bits}").type for sign in ["", "u"] for bits in [8, 16, 32, 64]]


def values(dtype, *shape):
    """Small and never zero, so that some are equal and any may divide."""
    signs = RANDOM.choice([1, 1 if np.dtype(dtype).kind == "u" else -1], shape)
    scale = 0.75 if dtype in FLOATS else 1
    return np.asarray(RANDOM.integers(1, 12, shape) * signs * scale).astype(dtype)


def expect(g, pairs):
    """Each output of the graph is exactly the array beside it."""
    got = g.session(*(name for name, _ in pairs)).run(None, g.feeds)
    for found, (name, want) in zip(got, pairs, strict=True):
        np.testing.assert_array_equal(found, want, err_msg=name, strict=True)


ON_NUMBERS = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Mod": np.mod,
    "Min": np.minimum,
    "Max": np.maximum,
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
}
ON_BITS = {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor}


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_every_number_type(dtype):
    g = Graph(28)
    a, b = values(dtype, 3, 1, 131), values(dtype, 5, 131)
    x, y = g.open_input(a), g.input(b)
    functions = ON_NUMBERS | (ON_BITS if dtype in INTEGERS else {})
    low, high = np.array(2, dtype), np.array(7, dtype)
    pairs = [
        *((getattr(g, name)(x, y), function(a, b)) for name, function in functions.items()),
        (g.Div(x, y), (a.astype(np.float64) / b).astype(dtype)),
        (g.Mod(x, y, fmod=1), np.fmod(a, b)),
        (g.Where(g.Less(x, y), x, low), np.where(a < b, a, low)),
        (g.Max(x, y, high), np.maximum(np.maximum(a, b), high)),
        (g.Clip(x, low, high), np.clip(a, low, high)),
        (g.Clip(x, "", g.input(low)), np.minimum(a, low)),
        (g.Abs(x), np.abs(a)),
        (g.Sign(x), np.sign(a)),
        (g.PRelu(y, b[0]), np.where(b < 0, b * b[0], b)),
    ]
    if np.dtype(dtype).kind != "u":
        pairs += [(g.Neg(x), -a), (g.Relu(x), np.maximum(a, 0))]
    if dtype in INTEGERS:
        pairs += [
            (g.BitwiseNot(x), ~a),
            (g.BitShift(x, y, direction="LEFT"), a << b),
            (g.BitShift(x, y, direction="RIGHT"), a >> b),
        ]
    expect(g, pairs)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "other",
    [(), (67,), (45, 1), (3, 1, 1), (2, 3, 1, 1), (2, 1, 45, 67), (2, 3, 45, 67), (2, 1, 1, 1, 1)],
    ids=str,
)
def test_broadcasts_in_either_layout(other, channels_last):
    g = Graph()
    a, b = floats(2, 3, 45, 67), floats(*other)
    x, y = g.open_input(a), g.open_input(b)
    if channels_last:
        x = g.Conv(x, np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1))
    pairs = [
        (g.Sub(x, y), a - b),
        (g.Div(y, x), b / a),
        (g.Where(g.Greater(y, f32(0)), x, y), np.where(b > 0, a, b)),
        (g.Xor(g.Less(x, y), g.Not(g.Less(y, f32(0)))), (a < b) ^ (b >= 0)),
        (g.Sum(x, y, x), a + b + a),
    ]
    expect(g, pairs)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)], ids=str)
def test_scalars_and_empty_tensors(shape):
    g = Graph()
    x = g.open_input(floats(*shape))
    chosen = g.Where(g.IsNaN(x), f32(1), g.Mean(g.Exp(x), g.Pow(x, f32(2))))
    g.check(chosen, g.Cast(x, to=TensorProto.INT8), *g.Dropout(x, outputs=2))


FUNCTIONS = """
    Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Floor Ceil Round Reciprocal
    Softplus Softsign Mish HardSwish HardSigmoid LeakyRelu Elu Selu Celu Shrink
"""
UNARY = [
    *((name, {}) for name in FUNCTIONS.split()),
    *((name, {"alpha": 0.3}) for name in ["LeakyRelu", "Elu", "Selu", "Celu", "ThresholdedRelu"]),
    ("HardSigmoid", {"alpha": 0.7, "beta": 0.1}),
    ("Shrink", {"lambd": 1.0, "bias": 0.25}),
    ("Gelu", {"domain": MICROSOFT}),
    ("FastGelu", {"domain": MICROSOFT}),
    ("QuickGelu", {"domain": MICROSOFT, "alpha": 1.3}),
]


@pytest.mark.parametrize(("operator", "attributes"), UNARY)
def test_functions_of_one_float(operator, attributes):
    g, wide = Graph(), Graph()
    x = floats(3, 7001) * 2
    output = getattr(g, operator)(g.open_input(x), **attributes)
    g.check(output)
    # ONNX Runtime lacks most of these in float64, so the float32 answer is the reference.
    double = getattr(wide, operator)(wide.input(x.astype(np.float64)), **attributes)
    [got], [want] = wide.session(double).run(None, wide.feeds), g.session(output).run(None, g.feeds)
    assert_same(got, want.astype(np.float64))


@pytest.mark.parametrize("operator", ["BiasGelu", "FastGelu"])
def test_gelu_with_a_bias(operator):
    g = Graph()
    g.check(getattr(g, operator)(g.open_input(floats(2, 5, 37)), floats(37), domain=MICROSOFT))


@pytest.mark.parametrize("exponent", [2, 3, 0.5, -0.5, -1, 1, 0, 2.5, -2, 4])
def test_powers_of_any_float(exponent):
    g = Graph()
    x = np.concatenate([floats(200) * 9, f32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan])])
    outputs = [g.Pow(g.input(x), power) for power in [f32(exponent), np.full_like(x, exponent)]]
    with np.errstate(all="ignore"):
        want = np.power(x.astype(np.float64), np.full(x.shape, exponent)).astype(np.float32)
    for got in g.session(*outputs).run(None, g.feeds):
        # A few roundings of float32.
        np.testing.assert_allclose(got, want, rtol=4e-7)


def test_powers_of_integers_are_exact():
    g = Graph()
    x = g.input(i64([3, -3, 1, -1, 2]))
    exact = i64([3**39, -(3**39), 1, -1, 2**39])
    expect(g, [(g.Pow(x, i64(39)), exact), (g.Pow(x, i64(-1)), i64([0, 0, 1, -1, 0]))])


def test_a_nan_goes_through_extremes():
    g = Graph()
    a, b = f32([np.nan, 1, np.inf, -np.inf] * 9), f32([1, np.nan, 2, 2] * 9)
    x, y = g.input(a), g.input(b)
    pairs = [
        (g.Min(x, y), np.minimum(a, b)),
        (g.Max(x, y), np.maximum(a, b)),
        (g.Clip(x, f32(0), f32(6)), np.clip(a, 0, 6)),
        (g.IsInf(x, detect_positive=0), np.isneginf(a)),
    ]
    expect(g, pairs)


def test_old_forms():
    g = Graph(9)
    x = g.open_input(floats(4, 9))
    g.check(g.Clip(x, min=-0.5, max=0.25), g.Clip(x, max=0.5), g.Dropout(x, ratio=0.3))


def bad(build, error, message):
    return pytest.param(build, error, message, id=message)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        bad(lambda g, x: g.Max(x, i64(1)), despina.InvalidGraph, "same type"),
        bad(lambda g, x: g.Less(x, floats(5)), despina.InvalidGraph, "do not broadcast"),
        bad(lambda g, x: g.And(x, x), despina.InvalidGraph, "takes booleans"),
        bad(lambda g, x: g.Where(x, x, x), despina.InvalidGraph, "must hold booleans"),
        bad(lambda g, x: g.BitwiseOr(x, x), despina.Unsupported, "float32 is not supported"),
        bad(lambda g, x: g.Clip(x, floats(3)), despina.InvalidGraph, "one number"),
        bad(lambda g, x: g.PRelu(x, floats(4, 2, 3)), despina.InvalidGraph, "not broadcast to"),
        bad(lambda g, x: g.Mod(x, x, fmod=2), despina.InvalidGraph, "fmod is 2"),
        bad(lambda g, x: g.SwiGLU(x, floats(3)), despina.InvalidGraph, "must have the shape"),
        bad(lambda g, x: g.BitCast(x, to=TensorProto.INT8), despina.InvalidGraph, "32 bits"),
        bad(lambda g, x: g.Mod(i64(1), g.input(i64([2, 0]))), despina.InvalidArgument, "by zero"),
    ],
)
def test_mistakes_are_named(build, error, message):
    g = Graph(28)
    output = build(g, g.input(floats(2, 3)))
    with pytest.raises(error, match=message):
        g.session(output).run(None, g.feeds)


def test_the_exporters_expand_idiom_keeps_its_axes():
    g = Graph()
    x = g.input(floats(2, 5), ["batch", "tokens"])
    target = g.Concat(g.Shape(x), i64([-1]), axis=0)
    ones = g.ConstantOfShape(g.Shape(target), value=numpy_helper.from_array(i64([1])))
    shape = g.Where(g.Equal(target, g.Mul(ones, i64(-1))), ones, target)
    output = g.Expand(floats(1, 1, 4), shape)
    g.check(output)
    assert g.session(output).get_outputs()[0].shape == ["batch", "tokens", 4]


def test_the_exporters_floor_division_keeps_its_axis():
    g = Graph()
    x = g.input(floats(5, 6), ["rows", 6])
    a, b = g.Size(x), i64([6])
    unlike = g.Xor(g.Less(a, i64(0)), g.Less(b, i64(0)))
    inexact = g.Not(g.Equal(g.Mod(a, b), i64(0)))
    rows = g.Where(g.And(unlike, inexact), g.Sub(g.Div(a, b), i64(1)), g.Div(a, b))
    output = g.Expand(f32(1), rows)
    g.check(output)
    assert g.session(output).get_outputs()[0].shape == ["rows"]


@pytest.mark.parametrize("sizes", [(0, 1), (1, 4), (4, 4), (5, 2), (9, 4)], ids=str)
def test_arithmetic_and_logic_on_open_sizes(sizes):
    g = Graph()
    n, k = (g.Shape(g.open_input(floats(size))) for size in sizes)
    signed, small = g.Sub(n, i64(4)), g.Less(n, k)
    flags = [
        *(getattr(g, name)(signed, k) for name in ["Equal", "Less", "Greater", "LessOrEqual"]),
        *(getattr(g, name)(small, g.Equal(k, i64(4))) for name in ["And", "Or", "Xor", "Equal"]),
        g.Not(small),
        g.Cast(signed, to=TensorProto.BOOL),
        g.GreaterOrEqual(signed, i64([np.iinfo(np.int64).min, 0])),
    ]
    numbers = [
        *(getattr(g, name)(signed) for name in ["Neg", "Abs", "Sign"]),
        *(getattr(g, name)(signed, k) for name in ["Min", "Max", "Mod", "Div"]),
        *(getattr(g, name)(signed, i64(-3)) for name in ["Mod", "Div"]),
        g.Mod(signed, k, fmod=1),
        g.Pow(signed, i64(2)),
        g.Clip(signed, i64(-1), i64(2)),
        g.Where(small, signed, k),
        g.Where(small, i64(np.iinfo(np.int64).max), signed),
        g.Cast(small, to=TensorProto.INT64),
    ]
    sized = g.Slice(floats(20), g.Where(small, n, k), g.Abs(signed))
    g.check(*flags, *numbers, sized, g.Where(small, f32(1), f32(2)))
