"""Operators that move, pick or make elements. Every answer must be exact."""

import numpy as np
import pytest
from graphs import RANDOM, Graph, assert_same, f32, floats, i64, reseed
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

import despina

reseed()
IMAGE, EMPTY = floats(2, 12, 18, 22), floats(2, 0, 3)


def ints(limit, *shape, dtype=np.int64):
    """Indices of an axis, from either end."""
    return RANDOM.integers(-limit, limit, shape).astype(dtype)


def case(operator, data, weights=(), opset=18, **attributes):
    shapes = "-".join("x".join(map(str, np.shape(array))) for array in [*data, *weights])
    return pytest.param(operator, data, weights, opset, attributes, id=f"{operator}-{shapes}")


def build(operator, data, weights, opset, attributes, way="open"):
    g = Graph(opset)
    add = {"open": g.open_input, "fixed": g.input, "constant": g.weight, "fed": g.input}[way]
    rest = [g.input(x) if way == "fed" and not isinstance(x, str) else x for x in weights]
    outputs = getattr(g, operator)(*map(add, data), *rest, **attributes)
    return g, outputs if isinstance(outputs, list) else [outputs]


MODES = ["constant", "edge", "reflect", "wrap"]
ON_IMAGES = [
    *(case("Pad", [IMAGE], [i64([0, 0, 2, 3, 0, 0, 1, 4])], 19, mode=mode) for mode in MODES),
    *(case("Pad", [IMAGE], [i64([0, 2, -2, 3, 0, -1, 5, -4])], 19, mode=mode) for mode in MODES),
    case("Pad", [IMAGE], [i64([1, 2]), f32(7), i64([-3])]),
    case("Pad", [IMAGE], [i64([0] * 8)]),
    case("Pad", [IMAGE], opset=7, pads=[1, 0, 0, 1, 0, 0, 1, 0], value=-2.5),
    *(case("Split", [IMAGE], axis=axis, outputs=2, num_outputs=2) for axis in range(4)),
    case("Split", [IMAGE], [i64([5, 0, 7])], axis=1, outputs=3),
    case("Split", [IMAGE], axis=-1, outputs=4, num_outputs=4),
    case("Split", [IMAGE], opset=11, axis=3, outputs=11),
    case("Split", [IMAGE], opset=7, axis=2, split=[1, 17], outputs=2),
    *(case("Concat", [IMAGE, IMAGE * 2], [IMAGE * 3], axis=axis) for axis in range(4)),
    case("Slice", [IMAGE], [i64([3, 1, -2]), i64([9, 99, 0]), i64([1, 2, 3]), i64([1, 2, -3])]),
    case("Tile", [IMAGE], [i64([1, 2, 1, 3])]),
    case("Expand", [IMAGE[:1, :, :1]], [i64([3, 1, 5, 1])]),
    case("Expand", [IMAGE[:, :, :1]], [i64([2, 1, 1, 5, 1])]),
    case("SpaceToDepth", [IMAGE], blocksize=2),
    *(case("DepthToSpace", [IMAGE], blocksize=2, mode=mode) for mode in ["DCR", "CRD"]),
    case("CenterCropPad", [IMAGE], [i64([11, 27])], axes=[2, -1]),
    case("Transpose", [IMAGE], perm=[0, 3, 1, 2]),
]
CASES = [
    *ON_IMAGES,
    case("Pad", [EMPTY], [i64([0, 1, 1, 0, 1, 0]), f32(3)]),
    case("Pad", [ints(9, 5, 3, dtype=np.int8)], [i64([1, 2, 0, 1]), np.array(-3, np.int8)]),
    case("Split", [EMPTY], [i64([1, 2])], axis=2, outputs=2),
    case("Concat", [ints(9, 9000, 1), ints(9, 9000, 2)], axis=1),
    case("Expand", [floats(70, 1) > 0], [i64([2, 1, 999])]),
    case("Expand", [floats(3, 1)], [i64([0])]),
    case("Expand", [floats(3, 2)], [i64([1, 1])]),
    case("Expand", [floats()], [i64([])]),
    case("Tile", [ints(9, 300, 1, dtype=np.int16)], [i64([2, 2])]),
    case("Tile", [floats(3)], [i64([0])]),
    case("ConstantOfShape", [], [i64([300, 41])], value=numpy_helper.from_array(i64([-7]))),
    case("ConstantOfShape", [], [i64([])]),
    case("Size", [IMAGE]),
    *(
        case("Range", [], [np.array(x, dtype) for x in line])
        for dtype in [np.int16, np.int32, np.int64, np.float32, np.float64]
        for line in [(-5, 30000, 3), (9, -4, -4), (3, 1, 2)]
    ),
    *(
        case("Transpose", [(floats(3, 67, 131) * 9).astype(dtype)], perm=perm)
        for dtype in [np.int8, np.float16, np.float32, np.int64]
        for perm in [[0, 2, 1], [1, 2, 0], [1, 0, 2]]
    ),
    *(
        case("Trilu", [floats(2, 70, 90), i64(k)], upper=upper)
        for k in [-200, -3, 5]
        for upper in [0, 1]
    ),
    case("EyeLike", [floats(4, 7)], k=-1, dtype=TensorProto.INT32),
    case("Gather", [floats(2, 70_000), i64([1, 0, -1])]),
    case("Gather", [floats(90, 50), ints(50, 7, 40, dtype=np.int32)], axis=1),
    *(case("GatherElements", [IMAGE, ints(2, 2, 11, 18, 21)], axis=axis) for axis in [0, 2, -1]),
    case("GatherElements", [IMAGE > 0, ints(22, 1, 1, 2, 50, dtype=np.int32)], axis=3),
    case("GatherND", [IMAGE], [ints(12, 2, 5, 2)], batch_dims=1),
    case("GatherND", [IMAGE], [ints(2, 9000, 4)]),
    case("Scatter", [floats(3, 4), i64([[2, 0]]), floats(1, 2)], opset=9),
    *(
        case(operator, [data.astype(dtype), at, new.astype(dtype)], reduction=reduction)
        for operator, data, at, new in [
            ("ScatterElements", ints(9, 5, 7), ints(5, 9, 6), ints(3, 9, 6)),
            ("ScatterND", ints(9, 5, 7, 3), ints(5, 9, 2), ints(3, 9, 3)),
        ]
        for dtype in [np.float32, np.int32]
        for reduction in ["add", "mul", "max", "min"]
    ),
    case("ScatterND", [floats(4, 3), ints(1, 0, 1), floats(0, 3)]),
    case("OneHot", [ints(9, 30, 40)], [i64(7), f32([2, 5])], axis=1),
    case("OneHot", [f32([0, 2.5])], [f32([3]), f32([0, 1])], opset=9),
    case("ReverseSequence", [IMAGE, i64([5, 12])], time_axis=1, batch_axis=0),
    case("ReverseSequence", [floats(4, 3), i64([4, 1, 3])]),
    case(
        "Col2Im",
        [floats(2, 18, 20)],
        [i64([7, 8]), i64([2, 3])],
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 0, 0, 1],
    ),
    case("Reshape", [IMAGE], [i64([0, -1, 11])]),
    case("Squeeze", [floats(1, 3, 1)], [i64([2])]),
    case("Unsqueeze", [floats(3)], [i64([0, 2])]),
    *(case("NonZero", [x]) for x in [IMAGE > 1, f32([0, -0.0, np.nan, 2]), EMPTY, ints(2, 9, 1)]),
    case("Compress", [IMAGE, floats(10) > 0], axis=-3),
    case("Compress", [floats(3, 4), floats(12) > 0]),
    *(
        case("Unique", [x], outputs=4, sorted=order, **axis)
        for x, axis in [(ints(99, 40, 9), {}), (f32(ints(1, 2, 30, 2)), {"axis": 1})]
        for order in [0, 1]
    ),
    *(
        case(
            "NonMaxSuppression",
            [np.abs(floats(2, 900, 4)), floats(2, 3, 900)],
            limits,
            center_point_box=centred,
        )
        for centred in [0, 1]
        for limits in [[i64([2**62]), f32([0.4]), f32([-0.5])], [i64([9]), f32([0.1])], []]
    ),
]


