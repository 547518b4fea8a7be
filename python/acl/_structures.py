"""The structures of acl_mdl.h, which pyACL gives as dicts with the C fields' names."""

import ctypes
import os
from collections.abc import Mapping
from ctypes import Structure, c_char, c_int64, c_size_t, c_uint64
from typing import Any

from acl._binding import INT64, SIZE, Type

# The capacity of every array in them.
MAX_COUNT = 128


class _Dims(Structure):
    _fields_ = (
        ("name", c_char * MAX_COUNT),
        ("dimCount", c_size_t),
        ("dims", c_int64 * MAX_COUNT),
    )


def _write_shape(shape: Any) -> ctypes.Array[c_int64]:
    if isinstance(shape, str | bytes) or not hasattr(shape, "__len__"):
        raise TypeError(f"expected a list of ints, found {type(shape).__name__}")
    if len(shape) > MAX_COUNT:
        raise ValueError(f"expected up to {MAX_COUNT} dimensions, found {len(shape)}")
    return (c_int64 * len(shape))(*map(INT64.write, shape))


def _write_dims(dims: object) -> _Dims:
    if not isinstance(dims, Mapping) or not {"dimCount", "dims"} <= dims.keys():
        raise TypeError("expected a dict with the keys 'dimCount' and 'dims'")
    count, shape = SIZE.checked(dims["dimCount"], "dimCount"), SHAPE.checked(dims["dims"], "dims")
    if count > len(shape):
        raise ValueError(f"dimCount is {count}, and dims has only {len(shape)}")
    return _Dims(dimCount=count, dims=tuple(shape))


def _read_dims(dims: _Dims) -> dict[str, Any]:
    count = dims.dimCount
    return {"name": os.fsdecode(dims.name), "dimCount": count, "dims": dims.dims[:count]}


def _counted_list(name: str, item: Any) -> Type:
    """A structure that is `{name}Count`, and then `name`: an array of numbers or of pairs."""
    count = f"{name}Count"

    class CountedList(Structure):
        _fields_ = ((count, c_size_t), (name, item * MAX_COUNT))

    def read(value: CountedList) -> dict[str, Any]:
        items = getattr(value, name)[: getattr(value, count)]
        return {count: len(items), name: [i if isinstance(i, int) else list(i) for i in items]}

    return Type(CountedList, read=read)


SHAPE = Type(ctypes.POINTER(c_int64), _write_shape)
DIMS = Type(_Dims, read=_read_dims)
CONST_DIMS = Type(ctypes.POINTER(_Dims), _write_dims)
BATCHES = _counted_list("batch", c_uint64)
IMAGE_SIZES = _counted_list("hw", c_uint64 * 2)
RANGES = _counted_list("range", c_int64 * 2)
