// Traces, statistics, threads, and callbacks that call the interface.
#include <time.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "client.hpp"
#include "tracer.hpp"

static uint64_t now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * uint64_t(1000000000) + time.tv_nsec;
}

// The numbers of TRTSERVER_Trace_Activity.
const std::vector<int> ENDS = {0, 6}, MIN = {0, 1, 2, 5, 6}, MAX = {0, 1, 2, 5, 6, 3, 4};

static void traces() {
    Server server{"add_sub"};
    Allocator allocator;
    Tracer most(TRTSERVER_TRACE_LEVEL_MAX), least(TRTSERVER_TRACE_LEVEL_MIN);
    Tracer off(TRTSERVER_TRACE_LEVEL_DISABLED), skipping(TRTSERVER_TRACE_LEVEL_MAX, "add_sub");
    Provider latest = add_sub(server);
    uint64_t time = now();
    std::promise<size_t> released;
    auto count = [&](Response) { released.set_value(most.released.size()); };
    OK(send(server, latest, allocator, count, most.manager()));
    CHECK(released.get_future().get() == 1);
    const Execution first = most.released[0];
    CHECK(first.id == 0 && first.parent == -1 && first.version == -1 && first.activities == MAX);
    for (const auto &stamp : first.times) {
        CHECK(time <= stamp.second);
        time = stamp.second;
    }
    CHECK(time <= now());

    OK(infer(server, add_sub(server, 1), allocator, least.manager()).status());
    CHECK(least.released.at(0).activities == MIN && least.released[0].version == 1);
    OK(infer(server, latest, allocator, off.manager()).status());
    CHECK(off.released.at(0).activities.empty() && off.released[0].id == 2);
    OK(infer(server, latest, allocator, skipping.manager()).status());
    CHECK(skipping.offered == 1 && skipping.released.empty());

    // A request that is refused starts no trace, and leaves the manager to the caller.
    Provider dataless(server, Options("add_sub").input("a").input("b"));
    auto manager = most.manager();
    FAILS(send(server, dataless, allocator, nullptr, manager), INVALID_ARG, "no data");
    CHECK(most.offered == 1);
    OK(TRTSERVER_ServerStop(server));
    FAILS(infer(server, latest, allocator, manager).status(), UNAVAILABLE, "stopped");
    CHECK(most.offered == 2 && most.released.at(1).activities == ENDS);

    TRTSERVER_Trace *trace;
    FAILS(TRTSERVER_TraceNew(&trace, TRTSERVER_Trace_Level(3), nullptr, nullptr), INVALID_ARG, "3");
}

// `pipeline` runs the latest `echo`, and then version 1 of `add_sub`.
static void ensembles() {
    Server server{"pipeline"};
    Allocator allocator;
    Provider provider(server, Options("pipeline").input("a").input("b").classes("total", 1));
    provider.feed("a", A).feed("b", B);
    Tracer all(TRTSERVER_TRACE_LEVEL_MIN), steps(TRTSERVER_TRACE_LEVEL_MIN, "pipeline");
    infer(server, provider, allocator, all.manager()).show("response");
    CHECK(all.released.size() == 3 && allocator.given.size() == 1);
    const Execution &echo = all.released[0], &add = all.released[1], &whole = all.released[2];
    CHECK(whole.model == "pipeline" && whole.parent == -1 && whole.activities == ENDS);
    CHECK(echo.model == "echo" && echo.version == -1 && echo.parent == whole.id);
    CHECK(add.model == "add_sub" && add.version == 1 && add.parent == whole.id);
    CHECK(echo.activities == MIN && add.activities == MIN);

    OK(infer(server, provider, allocator, steps.manager()).status());
    CHECK(steps.offered == 3 && steps.released.size() == 2 && steps.released[0].parent == -1);
    SHOW("status", TRTSERVER_ServerStatus, server);

    // No lock of the ensemble's is held while it calls back.
    std::future<Response> next;
    std::promise<void> sent;
    OK(send(server, provider, allocator, [&](Response) {
        next = submit(server, provider, allocator);
        OK(TRTSERVER_ServerLoadModel(server, "pipeline"));
        sent.set_value();
    }));
    sent.get_future().get();
    OK(next.get().status());
}

static void show_metrics(const char *label, TRTSERVER_Metrics *metrics) {
    const char *text;
    size_t size;
    OK(TRTSERVER_MetricsFormatted(metrics, TRTSERVER_METRIC_PROMETHEUS, &text, &size));
    CHECK(strlen(text) == size);
    show(label, text, size);
}

static void statistics() {
    Server server{"add_sub", "lookup"}, idle{"add_sub"};
    Allocator allocator;
    Owned<TRTSERVER_Metrics, TRTSERVER_MetricsDelete> metrics, of_idle, switched_off;
    OK(TRTSERVER_ServerMetrics(server, &metrics.raw));
    OK(TRTSERVER_ServerMetrics(idle, &of_idle.raw));
    show_metrics("before", metrics);
    Provider pair(server, Options("add_sub", 2).input("a").input("b"));
    OK(infer(server, pair.feed("a", A).feed("a", A).feed("b", B).feed("b", B), allocator).status());
    OK(infer(server, pair, allocator).status());
    const int64_t index = 3;
    Provider outside(server, Options("lookup").input("index", {1}));
    FAILS(infer(server, outside.feed("index", &index, 8), allocator).status(), INVALID_ARG, "");
    std::promise<void> shown;
    OK(send(server, add_sub(server), allocator, [&](Response) {
        SHOW("in_callback", TRTSERVER_ServerStatus, server);
        show_metrics("after", metrics);
        shown.set_value();
    }));
    shown.get_future().get();
    show_metrics("idle", of_idle);

    const char *text;
    size_t size;
    FAILS(TRTSERVER_MetricsFormatted(metrics, TRTSERVER_Metric_Format(1), &text, &size),
          INVALID_ARG, "format is 1");
    idle.reset();
    show_metrics("deleted", of_idle);
    auto options = options_for(TRTSERVER_MODEL_CONTROL_EXPLICIT);
    OK(TRTSERVER_ServerOptionsSetStartupModel(options, "add_sub"));
    OK(TRTSERVER_ServerOptionsSetMetrics(options, false));
    idle.raw = start(options);
    OK(TRTSERVER_ServerMetrics(idle, &switched_off.raw));
    show_metrics("off", switched_off);
}

