"""Calls the methods of the model. Each public method here carries out a command of the server."""

from __future__ import annotations

import inspect
import json
import threading
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, Awaitable, Callable

from . import request, response
from .channel import Channel
from .config import ModelConfig
from .errors import TritonModelException, expect, report, summary
from .importing import import_model_class
from .link import link
from .logger import Logger
from .request import TRITONSERVER_REQUEST_RELEASE_RESCHEDULE, InferenceRequest
from .response import InferenceResponse

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Future

    Report = dict[str, Any]


def _is_hook(member: Any) -> bool:
    """A model from before Triton had `is_ready` may use the name for a flag or a helper."""
    try:
        inspect.signature(member).bind()
    except TypeError:
        return False
    except ValueError:
        # A compiled function may have no signature.
        pass
    return True


class Instance:
    def __init__(self, commands: Channel) -> None:
        self._commands = commands
        self._class: Any = None
        self._model: Any = None
        self._identity = "", 0
        self._is_decoupled = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._loop_lock = threading.Lock()
        # The event loop itself holds only weak references to its tasks.
        self._background: set[Future[Any]] = set()
        # The threads that the batch in hand waits for.
        self._holders = {threading.get_ident()}
        link.holds_instance = lambda: threading.get_ident() in self._holders

    def load(self, file: str, folder: str) -> Report:
        self._class = import_model_class(Path(file), Path(folder))
        return {}

    def complete(self, config: str) -> Report:
        if not hasattr(self._class, "auto_complete_config"):
            return {}
        completed = self._class.auto_complete_config(ModelConfig(config))
        expect(completed, ModelConfig, "what auto_complete_config returns")
        return {"config": json.dumps(completed.as_dict(), default=lambda number: number.tolist())}

    def initialize(self, args: dict[str, str], is_decoupled: bool) -> Report:
        self._identity = args["model_name"], int(args["model_version"])
        self._is_decoupled = is_decoupled
        self._model = self._class()
        if hasattr(self._model, "initialize"):
            self._call(self._model.initialize, args)
        if not hasattr(self._model, "execute"):
            raise TritonModelException("TritonPythonModel has no method execute")
        return {"has_is_ready": _is_hook(getattr(self._model, "is_ready", None))}

    def finalize(self) -> Report:
        if hasattr(self._model, "finalize"):
            self._call(self._model.finalize)
        return {}

    def is_ready(self) -> bool:
        try:
            answer = self._call(self._model.is_ready)
            if answer not in (True, False):
                raise TypeError(f"is_ready must return a bool, not {type(answer).__name__}")
            return bool(answer)
        except BaseException as error:
            Logger.log_error(f"is_ready failed: {report(error)}")
            return False

    def execute(self, entries: list[Any], may_split: bool, payload: list[Any]) -> Report:
        """With `may_split`, a batch that fails as a whole is handed back unanswered."""
        requests = [
            request.receive(entry, self._commands, self._identity, self._is_decoupled)
            for entry in entries
        ]
        try:
            # A copy, which the model may empty or reorder.
            returned = self._model.execute(requests.copy())
            if isinstance(returned, Coroutine):
                if self._is_decoupled:
                    self._execute_in_background(returned, requests)
                    return {}
                returned = self._wait_for(self._holding(returned))
            self._check(returned, len(requests))
        except SystemExit:
            raise
        except BaseException as error:
            if not may_split:
                self._fail(requests, error)
                return {}
            Logger.log_warn(f"a batch failed, so its requests run one by one: {report(error)}")
            senders = [each.get_response_sender() for each in requests]
            return {"unanswered": [sender._job for sender in senders if sender._claim()]}
        return self._collect(requests, returned or [None] * len(requests), payload)

    def _check(self, returned: Any, count: int) -> None:
        if returned is None:
            return
        if self._is_decoupled:
            raise TritonModelException("the execute of a decoupled model must return None")
        if not isinstance(returned, (list, tuple)):
            raise TritonModelException(f"execute must return a list, not {type(returned).__name__}")
        if len(returned) != count:
            raise TritonModelException(
                f"execute returned {len(returned)} responses for {count} requests"
            )

    def _collect(
        self, requests: list[InferenceRequest], returned: Any, payload: list[Any]
    ) -> Report:
        responses, rescheduled = [], []
        for each, answer in zip(requests, returned):
            sender = each.get_response_sender()
            if each._release_flags == TRITONSERVER_REQUEST_RELEASE_RESCHEDULE:
                if answer is not None:
                    answer = response.failure("execute must return None for a rescheduled request")
                elif not sender._is_finished:
                    sender._is_rescheduled = True
                    rescheduled.append(sender._job)
            if answer is None:
                continue
            if not isinstance(answer, InferenceResponse):
                found = type(answer).__name__
                answer = response.failure(f"execute returned {found} for an InferenceResponse")
            if sender._claim():
                responses.append((sender._job, response.describe(answer, sender._wanted, payload)))
            else:
                Logger.log_error("execute returned a response to a request that already had one")
        return {"responses": responses, "rescheduled": rescheduled}

    def _fail(self, requests: list[InferenceRequest], error: BaseException) -> None:
        Logger.log_error(f"execute failed: {report(error)}")
        for each in requests:
            each.get_response_sender()._fail(
                f"Failed to process the request(s) for model '{self._identity[0]}', "
                f"message: {summary(error)}"
            )

    def _execute_in_background(
        self, work: Awaitable[Any], requests: list[InferenceRequest]
    ) -> None:
        async def run() -> None:
            try:
                await work
            except BaseException as error:
                self._fail(requests, error)

        task = self._submit(run())
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    def _call(self, method: Callable[..., Any], *arguments: object) -> Any:
        returned = method(*arguments)
        return self._wait_for(returned) if isinstance(returned, Coroutine) else returned

    async def _holding(self, work: Awaitable[Any]) -> Any:
        self._holders.add(threading.get_ident())
        try:
            return await work
        finally:
            self._holders.discard(threading.get_ident())

    def _wait_for(self, work: Awaitable[Any]) -> Any:
        async def run() -> tuple[Any, BaseException | None]:
            try:
                return await work, None
            # Left to the loop, SystemExit would stop it with this thread still waiting.
            except BaseException as error:
                return None, error

        returned, error = self._submit(run()).result()
        if error is not None:
            raise error
        return returned

    def _submit(self, coroutine: Any) -> Future[Any]:
        import asyncio

        with self._loop_lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)
