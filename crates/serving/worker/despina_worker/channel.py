"""Messages on a socket: a line of JSON, and then the data of the tensors that it describes."""

from __future__ import annotations

import io
import json
import os
import socket
import sys
from typing import Any, Sequence

# Below this, joining the parts costs less than a system call for each.
_JOIN_LIMIT = 64 << 10

_encode = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, allow_nan=False, separators=(",", ":")
).encode
_decode = json.JSONDecoder().raw_decode


def size_of(payload: Sequence[Any]) -> int:
    size = 0
    for part in payload:
        size += part.nbytes if hasattr(part, "nbytes") else len(part)
    return size


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._reader = io.BufferedReader(io.FileIO(descriptor, closefd=False), _JOIN_LIMIT)

    def fileno(self) -> int:
        return self._socket.fileno()

    def read(self) -> tuple[str, Any]:
        """The kind of the next message, and its content."""
        line = self._reader.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        kind_and_content: tuple[str, Any] = _decode(line.decode())[0].popitem()
        return kind_and_content

    def read_into(self, buffer: Any) -> None:
        if self._reader.readinto(buffer) != memoryview(buffer).nbytes:
            raise EOFError

    def write(self, message: object, payload: Sequence[Any] = ()) -> None:
        # A lone surrogate, as from a file name, is no reason to lose the message.
        line = (_encode(message) + "\n").encode(errors="replace")
        parts = (line, *payload)
        if size_of(payload) < _JOIN_LIMIT:
            parts = (b"".join(parts),)
        try:
            for part in parts:
                self._socket.sendall(part)
        except ConnectionError:
            raise
        # Such as a signal handler's. The server would take what follows for the rest of the data.
        except BaseException as error:
            name = type(error).__name__
            print(f"{name} cut off a message to the server, so the worker ends", file=sys.stderr)
            os._exit(1)
