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
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
    "bfloat16": 16,
}


def onnx_type(numpy_name: str) -> str:
    """Such as `tensor(float)` for `float32`."""
    name = {"float32": "float", "float64": "double"}.get(numpy_name, numpy_name)
    return f"tensor({name})"


def numpy_type(element_type: DTypeLike | int) -> np.dtype[Any]:
    """Takes a NumPy type, its name, or ONNX's number for it."""
    if isinstance(element_type, int):
        names = {number: name for name, number in ONNX_NUMBERS.items()}
        if element_type not in names:
            raise Unsupported(f"ONNX element type {element_type} is not supported")
        return numpy_type(names[element_type])
    if isinstance(element_type, str) and element_type == "bfloat16":
        import ml_dtypes  # Only here, to keep it out of the load time of other models.

        return numpy_type(ml_dtypes.bfloat16)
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
