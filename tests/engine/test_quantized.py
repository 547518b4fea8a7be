"""Quantised operators, and the fusions that put the QDQ and dynamic forms on integers."""

import subprocess

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import RANDOM, Graph, assert_same, f32, floats, i64
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import despina

U8, I8 = np.uint8, np.int8
MICROSOFT = "com.microsoft"
SIGNS = [(U8, I8), (U8, U8), (I8, I8), (I8, U8)]


def ints(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.asarray(RANDOM.integers(limits.min, limits.max + 1, shape)).astype(dtype)


def scales(*shape, size=0.02):
    return f32(RANDOM.uniform(0.5, 1, shape) * size)


def grid(dtype, *shape, size=0.02):
    """A scale, and a zero point near the middle."""
    middle = 128 * (dtype == U8) + RANDOM.integers(-9, 9, shape)
    return scales(*shape, size=size), np.asarray(middle).astype(dtype)


def reference(g, *outputs):
    return ReferenceEvaluator(g.model(*outputs)).run(None, g.feeds)


# The inputs that are weights and their zero points, in the operators that multiply bytes.
WEIGHT_INPUTS = {
    "ConvInteger": [1, 3],
    "DynamicQuantizeLSTM": [1, 9, 2, 11],
    "DynamicQuantizeMatMul": [1, 3],
    "MatMulInteger": [1, 3],
    "MatMulIntegerToFloat": [1, 5],
    "QAttention": [1, 7],
    "QGemm": [3, 5],
    "QLinearConv": [3, 5],
}


def with_unsigned_weights(model, feeds):
    """Without VNNI, ONNX Runtime's products of unsigned by signed bytes saturate. Adding 128 to the
    weights and to their zero points changes no product, and takes exact kernels on every CPU."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type not in WEIGHT_INPUTS or feeds.get(node.input[0], U8()).dtype == I8:
            continue
        for name in (node.input[index] for index in WEIGHT_INPUTS[node.op_type]):
            values = numpy_helper.to_array(constants[name])
            if values.dtype == I8:
                constants[name].CopyFrom(numpy_helper.from_array(U8(np.int16(values) + 128), name))
    return model


def peer(g, *outputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = with_unsigned_weights(g.model(*outputs), g.feeds).SerializeToString()
    return onnxruntime.InferenceSession(model, options).run(None, g.feeds)


def check(g, *outputs, oracle=peer):
    """A float on the border between two bytes may round either way, which is rare."""
    ours = g.session(*outputs).run(None, g.feeds)
    for got, want in zip(ours, oracle(g, *outputs), strict=True):
        if want.dtype in (U8, I8):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            error = np.abs(got.astype(int) - want)
            assert error.max(initial=0) <= 1 and error.sum() <= 1 + error.size // 500
        else:
            assert_same(got, want)


@pytest.mark.parametrize("dtype", [U8, I8, np.int16, ml_dtypes.int4, ml_dtypes.uint2])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((37,), {}),
        ((70,), {"axis": -1}),
        ((3, 5, 70), {"block_size": 8}),
        ((3, 37, 3), {"axis": 2, "block_size": 32}),
    ],
)
def test_linear_quantisation(dtype, shape, attributes):
    g, parameters = Graph(25), (scales(*shape), ints(dtype, *shape))
    coded = g.QuantizeLinear(g.open_input(floats(3, 37, 70)), *parameters, **attributes)
    reals = g.DequantizeLinear(coded, *parameters, **attributes)
    np.testing.assert_array_equal(g.session(reals).run(None, g.feeds), reference(g, reals))


@pytest.mark.parametrize("axis", [0, 1, 2, 3])
def test_scales_follow_their_axis_into_channels_last(axis):
    g, x = Graph(), floats(2, 5, 7, 9)
    pooled, parameters = g.MaxPool(g.input(x), kernel_shape=[1, 1]), grid(I8, x.shape[axis])
    coded = g.QuantizeLinear(pooled, *parameters, axis=axis)
    g.check(coded, g.DequantizeLinear(coded, *parameters, axis=axis))


@pytest.mark.parametrize("x", [floats(3, 9001), -np.abs(floats(7)), f32([0, 0]), f32(3), f32([])])
def test_dynamic_quantisation(x):
    g = Graph()
    g.check(*g.DynamicQuantizeLinear(g.open_input(x), outputs=3))


def test_dynamic_quantisation_of_a_channels_last_image():
    g = Graph()
    pooled = g.MaxPool(g.input(floats(2, 5, 7, 9)), kernel_shape=[2, 2])
    g.check(*g.DynamicQuantizeLinear(pooled, outputs=3))


@pytest.mark.parametrize("isa", ["avx512", "avx2", "neon", "portable"])
def test_extreme_bytes_do_not_saturate(isa, monkeypatch):
    """microsoft/onnxruntime#6004"""
    monkeypatch.setenv("DESPINA_ISA", isa)
    a = RANDOM.choice(np.array([0, 255, 255, 255], U8), (9, 300))
    b = np.tile(np.array([-128, 127], I8), (300, 35))
    g = Graph()
    try:
        session = g.session(g.MatMulInteger(g.input(a), b))
    except despina.Error as error:
        assert "no instruction set of this CPU" in str(error)
        pytest.skip(f"no {isa} here")
    assert_same(session.run(None, g.feeds)[0], a.astype(np.int32) @ b)


@pytest.mark.parametrize("signs", SIGNS)
@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 9, 70), (70, 67), (), (67,)],
        [(9, 33), (33, 20), (9, 1), ()],
        [(2, 1, 5, 8), (3, 8, 17), (2, 1, 5, 1), (3, 1, 17)],
        [(12,), (12, 5), (), ()],
        [(5, 12), (12,), (), ()],
        [(0, 4), (4, 3), (), ()],
        [(2, 0), (0, 3), (), ()],
    ],
)
def test_integer_products(signs, shapes):
    a, b, a_zero, b_zero = map(lambda t, shape: ints(t, *shape), signs * 2, shapes)
    g, want = Graph(), (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero)
    x = g.open_input(a)
    outputs = [g.MatMulInteger(x, weights, a_zero, b_zero) for weights in (b, g.input(b))]
    for got in g.session(*outputs).run(None, g.feeds):
        assert_same(got, want)


