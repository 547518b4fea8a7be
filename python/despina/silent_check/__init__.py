"""Checks gradients for silent data corruption, in MindSpore and in PyTorch.

`NPU_ASD_ENABLE` turns the checks on. The submodules `mindspore` and `torch` have ready-made
wrappers; this one imports neither framework.
"""

from typing import TypeVar

from ._alarm import Alarm, SilentDataCorruption
from ._base import ASDBase
from ._loss_scale import set_loss_scale

__all__ = ["ASDBase", "Alarm", "SilentDataCorruption", "protect", "set_loss_scale"]

_Model = TypeVar("_Model")


def protect(model: _Model, loss_scale: object = None) -> _Model:
    """Checks the gradients of a PyTorch model's weight matrices, and of its norms' inputs.

    It adds hooks to `model`, and returns it. `loss_scale` is as for `set_loss_scale`.
    """
    from ._torch_protection import Protection

    Protection(model, loss_scale)
    return model
