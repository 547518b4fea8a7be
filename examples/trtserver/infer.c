/* Serves examples/models inside this process, and asks the model `colors` about one colour.
 *
 *   cc infer.c -o infer -pthread $(pkg-config --cflags --libs trtserver)
 *   ./infer ../models 250 160 10
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <trtserver.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t answered = PTHREAD_COND_INITIALIZER;

static void check(TRTSERVER_Error *error) {
    if (error) {
        fprintf(stderr, "%s: %s\n", TRTSERVER_ErrorCodeString(error), TRTSERVER_ErrorMessage(error));
        exit(1);
    }
}

static TRTSERVER_Error *allocate(
    TRTSERVER_ResponseAllocator *allocator, const char *name, size_t size,
    TRTSERVER_Memory_Type wish, int64_t wished_id, void *userp, void **buffer, void **buffer_userp,
    TRTSERVER_Memory_Type *memory, int64_t *id) {
    *buffer = malloc(size);
    *memory = TRTSERVER_MEMORY_CPU;
    *id = 0;
    return NULL;
}

static TRTSERVER_Error *release(
    TRTSERVER_ResponseAllocator *allocator, void *buffer, void *buffer_userp, size_t size,
    TRTSERVER_Memory_Type memory, int64_t id) {
    free(buffer);
    return NULL;
}

/* Runs on the model's thread, so it only hands the response over. */
static void complete(
    TRTSERVER_Server *server, TRTSERVER_TraceManager *traces,
    TRTSERVER_InferenceResponse *response, void *userp) {
    pthread_mutex_lock(&mutex);
    *(TRTSERVER_InferenceResponse **)userp = response;
    pthread_cond_signal(&answered);
    pthread_mutex_unlock(&mutex);
}

static TRTSERVER_Server *start(const char *repository) {
    TRTSERVER_ServerOptions *options;
    TRTSERVER_Server *server;
    check(TRTSERVER_ServerOptionsNew(&options));
    check(TRTSERVER_ServerOptionsSetModelRepositoryPath(options, repository));
    check(TRTSERVER_ServerOptionsSetStrictModelConfig(options, false));
    check(TRTSERVER_ServerNew(&server, options));
    check(TRTSERVER_ServerOptionsDelete(options));
    return server;
}

static TRTSERVER_InferenceResponse *infer(
    TRTSERVER_Server *server, TRTSERVER_ResponseAllocator *allocator, const float color[3]) {
    TRTSERVER_InferenceRequestOptions *options;
    check(TRTSERVER_InferenceRequestOptionsNew(&options, "colors", -1));
    check(TRTSERVER_InferenceRequestOptionsSetBatchSize(options, 1));
    check(TRTSERVER_InferenceRequestOptionsAddInput(options, "rgb", NULL, 0, 0));
    check(TRTSERVER_InferenceRequestOptionsAddOutput(options, "probabilities"));

    TRTSERVER_InferenceRequestProvider *provider;
    TRTSERVER_InferenceResponse *response = NULL;
    check(TRTSERVER_InferenceRequestProviderNewV2(&provider, server, options));
    check(TRTSERVER_InferenceRequestProviderSetInputData(
        provider, "rgb", color, 3 * sizeof *color, TRTSERVER_MEMORY_CPU, 0));
    check(TRTSERVER_ServerInferAsync(server, NULL, provider, allocator, NULL, complete, &response));
    check(TRTSERVER_InferenceRequestProviderDelete(provider));
    check(TRTSERVER_InferenceRequestOptionsDelete(options));

    pthread_mutex_lock(&mutex);
    while (!response) {
        pthread_cond_wait(&answered, &mutex);
    }
    pthread_mutex_unlock(&mutex);
    check(TRTSERVER_InferenceResponseStatus(response));
    return response;
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fprintf(stderr, "usage: %s REPOSITORY RED GREEN BLUE\n", argv[0]);
        return 2;
    }
    const float color[3] = {strtof(argv[2], NULL), strtof(argv[3], NULL), strtof(argv[4], NULL)};
    TRTSERVER_Server *server = start(argv[1]);
    TRTSERVER_ResponseAllocator *allocator;
    check(TRTSERVER_ResponseAllocatorNew(&allocator, allocate, release));
    TRTSERVER_InferenceResponse *response = infer(server, allocator, color);

    const void *scores;
    size_t size;
    TRTSERVER_Memory_Type memory;
    int64_t id;
    check(TRTSERVER_InferenceResponseOutputData(response, "probabilities", &scores, &size, &memory, &id));
    for (size_t index = 0; index < size / sizeof(float); index++) {
        printf("%f\n", ((const float *)scores)[index]);
    }
    check(TRTSERVER_InferenceResponseDelete(response));
    check(TRTSERVER_ResponseAllocatorDelete(allocator));
    check(TRTSERVER_ServerDelete(server));
    return 0;
}
