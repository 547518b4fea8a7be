"""The aclnn operators that make, move or pick elements, against PyTorch."""

import functools

import pytest
import torch
import torch.nn.functional as F
from aclnn_harness import ALL, WIDTHS, AclError, Row, T, check, check_refusal, library, rows
from torch import float16, float32, float64, int32, int64

X = T(3, 4, 5)
Moves = functools.partial(Row, types=WIDTHS, tolerance=0)


def indices(*shape, below, dtype=int64):
    return T(*shape, dtype=dtype, within=(0, below))


def arange(dtype):
    return lambda *bounds: torch.arange(*bounds, dtype=dtype)


@rows(
    *[Moves("Cast", torch.Tensor.to, T(3, 5, within=(0, 99)), to, types=ALL) for to in ALL],
    Moves("InplaceCopy", torch.Tensor.copy_, X, X),
    Moves("InplaceCopy", torch.Tensor.copy_, X, T(4, 1, dtype=float32)),
    Moves("InplaceCopy", torch.Tensor.copy_, T(3, 130, 257), T(3, 130, 257), types=(float32,)),
    Moves("InplaceZero", torch.zeros_like, X),
    Moves("InplaceFillScalar", torch.Tensor.fill_, X, 2.5, types=ALL),
    Moves("InplaceFillScalar", torch.Tensor.fill_, T(40, 50), -(2**62) - 1, types=(int64, float32)),
    Moves("InplaceFillScalar", torch.Tensor.fill_, T(), True),
    *[Row("Arange", arange(t), 3, -2000, -7, types=(t,)) for t in (int64, int32, float32)],
    *[Row("Arange", arange(t), -1, 1.05, 0.1, types=(t,)) for t in (float32, float64, float16)],
    Moves("Arange", arange(int64), 2**60, 2**60 + 3, 1, types=(int64,)),
    Moves("Arange", arange(float32), 2.0, 2, 1, types=(float32,)),
)
def test_creation(dist, row):
    check(dist, row)


def test_arange_takes_a_length_that_was_counted_in_float32(dist):
    start, end, step = (torch.tensor(x, dtype=float32) for x in (0, 0.3, 0.1))
    assert torch.ceil((end - start) / step) == 3 < (end.item() - start.item()) / step.item()
    with library(dist).scope() as nn:
        [found] = nn.results("Arange", [start, end, step], [torch.empty(3)])
    assert torch.equal(found, torch.arange(3) * step)


def interleave(x, repeats, dim, size):
    return x.repeat_interleave(repeats, dim, output_size=size)


def constant_pad(x, pad, value):
    return F.pad(x, pad, value=value)


def reflect(x, pad):
    return F.pad(x, pad, mode="reflect")


@rows(
    Moves("Cat", torch.cat, [X, T(3, 1, 5), T(3, 0, 5), T(0), T(3, 2, 5)], -2),
    Moves("Cat", torch.cat, [T(2, dtype=int32), T(3)], 0),
    Moves("Cat", torch.cat, [T(0), T(0)], 0),
    Moves("Cat", torch.cat, [T(2, 1)] * 100, 1, types=(float32,)),
    *[Moves("Stack", torch.stack, [X, X], dim) for dim in (0, 2, -1)],
    Moves("Stack", torch.stack, [T(), T(), T()], 0),
    Moves("Permute", torch.permute, X, [2, 0, -2]),
    Moves("Permute", torch.permute, X, [0, 1, 2]),
    Moves("Flip", torch.flip, X, [-1, 0]),
    Moves("Repeat", torch.Tensor.repeat, X, [2, 1, 3, 2]),
    Moves("Repeat", torch.Tensor.repeat, T(2), [0]),
    Moves("RepeatInterleaveIntWithDim", interleave, X, 3, 1, 12),
    Moves("RepeatInterleaveIntWithDim", interleave, X, 2, -1, 10),
    Moves("Slice", torch.ops.aten.slice, X, -1, 1, 2**63 - 1, 2),
    Moves("Slice", torch.ops.aten.slice, X, 1, -3, -1, 1),
    Moves("Slice", torch.ops.aten.slice, X, 0, 2, 1, 1),
    Moves("Roll", torch.roll, X, [1, -7, 3, 1], [1, -1, 0, 1]),
    Moves("Roll", torch.roll, X, [13], []),
    Moves("Roll", torch.roll, T(0, 2), [1], [0]),
    Moves("ConstantPadNd", constant_pad, X, [1, 2, 0, 3], 1),
    Moves("ConstantPadNd", constant_pad, X, [-1, 2, 1, -2, 0, 0], 0),
    Moves("ReflectionPad1d", reflect, X, [4, 1], types=WIDTHS[:3]),
    Moves("ReflectionPad2d", reflect, X, [1, 2, 3, 0], types=WIDTHS[:3]),
    *[Moves("Tril", torch.tril, X, diagonal) for diagonal in (0, -2, 9)],
    *[Moves("Triu", torch.triu, X, diagonal) for diagonal in (1, -1, 2**40)],
)
def test_movement(dist, row):
    check(dist, row)


