/* flips MODEL.om ROUNDS INPUT.bin...
 *
 * Flips bits in the weight memory that it has lent to a model, between calls. Prints how many of the
 * first output's answers were harmful, and fails if any call does. */
#include <math.h>

#include "check.h"

static size_t draw(size_t count) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(state >> 24) % count;
}

static void flip(unsigned char *byte, size_t bit) {
    unsigned char flipped = first_byte(byte) ^ (unsigned char)(1 << bit);
    upload(byte, &flipped, 1);
}

static int is_harmful(const float *found, const float *right, size_t count) {
    double gap = 0, norm = 0;
    size_t top = 0, right_top = 0;
    for (size_t at = 0; at < count; at++) {
        gap += pow((double)found[at] - right[at], 2);
        norm += pow(right[at], 2);
        top = found[at] > found[top] ? at : top;
        right_top = right[at] > right[right_top] ? at : right_top;
    }
    return !(sqrt(gap) <= 1e-3 * sqrt(norm)) || top != right_top;
}

int main(int argc, char **argv) {
    start();
    size_t work_size, weight_size, size;
    OK(aclmdlQuerySize(argv[1], &work_size, &weight_size));
    unsigned char *work = on_device(work_size), *weights = on_device(weight_size);
    uint32_t model;
    OK(aclmdlLoadFromFileWithMem(argv[1], &model, work, work_size, weights, weight_size));

    aclmdlDataset *inputs = aclmdlCreateDataset(), *outputs = aclmdlCreateDataset();
    for (int index = 3; index < argc; index++) {
        void *bytes = read_file(argv[index], &size);
        upload(add_buffer(inputs, size), bytes, size);
        free(bytes);
    }
    aclmdlDesc *description = aclmdlCreateDesc();
    OK(aclmdlGetDesc(description, model));
    size = aclmdlGetOutputSizeByIndex(description, 0);
    float *output = add_buffer(outputs, size), *right = malloc(size), *found = malloc(size);
    OK(aclmdlExecute(model, inputs, outputs));
    download(right, output, size);

    int harmful = 0;
    for (int round = atoi(argv[2]); round > 0; round--) {
        for (size_t count = 1 + draw(8); count > 0; count--) {
            flip(weights + draw(weight_size), draw(8));
        }
        OK(aclmdlExecute(model, inputs, outputs));
        download(found, output, size);
        harmful += is_harmful(found, right, size / sizeof *right);
    }
    printf("%d\n", harmful);

    free(right);
    free(found);
    OK(aclmdlDestroyDesc(description));
    destroy_set(inputs);
    destroy_set(outputs);
    OK(aclmdlUnload(model));
    OK(aclrtFree(work) || aclrtFree(weights));
    finish();
    return 0;
}