@pytest.mark.parametrize("way", ["open", "constant", "fed"])
@pytest.mark.parametrize(("operator", "data", "weights", "opset", "attributes"), CASES)
def test_against_onnx_runtime(operator, data, weights, opset, attributes, way):
    g, outputs = build(operator, data, weights, opset, attributes, way)
    g.check(*outputs)


@pytest.mark.parametrize(("operator", "data", "weights", "opset", "attributes"), ON_IMAGES)
def test_between_pools_which_store_channels_last(operator, data, weights, opset, attributes):
    g = Graph(opset)

    def pool(x):
        return g.MaxPool(x, kernel_shape=[1, 1])

    outputs = getattr(g, operator)(*(pool(g.open_input(x)) for x in data), *weights, **attributes)
    g.check(*(outputs if isinstance(outputs, list) else [outputs]))


CODES = RANDOM.integers(0, 3, (3, 23, 5)).astype(np.uint8)
NEWEST = [
    case("SpaceToDepth", [IMAGE], opset=28, blocksize=2, mode="CRD"),
    case("Pad", [floats(3)], [i64([-4, 6]), f32(2)]),
    case("Pad", [floats(3)], [i64([7, 8])], 19, mode="wrap"),
    *(
        case("ScatterND", [data, ints(5, 9, 1), data[:1].repeat(9, 0)], opset=29, reduction="mean")
        for data in [floats(5, 3), ints(127, 5, 3, dtype=np.int8), ints(2**62, 5, 3)]
    ),
    *(
        case("TensorScatter", [IMAGE, floats(2, 12, 5, 22), i64(places)], opset=24, mode=mode)
        for mode, places in [("linear", [13, 0]), ("circular", [16, 40])]
    ),
    case("Pack", [CODES], opset=29, axis=1, bits=3),
    case("Pack", [CODES], opset=29, axis=1, radix=3, group_size=21, output_type=TensorProto.UINT32),
]


