"""Small transformer layers, as exporters spell them."""

import numpy as np
from graphs import f32, floats, i64

WIDTH, HEADS = 16, 2


def dense(g, x, rows=WIDTH, columns=WIDTH):
    return g.Add(g.MatMul(x, floats(rows, columns) / rows**0.5), floats(columns))


def flat_dense(g, x, rows=WIDTH, columns=WIDTH):
    """As GPT-2 has it, with the sequences and their tokens on one axis."""
    product = g.Gemm(
        g.Reshape(x, i64([-1, rows])), floats(rows, columns) / rows**0.5, floats(columns)
    )
    return g.Reshape(product, g.Concat(g.Shape(x, end=2), i64([columns]), axis=0))


def norm(g, x, epsilon=1e-5):
    return g.LayerNormalization(x, floats(WIDTH), floats(WIDTH), epsilon=epsilon)


def layer(g, x, masked=lambda scores: scores, dense=dense, keys=lambda keys: keys):
    def heads(x, perm):
        return g.Transpose(g.Reshape(x, i64([0, 0, HEADS, WIDTH // HEADS])), perm=perm)

    q, k = heads(dense(g, x), [0, 2, 1, 3]), heads(keys(dense(g, x)), [0, 2, 3, 1])
    weights = g.Softmax(masked(g.Div(g.MatMul(q, k), f32(4))), axis=-1)
    context = g.Transpose(g.MatMul(weights, heads(dense(g, x), [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    x = norm(g, g.Add(dense(g, g.Reshape(context, i64([0, 0, WIDTH]))), x))
    return norm(g, g.Add(dense(g, g.Tanh(dense(g, x, WIDTH, 40)), 40, WIDTH), x))


def cut(g, x, start, end=None, step=1, axis=1):
    end = np.iinfo(np.int64).max if end is None else end
    return g.Slice(x, i64([start]), i64([end]), i64([axis]), i64([step]))