CONVOLUTIONS = [
    ((1, 3, 30, 33), (20, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}),
    ((2, 16, 9, 9), (70, 16, 1, 1), {}),
    ((1, 40, 9, 11), (40, 1, 3, 3), {"group": 40, "auto_pad": "SAME_UPPER"}),
    ((1, 6, 40), (9, 2, 3), {"group": 3, "dilations": [2]}),
    ((1, 4, 5, 6, 7), (8, 4, 2, 3, 2), {"pads": [1, 0, 1, 0, 2, 1]}),
]


@pytest.mark.parametrize("signs", SIGNS[:3])
@pytest.mark.parametrize(("image", "weights", "attributes"), CONVOLUTIONS)
def test_convolutions(signs, image, weights, attributes):
    g, (left, right) = Graph(), signs
    x, w, x_grid = g.open_input(ints(left, *image)), ints(right, *weights), grid(left)
    w_grid, bias = (scales(len(w)), grid(right)[1]), np.int32(floats(len(w)) * 3000)
    operands = [x, *x_grid, w, *w_grid, *grid(left, size=0.5), bias]
    sums = g.ConvInteger(x, w, x_grid[1], w_grid[1], **attributes)
    check(g, g.QLinearConv(*operands, **attributes), sums)


def coded(g, *shape, dtype=U8):
    return g.open_input(ints(dtype, *shape)), *grid(dtype)


def weights(*shape, axis=-1):
    return ints(I8, *shape), scales(shape[axis]), np.zeros(shape[axis], I8)


def to_float(g):
    (a, a_scale, a_zero), (b, b_scale, b_zero) = coded(g, 2, 5, 40), weights(40, 70)
    return a, b, a_scale, b_scale, a_zero, b_zero, floats(70)


def attention(g):
    (x, x_scale, x_zero), (w, scale, zero) = coded(g, 2, 5, 16), weights(16, 48)
    mask = g.input(np.int32([5, 3]))
    return x, w, floats(48), x_scale, scale / 4, mask, x_zero, zero


