/* What the test programs share. Each runs the scenario that its first argument names. */
#ifndef CHECK_H
#define CHECK_H

#include <acl/acl.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define CHECK(condition)                                                                  \
    do {                                                                                  \
        if (!(condition)) {                                                               \
            fprintf(stderr, "%s:%d: %s\nlast message: %s\n", __FILE__, __LINE__, #condition, \
                    aclGetRecentErrMsg());                                                \
            exit(1);                                                                      \
        }                                                                                 \
    } while (0)

#define OK(call) CHECK((call) == ACL_SUCCESS)

/* The message must begin with the function's name, and hold `words`. */
#define FAILS(call, code, words)                                          \
    do {                                                                  \
        CHECK((call) == (code));                                          \
        CHECK(!strncmp(aclGetRecentErrMsg(), #call, strcspn(#call, "("))); \
        CHECK(strstr(aclGetRecentErrMsg(), words));                       \
    } while (0)

typedef struct {
    const char *name;
    void (*run)(char **arguments);
} Scenario;

#define SCENARIO(function) {#function, function}

static inline void run_scenario(char **argv, const Scenario *scenarios, size_t count) {
    size_t index = 0;
    while (index < count && strcmp(scenarios[index].name, argv[1])) {
        index++;
    }
    CHECK(index < count);
    scenarios[index].run(argv + 2);
}

static inline void start(void) {
    OK(aclInit(NULL));
    OK(aclrtSetDevice(0));
}

static inline void finish(void) {
    size_t available, total;
    OK(aclrtGetMemInfo(ACL_HBM_MEM, &available, &total));
    CHECK(available == total);
    OK(aclrtResetDevice(0));
    OK(aclFinalize());
}

static inline void *on_device(size_t size) {
    void *address;
    OK(aclrtMalloc(&address, size, ACL_MEM_MALLOC_HUGE_FIRST));
    return address;
}

static inline void upload(void *device, const void *host, size_t size) {
    OK(aclrtMemcpy(device, size, host, size, ACL_MEMCPY_HOST_TO_DEVICE));
}

static inline void download(void *host, const void *device, size_t size) {
    OK(aclrtMemcpy(host, size, device, size, ACL_MEMCPY_DEVICE_TO_HOST));
}

static inline unsigned char first_byte(const void *device) {
    unsigned char byte;
    download(&byte, device, 1);
    return byte;
}

static inline void *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    CHECK(file && !fseek(file, 0, SEEK_END));
    *size = (size_t)ftell(file);
    void *bytes = malloc(*size + 1);
    rewind(file);
    CHECK(bytes && fread(bytes, 1, *size, file) == *size && !fclose(file));
    return bytes;
}

static inline void *add_buffer(aclmdlDataset *set, size_t size) {
    void *address = on_device(size);
    OK(aclmdlAddDatasetBuffer(set, aclCreateDataBuffer(address, size)));
    return address;
}

static inline void *buffer_address(const aclmdlDataset *set, size_t index) {
    return aclGetDataBufferAddr(aclmdlGetDatasetBuffer(set, index));
}

static inline void destroy_set(aclmdlDataset *set) {
    for (size_t index = 0; index < aclmdlGetDatasetNumBuffers(set); index++) {
        OK(aclrtFree(buffer_address(set, index)));
        OK(aclDestroyDataBuffer(aclmdlGetDatasetBuffer(set, index)));
    }
    OK(aclmdlDestroyDataset(set));
}

#endif
