"""Requests: those that a model is given, and those that it makes of other models."""

from __future__ import annotations

import enum
import json
import operator
from typing import TYPE_CHECKING, Any, Iterable

from . import calls, tensor
from .errors import TritonModelException, as_text, expect
from .response import checked_parameters
from .sender import InferenceResponseSender
from .tensor import Tensor

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Future

    from .channel import Channel
    from .response import Parameters

TRITONSERVER_REQUEST_FLAG_SEQUENCE_START = 1
TRITONSERVER_REQUEST_FLAG_SEQUENCE_END = 2
TRITONSERVER_REQUEST_RELEASE_ALL = 1
TRITONSERVER_REQUEST_RELEASE_RESCHEDULE = 2


class MemoryType(enum.IntEnum):
    TRITONSERVER_MEMORY_GPU = 0
    TRITONSERVER_MEMORY_CPU = 1


TRITONSERVER_MEMORY_GPU = MemoryType.TRITONSERVER_MEMORY_GPU
TRITONSERVER_MEMORY_CPU = MemoryType.TRITONSERVER_MEMORY_CPU


class PreferredMemory:
    """Where a caller would like its outputs. They are on the CPU whatever it says."""

    def __init__(self, preferred_memory_type: MemoryType, preferred_device_id: int = 0) -> None:
        self.memory_type = MemoryType(preferred_memory_type)
        self.device_id = preferred_device_id


class InferenceTrace:
    """Given to a call, this puts the call in the trace of the request that it came from."""

    def __init__(self, job: int | None = None, context: str | None = None) -> None:
        self._job, self._context = job, context

    def get_context(self) -> str | None:
        """OpenTelemetry's propagation headers as a JSON object, if the request is so traced."""
        return self._context


class InferenceRequest:
    _sender: InferenceResponseSender | None = None
    _release_flags = TRITONSERVER_REQUEST_RELEASE_ALL

    def __init__(
        self,
        request_id: str = "",
        correlation_id: int | str = 0,
        inputs: Iterable[Tensor] | None = None,
        requested_output_names: Iterable[str] | None = None,
        model_name: str | None = None,
        model_version: int = -1,
        flags: int = 0,
        timeout: int = 0,
        preferred_memory: PreferredMemory | None = None,
        trace: InferenceTrace | None = None,
        parameters: Parameters | None = None,
    ) -> None:
        """`timeout` is in microseconds, and applies as a client's does."""
        if inputs is None or requested_output_names is None or model_name is None:
            raise TypeError("a request needs model_name, inputs and requested_output_names")
        if isinstance(requested_output_names, (str, bytes)):
            raise TypeError("requested_output_names must be a list of names")
        if not isinstance(correlation_id, str):
            correlation_id = _unsigned(correlation_id, "correlation_id")
        self._id = as_text(request_id, "request_id")
        self._correlation_id = correlation_id
        self._inputs = tensor.tensor_list(inputs, "inputs")
        self._outputs = [as_text(name, "an output's name") for name in requested_output_names]
        self._model = as_text(model_name, "model_name"), operator.index(model_version)
        self._flags = _unsigned(flags, "flags")
        self._timeout = _unsigned(timeout, "timeout")
        parent = InferenceTrace() if trace is None else expect(trace, InferenceTrace, "trace")
        self._trace = parent._job, parent._context
        self._parameters = {} if parameters is None else checked_parameters(parameters)

    def inputs(self) -> list[Tensor]:
        return list(self._inputs)

    def requested_output_names(self) -> set[str]:
        return set(self._outputs)

    def request_id(self) -> str:
        return self._id

    def correlation_id(self) -> int | str:
        """The sequence's id, or 0."""
        return self._correlation_id

    def flags(self) -> int:
        return self._flags

    def set_flags(self, flags: int) -> None:
        self._flags = _unsigned(flags, "flags")

    def timeout(self) -> int:
        return self._timeout

    def parameters(self) -> str:
        """A JSON object."""
        # A request from a client has Triton's compact form, and a model's own has Python's.
        if self._sender:
            return json.dumps(self._parameters, ensure_ascii=False, separators=(",", ":"))
        return json.dumps(self._parameters)

    def trace(self) -> InferenceTrace:
        return InferenceTrace(*self._trace)

    def set_release_flags(self, flags: int) -> None:
        """With `TRITONSERVER_REQUEST_RELEASE_RESCHEDULE`, the request is in a later batch too."""
        if flags not in (TRITONSERVER_REQUEST_RELEASE_ALL, TRITONSERVER_REQUEST_RELEASE_RESCHEDULE):
            raise TritonModelException(f"{flags!r} is not a release flag")
        self._release_flags = flags

    def get_response_sender(self) -> InferenceResponseSender:
        if self._sender is None:
            raise TritonModelException("only a request that was given to execute has a sender")
        return self._sender

    def is_cancelled(self) -> bool:
        return self._sender is not None and self._sender.is_cancelled()

    def exec(self, decoupled: bool = False) -> Any:
        """Runs the request. Gives a response, or with `decoupled` an iterator of responses."""
        return self._start(decoupled).result()

    def async_exec(self, decoupled: bool = False) -> asyncio.Future[Any]:
        """Starts the request at once. Awaiting the result gives what `exec` does."""
        import asyncio

        loop = asyncio.get_running_loop()
        return asyncio.wrap_future(self._start(decoupled), loop=loop)

    def _start(self, decoupled: bool) -> Future[Any]:
        payload: list[Any] = []
        name, version = self._model
        fields = self._id, self._correlation_id, self._flags, self._timeout, self._parameters
        request = {
            "model": name,
            "version": calls.as_version(version),
            "parent": self._trace[0],
            "request": (*fields, self._outputs, tensor.describe(self._inputs, payload)),
        }
        return calls.start(request, payload, bool(decoupled))


def get_input_tensor_by_name(inference_request: InferenceRequest, name: str) -> Tensor | None:
    return tensor.find(inference_request.inputs(), name)


def _unsigned(value: int, what: str) -> int:
    number = operator.index(value)
    if not 0 <= number < 2**64:
        raise TritonModelException(f"{what} must be an unsigned integer of 64 bits, not {number}")
    return number


def receive(
    entry: list[Any], channel: Channel, model: tuple[str, int], is_decoupled: bool
) -> InferenceRequest:
    """A request of a batch, which the server has checked."""
    job, context, fields = entry
    new = InferenceRequest.__new__(InferenceRequest)
    new._id, new._correlation_id, new._flags, new._timeout, new._parameters = fields[:5]
    new._outputs, new._inputs = fields[5], tensor.receive(fields[6], channel)
    new._model, new._trace = model, (job, context)
    new._sender = InferenceResponseSender(job, new._outputs, is_decoupled)
    return new
