"""What a model says about itself, and the names of element types."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._errors import Unsupported

# NumPy's name for each type, and its number in ONNX's TensorProto.DataType.
ONNX_NUMBERS = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "object": 8,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
    "bfloat16": 16,
    "float8_e4m3fn": 17,
    "float8_e4m3fnuz": 18,
    "float8_e5m2": 19,
    "float8_e5m2fnuz": 20,
    "uint4": 21,
    "int4": 22,
    "float4_e2m1fn": 23,
    "float8_e8m0fnu": 24,
    "uint2": 25,
    "int2": 26,
    "float6_e2m3fn": 27,
    "float6_e3m2fn": 28,
}

# The others lose only their underscore.
_ONNX_NAMES = {
    "float32": "float",
    "float64": "double",
    "object": "string",
    "float4_e2m1fn": "float4e2m1",
    "float6_e2m3fn": "float6e2m3",
    "float6_e3m2fn": "float6e3m2",
    "float8_e8m0fnu": "float8e8m0",
}


def onnx_type(numpy_name: str) -> str:
    """Such as `tensor(float)` for `float32`."""
    return f"tensor({_ONNX_NAMES.get(numpy_name, numpy_name.replace('_', ''))})"


def numpy_type(element_type: DTypeLike | int) -> np.dtype[Any]:
    """Takes a NumPy type, its name, or ONNX's number for it."""
    if isinstance(element_type, int):
        names = {number: name for name, number in ONNX_NUMBERS.items()}
        if element_type not in names:
            raise Unsupported(f"ONNX element type {element_type} is not supported")
        return numpy_type(names[element_type])
    if isinstance(element_type, str) and ONNX_NUMBERS.get(element_type, 0) >= 16:
        import ml_dtypes  # Only here, to keep it out of the load time of other models.

        return numpy_type(getattr(ml_dtypes, element_type))
    return np.dtype(element_type)


@dataclass(frozen=True)
class NodeArg:
    """An input or an output of a model."""

    name: str
    type: str
    """Such as `tensor(float)`."""
    shape: list[int | str | None]
    """An open axis is its name in the model, or None."""


@dataclass(frozen=True)
class ModelMetadata:
    """The descriptive fields of a model."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]
