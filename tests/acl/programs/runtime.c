/* Start-up, devices, contexts, memory and descriptions. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

_Static_assert(sizeof(aclmdlIODims) == 1160 && sizeof(aclmdlIODimsRange) == 2056, "");
_Static_assert(sizeof(aclmdlBatch) == 1032 && sizeof(aclmdlHW) == 2056, "");
_Static_assert(sizeof(aclrtPhysicalMemProp) == 32, "");

static void lifecycle(char **unused) {
    int32_t major, minor, patch;
    CHECK(aclGetRecentErrMsg() && !*aclGetRecentErrMsg());
    FAILS(aclrtSetDevice(0), ACL_ERROR_UNINITIALIZE, "aclInit has not been called");
    FAILS(aclFinalize(), ACL_ERROR_UNINITIALIZE, "aclInit");
    start();
    FAILS(aclInit(NULL), ACL_ERROR_REPEAT_INITIALIZE, "before");
    OK(aclrtFree(on_device(8)));
    OK(aclrtGetVersion(&major, &minor, &patch));
    CHECK(major == ACL_MAJOR_VERSION && minor == ACL_MINOR_VERSION && patch == ACL_PATCH_VERSION);
    CHECK(!strcmp(aclrtGetSocName(), "Despina"));
    finish();
    FAILS(aclrtSetDevice(0), ACL_ERROR_UNINITIALIZE, "aclFinalize has been called");
    FAILS(aclFinalize(), ACL_ERROR_REPEAT_FINALIZE, "before");
    FAILS(aclInit(NULL), ACL_ERROR_REPEAT_INITIALIZE, "again");
}

static void forked(char **unused) {
    int status;
    aclrtStream stream;
    aclrtEvent event;
    start();
    OK(aclrtCreateStream(&stream) || aclrtCreateEvent(&event) || aclrtRecordEvent(event, stream));
    if (fork() == 0) {
        FAILS(aclrtSynchronizeEvent(event), ACL_ERROR_UNINITIALIZE, "forked after aclInit");
        FAILS(aclrtDestroyStream(stream), ACL_ERROR_UNINITIALIZE, "forked after aclInit");
        FAILS(aclrtSynchronizeStream(NULL), ACL_ERROR_UNINITIALIZE, "forked after aclInit");
        _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
    finish();
}

static void configure(char **path) {
    aclError code = aclInit(*path);
    printf("%d %s\n", code, aclGetRecentErrMsg());
    if (code != ACL_SUCCESS) {
        OK(aclInit(NULL));
    }
}

static void *other_thread(void *context) {
    void *address;
    FAILS(aclrtMalloc(&address, 8, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_RT_CONTEXT_NULL, "no context");
    OK(aclrtSetCurrentContext(context));
    OK(aclrtFree(on_device(8)));
    OK(aclrtSetDevice(0));
    OK(aclrtResetDevice(0));
    return NULL;
}

/* With DESPINA_DEVICES=3. */
static void contexts(char **unused) {
    uint32_t count;
    int32_t device, can;
    aclrtRunMode mode;
    aclrtContext first, second, current;
    aclrtStream stream, own;
    pthread_t thread;
    start();
    OK(aclrtGetDeviceCount(&count));
    OK(aclrtGetRunMode(&mode));
    CHECK(count == 3 && mode == ACL_HOST);
    FAILS(aclrtSetDevice(3), ACL_ERROR_RT_INVALID_DEVICEID, "0 to 2");
    FAILS(aclrtSetDevice(-1), ACL_ERROR_RT_INVALID_DEVICEID, "-1");
    OK(aclrtDeviceCanAccessPeer(&can, 0, 2));
    CHECK(can == 1);
    OK(aclrtDeviceEnablePeerAccess(2, 0));
    OK(aclrtDeviceDisablePeerAccess(2));

    OK(aclrtGetCurrentContext(&first));
    FAILS(aclrtDestroyContext(first), ACL_ERROR_INVALID_PARAM, "default context");
    OK(aclrtCtxGetCurrentDefaultStream(&own));
    FAILS(aclrtDestroyStream(own), ACL_ERROR_INVALID_PARAM, "default stream");
    OK(aclrtCreateStream(&stream));
    OK(aclrtCreateContext(&second, 2));
    OK(aclrtGetCurrentContext(&current));
    OK(aclrtGetDevice(&device));
    CHECK(current == second && device == 2);
    void *far = on_device(8);
    FAILS(aclrtMemsetAsync(far, 8, 0, 8, stream), ACL_ERROR_RT_STREAM_CONTEXT, "another context");
    OK(aclrtFree(far));

    CHECK(!pthread_create(&thread, NULL, other_thread, second) && !pthread_join(thread, NULL));
    OK(aclrtDestroyContext(second));
    FAILS(aclrtGetDevice(&device), ACL_ERROR_RT_CONTEXT_NULL, "no context");
    FAILS(aclrtSetCurrentContext(second), ACL_ERROR_RT_INVALID_HANDLE, "destroyed");

    /* The other thread's reset has left the device in use. */
    OK(aclrtSetCurrentContext(first));
    OK(aclrtSetDevice(0));
    OK(aclrtResetDeviceForce(0));
    FAILS(aclrtGetDevice(&device), ACL_ERROR_RT_CONTEXT_NULL, "reset");
    FAILS(aclrtSynchronizeStream(stream), ACL_ERROR_RT_INVALID_HANDLE, "the context of stream");
    OK(aclrtDestroyStream(stream));
    OK(aclrtSetDevice(0));
    finish();
}

