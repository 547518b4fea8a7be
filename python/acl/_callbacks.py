"""Python functions that the library calls.

C sees only three entry points, which last as long as the module, so none can be collected while it
is queued. An exception in a callback goes to `sys.unraisablehook`, and the stream carries on.
"""

import atexit
import ctypes
import itertools
import os
import threading
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from acl._binding import FUNCTION, INT, POINTER, VOID, Function, Type

_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_ENTRY = Type(_Entry)
_launch = Function(
    "aclrtLaunchCallback", entry=_ENTRY, ticket=POINTER, block_type=INT, stream=POINTER
)
_process = Function("aclrtProcessReport", timeout=INT)
_set_handler = Function("aclrtSetExceptionInfoCallback", entry=_ENTRY)

_Receiver = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int32)
_ChunkFunction = Callable[[dict[str, Any], int], int | None]
_register = Function("acldumpRegCallback", entry=Type(_Receiver), flag=INT)
_unregister = Function("acldumpUnregCallback", VOID)


class _Chunk(ctypes.Structure):
    _fields_ = (
        ("file_name", ctypes.c_char * 4096),
        ("buf_len", ctypes.c_uint32),
        ("is_last_chunk", ctypes.c_uint32),
        ("offset", ctypes.c_int64),
        ("flag", ctypes.c_int32),
        ("data_buf", ctypes.c_uint8 * 0),
    )


_REPORT_TIMEOUT = 507012
_EXIT_SECONDS = 5

_tickets = itertools.count(1)
_queued: dict[int, Callable[[], object]] = {}
_handler: Callable[[int], object] | None = None
_receiver: _ChunkFunction | None = None
_exiting = threading.Event()
# The threads that are in aclrtProcessReport.
_polling: list[int] = []
_left = threading.Condition()


def _run_queued(ticket: int) -> None:
    try:
        _queued[ticket]()
    finally:
        del _queued[ticket]


def _run_handler(info: int) -> None:
    if (handler := _handler) is not None:
        handler(info)


_QUEUED_ENTRY, _HANDLER_ENTRY = _Entry(_run_queued), _Entry(_run_handler)


def launch_callback(
    function: Callable[[Any], object], user_data: object, block_type: int, stream: int, /
) -> int:
    """Queues `function(user_data)` for the thread that is subscribed to the stream."""
    FUNCTION.checked(function, "aclrtLaunchCallback, function")
    ticket, code = next(_tickets), None
    _queued[ticket] = partial(function, user_data)
    try:
        code = _launch(_QUEUED_ENTRY, ticket, block_type, stream)
    finally:
        if code != 0:
            _queued.pop(ticket, None)
    return int(code)


def process_report(timeout: int, /) -> int:
    """Runs one callback on this thread, if one comes within `timeout` milliseconds."""
    _polling.append(threading.get_ident())
    try:
        return _REPORT_TIMEOUT if _exiting.is_set() else int(_process(timeout))
    finally:
        with _left:
            _polling.remove(threading.get_ident())
            _left.notify_all()


def set_exception_info_callback(function: Callable[[int], object] | None, /) -> int:
    """Has `function(info)` called when a model or an operator fails. None ends that."""
    global _handler
    if function is not None:
        FUNCTION.checked(function, "aclrtSetExceptionInfoCallback, function")
    _handler = function
    return int(_set_handler(_Entry() if function is None else _HANDLER_ENTRY))


def _run_receiver(address: int, size: int) -> int:
    chunk = _Chunk.from_address(address)
    fields = {name: getattr(chunk, name) for name in ["buf_len", "is_last_chunk", "offset", "flag"]}
    fields["file_name"] = os.fsdecode(chunk.file_name)
    fields["data_buf"] = address + _Chunk.data_buf.offset
    try:
        return 0 if _receiver is None else int(_receiver(fields, size) or 0)
    except Exception:
        traceback.print_exc()
        return -1


_RECEIVER_ENTRY = _Receiver(_run_receiver)


def dump_reg_callback(function: _ChunkFunction, flag: int, /) -> int:
    """Has `function(chunk, size)` called with each piece of a dump, in the place of files.

    The chunk is a dict with the fields of acldumpChunk, whose `data_buf` is an address.
    """
    global _receiver
    FUNCTION.checked(function, "acldumpRegCallback, function")
    # What the last function is owed reaches it during this call.
    if (code := int(_register(_RECEIVER_ENTRY, flag))) == 0:
        _receiver = function
    return code


def dump_unreg_callback() -> None:
    global _receiver
    _unregister()
    _receiver = None


@atexit.register
def _end_callbacks() -> None:
    """Python ends its other threads with pthread_exit, which aborts if it unwinds the library."""
    _exiting.set()
    set_exception_info_callback(None)
    dump_unreg_callback()
    with _left:
        _left.wait_for(lambda: not (_queued and _polling), _EXIT_SECONDS)
