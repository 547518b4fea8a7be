"""The ways in which a random graph grows. Each takes a float value, and returns another."""

import numpy as np
from graphs import f32, i64
from onnx import TensorProto, helper
from random_graph import declare, require

END = np.iinfo(np.int64).max
MOVES = []


def move(function):
    MOVES.append(function)
    return function


def require_elements(g, x):
    """For statistics and windows, which ONNX leaves undefined on empty tensors."""
    require(all(min(shape, default=0) for shape in g.shapes(x)))


def some_axes(g, x):
    return sorted({g.axis(x) % g.rank(x) for _ in range(g.pick(1, 1, 2, 3))})


def length(g, x, axis):
    """An axis's size as a vector of one element, in each of the ways that exporters write it."""
    axis %= g.rank(x)
    return g.pick(
        lambda: g.Shape(x, start=axis, end=axis + 1),
        lambda: g.Slice(g.Shape(x), i64([axis]), i64([axis + 1])),
        lambda: g.Unsqueeze(g.Gather(g.Shape(x), i64(axis)), i64([0])),
    )()


def broadcast_weight(g, x):
    sizes = [min(s) if len(set(s)) == 1 else 1 for s in zip(*g.shapes(x), strict=True)]
    kept = sizes[g.random.integers(len(sizes) + 1) :]
    return g.floats(*(size if g.chance(0.7) else 1 for size in kept))


def gelu(g, x):
    gate = g.Add(g.Erf(g.Div(x, f32(g.pick(2**0.5, 2**0.5, 1.4)))), f32(1))
    return g.Mul(g.Mul(x, gate), f32(0.5)) if g.chance(0.5) else g.Mul(x, g.Mul(f32(0.5), gate))


def tanh_gelu(g, x):
    inner = g.Add(x, g.Mul(g.Pow(x, f32(3)), f32(0.044715)))
    return g.Mul(g.Mul(x, f32(0.5)), g.Add(g.Tanh(g.Mul(inner, f32((2 / np.pi) ** 0.5))), f32(1)))


@move
def activation(g, x):
    plain = "Relu Relu Sigmoid Tanh HardSwish HardSigmoid Softplus Elu Abs Neg Sin Identity"
    return g.pick(
        *[lambda: getattr(g, g.pick(*plain.split()))(x)] * 4,
        lambda: g.LeakyRelu(x, alpha=0.2),
        lambda: g.Clip(x, g.pick("", f32(0), f32(-0.5)), f32(g.pick(6, 0.7))),
        lambda: g.Mul(x, g.Sigmoid(g.pick(x, x, g.like(x)))),
        lambda: g.Div(g.Mul(x, g.Clip(g.Add(x, f32(3)), f32(0), f32(6))), f32(6)),
        lambda: gelu(g, x),
        lambda: tanh_gelu(g, x),
    )()


@move
def arithmetic(g, x):
    other = g.pick(g.like(x), g.like(x), g.pick(*g.floats_so_far()), broadcast_weight(g, x))
    operands = (x, other) if g.chance(0.5) else (other, x)
    return getattr(g, g.pick("Add", "Add", "Add", "Mul", "Mul", "Sub", "Max", "Sum"))(*operands)


@move
def selection(g, x):
    condition = getattr(g, g.pick("Greater", "LessOrEqual"))(g.like(x), broadcast_weight(g, x))
    if g.chance(0.3):
        return g.Mul(x, g.Cast(g.Not(condition), to=TensorProto.FLOAT))
    return g.Where(condition, x, g.pick(g.like(x), f32(-2)))


def batch_norm(g, x):
    scale, bias, mean, spread = g.floats(4, g.size(x, 1))
    return g.BatchNormalization(x, scale, bias, mean, spread**2 + 0.5)


def epilogue(g, y):
    """What may be fused behind a product, in any order."""
    for _ in range(g.pick(0, 1, 2, 3)):
        y = g.attempt(g.pick(activation, arithmetic, batch_norm), y) or y
    return y