@pytest.mark.parametrize(("operator", "data", "weights", "opset", "attributes"), NEWEST)
def test_against_the_reference(operator, data, weights, opset, attributes):
    g, outputs = build(operator, data, weights, opset, attributes)
    [want] = ReferenceEvaluator(g.model(*outputs)).run(None, g.feeds)
    assert_same(g.session(*outputs).run(None, g.feeds)[0], want)


@pytest.mark.parametrize("form", [{"bits": 5}, {"radix": 3, "group_size": 39}])
def test_unpack_undoes_pack(form):
    g = Graph(29)
    words = g.Pack(g.open_input(CODES), axis=1, output_type=TensorProto.UINT32, **form)
    assert_same(g.session(g.Unpack(words, i64(23), axis=1, **form)).run(None, g.feeds)[0], CODES)


def first(g, shape):
    return g.Gather(shape, i64(0))


ON_SHAPES = [
    lambda g, s: g.Concat(*reversed(g.Split(s, num_outputs=2, outputs=2)), axis=0),
    lambda g, s: g.Pad(s, i64([1, 0]), i64(2)),
    lambda g, s: g.Add(g.Pad(s, i64([0, 1])), i64(1)),
    lambda g, s: g.Tile(s, i64([2])),
    lambda g, s: g.Expand(first(g, s), i64([3])),
    lambda g, s: g.ScatterND(s, i64([[0]]), i64([4])),
    lambda g, s: g.GatherElements(s, i64([1, 1])),
    lambda g, s: g.Shape(g.Range(i64(1), first(g, s), i64(2))),
    lambda g, s: g.Shape(g.Range(first(g, s), i64(0), i64(-2))),
    lambda g, s: g.Shape(g.Range(f32(1), g.Cast(first(g, s), to=TensorProto.FLOAT), f32(2))),
    lambda g, s: g.Range(first(g, s), g.Add(first(g, s), i64(2)), i64(1)),
    lambda g, s: g.Unsqueeze(g.Size(g.ConstantOfShape(s)), i64([0])),
]


