"""The hooks that `protect` adds to a PyTorch model."""

import re
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.parallel import DistributedDataParallel
from torch.utils.hooks import unserializable_hook

from .._errors import InvalidArgument
from ._judge import History, Judge
from ._loss_scale import current_scale
from ._torch_gradient import check_gradient, on_gradient
from ._torch_ranks import Ranks, current_ranks

# By name, since many models define norms of their own.
_NORM = re.compile(r"Norm(\dd)?$")
_KEY = "silent_check."
_UNSEEN = (0.0, 0.0, 0.0), 0


class Protection:
    """It lives in the model, and is copied and pickled with it."""

    def __init__(self, model: Any, loss_scale: object) -> None:
        if not isinstance(model, Module):
            raise InvalidArgument(f"model must be a torch.nn.Module, not {type(model).__name__}")
        if isinstance(model, DistributedDataParallel):
            model = model.module
        if hasattr(model, "_silent_check"):
            raise InvalidArgument("the model is protected already")
        current_scale(loss_scale)
        self._judge, self._loss_scale = Judge(), loss_scale
        # The history of each site, and the number of its gradients so far.
        self._sites: dict[str, tuple[History, int]] = {}
        self._hooked: dict[str, Tensor] = {}
        self._ranks: Ranks | None = None
        model._silent_check = self
        # Even with checking off, a checkpoint that was saved with it on must load.
        model._register_load_state_dict_pre_hook(self._load)
        if not self._judge.enabled:
            return
        model._register_state_dict_hook(self._save)
        model.register_forward_pre_hook(self._before_model)
        for name, module in model.named_modules():
            if any(_NORM.search(base.__name__) for base in type(module).__mro__):
                site = f"{name}.input".lstrip(".")
                self._sites[site] = _UNSEEN
                module.register_forward_pre_hook(partial(self._before_norm, site), with_kwargs=True)
        self._hook_weights(model)

    def __getstate__(self) -> dict[str, Any]:
        # A copy of a tensor has no hooks, so the model's copy adds them at its first call.
        return vars(self) | {"_hooked": {}, "_ranks": None}

    @torch.compiler.disable
    def _before_model(self, model: Module, _: Any) -> None:
        if torch.is_grad_enabled():
            self._ranks = current_ranks()
            self._hook_weights(model)

    def _hook_weights(self, model: Module) -> None:
        """Called for every pass, since weights may be unfrozen, replaced or made lazily."""
        for name, weight in model.named_parameters():
            if self._hooked.get(name) is weight or torch.nn.parameter.is_lazy(weight):
                continue
            # A bias's gradient can be constant but for rounding, and then any change is a jump.
            if weight.requires_grad and weight.dim() >= 2:
                self._hooked[name] = weight
                self._sites.setdefault(name, _UNSEEN)
                weight.register_hook(unserializable_hook(partial(self._check_weight, name)))

    @torch.compiler.disable
    def _before_norm(
        self, site: str, _: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        check = partial(self._check, site, current_ranks())
        if args and torch.is_tensor(args[0]):
            return (on_gradient(args[0], check), *args[1:]), kwargs
        first = next((name for name, value in kwargs.items() if torch.is_tensor(value)), None)
        return args, kwargs if first is None else kwargs | {
            first: on_gradient(kwargs[first], check)
        }

    def _check_weight(self, site: str, gradient: Tensor | None) -> None:
        if gradient is not None:
            self._check(site, self._ranks, gradient)

    def _check(self, site: str, ranks: Ranks | None, gradient: Tensor) -> None:
        old, step = self._sites[site]
        self._sites[site] = old, step + 1
        new = check_gradient(self._judge, site, gradient, self._loss_scale, old, step, ranks)
        self._sites[site] = new, step + 1

    def _save(self, _: Module, saved: dict[str, Any], prefix: str, __: Any) -> None:
        for site, (history, step) in self._sites.items():
            state = torch.tensor([*history, step], dtype=torch.float64, device="cpu")
            saved[f"{prefix}{_KEY}{site}.state"] = state

    def _load(self, saved: dict[str, Any], prefix: str, *_: Any) -> None:
        # A checkpoint without a site's state has other weights, whose history starts afresh.
        self._sites = dict.fromkeys(self._sites, _UNSEEN)
        for key in [key for key in saved if key.startswith(prefix + _KEY)]:
            state = saved.pop(key)
            if state.shape != (4,):
                raise InvalidArgument(f"{key} must have the shape [4], not {list(state.shape)}")
            previous, least, greatest, step = state.tolist()
            site = key.removeprefix(prefix + _KEY).removesuffix(".state")
            self._sites[site] = (previous, least, greatest), int(step)