def embedding(g):
    parts = [(ints(U8, *shape), *grid(U8)) for shape in [(30, 8), (9, 8), (2, 8), (8,), (8,)]]
    ids = [g.input(np.int32(RANDOM.integers(0, end, (2, 5)))) for end in (30, 2)]
    values, factors, zeros = zip(*parts, strict=True)
    return *ids, *values, g.input(np.ones((2, 5), np.int32)), *factors, *zeros


MICROSOFT_CASES = [
    ("DynamicQuantizeMatMul", lambda g: [g.input(floats(5, 40)), *weights(40, 70), floats(70)], {}),
    ("MatMulIntegerToFloat", to_float, {}),
    ("QAttention", attention, {"num_heads": 2}),
    ("QEmbedLayerNormalization", embedding, {"epsilon": 1e-5, "outputs": 2}),
    ("QGemm", lambda g: [*coded(g, 40, 5), *weights(40, 9)], {"transA": 1}),
    (
        "QGemm",
        lambda g: [
            *coded(g, 5, 8),
            *weights(9, 8, axis=0),
            np.arange(9, dtype=np.int32),
            *grid(U8),
        ],
        {"transB": 1, "alpha": 0.25},
    ),
    ("QLinearAdd", lambda g: [*coded(g, 9, 301), *coded(g, 9, 301), *grid(U8)], {}),
    ("QLinearMul", lambda g: [*coded(g, 2, 9, 1), *coded(g, 31), *grid(U8)], {}),
    ("QLinearSigmoid", lambda g: [*coded(g, 300, dtype=I8), *grid(I8)], {}),
    ("QLinearLeakyRelu", lambda g: [*coded(g, 300), *grid(U8)], {"alpha": 0.3}),
    ("QLinearSoftmax", lambda g: [*coded(g, 9, 3, 4), f32(1 / 256), U8(0)], {"opset": 13}),
    ("QLinearConcat", lambda g: [*grid(U8), *coded(g, 2, 3), *coded(g, 2, 9)], {"axis": 1}),
    ("QLinearAveragePool", lambda g: [*coded(g, 1, 3, 9, 9), *grid(U8)], {"kernel_shape": [2, 3]}),
    (
        "QLinearGlobalAveragePool",
        lambda g: [*coded(g, 2, 3, 4, 9), *grid(U8)],
        {"channels_last": 1},
    ),
    (
        "QLinearWhere",
        lambda g: [g.input(floats(40) > 0), *coded(g, 40), *coded(g, 40), *grid(U8)],
        {},
    ),
    (
        "QLinearConv",
        lambda g: [*coded(g, 1, 6, 7, 3), *weights(5, 3, 2, 2, axis=0), *grid(U8, size=0.2)],
        {"channels_last": 1},
    ),
]


@pytest.mark.parametrize(("name", "inputs", "attributes"), MICROSOFT_CASES)
def test_microsoft_operators(name, inputs, attributes):
    g = Graph()
    outputs = getattr(g, name)(*inputs(g), domain=MICROSOFT, **attributes)
    check(g, *np.atleast_1d(outputs))


@pytest.mark.parametrize("shape", [(2,), (2, 24)])
def test_quantised_lstm(shape):
    g = Graph()
    parameters = [scales(*shape, size=0.004), np.zeros(shape, I8)]
    inputs = [g.input(floats(5, 3, 7)), ints(I8, 2, 7, 24), ints(I8, 2, 6, 24), floats(2, 48)]
    settings = {"direction": "bidirectional", "hidden_size": 6, "domain": MICROSOFT}
    y = g.DynamicQuantizeLSTM(*inputs, "", "", "", "", *parameters * 2, **settings)
    # ONNX Runtime rounds the input and the state to 8 bits.
    np.testing.assert_allclose(g.session(y).run(None, g.feeds), peer(g, y), atol=0.02)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [None, "packed"])
