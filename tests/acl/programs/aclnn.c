/* aclnn's objects and executors. */
#include <aclnnop/aclnn_add.h>
#include <aclnnop/aclnn_cat.h>
#include <aclnnop/aclnn_neg.h>

#include "check.h"

enum { NULLPTR = ACLNN_ERR_PARAM_NULLPTR, INVALID = ACLNN_ERR_PARAM_INVALID };

static uint64_t size;
static aclOpExecutor *executor;

static aclTensor *floats(void *data, int64_t count) {
    aclTensor *tensor = aclCreateTensor(&count, 1, ACL_FLOAT, NULL, 0, 2, &count, 1, data);
    CHECK(tensor);
    return tensor;
}

/* Eight floats that count from 1. */
static float *counting(void) {
    float values[] = {1, 2, 3, 4, 5, 6, 7, 8}, *data = on_device(sizeof values);
    upload(data, values, sizeof values);
    return data;
}

static void expect(const float *data, const float expected[8]) {
    float found[8];
    OK(aclrtSynchronizeStream(NULL));
    download(found, data, sizeof found);
    CHECK(!memcmp(found, expected, sizeof found));
}

static void objects(void) {
    int64_t shape[] = {2, 3}, strides[] = {1, 2}, storage = 7, negative[] = {2, -3}, *list, offset;
    uint64_t count;
    aclFormat format;
    aclDataType type;
    void *address;
    OK(aclnnInit(NULL));
    aclTensor *tensor =
        aclCreateTensor(shape, 2, ACL_BF16, strides, 1, ACL_FORMAT_NCHW, &storage, 1, &count);
    OK(aclGetViewShape(tensor, &list, &count));
    CHECK(count == 2 && !memcmp(list, shape, sizeof shape));
    free(list);
    OK(aclGetViewStrides(tensor, &list, &count));
    CHECK(count == 2 && !memcmp(list, strides, sizeof strides));
    free(list);
    OK(aclGetStorageShape(tensor, &list, &count));
    CHECK(count == 1 && *list == 7);
    free(list);
    OK(aclGetViewOffset(tensor, &offset));
    OK(aclGetFormat(tensor, &format));
    OK(aclGetDataType(tensor, &type));
    OK(aclSetRawTensorAddr(tensor, shape));
    OK(aclGetRawTensorAddr(tensor, &address));
    CHECK(offset == 1 && format == ACL_FORMAT_NCHW && type == ACL_BF16 && address == shape);

    aclTensor *careless = aclCreateTensor(shape, 2, ACL_FLOAT, NULL, 0, 2, negative, 2, NULL);
    CHECK(careless && !aclDestroyTensor(careless));
    FAILS(aclCreateTensor(negative, 2, ACL_FLOAT, NULL, 0, 2, NULL, 0, NULL), NULL, "viewDims");
    FAILS(aclCreateTensor(shape, 2, ACL_FLOAT, negative, 0, 2, NULL, 0, NULL), NULL, "stride");
    FAILS(aclCreateTensor(shape, 2, ACL_FLOAT, NULL, -1, 2, NULL, 0, NULL), NULL, "offset");
    FAILS(aclCreateTensor(shape, 99, ACL_FLOAT, NULL, 0, 2, NULL, 0, NULL), NULL, "99 axes");
    FAILS(aclCreateTensor(NULL, 2, ACL_FLOAT, NULL, 0, 2, NULL, 0, NULL), NULL, "null");
    FAILS(aclCreateScalar(NULL, ACL_FLOAT), NULL, "null");
    FAILS(aclCreateScalar(shape, ACL_STRING), NULL, "not supported");
    FAILS(aclCreateIntArray(NULL, 1), NULL, "null");

    aclIntArray *ints = aclCreateIntArray(shape, 2);
    aclFloatArray *reals = aclCreateFloatArray((float[]){1, 2, 3}, 3);
    aclBoolArray *flags = aclCreateBoolArray(NULL, 0);
    aclScalar *scalar = aclCreateScalar(shape, ACL_INT64);
    CHECK(!aclGetIntArraySize(ints, &count) && count == 2);
    CHECK(!aclGetFloatArraySize(reals, &count) && count == 3);
    CHECK(!aclGetBoolArraySize(flags, &count) && count == 0);
    FAILS(aclDestroyTensor((aclTensor *)ints), ACL_ERROR_INVALID_RESOURCE_HANDLE, "aclIntArray");
    OK(aclDestroyIntArray(ints) || aclDestroyFloatArray(reals) || aclDestroyBoolArray(flags));

    /* A list that could not be made takes nothing over. */
    FAILS(aclCreateTensorList((const aclTensor *[]){tensor, NULL}, 2), NULL, "value[1]");
    aclTensorList *tensors = aclCreateTensorList((const aclTensor *[]){tensor}, 1);
    aclScalarList *scalars = aclCreateScalarList((const aclScalar *[]){scalar}, 1);
    CHECK(!aclGetTensorListSize(tensors, &count) && count == 1);
    CHECK(!aclGetScalarListSize(scalars, &count) && count == 1);
    OK(aclDestroyTensorList(tensors) || aclDestroyScalarList(scalars) || aclDestroyTensor(NULL));
    FAILS(aclDestroyTensor(tensor), ACL_ERROR_INVALID_RESOURCE_HANDLE, "destroyed already");
    FAILS(aclDestroyScalar(scalar), ACL_ERROR_INVALID_RESOURCE_HANDLE, "destroyed already");
    FAILS(aclnnNegGetWorkspaceSize(tensor, tensor, &size, &executor), INVALID, "self was");
    OK(aclnnFinalize());
}

