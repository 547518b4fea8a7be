/* Streams, events and callbacks. A blocking callback that nobody runs yet is a gate, which lets
 * these scenarios prove order and asynchrony without a clock. */
#include <pthread.h>

#include "check.h"

static uint64_t self(void) { return (uint64_t)pthread_self(); }

static void count_up(void *counter) { ++*(int *)counter; }

static aclrtStream gated_stream(int *opened) {
    aclrtStream stream;
    OK(aclrtCreateStream(&stream) || aclrtSubscribeReport(self(), stream));
    OK(aclrtLaunchCallback(count_up, opened, ACL_CALLBACK_BLOCK, stream));
    return stream;
}

static void asynchrony(char **unused) {
    int opened = 0;
    aclrtStreamStatus status;
    start();
    char *bytes = on_device(2);
    OK(aclrtMemset(bytes, 2, 1, 2));
    aclrtStream stream = gated_stream(&opened);
    OK(aclrtMemsetAsync(bytes, 2, 2, 1, stream));
    OK(aclrtMemcpyAsync(bytes + 1, 1, bytes, 1, ACL_MEMCPY_DEVICE_TO_DEVICE, stream));
    OK(aclrtMemsetAsync(bytes, 2, 3, 1, stream));
    FAILS(aclrtSynchronizeStreamWithTimeout(stream, 20), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "time");
    FAILS(aclrtSynchronizeDeviceWithTimeout(0), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "time");
    OK(aclrtStreamQuery(stream, &status));
    CHECK(status == ACL_STREAM_STATUS_NOT_READY && first_byte(bytes) == 1 && !opened);
    FAILS(aclrtSynchronizeStream(stream), ACL_ERROR_INVALID_PARAM, "for ever");

    OK(aclrtProcessReport(-1));
    do {
        OK(aclrtStreamQuery(stream, &status));
    } while (status != ACL_STREAM_STATUS_COMPLETE);
    CHECK(opened == 1 && first_byte(bytes) == 3 && first_byte(bytes + 1) == 2);
    OK(aclrtDestroyStream(stream) || aclrtFree(bytes));
    finish();
}

static void events(char **unused) {
    int opened = 0;
    float ms;
    aclrtEvent before, after;
    aclrtStream waiters[2];
    aclrtEventRecordedStatus recorded;
    aclrtEventStatus status;
    aclrtEventWaitStatus waiting;
    start();
    char *bytes = on_device(3);
    OK(aclrtMemset(bytes, 3, 0, 3));
    OK(aclrtCreateEventWithFlag(&before, ACL_EVENT_TIME_LINE) || aclrtCreateEventExWithFlag(&after, ACL_EVENT_SYNC));
    OK(aclrtSynchronizeEvent(after));
    OK(aclrtRecordEvent(before, NULL) || aclrtSynchronizeEvent(before));
    FAILS(aclrtEventElapsedTime(&ms, before, after), ACL_ERROR_INVALID_PARAM, "never recorded");

    aclrtStream producer = gated_stream(&opened);
    OK(aclrtMemsetAsync(bytes, 1, 7, 1, producer) || aclrtRecordEvent(after, producer));
    for (int index = 0; index < 2; index++) {
        OK(aclrtCreateStreamWithConfig(&waiters[index], 0, ACL_STREAM_FAST_LAUNCH));
        OK(aclrtStreamWaitEvent(waiters[index], after));
        OK(aclrtMemcpyAsync(bytes + 1 + index, 1, bytes, 1, ACL_MEMCPY_DEVICE_TO_DEVICE, waiters[index]));
    }
    FAILS(aclrtSynchronizeStreamWithTimeout(waiters[0], 20), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "time");
    FAILS(aclrtSynchronizeEventWithTimeout(after, 0), ACL_ERROR_RT_EVENT_SYNC_TIMEOUT, "time");
    FAILS(aclrtEventElapsedTime(&ms, before, after), ACL_ERROR_INVALID_PARAM, "not reached");
    OK(aclrtQueryEventStatus(after, &recorded) || aclrtQueryEvent(after, &status));
    OK(aclrtQueryEventWaitStatus(after, &waiting));
    CHECK(recorded == ACL_EVENT_RECORDED_STATUS_NOT_READY && status == ACL_EVENT_STATUS_NOT_READY);
    CHECK(waiting == ACL_EVENT_WAIT_STATUS_NOT_READY);

    /* Waiting for the waiters is enough, in strict mode too. */
    OK(aclrtProcessReport(-1));
    OK(aclrtSynchronizeStream(waiters[0]) || aclrtSynchronizeStream(waiters[1]));
    CHECK(first_byte(bytes + 1) == 7 && first_byte(bytes + 2) == 7);
    OK(aclrtQueryEventStatus(after, &recorded) || aclrtEventElapsedTime(&ms, before, after));
    CHECK(recorded == ACL_EVENT_RECORDED_STATUS_COMPLETE && ms > 0);
    OK(aclrtResetEvent(after, producer));
    FAILS(aclrtEventElapsedTime(&ms, before, after), ACL_ERROR_INVALID_PARAM, "never recorded");
    OK(aclrtDestroyEvent(before) || aclrtDestroyEvent(after) || aclrtDestroyStream(producer));
    OK(aclrtDestroyStream(waiters[0]) || aclrtDestroyStream(waiters[1]) || aclrtFree(bytes));
    finish();
}