@pytest.mark.parametrize(("rows", "depth", "block"), [(1, 96, 32), (14, 100, 16)])
def test_block_products(bits, zeros, rows, depth, block):
    g, blocks = Graph(), -(-depth // block)
    operands = [g.open_input(floats(1, rows, depth)), ints(U8, 70, blocks, block * bits // 8)]
    operands += [scales(70, blocks), ints(U8, 70, -(-blocks * bits // 8)) if zeros else ""]
    sizes = {"K": depth, "N": 70, "bits": bits, "block_size": block, "domain": MICROSOFT}
    exact = g.MatMulNBits(*operands, "", floats(70), **sizes)
    check(g, exact)
    outputs = [g.MatMulNBits(*operands, accuracy_level=level, **sizes) for level in (1, 4)]
    fine, coarse = g.session(*outputs).run(None, g.feeds)
    # Level 4 rounds each block of the input to 255 steps.
    assert 0 < np.abs(coarse - fine).max() < np.abs(fine).max() / 64


@pytest.mark.parametrize(
    ("data", "scale", "zero", "attributes"),
    [
        ((U8, 20, 24), (20, 3), None, {"bits": 4}),
        ((U8, 20, 24), (20, 3), (20, 2), {"bits": 4}),
        ((U8, 20, 32), (20, 2), None, {"bits": 8}),
        ((ml_dtypes.int4, 20, 40), (20, 3), (20, 3), {}),
        ((ml_dtypes.int4, 20, 6), (2, 6), None, {"quantize_axis": 0}),
    ],
)
def test_gathered_blocks(data, scale, zero, attributes):
    g = Graph(21)
    operands = [ints(*data), g.open_input(i64([[3, -1, 17], [0, 3, 9]])), scales(*scale)]
    operands += [ints(data[0], *zero)] if zero else []
    check(g, g.GatherBlockQuantized(*operands, block_size=16, domain=MICROSOFT, **attributes))


GGUF = {
    32: {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36}
    | {"iq4_nl": 18, "mxfp4": 17},
    64: {"nvfp4": 36, "q2_0": 18},
    128: {"q1_0": 18},
    256: {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292}
    | {"iq4_xs": 136, "tq1_0": 54, "tq2_0": 66},
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "elements", "size"), [(n, e, s) for e, row in GGUF.items() for n, s in row.items()]
)
def test_gguf_formats(name, elements, size):
    g = Graph(29)
    y = g.DequantizePacked(
        g.input(ints(U8, 40 * size)), format=f"gguf:{name}", shape=[40, elements]
    )
    # Subnormal numbers are flushed to zero.
    np.testing.assert_allclose(g.session(y).run(None, g.feeds), reference(g, y), rtol=0, atol=1e-36)


def through(g, x, parameters):
    return g.DequantizeLinear(g.QuantizeLinear(x, *parameters), *parameters)


def real(g, *shape, dtype=U8):
    return g.DequantizeLinear(g.input(ints(dtype, *shape)), *grid(dtype))


def real_weights(g, *shape, axis=0):
    return g.DequantizeLinear(*weights(*shape, axis=axis), axis=axis)


def residual_block(g):
    x, parameters = real(g, 1, 8, 9, 9), grid(U8, size=0.3)
    bias = g.DequantizeLinear(np.int32(floats(8) * 999), scales(8, size=4e-4), axis=0)
    y = through(g, g.Conv(x, real_weights(g, 8, 8, 3, 3), bias, pads=[1] * 4), parameters)
    y = through(g, g.Relu(g.Add(y, x)), parameters)
    return g.QuantizeLinear(g.MaxPool(y, kernel_shape=[2, 2]), *parameters)


def clipped_gemm(g):
    y = g.Gemm(real(g, 5, 40, dtype=I8), real_weights(g, 70, 40), floats(70), transB=1)
    return g.QuantizeLinear(g.Clip(y, f32(0), f32(6)), *grid(I8, size=0.1))


def dynamic(g, term=(70,), factor=(70,)):
    x, scale, zero = g.DynamicQuantizeLinear(g.input(floats(70, 40)), outputs=3)
    sums = g.Cast(g.MatMulInteger(x, ints(I8, 40, 70), zero, ints(I8, 70)), to=1)
    return g.Relu(g.Add(floats(*term), g.Mul(sums, g.Mul(scale, scales(*factor)))))


def dynamic_conv(g):
    x, scale, zero = g.DynamicQuantizeLinear(g.input(floats(1, 4, 6, 6)), outputs=3)
    sums = g.Cast(g.ConvInteger(x, ints(U8, 6, 4, 1, 1), zero, ints(U8)), to=1)
    return g.Add(g.Add(g.Mul(sums, scale), floats(1, 6, 1, 1)), floats(6))


DYNAMIC = ["DynamicQuantizeLinear", "Mul"]
FUSIONS = [
    (residual_block, ["ConvInteger+QuantizeLinear", "Add+Relu+QuantizeLinear", "MaxPool"]),
    (clipped_gemm, ["GemmInteger+Clip+QuantizeLinear"]),
    (lambda g: g.MatMul(real(g, 2, 5, 8), real(g, 2, 8, 9)), ["MatMulInteger"]),
    (dynamic, [*DYNAMIC, "MatMulInteger+Cast+Mul+Add+Relu"]),
    (lambda g: dynamic(g, term=(70, 70)), [*DYNAMIC, "MatMulInteger+Cast+Mul+Add+Relu"]),
    (lambda g: dynamic(g, term=(70, 1)), [*DYNAMIC, "MatMulInteger+Cast+Mul", "Add", "Relu"]),
    (
        lambda g: dynamic(g, factor=(70, 1)),
        [DYNAMIC[0], "MatMulInteger+Cast", "Mul", "Mul", "Add", "Relu"],
    ),
    (dynamic_conv, ["DynamicQuantizeLinear", "ConvInteger+Cast+Mul+Add", "Add"]),
    # Scales along the depth cannot leave the sum, so those weights are dequantised at load.
    (lambda g: g.MatMul(real(g, 5, 40), real_weights(g, 40, 40)), ["DequantizeLinear", "MatMul"]),
    (
        lambda g: g.MatMul(g.input(floats(5, 40)), g.Transpose(real_weights(g, 70, 40))),
        ["MatMul"],
    ),
    (
        lambda g: g.QuantizeLinear(g.Transpose(real(g, 5, 7)), *grid(U8)),
        ["DequantizeLinear", "Transpose", "QuantizeLinear"],
    ),
]


def test_operands_in_different_layouts_are_added():
    g, parameters = Graph(), grid(U8)
    pooled = through(g, g.MaxPool(g.input(floats(2, 5, 7, 9)), kernel_shape=[1, 1]), parameters)
    sums = [g.Add(pooled, real(g, *shape)) for shape in [(2, 5, 7, 9), (5, 1, 1), ()]]
    check(g, *[g.QuantizeLinear(y, *grid(U8, size=0.05)) for y in sums])


def test_a_compiled_file_keeps_the_weights_quantised(despina_bin, tmp_path):
    g = Graph()
    y = g.MatMul(g.input(floats(2, 256)), real_weights(g, 256, 256))
    onnx.save(g.model(y), tmp_path / "model.onnx")
    subprocess.check_call(
        [despina_bin, "compile", tmp_path / "model.onnx", "-o", tmp_path / "m.om"]
    )
    assert (tmp_path / "m.om").stat().st_size < 2 * 256 * 256
    assert_same(despina.InferenceSession(tmp_path / "m.om").run(None, g.feeds)[0], peer(g, y)[0])


@pytest.mark.parametrize(("build", "expected"), FUSIONS)
def test_fusions(profiled, build, expected):
    g = Graph()
    y = build(g)
    check(g, y)
    assert profiled(g, y) == expected


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.DequantizeLinear(x, scales(3)), "scale must have the shape"),
        (
            lambda g, x: g.DequantizeLinear(x, scales(4, 3), block_size=4),
            "scale must have the shape",
        ),
        (lambda g, x: g.DequantizeLinear(x, scales(), I8(0)), "same type"),
        (lambda g, x: g.MatMulInteger(x, ints(I8, 8, 5), U8(0), ints(I8, 8)), "does not fit"),
        (lambda g, x: g.MatMulInteger(x, ints(I8, 7, 5)), "inner sizes"),
        (lambda g, x: g.DequantizePacked(x, format="gguf:iq1_s", shape=[256]), "iq1_s"),
    ],
)
def test_what_does_not_fit_is_refused(build, message):
    g = Graph(29)
    y = build(g, g.input(ints(U8, 4, 8)))
    with pytest.raises(despina.Error, match=message):
        g.session(y)
