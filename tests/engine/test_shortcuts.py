"""Winograd's and Strassen's methods, against the plain path and ONNX Runtime."""

import json
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import Graph, f32, floats, i64
from layers import WIDTH, dense, layer

import despina

# The plain path is within about 3e-7 of the true sums; these methods add a few roundings to each.
TOLERANCE = 3e-6


@pytest.fixture(params=["", "portable16"], ids=["best", "as_avx512"])
def run(request, monkeypatch):
    monkeypatch.setenv("DESPINA_ISA", request.param)

    def run(g, output, disabled="", threads=2):
        monkeypatch.setenv("DESPINA_DISABLE", disabled)
        model = g.model(output).SerializeToString()
        return despina.InferenceSession(model, threads=threads).run(None, g.feeds)[0]

    return run


def distance(got, want):
    assert got.shape == want.shape
    return np.linalg.norm(got.astype(np.float64) - want) / np.linalg.norm(want.astype(np.float64))


def check_shortcut(run, g, output, name):
    """It is taken, only its own switch turns it off, and the threads change no bit."""
    other = {"winograd": "strassen", "strassen": "winograd"}[name]
    short, plain = run(g, output), run(g, output, "winograd,strassen")
    peer = onnxruntime.InferenceSession(g.model(output).SerializeToString())
    assert 0 < distance(short, plain) < TOLERANCE
    assert distance(short, peer.run(None, g.feeds)[0]) < TOLERANCE
    np.testing.assert_array_equal(run(g, output, name), plain)
    np.testing.assert_array_equal(run(g, output, other, threads=1), short)
    np.testing.assert_array_equal(run(g, output, threads=5), short)


def check_plain(run, g, output):
    np.testing.assert_array_equal(run(g, output), run(g, output, "winograd,strassen"))


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize(
    ("image", "filters", "padding"),
    [
        ((1, 32, 28, 28), 48, {"pads": [1] * 4}),
        ((3, 24, 9, 31), 70, {"pads": [0, 2, 3, 0]}),
        ((2, 64, 7, 7), 16, {"auto_pad": "SAME_UPPER"}),
        ((1, 16, 120, 3), 32, {}),
    ],
)
def test_winograd(run, image, filters, padding, is_open):
    g = Graph()
    x = g.input(floats(*image), ["n", image[1], "h", "w"] if is_open else None)
    y = g.Conv(x, floats(filters, image[1], 3, 3), floats(filters), **padding)
    y = g.Add(g.Conv(g.Relu(y), floats(filters, filters, 3, 3) / 9, pads=[1] * 4), y)
    check_shortcut(run, g, g.Mul(y, g.Sigmoid(y)), "winograd")


@pytest.mark.parametrize(
    ("weights", "attributes"),
    [
        ((32, 32, 3, 3), {"strides": [1, 2]}),
        ((32, 32, 3, 3), {"dilations": [2, 1]}),
        ((32, 16, 3, 3), {"group": 2}),
        ((32, 32, 3, 1), {}),
        ((4, 32, 3, 3), {}),
    ],
)
def test_other_windows_are_convolved_directly(run, weights, attributes):
    g = Graph()
    check_plain(run, g, g.Conv(g.input(floats(1, 32, 20, 20)), floats(*weights), **attributes))


def test_weights_that_are_inputs_take_no_shortcut(run):
    g = Graph()
    check_plain(run, g, g.Conv(g.input(floats(1, 32, 20, 20)), g.input(floats(32, 32, 3, 3))))
    g = Graph()
    check_plain(run, g, g.MatMul(g.input(floats(64, 512)), g.input(floats(512, 256))))


