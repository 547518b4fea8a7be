"""Options for sessions and runs."""

from dataclasses import dataclass, field
from enum import IntEnum

from . import _native
from ._errors import Fail, InvalidArgument, Unsupported


class GraphOptimizationLevel(IntEnum):
    """`ORT_DISABLE_ALL` turns fusion off. The other levels all leave it on."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """In either mode Despina runs one step at a time, on all the session's threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """Despina has one order of execution, whichever is chosen."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise Fail(f"there is no configuration entry {key!r}")
    return entries[key]


# Slots make a misspelt option an error, as it is in ONNX Runtime.
@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """How to load a model. Most fields tune ONNX Runtime's internals, and have no effect here."""

    intra_op_num_threads: int = 0
    """Threads for one run. Zero means DESPINA_THREADS, or else every usable CPU."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _axis_sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes every input axis that the model calls `name`."""
        if size < 0:
            raise InvalidArgument(f"axis {name!r} cannot have the size {size}")
        self._axis_sizes[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Stores an entry. None has an effect."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """The value that was stored under `key`."""
        return _entry(self._entries, key)

    def register_custom_ops_library(self, path: str) -> None:
        """Refuses: such a library is built against ONNX Runtime."""
        raise Unsupported(f"Despina cannot load ONNX Runtime's custom operators from {path!r}")


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    """Options for any number of runs. Only `terminate` has an effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _terminate: _native.Flag = field(default_factory=_native.Flag, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """While true, runs with these options raise `Fail` before their next step."""
        return self._terminate.get()

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate.set(bool(value))

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Stores an entry. None has an effect."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """The value that was stored under `key`."""
        return _entry(self._entries, key)
