/* What the test programs share, in C that is also C++. Each runs in a folder whose `models` is a
 * repository, and runs the scenarios that its arguments name. */
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <trtserver.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) expect(__FILE__, __LINE__, call, NULL, "")
/* The error must have this code, and `words` in its message. */
#define FAILS(call, code, words) expect(__FILE__, __LINE__, call, #code, words)
/* Prints the message that `function` gives, for the test to decode. */
#define SHOW(label, function, ...)               \
    do {                                         \
        TRTSERVER_Protobuf *message_;            \
        OK(function(__VA_ARGS__, &message_));    \
        show_message(label, message_);           \
    } while (0)

static inline void fail(const char *file, int line, const char *what) {
    fprintf(stderr, "%s:%d: %s\n", file, line, what);
    _Exit(1);
}

static inline void expect(
    const char *file, int line, TRTSERVER_Error *error, const char *code, const char *words) {
    const char *found = error ? TRTSERVER_ErrorCodeString(error) : "success";
    const char *message = error ? TRTSERVER_ErrorMessage(error) : "";
    if (strcmp(found, code ? code : "success") || !strstr(message, words)) {
        fprintf(stderr, "%s: %s\n", found, message);
        fail(file, line, code ? code : "should succeed");
    }
    if (error) {
        TRTSERVER_ErrorDelete(error);
    }
}

static inline void show(const char *label, const char *bytes, size_t size) {
    printf("%s ", label);
    for (size_t index = 0; index < size; index++) {
        printf("%02x", (unsigned char)bytes[index]);
    }
    printf("\n");
}

static inline void show_message(const char *label, TRTSERVER_Protobuf *message) {
    const char *bytes = NULL;
    size_t size;
    OK(TRTSERVER_ProtobufSerialize(message, &bytes, &size));
    CHECK(bytes);
    show(label, bytes, size);
    OK(TRTSERVER_ProtobufDelete(message));
}

static inline TRTSERVER_ServerOptions *options_for(TRTSERVER_Model_Control_Mode mode) {
    TRTSERVER_ServerOptions *options;
    OK(TRTSERVER_ServerOptionsNew(&options));
    OK(TRTSERVER_ServerOptionsSetModelRepositoryPath(options, "models"));
    OK(TRTSERVER_ServerOptionsSetModelControlMode(options, mode));
    return options;
}

/* Deletes the options. */
static inline TRTSERVER_Server *start(TRTSERVER_ServerOptions *options) {
    TRTSERVER_Server *server;
    OK(TRTSERVER_ServerNew(&server, options));
    OK(TRTSERVER_ServerOptionsDelete(options));
    return server;
}

typedef struct {
    const char *name;
    void (*run)(void);
} Scenario;

#define SCENARIO(function) {#function, function}
#define MAIN(...)                                                              \
    int main(int argc, char **argv) {                                          \
        const Scenario scenarios[] = {__VA_ARGS__, {NULL, NULL}};              \
        for (int argument = 1; argument < argc; argument++) {                  \
            const Scenario *scenario = scenarios;                              \
            while (scenario->name && strcmp(scenario->name, argv[argument])) { \
                scenario++;                                                    \
            }                                                                  \
            CHECK(scenario->name);                                             \
            scenario->run();                                                   \
        }                                                                      \
        return 0;                                                              \
    }

#endif
