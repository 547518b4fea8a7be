"""Calls aclnn operators through ctypes, and compares them with PyTorch.

A test is one `Row`: the operator's name, what PyTorch computes, and the arguments in C's order
without the outputs. The headers tell their C types, and PyTorch's results those of the outputs.
`check` runs the row, and its `Inplace` twin, for each element type in each of the `LAYOUTS`.
"""

import ctypes
import functools
import math
import re
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass

import pytest
import torch

FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
NUMBERS = FLOATS + INTEGERS
ALL = (*NUMBERS, torch.bool)
# Where elements are only moved, one type of each width will do.
WIDTHS = (torch.float32, torch.float16, torch.int64, torch.bool)
LAYOUTS = ("dense", "transposed", "gaps", "misaligned")

NULLPTR, INVALID = 161001, 161002
FORMAT_ND, HOST_TO_DEVICE, DEVICE_TO_HOST = 2, 1, 2
GUARD, MARGIN = 0xA5, 64
TYPE_CODES = {
    **{torch.float32: 0, torch.float16: 1, torch.int8: 2, torch.int32: 3, torch.uint8: 4},
    **{torch.int16: 6, torch.uint16: 7, torch.uint32: 8, torch.int64: 9, torch.uint64: 10},
    **{torch.float64: 11, torch.bool: 12, torch.complex64: 16, torch.bfloat16: 27},
    torch.int4: 29,
}
PLAIN_TYPES = {
    "bool": ctypes.c_bool,
    "int8_t": ctypes.c_int8,
    "int": c_int,
    "int64_t": c_int64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}
# Relative and absolute. Both sides round a 16-bit result once, so they differ by a step at most.
# The wider types are allowed a few steps for each operation of a formula.
TOLERANCES = {
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (8e-3, 1e-5),
    torch.float32: (2e-6, 2e-6),
    torch.float64: (1e-13, 1e-13),
}


class AclError(Exception):
    def __init__(self, code, message):
        super().__init__(f"{message} ({code})")
        self.code = code


class T:
    """A random tensor with values `within` a range, and of the row's type unless it has its own."""

    def __init__(self, *shape, dtype=None, within=(-4, 4)):
        self.shape, self.dtype, self.within = shape, dtype, within

    def make(self, dtype):
        dtype, (low, high) = self.dtype or dtype, self.within
        if dtype.is_floating_point:
            return torch.empty(self.shape, dtype=torch.float64).uniform_(low, high).to(dtype)
        if dtype == torch.bool:
            return torch.randint(0, 2, self.shape).bool()
        return torch.randint(math.ceil(low), math.ceil(high), self.shape).to(dtype)


def unit(*shape, dtype=None):
    """Values so small that the rounding errors of a short sum stay within `TOLERANCES`."""
    return T(*shape, dtype=dtype, within=(-1, 1))


def whole(*shape):
    """Small integers in the row's type. Long sums of them are exact, and many are equal."""
    return lambda dtype: torch.randint(-2, 3, shape).to(dtype)


def in_float64(function):
    """A reference that computes in `float64`, and rounds once to the type of its first tensor."""

    def convert(value, dtype):
        if isinstance(value, tuple | list):
            return [convert(item, dtype) for item in value]
        return value.to(dtype) if torch.is_tensor(value) and value.is_floating_point() else value

    def reference(first, *others):
        dtype = (first[0] if isinstance(first, list) else first).dtype
        return convert(function(*convert([first, *others], torch.float64)), dtype)

    return reference


class Row:
    """An argument is a `T`, a tensor, a function of the type, a list of those, or a plain value.

    `reference` takes the same arguments, and gives what each tensor that is written must hold, or
    `None` for an output that is left out. `tolerance` is a factor on `TOLERANCES`.
    """

    def __init__(self, name, reference, *arguments, types=FLOATS, tolerance=1):
        self.name, self.reference, self.arguments = name, reference, arguments
        self.types, self.tolerance = types, tolerance


def rows(*table):
    """Parametrizes a test by `row`."""
    return pytest.mark.parametrize("row", table, ids=lambda row: row.name)


def make(argument, dtype):
    if isinstance(argument, list):
        return [make(item, dtype) for item in argument]
    if isinstance(argument, T):
        return argument.make(dtype)
    return argument(dtype) if callable(argument) else argument


def placement(tensor, layout):
    """The strides and offset in elements, and the bytes by which the data is misaligned."""
    shape, rank = tensor.shape, tensor.dim()
    order = list(range(rank))
    if layout == "transposed":
        order.reverse()
    elif layout == "gaps" and rank > 2:
        order[:2] = order[1], order[0]
    strides, run = [0] * rank, 1 + (layout == "gaps" and tensor.numel() % 2)
    for axis in reversed(order):
        # An axis that was expanded stays so.
        if tensor.stride(axis) or shape[axis] == 1:
            strides[axis], run = run, run * shape[axis] + (layout == "gaps")
    return strides, 3 * (layout == "gaps"), int(layout == "misaligned")


