"""Models: acl_mdl.h. Dimensions and gears are dicts with the names of the C structures' fields."""

import ctypes
import os
from typing import Any

from acl._binding import (
    INDEX,
    INT,
    PATH,
    POINTER,
    SIZE,
    TEXT,
    UINT,
    Function,
    InOut,
    Out,
    Type,
    integers,
    unsupported,
)
from acl._callbacks import dump_reg_callback as dump_reg_callback
from acl._callbacks import dump_unreg_callback as dump_unreg_callback
from acl._structures import BATCHES, CONST_DIMS, DIMS, IMAGE_SIZES, MAX_COUNT, RANGES

# Memory that a function of this module lends to C.
_BUFFER = Type(ctypes.c_void_p)

_BYTES = {"model": POINTER, "model_size": SIZE}
_SIZES = {"work_size": Out(SIZE), "weight_size": Out(SIZE)}
_MEMORY = {"work": POINTER, "work_size": SIZE, "weights": POINTER, "weight_size": SIZE}
query_size = Function("aclmdlQuerySize", path=PATH, **_SIZES)
query_size_from_mem = Function("aclmdlQuerySizeFromMem", **_BYTES, **_SIZES)
load_from_file = Function("aclmdlLoadFromFile", path=PATH, model_id=Out(UINT))
load_from_mem = Function("aclmdlLoadFromMem", **_BYTES, model_id=Out(UINT))
load_from_file_with_mem = Function(
    "aclmdlLoadFromFileWithMem", path=PATH, model_id=Out(UINT), **_MEMORY
)
load_from_mem_with_mem = Function(
    "aclmdlLoadFromMemWithMem", **_BYTES, model_id=Out(UINT), **_MEMORY
)
unload = Function("aclmdlUnload", model_id=UINT)

init_dump = Function("aclmdlInitDump")
set_dump = Function("aclmdlSetDump", path=PATH)
finalize_dump = Function("aclmdlFinalizeDump")

create_config_handle = Function("aclmdlCreateConfigHandle", POINTER)
destroy_config_handle = Function("aclmdlDestroyConfigHandle", config=POINTER)
_set_config_opt = Function("aclmdlSetConfigOpt", config=POINTER, attr=INT, value=_BUFFER, size=SIZE)
load_with_config = Function("aclmdlLoadWithConfig", config=POINTER, model_id=Out(UINT))

_RUN = {"model_id": UINT, "inputs": POINTER, "outputs": POINTER}
execute = Function("aclmdlExecute", **_RUN)
execute_async = Function("aclmdlExecuteAsync", **_RUN, stream=POINTER)

create_dataset = Function("aclmdlCreateDataset", POINTER)
destroy_dataset = Function("aclmdlDestroyDataset", dataset=POINTER)
add_dataset_buffer = Function("aclmdlAddDatasetBuffer", dataset=InOut(POINTER), buffer=POINTER)
get_dataset_num_buffers = Function("aclmdlGetDatasetNumBuffers", SIZE, dataset=POINTER)
get_dataset_buffer = Function("aclmdlGetDatasetBuffer", POINTER, dataset=POINTER, index=INDEX)
set_dataset_tensor_desc = Function(
    "aclmdlSetDatasetTensorDesc", dataset=InOut(POINTER), tensor_desc=POINTER, index=INDEX
)
get_dataset_tensor_desc = Function(
    "aclmdlGetDatasetTensorDesc", POINTER, dataset=POINTER, index=INDEX
)

create_desc = Function("aclmdlCreateDesc", POINTER)
destroy_desc = Function("aclmdlDestroyDesc", desc=POINTER)
get_desc = Function("aclmdlGetDesc", desc=POINTER, model_id=UINT)
get_desc_from_file = Function("aclmdlGetDescFromFile", desc=POINTER, path=PATH)
get_desc_from_mem = Function("aclmdlGetDescFromMem", desc=POINTER, **_BYTES)
get_num_inputs = Function("aclmdlGetNumInputs", SIZE, desc=POINTER)
get_num_outputs = Function("aclmdlGetNumOutputs", SIZE, desc=POINTER)

_NAMED = {"desc": POINTER, "name": TEXT}
_NTH = {"desc": POINTER, "index": INDEX}
get_input_index_by_name = Function("aclmdlGetInputIndexByName", **_NAMED, index=Out(SIZE))
get_output_index_by_name = Function("aclmdlGetOutputIndexByName", **_NAMED, index=Out(SIZE))
get_input_size_by_index = Function("aclmdlGetInputSizeByIndex", SIZE, **_NTH)
get_output_size_by_index = Function("aclmdlGetOutputSizeByIndex", SIZE, **_NTH)
get_input_name_by_index = Function("aclmdlGetInputNameByIndex", TEXT, **_NTH)
get_output_name_by_index = Function("aclmdlGetOutputNameByIndex", TEXT, **_NTH)
get_input_data_type = Function("aclmdlGetInputDataType", **_NTH)
get_output_data_type = Function("aclmdlGetOutputDataType", **_NTH)
get_input_format = Function("aclmdlGetInputFormat", **_NTH)
get_output_format = Function("aclmdlGetOutputFormat", **_NTH)
get_input_dims = Function("aclmdlGetInputDims", **_NTH, dims=Out(DIMS))
get_input_dims_v2 = Function("aclmdlGetInputDimsV2", **_NTH, dims=Out(DIMS))
get_output_dims = Function("aclmdlGetOutputDims", **_NTH, dims=Out(DIMS))
get_cur_output_dims = Function("aclmdlGetCurOutputDims", **_NTH, dims=Out(DIMS))
get_input_dims_range = Function("aclmdlGetInputDimsRange", **_NTH, ranges=Out(RANGES))

