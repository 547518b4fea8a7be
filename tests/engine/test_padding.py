"""Products leave out padded tokens: by themselves where no answer changes, and else on request."""

import numpy as np
import onnxruntime
import pytest
from graphs import Graph, assert_same, f32, floats, i64
from layers import WIDTH, cut, dense, flat_dense, layer, norm

import despina

LOWEST = np.finfo(np.float32).min
MASKS = {
    "right": ["11111111", "11100000", "10000000"],
    "left": ["00111111", "00000011", "00000001"],
    "holes": ["10110100", "01010101", "11000011"],
    "empty sequence": ["11110000", "00000000", "11000000"],
    "one live token": ["10000000"],
    "none": ["11111111", "11111111"],
}


def flags(rows):
    return i64([[int(flag) for flag in row] for row in rows])


def per_key(g, mask):
    return g.Cast(g.Unsqueeze(mask, i64([1, 2])), to=9)


def added(g, mask, term=LOWEST):
    terms = g.Where(per_key(g, mask), f32(0), f32(term))
    return lambda scores: g.Add(scores, terms)


def added_in_each_layer(g, mask):
    return lambda scores: g.Add(scores, g.Where(per_key(g, mask), f32(0), f32(LOWEST)))


def filled(g, mask):
    return lambda scores: g.Where(per_key(g, mask), scores, f32(LOWEST))


def causal(g, mask):
    seen = g.And(per_key(g, mask), cut(g, np.tri(8, dtype=bool), 0, axis=0))
    return lambda scores: g.Where(seen, scores, f32(LOWEST))


def parts(g, x, rows=WIDTH, columns=WIDTH):
    """A wider product that is taken apart, as one for queries, keys and values is."""
    a, b = g.Split(dense(g, x, rows, 2 * columns), axis=-1, num_outputs=2, outputs=2)
    return g.Add(a, g.Neg(b))


def encoder(rows, masking=added, fixed=False, **form):
    g, real = Graph(), flags(rows)
    axes = list(real.shape) if fixed else ["batch", "tokens"]
    x, mask = g.input(floats(*real.shape, WIDTH), [*axes, WIDTH]), g.input(real, axes)
    masked = masking(g, mask)
    return g, layer(g, layer(g, x, masked, **form), masked, **form), mask


def first(g, x, mask):
    return g.Gather(x, i64(0), axis=1)


def last(g, x, mask):
    return cut(g, x, -1)


def weighted_sum(g, x, mask):
    weights = g.Cast(g.Expand(g.Unsqueeze(mask, i64([-1])), g.Shape(x)), to=1)
    return g.ReduceSum(g.Mul(x, weights), i64([1]))


def expected(g, output):
    return onnxruntime.InferenceSession(g.model(output).SerializeToString()).run(None, g.feeds)[0]


def answer(g, output, **options):
    session = despina.InferenceSession(g.model(output).SerializeToString(), **options)
    return session.run(None, g.feeds)[0]


@pytest.mark.parametrize("rows", MASKS.values(), ids=MASKS)
@pytest.mark.parametrize("masking", [added, added_in_each_layer, filled, causal])
@pytest.mark.parametrize("pool", [first, last, weighted_sum])
def test_pooled_answers_hold(rows, masking, pool):
    g, x, mask = encoder(rows, masking, fixed=masking is causal)
    g.check(pool(g, x, mask))


@pytest.mark.parametrize(
    ("rows", "pool", "form"),
    [
        ("right", first, {}),
        ("right", first, {"masking": added_in_each_layer, "dense": flat_dense}),
        ("right", first, {"dense": parts}),
        ("right", first, {"masking": filled, "fixed": True}),
        ("right", first, {"masking": lambda g, mask: added(g, mask, -np.inf)}),
        ("one live token", first, {"fixed": True}),
        ("left", last, {}),
        ("holes", weighted_sum, {}),
    ],
)
def test_padded_tokens_are_not_multiplied(rows, pool, form):
    g, x, mask = encoder(MASKS[rows], **form)
    output = pool(g, x, mask)
    want = expected(g, output)
    # It would reach every row of its sequence through the keys, if those were computed.
    g.feeds["x0"][g.feeds["x1"] == 0] = np.nan
    assert_same(answer(g, output), want)


