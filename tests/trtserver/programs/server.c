/* Errors, handles, options, the life of a server, and model control. */
#include "check.h"

#define NONE TRTSERVER_MODEL_CONTROL_NONE
#define POLL TRTSERVER_MODEL_CONTROL_POLL
#define EXPLICIT TRTSERVER_MODEL_CONTROL_EXPLICIT

static bool is_live(TRTSERVER_Server *server) {
    bool answer;
    OK(TRTSERVER_ServerIsLive(server, &answer));
    return answer;
}

static bool is_ready(TRTSERVER_Server *server) {
    bool answer;
    OK(TRTSERVER_ServerIsReady(server, &answer));
    return answer;
}

static void errors(void) {
    const char *names[] = {"UNKNOWN",     "INTERNAL",    "NOT_FOUND",      "INVALID_ARG",
                           "UNAVAILABLE", "UNSUPPORTED", "ALREADY_EXISTS", "UNKNOWN"};
    for (int code = 0; code < 8; code++) {
        char message[] = "caf\xe9 is not UTF-8";
        TRTSERVER_Error *error = TRTSERVER_ErrorNew((TRTSERVER_Error_Code)code, message);
        message[0] = 'x';
        CHECK((int)TRTSERVER_ErrorCode(error) == code % 7);
        CHECK(!strcmp(TRTSERVER_ErrorCodeString(error), names[code]));
        CHECK(!strcmp(TRTSERVER_ErrorMessage(error), "caf\xe9 is not UTF-8"));
        TRTSERVER_ErrorDelete(error);
    }
    FAILS(TRTSERVER_ErrorNew(TRTSERVER_ERROR_NOT_FOUND, NULL), NOT_FOUND, "");
    CHECK(TRTSERVER_ErrorCode(NULL) == TRTSERVER_ERROR_UNKNOWN && !*TRTSERVER_ErrorMessage(NULL));
    TRTSERVER_ErrorDelete(NULL);
}

static void handles(void) {
    TRTSERVER_ServerOptions *options;
    TRTSERVER_ResponseAllocator *allocator;
    bool answer;
    FAILS(TRTSERVER_ServerOptionsNew(NULL), INVALID_ARG, "ServerOptionsNew: options is a null");
    OK(TRTSERVER_ServerOptionsNew(&options));
    FAILS(TRTSERVER_ServerOptionsSetServerId(options, NULL), INVALID_ARG, "server_id is a null");
    FAILS(TRTSERVER_ServerOptionsSetServerId(options, "\xff"), INVALID_ARG, "not UTF-8");
    FAILS(TRTSERVER_ServerOptionsSetModelControlMode(options, (TRTSERVER_Model_Control_Mode)3),
          INVALID_ARG, "mode is 3");
    FAILS(TRTSERVER_ServerIsLive(NULL, &answer), INVALID_ARG, "server is a null");
    FAILS(TRTSERVER_ServerIsLive((TRTSERVER_Server *)options, &answer), INVALID_ARG,
          "is a TRTSERVER_ServerOptions, and must be a TRTSERVER_Server");
    FAILS(TRTSERVER_ServerStop((TRTSERVER_Server *)&answer), INVALID_ARG, "is no TRTSERVER_Server");
    FAILS(TRTSERVER_ResponseAllocatorNew(&allocator, NULL, NULL), INVALID_ARG, "alloc_fn is a null");
    OK(TRTSERVER_ServerOptionsDelete(options));
    FAILS(TRTSERVER_ServerOptionsDelete(options), INVALID_ARG, "deleted already");
    OK(TRTSERVER_ServerStop(NULL));
    OK(TRTSERVER_ServerDelete(NULL));
    OK(TRTSERVER_TraceManagerDelete(NULL));
}

