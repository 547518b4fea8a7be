/* exact_memory MODEL FOLDER [MODEL FOLDER ...]
 *
 * Runs models in memory of exactly the queried sizes, which is dirty at the start and has guard
 * bytes behind it. They share one work buffer, and run at once on streams of their own. A folder
 * has input0.bin and so on, and gets output0.bin and so on. */
#include "check.h"

enum { GUARD = 4096, DIRT = 0xa5, MAX_MODELS = 4, ROUNDS = 2 };

typedef struct {
    uint32_t id;
    size_t work_size, weight_size;
    char *weights;
    aclmdlDataset *inputs, *outputs;
    aclrtStream stream;
} Model;

static char *guarded(size_t size) {
    char *block = on_device(size + GUARD);
    OK(aclrtMemset(block, size + GUARD, DIRT, size + GUARD));
    return block;
}

static void check_guard(const char *block, size_t size) {
    unsigned char guard[GUARD];
    download(guard, block + size, GUARD);
    for (size_t index = 0; index < GUARD; index++) {
        CHECK(guard[index] == DIRT);
    }
}

static void load(Model *model, const char *path, char *work) {
    const aclError invalid = ACL_ERROR_INVALID_PARAM;
    size_t work_size = model->work_size, weight_size = model->weight_size, size, again[2];
    char *weights = model->weights = guarded(weight_size);
    uint32_t *id = &model->id;
    FAILS(aclmdlLoadFromFileWithMem(path, id, work, work_size - 1, weights, weight_size), invalid, "work memory");
    FAILS(aclmdlLoadFromFileWithMem(path, id, work, work_size, weights, weight_size - 1), invalid, "weight memory");
    OK(aclmdlLoadFromFileWithMem(path, id, work, work_size, weights, weight_size) || aclmdlUnload(*id));

    OK(aclrtMemset(weights, weight_size, DIRT, weight_size));
    void *bytes = read_file(path, &size);
    OK(aclmdlQuerySizeFromMem(bytes, size, &again[0], &again[1]));
    CHECK(again[0] == work_size && again[1] == weight_size);
    FAILS(aclmdlLoadFromMemWithMem(bytes, size, id, work, work_size - 1, weights, weight_size), invalid, "work memory");
    OK(aclmdlLoadFromMemWithMem(bytes, size, id, work, work_size, weights, weight_size));
    memset(bytes, 0, size);
    free(bytes);
}

static void bind(Model *model, const char *folder) {
    char path[4096];
    aclmdlDesc *desc = aclmdlCreateDesc();
    OK(aclmdlGetDesc(desc, model->id) || aclrtCreateStream(&model->stream));
    model->inputs = aclmdlCreateDataset();
    model->outputs = aclmdlCreateDataset();
    for (size_t index = 0, size; index < aclmdlGetNumInputs(desc); index++) {
        snprintf(path, sizeof path, "%s/input%zu.bin", folder, index);
        void *bytes = read_file(path, &size);
        CHECK(size == aclmdlGetInputSizeByIndex(desc, index));
        upload(add_buffer(model->inputs, size), bytes, size);
        free(bytes);
    }
    for (size_t index = 0; index < aclmdlGetNumOutputs(desc); index++) {
        size_t size = aclmdlGetOutputSizeByIndex(desc, index);
        OK(aclmdlAddDatasetBuffer(model->outputs, aclCreateDataBuffer(guarded(size), size)));
    }
    OK(aclmdlDestroyDesc(desc));
}

static void save_outputs(const Model *model, const char *folder) {
    char path[4096];
    for (size_t index = 0; index < aclmdlGetDatasetNumBuffers(model->outputs); index++) {
        size_t size = aclGetDataBufferSizeV2(aclmdlGetDatasetBuffer(model->outputs, index));
        void *bytes = malloc(size);
        download(bytes, buffer_address(model->outputs, index), size);
        check_guard(buffer_address(model->outputs, index), size);
        snprintf(path, sizeof path, "%s/output%zu.bin", folder, index);
        FILE *file = fopen(path, "wb");
        CHECK(file && fwrite(bytes, 1, size, file) == size && !fclose(file));
        free(bytes);
    }
}

int main(int argc, char **argv) {
    Model models[MAX_MODELS];
    size_t count = (size_t)argc / 2, work_size = 0;
    CHECK(argc % 2 && count <= MAX_MODELS);
    start();
    for (size_t index = 0; index < count; index++) {
        Model *model = &models[index];
        OK(aclmdlQuerySize(argv[1 + 2 * index], &model->work_size, &model->weight_size));
        printf("%zu %zu\n", model->work_size, model->weight_size);
        work_size = model->work_size > work_size ? model->work_size : work_size;
    }
    char *work = guarded(work_size);
    for (size_t index = 0; index < count; index++) {
        load(&models[index], argv[1 + 2 * index], work);
        bind(&models[index], argv[2 + 2 * index]);
    }
    for (size_t run = 0; run < ROUNDS * count; run++) {
        Model *model = &models[run % count];
        OK(aclmdlExecuteAsync(model->id, model->inputs, model->outputs, model->stream));
    }
    OK(aclrtSynchronizeDevice());
    check_guard(work, work_size);
    for (size_t index = 0; index < count; index++) {
        Model *model = &models[index];
        save_outputs(model, argv[2 + 2 * index]);
        check_guard(model->weights, model->weight_size);
        OK(aclmdlUnload(model->id) || aclrtFree(model->weights) || aclrtDestroyStream(model->stream));
        destroy_set(model->inputs);
        destroy_set(model->outputs);
    }
    OK(aclrtFree(work));
    finish();
    return 0;
}
