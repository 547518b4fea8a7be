/* Counts the allocations of every thread from an operator's launch to the end of its work. */
#include <aclnnop/aclnn_add.h>
#include <aclnnop/aclnn_cat.h>
#include <aclnnop/aclnn_copy.h>
#include <aclnnop/aclnn_embedding.h>
#include <aclnnop/aclnn_gelu.h>
#include <aclnnop/aclnn_index_copy.h>
#include <aclnnop/aclnn_silent_check.h>
#include <errno.h>
#include <stdatomic.h>

#include "check.h"

enum { SIDE = 300, BYTES = 16 * SIDE * SIDE, PARTS = 400 };

static atomic_long allocations;

/* The program's own definitions take the place of the C library's, for libascendcl too. */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    allocations++;
    return __libc_calloc(count, size);
}

void *realloc(void *old, size_t size) {
    allocations++;
    return __libc_realloc(old, size);
}

int posix_memalign(void **address, size_t alignment, size_t size) {
    allocations++;
    return (*address = __libc_memalign(alignment, size)) ? 0 : ENOMEM;
}

static void *zeros(void) {
    void *data = on_device(BYTES);
    OK(aclrtMemset(data, BYTES, 0, BYTES));
    return data;
}

static aclTensor *view(aclDataType type, int rank, int64_t rows, int64_t *strides, void *data) {
    return aclCreateTensor((int64_t[]){rows, SIDE}, rank, type, strides, 0, 2, NULL, 0, data);
}

static aclTensor *list_of(aclDataType type, int64_t count) {
    return view(type, 1, count, NULL, zeros());
}

#define RUN(name, ...)                                                    \
    do {                                                                  \
        uint64_t size;                                                    \
        aclOpExecutor *executor;                                          \
        long before = allocations;                                        \
        OK(aclnn##name##GetWorkspaceSize(__VA_ARGS__, &size, &executor)); \
        CHECK(allocations > before);                                      \
        void *workspace = on_device(size + 1);                            \
        before = allocations;                                             \
        OK(aclnn##name(workspace, size, executor, NULL));                 \
        OK(aclrtSynchronizeStream(NULL));                                 \
        CHECK(allocations == before);                                     \
    } while (0)

int main(void) {
    start();
    float two = 2;
    aclScalar *alpha = aclCreateScalar(&two, ACL_FLOAT);
    aclTensor *x = view(ACL_FLOAT, 2, SIDE, NULL, zeros());
    aclTensor *y = view(ACL_FLOAT, 2, SIDE, NULL, zeros());
    aclTensor *turned = view(ACL_FLOAT16, 2, SIDE, (int64_t[]){1, SIDE}, zeros());
    aclTensor *gaps = view(ACL_FLOAT, 2, SIDE, (int64_t[]){3 * SIDE, 2}, (char *)zeros() + 1);
    aclTensor *indices = view(ACL_INT32, 1, SIDE, NULL, zeros());
    const aclTensor *parts[PARTS];
    void *row = zeros();
    for (int part = 0; part < PARTS; part++) {
        parts[part] = view(ACL_FLOAT, 2, 1, NULL, row);
    }
    aclTensorList *list = aclCreateTensorList(parts, PARTS);
    aclTensor *joined = view(ACL_FLOAT, 2, PARTS, NULL, zeros());

    /* A thread allocates when it first sleeps on a lock. In strict mode this makes both do so. */
    OK(aclrtMemsetAsync(row, 1, 0, 1, NULL));
    OK(aclrtSynchronizeStream(NULL));

    RUN(Gelu, x, y);
    RUN(Add, gaps, turned, alpha, y);
    RUN(InplaceAdd, gaps, x, alpha);
    RUN(InplaceCopy, turned, gaps);
    RUN(Embedding, x, indices, gaps);
    RUN(InplaceIndexCopy, gaps, 1, indices, x);
    RUN(Cat, list, 0, joined);
    RUN(SilentCheck, list_of(ACL_FLOAT, 1), x, list_of(ACL_FLOAT, 3), list_of(ACL_INT64, 1), 8,
        1e6f, 1e5f, 1e4f, 5e3f, 2, list_of(ACL_INT32, 1));
}
