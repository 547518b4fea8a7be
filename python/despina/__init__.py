"""Runs ONNX models on the CPU, with ONNX Runtime's interface.

>>> import despina as ort
>>> session = ort.InferenceSession("examples/models/colors/1/model.onnx")
>>> (probabilities,) = session.run(None, {"rgb": [[250, 160, 10]]})
"""

from . import capi
from ._binding import IOBinding, OrtValue
from ._dump import Dump, DumpRecord, read_dump
from ._environment import (
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from ._errors import (
    Corrupted,
    Error,
    Fail,
    InvalidArgument,
    InvalidGraph,
    NoSuchFile,
    OutOfMemory,
    Unsupported,
)
from ._metadata import ModelMetadata, NodeArg
from ._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._session import InferenceSession

__version__ = get_version_string()

__all__ = [
    "Corrupted",
    "Dump",
    "DumpRecord",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "OrtValue",
    "OutOfMemory",
    "RunOptions",
    "SessionOptions",
    "Unsupported",
    "capi",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "read_dump",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
