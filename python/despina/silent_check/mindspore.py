"""MindSpore's norms, with a check of their inputs' gradients."""

from typing import Any

import mindspore
from mindspore import Tensor, nn, ops

from ._base import ASDBase

__all__ = ["LayerNormASD", "RmsNormASD"]


class _CheckedNorm(ASDBase):
    def __init__(self, cls: type, /, *args: Any, **kwargs: Any) -> None:
        super().__init__(cls, *args, **kwargs)
        self.pre_val, self.min_val, self.max_val, self.cnt = self.generate_params()

    def checked(self, x: Tensor) -> Tensor:
        if self.enable_check:
            x = self.check_op(x, self.pre_val, self.min_val, self.max_val, self.cnt, None)
            self.cnt += 1
        return x


class LayerNormASD(_CheckedNorm):
    """As `mindspore.ops.LayerNorm`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(ops.LayerNorm, *args, **kwargs)

    def __call__(self, input_x: Tensor, gamma: Tensor, beta: Tensor) -> Any:
        return self.op(self.checked(input_x), gamma, beta)


class RmsNormASD(_CheckedNorm):
    """As `mindspore.ops.RmsNorm`, and on the CPU too."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        is_cpu = mindspore.get_context("device_target") == "CPU"
        super().__init__(RmsNorm if is_cpu else ops.RmsNorm, *args, **kwargs)

    def __call__(self, x: Tensor, gamma: Tensor) -> Any:
        return self.op(self.checked(x), gamma)


class RmsNorm(nn.Cell):
    """Stands in for `ops.RmsNorm`, which has no kernel for the CPU."""

    def __init__(self, epsilon: float = 1e-6) -> None:
        super().__init__()
        self.epsilon = epsilon

    def construct(self, x: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor]:
        wide = x.astype(mindspore.float32)
        axes = tuple(range(x.ndim - gamma.ndim, x.ndim))
        rstd = ops.rsqrt(ops.mean(wide * wide, axes, True) + self.epsilon)
        return (wide * rstd * gamma.astype(mindspore.float32)).astype(x.dtype), rstd
