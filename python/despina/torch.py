"""PyTorch's CTC loss, computed by Despina: `ctc_loss` and `CTCLoss` take the same arguments.

>>> from despina.torch import CTCLoss
>>> CTCLoss()(logits.log_softmax(2), targets, input_lengths, target_lengths).backward()
"""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from . import _native
from ._errors import InvalidArgument

__all__ = ["CTCLoss", "InvalidBatch", "ctc_loss"]

_MAX_THREADS = 256


class InvalidBatch(InvalidArgument, RuntimeError):
    """A wrong argument. It is a `RuntimeError` too, because that is what PyTorch raises."""


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """As `torch.nn.functional.ctc_loss`, which it calls if `log_probs` is not on the CPU."""
    if not log_probs.is_cpu:
        return torch.nn.functional.ctc_loss(
            log_probs, targets, input_lengths, target_lengths, blank, reduction, zero_infinity
        )
    if reduction not in ("none", "mean", "sum"):
        raise InvalidBatch(f"the reduction must be 'none', 'mean' or 'sum', not {reduction!r}")
    wide = torch.promote_types(log_probs.dtype, torch.float32)
    if torch.is_autocast_enabled("cpu"):
        log_probs = log_probs.to(wide)
    if targets.dtype != torch.int32:
        targets = targets.long()

    # A batch-first model's output arrives transposed, and is read where it lies.
    batch_first = log_probs.dim() == 3 and log_probs.stride(1) > log_probs.stride(0)
    labels = _integers("target_lengths", target_lengths)
    batch = _native.CtcLoss(
        _integers("input_lengths", input_lengths),
        labels,
        blank=blank,
        zero_infinity=bool(zero_infinity),
        batch_first=batch_first,
        threads=min(torch.get_num_threads(), _MAX_THREADS),
    )
    stored = log_probs.transpose(0, 1) if batch_first else log_probs
    losses = _Losses.apply(stored.contiguous(), targets.cpu(), batch)
    if reduction == "mean":
        return (
            (losses / torch.tensor(labels, dtype=wide, device="cpu").clamp(min=1))
            .mean()
            .to(losses.dtype)
        )
    return losses.sum() if reduction == "sum" else losses


class CTCLoss(torch.nn.CTCLoss):
    """As `torch.nn.CTCLoss`."""

    def forward(
        self,
        log_probs: Tensor,
        targets: Tensor,
        input_lengths: Tensor | Sequence[int],
        target_lengths: Tensor | Sequence[int],
    ) -> Tensor:
        batch = (log_probs, targets, input_lengths, target_lengths)
        return ctc_loss(*batch, self.blank, self.reduction, self.zero_infinity)


class _Losses(torch.autograd.Function):
    """Each sample's loss. It keeps only its inputs for the backward pass."""

    @staticmethod
    def forward(log_probs: Tensor, targets: Tensor, batch: _native.CtcLoss) -> Tensor:
        try:
            return _tensor(batch.losses(_array(log_probs), _array(targets)))
        except InvalidArgument as error:
            raise InvalidBatch(*error.args) from None

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        log_probs, targets, context.batch = inputs
        context.save_for_backward(log_probs, targets)

    @staticmethod
    def backward(context: Any, weights: Tensor) -> tuple[Tensor, None, None]:
        return _Gradient.apply(*context.saved_tensors, weights, context.batch), None, None


class _Gradient(torch.autograd.Function):
    """A function of its own, so that `torch.func` unwraps its inputs. It has no derivative."""

    @staticmethod
    def forward(
        log_probs: Tensor, targets: Tensor, weights: Tensor, batch: _native.CtcLoss
    ) -> Tensor:
        return _tensor(batch.gradient(_array(log_probs), _array(targets), _array(weights)))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(context: Any, _: Tensor) -> None:
        raise NotImplementedError("the second derivative of the CTC loss is not supported")


def _integers(name: str, lengths: Tensor | Sequence[int]) -> list[int]:
    tensor = torch.as_tensor(lengths, device="cpu")
    if tensor.is_floating_point() and tensor.numel():
        raise InvalidBatch(f"{name} must hold integers, not {tensor.dtype}")
    return list(tensor.flatten().tolist())


def _array(tensor: Tensor) -> NDArray[Any]:
    """Shares the tensor's memory."""
    if tensor.dtype == torch.bfloat16:
        return np.asarray(_array(tensor.detach().view(torch.int16)).view(ml_dtypes.bfloat16))
    return np.asarray(tensor.numpy(force=True))


def _tensor(array: NDArray[Any]) -> Tensor:
    """Shares the array's memory."""
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
