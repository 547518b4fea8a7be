/* Descriptions, gears, ranges and failures. Most scenarios take a model that gives the sums of the
 * rows of its input x, of shape [N, 2, H, W], as its output y, of shape [N, 2, H]. */
#include <pthread.h>

#include "check.h"

typedef struct {
    uint32_t id;
    aclmdlDesc *desc;
    aclmdlDataset *inputs, *outputs;
} Model;

enum { MOST = 4 * 2 * 5 * 6 };

static Model describe(uint32_t id) {
    Model model = {id, aclmdlCreateDesc(), aclmdlCreateDataset(), aclmdlCreateDataset()};
    OK(aclmdlGetDesc(model.desc, id));
    for (size_t index = 0; index < aclmdlGetNumInputs(model.desc); index++) {
        size_t size = aclmdlGetInputSizeByIndex(model.desc, index);
        add_buffer(model.inputs, size ? size : MOST * sizeof(float));
    }
    size_t size = aclmdlGetOutputSizeByIndex(model.desc, 0);
    OK(aclmdlAddDatasetBuffer(model.outputs, aclCreateDataBuffer(size ? on_device(size) : NULL, size)));
    return model;
}

static Model load(const char *path) {
    uint32_t id;
    start();
    OK(aclmdlLoadFromFile(path, &id));
    return describe(id);
}

static void unload(Model model) {
    OK(aclmdlUnload(model.id) || aclmdlDestroyDesc(model.desc));
    destroy_set(model.inputs);
    destroy_set(model.outputs);
}

static int has_dims(const aclmdlIODims *dims, size_t count, const int64_t *expected) {
    return dims->dimCount == count && !memcmp(dims->dims, expected, count * sizeof *expected);
}

#define HAS_DIMS(dims, ...) has_dims(dims, COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

static void check_sums(Model model, int n, int h, int w) {
    float x[MOST], y[MOST];
    for (int index = 0; index < n * 2 * h * w; index++) {
        x[index] = (float)index;
    }
    upload(buffer_address(model.inputs, 0), x, (size_t)(n * 2 * h * w) * sizeof *x);
    OK(aclmdlExecute(model.id, model.inputs, model.outputs));
    aclTensorDesc *shape = aclmdlGetDatasetTensorDesc(model.outputs, 0);
    CHECK(aclGetTensorDescDim(shape, 0) == n && aclGetTensorDescDim(shape, 2) == h);
    download(y, buffer_address(model.outputs, 0), aclGetTensorDescSize(shape));
    for (int row = 0; row < n * 2 * h; row++) {
        CHECK(y[row] == (float)(row * w * w + w * (w - 1) / 2));
    }
}

