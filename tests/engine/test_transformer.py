"""The attention operators and their companions, against ONNX Runtime and ONNX's reference."""

import numpy as np
import pytest
from graphs import RANDOM, Graph, assert_same, f32, floats, i64
from onnx.reference import ReferenceEvaluator

MICROSOFT = {"domain": "com.microsoft"}


def i32(value):
    return np.array(value, np.int32)


def tokens(g, batch, length, width, axis="new"):
    return g.input(floats(batch, length, width), ["batch", axis, width])


def pasts(g, batch, heads, length, width):
    axes = ["batch", heads, "past", width]
    return [g.input(floats(batch, heads, length, width), axes) for _ in range(2)]


def optional(g, array):
    return "" if array is None else g.open_input(array)


def tables(*shape):
    angles = floats(*shape)
    return np.cos(angles), np.sin(angles)


def check_with_reference(g, outputs):
    wanted = ReferenceEvaluator(g.model(*outputs)).run(None, g.feeds)
    for got, want in zip(g.session(*outputs).run(None, g.feeds), wanted, strict=True):
        assert_same(got, want)


@pytest.mark.parametrize(("new", "past"), [(1, 150), (3, 0), (110, 70)])
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"is_causal": 1, "left_window_size": 20, "softcap": 2.0},
        {"right_window_size": 3, "qk_matmul_output_mode": 2},
        {"is_causal": 1, "qk_matmul_output_mode": 3, "scale": 0.1},
    ],
)
def test_attention(new, past, attributes):
    g = Graph(opset=25)
    q, k, v = (tokens(g, 2, new, heads * 24) for heads in (4, 2, 2))
    mask = g.open_input(floats(2, 1, new, past + new - 1) > -1)
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    count = 3 + ("qk_matmul_output_mode" in attributes)
    outputs = g.Attention(
        q, k, v, mask, *pasts(g, 2, 2, past, 24), outputs=count, **heads, **attributes
    )
    check_with_reference(g, outputs)


def test_attention_on_a_padded_cache():
    g = Graph(opset=24)
    q, k, v = (g.open_input(floats(3, 2, length, 16)) for length in (60, 200, 200))
    lengths = g.open_input(i64([200, 77, 9]))
    check_with_reference(g, g.Attention(q, k, v, "", "", "", lengths, is_causal=1, outputs=1))


MASKS = {
    "none": lambda new, total: None,
    "ends": lambda new, total: i32([total, 2]),
    "ends and starts": lambda new, total: i32([total, total - 1, 0, 2]),
    "keys": lambda new, total: i32([[1] * total, [1, 1] + [0] * (total - 2)]),
    "pairs": lambda new, total: i32(np.eye(new, total, total - new) + (floats(2, new, total) > 0)),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(("new", "past", "causal"), [(50, None, 0), (1, 9, 1), (5, 4, 1)])
def test_projected_attention(mask, new, past, causal):
    g, total = Graph(), new + (past or 0)
    inputs = [
        tokens(g, 2, new, 20),
        floats(20, 3 * 48) / 5,
        floats(3 * 48),
        optional(g, MASKS[mask](new, total)),
        optional(g, past and floats(2, 2, 3, past, 16)),
        optional(g, None if past else floats(1, 3, new, total)),
    ]
    settings = {"num_heads": 3, "unidirectional": causal, "outputs": 2}
    g.check(*g.Attention(*inputs, **settings, **MICROSOFT))


def test_projected_attention_with_narrower_values():
    g = Graph()
    inputs = tokens(g, 1, 7, 20), floats(20, 40) / 5, floats(40)
    g.check(g.Attention(*inputs, num_heads=2, qkv_hidden_sizes=[16, 16, 8], scale=0.2, **MICROSOFT))


@pytest.mark.parametrize("mask", ["none", "ends", "keys", "pairs"])
@pytest.mark.parametrize(("new", "past", "causal"), [(50, 0, 0), (1, 9, 1), (5, 4, 1)])
def test_multi_head_attention(mask, new, past, causal):
    g = Graph()
    inputs = [tokens(g, 2, new, 48) for _ in range(3)]
    inputs += [floats(3 * 48), optional(g, MASKS[mask](new, past + new))]
    inputs += [g.open_input(floats(2, 1, new, past + new)), *pasts(g, 2, 3, past, 16)]
    settings = {"num_heads": 3, "unidirectional": causal, "outputs": 3}
    g.check(*g.MultiHeadAttention(*inputs, **settings, **MICROSOFT))


@pytest.mark.parametrize("cached", [False, True])
def test_multi_head_cross_attention(cached):
    g = Graph()
    others = pasts(g, 2, 3, 30, 16) if cached else [tokens(g, 2, 30, 48, "old") for _ in range(2)]
    inputs = tokens(g, 2, 4, 48), *others, floats(3 * 48)
    g.check(g.MultiHeadAttention(*inputs, num_heads=3, **MICROSOFT))


def grouped_query(g, new, past, lengths, packed=False, extra=(), **attributes):
    """With the lengths taken from a mask, as ONNX Runtime's model builder has them."""
    batch = len(lengths)
    widths = [8 * 32] if packed else [4 * 32, 2 * 32, 2 * 32]
    inputs = [tokens(g, batch, new, width) for width in widths] + [""] * (3 - len(widths))
    mask = g.input(floats(batch, max(lengths)), ["batch", "total"])
    total = g.Cast(g.Gather(g.Shape(mask), i64(1)), to=6)
    inputs += [*pasts(g, batch, 2, past, 32), g.open_input(i32(lengths) - 1), total]
    inputs += tables(200, 8) if attributes.get("do_rotary") else ["", ""]
    heads = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    return g.GroupQueryAttention(*inputs, *extra, **heads, **attributes, **MICROSOFT)


@pytest.mark.parametrize(
    "step", [(70, 0, [70, 70]), (1, 99, [100, 31]), (6, 20, [26]), (1, 64, [9])], ids=str
)
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"do_rotary": 1, "packed": True, "local_window_size": 7},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 3.0, "scale": 0.1},
        {"smooth_softmax": 1},
    ],
)
def test_grouped_query_attention(step, form):
    g = Graph()
    g.check(*grouped_query(g, *step, **form))