static void copies(char **unused) {
    char text[] = "abcdefghijkl", back[13] = "", *pinned;
    size_t available, total;
    start();
    char *a = on_device(12), *b = on_device(12), *empty = on_device(0);
    CHECK((uintptr_t)a % 512 == 0 && empty && empty != a);
    OK(aclrtGetMemInfo(ACL_HBM_MEM, &available, &total));
    CHECK(total - available == 24);
    OK(aclrtMallocHost((void **)&pinned, 12));
    upload(a, text, 12);
    OK(aclrtMemset(b, 12, '.', 12));
    OK(aclrtMemcpy(b + 2, 10, a + 9, 3, ACL_MEMCPY_DEVICE_TO_DEVICE));
    OK(aclrtMemcpy(pinned, 12, b, 12, ACL_MEMCPY_DEFAULT));
    OK(aclrtMemcpy(back, 13, pinned, 12, ACL_MEMCPY_HOST_TO_HOST));
    CHECK(!strcmp(back, "..jkl......."));
    OK(aclrtMemcpy2d(back, 3, a + 1, 4, 2, 3, ACL_MEMCPY_DEVICE_TO_HOST));
    CHECK(!strcmp(back, "bcjfg.jk...."));
    OK(aclrtMemcpy2dAsync(back, 1, a, 5, 1, 3, ACL_MEMCPY_DEVICE_TO_HOST, NULL));
    CHECK(!strcmp(back, "afkfg.jk...."));
    OK(aclrtMemcpy(NULL, 0, NULL, 0, ACL_MEMCPY_HOST_TO_DEVICE));
    OK(aclrtFree(a) || aclrtFree(b) || aclrtFree(empty) || aclrtFreeHost(pinned));
    OK(aclrtMallocAlign32((void **)&a, 5, ACL_MEM_MALLOC_NORMAL_ONLY) || aclrtFree(a));
    OK(aclrtMallocCached((void **)&a, 3 << 20, ACL_MEM_MALLOC_HUGE_ONLY) || aclrtFree(a));
    finish();
}