@pytest.mark.parametrize(("channels", "filters"), [(16, 64), (17, 64), (32, 40), (100, 33)])
def test_winograd_takes_at_most_four_times_the_weights(
    run, despina_bin, tmp_path, channels, filters
):
    g, weights = Graph(), floats(filters, channels, 3, 3)
    shared = g.weight(weights)
    levels = [g.Conv(g.input(floats(1, channels, side, side)), shared) for side in (40, 9, 3)]
    onnx.save(g.model(*levels), tmp_path / "model.onnx")
    report = subprocess.check_output([despina_bin, "inspect", tmp_path / "model.onnx", "--json"])
    assert weights.nbytes < json.loads(report)["weight_size"] <= 4 * weights.nbytes
    flat = g.Concat(*[g.Flatten(level) for level in levels], axis=1)
    check_shortcut(run, g, flat, "winograd")


@pytest.mark.parametrize("rows", [(1, 61), (3, 37), (1, 301)])
def test_strassen_on_matrices(run, rows):
    g = Graph(20)
    x = g.input(floats(*rows, 512), ["batch", "tokens", 512])
    y = g.Gelu(g.Add(g.MatMul(x, floats(512, 544) / 20), floats(544)))
    check_shortcut(run, g, g.Add(g.MatMul(y, floats(544, 512) / 20), x), "strassen")


@pytest.mark.parametrize(
    ("image", "weights", "attributes"),
    [
        ((2, 192, 99), (260, 192, 3), {"strides": [2]}),
        ((1, 512, 9, 9), (256, 512, 1, 1), {}),
        ((1, 64, 17, 16), (256, 64, 3, 3), {"strides": [2, 2], "pads": [1] * 4}),
    ],
)
def test_strassen_on_convolutions(run, image, weights, attributes):
    g = Graph()
    y = g.Conv(g.input(floats(*image)), floats(*weights), floats(weights[0]), **attributes)
    check_shortcut(run, g, g.Relu(y), "strassen")


@pytest.mark.parametrize("stranger", [np.nan, np.inf, 1e30])
def test_one_item_of_a_batch_cannot_spoil_another(run, stranger):
    g, items = Graph(), floats(64, 512)
    product = g.MatMul(g.input(items), weights := floats(512, 256))
    items[::3, 5] = stranger
    others = np.arange(64) % 3 != 0
    assert distance(run(g, product)[others], items[others].astype(np.float64) @ weights) < TOLERANCE

    g, images = Graph(), floats(3, 32, 10, 10)
    convolved = g.Conv(g.input(images), floats(32, 32, 3, 3), pads=[1] * 4)
    before = run(g, convolved)
    images[1] = stranger
    np.testing.assert_array_equal(run(g, convolved)[::2], before[::2])


@pytest.mark.parametrize(("feature", "factor"), [(1.7e9, 0), (1e6, 1e-6), (1e4, 1e-4), (100, 0.01)])
def test_a_huge_feature_with_tiny_weights_costs_no_accuracy(run, feature, factor):
    g, items, weights = Graph(), floats(64, 512), floats(512, 256)
    items[:, 5] *= feature
    weights[5] *= factor
    product = g.MatMul(g.input(items), weights)
    assert distance(run(g, product), items.astype(np.float64) @ weights) < TOLERANCE


@pytest.mark.parametrize("lengths", [(40, 40, 40), (40, 9, 12), (40, 9, 10), (1, 1, 1)])
def test_strassen_follows_the_number_of_live_tokens(run, lengths):
    g, real = Graph(), np.arange(40) < np.array(lengths)[:, None]
    x = g.input(floats(3, 40, WIDTH), ["batch", "tokens", WIDTH])
    mask = g.Unsqueeze(g.input(real, ["batch", "tokens"]), i64([1, 2]))
    terms = g.Where(mask, f32(0), f32(np.finfo(np.float32).min))
    for rows, columns in [(WIDTH, 512), (512, 256), (256, WIDTH)]:
        x = g.Tanh(dense(g, x, rows, columns))
    output = g.Gather(layer(g, x, lambda scores: g.Add(scores, terms)), i64(0), axis=1)
    peer = onnxruntime.InferenceSession(g.model(output).SerializeToString())
    short, plain = run(g, output), run(g, output, "strassen")
    assert distance(short, peer.run(None, g.feeds)[0]) < TOLERANCE
    assert np.array_equal(short, plain) == (sum(lengths) < 60)
