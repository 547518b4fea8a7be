"""A Gather or Slice of a few rows moves to before the products that compute them."""

import numpy as np
import pytest
from graphs import Graph, assert_same, f32, floats, i64
from layers import WIDTH, cut, dense, flat_dense, layer, norm

import despina

BATCH, TOKENS = 3, 7
ALL = BATCH * TOKENS


def unfused(g, *outputs):
    options = despina.SessionOptions()
    options.graph_optimization_level = despina.GraphOptimizationLevel.ORT_DISABLE_ALL
    return despina.InferenceSession(g.model(*outputs).SerializeToString(), options)


@pytest.fixture
def product_rows(profile):
    """Checks a graph's answers, and gives the number of rows in each of its products."""

    def run(g, *outputs, flags=()):
        g.check(*outputs)
        fused, plain = (s.run(None, g.feeds) for s in (g.session(*outputs), unfused(g, *outputs)))
        for got, want in zip(fused, plain, strict=True):
            assert_same(got, want)
        steps = [step for step in profile(g, *outputs, flags=flags) if step["flops"]]
        return [np.prod(s["shape"][: -2 if s["operator"] == "Attention" else -1]) for s in steps]

    return run


def tokens(g, axes=("batch", "tokens", WIDTH)):
    return g.input(floats(BATCH, TOKENS, WIDTH), axes)


def first(g, x):
    return g.Gather(x, i64(0), axis=1)


@pytest.mark.parametrize("axes", [("batch", "tokens", WIDTH), None])
@pytest.mark.parametrize("product", [dense, flat_dense])
@pytest.mark.parametrize(
    ("pick", "count"),
    [
        (first, 1),
        (lambda g, x: g.Gather(x, np.array([-1], np.int32), axis=-2), 1),
        (lambda g, x: g.Gather(x, i64([[4], [0], [-2]]), axis=1), 3),
        (lambda g, x: cut(g, x, -1), 1),
        (lambda g, x: cut(g, cut(g, x, 0, axis=0), 1, 3), 2),
        (lambda g, x: cut(g, x, 5, 0, step=-2), 3),
    ],
)
def test_the_last_layer_has_only_the_picked_rows(product_rows, axes, product, pick, count):
    g = Graph()
    x = tokens(g, axes)
    mask = g.input(floats(BATCH, 1, TOKENS, TOKENS), axes and ["batch", 1, "tokens", "tokens"])
    for _ in range(2):
        x = layer(g, x, lambda scores: g.Add(scores, mask), product)
    few = BATCH * count
    assert product_rows(g, pick(g, x)) == [ALL] * 7 + [few, ALL, ALL] + [few] * 4


@pytest.mark.parametrize("length", [1, 2, 12])
def test_a_slice_follows_the_length_of_each_run(length):
    g = Graph()
    output = cut(g, layer(g, tokens(g), dense=flat_dense), -3)
    g.feeds["x0"] = floats(2, length, WIDTH)
    g.check(output)


@pytest.mark.parametrize("rows", [1, TOKENS])
def test_an_open_axis_may_broadcast(product_rows, rows):
    g = Graph()
    x, flags = tokens(g), g.input(floats(rows, TOKENS) > -1, ["rows", "tokens"])
    heads = g.Unsqueeze(x, i64([1]))
    scores = g.MatMul(heads, g.Transpose(heads, perm=[0, 1, 3, 2]))
    context = g.MatMul(g.Softmax(g.Where(flags, scores, f32(-9)), axis=-1), heads)
    scaled = g.Mul(g.input(floats(rows, 1), ["rows", 1]), dense(g, context))
    assert product_rows(g, g.Gather(scaled, i64(-2), axis=2))[-1] == BATCH


@pytest.mark.parametrize(
    ("between", "moves"),
    [
        (lambda g, x: g.Mul(g.Exp(x), floats(TOKENS, 1)), True),
        (lambda g, x: g.Where(g.Less(x, f32(0)), x, floats(BATCH, 1, 1)), True),
        (lambda g, x: g.Softmax(norm(g, x), axis=2), True),
        (lambda g, x: g.Div(x, g.ReduceL2(x, i64([-1]))), True),
        (lambda g, x: g.Concat(cut(g, x, 8, axis=2), cut(g, x, 0, 8, axis=2), axis=2), True),
        (lambda g, x: g.Transpose(g.Relu(g.Transpose(x, perm=[1, 2, 0])), perm=[2, 0, 1]), True),
        (lambda g, x: g.Gather(x, i64(range(WIDTH))[::-1], axis=2), True),
        (lambda g, x: g.Gather(x, i64(range(TOKENS))[::-1], axis=1), False),
        (lambda g, x: g.Softmax(x, axis=1), False),
        (lambda g, x: g.LayerNormalization(x, floats(TOKENS, WIDTH), axis=1), False),
        (lambda g, x: g.Sub(x, g.ReduceMean(x, i64([1]))), False),
        (lambda g, x: g.CumSum(x, i64(1)), False),
        (lambda g, x: g.Concat(floats(BATCH, 1, WIDTH), x, axis=1), False),
        (lambda g, x: cut(g, x, -1, -99, step=-1), False),
        (lambda g, x: g.Reshape(x, i64([BATCH, WIDTH, TOKENS])), False),
        (lambda g, x: g.Reshape(x, i64([-1, TOKENS, 4])), False),
        (lambda g, x: g.Transpose(x, perm=[0, 2, 1]), False),
        (lambda g, x: g.MatMul(floats(TOKENS, TOKENS), x), False),
        (lambda g, x: g.MatMul(x, g.Transpose(x, perm=[0, 2, 1])), False),
        (lambda g, x: g.DequantizeLinear(*g.DynamicQuantizeLinear(x, outputs=3)), False),
    ],
)
def test_it_crosses_only_what_keeps_rows_apart(product_rows, between, moves):
    g = Graph()
    x = between(g, dense(g, tokens(g, None)))
    assert product_rows(g, first(g, x))[0] == (BATCH if moves else ALL)


