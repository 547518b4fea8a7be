"""The factor by which the loss was multiplied, which is divided out of each gradient's norm."""

from typing import Any

from .._errors import InvalidArgument

# What stands in for a `loss_scale` of `None`.
default: Any = None


def set_loss_scale(loss_scale: object) -> None:
    """Gives the loss scale to every check in the process that has none of its own.

    It is PyTorch's `GradScaler`, a `LossScaler` of MindSpore, a tensor of one element, a number,
    or `None` for no scale. Scalers and tensors are read again at each step.
    """
    global default
    current_scale(loss_scale)
    default = loss_scale


def current_scale(source: Any) -> float | None:
    """The factor, or `None` if the loss is not scaled."""
    if source is None:
        return None
    if hasattr(source, "get_scale"):
        return float(source.get_scale()) if source.is_enabled() else None
    if hasattr(source, "scale_value"):
        return float(source.scale_value)
    try:
        scale = float(source)
    except (TypeError, ValueError, RuntimeError):
        raise InvalidArgument(
            f"a loss scale must be a scaler, a number or a tensor of one element, not {source!r}"
        ) from None
    return None if scale == 1 else scale
