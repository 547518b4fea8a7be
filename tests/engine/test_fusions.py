"""Each fusion fires on its pattern, leaves a near miss alone, and keeps the answer either way."""

import numpy as np
import pytest
from graphs import Graph, f32, floats, i64


@pytest.fixture
def steps(profiled):
    """Checks a graph's answers, and gives the operators of the steps that compute them."""

    def run(g, *outputs):
        g.check(*outputs)
        return profiled(g, *outputs)

    return run


def layer_norm(g, x, axes=(-1,), power=2.0, variance_axes=None):
    centred = g.Sub(x, g.ReduceMean(x, i64(axes)))
    square = g.Pow(centred, f32(power)) if power else g.Mul(centred, centred)
    variance = g.ReduceMean(square, i64(variance_axes or axes))
    return centred, g.Div(centred, g.Sqrt(g.Add(f32(1e-3), variance)))


@pytest.mark.parametrize(
    ("form", "scale", "expected"),
    [
        ({}, (8,), ["LayerNormalization"]),
        ({"power": None, "axes": (1, 2)}, (1, 8, 8), ["LayerNormalization"]),
        ({}, (8, 1), ["LayerNormalization", "Mul", "Add"]),
        ({}, (1, 1, 1, 8), ["LayerNormalization", "Mul", "Add"]),
        ({"axes": (1,)}, (8,), None),
        ({"power": 4.0}, (8,), None),
        ({"variance_axes": (1, 2)}, (8,), None),
    ],
)
def test_layer_norm(steps, form, scale, expected):
    g = Graph()
    _, normal = layer_norm(g, g.input(floats(3, 8, 8)), **form)
    found = steps(g, g.Add(g.Mul(floats(*scale), normal), floats(*scale)))
    assert found == expected if expected else "LayerNormalization" not in found


@pytest.mark.parametrize(
    ("finish", "fuses"),
    [
        (lambda g, x, padded: g.Div(x, g.Sqrt(padded)), True),
        (lambda g, x, padded: g.Mul(x, g.Div(f32(1), g.Sqrt(padded))), True),
        (lambda g, x, padded: g.Mul(g.Reciprocal(g.Sqrt(padded)), x), True),
        (lambda g, x, padded: g.Mul(x, g.Pow(padded, f32(-0.5))), True),
        (lambda g, x, padded: g.Mul(x, g.Pow(padded, f32(0.5))), False),
        (lambda g, x, padded: g.Mul(x, g.Div(f32(2), g.Sqrt(padded))), False),
        (lambda g, x, padded: g.Div(g.Relu(x), g.Sqrt(padded)), False),
    ],
)
def test_rms_norm(steps, finish, fuses):
    g = Graph()
    x = g.input(floats(3, 8))
    padded = g.Add(g.ReduceMean(g.Pow(x, f32(2)), i64([-1])), f32(1e-3))
    found = steps(g, g.Mul(floats(8), finish(g, x, padded)))
    assert found == ["RMSNormalization"] if fuses else "RMSNormalization" not in found


@pytest.mark.parametrize(
    ("groups", "inner_scale", "affine", "fuses"),
    [
        (3, 1, (6, 1, 1), True),
        (1, 1, (1, 6, 1, 1), True),
        (4, 1, (6, 1, 1), False),
        (3, 2, (6, 1, 1), False),
        (3, 1, (6, 1), False),
    ],
)
def test_group_norm(steps, groups, inner_scale, affine, fuses):
    g = Graph()
    x = g.input(floats(2, 6, 6, 4), ["n", 6, 6, "width"])
    rows = g.Reshape(x, i64([0, groups, -1]))
    normal = g.InstanceNormalization(rows, f32([inner_scale] * groups), f32([0] * groups))
    scaled = g.Mul(g.Reshape(normal, g.Shape(x)), floats(*affine))
    found = steps(g, g.Add(scaled, floats(*affine)))
    assert found == ["GroupNormalization"] if fuses else "GroupNormalization" not in found


def test_a_scale_after_the_bias_stays_outside_the_norm(steps):
    g = Graph()
    _, normal = layer_norm(g, g.input(floats(3, 8)))
    assert steps(g, g.Mul(g.Add(normal, floats(8)), floats(8))) == ["LayerNormalization", "Mul"]


