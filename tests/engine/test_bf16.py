"""`precision="bf16"`, against NumPy on operands that `ml_dtypes` has rounded."""

import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from graphs import Graph, assert_same, floats

import despina

pytestmark = pytest.mark.filterwarnings("ignore:precision bf16 will be no faster")


@pytest.fixture(params=["", "portable16"], ids=["best", "as_avx512_bf16"])
def isa(request, monkeypatch):
    monkeypatch.setenv("DESPINA_ISA", request.param)


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float64)


def session(g, output, precision="bf16"):
    return despina.InferenceSession(g.model(output).SerializeToString(), precision=precision)


def check(g, output, want):
    assert_same(session(g, output).run(None, g.feeds)[0], want.astype(np.float32))


def convolve(x, w, group=1, strides=None, dilations=None, pads=None):
    axes = x.ndim - 2
    strides, dilations, pads = (
        strides or [1] * axes,
        dilations or [1] * axes,
        pads or [0] * 2 * axes,
    )
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:axes], pads[axes:], strict=True)])
    spans = (np.array(w.shape[2:]) - 1) * dilations + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, range(2, x.ndim))
    windows = windows[(..., *(slice(None, None, step) for step in strides + dilations))]
    summed = ([1, *range(x.ndim, windows.ndim)], range(1, w.ndim))
    groups = zip(np.split(windows, group, 1), np.split(w, group), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(*pair, summed) for pair in groups], -1), -1, 1)


@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 300), (300, 211)],
        [(3, 1, 1, 70), (2, 70, 130)],
        [(3, 1, 7, 9), (2, 9, 16)],
        [(2, 103, 261), (261, 67)],
        [(9,), (2, 9, 4)],
        [(5, 9), (9,)],
    ],
)
def test_matmul_of_constant_and_of_fed_weights(isa, shapes):
    a, b = (floats(*shape) for shape in shapes)
    g, want = Graph(), rounded(a) @ rounded(b)
    check(g, g.MatMul(g.open_input(a), b), want)
    check(g, g.MatMul("x0", g.open_input(b)), want)


@pytest.mark.parametrize("bias_shape", [(32,), (13, 1)])
def test_gemm_keeps_its_scales_and_its_bias_in_f32(isa, bias_shape):
    a, b, c = floats(21, 13), floats(32, 21), floats(*bias_shape)
    g = Graph()
    product = g.Gemm(g.open_input(a), b, c, transA=1, transB=1, alpha=0.3, beta=1.0)
    check(g, g.Relu(product), np.maximum(0.3 * rounded(a).T @ rounded(b).T + c, 0))


@pytest.mark.parametrize(
    ("shapes", "attributes"),
    [
        ([(2, 3, 23, 20), (32, 3, 7, 7)], {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
        ([(1, 24, 9, 9), (70, 24, 1, 1)], {}),
        ([(1, 24, 9, 9), (16, 24, 1, 1)], {"strides": [2, 2]}),
        ([(1, 5, 9, 11), (16, 5, 3, 3)], {"dilations": [2, 3], "pads": [2, 0, 1, 3]}),
        ([(1, 14, 6, 6), (40, 7, 3, 3)], {"group": 2, "pads": [1, 1, 1, 1]}),
        ([(2, 1, 400), (48, 1, 11)], {"strides": [5]}),
        ([(1, 3, 4, 5, 6), (8, 3, 2, 3, 3)], {"pads": [1, 0, 1, 0, 1, 1]}),
    ],
)
def test_conv_of_constant_and_of_fed_weights(isa, shapes, attributes):
    x, w, bias = floats(*shapes[0]), floats(*shapes[1]), floats(shapes[1][0])
    want = convolve(rounded(x), rounded(w), **attributes) + bias.reshape(-1, *[1] * (x.ndim - 2))
    g, residual = Graph(), floats(*want.shape)
    check(g, g.Conv(g.input(x), g.input(w), bias, **attributes), want)
    fused = g.Relu(g.Add(g.Conv("x0", w, bias, **attributes), g.input(residual)))
    check(g, fused, np.maximum(want + residual, 0))


def test_depthwise_and_shallow_products_stay_in_f32():
    g, x, w = Graph(), floats(1, 8, 6, 6), floats(8, 1, 3, 3)
    check(g, g.Conv(g.input(x), w, group=8), convolve(np.float64(x), w, group=8))
    # The angles of a rotary embedding, which eight bits of each position would ruin.
    g, frequencies, positions = Graph(), floats(16, 1), np.float32([range(1000)])
    check(g, g.MatMul(frequencies, g.input(positions)), frequencies * positions)


def test_a_cpu_without_the_instructions_gets_one_warning(monkeypatch):
    def count(precision):
        g = Graph()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            session(g, g.MatMul(g.input(floats(2, 8)), floats(8, 2)), precision).run(None, g.feeds)
        assert all("no faster" in str(w.message) and w.filename == __file__ for w in caught)
        return len(caught)

    monkeypatch.delenv("DESPINA_ISA", raising=False)
    assert count("bf16") == ("avx512_bf16" not in Path("/proc/cpuinfo").read_text())
    monkeypatch.setenv("DESPINA_ISA", "portable")
    assert [count("bf16"), count("f32"), count(None)] == [1, 0, 0]
