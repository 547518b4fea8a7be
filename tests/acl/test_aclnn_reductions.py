"""The aclnn reductions and sorts, against PyTorch."""

import functools
from math import inf, nan

import pytest
import torch
from aclnn_harness import ALL, FLOATS, Row, T, check, check_refusal, in_float64, rows, unit, whole
from torch import float16, float32, float64, int8, int32, int64, uint8

X, TIES = unit(3, 4, 5), whole(3, 4, 5)
FACTORS, COUNTS = T(3, 4, 2, within=(0.6, 1.4)), T(3, 4, 5, within=(0, 99))
Picks = functools.partial(Row, tolerance=0)


def edges(dtype):
    values = [[1, nan, inf, nan], [-inf, -inf, -inf, -inf], [inf, -inf, 0, inf], [0, -0.0, 0, -1]]
    return torch.tensor(values, dtype=dtype)


def accumulated(name, function, *arguments, to, types=None):
    """The last argument is the type of the result, to which the input is rounded first."""

    def reference(x, *rest):
        wide = float64 if to.is_floating_point else int64
        return function(x.to(to).to(wide), *rest[:-1]).to(to)

    return Row(name, reference, *arguments, to, types=types or (to,))


def total(*tensors):
    return functools.reduce(torch.add, *tensors)


@rows(
    *[accumulated("ReduceSum", torch.sum, X, [0, -1], False, to=t) for t in FLOATS],
    *[accumulated("ReduceSum", torch.sum, COUNTS, [1], True, to=t) for t in ALL[4:]],
    accumulated("ReduceSum", torch.sum, COUNTS, [], False, to=int64, types=ALL),
    accumulated("ReduceSum", torch.sum, X, [], True, to=float16, types=(float32,)),
    accumulated("ReduceSum", torch.sum, T(), [0], True, to=float32),
    accumulated("ReduceSum", torch.sum, T(3, 0), [1], False, to=float32),
    accumulated("ReduceSum", torch.sum, edges, [1], False, to=float32),
    accumulated("ReduceSum", torch.sum, torch.ones(256, dtype=bool), [0], False, to=torch.bool),
    # A sum in the type itself would stop growing at 2048.
    accumulated("ReduceSum", torch.sum, T(5000, 2, within=(0.5, 1)), [0], False, to=float16),
    *[accumulated("Mean", torch.mean, X, [1], True, to=t) for t in FLOATS],
    accumulated("Mean", torch.mean, COUNTS, [], False, to=float32, types=(int32, float16)),
    accumulated("Mean", torch.mean, T(3, 0), [1], False, to=float32),
    *[accumulated("Prod", torch.prod, FACTORS, to=t) for t in FLOATS],
    accumulated("Prod", torch.prod, T(0), to=int64),
    *[accumulated("ProdDim", torch.prod, T(3, 4, 5), 1, True, to=t) for t in ALL],
    *[accumulated("Cumsum", torch.cumsum, COUNTS, -2, to=t) for t in ALL],
    accumulated("Cumsum", torch.cumsum, COUNTS, 2, to=int64, types=(torch.bool, int8)),
    accumulated("Cumsum", torch.cumsum, torch.full((100_000,), 0.1), 0, to=float32),
    accumulated("Cumsum", torch.cumsum, T(), 0, to=float32),
    accumulated("Cumsum", torch.cumsum, T(2, 0), 1, to=float32),
    Row("Sum", in_float64(total), [X, unit(4, 1), unit(5), X]),
    Row("Sum", total, [T(2, dtype=int32), T(2)], types=(float32, int64)),
    Row("Sum", total, [X]),
)
def test_sums(dist, row):
    check(dist, row)


@in_float64
def norm(x, p, dims, keep):
    return torch.linalg.vector_norm(x, p, dims or None, keep)


@rows(
    *[Row("Norm", norm, X, p, [0, 2], True) for p in (1, 2, 3, 0.5, -1, inf, -inf)],
    *[Row("Norm", norm, edges, p, [1], False) for p in (0, 1, 2, 3, inf, -inf)],
    Row("Norm", norm, T(2, 40, within=(300, 900)), 2, [], False),
    Row("Norm", norm, T(2, 0), 2, [1], False),
    Row("Norm", norm, T(), 2, [], True),
)
def test_norms(dist, row):
    check(dist, row)


