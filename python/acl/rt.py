"""Devices, contexts, streams, events, callbacks and memory: acl_rt.h. Stream 0 is the default."""

from acl._binding import FLOAT, INT, POINTER, SIZE, UINT, Function, Out, unsupported
from acl._callbacks import launch_callback as launch_callback
from acl._callbacks import process_report as process_report
from acl._callbacks import set_exception_info_callback as set_exception_info_callback

get_device_count = Function("aclrtGetDeviceCount", count=Out(UINT))
get_run_mode = Function("aclrtGetRunMode", mode=Out(INT))
set_device = Function("aclrtSetDevice", device=INT)
get_device = Function("aclrtGetDevice", device=Out(INT))
reset_device = Function("aclrtResetDevice", device=INT)
reset_device_force = Function("aclrtResetDeviceForce", device=INT)
synchronize_device = Function("aclrtSynchronizeDevice")
synchronize_device_with_timeout = Function("aclrtSynchronizeDeviceWithTimeout", timeout=INT)
device_can_access_peer = Function("aclrtDeviceCanAccessPeer", can=Out(INT), device=INT, peer=INT)
device_enable_peer_access = Function("aclrtDeviceEnablePeerAccess", peer=INT, flags=UINT)
device_disable_peer_access = Function("aclrtDeviceDisablePeerAccess", peer=INT)

create_context = Function("aclrtCreateContext", context=Out(POINTER), device=INT)
destroy_context = Function("aclrtDestroyContext", context=POINTER)
set_context = Function("aclrtSetCurrentContext", context=POINTER)
get_context = Function("aclrtGetCurrentContext", context=Out(POINTER))
ctx_get_current_default_stream = Function("aclrtCtxGetCurrentDefaultStream", stream=Out(POINTER))

create_stream = Function("aclrtCreateStream", stream=Out(POINTER))
create_stream_with_config = Function(
    "aclrtCreateStreamWithConfig", stream=Out(POINTER), priority=UINT, flag=UINT
)
destroy_stream = Function("aclrtDestroyStream", stream=POINTER)
synchronize_stream = Function("aclrtSynchronizeStream", stream=POINTER)
synchronize_stream_with_timeout = Function(
    "aclrtSynchronizeStreamWithTimeout", stream=POINTER, timeout=INT
)
stream_query = Function("aclrtStreamQuery", stream=POINTER, status=Out(INT))
stream_get_id = Function("aclrtStreamGetId", stream=POINTER, id=Out(INT))
set_stream_failure_mode = Function("aclrtSetStreamFailureMode", stream=POINTER, mode=SIZE)

create_event = Function("aclrtCreateEvent", event=Out(POINTER))
create_event_with_flag = Function("aclrtCreateEventWithFlag", event=Out(POINTER), flag=UINT)
create_event_ex_with_flag = Function("aclrtCreateEventExWithFlag", event=Out(POINTER), flag=UINT)
destroy_event = Function("aclrtDestroyEvent", event=POINTER)
record_event = Function("aclrtRecordEvent", event=POINTER, stream=POINTER)
reset_event = Function("aclrtResetEvent", event=POINTER, stream=POINTER)
stream_wait_event = Function("aclrtStreamWaitEvent", stream=POINTER, event=POINTER)
synchronize_event = Function("aclrtSynchronizeEvent", event=POINTER)
synchronize_event_with_timeout = Function(
    "aclrtSynchronizeEventWithTimeout", event=POINTER, timeout=INT
)
query_event = Function("aclrtQueryEvent", event=POINTER, status=Out(INT))
query_event_status = Function("aclrtQueryEventStatus", event=POINTER, status=Out(INT))
query_event_wait_status = Function("aclrtQueryEventWaitStatus", event=POINTER, status=Out(INT))
event_elapsed_time = Function("aclrtEventElapsedTime", ms=Out(FLOAT), start=POINTER, end=POINTER)

subscribe_report = Function("aclrtSubscribeReport", thread_id=SIZE, stream=POINTER)
unsubscribe_report = Function("aclrtUnSubscribeReport", thread_id=SIZE, stream=POINTER)

get_device_id_from_exception_info = Function(
    "aclrtGetDeviceIdFromExceptionInfo", UINT, info=POINTER
)
get_stream_id_from_exception_info = Function(
    "aclrtGetStreamIdFromExceptionInfo", UINT, info=POINTER
)
get_task_id_from_exception_info = Function("aclrtGetTaskIdFromExceptionInfo", UINT, info=POINTER)
get_error_code_from_exception_info = Function(
    "aclrtGetErrorCodeFromExceptionInfo", UINT, info=POINTER
)

malloc = Function("aclrtMalloc", address=Out(POINTER), size=SIZE, policy=INT)
malloc_align32 = Function("aclrtMallocAlign32", address=Out(POINTER), size=SIZE, policy=INT)
malloc_cached = Function("aclrtMallocCached", address=Out(POINTER), size=SIZE, policy=INT)
free = Function("aclrtFree", address=POINTER)
malloc_host = Function("aclrtMallocHost", address=Out(POINTER), size=SIZE)
free_host = Function("aclrtFreeHost", address=POINTER)
get_mem_info = Function("aclrtGetMemInfo", attr=INT, free=Out(SIZE), total=Out(SIZE))

_COPY = {"dst": POINTER, "dest_max": SIZE, "src": POINTER, "count": SIZE}
_ROWS = {"dst": POINTER, "dpitch": SIZE, "src": POINTER, "spitch": SIZE}
_FILL = {"address": POINTER, "max_count": SIZE, "value": INT, "count": SIZE}
memcpy = Function("aclrtMemcpy", **_COPY, kind=INT)
memcpy_async = Function("aclrtMemcpyAsync", **_COPY, kind=INT, stream=POINTER)
memcpy2d = Function("aclrtMemcpy2d", **_ROWS, width=SIZE, height=SIZE, kind=INT)
memcpy2d_async = Function(
    "aclrtMemcpy2dAsync", **_ROWS, width=SIZE, height=SIZE, kind=INT, stream=POINTER
)
memset = Function("aclrtMemset", **_FILL)
memset_async = Function("aclrtMemsetAsync", **_FILL, stream=POINTER)

mem_get_allocation_granularity = unsupported("aclrtMemGetAllocationGranularity", outputs=1)
reserve_mem_address = unsupported("aclrtReserveMemAddress", outputs=1)
release_mem_address = unsupported("aclrtReleaseMemAddress")
malloc_physical = unsupported("aclrtMallocPhysical", outputs=1)
free_physical = unsupported("aclrtFreePhysical")
map_mem = unsupported("aclrtMapMem")
unmap_mem = unsupported("aclrtUnmapMem")