enum { CALLBACKS = 50 };
static int calls, turns[CALLBACKS];
static pthread_t listener;

static void note_turn(void *turn) {
    CHECK(pthread_equal(pthread_self(), listener));
    *(int *)turn = calls++;
}

static void *listen_for_all(void *unused) {
    while (calls < CALLBACKS) {
        aclrtProcessReport(5);
    }
    return NULL;
}

static void callbacks(char **unused) {
    int count = 0;
    aclrtStream stream;
    start();
    OK(aclrtCreateStream(&stream));
    FAILS(aclrtLaunchCallback(count_up, &count, ACL_CALLBACK_BLOCK, stream), ACL_ERROR_RT_STREAM_NO_CB_REG, "aclrtSubscribeReport");
    FAILS(aclrtProcessReport(1), ACL_ERROR_RT_THREAD_SUBSCRIBE, "no stream");

    /* It polls before it is subscribed, and is joined before it is unsubscribed. */
    CHECK(!pthread_create(&listener, NULL, listen_for_all, NULL));
    OK(aclrtSubscribeReport((uint64_t)listener, stream));
    FAILS(aclrtSubscribeReport(self(), stream), ACL_ERROR_RT_STREAM_SUBSCRIBE, "already");
    for (int index = 0; index < CALLBACKS; index++) {
        OK(aclrtLaunchCallback(note_turn, &turns[index], ACL_CALLBACK_BLOCK, stream));
    }
    OK(aclrtSynchronizeStream(stream));
    for (int index = 0; index < CALLBACKS; index++) {
        CHECK(turns[index] == index);
    }
    CHECK(!pthread_join(listener, NULL));
    FAILS(aclrtUnSubscribeReport(self(), stream), ACL_ERROR_RT_THREAD_SUBSCRIBE, "not subscribed");
    OK(aclrtUnSubscribeReport((uint64_t)listener, stream));

    OK(aclrtSubscribeReport(self(), stream));
    FAILS(aclrtProcessReport(1), ACL_ERROR_RT_REPORT_TIMEOUT, "time");
    OK(aclrtLaunchCallback(count_up, &count, ACL_CALLBACK_NO_BLOCK, stream));
    OK(aclrtSynchronizeStream(stream));
    CHECK(count == 0);
    OK(aclrtProcessReport(-1));
    CHECK(count == 1);

    OK(aclrtLaunchCallback(count_up, &count, ACL_CALLBACK_BLOCK, stream));
    FAILS(aclrtDestroyStream(stream), ACL_ERROR_RT_REPORT_TIMEOUT, "before the callback ran");
    CHECK(count == 1);
    finish();
}

static void *listen_without_timeout(void *unused) {
    while (aclrtProcessReport(-1) == ACL_SUCCESS && calls < CALLBACKS) {
    }
    return NULL;
}

static void last_callbacks(char **unused) {
    aclrtStream stream;
    start();
    for (int blocks = 0; blocks <= 1; blocks++) {
        calls = 0;
        CHECK(!pthread_create(&listener, NULL, listen_without_timeout, NULL));
        OK(aclrtCreateStream(&stream) || aclrtSubscribeReport((uint64_t)listener, stream));
        for (int index = 0; index < CALLBACKS; index++) {
            OK(aclrtLaunchCallback(note_turn, &turns[index], (aclrtCallbackBlockType)blocks, stream));
        }
        OK(aclrtDestroyStream(stream));
        CHECK(!pthread_join(listener, NULL) && calls == CALLBACKS);
    }

    /* That thread is gone. */
    OK(aclrtSubscribeReport((uint64_t)listener, NULL));
    OK(aclrtLaunchCallback(count_up, &calls, ACL_CALLBACK_NO_BLOCK, NULL) || aclrtSynchronizeStream(NULL));
    FAILS(aclrtUnSubscribeReport((uint64_t)listener, NULL), ACL_ERROR_RT_REPORT_TIMEOUT, "1 callbacks never ran");
    finish();
}

