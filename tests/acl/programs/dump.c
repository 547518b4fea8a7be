/* Dumps. Each scenario runs in a folder with the models first.om and second.om, which take a float
 * matrix of 2 by 4, and the configuration files that it names. */
#include <acl/acl_dump.h>
#include <aclnnop/aclnn_div.h>
#include <aclnnop/aclnn_index_select.h>
#include <aclnnop/aclnn_mul.h>
#include <stddef.h>

#include "check.h"

_Static_assert(offsetof(acldumpChunk, dataBuf) == 4116 && sizeof(acldumpChunk) == 4120, "layout");

static const float VALUES[] = {1, -2, 3, -4, 5, -6, 7, 0};

static uint32_t load(const char *path) {
    uint32_t model;
    OK(aclmdlLoadFromFile(path, &model));
    return model;
}

typedef struct {
    aclmdlDataset *inputs, *outputs;
} Sets;

static Sets sets_for(uint32_t model) {
    Sets sets = {aclmdlCreateDataset(), aclmdlCreateDataset()};
    aclmdlDesc *description = aclmdlCreateDesc();
    OK(aclmdlGetDesc(description, model));
    upload(add_buffer(sets.inputs, sizeof VALUES), VALUES, sizeof VALUES);
    add_buffer(sets.outputs, aclmdlGetOutputSizeByIndex(description, 0));
    OK(aclmdlDestroyDesc(description));
    return sets;
}

static void destroy(Sets sets) {
    destroy_set(sets.inputs);
    destroy_set(sets.outputs);
}

static aclError execute(uint32_t model) {
    Sets sets = sets_for(model);
    aclError code = aclmdlExecute(model, sets.inputs, sets.outputs);
    destroy(sets);
    return code;
}

static FILE *joined;
static int files, refusal;

/* Joins the chunks into received/N, and lists each file's name. */
static int32_t receive(const acldumpChunk *chunk, int32_t size) {
    CHECK(chunk->offset == -1 && size == (int32_t)(sizeof *chunk + chunk->bufLen));
    if (refusal) {
        FAILS(aclmdlFinalizeDump(), ACL_ERROR_INVALID_PARAM, "own callback");
        return refusal;
    }
    if (!joined) {
        char path[32];
        snprintf(path, sizeof path, "received/%d", files++);
        CHECK((joined = fopen(path, "wb")));
        puts(chunk->fileName);
    }
    CHECK(fwrite(chunk->dataBuf, 1, chunk->bufLen, joined) == chunk->bufLen);
    if (chunk->isLastChunk) {
        CHECK(!fclose(joined));
        joined = NULL;
    }
    return 0;
}

/* The specification's four sequences. */

static void two_models_two_settings(char **arguments) {
    start();
    const char *models[] = {"first.om", "second.om"};
    for (int index = 0; index < 2; index++) {
        OK(aclmdlInitDump());
        OK(aclmdlSetDump(arguments[index]));
        uint32_t model = load(models[index]);
        OK(execute(model));
        OK(aclmdlFinalizeDump());
        OK(aclmdlUnload(model));
    }
    finish();
}

static void only_the_first_execution(char **arguments) {
    start();
    OK(aclmdlInitDump());
    OK(aclmdlSetDump(arguments[0]));
    uint32_t model = load("first.om");
    OK(execute(model));
    OK(aclmdlFinalizeDump());
    OK(aclmdlUnload(model));
    OK(execute(load("first.om")));
    finish();
}

static void one_model_to_a_callback(char **arguments) {
    start();
    OK(acldumpRegCallback(receive, 0));
    OK(aclmdlInitDump());
    if (arguments[0]) {
        OK(aclmdlSetDump(arguments[0]));
    }
    uint32_t model = load("first.om");
    OK(execute(model));
    OK(aclmdlFinalizeDump());
    int arrived = files;
    CHECK(arrived && !joined);
    acldumpUnregCallback();
    OK(aclmdlUnload(model));
    finish();
    CHECK(files == arrived);
}

static void two_models_to_a_callback(char **arguments) {
    start();
    OK(acldumpRegCallback(receive, 0));
    OK(aclmdlInitDump());
    uint32_t first = load("first.om");
    OK(execute(first));
    uint32_t second = load("second.om");
    OK(execute(second));
    OK(aclmdlFinalizeDump());
    OK(aclmdlUnload(first));
    OK(aclmdlUnload(second));
    acldumpUnregCallback();
    finish();
}

/* Its restrictions. */

static void configured_by_init(char **arguments) {
    OK(aclInit(arguments[0]));
    OK(aclrtSetDevice(0));
    FAILS(aclmdlInitDump(), ACL_ERROR_DUMP_ALREADY_RUN, "aclInit");
    OK(execute(load("first.om")));
    finish();
}

static void out_of_order(char **arguments) {
    FAILS(aclmdlInitDump(), ACL_ERROR_UNINITIALIZE, "aclInit");
    start();
    FAILS(aclmdlSetDump(arguments[0]), ACL_ERROR_DUMP_NOT_RUN, "aclmdlInitDump");
    FAILS(aclmdlFinalizeDump(), ACL_ERROR_DUMP_NOT_RUN, "aclmdlInitDump");
    FAILS(acldumpRegCallback(NULL, 0), ACL_ERROR_INVALID_PARAM, "null");
    FAILS(acldumpRegCallback(receive, 1), ACL_ERROR_INVALID_PARAM, "flag");
    acldumpUnregCallback();
    uint32_t early = load("first.om");
    OK(aclmdlInitDump());
    FAILS(aclmdlInitDump(), ACL_ERROR_DUMP_ALREADY_RUN, "before");
    FAILS(aclmdlSetDump(NULL), ACL_ERROR_INVALID_PARAM, "null");
    OK(aclmdlSetDump(arguments[0]));
    OK(execute(early));
    OK(execute(load("second.om")));
    /* It ends the cycle that is still open. */
    finish();
    FAILS(aclmdlInitDump(), ACL_ERROR_UNINITIALIZE, "aclFinalize");
}

