"""Preparing PyTorch models, and its two exporters behind one call."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch

from .store import Feed

Exporter = Literal["torchscript", "dynamo"]
Axes = Mapping[int, str]
BATCH = {0: "batch"}
SEQUENCE = {0: "batch", 1: "sequence"}


class Calling(torch.nn.Module):
    """Gives a model with keywords and structured results the flat signature of `call`."""

    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: Any) -> Any:
        return self.call(*inputs)


def settle_norms(model: Any, exercise: Callable[[Any], object]) -> None:
    """Gives the batch norms of a model with random weights the statistics of real inputs.

    With the default statistics the activations die away, and all inputs give the same answer.
    """
    for module in model.eval().modules():
        if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            module.train().momentum = 1.0
    with torch.no_grad():
        exercise(model)
    model.eval()


def export(
    exporter: Exporter,
    model: Any,
    path: Path,
    example: Feed,
    axes: Sequence[Axes],
    call: Callable[..., Any] | None = None,
) -> None:
    """`axes` has the open axes of each input. `call` stands in for the model's own `forward`."""
    options: dict[str, Any]
    if exporter == "dynamo":
        options = {"dynamic_shapes": (tuple(axes),), "external_data": False, "verbose": False}
    else:
        options = {"dynamic_axes": dict(zip(example, axes, strict=True)), "opset_version": 17}
    with torch.no_grad():
        torch.onnx.export(
            Calling(model, call or model).eval(),
            tuple(map(torch.from_numpy, example.values())),
            path,
            input_names=list(example),
            dynamo=exporter == "dynamo",
            **options,
        )