static void defaults(void) {
    TRTSERVER_ServerOptions *options;
    TRTSERVER_Protobuf *message;
    const char *id;
    bool answer;
    OK(TRTSERVER_ServerOptionsNew(&options));
    OK(TRTSERVER_ServerOptionsSetModelRepositoryPath(options, "models"));
    /* None of these may matter. */
    OK(TRTSERVER_ServerOptionsSetStartupModel(options, "absent"));
    OK(TRTSERVER_ServerOptionsSetPinnedMemoryPoolByteSize(options, UINT64_MAX));
    OK(TRTSERVER_ServerOptionsSetGpuMetrics(options, true));
    OK(TRTSERVER_ServerOptionsSetTensorFlowSoftPlacement(options, false));
    OK(TRTSERVER_ServerOptionsSetTensorFlowGpuMemoryFraction(options, 0.5f));
    OK(TRTSERVER_ServerOptionsAddTensorFlowVgpuMemoryLimits(options, 3, 2, 1024));
    TRTSERVER_Server *server = start(options);
    OK(TRTSERVER_ServerId(server, &id));
    CHECK(!strcmp(id, "inference:0") && is_live(server) && is_ready(server));
    OK(TRTSERVER_ServerPollModelRepository(server));
    FAILS(TRTSERVER_ServerLoadModel(server, "add_sub"), UNAVAILABLE, "");
    FAILS(TRTSERVER_ServerUnloadModel(server, "add_sub"), UNAVAILABLE, "");
    OK(TRTSERVER_ServerUnregisterAllSharedMemory(server));
    SHOW("index", TRTSERVER_ServerModelRepositoryIndex, server);
    SHOW("one", TRTSERVER_ServerModelStatus, server, "add_sub");
    SHOW("unnamed", TRTSERVER_ServerModelStatus, server, "");
    SHOW("all", TRTSERVER_ServerStatus, server);
    FAILS(TRTSERVER_ServerModelStatus(server, "absent", &message), INVALID_ARG, "'absent'");

    OK(TRTSERVER_ServerStop(server));
    OK(TRTSERVER_ServerStop(server));
    FAILS(TRTSERVER_ServerIsLive(server, &answer), UNAVAILABLE, "stopped");
    CHECK(!answer);
    FAILS(TRTSERVER_ServerIsReady(server, &answer), UNAVAILABLE, "stopped");
    FAILS(TRTSERVER_ServerStatus(server, &message), UNAVAILABLE, "stopped");
    FAILS(TRTSERVER_ServerModelStatus(server, "add_sub", &message), UNAVAILABLE, "stopped");
    FAILS(TRTSERVER_ServerModelRepositoryIndex(server, &message), UNAVAILABLE, "stopped");
    FAILS(TRTSERVER_ServerSharedMemoryStatus(server, &message), UNAVAILABLE, "stopped");
    FAILS(TRTSERVER_ServerUnregisterAllSharedMemory(server), UNAVAILABLE, "stopped");
    FAILS(TRTSERVER_ServerLoadModel(server, "add_sub"), UNAVAILABLE, "stopped");
    FAILS(TRTSERVER_ServerUnloadModel(server, "add_sub"), UNAVAILABLE, "stopped");
    OK(TRTSERVER_ServerPollModelRepository(server));
    CHECK(!strcmp(id, "inference:0"));
    OK(TRTSERVER_ServerDelete(server));
}

static void bad_repositories(void) {
    TRTSERVER_ServerOptions *options;
    TRTSERVER_Protobuf *message;
    TRTSERVER_Server *server = NULL;
    OK(TRTSERVER_ServerOptionsNew(&options));
    FAILS(TRTSERVER_ServerNew(&server, options), INVALID_ARG, "repository");
    OK(TRTSERVER_ServerOptionsSetModelRepositoryPath(options, "models/add_sub/config.pbtxt"));
    FAILS(TRTSERVER_ServerNew(&server, options), INVALID_ARG, "config.pbtxt");
    CHECK(!server);
    OK(TRTSERVER_ServerOptionsSetExitOnError(options, false));
    server = start(options);
    CHECK(!is_live(server) && !is_ready(server));
    FAILS(TRTSERVER_ServerModelRepositoryIndex(server, &message), UNAVAILABLE, "config.pbtxt");
    FAILS(TRTSERVER_ServerLoadModel(server, "add_sub"), UNAVAILABLE, "did not start");
    OK(TRTSERVER_ServerPollModelRepository(server));
    OK(TRTSERVER_ServerStop(server));
    SHOW("failed", TRTSERVER_ServerStatus, server);
    OK(TRTSERVER_ServerDelete(server));
}