def test_a_mask_that_scores_can_outweigh_hides_nothing():
    g, x, mask = encoder(MASKS["right"], lambda g, mask: added(g, mask, -1e4))
    output = first(g, x, mask)
    before = answer(g, output)
    g.feeds["x0"][g.feeds["x1"] == 0] *= 1e6
    # Only the first sequence is free of padding.
    assert (np.abs(answer(g, output) - before).max(axis=1) > 0.01).tolist() == [False, True, True]


def test_weights_need_not_agree_with_the_mask():
    g, x, _ = encoder(MASKS["right"])
    g.check(weighted_sum(g, x, g.input(flags(MASKS["holes"]), ["batch", "tokens"])))


def test_a_key_that_one_head_sees_is_live():
    def masking(g, _):
        seen = np.stack([flags(MASKS["right"]), flags(MASKS["left"])], axis=1)[:, :, None]
        terms = g.input(f32(np.where(seen, 0, LOWEST)), ["batch", 2, 1, "tokens"])
        return lambda scores: g.Add(scores, terms)

    g, x, mask = encoder(MASKS["right"], masking)
    g.check(first(g, x, mask))


def test_a_later_layer_may_have_another_mask():
    g, x, mask = encoder(MASKS["right"])
    other = g.input(flags(MASKS["holes"]), ["batch", "tokens"])
    g.check(first(g, layer(g, x, added(g, other)), mask))


@pytest.mark.parametrize(
    "unit",
    [lambda g, keys: g.Div(keys, g.ReduceL2(keys, i64([-1]))), lambda g, keys: norm(g, keys, 0.0)],
)
def test_keys_of_zero_must_not_become_nan(unit):
    g, real = Graph(), flags(MASKS["right"])
    x, mask = g.input(floats(*real.shape, WIDTH)), g.input(real)
    g.check(first(g, layer(g, x, added(g, mask), keys=lambda keys: unit(g, keys)), mask))


@pytest.mark.parametrize(
    ("pool", "skips"),
    [
        (first, True),
        (lambda g, x, mask: x, False),
        (lambda g, x, mask: g.ReduceMean(x, i64([1])), False),
        (lambda g, x, mask: first(g, g.Softmax(x, axis=1), mask), False),
    ],
)
def test_it_is_automatic_only_where_padded_rows_are_unread(profiled, pool, skips):
    g, x, mask = encoder(MASKS["right"])
    output = pool(g, x, mask)
    g.check(output)
    assert ("LiveTokens" in profiled(g, output)) == skips


@pytest.mark.parametrize("rows", MASKS.values(), ids=MASKS)
@pytest.mark.parametrize("product", [dense, flat_dense])
@pytest.mark.parametrize("term", [LOWEST, -1e4])
def test_the_option_changes_only_padded_rows(rows, product, term):
    g, x, _ = encoder(rows, lambda g, mask: added(g, mask, term), dense=product)
    real, got, want = flags(rows) == 1, answer(g, x, skip_padding=True), expected(g, x)
    assert_same(got[real], want[real])
    assert np.isfinite(got).all()
    whole = real.all(axis=1) | ~real.any(axis=1)
    assert_same(got[whole], answer(g, x)[whole])
    skipped = ~real & ~whole[:, None]
    assert (np.abs(got - want)[skipped].max(axis=-1) > 0.01).all()


def test_the_option_leaves_a_mean_of_all_tokens_right():
    g, x, _ = encoder(MASKS["right"])
    output = g.ReduceMean(x, i64([1]))
    assert_same(answer(g, output, skip_padding=True), expected(g, output))


def test_the_same_bits_on_any_number_of_threads():
    g, x, _ = encoder([("1" * length).ljust(300, "0") for length in (300, 7, 151, 222, 64)])
    one, three = (answer(g, x, skip_padding=True, threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(one, three)
    real = g.feeds["x1"] == 1
    assert_same(one[real], expected(g, x)[real])


@pytest.mark.filterwarnings("ignore:precision bf16 will be no faster")
@pytest.mark.parametrize("rows", ["holes", "one live token"])
def test_live_rows_keep_their_bits_in_bfloat16(rows):
    g, x, _ = encoder(MASKS[rows])
    skipping, whole = (answer(g, x, precision="bf16", skip_padding=on) for on in (True, False))
    same = (skipping == whole).all(axis=-1)
    np.testing.assert_array_equal(same, g.feeds["x1"] == 1)


def test_the_flag(profile):
    g, x, _ = encoder(MASKS["right"])
    assert "LiveTokens" in [step["operator"] for step in profile(g, x, flags=["--skip-padding"])]
