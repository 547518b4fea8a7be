"""The channel on which any thread speaks to the server, at any time."""

from __future__ import annotations

import collections
import itertools
import threading
from concurrent.futures import Future
from typing import Any, Callable, Iterator, Sequence

from .channel import Channel
from .errors import TritonModelException


class Link:
    def __init__(self) -> None:
        # None outside a worker, as in a process that the model has started.
        self.channel: Channel | None = None
        # What a forked process has in its place.
        self.relay: Callable[[object, Sequence[Any]], None] | None = None
        # How many messages have been written.
        self.written = 0
        # Tells apart the calls and the metrics of this worker.
        self.next_id = itertools.count().__next__
        # Whether the instance can take no batch until the calling thread goes on.
        self.holds_instance: Callable[[], bool] = lambda: False
        # Whoever holds it knows that no other thread's message comes between its own.
        self.lock = threading.RLock()
        self._is_writing = False
        self._outbox: collections.deque[tuple[object, Sequence[Any]]] = collections.deque()
        self._answers: dict[int, Future[Any]] = {}

    def start_afresh(
        self, ids: Iterator[int], relay: Callable[[object, Sequence[Any]], None]
    ) -> None:
        """After a fork, which may have caught another thread in the middle of a message."""
        vars(self).update(vars(Link()))
        self.next_id, self.relay = ids.__next__, relay

    def tell(self, message: object, payload: Sequence[Any] = ()) -> None:
        """Safe in `__del__`, which the collector may run in the middle of this very method."""
        write = self.channel.write if self.channel else self.relay
        if write is None:
            raise TritonModelException("only the model's process and its forks reach the server")
        with self.lock:
            self._outbox.append((message, payload))
            while self._outbox and not self._is_writing:
                self._is_writing = True
                try:
                    write(*self._outbox.popleft())
                    self.written += 1
                finally:
                    self._is_writing = False

    def ask(self, kind: str, content: object, payload: Sequence[Any] = ()) -> Any:
        """Waits for the server's answer, and raises its refusal."""
        call = self.next_id()
        answer = self._answers[call] = Future()
        self.tell({"ask": (call, {kind: content})}, payload)
        return answer.result()

    def take_answer(self, call: int, value: object, refusal: str | None) -> None:
        answer = self._answers.pop(call)
        if refusal is None:
            answer.set_result(value)
        else:
            answer.set_exception(TritonModelException(refusal))


link = Link()