static void memory_mistakes(char **unused) {
    const aclError invalid = ACL_ERROR_INVALID_PARAM, bad_free = ACL_ERROR_RT_MEMORY_FREE;
    char host[64] = "", *pinned;
    void *none;
    start();
    char *device = on_device(16);
    OK(aclrtMallocHost((void **)&pinned, 16));
    FAILS(aclrtMemcpy(device, 64, host, 17, ACL_MEMCPY_HOST_TO_DEVICE), invalid, "pass the end");
    FAILS(aclrtMemcpy(host, 64, device + 8, 9, ACL_MEMCPY_DEVICE_TO_HOST), invalid, "offset 8");
    FAILS(aclrtMemcpy(pinned, 64, host, 17, ACL_MEMCPY_HOST_TO_HOST), invalid, "of host memory");
    FAILS(aclrtMemcpy(device, 8, host, 9, ACL_MEMCPY_HOST_TO_DEVICE), invalid, "destMax");
    FAILS(aclrtMemcpy(host, 8, device, 8, ACL_MEMCPY_HOST_TO_DEVICE), invalid, "no device memory");
    FAILS(aclrtMemcpy(device, 8, device + 8, 8, ACL_MEMCPY_HOST_TO_DEVICE), invalid, "the source");
    FAILS(aclrtMemcpy(device, 8, pinned, 8, ACL_MEMCPY_DEVICE_TO_DEVICE), invalid, "no device memory");
    FAILS(aclrtMemcpy(device, 8, NULL, 8, ACL_MEMCPY_HOST_TO_DEVICE), invalid, "null");
    FAILS(aclrtMemcpy(device, 8, host, 8, (aclrtMemcpyKind)9), invalid, "no aclrtMemcpyKind");
    FAILS(aclrtMemcpy(device, -1, host, -1, ACL_MEMCPY_HOST_TO_DEVICE), invalid, "overflows");
    FAILS(aclrtMemcpy2d(device, 8, host, 8, 2, 3, ACL_MEMCPY_HOST_TO_DEVICE), invalid, "pass the end");
    FAILS(aclrtMemcpy2d(device, 1, host, 8, 2, 3, ACL_MEMCPY_HOST_TO_DEVICE), invalid, "apart");
    FAILS(aclrtMemset(device, 17, 0, 17), invalid, "pass the end");
    FAILS(aclrtMemsetAsync(host, 8, 0, 8, NULL), invalid, "no device memory");
    FAILS(aclrtMalloc(NULL, 8, ACL_MEM_MALLOC_HUGE_FIRST), invalid, "devPtr is a null pointer");
    FAILS(aclrtMalloc(&none, 8, (aclrtMemMallocPolicy)77), invalid, "77");
    FAILS(aclrtMalloc(&none, -1, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_RT_MEMORY_ALLOCATION, "left");
    FAILS(aclrtFree(NULL), invalid, "null");
    FAILS(aclrtFree(host), bad_free, "never allocated");
    FAILS(aclrtFree(device + 4), bad_free, "4 bytes past the start");
    FAILS(aclrtFree(pinned), bad_free, "is host memory");
    FAILS(aclrtFreeHost(device), bad_free, "is device memory");
    OK(aclrtFree(device) || aclrtFreeHost(pinned));
    FAILS(aclrtFree(device), bad_free, "freed");
    FAILS(aclrtMemcpy(device, 8, host, 8, ACL_MEMCPY_HOST_TO_DEVICE), invalid, "freed");
    finish();
}

static void handle_mistakes(char **unused) {
    const aclError wrong = ACL_ERROR_RT_INVALID_HANDLE;
    aclrtStream stream, next;
    aclrtEvent event;
    size_t size;
    start();
    OK(aclrtCreateStream(&stream) || aclrtCreateEvent(&event));
    FAILS(aclrtRecordEvent(stream, event), wrong, "event is an aclrtStream, and must be an aclrtEvent");
    FAILS(aclrtSynchronizeStream(&size), wrong, "is no aclrtStream");
    OK(aclrtDestroyStream(stream) || aclrtCreateStream(&next));
    FAILS(aclrtSynchronizeStream(stream), wrong, "stream was destroyed already");
    FAILS(aclrtDestroyStream(stream), wrong, "destroyed already");
    FAILS(aclrtDestroyEvent(NULL), ACL_ERROR_INVALID_PARAM, "null");
    FAILS(aclmdlDestroyDataset(event), ACL_ERROR_INVALID_RESOURCE_HANDLE, "is an aclrtEvent");
    FAILS(aclGetDataBufferAddr(NULL), NULL, "null");
    FAILS(aclmdlUnload(7), ACL_ERROR_INVALID_MODEL_ID, "model 7");
    CHECK(!strcmp(aclmdlGetInputNameByIndex(NULL, 0), ""));

    FAILS(aclopSetModelDir("."), ACL_ERROR_API_NOT_SUPPORT, "not supported");
    FAILS(aclmdlCreateAIPP(1), NULL, "not supported");
    FAILS(aclmdlRIDestroy(NULL), ACL_ERROR_API_NOT_SUPPORT, "not supported");
    FAILS(aclrtUnmapMem(NULL), ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "not supported");
    OK(aclrtDestroyStream(next) || aclrtDestroyEvent(event));
    finish();
}

static void descriptions(char **unused) {
    const int64_t dims[] = {2, 3, 5}, open[] = {-2};
    int64_t dim;
    aclTensorDesc *desc = aclCreateTensorDesc(ACL_BF16, 3, dims, ACL_FORMAT_NCL);
    CHECK(aclGetTensorDescType(desc) == ACL_BF16 && aclGetTensorDescFormat(desc) == ACL_FORMAT_NCL);
    CHECK(aclGetTensorDescSize(desc) == 60 && aclGetTensorDescElementCount(desc) == 30);
    CHECK(aclGetTensorDescNumDims(desc) == 3 && aclGetTensorDescDim(desc, 1) == 3);
    OK(aclGetTensorDescDimV2(desc, 2, &dim));
    CHECK(dim == 5 && aclGetTensorDescDim(desc, 3) == -1);
    aclSetTensorDescName(desc, "größe");
    CHECK(!strcmp(aclGetTensorDescName(desc), "größe"));
    aclDestroyTensorDesc(desc);
    FAILS(aclGetTensorDescType(desc), ACL_DT_UNDEFINED, "destroyed");
    FAILS(aclCreateTensorDesc(ACL_FLOAT, -1, dims, ACL_FORMAT_ND), NULL, "numDims is -1");
    FAILS(aclCreateTensorDesc(ACL_FLOAT, 2, NULL, ACL_FORMAT_ND), NULL, "dims is a null pointer");
    desc = aclCreateTensorDesc(ACL_FLOAT, 1, open, ACL_FORMAT_ND);
    CHECK(aclGetTensorDescNumDims(desc) == ACL_UNKNOWN_RANK && aclGetTensorDescSize(desc) == 0);
    aclDestroyTensorDesc(desc);

    CHECK(aclDataTypeSize(ACL_INT64) == 8 && aclDataTypeSize(ACL_COMPLEX128) == 16);
    CHECK(aclFloatToFloat16(-2.5f) == 0xc100 && aclFloat16ToFloat(0x3e00) == 1.5f);
    aclDataBuffer *buffer = aclCreateDataBuffer(NULL, 7);
    CHECK(aclGetDataBufferSize(buffer) == 7);
    OK(aclUpdateDataBuffer(buffer, &dim, 1ull << 32));
    CHECK(aclGetDataBufferAddr(buffer) == &dim && aclGetDataBufferSizeV2(buffer) == 1ull << 32);
    FAILS(aclGetDataBufferSize(buffer), 0, "V2");
    OK(aclDestroyDataBuffer(buffer));
}

static void logs(char **unused) {
    ACL_APP_LOG(ACL_INFO, "quiet");
    ACL_APP_LOG(ACL_ERROR, "%d of %s\n", 3, "a\nb");
}

int main(int argc, char **argv) {
    const Scenario all[] = {
        SCENARIO(lifecycle),       SCENARIO(configure),       SCENARIO(contexts),     SCENARIO(copies),
        SCENARIO(memory_mistakes), SCENARIO(handle_mistakes), SCENARIO(descriptions), SCENARIO(logs),
        SCENARIO(forked),
    };
    run_scenario(argv, all, COUNT(all));
    return 0;
}