/* The rest. */

/* Prints the code and the message of the first call that fails, and runs the model three times. */
static void configure(char **arguments) {
    start();
    OK(aclmdlInitDump());
    aclError code = aclmdlSetDump(arguments[0]);
    if (!code) {
        uint32_t model = load("first.om");
        for (int run = 0; run < 3; run++) {
            OK(execute(model));
        }
        code = aclmdlFinalizeDump();
    }
    printf("%d %s", code, aclGetRecentErrMsg());
    finish();
}

/* The model's bytes are gone, and the runs are still queued, when the dump ends. */
static void from_memory_on_a_stream(char **arguments) {
    start();
    OK(aclmdlInitDump());
    OK(aclmdlSetDump(arguments[0]));
    size_t size;
    uint32_t model;
    aclrtStream stream;
    void *bytes = read_file("first.om", &size);
    OK(aclmdlLoadFromMem(bytes, size, &model));
    memset(bytes, 0, size);
    free(bytes);
    OK(aclrtCreateStream(&stream));
    Sets sets = sets_for(model);
    OK(aclmdlExecuteAsync(model, sets.inputs, sets.outputs, stream));
    OK(aclmdlExecuteAsync(model, sets.inputs, sets.outputs, stream));
    OK(aclmdlFinalizeDump());
    OK(aclrtSynchronizeStream(stream));
    destroy(sets);
    OK(aclrtDestroyStream(stream));
    finish();
}

static void failing_callback(char **arguments) {
    start();
    OK(acldumpRegCallback(receive, 0));
    OK(aclmdlInitDump());
    refusal = 7;
    OK(execute(load("first.om")));
    acldumpUnregCallback();
    FAILS(aclmdlFinalizeDump(), ACL_ERROR_WRITE_FILE, "the callback returned 7");
    OK(aclmdlInitDump());
    OK(aclmdlFinalizeDump());
    finish();
}

/* A dump of failures leaves aclmdlInitDump free, and is on the disk when the call fails. */
static void failing_model(char **arguments) {
    OK(aclInit(arguments[0]));
    OK(aclrtSetDevice(0));
    OK(aclmdlInitDump());
    OK(execute(load("first.om")));
    CHECK(execute(load("failing.om")) == ACL_ERROR_RT_MODEL_EXECUTE);
    _Exit(0);
}

#define LAUNCH(operator, ...)                                               \
    do {                                                                    \
        uint64_t size;                                                      \
        aclOpExecutor *executor;                                            \
        OK(operator##GetWorkspaceSize(__VA_ARGS__, &size, &executor));      \
        CHECK(size <= 4096);                                                \
        OK(operator(workspace, size, executor, NULL));                      \
    } while (0)

/* x is VALUES, transposed. It is squared in place, divided by itself, and indexed out of range. */
static void operators(char **arguments) {
    start();
    OK(aclmdlInitDump());
    OK(aclmdlSetDump(arguments[0]));
    int64_t shape[] = {4, 2}, strides[] = {1, 4}, all = 8, places[] = {0, 1, 2, 9};
    void *data = on_device(32), *result = on_device(32), *indices = on_device(32);
    void *workspace = on_device(4096);
    upload(data, VALUES, sizeof VALUES);
    upload(indices, places, sizeof places);
    aclTensor *x = aclCreateTensor(shape, 2, ACL_FLOAT, strides, 0, 2, &all, 1, data);
    aclTensor *y = aclCreateTensor(shape, 2, ACL_FLOAT, NULL, 0, 2, &all, 1, result);
    aclTensor *index = aclCreateTensor(shape, 1, ACL_INT64, NULL, 0, 2, shape, 1, indices);
    LAUNCH(aclnnInplaceMul, x, x);
    LAUNCH(aclnnDiv, x, x, y);
    LAUNCH(aclnnIndexSelect, x, 0, index, y);
    OK(aclmdlFinalizeDump());
    CHECK(aclrtSynchronizeStream(NULL) == ACL_ERROR_RT_AICORE_EXCEPTION);
    OK(aclDestroyTensor(x) || aclDestroyTensor(y) || aclDestroyTensor(index));
    OK(aclrtFree(data) || aclrtFree(result) || aclrtFree(indices) || aclrtFree(workspace));
    finish();
}

int main(int argc, char **argv) {
    static const Scenario scenarios[] = {
        SCENARIO(two_models_two_settings), SCENARIO(only_the_first_execution),
        SCENARIO(one_model_to_a_callback), SCENARIO(two_models_to_a_callback),
        SCENARIO(configured_by_init),      SCENARIO(out_of_order),
        SCENARIO(configure),               SCENARIO(from_memory_on_a_stream),
        SCENARIO(failing_callback),        SCENARIO(failing_model),
        SCENARIO(operators),
    };
    CHECK(argc > 1);
    run_scenario(argv, scenarios, COUNT(scenarios));
    return 0;
}
