"""Lets a process that the model forks call other models, log and measure, through the worker."""

from __future__ import annotations

import array
import contextlib
import itertools
import os
import pickle
import socket
import threading
from typing import Any, Callable, Iterator, Sequence

from .errors import TritonModelException
from .link import link
from .process import receive_descriptors

# A child's process id fills the bits above these in the numbers of its calls.
_OWN_BITS = 40

_children: dict[int, socket.socket] = {}


def welcome(take: Callable[[str, Any], None]) -> None:
    """In a child, `take` is given what the server sends for it."""
    door, knocker = socket.socketpair(type=socket.SOCK_DGRAM)
    threading.Thread(target=_admit, args=(door,), daemon=True).start()

    def in_child() -> None:
        _children.clear()
        link.start_afresh(itertools.count(os.getpid() << _OWN_BITS), _Relay(knocker, take).write)

    os.register_at_fork(after_in_child=in_child)


def pass_on(kind: str, content: Sequence[Any]) -> bool:
    """False if the call that the message answers is the worker's own."""
    owner = content[0] >> _OWN_BITS
    if owner:
        # The child may have ended.
        with contextlib.suppress(KeyError, OSError):
            _children[owner].sendall(pickle.dumps((kind, content)))
    return bool(owner)


class _Relay:
    """A child's way to the worker. It connects at its first message, as most children send none."""

    def __init__(self, knocker: socket.socket, take: Callable[[str, Any], None]) -> None:
        self._knocker, self._take = knocker, take
        self._socket: socket.socket | None = None

    def write(self, message: object, payload: Sequence[Any]) -> None:
        if self._socket is None:
            self._socket, theirs = socket.socketpair()
            self._socket.setblocking(True)
            with theirs:
                rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [theirs.fileno()])
                self._knocker.sendmsg([str(os.getpid()).encode()], [rights])
            threading.Thread(target=self._listen, args=(self._socket,), daemon=True).start()
        self._socket.sendall(pickle.dumps((message, payload)))

    def _listen(self, connection: socket.socket) -> None:
        for kind, content in _messages(connection):
            self._take(kind, content)


def _admit(door: socket.socket) -> None:
    while True:
        process, (descriptor,) = receive_descriptors(door, 1)
        connection = _children[int(process)] = socket.socket(fileno=descriptor)
        # Whatever the model has given `socket.setdefaulttimeout`.
        connection.setblocking(True)
        threading.Thread(target=_serve, args=(int(process), connection), daemon=True).start()


def _serve(process: int, connection: socket.socket) -> None:
    # The exception says that the worker is ending.
    with connection, contextlib.suppress(TritonModelException):
        for message, payload in _messages(connection):
            link.tell(message, payload)
        if _children.get(process) is connection:
            del _children[process]


def _messages(connection: socket.socket) -> Iterator[Any]:
    ended = EOFError, ConnectionError, pickle.UnpicklingError
    with connection.makefile("rb") as reader, contextlib.suppress(*ended):
        while True:
            yield pickle.load(reader)
