"""Addresses of Python's memory, and threads for callbacks. Only the array helpers need NumPy.

An address does not keep its object alive: hold on to the object until the last use of the address.
"""

import ctypes
import math
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from acl._binding import FUNCTION, INT, POINTER, SIZE, integers
from acl._structures import SHAPE

if TYPE_CHECKING:
    from numpy.typing import NDArray

_INVALID_PARAM = 100000
_LENGTH = integers(ctypes.c_ssize_t, 0, sys.maxsize)
# The numbers of NumPy's C interface, with their character codes.
_NUMPY_TYPES = {**dict(enumerate("?bBhHiIlLqQfdgFDG")), 23: "e"}

_threads: dict[int, tuple[threading.Thread, threading.Event]] = {}


def bytes_to_ptr(data: bytes, /) -> int:
    """The address of the bytes themselves, and of no copy."""
    if not isinstance(data, bytes):
        raise TypeError(f"bytes_to_ptr: expected bytes, found {type(data).__name__}")
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0


def ptr_to_bytes(ptr: int, size: int, /) -> bytes:
    """A copy of host memory."""
    return bytes(_memory("ptr_to_bytes", ptr, size))


def numpy_to_ptr(array: "NDArray[Any]", /) -> int:
    """The address of the array's first element."""
    _expect_array("numpy_to_ptr", array)
    if not array.flags.c_contiguous:
        message = "the array is not contiguous, so a copy from here has other values"
        warnings.warn(f"{message}; use numpy_contiguous_to_ptr", RuntimeWarning, stacklevel=2)
    return array.ctypes.data


def numpy_contiguous_to_ptr(array: "NDArray[Any]", /) -> "tuple[int, NDArray[Any]]":
    """An address, and the array that is there: this one, or a copy if it is not contiguous."""
    _expect_array("numpy_contiguous_to_ptr", array)
    contiguous = array if array.flags.c_contiguous else array.copy(order="C")
    return contiguous.ctypes.data, contiguous


def ptr_to_numpy(ptr: int, shape: Sequence[int], type_number: int, /) -> "NDArray[Any]":
    """A view of host memory. The type is NumPy's number for it, such as 11 for float32."""
    import numpy as np

    sizes = list(SHAPE.checked(shape, "ptr_to_numpy, shape"))
    if any(size < 0 for size in sizes):
        raise ValueError(f"ptr_to_numpy, shape: {sizes} has a negative size")
    code = _NUMPY_TYPES.get(INT.checked(type_number, "ptr_to_numpy, type"))
    if code is None:
        raise ValueError(f"ptr_to_numpy, type: {type_number} is none of NumPy's numeric types")
    dtype = np.dtype(code)
    memory = _memory("ptr_to_numpy", ptr, math.prod(sizes) * dtype.itemsize)
    return np.frombuffer(memory, dtype).reshape(sizes)


def start_thread(function: Callable[[Any], object], arguments: object, /) -> tuple[int, int]:
    """Runs `function(arguments)` on a new thread, whose id `rt.subscribe_report` takes."""
    FUNCTION.checked(function, "start_thread, function")
    stopped = threading.Event()

    def run() -> None:
        try:
            function(arguments)
        except Exception:
            traceback.print_exc()
        # The id is pthread_self(), which the next thread may get once this one has ended.
        stopped.wait()

    # A daemon, or a program that fails before it ends its polling loop would never exit.
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    assert thread.ident is not None
    _threads[thread.ident] = thread, stopped
    return thread.ident, 0


def stop_thread(thread_id: int, /) -> int:
    """Waits until the function of `start_thread` has returned."""
    thread_id = SIZE.checked(thread_id, "stop_thread, thread_id")
    if thread_id not in _threads or thread_id == threading.get_ident():
        return _INVALID_PARAM
    thread, stopped = _threads.pop(thread_id)
    stopped.set()
    thread.join()
    return 0


def _memory(function: str, ptr: int, size: int) -> memoryview:
    address = POINTER.checked(ptr, f"{function}, ptr")
    size = _LENGTH.checked(size, f"{function}, size")
    if size and not address:
        raise ValueError(f"{function}, ptr: it is a null pointer")
    return memoryview((ctypes.c_ubyte * size).from_address(address) if size else bytearray())


def _expect_array(function: str, array: object) -> None:
    import numpy as np

    if not isinstance(array, np.ndarray):
        raise TypeError(f"{function}: expected a NumPy array, found {type(array).__name__}")
    if array.dtype.hasobject:
        raise TypeError(f"{function}: the array holds Python objects, and not numbers")