/* x is [4, 2, 5, 6]. */
static void fixed(char **path) {
    aclmdlIODims dims;
    aclmdlBatch batch;
    aclmdlHW hw;
    size_t index, count, size;
    Model model = load(*path);
    aclmdlDesc *desc = aclmdlCreateDesc();
    FAILS(aclmdlGetNumInputs(desc), 0, "aclmdlGetDesc");
    OK(aclmdlGetDescFromFile(desc, *path));
    CHECK(aclmdlGetNumInputs(desc) == 1 && aclmdlGetNumOutputs(desc) == 1);
    void *bytes = read_file(*path, &size);
    OK(aclmdlGetDescFromMem(desc, bytes, size));
    CHECK(aclmdlGetInputSizeByIndex(desc, 0) == 960 && aclmdlGetOutputSizeByIndex(desc, 0) == 160);
    CHECK(!strcmp(aclmdlGetInputNameByIndex(desc, 0), "x") && !strcmp(aclmdlGetOutputNameByIndex(desc, 0), "y"));
    CHECK(aclmdlGetInputDataType(desc, 0) == ACL_FLOAT && aclmdlGetOutputDataType(desc, 0) == ACL_FLOAT);
    CHECK(aclmdlGetInputFormat(desc, 0) == ACL_FORMAT_NCHW && aclmdlGetOutputFormat(desc, 0) == ACL_FORMAT_ND);
    OK(aclmdlGetInputDimsV2(desc, 0, &dims));
    CHECK(HAS_DIMS(&dims, 4, 2, 5, 6) && !strcmp(dims.name, "x"));
    OK(aclmdlGetOutputIndexByName(desc, "y", &index) || aclmdlGetCurOutputDims(desc, index, &dims));
    CHECK(HAS_DIMS(&dims, 4, 2, 5));
    OK(aclmdlGetDynamicBatch(desc, &batch) || aclmdlGetDynamicHW(desc, -1, &hw));
    OK(aclmdlGetInputDynamicGearCount(desc, -1, &count));
    CHECK(!batch.batchCount && !hw.hwCount && !count);
    FAILS(aclmdlGetInputIndexByName(desc, ACL_DYNAMIC_TENSOR_NAME, &index), ACL_ERROR_INVALID_PARAM, "[\"x\"]");
    FAILS(aclmdlGetOutputDims(desc, 1, &dims), ACL_ERROR_INVALID_PARAM, "no output 1");
    FAILS(aclmdlSetDynamicBatchSize(model.id, model.inputs, 0, 1), ACL_ERROR_MODEL_NOT_DYNAMIC, "no batch gears");
    check_sums(model, 4, 5, 6);
    unload(model);

    OK(aclmdlLoadFromMem(bytes, size, &model.id));
    free(bytes);
    check_sums(model = describe(model.id), 4, 5, 6);
    unload(model);

    size_t type = ACL_MDL_LOAD_FROM_FILE;
    aclmdlConfigHandle *config = aclmdlCreateConfigHandle();
    OK(aclmdlSetConfigOpt(config, ACL_MDL_LOAD_TYPE_SIZET, &type, sizeof type));
    FAILS(aclmdlLoadWithConfig(config, &model.id), ACL_ERROR_INVALID_PARAM, "ACL_MDL_PATH_PTR");
    OK(aclmdlSetConfigOpt(config, ACL_MDL_PATH_PTR, path, sizeof *path));
    OK(aclmdlLoadWithConfig(config, &model.id) || aclmdlDestroyConfigHandle(config));
    check_sums(model = describe(model.id), 4, 5, 6);
    unload(model);
    OK(aclmdlDestroyDesc(desc));
    finish();
}

static void buffer_mistakes(char **path) {
    const aclError input = ACL_ERROR_MODEL_INPUT_NOT_MATCH, output = ACL_ERROR_MODEL_OUTPUT_NOT_MATCH;
    float host[MOST];
    Model model = load(*path);
    aclDataBuffer *x = aclmdlGetDatasetBuffer(model.inputs, 0), *y = aclmdlGetDatasetBuffer(model.outputs, 0);
    char *in = aclGetDataBufferAddr(x), *out = aclGetDataBufferAddr(y);
    const struct {
        void *in;
        size_t in_size;
        void *out;
        size_t out_size;
        aclError code;
        const char *words;
    } cases[] = {
        {in, 959, out, 160, input, "input \"x\": its buffer has 959 bytes, and 960 are needed"},
        {in, 960, out, 159, output, "output \"y\""},
        {host, 960, out, 160, input, "no device memory"},
        {in + 4, 960, out, 160, input, "pass the end"},
        {in, 960, out + 1, 160, output, "multiple of 4"},
        {in, 960, in + 16, 160, output, "overlaps"},
    };
    for (size_t index = 0; index < COUNT(cases); index++) {
        OK(aclUpdateDataBuffer(x, cases[index].in, cases[index].in_size));
        OK(aclUpdateDataBuffer(y, cases[index].out, cases[index].out_size));
        FAILS(aclmdlExecute(model.id, model.inputs, model.outputs), cases[index].code, cases[index].words);
    }
    OK(aclUpdateDataBuffer(x, in, 960) || aclUpdateDataBuffer(y, out, 160));
    aclmdlDataset *other = aclmdlCreateDataset();
    FAILS(aclmdlExecute(model.id, other, model.outputs), input, "has 0 buffers");
    FAILS(aclmdlExecuteAsync(model.id, model.inputs, other, NULL), output, "has 0 buffers");
    FAILS(aclmdlExecute(model.id, NULL, model.outputs), ACL_ERROR_INVALID_PARAM, "input is a null");
    aclDataBuffer *stale = aclCreateDataBuffer(in, 960);
    OK(aclmdlAddDatasetBuffer(other, stale) || aclDestroyDataBuffer(stale));
    FAILS(aclmdlExecute(model.id, other, model.outputs), ACL_ERROR_INVALID_RESOURCE_HANDLE, "input 0 was destroyed");
    OK(aclmdlDestroyDataset(other));
    unload(model);
    FAILS(aclmdlUnload(model.id), ACL_ERROR_INVALID_MODEL_ID, "unloaded");
    finish();
}

