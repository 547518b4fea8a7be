"""Errors as models report them, and exceptions as the server is told of them."""

from __future__ import annotations

import enum
import traceback
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


class TritonModelException(Exception):
    """Raised by this module when it is misused, and by models when they fail."""


class ErrorCode(enum.IntEnum):
    UNKNOWN = 0
    INTERNAL = 1
    NOT_FOUND = 2
    INVALID_ARG = 3
    UNAVAILABLE = 4
    UNSUPPORTED = 5
    ALREADY_EXISTS = 6
    CANCELLED = 7


class TritonError:
    """Why one request failed. The code decides the client's status."""

    UNKNOWN = ErrorCode.UNKNOWN
    INTERNAL = ErrorCode.INTERNAL
    NOT_FOUND = ErrorCode.NOT_FOUND
    INVALID_ARG = ErrorCode.INVALID_ARG
    UNAVAILABLE = ErrorCode.UNAVAILABLE
    UNSUPPORTED = ErrorCode.UNSUPPORTED
    ALREADY_EXISTS = ErrorCode.ALREADY_EXISTS
    CANCELLED = ErrorCode.CANCELLED

    def __init__(self, message: str | bytes, code: int = ErrorCode.INTERNAL) -> None:
        self._message = as_text(message, "an error's message")
        self._code = ErrorCode(code)

    def message(self) -> str:
        return self._message

    def code(self) -> ErrorCode:
        return self._code

    def __repr__(self) -> str:
        return f"TritonError({self._message!r}, {self._code.name})"


def expect(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{what} must be of type {kind.__name__}, not {type(value).__name__}")
    return value


def as_text(value: object, what: str) -> str:
    """Bytes pass for text, since that is how a tensor's strings arrive."""
    return value.decode(errors="replace") if isinstance(value, bytes) else expect(value, str, what)


def summary(error: BaseException) -> str:
    """The exception's type and message. It shows no source, so a client may see it."""
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:
        return type(error).__name__


def report(error: BaseException) -> str:
    """The traceback, from the model's first frame on."""
    frames, own = error.__traceback__, (str(Path(__file__).parent), "<frozen importlib")
    while frames and frames.tb_frame.f_code.co_filename.startswith(own):
        frames = frames.tb_next
    if frames is None and not isinstance(error, SyntaxError):
        return summary(error)
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