def scatter(x, dim, index, source, reduce):
    if reduce == 0:
        return x.scatter(dim, index, source)
    source = source if isinstance(source, torch.Tensor) else torch.full(index.shape, source)
    return x.scatter_reduce(dim, index, source.to(x.dtype), ["", "sum", "prod"][reduce])


def index_fill(x, dim, index, value):
    return x.index_fill(dim, torch.tensor(index, dtype=int64), value)


DISTINCT = torch.tensor([[[3, 0], [1, 2]], [[0, 1], [2, 3]]])


@rows(
    Moves("Embedding", lambda weight, i: F.embedding(i, weight), T(7, 5), indices(2, 3, below=7)),
    Moves("IndexSelect", torch.index_select, X, 1, indices(6, below=4, dtype=int32)),
    Moves("IndexSelect", torch.index_select, X, -1, indices(below=5)),
    Moves("IndexSelect", torch.index_select, X, 0, indices(0, below=3)),
    Moves("IndexSelect", torch.index_select, T(), 0, indices(1, below=1)),
    Moves("GatherV2", lambda x, _, index: x[:, index], X, 1, indices(2, 3, below=4, dtype=int32)),
    Moves("Gather", torch.gather, X, 1, indices(2, 7, 5, below=4)),
    Moves("Gather", torch.gather, T(4), 0, indices(below=4)),
    Moves("Scatter", scatter, X, 1, DISTINCT, T(2, 3, 4), 0),
    Row(
        "Scatter", scatter, X, -1, indices(3, 2, 9, below=5), T(3, 2, 9), 1, types=(float32, int32)
    ),
    Row("Scatter", scatter, X, 1, DISTINCT, X, 2),
    Moves("ScatterValue", scatter, X, 0, indices(2, 4, 5, below=3), 1, 0),
    Row("ScatterValue", scatter, X, 1, DISTINCT, 1.5, 1),
    Moves("InplaceIndexCopy", torch.index_copy, X, 0, torch.tensor([2, 0]), T(2, 4, 5)),
    Moves("InplaceIndexCopy", torch.index_copy, X, -1, torch.tensor([4, 0, 1]), T(3, 4, 3)),
    Moves("InplaceIndexCopy", torch.index_copy, T(6), 0, torch.tensor([5]), T(1)),
    Moves("InplaceIndexFillTensor", index_fill, X, 1, [-1, 0, 0], 1),
    Moves("InplaceIndexFillTensor", index_fill, X, 2, [], 1),
)
def test_indexing(dist, row):
    check(dist, row)


def rotary(x, cos, sin, mode):
    wide = x.double()
    if mode == 0:
        first, second = wide.chunk(2, -1)
        turned = torch.cat([-second, first], -1)
    else:
        turned = torch.stack([-wide[..., 1::2], wide[..., ::2]], -1).flatten(-2)
    return (wide * cos + turned * sin).to(x.dtype)


TABLE = T(1, 3, 1, 8, within=(-1, 1))


@rows(*[Row("RotaryPositionEmbedding", rotary, T(2, 3, 4, 8), TABLE, TABLE, m) for m in (0, 1)])
def test_rotary(dist, row):
    check(dist, row)


def test_index_copy_needs_no_room_for_the_slices_that_stay(dist):
    with library(dist).scope() as nn:
        cache = nn.tensor(None, float32, [1 << 20, 64])
        size, _ = nn.plan("InplaceIndexCopy", cache, 0, torch.tensor([7]), torch.ones(1, 64))
    assert size < 1024