/* The gears are 1, 4 and 2. */
static void batch_gears(char **path) {
    aclmdlIODims dims;
    aclmdlBatch batch;
    size_t index, work_size, weight_size;
    uint32_t id;
    start();
    OK(aclmdlQuerySize(*path, &work_size, &weight_size));
    char *work = on_device(work_size + 64), *weights = on_device(weight_size);
    CHECK(work_size > 0);
    FAILS(aclmdlLoadFromFileWithMem(*path, &id, work + 32, work_size, weights, weight_size), ACL_ERROR_INVALID_PARAM, "multiple of 64");
    FAILS(aclmdlLoadFromFileWithMem(*path, &id, work + 64, work_size + 1, weights, weight_size), ACL_ERROR_INVALID_PARAM, "pass the end");
    OK(aclmdlLoadFromFileWithMem(*path, &id, work + 64, work_size, weights, weight_size));
    Model model = describe(id);
    OK(aclmdlGetInputIndexByName(model.desc, ACL_DYNAMIC_TENSOR_NAME, &index));
    OK(aclmdlGetDynamicBatch(model.desc, &batch) || aclmdlGetInputDims(model.desc, 0, &dims));
    CHECK(index == 1 && batch.batchCount == 3 && batch.batch[1] == 4 && HAS_DIMS(&dims, -1, 2, 5, 6));
    OK(aclmdlGetCurOutputDims(model.desc, 0, &dims));
    CHECK(HAS_DIMS(&dims, 4, 2, 5) && aclmdlGetInputSizeByIndex(model.desc, 0) == 960);
    FAILS(aclmdlExecute(id, model.inputs, model.outputs), ACL_ERROR_GE_SHAPE_INVALID, "no gear is chosen");
    FAILS(aclmdlSetDynamicBatchSize(id, model.inputs, index, 3), ACL_ERROR_GE_DYNAMIC_BATCH_SIZE_INVALID, "[[1], [4], [2]]");
    FAILS(aclmdlSetDynamicBatchSize(id, model.inputs, 0, 1), ACL_ERROR_INVALID_PARAM, "index is 0");
    for (size_t gear = 0; gear < batch.batchCount; gear++) {
        OK(aclmdlSetDynamicBatchSize(id, model.inputs, index, batch.batch[gear]));
        OK(aclmdlGetCurOutputDims(model.desc, 0, &dims));
        CHECK(HAS_DIMS(&dims, (int64_t)batch.batch[gear], 2, 5));
        check_sums(model, (int)batch.batch[gear], 5, 6);
    }
    OK(aclrtFree(work));
    FAILS(aclmdlExecute(id, model.inputs, model.outputs), ACL_ERROR_INVALID_PARAM, "the work memory");
    unload(model);
    OK(aclrtFree(weights));
    finish();
}

/* N is 4, and the gears are 5 by 2 and 3 by 6: one has the largest output, one the largest input. */
static void image_gears(char **path) {
    aclmdlHW hw;
    Model model = load(*path);
    OK(aclmdlGetDynamicHW(model.desc, -1, &hw));
    CHECK(hw.hwCount == 2 && hw.hw[1][0] == 3 && hw.hw[1][1] == 6);
    CHECK(aclmdlGetInputSizeByIndex(model.desc, 0) == 576 && aclmdlGetOutputSizeByIndex(model.desc, 0) == 160);
    FAILS(aclmdlSetDynamicHWSize(model.id, model.inputs, 1, 6, 3), ACL_ERROR_GE_SHAPE_INVALID, "[6, 3] is none");
    for (size_t gear = 0; gear < hw.hwCount; gear++) {
        OK(aclmdlSetDynamicHWSize(model.id, model.inputs, 1, hw.hw[gear][0], hw.hw[gear][1]));
        check_sums(model, 4, (int)hw.hw[gear][0], (int)hw.hw[gear][1]);
    }
    unload(model);
    finish();
}

