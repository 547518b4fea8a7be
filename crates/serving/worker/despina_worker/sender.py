"""Responses that are sent rather than returned: any number of them, from any thread."""

from __future__ import annotations

from typing import Container

from .channel import size_of
from .errors import TritonModelException, expect
from .link import link
from .response import InferenceResponse, describe, failure

TRITONSERVER_RESPONSE_COMPLETE_FINAL = 1

# After this many bytes a sender waits for its reader, if that is behind.
_WINDOW = 256 << 10
# What a response is counted as, beyond its tensors.
_OVERHEAD = 1 << 10


class InferenceResponseSender:
    def __init__(self, job: int, wanted: Container[str], is_decoupled: bool) -> None:
        self._job, self._wanted, self._is_decoupled = job, wanted, is_decoupled
        self._has_sent = False
        self._room = _WINDOW
        # The model may send no more.
        self._is_closed = False
        # The server expects no more.
        self._is_finished = False
        # The request runs again, with another sender.
        self._is_rescheduled = False

    def send(self, response: InferenceResponse | None = None, flags: int = 0) -> None:
        """The last call must have the flag `TRITONSERVER_RESPONSE_COMPLETE_FINAL`."""
        if flags not in (0, TRITONSERVER_RESPONSE_COMPLETE_FINAL):
            raise TritonModelException(f"{flags!r} is not a flag of a response")
        if response is not None:
            expect(response, InferenceResponse, "response")
        elif not flags:
            raise TritonModelException("there is neither a response to send nor the final flag")
        with link.lock:
            if not self._is_decoupled and self._has_sent == (response is not None):
                raise TritonModelException(
                    "a model that is not decoupled sends exactly one response"
                )
            if self._is_closed:
                raise TritonModelException("the response sender has been closed")
            self._has_sent, self._is_closed = True, bool(flags)
            self._deliver(response, self._is_closed or not self._is_decoupled)
        # Without the lock, so that the other senders go on.
        if self._room <= 0 and not self._is_finished:
            self._room = _WINDOW
            link.ask("room", self._job)

    def is_cancelled(self) -> bool:
        """Whether the client has given up. The final flag is still due."""
        return not self._is_finished and bool(link.ask("is_cancelled", self._job))

    def _deliver(self, response: InferenceResponse | None, is_final: bool) -> None:
        if not self._is_finished:
            self._is_finished = is_final
            payload: list[object] = []
            entry = response and describe(response, self._wanted, payload)
            link.tell({"respond": (self._job, entry, is_final)}, payload)
            self._room -= _OVERHEAD + size_of(payload)

    def _fail(self, message: str) -> None:
        with link.lock:
            self._is_closed = True
            self._deliver(failure(message), is_final=True)

    def _claim(self) -> bool:
        """Closes the sender, for a response that `execute` returned. False if it is too late."""
        with link.lock:
            is_open = not self._is_finished
            self._has_sent = self._is_closed = self._is_finished = True
            return is_open

    def __del__(self) -> None:
        # Nobody can answer now, so the client must not be left waiting.
        if self._is_finished or not link.channel:
            return
        if self._is_rescheduled:
            link.tell({"forget": self._job})
        else:
            silence = failure("the model let go of the request without a response")
            entry = None if self._has_sent else describe(silence, (), [])
            link.tell({"respond": (self._job, entry, True)})