@move
def dense(g, x):
    depth = g.size(x, -1)
    width = g.pick(depth, depth, 1, 6, 16, 70)
    weights = g.floats(depth, width, scale=depth**-0.5)
    if g.rank(x) == 2 and g.chance(0.5):
        return epilogue(g, g.Gemm(x, weights.T, g.floats(width), transB=1, alpha=g.pick(1.0, 0.5)))
    y = g.MatMul(x, weights)
    return epilogue(g, g.Add(y, g.floats(width)) if g.chance(0.6) else y)


def swap_last_two(g, x):
    *others, rows, columns = range(g.rank(x))
    return g.Transpose(x, perm=[*others, columns, rows])


@move
def product(g, x):
    require(g.rank(x) >= 2)
    other = g.like(x)
    y = g.pick(
        lambda: g.MatMul(x, swap_last_two(g, other)),
        lambda: g.MatMul(swap_last_two(g, x), other),
        lambda: g.Einsum(x, other, equation=g.pick("...ik,...jk->...ij", "...ik,...ik->...k")),
    )()
    return epilogue(g, g.Mul(y, f32(0.1)))


def window(g, x):
    spatial = g.rank(x) - 2
    require(1 <= spatial <= 3)
    require_elements(g, x)
    kernel = [g.pick(1, 2, 3, 3, 5 if spatial < 3 else 1)] * spatial
    strides = [g.pick(1, 1, 2) for _ in kernel]
    return {"kernel_shape": kernel, "strides": strides, "pads": [k // 2 for k in kernel] * 2}


@move
def convolution(g, x):
    attributes, channels = window(g, x), g.size(x, 1)
    kernel = attributes["kernel_shape"]
    group = g.pick(1, 1, channels, 2 - channels % 2)
    filters = g.pick(channels, channels, group * g.pick(1, 2, 8))
    scale = (channels // group * np.prod(kernel)) ** -0.5
    bias = [g.floats(filters)] * g.pick(0, 1)
    if g.chance(0.15):
        weights = g.floats(channels, filters // group, *kernel, scale=scale)
        attributes["pads"] = [(k - 1) // 2 for k in kernel] * 2
        return epilogue(g, g.ConvTranspose(x, weights, *bias, group=group, **attributes))
    if g.chance(0.2):
        attributes |= {"dilations": [2] * len(kernel), "pads": [k - 1 for k in kernel] * 2}
    weights = g.floats(filters, channels // group, *kernel, scale=scale)
    return epilogue(g, g.Conv(x, weights, *bias, group=group, **attributes))


@move
def pooling(g, x):
    attributes = window(g, x)
    return g.pick(
        lambda: g.MaxPool(x, **attributes),
        lambda: g.AveragePool(x, count_include_pad=g.pick(0, 1), **attributes),
        lambda: g.Mul(x, g.Sigmoid(g.GlobalAveragePool(x))),
        lambda: g.GlobalMaxPool(x),
    )()


@move
def padding(g, x):
    require(g.rank(x) >= 1)
    pads = g.random.integers(3, size=(2, g.rank(x)))
    pads[:, : min(2, g.rank(x) - 1)] *= g.chance(0.2)
    y = g.Pad(x, pads.ravel(), f32(g.pick(0, 0, 1.5)), mode=g.pick("constant", "constant", "edge"))
    return g.attempt(g.pick(convolution, pooling), y) or y


@move
def resize(g, x):
    require(g.rank(x) == 4)
    mode = g.pick("nearest", "linear")
    if g.chance(0.5):
        return g.Resize(x, "", f32([1, 1, 2, g.pick(1, 2)]), mode=mode)
    spatial = g.Add(g.Shape(x, start=2), g.Shape(x, start=2))
    return g.Resize(x, "", "", g.Concat(g.Shape(x, end=2), spatial, axis=0), mode=mode)


@move
def spelt_out_norm(g, x):
    require_elements(g, x)
    axes = i64([g.pick(-1, -1, g.axis(x))])
    centred = g.Sub(x, g.ReduceMean(x, axes)) if g.chance(0.6) else x
    square = g.Pow(centred, f32(2)) if g.chance(0.7) else g.Mul(centred, centred)
    root = g.Sqrt(g.Add(g.ReduceMean(square, axes), f32(1e-2)))
    y = g.Div(centred, root) if g.chance(0.6) else g.Mul(centred, g.Reciprocal(root))
    for operator in g.pick([], [g.Mul], [g.Mul, g.Add], [g.Add, g.Mul]):
        y = operator(y, g.floats(g.size(x, -1)) if g.chance(0.7) else broadcast_weight(g, x))
    return y


@move
def norm(g, x):
    def total():
        return g.Add(x, g.like(x)) if g.chance(0.5) else x

    require_elements(g, x)
    return g.pick(
        lambda: g.LayerNormalization(
            g.Add(x, g.like(x)), *g.floats(2, g.size(x, -1)), epsilon=1e-2
        ),
        lambda: g.InstanceNormalization(x, *g.floats(2, g.size(x, 1)), epsilon=1e-2),
        lambda: batch_norm(g, x),
        lambda: g.Softmax(x, axis=g.axis(x)),
        lambda: g.LogSoftmax(x, axis=g.axis(x)),
    )()


@move
def attention(g, x):
    require(g.rank(x) == 3)
    depth, heads, width = g.size(x, -1), g.pick(1, 2, 3), g.pick(4, 16)

    def project(source, perm):
        y = g.MatMul(source, g.floats(depth, heads * width, scale=depth**-0.5))
        lead = g.Shape(source, end=2) if g.chance(0.5) else i64([0, 0])
        return g.Transpose(g.Reshape(y, g.Concat(lead, i64([heads, width]), axis=0)), perm=perm)

    memory = g.like(x) if g.chance(0.6) else g.Concat(x, g.like(x), axis=1)
    scores = g.MatMul(project(x, [0, 2, 1, 3]), project(memory, [0, 2, 3, 1]))
    scores = g.pick(g.Div, g.Mul)(scores, f32(g.pick(0.5, 2)))
    if g.chance(0.3):
        ones = g.ConstantOfShape(g.Shape(scores, start=2), value=constant(TensorProto.BOOL, 1))
        scores = g.Where(g.Trilu(ones, upper=0), scores, f32(-100))
    elif g.chance(0.5):
        scores = g.Add(scores, g.Unsqueeze(g.ReduceMax(memory, i64([2]), keepdims=0), i64([1, 2])))
    y = g.MatMul(g.Softmax(scores, axis=g.pick(-1, 3, 3, 2)), project(memory, [0, 2, 1, 3]))
    return g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), i64([0, 0, heads * width]))


def constant(code, value):
    return helper.make_tensor("value", code, [1], [value])


@move
def reduction(g, x):
    require_elements(g, x)
    operator = g.pick("ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2", "ReduceLogSumExp")
    return getattr(g, operator)(x, i64(some_axes(g, x)), keepdims=g.pick(0, 1, 1))


@move
def transposition(g, x):
    require(g.rank(x) >= 2)
    y = g.Transpose(x, perm=g.random.permutation(g.rank(x)).tolist())
    return g.attempt(g.pick(activation, dense, transposition), y) or y


@move
def reshaping(g, x):
    axis = g.axis(x) % g.rank(x)
    before = g.Shape(x, end=axis)
    return g.pick(
        lambda: g.Flatten(x, axis=axis),
        lambda: g.Unsqueeze(x, i64([axis])),
        lambda: g.Squeeze(x, i64([axis])),
        lambda: g.Reshape(x, g.Concat(before, i64([-1]), axis=0)),
        lambda: g.Reshape(x, g.Concat(before, i64([2, -1]), g.Shape(x, start=axis + 1), axis=0)),
        lambda: g.Reshape(g.Relu(g.Reshape(x, i64([-1]))), g.Shape(x)),
    )()


@move
def movement(g, x):
    axis = g.axis(x)
    bounds = g.pick((0, END, 2), (1, END, 1), (0, -1, 1), (-3, END, 1), (-1, -END, -1), (0, 2, 1))
    start, end, step = (i64([bound]) for bound in bounds)
    return g.pick(
        lambda: g.Slice(x, start, end, i64([axis]), step),
        lambda: g.Concat(x, g.like(x), axis=axis),
        lambda: g.pick(*g.Split(x, axis=axis, num_outputs=2, outputs=2)),
        lambda: g.Gather(x, i64(g.pick(0, -1, [0, -1, 0])), axis=axis),
        lambda: g.Tile(x, 1 + (np.arange(g.rank(x)) == axis % g.rank(x))),
        lambda: g.CumSum(x, i64(axis), reverse=g.pick(0, 1)),
    )()


@move
def shape_arithmetic(g, x):
    axis = g.axis(x)
    size = length(g, x, axis)
    for _ in range(g.pick(0, 1, 2)):
        other = g.pick(i64([1]), i64([2]), i64([3]), length(g, x, g.axis(x)))
        size = getattr(g, g.pick("Add", "Sub", "Mul", "Min", "Max"))(size, other)
        if g.chance(0.4):
            size = g.pick(g.Div, g.Mod)(size, i64([g.pick(2, 3, -2)]))

    def positions():
        steps = g.Range(i64(0), g.Squeeze(length(g, x, -1), i64([0])), i64(1))
        return g.Add(x, g.Cos(g.Cast(g.Add(steps, size), to=TensorProto.FLOAT)))

    def stacked():
        shape = g.Concat(g.Min(g.Abs(size), i64([4])), g.Shape(x), axis=0)
        return g.Expand(x, shape)

    return g.pick(
        lambda: g.Slice(x, i64([0]), size, i64([axis])),
        lambda: g.Slice(x, g.Neg(size), i64([END]), i64([axis])),
        lambda: g.Mul(x, g.Sin(g.Cast(size, to=TensorProto.FLOAT))),
        positions,
        stacked,
    )()


@move
def data_dependent(g, x):
    axis, threshold = g.axis(x), f32(g.pick(-0.3, 0.4, 2.5))

    def top():
        count = g.Div(g.Add(length(g, x, axis), i64([1])), i64([2]))
        values, indices = g.TopK(x, count, axis=axis, outputs=2)
        return g.pick(lambda: values, lambda: g.GatherElements(g.like(x), indices, axis=axis))()

    def rows():
        others = [other for other in range(g.rank(x)) if other != axis % g.rank(x)]
        marks = g.ReduceMax(x, i64(others), keepdims=0, noop_with_empty_axes=1)
        return g.Compress(x, g.Greater(marks, threshold), axis=axis)

    return g.pick(
        lambda: g.GatherND(g.like(x), g.Transpose(g.NonZero(g.Greater(x, threshold)))),
        lambda: g.GatherElements(g.like(x), g.ArgMax(x, axis=axis), axis=axis),
        top,
        rows,
    )()


@move
def control_flow(g, x):
    other, prefix = g.like(x), f"inner{len(g.nodes)}."
    example = g.values[x][0]

    def branch(operator):
        node = helper.make_node(operator, [x, other], [prefix + operator])
        return helper.make_graph([node], operator, [], [declare(prefix + operator, example)])

    if g.chance(0.6):
        by_shape = g.Greater(length(g, x, g.axis(x)), i64([2]))
        condition = g.pick(by_shape, g.Greater(g.ReduceMean(x, keepdims=0), f32(0.01)))
        branches = {"then_branch": branch("Add"), "else_branch": branch("Mul")}
        return g.If(condition, captures=[x, other], **branches)
    turn, going, state, added, result = (f"{prefix}{index}" for index in range(5))
    nodes = [helper.make_node("Add", [state, other], [added])]
    nodes += [helper.make_node("Tanh", [added], [result])]
    inputs = [declare(turn, i64(0)), declare(going, np.array(True)), declare(state, example)]
    body = helper.make_graph(nodes, "body", inputs, [inputs[1], declare(result, example)])
    turns = g.Squeeze(g.Mod(length(g, x, g.axis(x)), i64([3])), i64([0]))
    return g.Loop(turns, np.array(True), x, body=body, captures=[other])
