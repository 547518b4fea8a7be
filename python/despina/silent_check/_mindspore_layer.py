"""What makes an `ASDBase` a MindSpore cell. All that a pass runs can be compiled to a graph."""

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
_TINY = float(np.finfo(np.float32).tiny)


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
        scaling = ops.stack([_number(scale), Tensor(1.0 if has_scaler else 0.0, ms.float32)])
        return self.tap(x, pre_val, min_val, max_val, cnt, scaling)


def _number(tensor: Tensor) -> Tensor:
    return tensor.astype(ms.float32).reshape(())


class _Host:
    """The part of a check that leaves the graph."""

    def __init__(self, judge: Judge, site: str) -> None:
        self.judge, self.site = judge, site

    def check(self, norm: Any, history: Any, step: Any, scaling: Any) -> NDArray[np.float32]:
        (peak, relative), (scale, has_scaler) = norm.tolist(), scaling.tolist()
        scale = scale if has_scaler or scale != 1 else None
        rank = get_rank() if GlobalComm.INITED else None
        old = tuple(history.tolist())
        new, alarm = self.judge.check(self.site, peak * relative, scale, old, int(step), rank)
        if alarm is not None:
            raise SilentDataCorruption(alarm)
        return np.array(new, np.float32)


class _Tap(nn.Cell):
    """The identity, whose derivative is checked."""

    def __init__(self, host: _Host) -> None:
        super().__init__()
        self.host = host

        def check(norm: Any, history: Any, step: Any, scaling: Any) -> NDArray[np.float32]:
            return host.check(norm, history, step, scaling)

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
            # In two factors, since the square of a finite fault must not pass for an overflow.
            wide = gradient.astype(ms.float32).reshape((-1,))
            peak = ops.maximum(ops.amax(ops.abs(wide)), _TINY)
            norm = ops.stack([peak, ops.sqrt(ops.square(wide / peak).sum())])
            old = ops.stack([_number(pre_val), _number(min_val), _number(max_val)])
            new = self.check(norm, old, cnt, scaling)
            stored = (
                ops.assign(pre_val, new[0]),
                ops.assign(min_val, new[1]),
                ops.assign(max_val, new[2]),
            )
            # No gradient goes on before it has passed.
            gradient = ops.depend(gradient, stored)
        zero = ops.zeros_like(pre_val)
        return gradient, zero, zero, zero, ops.zeros_like(cnt), ops.zeros_like(scaling)