/* H is 5, and N and W are 1 and 6, or 3 and 2. */
static void dims_gears(char **path) {
    aclmdlIODims gears[2], chosen;
    size_t count;
    Model model = load(*path);
    OK(aclmdlGetInputDynamicGearCount(model.desc, -1, &count));
    FAILS(aclmdlGetInputDynamicDims(model.desc, -1, gears, 1), ACL_ERROR_INVALID_PARAM, "gearCount");
    OK(aclmdlGetInputDynamicDims(model.desc, -1, gears, 2));
    CHECK(count == 2 && HAS_DIMS(&gears[0], 1, 2, 5, 6) && HAS_DIMS(&gears[1], 3, 2, 5, 2));
    /* The rest of it stays uninitialised, as in real programs. */
    chosen.dimCount = 4;
    memcpy(chosen.dims, gears[1].dims, 4 * sizeof(int64_t));
    OK(aclmdlSetInputDynamicDims(model.id, model.inputs, 1, &chosen));
    check_sums(model, 3, 5, 2);
    chosen.dimCount = 129;
    FAILS(aclmdlSetInputDynamicDims(model.id, model.inputs, 1, &chosen), ACL_ERROR_INVALID_PARAM, "129");
    unload(model);
    finish();
}

static void set_shape(Model model, int count, const int64_t *dims) {
    aclTensorDesc *desc = aclCreateTensorDesc(ACL_INT8, count, dims, ACL_FORMAT_NHWC);
    OK(aclmdlSetDatasetTensorDesc(model.inputs, desc, 0));
    aclDestroyTensorDesc(desc);
}

/* x is [1~4, 2, 5, 2~6]. */
static void range(char **path) {
    aclmdlIODimsRange range;
    size_t work_size, weight_size;
    Model model = load(*path);
    FAILS(aclmdlQuerySize(*path, &work_size, &weight_size), ACL_ERROR_FEATURE_UNSUPPORTED, "shape range [1~4, 2, 5, 2~6] of input \"x\"");
    OK(aclmdlGetInputDimsRange(model.desc, 0, &range));
    CHECK(range.rangeCount == 4 && range.range[3][0] == 2 && range.range[3][1] == 6);
    CHECK(aclmdlGetNumInputs(model.desc) == 1 && aclmdlGetOutputSizeByIndex(model.desc, 0) == 160);
    FAILS(aclmdlExecute(model.id, model.inputs, model.outputs), ACL_ERROR_GE_SHAPE_INVALID, "aclmdlSetDatasetTensorDesc");
    for (int n = 1; n <= 4; n++) {
        set_shape(model, 4, (int64_t[]){n, 2, 5, 7 - n});
        check_sums(model, n, 5, 7 - n);
    }
    set_shape(model, 4, (int64_t[]){1, 2, 5, 7});
    FAILS(aclmdlExecute(model.id, model.inputs, model.outputs), ACL_ERROR_GE_SHAPE_INVALID, "2~6");
    unload(model);
    finish();
}

static void open_shape(char **path) {
    size_t work_size, weight_size;
    uint32_t id;
    Model model = load(*path);
    FAILS(aclmdlQuerySize(*path, &work_size, &weight_size), ACL_ERROR_FEATURE_UNSUPPORTED, "aclmdlLoadFromFile");
    void *work = buffer_address(model.inputs, 0);
    FAILS(aclmdlLoadFromFileWithMem(*path, &id, work, 960, NULL, 0), ACL_ERROR_FEATURE_UNSUPPORTED, "of input \"x\"");
    CHECK(!aclmdlGetInputSizeByIndex(model.desc, 0) && !buffer_address(model.outputs, 0));
    set_shape(model, 4, (int64_t[]){3, 2, 4, 5});
    check_sums(model, 3, 4, 5);
    unload(model);
    finish();
}

