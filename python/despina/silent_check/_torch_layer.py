"""What makes an `ASDBase` a PyTorch module."""

from typing import Any

import torch
from torch import Tensor

from .._errors import InvalidArgument
from ._judge import Judge
from ._torch_gradient import check_gradient, on_gradient
from ._torch_ranks import current_ranks

FORWARD = "forward"


class Layer(torch.nn.Module):
    """Its state is in no buffer, which `half()` would round and DDP would copy from rank 0."""

    def __init__(self) -> None:
        super().__init__()
        self._check_state: dict[str, Tensor] = {}

    def _make_check(self, judge: Judge, site: str) -> "CheckOp":
        return CheckOp(judge, site)

    def _make_state(self, names: dict[str, str], site: str) -> list[Tensor]:
        earlier = len(self._check_state) // len(names)
        state = []
        for field in names:
            dtype = torch.int32 if field == "cnt" else torch.float32
            state.append(torch.zeros((), dtype=dtype, device="cpu"))
            state[-1].asd_site = site
            # A key leaves the serial number out, since it depends on what else was built.
            self._check_state[f"{field}_{earlier}" if earlier else field] = state[-1]
        return state

    def __setattr__(self, name: str, value: Any) -> None:
        # So that `self.cnt = self.cnt + 1` changes the tensor that checkpoints save.
        old = vars(self).get(name)
        if hasattr(old, "asd_site") and torch.is_tensor(value) and not hasattr(value, "asd_site"):
            vars(self)[name].copy_(value)
        else:
            super().__setattr__(name, value)

    def _save_to_state_dict(self, saved: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(saved, prefix, keep_vars)
        saved.update({prefix + key: tensor for key, tensor in self._check_state.items()})

    def _load_from_state_dict(self, saved: dict[str, Any], prefix: str, *rest: Any) -> None:
        for key, tensor in self._check_state.items():
            if prefix + key in saved:
                tensor.copy_(saved.pop(prefix + key))
        super()._load_from_state_dict(saved, prefix, *rest)


class CheckOp:
    def __init__(self, judge: Judge, site: str) -> None:
        self._judge, self._site = judge, site

    @torch.compiler.disable
    def __call__(
        self,
        x: Tensor,
        pre_val: Tensor,
        min_val: Tensor,
        max_val: Tensor,
        cnt: Tensor,
        loss_scale: object = None,
    ) -> Tensor:
        for name, tensor in (
            ("x", x),
            ("pre_val", pre_val),
            ("min_val", min_val),
            ("max_val", max_val),
            ("cnt", cnt),
        ):
            if not torch.is_tensor(tensor):
                raise InvalidArgument(f"{name} must be a tensor, not {type(tensor).__name__}")
        if not self._judge.enabled:
            return x
        site = getattr(pre_val, "asd_site", self._site)
        ranks = current_ranks()

        def check(gradient: Tensor) -> None:
            old = pre_val.item(), min_val.item(), max_val.item()
            new = check_gradient(self._judge, site, gradient, loss_scale, old, int(cnt), ranks)
            for tensor, value in zip((pre_val, min_val, max_val), new, strict=True):
                tensor.fill_(value)

        return on_gradient(x, check)
