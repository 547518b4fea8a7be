"""Convolution, pooling, resizing and sampling, against ONNX Runtime or ONNX's reference."""

import itertools

import numpy as np
import pytest
from graphs import RANDOM, Graph, assert_same, f32, floats, i64, reseed
from onnx.reference import ReferenceEvaluator

import despina

reseed()
SIGNAL, IMAGE, VOLUME = floats(2, 6, 50), floats(2, 6, 9, 14), floats(1, 6, 5, 4, 7)
WIDE = floats(1, 72, 15, 29)
BOXES = f32([[0, 0, 13, 8], [2.3, 1.1, 7.9, 5.2], [-9, -4, 40, 30], [5, 5, 5, 5], [50, 50, 60, 60]])
MICROSOFT = "com.microsoft"


def case(operator, data, weights=(), opset=22, **attributes):
    name = "-".join([operator, "x".join(map(str, data[0].shape)), *map(str, attributes.values())])
    return pytest.param(operator, data, weights, opset, attributes, id=name)


def scales(*values):
    return ["", f32(values)]


def sizes(*values):
    return ["", "", i64(values)]


def resize(image, target, coordinates="half_pixel", **attributes):
    return case("Resize", [image], target, coordinate_transformation_mode=coordinates, **attributes)


CONVOLUTIONS = [
    *(
        case("Conv", [WIDE], [floats(72, 1, k, k), floats(72)], group=72, **attributes)
        for k in [3, 4, 5, 7]
        for attributes in [
            {"pads": [k // 2] * 4},
            {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
            {"dilations": [2, 3], "pads": [k] * 4},
        ]
    ),
    case("Conv", [WIDE], [floats(216, 1, 3, 3)], group=72, pads=[1] * 4),
    case("Conv", [WIDE], [floats(72, 4, 3, 3)], group=18, strides=[2, 2]),
    case("Conv", [WIDE], [floats(72, 24, 3, 3)], group=3),
    case("Conv", [SIGNAL], [floats(6, 1, 31)], group=6, pads=[15, 15]),
    case("Conv", [SIGNAL], [floats(33, 6, 11)], dilations=[5], pads=[25, 25]),
    case("Conv", [IMAGE, floats(6, 1, 3, 3)], group=6),
    case("Conv", [VOLUME], [floats(9, 6, 3, 2, 3), floats(9)], pads=[1] * 6, strides=[2, 1, 1]),
    case("Conv", [VOLUME], [floats(6, 1, 3, 3, 3)], group=6, pads=[1] * 6),
    case("ConvTranspose", [SIGNAL], [floats(6, 35, 16), floats(35)], strides=[8], pads=[4, 4]),
    case("ConvTranspose", [SIGNAL, floats(6, 1, 20), floats(1)], strides=[5]),
    case("ConvTranspose", [SIGNAL], [floats(6, 1, 3)], group=6, strides=[2], output_padding=[1]),
    case("ConvTranspose", [WIDE], [floats(72, 1, 4, 4)], group=72, strides=[2, 2], pads=[1] * 4),
    case("ConvTranspose", [IMAGE], [floats(6, 5, 3, 2), floats(10)], group=2, dilations=[2, 3]),
    case("ConvTranspose", [IMAGE], [floats(6, 4, 2, 2), floats(4)], strides=[3, 3]),
    case("ConvTranspose", [VOLUME], [floats(6, 4, 2, 3, 2)], strides=[2, 2, 2]),
    *(
        case("ConvTranspose", [IMAGE], [floats(6, 4, 3, 4)], strides=[2, 3], **attributes)
        for attributes in [
            {"auto_pad": "SAME_UPPER"},
            {"auto_pad": "SAME_LOWER"},
            {"output_shape": [16, 42]},
        ]
    ),
    *(
        case("FusedConv", [IMAGE], [floats(5, 6, 3, 3), *rest], domain=MICROSOFT, **attributes)
        for rest, attributes in [
            ([floats(5), floats(2, 5, 7, 12)], {"activation": "Relu"}),
            ([], {"activation": "Clip", "activation_params": [-1.0, 6.0]}),
            ([], {"activation": "LeakyRelu", "activation_params": [0.1]}),
            ([floats(5)], {"activation": "HardSigmoid", "activation_params": [0.1, 0.4]}),
        ]
    ),
]
POOLS = [
    case(operator, [x], kernel_shape=[3] * (x.ndim - 2), strides=[2] * (x.ndim - 2), **attributes)
    for x in [SIGNAL, WIDE, VOLUME]
    for operator, attributes in [
        ("MaxPool", {"ceil_mode": 1, "outputs": 2}),
        ("MaxPool", {"storage_order": 1, "outputs": 2}),
        ("AveragePool", {"ceil_mode": 1, "pads": [1] * 2 * (x.ndim - 2)}),
        ("AveragePool", {"ceil_mode": 1, "pads": [1] * 2 * (x.ndim - 2), "count_include_pad": 1}),
        ("AveragePool", {"dilations": [1] * (x.ndim - 3) + [2]}),
        ("LpPool", {"p": 3}),
    ]
]
RESIZES = [
    *(
        resize(IMAGE, target, coordinates, **attributes)
        for target in [scales(1, 1, 2, 2), scales(1, 1, 0.5, 1.5), sizes(2, 6, 20, 5)]
        for coordinates in ["half_pixel", "align_corners", "asymmetric"]
        for attributes in [{}, {"nearest_mode": "floor"}, {"mode": "linear"}]
    ),
    resize(IMAGE, sizes(2, 6, 1, 30), "pytorch_half_pixel", mode="cubic"),
    resize(IMAGE, scales(1, 1, 1.5, 0.25), "half_pixel_symmetric", mode="linear"),
    resize(IMAGE, sizes(2, 6, 13, 9), mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5),
    resize(WIDE, sizes(1, 72, 4, 11), mode="linear", antialias=1),
    resize(WIDE, sizes(1, 72, 4, 40), mode="cubic", antialias=1, exclude_outside=1),
    resize(SIGNAL, scales(1, 1, 1 / 3), mode="linear"),
    resize(SIGNAL, scales(2, 3, 1), nearest_mode="ceil"),
    resize(VOLUME, scales(1, 1, 2, 2, 0.5), mode="linear"),
    resize(IMAGE, scales(1, 1, 1, 1), mode="linear"),
    resize(IMAGE[:0], scales(1, 1, 2, 2)),
    resize((IMAGE * 30).astype(np.int8), scales(3, 2), axes=[3, 2]),
    case("Resize", [IMAGE], [f32([]), f32([]), i64([2, 6, 4, 30])], 11),
    *(
        case(operator, [IMAGE], [f32([1, 1, *by])], opset, mode=mode)
        for operator, opset, by in [("Upsample", 9, [2, 3]), ("Resize", 10, [0.75, 1.5])]
        for mode in ["nearest", "linear"]
    ),
    case("Upsample", [IMAGE], [], 7, scales=[1.0, 1.0, 2.0, 2.0]),
]
SAMPLINGS = [
    *(
        case("GridSample", [x, grid], mode=mode, padding_mode=border, align_corners=corners)
        for x, grid, modes in [
            (IMAGE, floats(2, 20, 7, 2), ["nearest", "linear", "cubic"]),
            (VOLUME, floats(1, 3, 5, 7, 3), ["linear"]),
        ]
        for mode in modes
        for border, corners in itertools.product(["zeros", "border", "reflection"], [0, 1])
    ),
    case("GridSample", [IMAGE[:, :1], floats(2, 3, 4, 2)], opset=16, mode="bilinear"),
    case("AffineGrid", [floats(2, 2, 3)], [i64([2, 1, 5, 7])]),
    case("AffineGrid", [floats(2, 3, 4)], [i64([2, 1, 3, 5, 4])], align_corners=1),
    *(
        case("RoiAlign", [IMAGE, BOXES, i64([0, 1, 1, 0, 1])], [], opset, output_width=3, **rest)
        for opset in [10, 16]
        for rest in [{}, {"sampling_ratio": 2, "spatial_scale": 0.5}, {"mode": "max"}]
    ),
    case("RoiAlign", [IMAGE, BOXES[:0], i64([])], opset=16),
    case("MaxRoiPool", [IMAGE, np.c_[f32([0, 1, 1, 0, 1]), BOXES]], opset=21, pooled_shape=[2, 3]),
]


def build(g, add_input, operator, data, weights, attributes):
    outputs = getattr(g, operator)(*map(add_input, data), *weights, **attributes)
    return outputs if "outputs" in attributes else [outputs]


@pytest.mark.parametrize(
    "operator, data, weights, opset, attributes", CONVOLUTIONS + POOLS + RESIZES + SAMPLINGS
)
def test_agrees_with_onnx_runtime(operator, data, weights, opset, attributes):
    g = Graph(opset)
    g.check(*build(g, g.open_input, operator, data, weights, attributes))


@pytest.mark.parametrize(
    "operator, data, weights, opset, attributes", CONVOLUTIONS[12:-4] + POOLS[:6] + POOLS[12:]
)
def test_float64_agrees_with_float32(operator, data, weights, opset, attributes):
    def run(dtype):
        g = Graph(opset)
        inputs = [[x.astype(dtype) for x in arrays] for arrays in (data, weights)]
        outputs = build(g, g.input, operator, *inputs, attributes)
        return g.session(*outputs).run(None, g.feeds)[0]

    wide = run(np.float64)
    assert wide.dtype == np.float64
    assert_same(run(np.float32), wide.astype(np.float32))


@pytest.mark.parametrize("operator, data, weights, opset, attributes", RESIZES[::3])
def test_resizes_channels_last(operator, data, weights, opset, attributes):
    def pooled(x):
        if x.dtype != np.float32:
            return g.input(x)
        return g.MaxPool(g.input(x), kernel_shape=[1] * (x.ndim - 2))

    g = Graph(opset)
    g.check(*build(g, pooled, operator, data, weights, attributes))


@pytest.mark.parametrize(
    "operator, data, weights, opset, attributes",
    [
        resize(IMAGE.astype(np.float64), scales(1, 1, 2, 4), mode="cubic"),
        resize(RANDOM.choice(np.uint8([0, 255]), (1, 2, 4, 5)), scales(1, 1, 2, 2), mode="cubic"),
        resize(IMAGE, scales(1, 1, 0.7, 1.3), mode="linear"),
        resize(IMAGE, sizes(6, 6), axes=[2, 3], keep_aspect_ratio_policy="not_smaller"),
        *(
            resize(
                IMAGE,
                [f32([-0.2, 0.3, 0.9, 1.4]), "", i64([5, 6])],
                "tf_crop_and_resize",
                axes=[2, 3],
                mode=mode,
                extrapolation_value=3.0,
            )
            for mode in ["nearest", "linear"]
        ),
        case(
            "DeformConv",
            [floats(2, 4, 4, 5), floats(2, 2, 2, 3), floats(2, 24, 2, 3)],
            [floats(2), floats(2, 12, 2, 3)],
            group=2,
            offset_group=2,
            strides=[2, 1],
            pads=[1, 1, 0, 1],
            dilations=[1, 2],
        ),
        *(
            case("CausalConvWithState", [x], [floats(6, 1, k), *rest], 29, outputs=2, **attributes)
            for x, k, rest, attributes in [
                (SIGNAL, 4, [], {"activation": "silu"}),
                (SIGNAL[..., :1], 3, [floats(6), floats(2, 6, 4)], {"dilation": 2}),
                (SIGNAL[..., :0], 3, ["", floats(2, 6, 2)], {}),
                (SIGNAL, 1, [], {}),
            ]
        ),
    ],
)
def test_agrees_with_the_reference(operator, data, weights, opset, attributes):
    g = Graph(opset)
    outputs = build(g, g.input, operator, data, weights, attributes)
    wanted = ReferenceEvaluator(g.model(*outputs)).run(None, g.feeds)
    for got, want in zip(g.session(*outputs).run(None, g.feeds), wanted, strict=True):
        assert_same(got, want)


def test_unpooling_follows_pooling():
    g, x = Graph(), floats(2, 6, 9, 14)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    x = g.open_input(x)
    g.check(g.MaxUnpool(*g.MaxPool(x, outputs=2, **window), g.Shape(x), **window))


@pytest.mark.parametrize("shape, group", [((72, 1, 3, 3), 72), ((72, 4, 3, 3), 18)])
def test_narrow_groups_have_the_whole_epilogue(shape, group):
    g = Graph()
    x = g.open_input(WIDE)
    y = g.Conv(x, floats(*shape), group=group, pads=[1] * 4)
    y = g.BatchNormalization(y, floats(72), floats(72), floats(72), floats(72) ** 2 + 1)
    g.check(g.Relu(g.Add(y, x)))


def test_groups_keep_their_infinities_to_themselves():
    g, x = Graph(), floats(1, 8, 5, 5)
    x[0, 2] = np.inf
    y = g.Conv(g.input(x), floats(8, 2, 3, 3), group=4)
    finite = np.isfinite(g.session(y).run(None, g.feeds)[0]).all((0, 2, 3))
    assert finite.tolist() == [True, True, False, False, True, True, True, True]


@pytest.mark.parametrize(
    "node, message",
    [
        (lambda g, x: g.Resize(x), "either scales or sizes"),
        (lambda g, x: g.Resize(x, *scales(2, 2)), "must be 4 values"),
        (lambda g, x: g.Resize(x, *scales(1, 1, 0, 2)), "must be positive"),
        (lambda g, x: g.Resize(x, *sizes(2, 6, -1, 2)), "negative"),
        (lambda g, x: g.Resize(x, *scales(1, 1, 1e30, 1e30)), "overflow|too large"),
        (lambda g, x: g.Resize(x, *scales(1, 1, 2, 2), mode="area"), "no kind of mode"),
        (lambda g, x: g.ConvTranspose(x, floats(5, 2, 3, 3)), "do not fit the channels"),
        (lambda g, x: g.ConvTranspose(x, floats(6, 2, 3, 3), pads=[9] * 4), "leave nothing"),
        (lambda g, x: g.GridSample(x, floats(2, 3, 3, 3)), "does not fit"),
        (lambda g, x: g.RoiAlign(x, BOXES, i64([0, 0, 2, 0, 0])), "image 2 of a batch of 2"),
        (
            lambda g, x: g.MaxUnpool(x, np.full(IMAGE.shape, -1), kernel_shape=[2, 2]),
            "index -1 is outside",
        ),
        (lambda g, x: g.DeformConv(x, floats(2, 6, 3, 3), floats(2, 9, 7, 12)), "the offset must"),
    ],
)
def test_bad_nodes_are_errors(node, message):
    g = Graph(22)
    output = node(g, g.input(IMAGE))
    with pytest.raises(despina.Error, match=message):
        g.session(output).run(None, g.feeds)