/* y holds the places of the elements of x, float[4], that are not zero. */
static void sized_by_data(char **path) {
    int64_t places[3];
    Model model = load(*path);
    upload(buffer_address(model.inputs, 0), (float[]){0, 1, 0, 1}, 16);
    OK(aclmdlExecuteAsync(model.id, model.inputs, model.outputs, NULL) || aclrtSynchronizeStream(NULL));
    CHECK(aclGetTensorDescDim(aclmdlGetDatasetTensorDesc(model.outputs, 0), 1) == 2);
    download(places, buffer_address(model.outputs, 0), 16);
    CHECK(places[0] == 1 && places[1] == 3);
    upload(buffer_address(model.inputs, 0), (float[]){1, 1, 0, 1}, 16);
    FAILS(aclmdlExecute(model.id, model.inputs, model.outputs), ACL_ERROR_RT_MODEL_EXECUTE, "16 bytes, and 24 are needed");
    unload(model);
    finish();
}

static int exceptions;

static void on_exception(aclrtExceptionInfo *info) {
    char name[5];
    aclTensorDesc *inputs, *outputs;
    size_t input_count, output_count;
    int64_t index;
    CHECK(aclrtGetErrorCodeFromExceptionInfo(info) == ACL_ERROR_RT_MODEL_EXECUTE);
    OK(aclmdlCreateAndGetOpDesc(aclrtGetDeviceIdFromExceptionInfo(info), aclrtGetStreamIdFromExceptionInfo(info),
                                aclrtGetTaskIdFromExceptionInfo(info), name, sizeof name, &inputs,
                                &input_count, &outputs, &output_count));
    CHECK(!strcmp(name, "look") && input_count == 2 && output_count == 0);
    aclTensorDesc *second = aclGetTensorDescByIndex(inputs, 1);
    download(&index, aclGetTensorDescAddress(second), aclGetTensorDescSize(second));
    CHECK(aclGetTensorDescType(second) == ACL_INT64 && index == 9);
    aclDestroyTensorDesc(inputs);
    aclDestroyTensorDesc(outputs);
    exceptions++;
}

/* The node "lookup" gives element x, an int64, of {10, 20, 30}. */
static void failures(char **path) {
    aclrtStream stream;
    aclrtEvent event;
    float y;
    Model model = load(*path);
    char *flag = on_device(1);
    OK(aclrtSetExceptionInfoCallback(on_exception) || aclrtCreateStream(&stream) || aclrtCreateEvent(&event));
    upload(buffer_address(model.inputs, 0), &(int64_t){9}, 8);
    FAILS(aclmdlExecute(model.id, model.inputs, model.outputs), ACL_ERROR_RT_MODEL_EXECUTE, "lookup");
    for (int stops = 0; stops <= 1; stops++) {
        OK(aclrtSetStreamFailureMode(stream, stops ? ACL_STOP_ON_FAILURE : ACL_CONTINUE_ON_FAILURE));
        OK(aclrtMemset(flag, 1, 0, 1) || aclmdlExecuteAsync(model.id, model.inputs, model.outputs, stream));
        OK(aclrtMemsetAsync(flag, 1, 1, 1, stream) || aclrtRecordEvent(event, stream));
        FAILS(aclrtSynchronizeEvent(event), ACL_ERROR_RT_MODEL_EXECUTE, "lookup");
        FAILS(aclrtSynchronizeStream(stream), ACL_ERROR_RT_MODEL_EXECUTE, "aclmdlExecuteAsync, task");
        CHECK(first_byte(flag) == !stops);
    }
    CHECK(exceptions == 3);
    upload(buffer_address(model.inputs, 0), &(int64_t){1}, 8);
    OK(aclmdlExecuteAsync(model.id, model.inputs, model.outputs, stream) || aclrtSynchronizeStream(stream));
    download(&y, buffer_address(model.outputs, 0), 4);
    CHECK(y == 20);
    OK(aclrtDestroyStream(stream) || aclrtDestroyEvent(event) || aclrtFree(flag));
    unload(model);
    finish();
}

static aclrtStream failing[2];

static void wait_in_handler(aclrtExceptionInfo *info) {
    int32_t id;
    OK(aclrtStreamGetId(failing[0], &id));
    aclrtStream own = failing[aclrtGetStreamIdFromExceptionInfo(info) != (uint32_t)id];
    FAILS(aclrtSynchronizeStream(own), ACL_ERROR_INVALID_PARAM, "for ever");
}

static void never_called(void *unused) { CHECK(0); }

