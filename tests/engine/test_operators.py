"""Each operator against ONNX Runtime, with fixed shapes, open shapes and constant inputs."""

import itertools

import numpy as np
import pytest
from graphs import RANDOM, Graph, f32, floats, i64, reseed
from onnx import TensorProto, helper

reseed()
END = np.iinfo(np.int64).max
IMAGE, SIGNAL = floats(2, 6, 9, 11), floats(2, 6, 40)
NORM = [floats(6), floats(6), floats(6), floats(6) ** 2]


def case(operator, data, weights=(), opset=18, **attributes):
    shapes = "-".join("x".join(map(str, np.shape(array))) for array in [*data, *weights])
    return pytest.param(operator, data, weights, opset, attributes, id=f"{operator}-{shapes}")


CASES = [
    *(
        case(operator, [(floats(*a) * 9).astype(dtype), (floats(*b) ** 2 * 3 + 1).astype(dtype)])
        for operator in ["Add", "Sub", "Mul", "Div"]
        for dtype in [np.float32, np.float64, np.int32, np.int64]
        for a, b in [((3, 1, 5), (4, 1)), ((), (7,)), ((2, 0), (1,)), ((130, 99), (130, 99))]
    ),
    *(case("Pow", [floats(4, 5) ** 2], [power]) for power in [f32(2), f32(3), f32(-0.5), i64(5)]),
    case("Pow", [i64([-3, 2, 7]), i64([3, 10, 0])]),
    *(case(name, [floats(3, 37) * 3]) for name in ["Relu", "Erf", "Tanh", "Sigmoid", "Sqrt"]),
    *(case("Gelu", [floats(50) * 3], opset=20, approximate=way) for way in ["none", "tanh"]),
    case("Concat", [floats(2, 3, 4), floats(2, 0, 4), floats(2, 1, 4)], axis=-2),
    case("Concat", [floats(3, 2).astype(np.float16)] * 2, axis=0),
    case("Gather", [floats(5, 4, 3), i64([[0, -1], [3, -4]])], axis=1),
    case("Gather", [floats(5, 4) > 0, np.array(-2, np.int32)], axis=-1),
    case("Reshape", [IMAGE], [i64([0, -1, 3])]),
    case("Reshape", [floats(0, 4)], [i64([4, 0])], allowzero=1),
    case("Reshape", [floats(1, 1)], [i64([])]),
    *(case("Flatten", [IMAGE], axis=axis) for axis in [0, -1, 4]),
    case("Squeeze", [floats(1, 3, 1)], [i64([-1])]),
    case("Squeeze", [floats(1, 3, 1)], opset=11, axes=[0, 2]),
    case("Unsqueeze", [floats(3, 2)], [i64([-1, 0])]),
    case("Unsqueeze", [floats()], opset=11, axes=[0]),
    case("Shape", [IMAGE], start=-3, end=99),
    case("Identity", [floats(3)]),
    case("Transpose", [IMAGE]),
    case("Transpose", [(IMAGE * 9).astype(np.int8)], perm=[0, 2, 3, 1]),
    case("Slice", [IMAGE], opset=9, starts=[1, -4], ends=[END, -1], axes=[1, 3]),
    case("Slice", [IMAGE], [i64([-1, 2]), i64([-END, 100]), i64([2, -1]), i64([-2, 4])]),
    case("Slice", [SIGNAL], [i64([1, 4]), i64([2, 1])]),
    *(case("Softmax", [IMAGE * 5], opset=v, axis=axis) for v in [11, 13] for axis in [0, 1, -1]),
    case("Softmax", [SIGNAL], opset=11),
    *(
        case("ReduceMean", [IMAGE], [i64(axes)], keepdims=keep)
        for axes in [[-1], [0], [1, 2], [0, 3], []]
        for keep in [0, 1]
    ),
    case("ReduceMean", [IMAGE], noop_with_empty_axes=1),
    case("ReduceMean", [IMAGE], opset=13, axes=[3, 1]),
    case("GlobalAveragePool", [SIGNAL]),
    case("LayerNormalization", [IMAGE], [floats(9, 11), floats(9, 11)], axis=2, epsilon=0.1),
    case("LayerNormalization", [IMAGE, floats(11)]),
    case("BatchNormalization", [IMAGE], NORM, epsilon=0.01),
    case("BatchNormalization", [floats(5, 6), *NORM], opset=9),
    *(
        case("MatMul", *operands)
        for a, b in [
            ((7,), (7,)),
            ((7,), (2, 7, 3)),
            ((2, 5, 7), (7,)),
            ((2, 9, 40), (40, 70)),
            ((3, 1, 5, 8), (4, 8, 17)),
            ((2, 5, 8), (1, 1, 8, 3)),
        ]
        for operands in [([floats(*a), floats(*b)],), ([floats(*a)], [floats(*b)])]
    ),
    case("MatMul", [floats(3, 0), floats(0, 4)]),
    *(
        case("Gemm", [floats(9, 9)], [floats(9, 9), floats(*c)], transA=a, transB=b, **scales)
        for a, b in [(0, 1), (1, 0)]
        for c in [(), (9,), (9, 1), (9, 9)]
        for scales in [{}, {"alpha": 0.5, "beta": -2.0}]
    ),
    case("Gemm", [floats(8, 5), floats(3, 8)], transA=1, transB=1),
    *(
        case("Conv", [IMAGE], [floats(4, 6, 3, 2), floats(4)], **attributes)
        for attributes in [
            {},
            {"pads": [1, 0, 2, 3], "strides": [2, 3]},
            {"dilations": [2, 3], "kernel_shape": [3, 2], "auto_pad": "VALID"},
            {"auto_pad": "SAME_UPPER", "strides": [2, 1]},
            {"auto_pad": "SAME_LOWER", "strides": [1, 2]},
        ]
    ),
    case("Conv", [IMAGE], [floats(12, 1, 3, 3)], group=6, pads=[1] * 4),
    case("Conv", [IMAGE, floats(4, 3, 2, 2), floats(4)], group=2, kernel_shape=[2, 2]),
    case("Conv", [SIGNAL], [floats(70, 6, 10)], strides=[5]),
    *(
        case("MaxPool", [IMAGE], kernel_shape=[3, 2], **attributes)
        for attributes in [
            {"pads": [1, 1, 1, 0], "strides": [2, 2]},
            {"ceil_mode": 1, "strides": [4, 2]},
            {"ceil_mode": 1, "strides": [5, 6], "pads": [1, 1, 1, 1]},
            {"dilations": [2, 2]},
            {"auto_pad": "SAME_LOWER"},
        ]
    ),
    case("MaxPool", [SIGNAL], kernel_shape=[4], strides=[3]),
]


