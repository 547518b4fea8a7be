"""What holds for every aclnn operator: views, overlap, null pointers, handles and executors."""

import random
from ctypes import c_uint64, c_void_p

import pytest
import torch
from aclnn_harness import INVALID, NULLPTR, AclError, T, check_refusal, library
from torch import float32


def random_view(rng, shape, written):
    """Strides and an offset within 600 elements. A view that is only read may repeat elements."""
    strides, run = [0] * len(shape), rng.choice([1, 1, 2])
    order = list(reversed(range(len(shape))))
    if rng.random() < 0.5:
        rng.shuffle(order)
    for axis in order:
        strides[axis], run = run, run * shape[axis] + rng.choice([0, 0, 0, 1])
        if not written and rng.random() < 0.2:
            strides[axis] = rng.choice([0, 1])
    return shape, strides, rng.choice([0, 0, 1, 5, 300])


def test_views_of_one_block_may_overlap_in_any_way(dist):
    rng, before = random.Random(1), torch.rand(600)
    for _ in range(300):
        shape = [rng.randint(1, 3) for _ in range(rng.randint(0, 4))]
        views = [random_view(rng, shape, written) for written in (False, False, True)]
        if rng.random() < 0.3:
            views[0] = views[2]
        expected = before.clone()
        a, b = (before.as_strided(*view) for view in views[:2])
        expected.as_strided(*views[2]).copy_(a - b)
        with library(dist).scope() as nn:
            block = nn.upload(before)
            a, b, out = (nn.tensor(block, float32, *view) for view in views)
            nn.run("Sub", a, b, 1, out)
            assert torch.equal(nn.download(block, before.nbytes).view(float32), expected), views


def test_a_tensor_can_be_transposed_onto_itself(dist):
    x = torch.rand(70, 70)
    with library(dist).scope() as nn:
        placed = nn.place(x)
        nn.run("Permute", placed, [1, 0], placed)
        assert torch.equal(nn.read(placed), x.T)


def test_a_tensor_given_twice_counts_as_an_overlap_before_it_has_data(dist):
    with library(dist).scope() as nn:
        later, placed = nn.tensor(None, float32, [4, 4]), nn.place(torch.ones(4, 4))
        assert nn.plan("Neg", later, later)[0] == nn.plan("Neg", placed, placed)[0] > 0


def test_a_workspace_that_overlaps_a_tensor_is_replaced(dist):
    x = torch.arange(256.0)
    with library(dist).scope() as nn:
        block = nn.upload(torch.cat([x, x]))
        tensor = nn.tensor(block, float32, [256])
        size, executor = nn.plan("InplaceNeg", tensor)
        nn.call("aclnnInplaceNeg", c_void_p(block), c_uint64(size), executor, None)
        nn.call("aclrtSynchronizeStream", None)
        assert torch.equal(nn.download(block, 2 * x.nbytes).view(float32), torch.cat([-x, x]))


def test_an_output_may_add_leading_axes_of_size_one(dist):
    x = torch.arange(6.0).reshape(2, 3)
    with library(dist).scope() as nn:
        assert torch.equal(nn.results("Neg", [x], [x[None, None]], "gaps")[0], -x[None, None])
    check_refusal(dist, "Neg", [x, T(2, 3, 1)], r"out must have the shape \[2, 3\]")


def test_dense_tensors_need_no_workspace(dist):
    with library(dist).scope() as nn:
        x, y = (nn.tensor(None, float32, [1 << 20, 1 << 20]) for _ in "xy")
        assert nn.plan("Add", x, x, 1, y)[0] == nn.plan("InplaceZero", y)[0] == 0


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ({"strides": [0, 1]}, "out: it cannot be written"),
        ({"strides": [1, 1]}, "out: it cannot be written"),
        ({"strides": [4, 2]}, "out: it cannot be written"),
        ({"strides": [1 << 62, 1]}, "out: the strides .* overflow"),
        ({"form": 3}, "out: format 3 is not supported"),
        ({"dtype": torch.complex64}, "out: data type 16 is not supported"),
    ],
)
def test_views_that_are_refused(dist, view, message):
    with library(dist).scope() as nn, pytest.raises(AclError, match=message) as refusal:
        out = nn.tensor(**{"data": None, "dtype": float32, "shape": [2, 3], **view})
        nn.plan("Neg", torch.ones(2, 3), out)
    assert refusal.value.code == INVALID


def test_every_pointer_of_every_operator_is_checked(dist):
    with library(dist).scope() as nn:
        tensor, wrong = nn.tensor(None, float32, [1]), nn.create("FloatArray", None, c_void_p(0))
        valid = {"aclTensor *": tensor, "aclTensorList *": [], "aclIntArray *": [], "char *": ""}
        valid |= {"aclDataType": float32}
        for name, signature in nn.signatures.items():
            values = [
                None if (name, parameter) in nn.optional else valid.get(c.removeprefix("const "), 0)
                for c, parameter in signature
            ]
            for index, (c_type, parameter) in enumerate(signature):
                cases = {} if "*" not in c_type or "char" in c_type else {INVALID: wrong}
                if "*" in c_type and (name, parameter) not in nn.optional:
                    cases[NULLPTR] = None
                for code, value in cases.items():
                    message = f"^aclnn{name}GetWorkspaceSize: {parameter} is (a null|an aclFloat)"
                    with pytest.raises(AclError, match=message) as refusal:
                        nn.plan(name, *values[:index], value, *values[index + 1 :])
                    assert refusal.value.code == code


def test_a_null_pointer_is_reported_before_a_wrong_shape(dist):
    check_refusal(dist, "Add", [T(2), T(3), 1, None], "out is a null pointer", NULLPTR)


def test_an_integer_divisor_of_zero_fails_the_synchronise(dist):
    x = torch.arange(4)
    with library(dist).scope() as nn, pytest.raises(AclError, match="DivMod.*divided by zero"):
        nn.results("DivMod", [x, x, 2], [x])