static void after_failures(char **path) {
    Model model = load(*path);
    upload(buffer_address(model.inputs, 0), &(int64_t){9}, 8);
    OK(aclrtSetExceptionInfoCallback(wait_in_handler) || aclrtCreateStream(&failing[0]) || aclrtCreateStream(&failing[1]));
    for (int index = 0; index < 2; index++) {
        OK(aclmdlExecuteAsync(model.id, model.inputs, model.outputs, failing[index]));
    }
    FAILS(aclrtSynchronizeDevice(), ACL_ERROR_RT_MODEL_EXECUTE, "; aclmdlExecuteAsync, task 1");

    /* A callback that is dropped is not waited for afterwards. */
    aclrtStream stream = failing[0];
    OK(aclrtSetStreamFailureMode(stream, ACL_STOP_ON_FAILURE) || aclrtSubscribeReport((uint64_t)pthread_self(), stream));
    OK(aclmdlExecuteAsync(model.id, model.inputs, model.outputs, stream));
    OK(aclrtLaunchCallback(never_called, NULL, ACL_CALLBACK_BLOCK, stream));
    FAILS(aclrtSynchronizeStreamWithTimeout(stream, 100000), ACL_ERROR_RT_MODEL_EXECUTE, "lookup");
    OK(aclrtSynchronizeStream(stream) || aclrtDestroyStream(stream) || aclrtDestroyStream(failing[1]));
    unload(model);
    finish();
}

/* The two models look their input up in different tables. */
static void shared_weights(char **paths) {
    enum { SIZE = 1 << 16 };
    const aclError invalid = ACL_ERROR_INVALID_PARAM;
    uint32_t first, twin, other;
    float y;
    start();
    char *work = on_device(SIZE), *weights = on_device(SIZE);
    OK(aclmdlLoadFromFileWithMem(paths[0], &first, work, SIZE, weights, SIZE));
    OK(aclmdlLoadFromFileWithMem(paths[0], &twin, work, SIZE, weights, SIZE) || aclmdlUnload(twin));
    FAILS(aclmdlLoadFromFileWithMem(paths[1], &other, weights, SIZE, NULL, 0), invalid, "another model's weights");
    FAILS(aclmdlLoadFromFileWithMem(paths[1], &other, NULL, 0, work, SIZE), invalid, "another model's work");
    Model model = describe(first);
    upload(buffer_address(model.inputs, 0), &(int64_t){1}, 8);
    OK(aclmdlExecute(first, model.inputs, model.outputs));
    download(&y, buffer_address(model.outputs, 0), 4);
    CHECK(y == 20);

    OK(aclmdlLoadFromFileWithMem(paths[1], &other, work, SIZE, weights, SIZE));
    FAILS(aclmdlExecute(first, model.inputs, model.outputs), ACL_ERROR_RT_MODEL_EXECUTE, "another model was loaded");
    OK(aclmdlExecute(other, model.inputs, model.outputs) || aclmdlUnload(other));
    download(&y, buffer_address(model.outputs, 0), 4);
    CHECK(y == 2);
    unload(model);
    OK(aclrtFree(work) || aclrtFree(weights));
    finish();
}

/* Prints what the query and the load say. */
static void refused(char **path) {
    size_t work_size, weight_size;
    uint32_t id;
    start();
    FAILS(aclmdlQuerySize(NULL, &work_size, &weight_size), ACL_ERROR_INVALID_PARAM, "fileName");
    FAILS(aclmdlQuerySize(*path, NULL, &weight_size), ACL_ERROR_INVALID_PARAM, "workSize");
    FAILS(aclmdlQuerySizeFromMem(NULL, 9, &work_size, &weight_size), ACL_ERROR_INVALID_PARAM, "null");
    printf("%d ", aclmdlQuerySize(*path, &work_size, &weight_size));
    printf("%d ", aclmdlLoadFromFile(*path, &id));
    puts(aclGetRecentErrMsg());
    finish();
}

int main(int argc, char **argv) {
    const Scenario all[] = {
        SCENARIO(fixed), SCENARIO(buffer_mistakes), SCENARIO(batch_gears),   SCENARIO(image_gears),
        SCENARIO(dims_gears), SCENARIO(range),      SCENARIO(open_shape),    SCENARIO(sized_by_data),
        SCENARIO(failures),   SCENARIO(after_failures), SCENARIO(shared_weights), SCENARIO(refused),
    };
    run_scenario(argv, all, COUNT(all));
    return 0;
}
