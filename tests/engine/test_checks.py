"""No check changes a bit of a healthy answer, and `verify` raises no alarm on one."""

import logging

import numpy as np
import pytest
from graphs import Graph, floats
from random_graph import CASES
from test_random_graphs import COUNT, grow

import despina


def assert_same_bits(model, feeds, **options):
    levels = ["off", "watch", "verify"]
    sessions = [despina.InferenceSession(model, check=level, **options) for level in levels]
    for feed in feeds:
        off, *checked = ([y.tobytes() for y in session.run(None, feed)] for session in sessions)
        assert checked == [off, off]


@pytest.fixture(autouse=True)
def no_alarm_of_verify(caplog):
    caplog.set_level(logging.INFO, "despina.check")
    yield
    messages = [record.message for record in caplog.get_records("call")]
    assert all("out of range" in message and "false alarm" in message for message in messages)


@pytest.mark.parametrize("seed", range(COUNT // 3))
def test_random_graphs(seed):
    g, outputs = grow(seed)
    assert_same_bits(g.model(*outputs).SerializeToString(), map(g.feed, range(CASES)))


def extremes(x):
    spike, lopsided = x.copy(), x * np.float32(10) ** (floats(*x.shape) * 4)
    spike.flat[7] = 1e12
    wild = [np.where(floats(*x.shape) > 3, np.float32(odd), x) for odd in (np.nan, np.inf, 3e38)]
    scaled = [x * np.float32(scale) for scale in (1, 0, 1e-42, 1e-30, 1e-15, 1e15, 1e30)]
    return [{"x0": one} for one in [*scaled, x + 1000, np.ones_like(x), spike, lopsided, *wild]]


def winograd(g):
    x = g.input(floats(1, 64, 28, 28))
    return g.Relu(g.Add(g.Conv(x, floats(64, 64, 3, 3), floats(64), pads=[1] * 4), x))


def strassen(g):
    return g.Gelu(g.Add(g.MatMul(g.input(floats(256, 768)), floats(768, 768)), floats(768)))


def depthwise(g):
    x = g.Conv(g.input(floats(1, 32, 14, 14)), floats(32, 1, 3, 3), group=32, strides=[2, 2])
    return g.Conv(g.Relu(x), floats(20, 32, 1, 1))


def attention(g):
    x = g.input(floats(1, 2, 70, 32))
    scores = g.Mul(g.MatMul(x, g.Transpose(g.Neg(x), perm=[0, 1, 3, 2])), np.float32([0.2]))
    return g.MatMul(g.Softmax(g.Add(scores, floats(1, 1, 70, 70))), x)


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize("layer", [winograd, strassen, depthwise, attention])
def test_fast_paths_on_extreme_inputs(layer, precision, recwarn):
    g = Graph(20)
    model = g.model(layer(g)).SerializeToString()
    assert_same_bits(model, extremes(g.feeds["x0"]), precision=precision)


def test_random_numbers_are_drawn_once():
    g = Graph()
    y = g.MatMul(g.RandomNormalLike(g.input(floats(8, 16)), seed=1.0), floats(16, 4))
    assert_same_bits(g.model(y).SerializeToString(), [g.feeds] * 3)
