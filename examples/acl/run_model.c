/* Runs a model of one input in memory that the program supplies, and prints the largest element of
 * its first output, which must be float.
 *
 *   cc run_model.c -o run_model $(pkg-config --cflags --libs ascendcl)
 *   ./run_model model.om input.bin */
#include <acl/acl.h>
#include <stdlib.h>

static void expect(bool holds, const char *otherwise) {
    if (!holds) {
        fprintf(stderr, "%s\n", otherwise);
        exit(1);
    }
}

static void check(aclError code) { expect(code == ACL_SUCCESS, aclGetRecentErrMsg()); }

static void *device_memory(size_t size) {
    void *address;
    check(aclrtMalloc(&address, size, ACL_MEM_MALLOC_HUGE_FIRST));
    return address;
}

static void *add_buffer(aclmdlDataset *set, size_t size) {
    void *address = device_memory(size);
    check(aclmdlAddDatasetBuffer(set, aclCreateDataBuffer(address, size)));
    return address;
}

int main(int argc, char **argv) {
    expect(argc == 3, "usage: run_model MODEL.om INPUT.bin");
    aclrtStream stream;
    check(aclInit(NULL));
    check(aclrtSetDevice(0));
    check(aclrtCreateStream(&stream));

    uint32_t model;
    size_t work_size, weight_size;
    check(aclmdlQuerySize(argv[1], &work_size, &weight_size));
    void *work = device_memory(work_size), *weights = device_memory(weight_size);
    check(aclmdlLoadFromFileWithMem(argv[1], &model, work, work_size, weights, weight_size));
    printf("work memory: %zu bytes; weight memory: %zu bytes\n", work_size, weight_size);

    aclmdlDesc *desc = aclmdlCreateDesc();
    check(aclmdlGetDesc(desc, model));
    expect(aclmdlGetOutputDataType(desc, 0) == ACL_FLOAT, "the first output is not float");
    size_t input_size = aclmdlGetInputSizeByIndex(desc, 0);
    size_t output_size = aclmdlGetOutputSizeByIndex(desc, 0);
    aclmdlDataset *inputs = aclmdlCreateDataset(), *outputs = aclmdlCreateDataset();
    void *input = add_buffer(inputs, input_size), *output = add_buffer(outputs, output_size);
    for (size_t index = 1; index < aclmdlGetNumOutputs(desc); index++) {
        add_buffer(outputs, aclmdlGetOutputSizeByIndex(desc, index));
    }

    void *bytes, *result;
    check(aclrtMallocHost(&bytes, input_size));
    check(aclrtMallocHost(&result, output_size));
    FILE *file = fopen(argv[2], "rb");
    expect(file, "cannot open the input");
    expect(fread(bytes, 1, input_size, file) == input_size && fgetc(file) == EOF,
           "the file has not the size of the model's input");
    fclose(file);

    check(aclrtMemcpyAsync(input, input_size, bytes, input_size, ACL_MEMCPY_HOST_TO_DEVICE, stream));
    check(aclmdlExecuteAsync(model, inputs, outputs, stream));
    check(aclrtMemcpyAsync(result, output_size, output, output_size, ACL_MEMCPY_DEVICE_TO_HOST, stream));
    check(aclrtSynchronizeStream(stream));

    const float *scores = (const float *)result;
    size_t best = 0;
    for (size_t index = 1; index < output_size / sizeof *scores; index++) {
        best = scores[index] > scores[best] ? index : best;
    }
    printf("largest: element %zu, %g\n", best, scores[best]);

    /* The end of the process frees the rest. */
    check(aclmdlUnload(model));
    check(aclrtDestroyStream(stream));
    check(aclrtResetDevice(0));
    check(aclFinalize());
    return 0;
}