/* `bare` has a model with no configuration. */
static void bad_models(void) {
    TRTSERVER_ServerOptions *options = options_for(NONE);
    TRTSERVER_Server *strict, *lenient;
    OK(TRTSERVER_ServerOptionsSetModelRepositoryPath(options, "bare"));
    FAILS(TRTSERVER_ServerNew(&strict, options), INTERNAL, "unconfigured");
    OK(TRTSERVER_ServerOptionsSetExitOnError(options, false));
    OK(TRTSERVER_ServerNew(&strict, options));
    OK(TRTSERVER_ServerOptionsSetStrictReadiness(options, false));
    OK(TRTSERVER_ServerNew(&lenient, options));
    OK(TRTSERVER_ServerOptionsSetStrictModelConfig(options, false));
    OK(TRTSERVER_ServerOptionsSetServerId(options, "Z\xc3\xbcrich"));
    TRTSERVER_Server *completed = start(options);
    CHECK(is_live(strict) && !is_ready(strict) && is_ready(lenient));
    FAILS(TRTSERVER_ServerPollModelRepository(strict), UNAVAILABLE, "");
    FAILS(TRTSERVER_ServerLoadModel(strict, "add_sub"), UNAVAILABLE, "");
    FAILS(TRTSERVER_ServerUnloadModel(strict, "add_sub"), UNAVAILABLE, "");
    SHOW("strict", TRTSERVER_ServerStatus, strict);
    OK(TRTSERVER_ServerDelete(strict));
    OK(TRTSERVER_ServerDelete(lenient));
    SHOW("completed", TRTSERVER_ServerStatus, completed);
    OK(TRTSERVER_ServerDelete(completed));
}

/* `spare` has a model that `models` lacks, and a third version. */
static void polling(void) {
    TRTSERVER_Server *server = start(options_for(POLL));
    CHECK(!rename("spare/text", "models/text") && !rename("models/lookup", "spare/lookup"));
    CHECK(!rename("spare/add_sub/3", "models/add_sub/3"));
    SHOW("before", TRTSERVER_ServerStatus, server);
    OK(TRTSERVER_ServerPollModelRepository(server));
    SHOW("after", TRTSERVER_ServerStatus, server);
    CHECK(is_ready(server));
    OK(TRTSERVER_ServerDelete(server));
}

/* Both repositories have a `text`. */
static void explicit_control(void) {
    TRTSERVER_ServerOptions *options = options_for(EXPLICIT);
    OK(TRTSERVER_ServerOptionsSetModelRepositoryPath(options, "second"));
    OK(TRTSERVER_ServerOptionsSetStartupModel(options, "add_sub"));
    OK(TRTSERVER_ServerOptionsSetStartupModel(options, "echo"));
    TRTSERVER_Server *server = start(options);
    FAILS(TRTSERVER_ServerPollModelRepository(server), UNAVAILABLE, "");
    SHOW("index", TRTSERVER_ServerModelRepositoryIndex, server);
    SHOW("started", TRTSERVER_ServerStatus, server);
    OK(TRTSERVER_ServerUnloadModel(server, "lookup"));
    OK(TRTSERVER_ServerUnloadModel(server, "absent"));
    OK(TRTSERVER_ServerLoadModel(server, "lookup"));
    OK(TRTSERVER_ServerLoadModel(server, "lookup"));
    OK(TRTSERVER_ServerUnloadModel(server, "echo"));
    CHECK(is_ready(server));
    CHECK(!remove("models/lookup/1/model.onnx"));
    FAILS(TRTSERVER_ServerLoadModel(server, "lookup"), INTERNAL, "model.onnx");
    FAILS(TRTSERVER_ServerLoadModel(server, "absent"), INTERNAL, "absent");
    FAILS(TRTSERVER_ServerLoadModel(server, "../second/echo"), INTERNAL, "../second/echo");
    FAILS(TRTSERVER_ServerLoadModel(server, "text"), INTERNAL, "text");
    SHOW("changed", TRTSERVER_ServerStatus, server);
    OK(TRTSERVER_ServerDelete(server));
}

/* Each start has something to say at each level. */
static void start_noisily(const char *label) {
    TRTSERVER_ServerOptions *options = options_for(NONE);
    fprintf(stderr, "== %s\n", label);
    OK(TRTSERVER_ServerOptionsSetExitOnError(options, false));
    OK(TRTSERVER_ServerDelete(start(options)));
}

static void logs(void) {
    TRTSERVER_ServerOptions *unused = options_for(NONE);
    start_noisily("default");
    OK(TRTSERVER_ServerOptionsSetLogInfo(unused, false));
    start_noisily("no info");
    OK(TRTSERVER_ServerOptionsSetLogWarn(unused, false));
    start_noisily("no warnings");
    OK(TRTSERVER_ServerOptionsSetLogError(NULL, false));
    OK(TRTSERVER_ServerOptionsSetLogVerbose(unused, -1));
    start_noisily("nothing");
    OK(TRTSERVER_ServerOptionsSetLogVerbose(unused, 1));
    start_noisily("verbose");
    OK(TRTSERVER_ServerOptionsDelete(unused));
}

MAIN(SCENARIO(errors), SCENARIO(handles), SCENARIO(defaults), SCENARIO(bad_repositories),
     SCENARIO(bad_models), SCENARIO(polling), SCENARIO(explicit_control), SCENARIO(logs))