static void executors(void) {
    float *data = counting(), one = 1;
    void *workspace = on_device(1024);

    /* The executor has copies of its arguments, and a launch uses it up. */
    aclTensor *x = floats(data, 2), *y = floats(data + 2, 2);
    aclScalar *alpha = aclCreateScalar(&one, ACL_FLOAT);
    OK(aclnnAddGetWorkspaceSize(x, x, alpha, y, &size, &executor));
    OK(aclDestroyTensor(x) || aclDestroyTensor(y) || aclDestroyScalar(alpha));
    OK(aclnnAdd(NULL, size, executor, NULL));
    FAILS(aclnnAdd(NULL, size, executor, NULL), INVALID, "executor was destroyed");
    expect(data, (float[]){1, 2, 2, 4, 5, 6, 7, 8});

    /* Each launch keeps the addresses of its moment. */
    x = floats(NULL, 2), y = floats(NULL, 2);
    OK(aclnnNegGetWorkspaceSize(x, y, &size, &executor));
    OK(aclSetAclOpExecutorRepeatable(executor));
    FAILS(aclnnNeg(NULL, size, executor, NULL), NULLPTR, "the data of self");
    for (int step = 0; step < 3; step++) {
        OK(aclSetInputTensorAddr(executor, 0, x, data + 2 * step));
        OK(aclSetOutputTensorAddr(executor, 0, y, data + 2 * step + 2));
        OK(aclnnNeg(NULL, size, executor, NULL));
    }
    FAILS(aclSetInputTensorAddr(executor, 0, y, data), ACL_ERROR_INVALID_PARAM, "not an input");
    OK(AclSetTensorAddr(executor, 1, y, data + 5));
    FAILS(aclnnNeg(NULL, size, executor, NULL), INVALID, "bytes are needed");
    OK(aclnnNeg(workspace, 1024, executor, NULL));
    OK(aclDestroyAclOpExecutor(executor));
    expect(data, (float[]){1, 2, -1, -2, 1, -1, -2, -2});

    /* A tensor that is given twice has two places. */
    aclTensorList *list = aclCreateTensorList((const aclTensor *[]){x, x}, 2);
    aclTensor *joined = floats(data + 4, 4);
    OK(aclnnCatGetWorkspaceSize(list, 0, joined, &size, &executor));
    OK(aclSetDynamicInputTensorAddr(executor, 0, 0, list, data + 2));
    OK(aclSetDynamicInputTensorAddr(executor, 0, 1, list, data));
    FAILS(aclSetDynamicTensorAddr(executor, 0, 2, list, data), ACL_ERROR_INVALID_PARAM, "among 2");
    OK(aclnnCat(workspace, size, executor, NULL));
    expect(data, (float[]){1, 2, -1, -2, -1, -2, 1, 2});
    OK(aclDestroyTensor(x));
    FAILS(aclnnCatGetWorkspaceSize(list, 0, joined, &size, &executor), INVALID, "tensors[0] was");
    OK(aclDestroyTensorList(list) || aclDestroyTensor(y) || aclDestroyTensor(joined));
    OK(aclrtFree(data) || aclrtFree(workspace));
}

static void launch_mistakes(void) {
    float on_host[8];
    char *block = on_device(1024);
    float *data = counting();
    aclTensor *x = floats(data, 8);
    FAILS(aclnnInplaceNegGetWorkspaceSize(x, NULL, &executor), NULLPTR, "workspaceSize");
    FAILS(aclnnInplaceNegGetWorkspaceSize(x, &size, NULL), NULLPTR, "executor");
    OK(aclnnInplaceNegGetWorkspaceSize(x, &size, &executor));
    FAILS(aclnnInplaceNeg(block, size, NULL, NULL), NULLPTR, "executor");
    FAILS(aclnnNeg(block, size, executor, NULL), INVALID, "made for aclnnInplaceNeg");
    FAILS(aclnnInplaceNeg(NULL, size, executor, NULL), NULLPTR, "workspace");
    FAILS(aclnnInplaceNeg(block, size - 1, executor, NULL), INVALID, "bytes are needed");
    FAILS(aclnnInplaceNeg(block + 1000, size, executor, NULL), INVALID, "workspace: ");
    FAILS(aclnnInplaceNeg(on_host, size, executor, NULL), INVALID, "no device memory");
    FAILS(aclnnInplaceNeg(block, size, executor, x), ACL_ERROR_RT_INVALID_HANDLE, "stream");
    OK(aclSetTensorAddr(executor, 0, x, block + 8));
    if (!strcmp(getenv("DESPINA_STRICT"), "1")) {
        FAILS(aclnnInplaceNeg(block, size, executor, NULL), INVALID, "workspace overlaps selfRef");
    }
    OK(aclSetTensorAddr(executor, 0, x, on_host));
    FAILS(aclnnInplaceNeg(block, size, executor, NULL), INVALID, "selfRef: ");
    OK(aclSetTensorAddr(executor, 0, x, data + 1));
    FAILS(aclnnInplaceNeg(block, size, executor, NULL), INVALID, "pass the end");
    OK(aclSetTensorAddr(executor, 0, x, data));
    OK(aclnnInplaceNeg(block, size, executor, NULL));
    expect(data, (float[]){-1, -2, -3, -4, -5, -6, -7, -8});
    OK(aclDestroyTensor(x) || aclrtFree(data) || aclrtFree(block));
}

int main(void) {
    start();
    objects();
    executors();
    launch_mistakes();
    finish();
}