@dataclass
class Placed:
    """A tensor on the device, in a block that is otherwise full of guard bytes."""

    handle: c_void_p
    block: int
    data: int
    image: torch.Tensor
    geometry: tuple
    dtype: torch.dtype

    def view(self, image):
        elements = image[self.data - self.block :]
        size = self.dtype.itemsize
        return elements[: len(elements) // size * size].clone().view(self.dtype)

    def with_values(self, image, values):
        """`image`, with these in the tensor's places."""
        elements, image = self.view(image), image.clone()
        shape, strides, offset = self.geometry
        once = tuple(slice(None) if stride else slice(0, 1) for stride in strides)
        elements.as_strided(shape, strides, offset)[once] = values[once]
        image[self.data - self.block :][: elements.nbytes] = elements.view(torch.uint8)
        return image


class Library:
    def __init__(self, dist):
        self.c = ctypes.CDLL(str(dist / "lib64" / "libascendcl.so"))
        self.c.aclGetRecentErrMsg.restype = ctypes.c_char_p
        assert self.c.aclInit(None) in (0, 100002)
        self.call("aclrtSetDevice", 0)
        self.cleanup = None
        headers = "".join(path.read_text() for path in (dist / "include/aclnnop").glob("*.h"))
        self.signatures, self.optional = {}, set()
        for name, text in re.findall(r"aclnn(\w+)GetWorkspaceSize\((.*?)\)", headers, re.S):
            self.signatures[name] = re.findall(r"^ +(.*?) ?(\w+),", text, re.M)[:-1]
            self.optional |= {(name, x) for x in re.findall(r"(\w+), /\* .* be NULL", text)}

    def call(self, name, *arguments):
        if code := getattr(self.c, name)(*arguments):
            raise AclError(code, self.c.aclGetRecentErrMsg().decode())

    @contextmanager
    def scope(self):
        """Frees what is made inside it."""
        with ExitStack() as self.cleanup:
            yield self

    def create(self, kind, *arguments):
        function = getattr(self.c, f"aclCreate{kind}")
        function.restype = c_void_p
        handle = c_void_p(function(*arguments))
        if not handle:
            raise AclError(None, self.c.aclGetRecentErrMsg().decode())
        self.cleanup.callback(getattr(self.c, f"aclDestroy{kind}"), handle)
        return handle

    def copy(self, target, source, size, kind):
        size = c_size_t(size)
        self.call("aclrtMemcpy", c_void_p(target), size, c_void_p(source), size, kind)

    def upload(self, image):
        """The address of a new block of device memory with these bytes."""
        block = c_void_p()
        self.call("aclrtMalloc", byref(block), c_size_t(image.nbytes), 0)
        self.cleanup.callback(self.c.aclrtFree, block)
        self.copy(block.value, image.data_ptr(), image.nbytes, HOST_TO_DEVICE)
        return block.value

    def download(self, address, size):
        image = torch.empty(size, dtype=torch.uint8)
        self.copy(image.data_ptr(), address, size, DEVICE_TO_HOST)
        return image

    def tensor(self, data, dtype, shape, strides=None, offset=0, form=FORMAT_ND):
        """An `aclTensor` at an address."""
        strides = None if strides is None else int64s(strides)
        view = int64s(shape), c_uint64(len(shape)), TYPE_CODES[dtype], strides, c_int64(offset)
        return self.create("Tensor", *view, form, None, c_uint64(0), c_void_p(data))

    def place(self, tensor, layout="dense", filled=True):
        strides, offset, shift = placement(tensor, layout)
        span = (
            offset + 1 + sum(max(n - 1, 0) * s for n, s in zip(tensor.shape, strides, strict=True))
        )
        image = guards(span * tensor.itemsize + 2 * MARGIN)
        geometry = tensor.shape, strides, offset
        placed = Placed(None, 0, MARGIN + shift, image, geometry, tensor.dtype)
        if filled:
            placed.image = placed.with_values(image, tensor)
        placed.block = self.upload(placed.image)
        placed.data += placed.block
        placed.handle = self.tensor(placed.data, tensor.dtype, *geometry)
        return placed

    def read(self, placed):
        """The tensor's values. Nothing around or between them may have changed."""
        image = self.download(placed.block, len(placed.image))
        values = placed.view(image).as_strided(*placed.geometry)
        assert torch.equal(placed.with_values(placed.image, values), image), "a guard has changed"
        return values

    def argument(self, c_type, value, layout, inputs):
        """What C takes for a value. The tensors that it places are added to `inputs`."""
        if value is None or isinstance(value, c_void_p):
            return value
        if isinstance(value, Placed):
            return value.handle
        if "aclTensorList" in c_type:
            members = [self.argument("aclTensor", item, layout, inputs) for item in value]
            count = len(members)
            return self.create("TensorList", (c_void_p * count)(*members), c_uint64(count))
        if "aclTensor" in c_type:
            inputs.append(self.place(value, layout))
            return inputs[-1].handle
        if "aclScalar" in c_type:
            if not isinstance(value, torch.Tensor):
                value = torch.tensor(value, dtype=torch.float64 if type(value) is float else None)
            return self.create("Scalar", c_void_p(value.data_ptr()), TYPE_CODES[value.dtype])
        if "aclIntArray" in c_type:
            return self.create("IntArray", int64s(value), c_uint64(len(value)))
        if "char" in c_type:
            return value.encode()
        return TYPE_CODES[value] if c_type == "aclDataType" else PLAIN_TYPES[c_type](value)

    def plan(self, name, *values, layout="dense", inputs=None):
        """The first phase, given every argument. Returns the workspace's size and the executor."""
        inputs = [] if inputs is None else inputs
        pairs = zip(self.signatures[name], values, strict=True)
        arguments = [self.argument(c_type, value, layout, inputs) for (c_type, _), value in pairs]
        size, executor = c_uint64(), c_void_p()
        self.call(f"aclnn{name}GetWorkspaceSize", *arguments, byref(size), byref(executor))
        return size.value, executor

    def launch(self, name, size, executor):
        """The second phase, in a dirty workspace at an odd address; and then a synchronise."""
        image, start = guards(size + 2 * MARGIN), MARGIN + 1
        block = self.upload(image)
        workspace = c_void_p(block + start if size else None)
        self.call(f"aclnn{name}", workspace, c_uint64(size), executor, None)
        self.call("aclrtSynchronizeStream", None)
        after = self.download(block, len(image))
        after[start : start + size] = GUARD
        assert torch.equal(after, image), "a guard of the workspace has changed"

    def run(self, name, *values, layout="dense"):
        """Both phases. Tensors that are written must be `Placed`; the others must not change."""
        inputs = []
        self.launch(name, *self.plan(name, *values, layout=layout, inputs=inputs))
        for placed in inputs:
            after = self.download(placed.block, len(placed.image))
            assert torch.equal(after, placed.image), "an input has changed"

    def results(self, name, arguments, like, layout="dense"):
        """Runs an operator with outputs of the types and shapes of `like`, and gives them."""
        arguments, like, values, outputs = list(arguments), list(like), [], []
        for c_type, parameter in self.signatures[name]:
            if c_type != "aclTensor *":
                values.append(arguments.pop(0))
                continue
            is_read, tensor = parameter.endswith("Ref"), like.pop(0)
            tensor = arguments.pop(0) if is_read else tensor
            if tensor is not None:
                tensor = self.place(tensor.contiguous(), layout, filled=is_read)
            values.append(tensor)
            outputs.append(tensor)
        assert not arguments and not like, f"the row does not fit {self.signatures[name]}"
        self.run(name, *values, layout=layout)
        return [output and self.read(output) for output in outputs]


def int64s(values):
    return (c_int64 * len(values))(*values)


def guards(size):
    return torch.full((size,), GUARD, dtype=torch.uint8)


library = functools.cache(Library)


def assert_close(found, expected, tolerance=1, where=""):
    rtol, atol = (tolerance * limit for limit in TOLERANCES.get(expected.dtype, (0, 0)))
    torch.testing.assert_close(
        found, expected, rtol=rtol, atol=atol, equal_nan=True, msg=lambda text: f"{where}: {text}"
    )


def check(dist, row):
    nn = library(dist)
    torch.manual_seed(0)
    for dtype in row.types:
        arguments = make(list(row.arguments), dtype)
        expected = row.reference(*make_copies(arguments))
        expected = list(expected) if isinstance(expected, tuple | list) else [expected]
        names, first = [row.name], arguments[0]
        fits = isinstance(first, torch.Tensor) and expected[0] is not None
        fits = fits and (first.shape, first.dtype) == (expected[0].shape, expected[0].dtype)
        if fits and f"Inplace{row.name}" in nn.signatures:
            names.append(f"Inplace{row.name}")
        # How a tensor is laid out does not depend on its type, so the first stands for all.
        for layout in LAYOUTS if dtype == row.types[0] else ("dense", "gaps"):
            for name in names:
                with nn.scope():
                    found = nn.results(name, arguments, expected, layout)
                for own, wanted in zip(found, expected, strict=True):
                    if wanted is not None:
                        assert_close(own, wanted, row.tolerance, f"{name}, {dtype}, {layout}")


def make_copies(arguments):
    """So that a reference may work in place."""
    return [x.clone() if isinstance(x, torch.Tensor) else x for x in arguments]


def check_refusal(dist, name, arguments, message, code=INVALID):
    """The first phase must refuse these arguments, which include the outputs."""
    with library(dist).scope() as nn, pytest.raises(AclError, match=message) as refusal:
        nn.plan(name, *make(list(arguments), torch.float32))
    assert refusal.value.code == code
    assert str(refusal.value).startswith(f"aclnn{name}GetWorkspaceSize: ")