@pytest.mark.parametrize("change", ON_SHAPES)
def test_sizes_stay_symbolic(change):
    g = Graph()
    sizes = change(g, g.Shape(g.input(floats(5, 3), ["rows", "columns"])))
    g.check(g.ConstantOfShape(sizes))
    # Only symbols cancel before a run.
    [empty] = g.session(g.ConstantOfShape(g.Sub(sizes, sizes))).get_outputs()
    assert set(empty.shape) == {0}


@pytest.mark.parametrize("start", [-2, 0.5])
def test_floats_count_up_to_a_size(start):
    g = Graph()
    size = g.Cast(first(g, g.Shape(g.open_input(floats(7)))), to=TensorProto.FLOAT)
    g.check(g.Range(f32(start), size, f32(2)))


def test_strings_move_like_numbers():
    g = Graph()
    words = g.open_input(np.array([["pear", ""], ["fig", "pear"]], object))
    g.check(g.Tile(g.Transpose(words), i64([1, 2])), *g.Unique(words, outputs=4))


WRONG = [
    (case("Pad", [floats(3)], [i64([1])]), "1 axes need 2 pads, not 1"),
    (case("Pad", [floats(3)], [i64([-2, -2])]), "take more than axis 0"),
    (case("Pad", [floats(3)], [i64([-3, 2])], mode="edge"), "nothing is left on axis 0"),
    (case("Pad", [floats(3)], [i64([1, 1])], mode="mirror"), 'mode "mirror" is not supported'),
    (case("Split", [floats(5)], outputs=2, opset=13), "cannot be split into 2 pieces"),
    (case("Split", [floats(5)], [i64([6, -1])], outputs=2), "cannot be split"),
    (case("Expand", [floats(3)], [i64([2])]), "do not broadcast"),
    (case("Tile", [floats(3)], [i64([-1])]), "must not be negative"),
    (case("Range", [], [i64(0), i64(3), i64(0)]), "the step is zero"),
    (case("Range", [], [f32(0), f32(np.nan), f32(1)]), "do not lead from 0 to NaN"),
    (case("GatherElements", [floats(3), i64([3])]), "index 3 is out of range"),
    (case("GatherElements", [floats(3, 2), i64([[0, 0, 0]])]), "be no larger but on axis 0"),
    (case("GatherND", [floats(3, 2)], [i64([0, -3])]), "index -3 is out of range"),
    (case("ScatterND", [floats(3), i64([[-(2**63)]]), floats(1)]), "is out of range"),
    (case("ScatterElements", [floats(3), i64([0]), floats(2)]), "updates must have the shape"),
    (case("TensorScatter", [IMAGE, IMAGE, i64([0, 1])], opset=24), "do not fit in a cache of 18"),
    (case("ReverseSequence", [floats(2, 1), i64([3])]), "length 3 is not among 0 to 2"),
    (case("DepthToSpace", [IMAGE], blocksize=3), "does not divide into blocks"),
    (case("Col2Im", [floats(1, 4, 5)], [i64([3, 3]), i64([2, 2])]), "and 4 columns"),
    (case("Pack", [CODES], opset=29, bits=1), "every code must be below 2"),
]


@pytest.mark.parametrize(("wrong", "message"), WRONG, ids=[message for _, message in WRONG])
def test_what_does_not_fit_is_named(wrong, message):
    g, outputs = build(*wrong.values)
    with pytest.raises(despina.Error, match=message):
        g.session(*outputs).run(None, g.feeds)


def test_positions_cut_to_a_sequences_length_have_that_length(profiled):
    g = Graph()
    x = g.input(floats(5, 8), ["tokens", 8])
    length = g.Shape(x, end=1)
    placed = g.Add(x, g.Slice(floats(6, 8), i64([0]), length))
    # The residual fuses only if its shape is provably the product's.
    y = g.Add(g.MatMul(x, floats(8, 8)), placed)
    g.check(y)
    assert profiled(g, y) == ["Slice", "Add", "MatMul+Add"]
    with pytest.raises(despina.InvalidArgument, match="broadcast"):
        g.session(y).run(None, {x: floats(7, 8)})