get_dynamic_batch = Function("aclmdlGetDynamicBatch", desc=POINTER, batches=Out(BATCHES))
get_dynamic_hw = Function("aclmdlGetDynamicHW", **_NTH, sizes=Out(IMAGE_SIZES))
get_input_dynamic_gear_count = Function("aclmdlGetInputDynamicGearCount", **_NTH, count=Out(SIZE))
_get_gears = Function("aclmdlGetInputDynamicDims", **_NTH, gears=_BUFFER, gear_count=SIZE)
_GEAR = {"model_id": UINT, "dataset": POINTER, "index": INDEX}
set_dynamic_batch_size = Function("aclmdlSetDynamicBatchSize", **_GEAR, batch_size=SIZE)
set_dynamic_hw_size = Function("aclmdlSetDynamicHWSize", **_GEAR, height=SIZE, width=SIZE)
set_input_dynamic_dims = Function("aclmdlSetInputDynamicDims", **_GEAR, dims=CONST_DIMS)

_get_op_desc = Function(
    "aclmdlCreateAndGetOpDesc",
    device=UINT,
    stream_id=UINT,
    task_id=UINT,
    name=_BUFFER,
    name_length=SIZE,
    inputs=Out(POINTER),
    input_count=Out(SIZE),
    outputs=Out(POINTER),
    output_count=Out(SIZE),
)

create_aipp = unsupported("aclmdlCreateAIPP", POINTER)
destroy_aipp = unsupported("aclmdlDestroyAIPP")
set_input_aipp = unsupported("aclmdlSetInputAIPP")
set_aipp_by_input_index = unsupported("aclmdlSetAIPPByInputIndex")
set_aipp_input_format = unsupported("aclmdlSetAIPPInputFormat")
set_aipp_csc_params = unsupported("aclmdlSetAIPPCscParams")
set_aipp_rbuv_swap_switch = unsupported("aclmdlSetAIPPRbuvSwapSwitch")
set_aipp_ax_swap_switch = unsupported("aclmdlSetAIPPAxSwapSwitch")
set_aipp_src_image_size = unsupported("aclmdlSetAIPPSrcImageSize")
set_aipp_scf_params = unsupported("aclmdlSetAIPPScfParams")
set_aipp_crop_params = unsupported("aclmdlSetAIPPCropParams")
set_aipp_padding_params = unsupported("aclmdlSetAIPPPaddingParams")
set_aipp_dtc_pixel_mean = unsupported("aclmdlSetAIPPDtcPixelMean")
set_aipp_dtc_pixel_min = unsupported("aclmdlSetAIPPDtcPixelMin")
set_aipp_pixel_var_reci = unsupported("aclmdlSetAIPPPixelVarReci")

# ACL_MDL_PRIORITY_INT32 and ACL_MDL_PATH_PTR. The other attributes are sizes and addresses.
_ATTRIBUTE_TYPES = {0: INT, 2: PATH}
_GEAR_COUNT = integers(ctypes.c_size_t, 0, MAX_COUNT)
_NAME_LENGTH = integers(ctypes.c_size_t, 0, 2**20)


def set_config_opt(config: int, attr: int, value: int | str | os.PathLike[str], /) -> int:
    """`value` is the path for ACL_MDL_PATH_PTR, and otherwise an int."""
    kind = _ATTRIBUTE_TYPES.get(INT.checked(attr, "aclmdlSetConfigOpt, attr"), SIZE)
    cell = kind.c(kind.checked(value, "aclmdlSetConfigOpt, value"))
    return int(_set_config_opt(config, attr, ctypes.byref(cell), ctypes.sizeof(cell)))


def get_input_dynamic_dims(
    desc: int, index: int, gear_count: int, /
) -> tuple[list[dict[str, Any]], int]:
    """For each gear, the shapes of all the inputs end to end."""
    gears = (DIMS.c * _GEAR_COUNT.checked(gear_count, "aclmdlGetInputDynamicDims, gear_count"))()
    code = _get_gears(desc, index, gears, gear_count)
    return [] if code else [DIMS.read(gear) for gear in gears], code


def create_and_get_op_desc(
    device: int, stream_id: int, task_id: int, name_length: int, /
) -> tuple[str, int, int, int, int, int]:
    """The node that failed: its name, its inputs and their count, its outputs and theirs."""
    length = _NAME_LENGTH.checked(name_length, "aclmdlCreateAndGetOpDesc, name_length")
    name = ctypes.create_string_buffer(length + 1)
    inputs, input_count, outputs, output_count, code = _get_op_desc(
        device, stream_id, task_id, name, len(name)
    )
    return os.fsdecode(name.value), inputs, input_count, outputs, output_count, code
