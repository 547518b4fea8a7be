"""`ASDBase`, and how one class comes to be a layer of either framework.

A framework finds weights and state only in instances of its own layer class. Which framework it is
shows when a subclass calls `ASDBase.__init__`, and by then the object exists; MindSpore's `Cell`
is native, so no object can become one. The construction is therefore started again, with a class
that derives from both.
"""

import functools
import importlib
import itertools
from typing import Any

from .._errors import InvalidArgument
from ._judge import Judge

# Each has `Layer`, a subclass of the framework's own, and `FORWARD`, the method that a call runs.
_ADAPTERS = {"mindspore": "._mindspore_layer", "torch": "._torch_layer"}
_FIELDS = ("pre_val", "min_val", "max_val", "cnt")

_serials = itertools.count()


class _NotYetALayer(BaseException):
    """Not an `Exception`, so that no subclass's handler takes it for a failure."""


class _Restarting(type):
    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().__call__(*args, **kwargs)
        except _NotYetALayer as request:
            framework = request.args[0]
        return _layer_class(cls, framework)(*args, **kwargs)


class ASDBase(metaclass=_Restarting):
    """The base of an operator whose input's gradient is checked in the backward pass.

    `cls` is the operator's class, from MindSpore or PyTorch, and is given the other arguments.
    The instance is a `Cell` or a `Module` accordingly. Attributes that it lacks come from `op`.

    Attributes:
        op: The operator.
        check_op: `check_op(x, pre_val, min_val, max_val, cnt, loss_scale)` gives `x`, and checks
            the gradient that comes back through it.
        enable_check: Whether `NPU_ASD_ENABLE` was 1, 2 or 3 at construction.
    """

    def __init__(self, cls: type, /, *args: Any, **kwargs: Any) -> None:
        framework = _framework_of(cls)
        if getattr(type(self), "_framework", None) != framework:
            raise _NotYetALayer(framework)
        super().__init__()
        judge = Judge()
        self._op_name = cls.__name__
        self.op = cls(*args, **kwargs)
        self.check_op = self._make_check(judge, f"ASD_{self._op_name}")
        self.enable_check = judge.enabled

    def generate_params(self) -> tuple[Any, Any, Any, Any]:
        """New `pre_val`, `min_val` and `max_val` in `float32`, and `cnt` in `int32`.

        They are scalars that start at zero, are not trained, and are saved with checkpoints.
        """
        serial = next(_serials)
        names = {field: f"ASD_{self._op_name}_{field}_{serial}" for field in _FIELDS}
        pre_val, min_val, max_val, cnt = self._make_state(names, f"ASD_{self._op_name}_{serial}")
        return pre_val, min_val, max_val, cnt

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)  # type: ignore[misc]
        except AttributeError:
            if name != "op" and not name.startswith("_") and hasattr(self, "op"):
                return getattr(self.op, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        # Pickle could not find the derived class by its name.
        state = super().__reduce_ex__(2)[2:]
        return _blank_layer, (type(self).__bases__[0], self._framework), *state


def _framework_of(cls: type) -> str:
    bases = cls.__mro__ if isinstance(cls, type) else ()
    packages = (base.__module__.partition(".")[0] for base in bases)
    framework = next((package for package in packages if package in _ADAPTERS), None)
    if framework is None:
        raise InvalidArgument(
            f"cls must be the class of an operator of MindSpore or PyTorch, not {cls!r}"
        )
    return framework


@functools.cache
def _layer_class(declared: type, framework: str) -> Any:
    adapter = importlib.import_module(_ADAPTERS[framework], __package__)
    members = {name: getattr(declared, name) for name in ("__module__", "__qualname__", "__doc__")}
    members["_framework"] = framework
    call = next((vars(base)["__call__"] for base in declared.__mro__ if _has_own_call(base)), None)
    if call is not None and not hasattr(declared, adapter.FORWARD):
        # The framework's own `__call__` runs hooks and compiles graphs, and then calls this.
        members |= {adapter.FORWARD: call, "__call__": adapter.Layer.__call__}
    return _Restarting(declared.__name__, (declared, adapter.Layer), members)


def _has_own_call(base: type) -> bool:
    return issubclass(base, ASDBase) and "__call__" in vars(base)


def _blank_layer(declared: type, framework: str) -> Any:
    layer_class = _layer_class(declared, framework)
    return layer_class.__new__(layer_class)
