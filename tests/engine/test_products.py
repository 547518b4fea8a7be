"""Products of every type, Einsum, and the products of ONNX Runtime's optimiser."""

import numpy as np
import pytest
from graphs import RANDOM, Graph, assert_same, floats

MICROSOFT = {"domain": "com.microsoft"}


def numbers(dtype, *shape):
    if np.issubdtype(dtype, np.floating):
        return floats(*shape).astype(dtype)
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


def run(g, output):
    return g.session(output).run(None, g.feeds)[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, np.uint32])
@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 300), (300, 211)],
        [(3, 1, 1, 70), (2, 70, 130)],
        [(2, 103, 260), (260, 67)],
        [(9,), (2, 9, 4)],
        [(5, 9), (9,)],
        [(3, 0), (0, 2)],
        [(1, 0), (0, 2)],
    ],
)
def test_matmul(dtype, shapes):
    a, b = (numbers(dtype, *shape) for shape in shapes)
    g = Graph()
    assert_same(run(g, g.MatMul(g.open_input(a), b)), a @ b)
    assert_same(run(g, g.MatMul("x0", g.open_input(b))), a @ b)


@pytest.mark.parametrize(("dtype", "alpha"), [(np.float64, 0.25), (np.int64, 3.0), (np.int32, 0.5)])
def test_gemm_of_other_types(dtype, alpha):
    a, b, c = ((floats(*shape) * 9).astype(dtype) for shape in [(7, 5), (3, 7), (3,)])
    g = Graph()
    product = g.Gemm(g.open_input(a), b, c, transA=1, transB=1, alpha=alpha, beta=2.0)
    assert_same(run(g, product), (alpha * (a.T @ b.T) + 2 * c).astype(dtype))


@pytest.mark.parametrize(
    ("shapes", "attributes"),
    [
        ([(2, 3, 5, 7), (2, 3, 9, 7)], {"transB": 1, "alpha": 0.3}),
        ([(2, 3, 1, 7), (3, 9, 7)], {"transB": 1}),
        ([(2, 7, 5), (2, 7, 9)], {"transA": 1}),
        ([(2, 7, 5), (9, 7)], {"transA": 1, "transB": 1}),
        ([(5, 2, 3, 7), (9, 2, 3, 7)], {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
    ],
)
def test_fused_matmul(shapes, attributes):
    g = Graph()
    inputs = [g.open_input(floats(*shape)) for shape in shapes]
    g.check(g.FusedMatMul(*inputs, **attributes, **MICROSOFT))


@pytest.mark.parametrize(
    "attributes", [{"activation": "Relu"}, {"activation": "LeakyRelu", "activation_alpha": 0.2}]
)
def test_fused_gemm(attributes):
    g = Graph()
    inputs = g.open_input(floats(4, 7)), floats(9, 7), floats(9)
    g.check(g.FusedGemm(*inputs, transB=1, **attributes, **MICROSOFT))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int8])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bqhd,bkhd->bhqk", [(2, 5, 3, 8), (2, 7, 3, 8)]),
        ("bhwc,hkc->bhwk", [(2, 3, 4, 5), (3, 6, 5)]),
        ("abcd,dcef->feab", [(2, 3, 4, 5), (5, 4, 2, 3)]),
        ("...ij, ...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i,j->ij", [(3,), (4,)]),
        ("ij,ij->i", [(3, 20), (3, 20)]),
        ("ij,ij->ij", [(3, 1), (3, 4)]),
        ("iji->j", [(3, 4, 3)]),
        ("ii", [(4, 4)]),
        ("bA", [(2, 3)]),
        (",i", [(), (3,)]),
        ("ab,bc,cd,b->d", [(2, 3), (3, 4), (4, 5), (3,)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(dtype, equation, shapes):
    g, arrays = Graph(), [numbers(dtype, *shape) for shape in shapes]
    output = g.Einsum(*map(g.open_input, arrays), equation=equation)
    assert_same(run(g, output), np.asarray(np.einsum(equation, *arrays)))


def test_einsum_broadcasts_a_summed_axis():
    g, a, b = Graph(), floats(3, 1), floats(4, 5)
    output = g.Einsum(g.input(a), g.input(b), equation="ij,jk")
    assert_same(run(g, output), np.einsum("ij,jk", a, b))


@pytest.mark.parametrize(
    ("equation", "shapes", "message"),
    [
        ("ij,ij", [(2, 3), (3, 2)], "sizes 2 and 3"),
        ("ii", [(2, 3)], "sizes 2 and 3"),
        ("ij->k", [(2, 3)], "no input has"),
        ("ijk", [(2, 3)], "rank 2"),
        ("i,j", [(2,)], "1 inputs"),
        ("i.", [(2,)], "letters"),
    ],
)
def test_einsum_refusals(equation, shapes, message):
    g = Graph()
    output = g.Einsum(*(g.open_input(floats(*shape)) for shape in shapes), equation=equation)
    with pytest.raises(Exception, match=message):
        run(g, output)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("transposed", [0, 1])
def test_grouped_matmul(dtype, transposed):
    x, weights, bias = (numbers(dtype, *shape) for shape in [(23, 40), (5, 40, 70), (5, 70)])
    g, chosen = Graph(opset=29), RANDOM.integers(0, 4, (23, 2), np.int32)
    stored = weights.swapaxes(1, 2) if transposed else weights
    output = g.GroupedMatMul(g.open_input(x), stored, g.open_input(chosen), bias, transB=transposed)
    assert_same(run(g, output), np.einsum("mk,mskn->msn", x, weights[chosen]) + bias[chosen])
    chosen[3, 1] = -1
    with pytest.raises(Exception, match="no group -1"):
        run(g, output)
