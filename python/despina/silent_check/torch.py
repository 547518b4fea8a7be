"""PyTorch's norms, with a check of their inputs' gradients."""

from typing import Any

import torch
from torch import Tensor

from ._base import ASDBase

__all__ = ["LayerNormASD", "RmsNormASD"]


class _CheckedNorm(ASDBase):
    def __init__(self, cls: type, /, *args: Any, **kwargs: Any) -> None:
        super().__init__(cls, *args, **kwargs)
        self.pre_val, self.min_val, self.max_val, self.cnt = self.generate_params()

    def __call__(self, x: Tensor) -> Tensor:
        # A pass without gradients must not use the warm-up up.
        if self.enable_check and torch.is_grad_enabled():
            x = self.check_op(x, self.pre_val, self.min_val, self.max_val, self.cnt, None)
            self.cnt += 1
        return self.op(x)


class LayerNormASD(_CheckedNorm):
    """As `torch.nn.LayerNorm`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(torch.nn.LayerNorm, *args, **kwargs)


class RmsNormASD(_CheckedNorm):
    """As `torch.nn.RMSNorm`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(torch.nn.RMSNorm, *args, **kwargs)