@pytest.mark.parametrize("feed", ["input", "open_input", "weight"])
@pytest.mark.parametrize(("operator", "data", "weights", "opset", "attributes"), CASES)
def test_operator(operator, data, weights, opset, attributes, feed):
    g = Graph(opset)
    inputs = [getattr(g, feed)(np.asarray(array)) for array in data]
    g.check(getattr(g, operator)(*inputs, *weights, **attributes))


TYPES = [np.bool_, np.float16, np.float32, np.float64] + [
    np.dtype(f"{sign}int{bits}").type for sign in ["", "u"] for bits in [8, 16, 32, 64]
]


@pytest.mark.parametrize("source", TYPES)
def test_casts_between_all_types(source):
    g = Graph()
    x = g.input((RANDOM.random(700) * 127 * (RANDOM.random(700) > 0.2)).astype(source))
    g.check(*(g.Cast(x, to=helper.np_dtype_to_tensor_dtype(np.dtype(to))) for to in TYPES))


def test_slices_of_an_open_axis_follow_python():
    x, bounds = np.arange(5), [-END - 1, -7, -5, -2, 0, 1, 4, 5, 9, END]
    # ONNX starts a backward slice at 0 where Python would start before it.
    slices = [
        slice(*bounds)
        for bounds in itertools.product(bounds, bounds, [1, 2, -1, -3, END, -END - 1])
        if bounds[2] > 0 or bounds[0] >= -5
    ]
    g = Graph()
    name = g.open_input(x)
    outputs = [g.Slice(name, *i64([[s.start], [s.stop], [0], [s.step]])) for s in slices]
    for got, taken in zip(g.session(*outputs).run(None, g.feeds), slices, strict=True):
        assert got.tolist() == list(range(5))[taken], taken