def test_a_value_inside_a_pattern_can_be_an_output(steps):
    g = Graph()
    assert "LayerNormalization" not in steps(g, *layer_norm(g, g.input(floats(3, 8))))
    g = Graph()
    product = g.MatMul(g.input(floats(3, 8)), floats(8, 4))
    assert steps(g, g.Relu(product), product) == ["MatMul", "Relu"]


GELU_ORDERS = [
    lambda g, x, gate, half: g.Mul(g.Mul(x, gate), half),
    lambda g, x, gate, half: g.Mul(g.Mul(x, half), gate),
    lambda g, x, gate, half: g.Mul(x, g.Mul(half, gate)),
]


@pytest.mark.parametrize("product", GELU_ORDERS)
@pytest.mark.parametrize(
    ("root", "one", "half", "fuses"),
    [(2**0.5, 1, 0.5, True), (1.41, 1, 0.5, False), (2**0.5, 2, 0.5, False), (2**0.5, 1, 1, False)],
)
def test_gelu(steps, product, root, one, half, fuses):
    g = Graph()
    x = g.input(floats(40))
    gate = g.Add(g.Erf(g.Div(x, f32(root))), f32(one))
    assert (steps(g, product(g, x, gate, f32(half))) == ["Gelu"]) == fuses


def test_gelu_needs_the_same_input_twice(steps):
    g = Graph()
    gate = g.Add(f32(1), g.Erf(g.Mul(g.input(floats(40)), f32(0.5**0.5))))
    assert "Gelu" not in steps(g, g.Mul(g.Mul(g.input(floats(40)), gate), f32(0.5)))


def tanh_gelu(g, x, inner, cubic=0.044715):
    slope, cubic = f32((2 / np.pi) ** 0.5), f32(cubic)
    return g.Mul(g.Mul(x, f32(0.5)), g.Add(g.Tanh(inner(g, x, slope, cubic)), f32(1)))


@pytest.mark.parametrize(("cubic", "fuses"), [(0.044715, True), (0.0447, False)])
@pytest.mark.parametrize(
    "inner",
    [
        lambda g, x, a, b: g.Mul(a, g.Add(x, g.Mul(b, g.Pow(x, f32(3))))),
        lambda g, x, a, b: g.Mul(g.Add(g.Mul(g.Mul(x, g.Mul(x, x)), b), x), a),
        lambda g, x, a, b: g.Mul(g.Mul(x, a), g.Add(g.Mul(g.Mul(x, b), x), f32(1))),
    ],
)
def test_gelu_by_tanh(steps, inner, cubic, fuses):
    g = Graph()
    assert (steps(g, tanh_gelu(g, g.input(floats(40)), inner, cubic)) == ["Gelu"]) == fuses


def relu6(g, x, low=0):
    return g.Clip(g.Add(x, f32(3)), f32(low), f32(6))


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda g, x: g.Clip(x, f32(0), f32(0.6)), "+Clip"),
        (lambda g, x: g.Min(g.Relu(x), f32(0.6)), "+Clip"),
        (lambda g, x: g.Min(f32(0.6), g.Max(f32(-1), x)), "+Clip"),
        (lambda g, x: g.Min(g.Relu(x), floats(6)), "+Relu Min"),
        (lambda g, x: g.LeakyRelu(x), "+LeakyRelu"),
        (lambda g, x: g.HardSwish(x), "+HardSwish"),
        (lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=0.3)), "+HardSwish"),
        (lambda g, x: g.Div(g.Mul(x, relu6(g, x)), f32(6)), "+HardSwish"),
        (lambda g, x: g.Mul(g.Div(relu6(g, x), f32(6)), x), "+HardSwish"),
        (lambda g, x: g.Mul(relu6(g, x), f32(1 / 6)), "+HardSigmoid"),
        (lambda g, x: g.Div(g.Mul(x, relu6(g, x)), f32(5)), " Add Clip Mul Div"),
        (lambda g, x: g.Div(relu6(g, x, low=1), f32(6)), " Add Clip Div"),
        (lambda g, x: g.Mul(x, g.Sigmoid(x)), "+Swish"),
        (lambda g, x: g.Mul(g.Sigmoid(g.Mul(x, f32(1.702))), x), "+Swish"),
        (lambda g, x: g.Mul(x, g.Sigmoid(g.Add(x, f32(1)))), " Add Sigmoid Mul"),
        (lambda g, x: g.Mul(g.Mul(x, f32(2)), g.Sigmoid(x)), " Mul Sigmoid Mul"),
        (lambda g, x: g.Mul(x, g.Sigmoid(g.Neg(x))), " Neg Sigmoid Mul"),
        (lambda g, x: g.Mul(x, g.Tanh(g.Softplus(x))), " Mish"),
        (lambda g, x: g.Mul(x, g.Tanh(g.Softplus(g.Abs(x)))), " Abs Softplus Tanh Mul"),
    ],
)
def test_activations(steps, build, expected):
    for label, product in [("Conv", conv), ("MatMul", dense)]:
        g = Graph()
        output = build(g, product(g, g.input(floats(2, 6, 6, 6) * 3)))
        assert steps(g, output) == (label + expected).split()