@pytest.mark.parametrize(("new", "past"), [(5, 0), (5, 9), (1, 9)])
def test_grouped_query_attention_with_positions_bias_and_sinks(new, past):
    g = Graph()
    positions = g.open_input(i64([np.arange(new) + 40]))
    extra = positions, g.open_input(floats(1, 4, new, past + new)), floats(4)
    g.check(*grouped_query(g, new, past, [past + new], extra=extra, do_rotary=1))


@pytest.mark.parametrize(
    ("step", "form", "message"),
    [
        ((1, 3, [9]), {}, "8 cached"),
        ((1, 3, [4, -1]), {}, "-1 tokens"),
        ((1, 300, [301]), {"do_rotary": 1}, "position 300"),
        ((1, 3, [4]), {"sliding_window_cache": 1}, "sliding_window_cache"),
    ],
)
def test_grouped_query_refusals(step, form, message):
    g = Graph()
    outputs = grouped_query(g, *step, **form)
    with pytest.raises(Exception, match=message):
        g.session(*outputs).run(None, g.feeds)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("shape", "pairs", "attributes"),
    [
        ((2, 5, 3 * 40), 20, {}),
        ((2, 5, 3 * 40), 9, {"num_heads": 3, "rotary_embedding_dim": 18}),
        ((2, 3, 5, 40), 20, {}),
    ],
)
def test_rotary_embedding(interleaved, shape, pairs, attributes):
    for positions in RANDOM.integers(0, 30, (2, 5)), i64([25]):
        g = Graph()
        inputs = g.open_input(floats(*shape)), g.open_input(positions), *tables(30, pairs)
        g.check(g.RotaryEmbedding(*inputs, interleaved=interleaved, **attributes, **MICROSOFT))


@pytest.mark.parametrize("heads", [(4, 2, 0), (2, 2, 4)])
@pytest.mark.parametrize("decays", [1, 12])
def test_linear_attention(heads, decays):
    g, (of_queries, of_keys, of_values) = Graph(opset=29), heads
    states = of_values or of_keys
    inputs = [
        floats(2, 9, of_queries * 12),
        floats(2, 9, of_keys * 12) / 4,
        floats(2, 9, states * 83),
        floats(2, states, 12, 83),
        -np.abs(floats(2, 9, states * decays)),
        f32(RANDOM.random((2, 9, states))),
    ]
    counts = {"q_num_heads": of_queries, "kv_num_heads": of_keys, "v_num_heads": of_values}
    check_with_reference(g, g.LinearAttention(*map(g.open_input, inputs), **counts, outputs=3))