static void destroy_own_stream(void *stream) {
    FAILS(aclrtSynchronizeStream(stream), ACL_ERROR_INVALID_PARAM, "for ever");
    OK(aclrtDestroyStream(stream));
}

static void deadlocks(char **unused) {
    int opened = 0, queued = 0;
    aclrtEvent event;
    start();
    char *byte = on_device(1);
    aclrtStream stream = gated_stream(&opened);
    OK(aclrtCreateEvent(&event) || aclrtRecordEvent(event, stream) || aclrtStreamWaitEvent(NULL, event));
    FAILS(aclrtSynchronizeStream(NULL), ACL_ERROR_INVALID_PARAM, "for ever");
    while (aclrtMemsetAsync(byte, 1, 0, 1, stream) == ACL_SUCCESS) {
        queued++;
    }
    CHECK(queued > 4000 && strstr(aclGetRecentErrMsg(), "the queue is full"));
    OK(aclrtProcessReport(-1) || aclrtSynchronizeDevice());

    OK(aclrtLaunchCallback(destroy_own_stream, stream, ACL_CALLBACK_BLOCK, stream) || aclrtProcessReport(-1));
    FAILS(aclrtSynchronizeStream(stream), ACL_ERROR_RT_INVALID_HANDLE, "destroyed");
    OK(aclrtDestroyEvent(event) || aclrtFree(byte));
    finish();
}

/* More tasks than a stream holds. */
static void long_queue(char **unused) {
    enum { TASKS = 5000 };
    start();
    char *bytes = on_device(TASKS + 1);
    OK(aclrtMemset(bytes, TASKS + 1, 0, TASKS + 1) || aclrtMemset(bytes, 1, 9, 1));
    for (int index = 0; index < TASKS; index++) {
        OK(aclrtMemcpyAsync(bytes + index + 1, 1, bytes + index, 1, ACL_MEMCPY_DEVICE_TO_DEVICE, NULL));
    }
    OK(aclrtSynchronizeDevice());
    CHECK(first_byte(bytes + TASKS) == 9);
    OK(aclrtFree(bytes));
    finish();
}

/* Only with DESPINA_STRICT=1. */
static void missing_wait(char **unused) {
    unsigned char *pinned;
    aclrtStream other;
    start();
    char *bytes = on_device(4);
    OK(aclrtMallocHost((void **)&pinned, 4) || aclrtCreateStream(&other));
    CHECK(first_byte(bytes) == 0xff && pinned[3] == 0xff);
    OK(aclrtMemsetAsync(bytes, 4, 5, 4, NULL));
    OK(aclrtMemcpyAsync(pinned, 4, bytes, 4, ACL_MEMCPY_DEVICE_TO_HOST, NULL));
    OK(aclrtMemsetAsync(pinned + 3, 1, 6, 1, other) || aclrtSynchronizeStream(other));
    CHECK(first_byte(bytes) == 0xff && pinned[0] == 0xff && pinned[3] == 6);
    FAILS(aclrtFree(bytes), ACL_ERROR_RT_MEMORY_FREE, "synchronise first");
    FAILS(aclrtFreeHost(pinned), ACL_ERROR_RT_MEMORY_FREE, "synchronise first");
    OK(aclrtSynchronizeStream(NULL));
    CHECK(pinned[0] == 5);

    /* The address is not given out again, so the second free is still seen. */
    OK(aclrtFree(bytes));
    char *next = on_device(4), *large = on_device(260 << 20);
    FAILS(aclrtFree(bytes), ACL_ERROR_RT_MEMORY_FREE, "was freed");
    OK(aclrtFree(large));
    CHECK((bytes = on_device(260 << 20)) != large && !aclrtFree(bytes));
    OK(aclrtFree(next) || aclrtFreeHost(pinned) || aclrtDestroyStream(other));
    finish();
}

int main(int argc, char **argv) {
    const Scenario all[] = {
        SCENARIO(asynchrony), SCENARIO(events), SCENARIO(callbacks), SCENARIO(last_callbacks),
        SCENARIO(deadlocks),  SCENARIO(long_queue), SCENARIO(missing_wait),
    };
    run_scenario(argv, all, COUNT(all));
    return 0;
}