def attention(g, mask=None, axis=-1, key_heads=3, scale_first=False):
    q = g.Transpose(g.input(floats(2, 7, 3, 8), ["b", "q", 3, 8]), perm=[0, 2, 1, 3])
    k, v = (g.input(floats(2, 7, key_heads, 8), ["b", "k", key_heads, 8]) for _ in range(2))
    k = g.Transpose(g.Transpose(k, perm=[0, 2, 1, 3]), perm=[0, 1, 3, 2])
    if scale_first:
        scores = g.MatMul(g.Mul(q, f32(0.6)), g.Mul(k, f32(0.6)))
    else:
        scores = g.Div(g.MatMul(q, k), f32(3))
    if mask is not None:
        axes = [{"b": "b", "q": "q", "k": "k"}.get(axis, axis) for axis in mask]
        sizes = [{"b": 2, "q": 7, "k": 7}.get(axis, axis) for axis in mask]
        scores = g.Add(g.input(floats(*sizes), axes), scores)
    weights = g.Softmax(scores, axis=axis)
    return weights, g.MatMul(weights, g.Transpose(v, perm=[0, 2, 1, 3]))


@pytest.mark.parametrize("scale_first", [False, True])
@pytest.mark.parametrize("mask", [None, ("b", 1, 1, "k"), (3, "q", "k"), ("q", 1), ()])
def test_attention(steps, mask, scale_first):
    g = Graph()
    _, context = attention(g, mask, scale_first=scale_first)
    assert steps(g, g.Transpose(context, perm=[0, 2, 1, 3])) == ["Attention"]
    assert steps(g, g.Transpose(context, perm=[0, 1, 3, 2])) == ["Attention", "Transpose"]


@pytest.mark.parametrize("form", [{"axis": 2}, {"mask": (4, 1, 1, 1, "k")}])
def test_attention_near_misses(steps, form):
    g = Graph()
    assert "Attention" not in steps(g, attention(g, **form)[1])


def test_attention_weights_can_be_an_output(steps):
    g = Graph()
    assert "Attention" not in steps(g, *attention(g))


def heads(g, count, tokens, batch=2):
    axes = ["b" if batch > 1 else 1, count, f"of{tokens}", 8]
    return g.input(floats(batch, count, tokens, 8), axes)


def attend(g, q, k, v, mask=lambda scores: scores, guard=lambda weights: weights):
    scores = g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2]))
    return g.MatMul(guard(g.Softmax(mask(scores), axis=-1)), v)


@pytest.mark.parametrize(("zero", "fused"), [(0, True), (1, False)])
def test_attention_with_a_guard_for_rows_that_see_nothing(steps, zero, fused):
    g, mask = Graph(), floats(2, 1, 5, 9)
    mask[mask < 0] = mask[1, 0, 2] = -np.inf
    mask[0, 0, 1, 3] = np.nan
    operands = heads(g, 3, 5), heads(g, 3, 9), heads(g, 3, 9)
    context = attend(
        g,
        *operands,
        lambda scores: g.Add(scores, g.open_input(mask)),
        lambda weights: g.Where(g.IsNaN(weights), f32(zero), weights),
    )
    assert (steps(g, context) == ["Attention"]) == fused


@pytest.mark.parametrize(
    "masked",
    [
        lambda g, x, flags, terms: g.Where(flags, f32(-1e4), x),
        lambda g, x, flags, terms: g.Add(g.Where(flags, x, f32(-3)), terms),
        lambda g, x, flags, terms: g.Where(flags, g.Add(x, terms), f32(-3)),
        lambda g, x, flags, terms: g.Add(g.Mul(g.Tanh(g.Div(x, f32(4))), f32(3)), terms),
    ],
)
def test_attention_with_filled_and_capped_scores(steps, masked):
    g = Graph()
    flags, terms = g.open_input(floats(5, 9) > 0), g.open_input(floats(2, 1, 1, 9))
    operands = heads(g, 3, 5), heads(g, 3, 9), heads(g, 3, 9)
    assert steps(g, attend(g, *operands, lambda x: masked(g, x, flags, terms))) == ["Attention"]


