// Python models, in a program that has done nothing to prepare for worker processes.
#include <signal.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "client.hpp"
#include "tracer.hpp"

const Floats NEGATED = {-1, -7, -3, -5};

static void pause_briefly() { std::this_thread::sleep_for(std::chrono::milliseconds(5)); }

// The process that last began to load `negate`, or 0.
static pid_t worker() {
    pid_t id = 0;
    std::ifstream("worker") >> id;
    return id;
}

static void two_servers() {
    Server first{"negate", "decoupled"}, second{"negate"};
    Allocator allocator;
    CHECK(infer(first, one_row(first, "negate", A), allocator).values("y") == NEGATED);
    FAILS(infer(first, one_row(first, "decoupled", A), allocator).status(), UNSUPPORTED, "decoupled");
    first.reset();
    CHECK(infer(second, one_row(second, "negate", A), allocator).values("y") == NEGATED);
}

static void await_recovery(const Server &server, Allocator &allocator) {
    while (auto error = infer(server, one_row(server, "negate", A), allocator).status()) {
        TRTSERVER_ErrorDelete(error);
        pause_briefly();
    }
    CHECK(infer(server, one_row(server, "negate", A), allocator).values("y") == NEGATED);
}

static void deaths() {
    // A write to a dead worker must not end the program.
    signal(SIGPIPE, SIG_DFL);
    Server server{"negate"};
    Allocator allocator;
    FAILS(infer(server, one_row(server, "negate", {0}), allocator).status(), INTERNAL, "");
    await_recovery(server, allocator);

    // It dies while it is sent more than a socket holds.
    const pid_t victim = worker();
    CHECK(victim > 0 && !kill(victim, SIGSTOP));
    auto doomed = submit(server, one_row(server, "negate", Floats(1 << 20, 1)), allocator);
    CHECK(doomed.wait_for(std::chrono::milliseconds(300)) == std::future_status::timeout);
    CHECK(!kill(victim, SIGKILL));
    TRTSERVER_ErrorDelete(doomed.get().status());
    await_recovery(server, allocator);
}

// The worker also outlives the thread that loaded it.
static void slow_loads() {
    Server server{"add_sub", "negate"};
    Allocator allocator;
    OK(TRTSERVER_ServerUnloadModel(server, "negate"));
    CHECK(!remove("worker") && std::ofstream("hold"));
    std::thread loader([&] { OK(TRTSERVER_ServerLoadModel(server, "negate")); });
    while (!worker()) {
        pause_briefly();
    }
    bool is_live, is_ready;
    OK(TRTSERVER_ServerIsLive(server, &is_live));
    OK(TRTSERVER_ServerIsReady(server, &is_ready));
    CHECK(is_live && infer(server, add_sub(server), allocator).values("sum") == SUM);
    SHOW("loading", TRTSERVER_ServerStatus, server);
    const pid_t first = worker();
    CHECK(!remove("hold"));
    loader.join();
    CHECK(infer(server, one_row(server, "negate", A), allocator).values("y") == NEGATED);
    CHECK(worker() == first);
    server.reset();
    CHECK(kill(first, 0) == -1);
}

// `relay` calls `negate`.
static void calls() {
    Server server{"relay", "negate"};
    Allocator allocator;
    Tracer tracer(TRTSERVER_TRACE_LEVEL_MIN);
    Provider provider = one_row(server, "relay", A);
    CHECK(infer(server, provider, allocator, tracer.manager()).values("y") == NEGATED);
    CHECK(tracer.released.size() == 2 && tracer.released[0].model == "negate");
    CHECK(tracer.released[0].parent == tracer.released[1].id);
}

// A callback ends the model whose answer it was given, and then the server.
static void reentry() {
    Server server{"negate"};
    Allocator allocator;
    Provider provider = one_row(server, "negate", A);
    const pid_t first = worker();
    std::promise<void> finished;
    Gate gate(server, provider, allocator, [&] {
        provider.reset();
        OK(TRTSERVER_ServerUnloadModel(server, "negate"));
        OK(TRTSERVER_ServerLoadModel(server, "negate"));
        server.reset();
        finished.set_value();
    });
    gate.opened.set_value();
    finished.get_future().get();
    CHECK(worker() != first);
    while (!kill(first, 0) || !kill(worker(), 0)) {
        pause_briefly();
    }
}

MAIN(SCENARIO(two_servers), SCENARIO(deaths), SCENARIO(slow_loads), SCENARIO(calls),
     SCENARIO(reentry))
