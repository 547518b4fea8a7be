"""Random operators: their distributions, and what a seed promises."""

import numpy as np
import pytest
from graphs import Graph, f32, floats
from onnx import TensorProto

import despina

COUNT = 100_000
# Five standard errors of a mean of that many numbers, whose deviation is about 1.
SLACK = 5 / COUNT**0.5


def draw(build):
    g = Graph()
    return g.session(build(g)).run(None, g.feeds)[0]


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.DOUBLE])
def test_normal(dtype):
    x = draw(lambda g: g.RandomNormal(shape=[COUNT], mean=3.0, scale=2.0, dtype=dtype, seed=1.0))
    z = (x - 3) / 2
    within_one = (abs(z) < 1).mean()
    moments = [z.mean(), z.std(), within_one, (z[1:] * z[:-1]).mean()]
    np.testing.assert_allclose(moments, [0, 1, 0.6827, 0], atol=SLACK)


def test_uniform():
    x = draw(lambda g: g.RandomUniformLike(g.open_input(floats(COUNT)), low=-1.0, seed=1.0))
    assert x.min() >= -1
    assert x.max() < 1
    np.testing.assert_allclose(np.quantile(x, [0.1, 0.5, 0.75]), [-0.8, 0, 0.5], atol=SLACK)


def test_bernoulli():
    odds = f32([0, 0.2, 0.9, 1])
    x = draw(lambda g: g.Bernoulli(g.input(np.tile(odds, (COUNT, 1))), seed=1.0))
    np.testing.assert_allclose(x.mean(0), odds, atol=SLACK)
    assert set(x[:, 0]) == {0}
    assert set(x[:, 3]) == {1}


def test_multinomial():
    logits = f32([[0, np.log(3), -np.inf], [500, 500, 500]])
    x = draw(lambda g: g.Multinomial(g.input(logits), sample_size=COUNT, seed=1.0))
    shares = [np.bincount(row, minlength=3) / COUNT for row in x]
    np.testing.assert_allclose(shares, [[0.25, 0.75, 0], [1 / 3] * 3], atol=SLACK)
    assert 2 not in x[0]


def test_dropout_in_training():
    g, x = Graph(), floats(COUNT)
    outputs = g.Dropout(g.input(x), g.input(f32(0.75)), np.array(True), outputs=2, seed=1)
    session = g.session(*outputs)
    y, mask = session.run(None, g.feeds)
    np.testing.assert_array_equal(y, x * mask * 4)
    assert abs(mask.mean() - 0.25) < SLACK
    with pytest.raises(despina.InvalidArgument, match="ratio"):
        session.run(None, g.feeds | {"x1": f32(1)})


def test_a_seed_repeats_a_sequence_of_different_runs():
    g = Graph()
    outputs = [g.RandomNormalLike(floats(8), seed=seed) for seed in [1.0, 2.0]]
    sessions = [g.session(*outputs) for _ in range(2)]
    first, second = (np.array([s.run(None, {}) for _ in range(3)]) for s in sessions)
    np.testing.assert_array_equal(first, second)
    assert len(np.unique(first)) == first.size


def test_nodes_without_a_seed_differ():
    g = Graph()
    a, b = g.session(*(g.RandomUniform(shape=[8]) for _ in range(2))).run(None, {})
    assert (a != b).all()