def test_attention_broadcasts_as_the_separate_operators_do(steps):
    g = Graph()
    operands = heads(g, 3, 1, batch=1), heads(g, 1, 9), heads(g, 1, 9, batch=1)
    context = attend(g, *operands, lambda x: g.Add(x, g.open_input(floats(2, 3, 60, 9))))
    assert steps(g, context) == ["Attention"]


@pytest.mark.parametrize(("axis", "fused"), [(2, True), (1, False)])
def test_attention_reads_repeated_heads_in_place(steps, axis, fused):
    def repeated(x):
        times = np.where(np.arange(5) == axis, 3, 1).astype(np.int64)
        return g.Reshape(g.Expand(g.Unsqueeze(x, i64([axis])), times), i64([0, 6, -1, 8]))

    g = Graph()
    found = steps(g, attend(g, heads(g, 6, 1), repeated(heads(g, 2, 9)), repeated(heads(g, 2, 9))))
    assert "Attention" in found
    assert ("Expand" not in found) == fused


def test_attention_on_three_axes(steps):
    g = Graph()
    q, k, v = (g.input(floats(7, 6, 8), ["tokens", "heads", 8]) for _ in range(3))
    scores = g.MatMul(g.Transpose(q, perm=[1, 0, 2]), g.Transpose(k, perm=[1, 2, 0]))
    weights = g.Softmax(g.Add(scores, floats(7, 7)), axis=2)
    context = g.MatMul(weights, g.Transpose(v, perm=[1, 0, 2]))
    assert steps(g, g.Transpose(context, perm=[1, 0, 2])) == ["Attention"]


def conv(g, x, *bias):
    # Sums near 1, so that the error before a saturating function has the scale of its output.
    return g.Conv(x, floats(6, 6, 3, 3) / 54**0.5, *bias, pads=[1] * 4)


def norm(g, x, mean=None):
    mean = floats(6) if mean is None else mean
    return g.BatchNormalization(x, floats(6), floats(6), mean, floats(6) ** 2 + 0.1)


def dense(g, x):
    return g.MatMul(x, floats(6, 6) / 6**0.5)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda g, x: norm(g, conv(g, x)), "Conv+BatchNormalization"),
        (lambda g, x: g.Tanh(norm(g, conv(g, x, floats(6)))), "Conv+BatchNormalization+Tanh"),
        (lambda g, x: norm(g, g.Relu(conv(g, x))), "Conv+Relu BatchNormalization"),
        (lambda g, x: norm(g, g.Add(x, conv(g, x))), "Conv+Add BatchNormalization"),
        (lambda g, x: norm(g, conv(g, x), g.input(floats(6))), "Conv BatchNormalization"),
        (lambda g, x: norm(g, dense(g, x)), "MatMul BatchNormalization"),
        (lambda g, x: g.Relu(g.Add(g.Add(conv(g, x), floats(6, 1, 1)), x)), "Conv+Add+Add+Relu"),
        (lambda g, x: g.Add(conv(g, x), floats(6)), "Conv Add"),
        (lambda g, x: g.Add(conv(g, x), conv(g, x)), "Conv Conv+Add"),
        (lambda g, x: g.Add(g.Relu(conv(g, x)), x), "Conv+Relu Add"),
        (lambda g, x: g.Sigmoid(g.Add(x, g.Add(floats(6), dense(g, x)))), "MatMul+Add+Add+Sigmoid"),
        (lambda g, x: g.Add(dense(g, x), floats(6, 1)), "MatMul Add"),
        (lambda g, x: g.Add(*[dense(g, x)] * 2), "MatMul Add"),
        (lambda g, x: g.Tanh(g.Relu(dense(g, x))), "MatMul+Relu Tanh"),
        (lambda g, x: g.Add(g.Gemm(g.Flatten(x), floats(216, 5), beta=3.0), floats(5)), "Gemm+Add"),
        (
            lambda g, x: g.Add(g.Gemm(g.Flatten(x), floats(216, 5), floats(2, 1)), floats(2, 5)),
            "Gemm+Add",
        ),
    ],
)
def test_epilogues(steps, build, expected):
    g = Graph()
    assert steps(g, build(g, g.input(floats(2, 6, 6, 6)))) == expected.split()
