"""Turns one row, which lists a C function's parameters in order, into pyACL's form of it."""

import ctypes
import operator
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any


def _load_library() -> ctypes.CDLL:
    # This file is ROOT/python/site-packages/acl/_binding.py.
    folder = Path(__file__).resolve().parent.parent.parent.parent / "lib64"
    name = "libascendcl.dylib" if sys.platform == "darwin" else "libascendcl.so"
    try:
        return ctypes.CDLL(str(folder / name))
    except OSError as error:
        advice = "acl works only from within its install tree, whose set_env.sh makes it importable"
        raise ImportError(f"{error}; {advice}") from None


_LIBRARY = _load_library()


@dataclass(frozen=True)
class Type:
    """A C type, with the way from a Python value to it and the way back."""

    c: Any
    write: Callable[[Any], Any] = lambda value: value
    read: Callable[[Any], Any] = lambda value: value

    def checked(self, value: object, name: str) -> Any:
        """What ctypes takes for `value`. An error starts with `name`."""
        try:
            return self.write(value)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{name}: {error}") from None


@dataclass(frozen=True)
class Out:
    """A parameter that C fills in. Python returns it."""

    type: Type


@dataclass(frozen=True)
class InOut:
    """A parameter that Python takes, and also returns."""

    type: Type


def integers(c: Any, least: int, most: int) -> Type:
    # Left to itself, ctypes drops the bits that do not fit, and takes bytes for an address.
    def write(value: Any) -> int:
        number = operator.index(value)
        if not least <= number <= most:
            raise ValueError(f"expected {least} to {most}, found {number}")
        return number

    return Type(c, write)


def _write_text(value: object) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"expected a str, found {type(value).__name__}")
    return _write_path(value)


def _write_path(value: Any) -> bytes:
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise ValueError("it holds a null character")
    return encoded


def expect_callable(value: object) -> object:
    if not callable(value):
        raise TypeError(f"expected a function, found {type(value).__name__}")
    return value


INT = integers(ctypes.c_int32, -(2**31), 2**31 - 1)
INT64 = integers(ctypes.c_int64, -(2**63), 2**63 - 1)
UINT = integers(ctypes.c_uint32, 0, 2**32 - 1)
SIZE = integers(ctypes.c_uint64, 0, 2**64 - 1)
# The queries about gears take -1.
INDEX = integers(ctypes.c_size_t, -1, 2**64 - 1)
# An address or a handle. Null is 0.
POINTER = replace(SIZE, c=ctypes.c_void_p, read=lambda address: address or 0)
FLOAT = Type(ctypes.c_float)
TEXT = Type(ctypes.c_char_p, _write_text, lambda text: os.fsdecode(text or b""))
PATH = replace(TEXT, write=_write_path)
FUNCTION = Type(None, expect_callable)
VOID = Type(None)


class Function:
    """Takes the inputs in C's order, and returns the outputs followed by C's result."""

    def __init__(self, symbol: str, result: Type = INT, /, **parameters: Type | Out | InOut):
        self.symbol, self.result, self.parameters = symbol, result, parameters
        self._inputs = [name for name, kind in parameters.items() if not isinstance(kind, Out)]

    def __repr__(self) -> str:
        return f"{self.symbol}({', '.join(self._inputs)})"

    @cached_property
    def native(self) -> Any:
        def c_type(kind: Type | Out | InOut) -> Any:
            if isinstance(kind, Out):
                return ctypes.POINTER(kind.type.c)
            return kind.c if isinstance(kind, Type) else kind.type.c

        prototype = ctypes.CFUNCTYPE(self.result.c, *map(c_type, self.parameters.values()))
        return prototype((self.symbol, _LIBRARY))

    def __call__(self, *arguments: object) -> Any:
        if len(arguments) != len(self._inputs):
            raise TypeError(f"{self} takes {len(self._inputs)} arguments, not {len(arguments)}")
        given = iter(arguments)
        passed, outputs = [], []
        for name, kind in self.parameters.items():
            base = kind if isinstance(kind, Type) else kind.type
            if isinstance(kind, Out):
                value = base.c()
            else:
                value = base.checked(next(given), f"{self.symbol}, {name}")
            passed.append(value)
            if base is not kind:
                outputs.append((base, value))
        result = self.result.read(self.native(*passed))
        # A number or an address is inside its ctypes cell. A structure is read as it is.
        values = [base.read(getattr(cell, "value", cell)) for base, cell in outputs]
        return (*values, result) if values else result


def unsupported(symbol: str, result: Type = INT, outputs: int = 0) -> Callable[..., Any]:
    """A function that the library refuses without reading its arguments. Its outputs are 0."""
    refuse = Function(symbol, result)
    return lambda *arguments: (*[0] * outputs, refuse()) if outputs else refuse()
