"""Calls to other models, and their loading and unloading."""

from __future__ import annotations

import threading
import weakref
from concurrent.futures import Future
from typing import Any, Sequence

from .errors import TritonModelException, as_text, expect
from .link import link
from .response import InferenceResponse

# The calls that nothing has answered yet, and the later ones whose iterator the model still holds.
_unanswered: dict[int, tuple[Future[Any], bool]] = {}
_streams: weakref.WeakValueDictionary[int, ResponseIterator] = weakref.WeakValueDictionary()


class ResponseIterator:
    """The responses of a decoupled model. The last may be empty. It can be gone through again."""

    def __init__(self, call: int) -> None:
        self._call = call
        self._responses: list[InferenceResponse] = []
        self._position = 0
        self._is_complete = False
        self._changed = threading.Condition()

    def __iter__(self) -> ResponseIterator:
        with self._changed:
            if self._is_complete and self._position == len(self._responses):
                self._position = 0
        return self

    def __next__(self) -> InferenceResponse:
        with self._changed:
            while self._position == len(self._responses):
                if self._is_complete:
                    raise StopIteration
                self._changed.wait()
            self._position += 1
            return self._responses[self._position - 1]

    def cancel(self) -> None:
        """Asks the other model to stop."""
        link.tell({"cancel": self._call})

    def _add(self, response: InferenceResponse, is_final: bool) -> None:
        with self._changed:
            self._responses.append(response)
            self._is_complete = is_final
            self._changed.notify_all()


def start(request: dict[str, Any], payload: Sequence[Any], is_stream: bool) -> Future[Any]:
    """The future is done at the first response. It gives that, or an iterator for a stream."""
    call = link.next_id()
    first: Future[Any] = Future()
    # A running future cannot be cancelled under the thread that completes it.
    first.set_running_or_notify_cancel()
    _unanswered[call] = first, is_stream
    how = {"call": call, "is_stream": is_stream, "holds_instance": link.holds_instance()}
    link.tell({"infer": {**request, **how}}, payload)
    return first


def take_response(call: int, response: InferenceResponse, is_final: bool) -> None:
    if call not in _unanswered:
        stream = _streams.get(call)
        if stream:
            stream._add(response, is_final)
        return
    first, is_stream = _unanswered.pop(call)
    if is_stream:
        stream = _streams[call] = ResponseIterator(call)
        stream._add(response, is_final)
    first.set_result(stream if is_stream else response)


def load_model(model_name: str, config: str = "", files: dict[str, bytes] | None = None) -> None:
    """`config` is JSON. The keys of `files` are as in `file:1/model.onnx`."""
    if not isinstance(files or {}, dict):
        raise TritonModelException(f"files must be a dict, not {type(files).__name__}")
    contents = {
        as_text(path, "a file's name"): expect(data, bytes, f"the content of {path!r}")
        for path, data in (files or {}).items()
    }
    sizes = [(path, len(data)) for path, data in contents.items()]
    question = as_text(model_name, "model_name"), as_text(config, "config"), sizes
    link.ask("load", question, list(contents.values()))


def unload_model(model_name: str, unload_dependents: bool = False) -> None:
    link.ask("unload", (as_text(model_name, "model_name"), bool(unload_dependents)))


def is_model_ready(model_name: str, model_version: str | int = "") -> bool:
    """Without a version, the one that a request would reach."""
    try:
        version = int(model_version or -1)
    except ValueError:
        raise TritonModelException(f"{model_version!r} is not a model's version") from None
    return bool(link.ask("is_ready", (as_text(model_name, "model_name"), as_version(version))))


def as_version(version: int) -> int | None:
    """Any negative number means the latest."""
    if version >= 2**63:
        raise TritonModelException(f"{version} is not a model's version")
    return None if version < 0 else version