def test_tokens_may_come_before_the_batch(product_rows):
    g = Graph()
    x = flat_dense(g, g.Transpose(tokens(g), perm=[1, 0, 2]))
    assert product_rows(g, g.Gather(dense(g, x), i64([5, 2]), axis=0)) == [2 * BATCH] * 2


def test_a_transposed_product_with_a_bias_for_each_row(product_rows):
    g = Graph()
    x = g.Gemm(g.input(floats(5, 9)), floats(5, 4), floats(9, 1), transA=1, beta=2.0)
    assert product_rows(g, g.Gather(x, i64(6))) == [1]


def test_a_product_of_four_bit_weights(product_rows):
    g, weights = Graph(), np.arange(64, dtype=np.uint8).reshape(8, 1, 8) * 3
    sizes = {"K": WIDTH, "N": 8, "bits": 4, "block_size": 16}
    x = g.MatMulNBits(tokens(g), weights, floats(8), domain="com.microsoft", **sizes)
    assert product_rows(g, cut(g, x, -1)) == [BATCH]


def test_a_causal_attention_keeps_its_queries(product_rows):
    g = Graph(opset=23)
    x = tokens(g)
    context = g.Attention(dense(g, x), x, x, q_num_heads=2, kv_num_heads=2, is_causal=1)
    assert product_rows(g, g.Gather(dense(g, context), i64(3), axis=1)) == [ALL, ALL, BATCH]


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        (lambda g, x, y: [first(g, y), first(g, x)], [BATCH, BATCH]),
        (lambda g, x, y: [first(g, y), g.Gather(x, i64(1), axis=1)], [ALL, BATCH]),
        (lambda g, x, y: [first(g, y), x], [ALL, BATCH]),
        (lambda g, x, y: [first(g, y), y], [ALL, ALL]),
        (lambda g, x, y: [first(g, y), g.Shape(y)], [BATCH, BATCH]),
        (lambda g, x, y: [cut(g, y, 1)], [ALL, ALL]),
        (lambda g, x, y: [g.Gather(y, g.input(i64(2)), axis=1)], [ALL, ALL]),
    ],
)
def test_all_readers_must_want_the_same_few_rows(product_rows, outputs, expected):
    g = Graph()
    x = dense(g, tokens(g))
    assert product_rows(g, *outputs(g, x, g.Add(dense(g, x), x))) == expected


def test_a_model_without_a_plan(product_rows):
    g = Graph()
    kept = g.Compress(tokens(g), g.input(np.arange(TOKENS) % 3 > 0), axis=1)
    assert product_rows(g, cut(g, flat_dense(g, kept), -1)) == [BATCH]


def test_a_table_of_positions_does_not_hide_the_number_of_tokens(product_rows):
    g = Graph()
    x = tokens(g)
    shape = g.Shape(x)
    positions = g.Slice(floats(9, WIDTH), i64([0]), g.Shape(x, start=1, end=2))
    output = first(g, g.Reshape(dense(g, g.Add(x, positions)), shape))
    assert product_rows(g, output) == [BATCH]
    with pytest.raises(despina.InvalidArgument, match="do not broadcast"):
        g.session(output).run(None, {"x0": floats(1, 10, WIDTH)})


def test_it_is_off_without_fusion(product_rows):
    g = Graph()
    assert product_rows(g, first(g, dense(g, tokens(g))), flags=["--no-fusion"]) == [ALL]


@pytest.mark.parametrize("index", [TOKENS, -TOKENS - 1])
def test_an_index_out_of_range_stays_an_error(index):
    g = Graph()
    output = g.Gather(layer(g, tokens(g), dense=flat_dense), i64(index), axis=1)
    message = f"{output}.*index {index} is out of range for an axis of size {TOKENS}"
    with pytest.raises(despina.InvalidArgument, match=message):
        g.session(output).run(None, g.feeds)


@pytest.mark.parametrize("axes", [("batch", "tokens", WIDTH), None])
def test_shapes_that_do_not_broadcast_stay_an_error(axes):
    g = Graph()
    output = first(g, g.Mul(dense(g, tokens(g, axes)), g.input(floats(4, 1), ["rows", 1])))
    with pytest.raises(despina.InvalidArgument, match="broadcast"):
        g.session(output).run(None, g.feeds)


def test_a_division_by_zero_in_another_row_stays_an_error():
    g = Graph()
    whole = g.Cast(dense(g, tokens(g)), to=7)
    output = first(g, g.Div(whole, g.input(np.arange(TOKENS)[::-1, None].copy())))
    with pytest.raises(despina.InvalidArgument, match="divided by zero"):
        g.session(output).run(None, g.feeds)