def test_channels_last_tensors_reach_every_kind_of_operator():
    g = Graph()
    x = g.Conv(g.open_input(IMAGE), floats(6, 6, 1, 1))
    pooled = g.GlobalAveragePool(x)
    g.check(
        x,
        g.Mul(x, g.Sigmoid(g.Conv(pooled, floats(6, 6, 1, 1)))),
        g.Sub(g.input(IMAGE), x),
        g.Add(x, floats(2, 1, 1, 1, 11)),
        g.Cast(g.BatchNormalization(x, *NORM), to=TensorProto.DOUBLE),
        g.Transpose(x, perm=[0, 2, 3, 1]),
        g.Concat(x, g.MaxPool(x, kernel_shape=[1, 1]), axis=1),
        g.Conv(x, g.Slice(x, i64([0, 0]), i64([2, 2]), i64([2, 3])), kernel_shape=[2, 2]),
        *(g.ReduceMean(x, i64(axes)) for axes in [[0], [1], [2], [0, 1], [1, 3]]),
    )


def test_arithmetic_on_open_shapes():
    g = Graph()
    x = g.open_input(floats(4, 6, 10))
    shape = g.Shape(x)
    rows, columns = (g.Gather(shape, i64([axis])) for axis in (1, 2))
    half = g.Div(g.Sub(columns, i64(3)), i64(2))
    target = g.Concat(g.Mul(g.Slice(shape, i64([0]), i64([1])), rows), i64([2, -1]), axis=0)
    g.check(
        shape,
        g.Reshape(x, target),
        g.Slice(x, half, g.Sub(columns, i64(1)), i64([2])),
        g.Slice(x, g.Sub(i64(0), rows), i64([END]), i64([2])),
        g.Div(g.Sub(rows, columns), i64(3)),
        g.Div(x, g.Sqrt(g.Cast(g.Cast(columns, to=TensorProto.INT32), to=TensorProto.FLOAT))),
    )


@pytest.mark.parametrize("size", [0, 1, 2, 3, 8])
def test_symbolic_bounds_of_either_sign(size):
    g = Graph()
    n, y = g.Shape(g.open_input(floats(size))), g.open_input(floats(10))
    bounds = [g.Sub(n, i64(5)), g.Sub(i64(1), n), g.Sub(i64(0), n)]
    slices = [
        g.Slice(y, *ends) for bound in bounds for ends in [(bound, i64([END])), (i64([0]), bound)]
    ]
    g.check(*slices, g.Shape(g.Slice(y, i64([1]), bounds[0])))


@pytest.mark.parametrize(
    "layer",
    [
        lambda g, x: g.Slice(x, *i64([[-1], [-END], [2], [-1]])),
        lambda g, x: g.Slice(x, *i64([[1], [-1], [2]])),
        lambda g, x: g.Add(
            x,
            g.Concat(
                g.Slice(x, *i64([[-3], [END], [2]])), g.Slice(x, *i64([[0], [-3], [2]])), axis=2
            ),
        ),
        lambda g, x: g.Add(x, g.Reshape(g.Reshape(x, i64([-1, 2, 5])), i64([1, 2, -1]))),
        lambda g, x: g.MaxPool(x, kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1),
    ],
)
def test_long_chains_on_an_open_axis(layer):
    g = Graph()
    x = g.input(floats(1, 2, 100), [1, 2, "n"])
    for _ in range(40):
        x = layer(g, x)
    g.check(x)


def test_a_cast_to_float16_rounds_once():
    values = np.array([65519.999, 1 + 2**-11 + 2**-40, -1 - 2**-11, 1e-300, 1e300, np.nan])
    g = Graph()
    [got] = g.session(g.Cast(g.input(values), to=TensorProto.FLOAT16)).run(None, g.feeds)
    np.testing.assert_array_equal(got, [65504, 1 + 2**-10, -1, 0, np.inf, np.nan])


def test_outputs_that_share_their_values():
    g = Graph()
    x = g.input(floats(2, 3))
    y = g.Relu(x)
    g.check(x, g.Flatten(x, axis=0), y, g.Identity(y), g.Add(y, y), g.weight(floats(400)))
