"""Softmax and the normalisations."""

import numpy as np
import pytest
from graphs import RANDOM, Graph, assert_same, floats, i64
from test_reductions import channels_last, run

MICROSOFT = {"domain": "com.microsoft"}


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_softmax_on_any_axis(opset, dtype):
    g = Graph(opset)
    x = g.open_input(np.round(floats(3, 21, 30, 11) * 5).astype(dtype))
    operators = [g.Softmax, g.LogSoftmax] + [g.Hardmax] * (dtype == np.float32)
    g.check(*(op(x, **how) for op in operators for how in ({}, {"axis": 0}, {"axis": -2})))


@pytest.mark.parametrize("convolved", [False, True])
def test_norms_of_images(convolved):
    g = Graph(21)
    x = g.open_input(floats(2, 20, 13, 15) + 1)
    x = channels_last(g, x, 20) if convolved else x
    g.check(
        g.BatchNormalization(x, *floats(3, 20), floats(20) ** 2),
        g.InstanceNormalization(x, *floats(2, 20), epsilon=0.1),
        *(g.GroupNormalization(x, *floats(2, 20), num_groups=groups) for groups in (1, 4)),
        g.LRN(x, size=5, alpha=0.5),
        g.LRN(x, size=3, alpha=0.5, beta=0.6, bias=2.0),
        *(g.LpNormalization(g.Relu(x), axis=axis, p=p) for axis, p in [(0, 1), (1, 2), (-1, 2)]),
    )


@pytest.mark.parametrize("size", [4, 50])
def test_local_response_with_an_even_window(size):
    g, data = Graph(), floats(2, 6, 5).astype(np.float64)
    windows = [data[:, max(0, c - size // 2 + 1) : c + size // 2 + 1] for c in range(6)]
    squares = np.stack([(window**2).sum(1) for window in windows], 1)
    [got] = run(g, g.LRN(g.input(data), size=size, alpha=1.0))
    assert_same(got, data / (1 + squares / size) ** 0.75)


@pytest.mark.parametrize(
    ("opset", "build"),
    [
        (23, lambda g, x, w: g.LayerNormalization(x, w(5), w(5))),
        (23, lambda g, x, w: g.RMSNormalization(x, w(4, 5), axis=2)),
        (23, lambda g, x, w: g.InstanceNormalization(x, w(6), w(6))),
        (23, lambda g, x, w: g.GroupNormalization(x, w(6), w(6), num_groups=2)),
        (23, lambda g, x, w: g.BatchNormalization(x, w(6), w(6), w(6), w(6))),
        (23, lambda g, x, w: g.Hardmax(x, axis=1)),
    ],
)
def test_other_precisions_agree_with_float32(opset, build):
    data = floats(2, 6, 4, 5).astype(np.float16)

    def result(dtype):
        g = Graph(opset)

        def weights(*shape):
            return (np.arange(np.prod(shape)).reshape(shape) / 4 + 1).astype(dtype)

        return run(g, build(g, g.open_input(data.astype(dtype)), weights))[0]

    want = result(np.float32)
    assert_same(result(np.float64), want.astype(np.float64))
    assert_same(result(np.float16), want.astype(np.float16))


def test_group_norm_of_opset_18_has_a_scale_for_each_group():
    data, affine, results = floats(2, 6, 9), floats(2, 3), []
    for opset, weights in [(18, affine), (21, affine.repeat(2, 1))]:
        g = Graph(opset)
        results += run(g, g.GroupNormalization(g.open_input(data), *weights, num_groups=3))
    assert_same(*results)


@pytest.mark.parametrize("shapes", [[(5, 70)] * 2, [(70,), (5, 70)], [(1, 5, 70), (3, 1, 1)]])
def test_layer_norm_broadcasts_its_scale_and_bias(shapes):
    g = Graph(23)
    x, (scale, bias) = g.open_input(floats(3, 5, 70)), (floats(*shape) for shape in shapes)
    g.check(
        *g.LayerNormalization(x, scale, bias, axis=1, outputs=3),
        g.RMSNormalization(x, scale, axis=1),
    )


def test_batch_norm_in_training_and_for_each_pixel():
    g = Graph(15)
    inputs = g.open_input(floats(4, 6, 9)), *floats(3, 6), floats(6) ** 2
    g.check(*g.BatchNormalization(*inputs, training_mode=1, momentum=0.7, outputs=3))
    g = Graph(7)
    g.check(g.BatchNormalization(g.input(floats(4, 6, 9)), *floats(4, 6, 9) ** 2, spatial=0))


def test_norms_of_onnx_runtime():
    g = Graph(14)
    x, skip = g.open_input(floats(2, 5, 70)), g.open_input(floats(1, 5, 70))
    g.check(
        g.LayerNormalization(x, *floats(2, 70)),
        *g.SimplifiedLayerNormalization(x, floats(70), outputs=2),
        g.SkipLayerNormalization(x, skip, floats(70), **MICROSOFT),
        *g.SkipLayerNormalization(x, skip, *floats(3, 70), outputs=4, **MICROSOFT)[::3],
        *g.SkipSimplifiedLayerNormalization(x, x, *floats(2, 70), outputs=4, **MICROSOFT)[::3],
    )


@pytest.mark.parametrize("extras", [False, True])
def test_embeddings_of_onnx_runtime(extras):
    g = Graph()

    def ids(count):
        return g.open_input(RANDOM.integers(0, count, (2, 5), np.int32))

    mask = np.array([[1, 1, 1, 0, 0], [1] * 5], np.int32)
    segment_ids, segments = (ids(2), floats(2, 40)) if extras else ("", "")
    inputs = [ids(30), segment_ids, floats(30, 40), floats(9, 40), segments, *floats(2, 40)]
    inputs += [g.open_input(mask), ids(9)] if extras else []
    g.check(*g.EmbedLayerNormalization(*inputs, outputs=3, **MICROSOFT))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.GroupNormalization(x, *floats(2, 6), num_groups=4), "4 equal groups"),
        (lambda g, x: g.InstanceNormalization(x, *floats(2, 5)), "the scale must have the shape"),
        (lambda g, x: g.LayerNormalization(x, floats(4)), "does not broadcast"),
        (lambda g, x: g.LpNormalization(x, p=3), "p must be 1 or 2"),
        (lambda g, x: g.LRN(x, size=0), "size must be positive"),
        (lambda g, x: g.Softmax(i64([1])), "type int64 is not supported"),
    ],
)
def test_errors(build, message):
    g = Graph(21)
    with pytest.raises(Exception, match=message):
        run(g, build(g, g.open_input(floats(2, 6, 3))))
