"""Catching a gradient in PyTorch's backward pass, and checking it."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import _loss_scale
from ._alarm import SilentDataCorruption
from ._judge import History, Judge
from ._torch_ranks import Ranks, own_rank


def on_gradient(x: Tensor, check: Callable[[Tensor], None]) -> Tensor:
    """A view of `x`. `check` is shown the gradient that comes back through it."""
    return _Tap.apply(x, check) if x.requires_grad and torch.is_grad_enabled() else x


class _Tap(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, check: Callable[[Tensor], None]) -> Tensor:
        context.check = check
        return x.view_as(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        context.check(gradient)
        return gradient, None


def check_gradient(
    judge: Judge,
    site: str,
    gradient: Tensor,
    loss_scale: object,
    history: History,
    step: int,
    ranks: Ranks | None,
) -> History:
    """Gives the new history. An alarm is raised at once, unless other ranks must hear of it."""
    scale = _loss_scale.current_scale(_loss_scale.default if loss_scale is None else loss_scale)
    history, alarm = judge.check(site, _norm(gradient), scale, history, step, own_rank())
    if ranks is not None and judge.stops:
        ranks.report(alarm)
    elif alarm is not None:
        raise SilentDataCorruption(alarm)
    return history


def _norm(gradient: Tensor) -> float:
    """The L2 norm. It is finite if every element is, so no fault passes for an overflow."""
    gradient = gradient.detach()
    if gradient.is_sparse:
        gradient = gradient.coalesce().values()
    wide = torch.promote_types(gradient.dtype, torch.float32)
    norm = float(torch.linalg.vector_norm(gradient, dtype=wide))
    if math.isfinite(norm) or not gradient.isfinite().all():
        return norm
    peak = gradient.abs().max().to(wide)
    relative = float(torch.linalg.vector_norm(gradient.to(wide) / peak))
    return float(min(float(peak) * relative, torch.finfo(torch.float64).max))