@pytest.mark.parametrize("index", [3, -1, 2**40])
@pytest.mark.parametrize(
    "name", ["Embedding", "IndexSelect", "GatherV2", "Gather", "InplaceIndexCopy", "InplaceScatter"]
)
def test_an_index_out_of_range_fails_the_synchronise(dist, name, index):
    x, one, listed = torch.ones(3, 1), torch.ones(1, 1), torch.tensor([index])
    arguments = {
        "Embedding": [x, listed],
        "Gather": [x, 0, listed[None]],
        "InplaceIndexCopy": [x, 0, listed, one],
        "InplaceScatter": [x, 0, listed[None], one, 0],
    }.get(name, [x, 0, listed])
    message = f"aclrtSynchronizeStream: aclnn{name}.*index {index} is out of range"
    with library(dist).scope() as nn:
        with pytest.raises(AclError, match=message):
            nn.results(name, arguments, [one])
        nn.call("aclrtSynchronizeStream", None)


LIST = indices(2, below=2)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Cast", [X, float16, X], "out must hold float16, not float32"),
        ("Cast", [X, torch.complex64, X], "dtype: data type 16 is not supported"),
        ("InplaceCopy", [T(5), X], r"src has the shape \[3, 4, 5\], which does not broadcast"),
        ("InplaceFillScalar", [T(2, dtype=int32), float("nan")], "NaN is out of range for int32"),
        ("Arange", [0, 5, 0, T(5)], "steps of 0 do not lead"),
        ("Arange", [0, 5, -1, T(5)], "steps of -1 do not lead"),
        ("Arange", [0, 2**50, 1, T(5)], "out must have the shape"),
        ("Cat", [[], 0, X], "the list of tensors is empty"),
        ("Cat", [[X, T(3, 4, 4)], 0, X], r"tensors\[1\] must have the shape \[3, 4, 5\]"),
        ("Cat", [[T()], 0, X], r"tensors\[0\] has no axis"),
        ("Cat", [[T(1)] * 520, 0, T(520)], "at most 520 tensors"),
        ("Stack", [[X, X], 4, X], "dim 4 is not among -4 to 3"),
        ("Permute", [X, [0, 1, 1], X], "name axis 1 twice"),
        ("Permute", [X, [0, 1], X], "must list all 3 axes"),
        ("Repeat", [X, [2], X], "fewer than the 3 axes"),
        ("Repeat", [X, [1, 1, -1], X], "must not be negative"),
        ("Repeat", [X, [2**62, 2**62, 1], X], "overflows"),
        ("RepeatInterleaveIntWithDim", [X, 2, 0, 5, X], "the output size 5 is not 2 times 3"),
        ("RepeatInterleaveIntWithDim", [X, 2**60, 0, 3 * 2**60, X], "overflows"),
        ("Slice", [X, 0, 0, 1, 0, X], "step is 0"),
        ("Roll", [X, [1, 2], [0], X], "one for each of the dims"),
        ("ConstantPadNd", [X, [1], 0, X], "must be pairs"),
        ("ConstantPadNd", [X, [-3, -3], 0, X], "take more than"),
        ("ConstantPadNd", [X, [2**63 - 1, 2**63 - 1], 0, X], "overflows"),
        ("ReflectionPad1d", [X, [5, 0], X], "less than that"),
        ("Tril", [T(5), 0, T(5)], "self must have two axes"),
        ("Embedding", [X, LIST, X], "weight must have two axes"),
        ("IndexSelect", [X, 0, T(2), X], "index must hold int32 or int64"),
        ("Gather", [X, 0, LIST, T(2)], "must have the rank"),
        ("Scatter", [T(2), 0, LIST, T(1), 0, T(2)], "index must have the rank of src"),
        ("Scatter", [T(2), 0, LIST, T(2), 3, T(2)], "reduce is 3"),
        ("InplaceIndexCopy", [X, 0, LIST, X], r"source must have the shape \[2, 4, 5\]"),
        ("InplaceIndexFillTensor", [X, 0, [3], 0], "index 3 is out of range"),
        ("RotaryPositionEmbedding", [X, X, X, 0, X], "must have an even size"),
        ("RotaryPositionEmbedding", [T(4), T(1), T(4), 0, T(4)], r"cos must have the shape \[4\]"),
    ],
)
def test_refusals(dist, name, arguments, message):
    check_refusal(dist, name, arguments, message)
