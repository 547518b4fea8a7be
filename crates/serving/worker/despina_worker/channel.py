"""Messages on a socket: a line of JSON, and then the data of the tensors that it describes."""

from __future__ import annotations

import io
import json
import socket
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
        if size_of(payload) < _JOIN_LIMIT:
            self._socket.sendall(b"".join((line, *payload)))
        else:
            for part in (line, *payload):
                self._socket.sendall(part)
