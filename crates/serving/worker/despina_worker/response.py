"""Responses, and their form in a message."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING, Any, Container, Iterable

from . import tensor
from .errors import TritonError, TritonModelException, expect
from .tensor import Tensor

if TYPE_CHECKING:
    from .channel import Channel

    Parameters = dict[str, bool | int | float | str]


class InferenceResponse:
    """Outputs, or an error. With an error, outputs are ignored."""

    def __init__(
        self,
        output_tensors: Iterable[Tensor] = (),
        error: TritonError | None = None,
        parameters: Parameters | None = None,
    ) -> None:
        self._outputs = tensor.tensor_list(output_tensors, "output_tensors")
        self._error = None if error is None else expect(error, TritonError, "error")
        self._parameters = {} if parameters is None else checked_parameters(parameters)

    def output_tensors(self) -> list[Tensor]:
        return list(self._outputs)

    def has_error(self) -> bool:
        return self._error is not None

    def error(self) -> TritonError | None:
        return self._error

    def parameters(self) -> str:
        """A JSON object."""
        return json.dumps(self._parameters)


def get_output_tensor_by_name(inference_response: InferenceResponse, name: str) -> Tensor | None:
    return tensor.find(inference_response.output_tensors(), name)


def checked_parameters(parameters: Parameters) -> Parameters:
    if not isinstance(parameters, dict):
        raise TritonModelException(f"parameters must be a dict, not {type(parameters).__name__}")
    for key, value in parameters.items():
        if not isinstance(key, str):
            raise TritonModelException(f"a parameter's name must be a str, not {key!r}")
        fits = (
            isinstance(value, str)
            or (isinstance(value, int) and -(2**63) <= value < 2**63)
            or (isinstance(value, float) and math.isfinite(value))
        )
        if not fits:
            raise TritonModelException(
                f"parameter {key!r} must be a str, a bool, an int of 64 bits or a finite float, "
                f"not {value!r:.100}"
            )
    return dict(parameters)


def failure(message: str) -> InferenceResponse:
    return InferenceResponse(error=TritonError(message))


def describe(response: InferenceResponse, wanted: Container[str], payload: list[Any]) -> object:
    """The response's entry in a message, with the `wanted` outputs only."""
    error = response._error
    if error is not None:
        return (), {}, (error.code().name, error.message())
    outputs = [output for output in response._outputs if output._name in wanted]
    return tensor.describe(outputs, payload), response._parameters, None


def receive(entry: list[Any], channel: Channel) -> InferenceResponse:
    outputs, parameters, error = entry
    response = InferenceResponse(tensor.receive(outputs, channel))
    response._parameters = parameters
    if error:
        response._error = TritonError(error[1], getattr(TritonError, error[0]))
    return response
