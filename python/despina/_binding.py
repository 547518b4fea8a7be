"""`OrtValue` and `IOBinding`, which on the CPU are thin covers over NumPy arrays."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._errors import InvalidArgument, Unsupported
from ._metadata import ONNX_NUMBERS, numpy_type, onnx_type


def _require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise Unsupported(f"device {device_type!r} is not available; use 'cpu'")


def _array_at(address: int, element_type: DTypeLike | int, shape: Sequence[int]) -> NDArray[Any]:
    dtype = numpy_type(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size and not address:
        raise InvalidArgument("buffer_ptr is null")
    memory = memoryview((ctypes.c_byte * size).from_address(address))
    return np.frombuffer(memory, dtype).reshape(shape)


class OrtValue:
    """A tensor in the CPU's memory."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: ArrayLike, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """Shares the array's memory, if it is row-major."""
        _require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        """A tensor of zeros."""
        _require_cpu(device_type)
        return cls(np.zeros(shape, numpy_type(element_type)))

    def numpy(self) -> NDArray[Any]:
        """The elements, without a copy."""
        return self._array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._array.astype(self._array.dtype if dtype is None else dtype, copy=bool(copy))

    def update_inplace(self, data: "ArrayLike | OrtValue") -> None:
        """Overwrites the elements with others of the same type and shape."""
        new, old = np.asarray(data), self._array
        if (new.dtype.name, new.shape) != (old.dtype.name, old.shape):
            raise InvalidArgument(
                f"cannot store {new.dtype}{list(new.shape)} in {old.dtype}{list(old.shape)}"
            )
        old[...] = new

    def shape(self) -> list[int]:
        """The size of each axis."""
        return list(self._array.shape)

    def data_type(self) -> str:
        """Such as `tensor(float)`."""
        return onnx_type(self._array.dtype.name)

    def element_type(self) -> int:
        """ONNX's number for the type of the elements."""
        return ONNX_NUMBERS[self._array.dtype.name]

    def tensor_size_in_bytes(self) -> int:
        """The memory that the elements take."""
        return self._array.nbytes

    def data_ptr(self) -> int:
        """The address of the first element."""
        return self._array.ctypes.data

    def device_name(self) -> str:
        """Always `cpu`."""
        return "cpu"

    def is_tensor(self) -> bool:
        """Always true."""
        return True

    def has_value(self) -> bool:
        """Always true."""
        return True


class IOBinding:
    """Inputs and outputs that are named once for any number of `run_with_iobinding` calls."""

    def __init__(self, session: object = None) -> None:
        self._inputs: dict[str, ArrayLike] = {}
        # None stands for memory that each run allocates.
        self._targets: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: ArrayLike) -> None:
        """Each run reads the array as it is then."""
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Each run reads the value as it is then."""
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Each run reads the memory at `buffer_ptr`, which the caller keeps alive."""
        _require_cpu(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Each run copies the output into the value."""
        self._targets[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for an output. With `buffer_ptr`, each run copies it into the memory there."""
        _require_cpu(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
        elif element_type is None or shape is None:
            raise InvalidArgument("buffer_ptr needs element_type and shape")
        else:
            self._targets[name] = OrtValue(_array_at(buffer_ptr, element_type, shape))

    def get_outputs(self) -> list[OrtValue]:
        """The outputs of the last run, in the order in which they were bound."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        """Copies of the outputs of the last run."""
        return [value.numpy().copy() for value in self._results]

    def clear_binding_inputs(self) -> None:
        """Forgets the inputs."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Forgets the outputs."""
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Returns at once: on the CPU no copy is ever pending."""

    def synchronize_outputs(self) -> None:
        """Returns at once, like `synchronize_inputs`."""

    def _store(self, outputs: Sequence[NDArray[Any]]) -> None:
        self._results = []
        for (name, target), output in zip(self._targets.items(), outputs, strict=True):
            if target is not None:
                try:
                    target.update_inplace(output)
                except InvalidArgument as error:
                    raise InvalidArgument(f"output {name!r}: {error}") from None
            self._results.append(target or OrtValue(output))
