"""What makes an `ASDBase` a MindSpore cell. All that a pass runs can be compiled to a graph."""

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops
from mindspore.communication import GlobalComm, get_rank
from numpy.typing import NDArray

from . import _loss_scale
from ._alarm import SilentDataCorruption
from ._judge import Judge

FORWARD = "construct"


class Layer(nn.Cell):
    def _make_check(self, judge: Judge, site: str) -> "CheckOp":
        return CheckOp(judge, site)

    def _make_state(self, names: dict[str, str], site: str) -> list[Parameter]:
        self.check_op.tap.host.site = site
        return [
            Parameter(
                Tensor(0, ms.int32 if field == "cnt" else ms.float32), name, requires_grad=False
            )
            for field, name in names.items()
        ]


class CheckOp(nn.Cell):
    def __init__(self, judge: Judge, site: str) -> None:
        super().__init__()
        self.enabled = judge.enabled
        self.tap = _Tap(_Host(judge, site))

    def construct(
        self,
        x: Tensor,
        pre_val: Parameter,
        min_val: Parameter,
        max_val: Parameter,
        cnt: Parameter,
        loss_scale: Any = None,
    ) -> Tensor:
        if not self.enabled:
            return x
        source = _loss_scale.default if loss_scale is None else loss_scale
        has_scaler = hasattr(source, "scale_value")
        scale = source.scale_value if has_scaler else source
        if not isinstance(scale, Tensor):
            scale = Tensor(1.0 if scale is None else scale, ms.float32)
        scale = scale.astype(ms.float32).reshape(())
        scaling = ops.stack([scale, Tensor(1.0 if has_scaler else 0.0, ms.float32)])
        return self.tap(x, pre_val, min_val, max_val, cnt, scaling)


class _Host:
    """The part of a check that leaves the graph."""

    def __init__(self, judge: Judge, site: str) -> None:
        self.judge, self.site = judge, site

    def check(
        self, gradient: NDArray[np.float32], history: Any, step: Any, scaling: Any
    ) -> NDArray[np.float32]:
        # In `float64`, since the square of a finite fault must not pass for an overflow.
        elements = np.ravel(gradient)
        norm = math.sqrt(np.einsum("i,i->", elements, elements, dtype=np.float64))
        scale, has_scaler = scaling.tolist()
        scale = scale if has_scaler or scale != 1 else None
        rank = get_rank() if GlobalComm.INITED else None
        old = tuple(history.tolist())
        new, alarm = self.judge.check(self.site, norm, scale, old, int(step), rank)
        if alarm is not None:
            raise SilentDataCorruption(alarm)
        return np.array(new, np.float32)


class _Tap(nn.Cell):
    """The identity, whose derivative is checked."""

    def __init__(self, host: _Host) -> None:
        super().__init__()
        self.host = host

        def check(gradient: Any, history: Any, step: Any, scaling: Any) -> NDArray[np.float32]:
            return host.check(gradient, history, step, scaling)

        self.check = ops.Custom(check, lambda *_: (3,), lambda *_: ms.float32, func_type="pyfunc")

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        # A custom operator can be neither copied nor pickled.
        return _Tap, (self.host,)

    def construct(
        self,
        x: Tensor,
        pre_val: Parameter,
        min_val: Parameter,
        max_val: Parameter,
        cnt: Parameter,
        scaling: Tensor,
    ) -> Tensor:
        return x

    def bprop(
        self,
        x: Tensor,
        pre_val: Parameter,
        min_val: Parameter,
        max_val: Parameter,
        cnt: Parameter,
        scaling: Tensor,
        out: Tensor,
        gradient: Tensor,
    ) -> tuple[Tensor, ...]:
        if 0 not in gradient.shape:
            old = ops.stack([pre_val, min_val, max_val])
            new = self.check(gradient.astype(ms.float32), old, cnt, scaling)
            stored = (
                ops.assign(pre_val, new[0]),
                ops.assign(min_val, new[1]),
                ops.assign(max_val, new[2]),
            )
            # No gradient goes on before it has passed.
            gradient = ops.depend(gradient, stored)
        zero = ops.zeros_like(pre_val)
        return gradient, zero, zero, zero, ops.zeros_like(cnt), ops.zeros_like(scaling)
