"""pyACL: AscendCL for Python, on Despina's libascendcl. Not made or endorsed by Huawei.

Handles and addresses are ints. A function returns its outputs and then a code, which is 0 for
success; `get_recent_err_msg()` explains any other. Arguments of the wrong type raise an exception.
"""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from acl import mdl as mdl
from acl import op as op
from acl import rt as rt
from acl import util as util
from acl._binding import (
    INDEX,
    INT,
    INT64,
    PATH,
    POINTER,
    SIZE,
    TEXT,
    UINT,
    VOID,
    Function,
    Out,
    unsupported,
)
from acl._structures import SHAPE

_init = Function("aclInit", config_path=PATH)
_recent_error = Function("aclGetRecentErrMsg", TEXT)
_log = Function("aclAppLogText", VOID, level=UINT, function=TEXT, file=TEXT, line=UINT, text=TEXT)
finalize = Function("aclFinalize")
get_version = Function("aclrtGetVersion", major=Out(INT), minor=Out(INT), patch=Out(INT))
get_soc_name = Function("aclrtGetSocName", TEXT)
data_type_size = Function("aclDataTypeSize", SIZE, data_type=INT)

create_data_buffer = Function("aclCreateDataBuffer", POINTER, data=POINTER, size=SIZE)
destroy_data_buffer = Function("aclDestroyDataBuffer", buffer=POINTER)
update_data_buffer = Function("aclUpdateDataBuffer", buffer=POINTER, data=POINTER, size=SIZE)
get_data_buffer_addr = Function("aclGetDataBufferAddr", POINTER, buffer=POINTER)
get_data_buffer_size = Function("aclGetDataBufferSize", UINT, buffer=POINTER)
get_data_buffer_size_v2 = Function("aclGetDataBufferSizeV2", SIZE, buffer=POINTER)

_create_tensor_desc = Function(
    "aclCreateTensorDesc", POINTER, data_type=INT, rank=INT, dims=SHAPE, format=INT
)
destroy_tensor_desc = Function("aclDestroyTensorDesc", VOID, desc=POINTER)
get_tensor_desc_type = Function("aclGetTensorDescType", desc=POINTER)
get_tensor_desc_format = Function("aclGetTensorDescFormat", desc=POINTER)
get_tensor_desc_size = Function("aclGetTensorDescSize", SIZE, desc=POINTER)
get_tensor_desc_element_count = Function("aclGetTensorDescElementCount", SIZE, desc=POINTER)
get_tensor_desc_num_dims = Function("aclGetTensorDescNumDims", SIZE, desc=POINTER)
get_tensor_desc_dim = Function("aclGetTensorDescDim", INT64, desc=POINTER, index=INDEX)
get_tensor_desc_dim_v2 = Function(
    "aclGetTensorDescDimV2", desc=POINTER, index=INDEX, size=Out(INT64)
)
set_tensor_desc_name = Function("aclSetTensorDescName", VOID, desc=POINTER, name=TEXT)
get_tensor_desc_name = Function("aclGetTensorDescName", TEXT, desc=POINTER)
get_tensor_desc_by_index = Function("aclGetTensorDescByIndex", POINTER, descs=POINTER, index=INDEX)
get_tensor_desc_address = Function("aclGetTensorDescAddress", POINTER, desc=POINTER)
set_tensor_const = unsupported("aclSetTensorConst")
set_tensor_shape_range = unsupported("aclSetTensorShapeRange")


def init(config_path: str | os.PathLike[str] = "", /) -> int:
    """Starts the runtime, once for each process."""
    return int(_init(config_path))


def get_recent_err_msg() -> str | None:
    """Why this thread's last failed call failed, or None if none has."""
    return _recent_error() or None


def app_log(level: int, message: str, /) -> None:
    """Writes a line to standard error, if the level is ASCEND_GLOBAL_LOG_LEVEL (3) or above."""
    caller = sys._getframe(1)
    _log(level, caller.f_code.co_name, caller.f_code.co_filename, caller.f_lineno, message)


def create_tensor_desc(data_type: int, dims: Sequence[int], format: int, /) -> int:
    """A new description, or 0."""
    rank = len(SHAPE.checked(dims, "aclCreateTensorDesc, dims"))
    return int(_create_tensor_desc(data_type, rank, dims, format))


_NO_DVPP = "Despina has no DVPP; decode and resize on the host, with Pillow or OpenCV"
_ABSENT = {
    "media": _NO_DVPP,
    "himpi": _NO_DVPP,
    "blas": "Despina has no aclblas functions; use NumPy",
    "prof": "there is no NPU to profile; try `despina bench --profile`",
}


def __getattr__(name: str) -> NoReturn:
    if name in _ABSENT:
        raise AttributeError(f"acl.{name} is not supported: {_ABSENT[name]}")
    raise AttributeError(f"module 'acl' has no attribute {name!r}")
