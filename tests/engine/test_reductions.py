"""Reductions, running totals, selections, losses and determinants."""

import numpy as np
import pytest
from graphs import RANDOM, Graph, assert_same, f32, floats, i64

REDUCTIONS = {
    "Sum": np.sum,
    "Mean": np.mean,
    "Prod": np.prod,
    "Max": np.max,
    "Min": np.min,
    "L1": lambda x, **how: np.abs(x).sum(**how),
    "L2": lambda x, **how: np.sqrt((x * x).sum(**how)),
    "SumSquare": lambda x, **how: (x * x).sum(**how),
    "LogSum": lambda x, **how: np.log(x.sum(**how)),
    "LogSumExp": lambda x, **how: np.log(np.exp(x).sum(**how)),
}
AXES = [(0,), (1,), (2,), (-1,), (2, 3), (1, 2), (0, 2), (3, 1), (0, 2, 3), (0, 1, 2, 3)]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def run(g, *outputs):
    return g.session(*outputs).run(None, g.feeds)


def channels_last(g, x, channels):
    return g.Conv(x, np.eye(channels, dtype=np.float32)[..., None, None])


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("form", ["plain", "channels last", "float64"])
def test_any_axes(name, form):
    g, data = Graph(), 1 + floats(2, 19, 5, 7) / 50
    data = data.astype(np.float64) if form == "float64" else data
    x = g.open_input(data)
    x = channels_last(g, x, 19) if form == "channels last" else x
    cases = [(axes, keep) for axes in AXES for keep in (0, 1)]
    got = run(g, *(getattr(g, "Reduce" + name)(x, i64(axes), keepdims=k) for axes, k in cases))
    for found, (axes, keep) in zip(got, cases, strict=True):
        want = REDUCTIONS[name](data.astype(np.float64), axis=axes, keepdims=bool(keep))
        assert_same(found, np.asarray(want, data.dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_keep_every_bit_and_wrap(dtype):
    g, limits = Graph(), np.iinfo(dtype)
    data = RANDOM.integers(limits.min, limits.max, (3, 150, 4), dtype)
    x, axis = g.input(data), i64([1])
    cases = {
        g.ReduceMax(x, axis, keepdims=0): data.max(1),
        g.ReduceMin(x, axis, keepdims=0): data.min(1),
        g.ReduceSum(x, axis, keepdims=0): data.sum(1, dtype),
        g.ReduceProd(x, i64([2]), keepdims=0): data.prod(2, dtype),
        g.CumSum(x, i64(1)): data.cumsum(1, dtype),
        g.ArgMax(x, axis=1, keepdims=0): data.argmax(1),
        g.ArgMin(x, axis=2, keepdims=0): data.argmin(2),
        g.TopK(x, i64([9]), axis=1, largest=0, outputs=2)[0]: np.sort(data, 1)[:, :9],
    }
    for got, want in zip(run(g, *cases), cases.values(), strict=True):
        assert_same(got, want)


def test_integer_means_and_norms_are_truncated():
    g = Graph()
    x = g.input(np.array([[-7, 2], [2**31 - 1, 2**31 - 3], [3, 5]], np.int32))
    mean, norm = run(g, *(op(x, i64([1]), keepdims=0) for op in (g.ReduceMean, g.ReduceL2)))
    assert mean.tolist() == [-2, 2**31 - 2, 4] and norm[::2].tolist() == [7, 5]


@pytest.mark.parametrize(
    ("name", "dtype", "want"),
    [
        ("Max", np.int32, -(2**31)),
        ("Min", np.uint8, 255),
        ("Min", np.int64, 2**63 - 1),
        ("Max", np.bool_, False),
        ("Max", np.float16, -np.inf),
        ("Prod", np.float64, 1),
        ("Mean", np.float32, np.nan),
        ("LogSumExp", np.float32, -np.inf),
    ],
)
def test_empty_sets(name, dtype, want):
    g = Graph(20)
    [got] = run(g, getattr(g, "Reduce" + name)(g.open_input(np.zeros((2, 0), dtype)), i64([1])))
    np.testing.assert_array_equal(got, np.full((2, 1), want, dtype), strict=True)


def test_no_axes_still_apply_the_function_of_each_element():
    g, data = Graph(), floats(3, 300)
    x = g.input(data)
    square, scalar = g.ReduceSumSquare(x, noop_with_empty_axes=1), g.ReduceL1(g.input(f32(-2)))
    for got, want in zip(run(g, square, scalar), [data * data, f32(2)], strict=True):
        assert_same(got, want)


def test_axes_and_k_can_be_given_at_run_time():
    g = Graph()
    x, axes, k = g.open_input(floats(3, 40, 5)), g.input(i64([0, -1])), g.input(i64([20]))
    reduced = [g.ReduceMax(x, axes, keepdims=keep) for keep in (0, 1)]
    g.check(*reduced, g.CumSum(x, g.input(i64(1))), *g.TopK(x, k, axis=1, outputs=2))


def test_a_product_of_sizes_can_shape_a_tensor():
    g = Graph()
    x = g.open_input(floats(2, 3, 4))
    g.check(g.Reshape(x, g.ReduceProd(g.Shape(x))))


@pytest.mark.parametrize("convolved", [False, True])
def test_operators_on_images(convolved):
    g = Graph()
    x = g.open_input(floats(2, 21, 17, 19))
    x = channels_last(g, x, 21) if convolved else x
    pools = [
        g.GlobalAveragePool(x),
        g.GlobalMaxPool(x),
        *(g.GlobalLpPool(x, p=p) for p in (1, 2, 3)),
    ]
    g.check(*pools, g.ArgMax(x, axis=1), g.ArgMin(x, axis=1, keepdims=0), g.ArgMax(x, axis=2))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_selections_break_ties_by_position(axis, dtype):
    g = Graph()
    x = g.open_input(np.round(floats(5, 70, 300) * 2).astype(dtype))
    extremes = [
        op(x, axis=axis, select_last_index=n) for op in (g.ArgMax, g.ArgMin) for n in (0, 1)
    ]
    tops = [g.TopK(x, i64([k]), axis=axis, largest=k % 2, outputs=2) for k in (0, 1, 4, 5)]
    g.check(*extremes, *(name for top in tops for name in top))


@pytest.mark.parametrize("k", [1, 16, 17, 300, 20_011])
def test_top_k_of_many_scores(k):
    data = floats(3, 20_011)
    data[1].sort()
    data[2, [5, 9000]] = np.nan
    g = Graph(9)
    values, positions = run(g, *g.TopK(g.input(data), k=k, outputs=2))
    want = np.argsort(-np.nan_to_num(data, nan=np.inf), kind="stable")[:, :k]
    assert_same(positions, want)
    assert_same(values, np.take_along_axis(data, want, 1))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_running_totals(axis):
    g, data = Graph(), floats(3, 7, 290)
    x = g.open_input(data)
    g.check(*(g.CumSum(x, i64(axis), exclusive=n % 2, reverse=n // 2) for n in range(4)))
    g = Graph(29)
    x = g.open_input(data)
    product, logs = run(g, g.CumProd(x, i64(axis)), g.LogCumSumExp(x, axis=axis))
    assert_same(product, data.cumprod(axis))
    assert_same(logs, f32(np.logaddexp.accumulate(data.astype(np.float64), axis)))


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses(reduction):
    g, labels = Graph(), RANDOM.integers(-1, 11, (4, 3, 5))
    inputs = g.open_input(floats(4, 11, 3, 5)), g.open_input(labels), floats(11) ** 2
    how = {"reduction": reduction, "ignore_index": -1}
    g.check(*g.SoftmaxCrossEntropyLoss(*inputs, outputs=2, **how))
    g.check(g.NegativeLogLikelihoodLoss(*inputs[:2], **how))


@pytest.mark.parametrize("size", [0, 1, 2, 9])
def test_determinants(size):
    g, data = Graph(), floats(2, 3, size, size)
    data[0, 0, :, :1] = data[0, 1, :1, :1] = 0
    assert_same(run(g, g.Det(g.open_input(data)))[0], f32(np.linalg.det(data.astype(np.float64))))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.ReduceSum(x, i64([1, -1])), "not distinct axes"),
        (lambda g, x: g.ReduceSum(g.input(np.ones(2, bool))), "type bool is not supported"),
        (lambda g, x: g.TopK(x, i64([4]), outputs=2)[0], "k is 4"),
        (lambda g, x: g.TopK(x, i64([-1]), outputs=2)[0], "k is -1"),
        (lambda g, x: g.CumSum(x, i64([0, 1])), "must be one number"),
        (lambda g, x: g.ArgMax(g.open_input(floats(0, 3))), "is empty"),
        (lambda g, x: g.Det(x), "square"),
        (lambda g, x: g.NegativeLogLikelihoodLoss(x, i64([0, -1])), "label -1 is not among 3"),
    ],
)
def test_errors(build, message):
    g = Graph()
    with pytest.raises(Exception, match=message):
        run(g, build(g, g.open_input(floats(2, 3))))
