"""Element types, and the encoding of strings."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import TritonModelException

if TYPE_CHECKING:
    Array = np.ndarray[Any, np.dtype[Any]]

# By the numbers of `DataType` in a model's configuration.
NUMPY_TYPES: dict[int, Any] = {
    1: np.bool_,
    2: np.uint8,
    3: np.uint16,
    4: np.uint32,
    5: np.uint64,
    6: np.int8,
    7: np.int16,
    8: np.int32,
    9: np.int64,
    10: np.float16,
    11: np.float32,
    12: np.float64,
    13: np.object_,
}
BYTES, BF16 = 13, 14

# NumPy has no bfloat16, so those tensors are kept as their bits.
STORAGE = {number: np.dtype(kind) for number, kind in {**NUMPY_TYPES, BF16: np.uint16}.items()}
NUMBERS = {np.dtype(kind): number for number, kind in NUMPY_TYPES.items()}

TRITON_STRING_TO_NUMPY: dict[str, Any] = {
    **{
        "TYPE_" + np.dtype(kind).name.upper().replace("FLOAT", "FP"): kind
        for number, kind in NUMPY_TYPES.items()
        if number != BYTES
    },
    "TYPE_BOOL": bool,
    "TYPE_STRING": np.object_,
}

_LENGTH = struct.Struct("<I")


def triton_string_to_numpy(triton_type_string: str) -> Any:
    """NumPy's type for a configuration's `data_type`, such as `TYPE_FP32`."""
    return TRITON_STRING_TO_NUMPY[triton_type_string]


def triton_to_numpy_type(data_type: int) -> Any:
    """NumPy's type for what `Tensor.triton_dtype` gives, or None."""
    return NUMPY_TYPES.get(data_type)


def numpy_to_triton_type(data_type: Any) -> int | None:
    dtype = np.dtype(data_type)
    return BYTES if dtype.kind == "S" else NUMBERS.get(dtype)


def encode_strings(array: Array) -> bytes:
    """Each element's length and then its bytes. What is not bytes is written as text."""
    parts = []
    for element in array.ravel().tolist():
        data = element if isinstance(element, (bytes, bytearray)) else str(element).encode()
        parts += [_LENGTH.pack(len(data)), data]
    return b"".join(parts)


def serialize_byte_tensor(input_tensor: Array) -> bytes | tuple[()] | None:
    """As in Triton, an empty array gives `()` and an array of numbers None."""
    if input_tensor.size == 0:
        return ()
    return encode_strings(input_tensor) if input_tensor.dtype.kind in "OS" else None


def deserialize_bytes_tensor(encoded_tensor: bytes) -> Array:
    """The strings, in a flat array of objects."""
    data, elements, end = bytes(encoded_tensor), [], 0
    while end < len(data):
        start = end + _LENGTH.size
        end = start + int.from_bytes(data[end:start], "little")
        elements.append(data[start:end])
    if end > len(data):
        raise TritonModelException(f"string {len(elements) - 1} runs past the end of the data")
    return np.array(elements, dtype=np.object_)