def first(function):
    """PyTorch has no such function for booleans."""
    return lambda x, *rest: function(x.to(uint8) if x.dtype == torch.bool else x, *rest)


def sort(x, _, dim, descending):
    return x.sort(stable=True, dim=dim, descending=descending)


def argsort(x, dim, descending):
    return sort(x, True, dim, descending)[1].to(int32)


def top(x, k, dim, largest, _):
    """Unlike `torch.topk`, it fixes the order of equals."""
    return [part.narrow(dim, 0, k) for part in sort(x, True, dim, largest)]


@rows(
    *[
        row
        for name in ("max", "min")
        for own, along, arg in [(getattr(torch, p + name) for p in ("", "a", "arg"))]
        for row in [
            Picks(name.title(), own, TIES, types=ALL),
            Picks(name.title(), own, edges),
            Picks(name.title(), lambda x, own=own: own(x)[None], X),
            Picks(f"A{name}", along, TIES, [0, -1], True, types=ALL),
            Picks(f"A{name}", along, edges, [1], False),
            Picks(f"A{name}", along, T(0, 3), [1], False),
            Picks(f"Arg{name.title()}", first(arg), TIES, 1, False, types=ALL),
            Picks(f"Arg{name.title()}", arg, edges, -1, True),
            Picks(f"Arg{name.title()}", arg, T(), 0, True),
            Picks(f"Arg{name.title()}", lambda *x, arg=arg: arg(*x).int(), whole(2, 99), 1, False),
            Picks(f"{name.title()}Dim", own, TIES, 0, True, types=ALL),
            Picks(f"{name.title()}Dim", own, edges, 1, False),
        ]
    ],
    *[Picks("Topk", top, TIES, 2, 1, largest, True, types=ALL) for largest in (False, True)],
    *[Picks("Topk", top, edges, 3, -1, largest, False) for largest in (False, True)],
    Picks("Topk", torch.topk, T(2, 3000), 40, 1, True, True, types=(float64,)),
    Picks("Topk", torch.topk, X, 0, 1, True, True),
    Picks("Topk", torch.topk, T(), 1, 0, True, True),
    *[Picks("Sort", sort, TIES, True, 0, descending, types=ALL) for descending in (False, True)],
    *[Picks("Sort", sort, edges, False, 1, descending) for descending in (False, True)],
    Picks("Sort", sort, 2**62 - torch.arange(5), True, 0, False, types=(int64,)),
    Picks("Sort", sort, T(2, 0), True, 1, False),
    Picks("Sort", sort, T(), True, -1, False),
    Picks("Argsort", argsort, whole(2, 3000), -1, True, types=(float32, int8)),
    Picks("Argsort", argsort, X, 1, False),
)
def test_order(dist, row):
    check(dist, row)


PLACES = T(3, 4, 5, dtype=int64)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("ReduceSum", [X, [0, -3], False, float32, X], "name axis 0 twice"),
        ("ReduceSum", [X, [1], True, float32, T(3, 5)], r"out must have the shape \[3, 1, 5\]"),
        ("Mean", [PLACES, [], False, int64, T()], "dtype must be a float type"),
        ("Sum", [[], X], "the list of tensors is empty"),
        ("Sum", [[X, T(4)], X], "broadcast"),
        ("Prod", [X, float32, T(2)], r"out must have the shape \[\]"),
        ("Cumsum", [X, 3, float32, X], "dim 3 is not among"),
        ("Norm", [PLACES, 2, [], False, T()], "self must hold floats"),
        ("Norm", [T(0), inf, [], False, T()], "that is reduced is empty"),
        ("Max", [T(2, 0), T()], "that is reduced is empty"),
        ("Amin", [T(2, 0), [1], False, T(2)], "that is reduced is empty"),
        ("ArgMax", [X, 0, False, T(4, 5)], "out must hold int64"),
        ("Topk", [X, 5, 1, True, True, X, PLACES], "k is 5, and dim 1 has 4 elements"),
        ("Topk", [X, -1, 1, True, True, X, PLACES], "k is -1"),
        ("Sort", [X, True, 0, True, PLACES, PLACES], "valuesOut cannot hold"),
    ],
)
def test_refusals(dist, name, arguments, message):
    check_refusal(dist, name, arguments, message)