static void providers_keep_their_model() {
    Server server{"add_sub"};
    Allocator allocator;
    Provider provider = add_sub(server);
    OK(TRTSERVER_ServerLoadModel(server, "add_sub"));
    CHECK(infer(server, provider, allocator).values("sum") == SUM);
    OK(TRTSERVER_ServerUnloadModel(server, "add_sub"));
    FAILS(Provider().make(server, Options("add_sub")), UNAVAILABLE, "'add_sub'");
    CHECK(infer(server, provider, allocator).values("sum") == SUM);

    // The last user of the model goes on the model's own thread.
    std::promise<void> deleted;
    Gate gate(server, provider, allocator, [&] { provider.reset(), deleted.set_value(); });
    gate.opened.set_value();
    deleted.get_future().get();
    server.reset();
}

static void stops() {
    Allocator allocator;
    Server server{"add_sub"};
    Provider provider = add_sub(server);
    std::atomic<int> answered{0};
    Gate gate(server, provider, allocator);
    for (int request = 0; request < 5; request++) {
        OK(send(server, provider, allocator, [&](Response response) {
            answered += response.values("sum") == SUM;
        }));
    }
    std::thread stopper([&] {
        OK(TRTSERVER_ServerStop(server));
        CHECK(answered == 5);
    });
    TRTSERVER_Error *error;
    for (bool is_live; !(error = TRTSERVER_ServerIsLive(server, &is_live));) {
        std::this_thread::yield();
    }
    FAILS(error, UNAVAILABLE, "stopped");
    std::thread::id refused_on;
    OK(send(server, provider, allocator, [&](Response response) {
        FAILS(response.status(), UNAVAILABLE, "stopped");
        refused_on = std::this_thread::get_id();
    }));
    CHECK(refused_on == std::this_thread::get_id());
    FAILS(Provider().make(server, Options("add_sub")), UNAVAILABLE, "stopped");
    gate.opened.set_value();
    stopper.join();
}

static void exit_timeout() {
    Allocator allocator;
    Server server({"add_sub"}, 0), idle({"add_sub"}, 0);
    idle.reset();

    std::promise<void> left;
    Gate gate(server, add_sub(server), allocator, [&] { left.set_value(); });
    auto queued = submit(server, add_sub(server), allocator);
    const char *id;
    FAILS(TRTSERVER_ServerDelete(server), INTERNAL, "exit timeout");
    OK(TRTSERVER_ServerId(server, &id));
    OK(TRTSERVER_ServerDelete(server.release()));
    gate.opened.set_value();
    left.get_future().get();
    FAILS(queued.get().status(), UNAVAILABLE, "");
}

static void reentry() {
    Allocator allocator;
    Server server{"add_sub"};
    Provider provider = add_sub(server);
    int remaining = 20;
    std::promise<void> finished;
    Completion again = [&](Response response) {
        CHECK(response.values("sum") == SUM);
        response.reset();
        if (--remaining) {
            return OK(send(server, provider, allocator, again));
        }
        OK(TRTSERVER_ServerLoadModel(server, "add_sub"));
        OK(TRTSERVER_ServerUnloadModel(server, "add_sub"));
        OK(TRTSERVER_ServerLoadModel(server, "add_sub"));
        finished.set_value();
    };
    OK(send(server, provider, allocator, again));
    finished.get_future().get();

    // Neither call can wait for its own callback, or for the request that is queued behind it.
    for (auto end : {TRTSERVER_ServerStop, TRTSERVER_ServerDelete}) {
        Server doomed{"add_sub"};
        TRTSERVER_Server *raw = end == TRTSERVER_ServerStop ? doomed.raw : doomed.release();
        Gate gate(raw, add_sub(raw), allocator, [=] { OK(end(raw)); });
        auto queued = submit(raw, add_sub(raw), allocator);
        gate.opened.set_value();
        CHECK(queued.get().values("difference") == DIFFERENCE);
    }
}

static void threads() {
    Allocator allocator;
    Server server{"add_sub", "echo"};
    const Provider shared = add_sub(server);
    auto client = [&](int number) {
        for (int round = 1; round <= 10; round++) {
            const Floats x(round, number);
            auto echoed = submit(server, one_row(server, "echo", x), allocator);
            CHECK(infer(server, shared, allocator).values("sum") == SUM);
            CHECK(echoed.get().values("y") == x);
        }
    };
    std::vector<std::thread> clients;
    for (int number = 0; number < 8; number++) {
        clients.emplace_back(client, number);
    }
    for (int reload = 0; reload < 3; reload++) {
        OK(TRTSERVER_ServerLoadModel(server, "echo"));
    }
    std::for_each(clients.begin(), clients.end(), std::mem_fn(&std::thread::join));
    CHECK(allocator.given.size() == 240 && allocator.taken.size() == 240);
}

MAIN(SCENARIO(traces), SCENARIO(ensembles), SCENARIO(statistics),
     SCENARIO(providers_keep_their_model), SCENARIO(stops), SCENARIO(exit_timeout),
     SCENARIO(reentry), SCENARIO(threads))
