"""DLPack capsules, made and read through ctypes.

NumPy's own support lacks bfloat16, cannot read a bare capsule, and begins only with 1.22.
"""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from .datatypes import BF16, BYTES, STORAGE
from .errors import TritonModelException

if TYPE_CHECKING:
    from .datatypes import Array

CPU = 1
_FRESH, _USED = b"dltensor", b"used_dltensor"
_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}
# DLPack's code and bits for each of our types.
_FORMS = {
    number: (4 if number == BF16 else _CODES[dtype.kind], 8 * dtype.itemsize)
    for number, dtype in STORAGE.items()
    if number != BYTES
}
_NUMBERS = {form: number for number, form in _FORMS.items()}
_Callback = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class _Managed(ctypes.Structure):
    """`DLManagedTensor`, with its inner structures written out."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", _Callback),
    )


def _api(name: str, result: Any, *arguments: Any) -> Any:
    """A function of our own, since those of `ctypes.pythonapi` are shared with other packages."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


# Capsules go by address, as one that is being destroyed must not be referred to again.
_is_valid = _api("PyCapsule_IsValid", ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p)
_pointer = _api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
_rename = _api("PyCapsule_SetName", ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p)
_new = _api("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, _Callback)


def to_capsule(array: Array, number: int) -> object:
    """Lends a contiguous array, whose elements are of type `number`."""
    bits = array.view(f"u{array.itemsize}")
    if not bits.flags.writeable:
        bits = bits.copy()
    capsule = bits.__dlpack__() if hasattr(bits, "__dlpack__") else _lend(bits)
    managed = _Managed.from_address(_pointer(id(capsule), _FRESH))
    managed.code, managed.bits = _FORMS[number]
    return capsule


# What the capsules of `_lend` keep alive, by address.
_lent: dict[int, tuple[_Managed, Array]] = {}


def _give_back(address: int) -> None:
    del _lent[address]


def _destroy(capsule: int) -> None:
    if _is_valid(capsule, _FRESH):
        del _lent[_pointer(capsule, _FRESH)]


_DELETER, _DESTRUCTOR = _Callback(_give_back), _Callback(_destroy)


def _lend(array: Array) -> object:
    """For old releases of NumPy only: a destructor in Python disturbs an exception in flight."""
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    managed = _Managed(
        array.ctypes.data, CPU, ndim=array.ndim, lanes=1, shape=shape, deleter=_DELETER
    )
    _lent[ctypes.addressof(managed)] = managed, array
    return _new(ctypes.addressof(managed), _FRESH, _DESTRUCTOR)


class _Borrowed:
    """The base of an array on a capsule's memory, which it hands back when the array goes."""

    def __init__(self, managed: _Managed, dtype: np.dtype[Any]) -> None:
        self._managed, self._address = managed, ctypes.addressof(managed)
        axes = range(managed.ndim)
        strides = managed.strides and tuple(managed.strides[i] * dtype.itemsize for i in axes)
        # An empty tensor may have no memory, and NumPy refuses a null address.
        address = managed.data + managed.byte_offset if managed.data else self._address
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "typestr": dtype.str,
            "shape": tuple(managed.shape[i] for i in axes),
            "strides": strides or None,
        }

    def __del__(self) -> None:
        if self._managed.deleter:
            self._managed.deleter(self._address)


def from_capsule(source: Any) -> tuple[Array, int]:
    """A view of a capsule, or of whatever has `__dlpack__`, and the number of its type."""
    capsule = source.__dlpack__() if hasattr(source, "__dlpack__") else source
    if not _is_valid(id(capsule), _FRESH):
        raise TritonModelException(
            "from_dlpack needs an unused DLPack capsule or an object with __dlpack__, "
            f"but was given {source!r:.100}"
        )
    managed = _Managed.from_address(_pointer(id(capsule), _FRESH))
    if managed.device_type != CPU:
        raise TritonModelException(
            f"the tensor is on a device of DLPack's type {managed.device_type}, not on the CPU"
        )
    number = _NUMBERS.get((managed.code, managed.bits))
    if number is None or managed.lanes != 1:
        raise TritonModelException(
            f"no datatype matches DLPack's code {managed.code} with {managed.bits} bits"
        )
    _rename(id(capsule), _USED)
    return np.asarray(_Borrowed(managed, STORAGE[number])), number
