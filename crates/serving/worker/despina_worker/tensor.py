"""Named tensors, and their form in a message."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Iterable

import numpy as np

from .datatypes import BF16, BYTES, NUMBERS, STORAGE, deserialize_bytes_tensor, encode_strings
from .errors import TritonModelException, as_text, expect

if TYPE_CHECKING:
    from .channel import Channel
    from .datatypes import Array


class Tensor:
    """An input or an output. It shares the array's memory, if that is in row-major order."""

    __slots__ = ("__weakref__", "_array", "_data", "_name", "_shape", "_type")

    def __init__(self, name: str, array: Array) -> None:
        self._name = name if type(name) is str else as_text(name, "a tensor's name")
        if not name:
            raise TritonModelException("a tensor's name cannot be empty")
        if type(array) is not np.ndarray:
            if not isinstance(array, np.generic):
                expect(array, np.ndarray, f"the data of tensor {name!r}")
            array = np.asarray(array)
        number = NUMBERS.get(array.dtype)
        if number is None:
            array, number = _storable(name, array)
        if not array.flags.c_contiguous:
            array = np.ascontiguousarray(array)
        self._type: int = number
        self._shape: tuple[int, ...] = array.shape
        # None until somebody asks for strings that came from the server.
        self._array: Array | None = array
        # What is sent: the array itself, or the encoded strings.
        self._data: Any = encode_strings(array) if number == BYTES else array

    def name(self) -> str:
        return self._name

    def shape(self) -> list[int]:
        return list(self._shape)

    def triton_dtype(self) -> int:
        return self._type

    def is_cpu(self) -> bool:
        return True

    def as_numpy(self) -> Array:
        """Strings come as `bytes` objects. BF16 needs the package `ml_dtypes`."""
        if self._array is None:
            self._array = deserialize_bytes_tensor(self._data).reshape(self._shape)
        if self._type != BF16:
            return self._array
        try:
            import ml_dtypes
        except ImportError:
            raise TritonModelException(
                f"tensor {self._name!r} is BF16, which NumPy lacks: "
                "use to_dlpack(), or install ml_dtypes"
            ) from None
        numbers: Array = self._array.view(ml_dtypes.bfloat16)
        return numbers

    def to_dlpack(self) -> object:
        from .dlpack import to_capsule

        if self._type == BYTES:
            raise TritonModelException(f"tensor {self._name!r} has strings, which DLPack lacks")
        return to_capsule(self._data, self._type)

    @staticmethod
    def from_dlpack(name: str, tensor: object) -> Tensor:
        """`tensor` is a capsule, or has `__dlpack__`."""
        from .dlpack import from_capsule

        if isinstance(tensor, np.ndarray):
            return Tensor(name, tensor)
        array, number = from_capsule(tensor)
        made = Tensor(name, array)
        made._type = number
        return made

    def __dlpack__(self, stream: object = None, *, copy: bool | None = None, **_: object) -> object:
        return (
            _made(self._name, self._type, self._shape, self._data.copy()) if copy else self
        ).to_dlpack()

    def __dlpack_device__(self) -> tuple[int, int]:
        from .dlpack import CPU

        return CPU, 0

    def __repr__(self) -> str:
        return f"<Tensor {self._name!r} of shape {self.shape()}>"


def _storable(name: str, array: Array) -> tuple[Array, int]:
    """For the types that are not stored as they come."""
    if array.dtype.kind in "SUT":
        return array, BYTES
    if array.dtype.name == "bfloat16":
        return array.view(STORAGE[BF16]), BF16
    native = array.dtype.newbyteorder("=")
    if native not in NUMBERS:
        raise TritonModelException(
            f"tensor {name!r} is of {array.dtype}, which no datatype matches"
        )
    return array.astype(native), NUMBERS[native]


def _made(name: str, number: int, shape: tuple[int, ...], data: Any) -> Tensor:
    tensor = Tensor.__new__(Tensor)
    tensor._name, tensor._type, tensor._shape, tensor._data = name, number, shape, data
    tensor._array = None if number == BYTES else data
    return tensor


def tensor_list(tensors: Iterable[Tensor], what: str) -> list[Tensor]:
    listed = list(tensors)
    for tensor in listed:
        if tensor is None:
            raise TritonModelException(f"{what} has None in place of a tensor")
        expect(tensor, Tensor, f"each of {what}")
    return listed


def find(tensors: list[Tensor], name: str) -> Tensor | None:
    for tensor in tensors:
        if tensor._name == name:
            return tensor
    return None


def describe(tensors: list[Tensor], payload: list[Any]) -> list[Any]:
    """The tensors' entries in a message. Their data is added to `payload`."""
    entries = []
    for tensor in tensors:
        data = tensor._data
        size = len(data) if tensor._type == BYTES else data.nbytes
        entries.append((tensor._name, tensor._type, tensor._shape, size))
        payload.append(data)
    return entries


def receive(entries: list[Any], channel: Channel) -> list[Tensor]:
    """Reads the data that follows a message. Each array is writable, and the model's to keep."""
    tensors = []
    for name, number, shape, size in entries:
        data = bytearray(size) if number == BYTES else np.empty(shape, STORAGE[number])
        if size:
            channel.read_into(data)
        tensors.append(_made(name, number, tuple(shape), data))
    return tensors
