/* Learns to spell a word by gradient descent on the CTC loss.
 *
 *   source target/dist/set_env.sh
 *   cc examples/acl/ctc_loss.c $(pkg-config --cflags --libs ascendcl) -lm -o ctc_loss && ./ctc_loss
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_ctc_loss.h"
#include "aclnnop/aclnn_ctc_loss_backward.h"

enum { FRAMES = 12, CLASSES = 5, LABELS = 5, STATES = 2 * LABELS + 1, BLANK = 0, STEPS = 100 };

static const char ALPHABET[CLASSES] = {'-', 'e', 'h', 'l', 'o'};
static const int32_t HELLO[LABELS] = {2, 1, 3, 3, 4};

typedef struct {
    aclTensor *handle;
    void *memory;
    size_t size;
} Tensor;

static void check(int status) {
    if (status != ACL_SUCCESS) {
        fprintf(stderr, "error %d: %s\n", status, aclGetRecentErrMsg());
        exit(EXIT_FAILURE);
    }
}

/* A dense tensor of 4-byte elements, with up to three axes. */
static Tensor create(aclDataType type, uint64_t rank, const int64_t *shape) {
    int64_t strides[3], count = 1;
    for (uint64_t axis = rank; axis-- > 0; count *= shape[axis]) {
        strides[axis] = count;
    }
    Tensor tensor = {.size = (size_t)count * 4};
    check(aclrtMalloc(&tensor.memory, tensor.size, ACL_MEM_MALLOC_HUGE_FIRST));
    tensor.handle =
        aclCreateTensor(shape, rank, type, strides, 0, ACL_FORMAT_ND, shape, rank, tensor.memory);
    return tensor;
}

static void destroy(Tensor tensor) {
    check(aclDestroyTensor(tensor.handle));
    check(aclrtFree(tensor.memory));
}

static void upload(Tensor tensor, const void *host) {
    check(aclrtMemcpy(tensor.memory, tensor.size, host, tensor.size, ACL_MEMCPY_HOST_TO_DEVICE));
}

static void download(void *host, Tensor tensor) {
    check(aclrtMemcpy(host, tensor.size, tensor.memory, tensor.size, ACL_MEMCPY_DEVICE_TO_HOST));
}

typedef aclnnStatus SecondPhase(void *, uint64_t, aclOpExecutor *, aclrtStream);

static void run(SecondPhase *launch, uint64_t size, aclOpExecutor *executor, aclrtStream stream) {
    void *workspace = NULL;
    if (size > 0) {
        check(aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST));
    }
    check(launch(workspace, size, executor, stream));
    /* A label that is out of range is reported here. */
    check(aclrtSynchronizeStream(stream));
    if (size > 0) {
        check(aclrtFree(workspace));
    }
}

static void log_softmax(float row[CLASSES]) {
    float total = 0;
    for (int c = 0; c < CLASSES; c++) {
        total += expf(row[c]);
    }
    for (int c = 0; c < CLASSES; c++) {
        row[c] -= logf(total);
    }
}

/* Prints the likeliest class of each frame, and the text that those spell. */
static void report(int step, float loss, float scores[FRAMES][CLASSES]) {
    char path[FRAMES + 1] = {0}, text[FRAMES + 1] = {0};
    for (int t = 0, length = 0; t < FRAMES; t++) {
        int best = 0;
        for (int c = 1; c < CLASSES; c++) {
            best = scores[t][c] > scores[t][best] ? c : best;
        }
        path[t] = ALPHABET[best];
        if (best != BLANK && (t == 0 || path[t] != path[t - 1])) {
            text[length++] = path[t];
        }
    }
    printf("step %3d  loss %7.4f  %s  \"%s\"\n", step, loss, path, text);
}

int main(void) {
    aclrtStream stream;
    check(aclInit(NULL));
    check(aclrtSetDevice(0));
    check(aclrtCreateStream(&stream));

    /* A batch of one sample. */
    Tensor log_probs = create(ACL_FLOAT, 3, (int64_t[]){FRAMES, 1, CLASSES});
    Tensor gradient = create(ACL_FLOAT, 3, (int64_t[]){FRAMES, 1, CLASSES});
    Tensor log_alpha = create(ACL_FLOAT, 3, (int64_t[]){1, FRAMES, STATES});
    Tensor targets = create(ACL_INT32, 2, (int64_t[]){1, LABELS});
    Tensor loss = create(ACL_FLOAT, 1, (int64_t[]){1});
    Tensor weight = create(ACL_FLOAT, 1, (int64_t[]){1});
    aclIntArray *frames = aclCreateIntArray((int64_t[]){FRAMES}, 1);
    aclIntArray *labels = aclCreateIntArray((int64_t[]){LABELS}, 1);
    upload(targets, HELLO);
    upload(weight, &(float){1});

    float scores[FRAMES][CLASSES] = {{0}}, slopes[FRAMES][CLASSES], value;
    for (int step = 0; step <= STEPS; step++) {
        for (int t = 0; t < FRAMES; t++) {
            log_softmax(scores[t]);
        }
        upload(log_probs, scores);

        uint64_t size;
        aclOpExecutor *executor;
        check(aclnnCtcLossGetWorkspaceSize(log_probs.handle, targets.handle, frames, labels, BLANK,
                                           false, loss.handle, log_alpha.handle, &size, &executor));
        run(aclnnCtcLoss, size, executor, stream);
        check(aclnnCtcLossBackwardGetWorkspaceSize(weight.handle, log_probs.handle, targets.handle,
                                                   frames, labels, loss.handle, log_alpha.handle,
                                                   BLANK, false, gradient.handle, &size, &executor));
        run(aclnnCtcLossBackward, size, executor, stream);
        download(&value, loss);
        download(slopes, gradient);

        if (step % 20 == 0) {
            report(step, value, scores);
        }
        /* The gradient is already that for the scores before the softmax. */
        for (int t = 0; t < FRAMES; t++) {
            for (int c = 0; c < CLASSES; c++) {
                scores[t][c] -= slopes[t][c];
            }
        }
    }

    check(aclDestroyIntArray(frames));
    check(aclDestroyIntArray(labels));
    Tensor tensors[] = {log_probs, gradient, log_alpha, targets, loss, weight};
    for (size_t i = 0; i < sizeof tensors / sizeof *tensors; i++) {
        destroy(tensors[i]);
    }
    check(aclrtDestroyStream(stream));
    check(aclrtResetDevice(0));
    check(aclFinalize());
    return EXIT_SUCCESS;
}
