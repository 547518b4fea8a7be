// Overload, races, vast requests and forks, which have brought other servers down.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <list>
#include <numeric>
#include <thread>

#include "client.hpp"

// Both requests fail while the only instance is still busy.
static void queues() {
    Server server{"impatient", "narrow"};
    Allocator allocator;
    Provider impatient = one_row(server, "impatient", A), narrow = one_row(server, "narrow", A);
    // On a busy machine, the request that is to hold the instance may itself run out of time.
    std::list<Gate> first;
    while (first.emplace_back(server, impatient, allocator), !first.back().has_run) {
        first.back().opened.set_value();
    }
    Gate second(server, narrow, allocator);
    FAILS(infer(server, impatient, allocator).status(), UNAVAILABLE, "timeout");
    auto queued = submit(server, narrow, allocator);
    FAILS(infer(server, narrow, allocator).status(), UNAVAILABLE, "queue");
    first.back().opened.set_value(), second.opened.set_value();
    CHECK(queued.get().values("y") == A);
    server.reset();
}

static void shapes() {
    Server server{"doubling", "scalar"};
    Allocator allocator;
    FAILS(infer(server, one_row(server, "doubling", A), allocator).status(), INTERNAL, "'y'");
    CHECK(allocator.given.empty());
    CHECK(infer(server, one_row(server, "scalar", {2}), allocator).values("y") == Floats({-2}));
}

// Clients go on while the model comes and goes, and while the server stops.
static void races() {
    Server server{"echo"};
    Allocator allocator;
    std::atomic<int> sent{0}, called_back{0}, answered{0};
    std::atomic<bool> is_over{false};
    auto check = [&](Response response) {
        if (TRTSERVER_Error *error = response.status()) {
            FAILS(error, UNAVAILABLE, "");
        } else {
            CHECK(response.values("y") == A);
            answered++;
        }
        response.reset();
        called_back++;
    };
    auto client = [&] {
        for (; !is_over; std::this_thread::sleep_for(std::chrono::microseconds(200))) {
            Provider provider;
            if (auto error = provider.make(server, Options("echo").input("x", {4}).output("y"))) {
                FAILS(error, UNAVAILABLE, "");
            } else if (sent - called_back < 20) {
                sent++;
                OK(send(server, provider.feed("x", A), allocator, check));
            }
        }
    };
    auto toggle = [&] {
        for (int round = 0; round < 10; round++) {
            OK(TRTSERVER_ServerUnloadModel(server, "echo"));
            OK(TRTSERVER_ServerLoadModel(server, "echo"));
        }
    };
    std::thread clients[] = {std::thread(client), std::thread(client)}, rival(toggle);
    toggle();
    rival.join();
    SHOW("status", TRTSERVER_ServerStatus, server);
    for (const int before = answered; answered < before + 10;) {
        std::this_thread::yield();
    }
    OK(TRTSERVER_ServerStop(server));
    is_over = true;
    for (auto &thread : clients) {
        thread.join();
    }
    CHECK(called_back == sent && allocator.taken.size() == size_t(answered));
}

static void hostile_headers() {
    Server server{"echo"};
    auto refusal = [&](const std::string &header) {
        Provider provider;
        return TRTSERVER_InferenceRequestProviderNew(
            &provider.raw, server, "echo", -1, header.data(), header.size());
    };
    // Each byte opens a group, as field 15.
    FAILS(refusal(std::string(1000000, '\x7b')), INVALID_ARG, "recursion");
    // An input claims a length of 2^62.
    FAILS(refusal("\x12\x80\x80\x80\x80\x80\x80\x80\x80\x40"), INVALID_ARG, "InferRequestHeader");
    Options greedy("echo");
    for (int count = 0; count < 1000; count++) {
        greedy.output("y");
    }
    Allocator allocator;
    Provider repetitive(server, greedy.input("x", {4}));
    CHECK(infer(server, repetitive.feed("x", A), allocator).values("y") == A);
    CHECK(allocator.given.size() == 1);
    FAILS(Provider().make(server, Options("echo", UINT32_MAX).input("x", {4})), INVALID_ARG, "batch");
    FAILS(Provider().make(server, Options("echo").input("x", std::vector<int64_t>(10000, 1))),
          INVALID_ARG, "'x'");
}

// 20 MB, in 50,000 chunks.
static void large_tensors() {
    Server server{"echo"};
    Allocator allocator;
    Floats x(5000000);
    std::iota(x.begin(), x.end(), 0);
    Provider provider(server, Options("echo").input("x", {int64_t(x.size())}).output("y"));
    for (size_t start = 0; start < x.size(); start += 100) {
        provider.feed("x", &x[start], 400);
    }
    CHECK(infer(server, provider, allocator).values("y") == x);
}

static size_t resident_bytes() {
    size_t total, resident;
    CHECK(std::ifstream("/proc/self/statm") >> total >> resident);
    return resident * sysconf(_SC_PAGESIZE);
}

// `heavy` has 1 MiB of weights. Some rounds unload it, and the others delete its server.
static void reloads() {
    const Floats x(512, 1);
    size_t settled = 0;
    for (int life = 0; life < 50; life++) {
        Server server{};
        Allocator allocator;
        for (int round = 0; round < 4; round++) {
            OK(TRTSERVER_ServerUnloadModel(server, "heavy"));
            OK(TRTSERVER_ServerLoadModel(server, "heavy"));
            CHECK(infer(server, one_row(server, "heavy", x), allocator).values("y")[0] == 512);
        }
        settled = life == 9 ? resident_bytes() : settled;
    }
    // A copy left by each server would be 40 MiB.
    CHECK(resident_bytes() < settled + (20 << 20));
}

static void forks() {
    Server server{"add_sub"};
    Allocator allocator;
    Provider provider = add_sub(server);
    OK(infer(server, provider, allocator).status());
    const pid_t child = fork();
    if (!child) {
        FAILS(infer(server, provider, allocator).status(), UNAVAILABLE, "fork");
        FAILS(TRTSERVER_ServerLoadModel(server, "add_sub"), UNAVAILABLE, "fork");
        FAILS(TRTSERVER_ServerDelete(server), UNAVAILABLE, "fork");
        Server own{"add_sub"};
        CHECK(infer(own, add_sub(own), allocator).values("sum") == SUM);
        _Exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(infer(server, provider, allocator).values("sum") == SUM);
}

MAIN(SCENARIO(queues), SCENARIO(shapes), SCENARIO(races), SCENARIO(hostile_headers),
     SCENARIO(large_tensors), SCENARIO(reloads), SCENARIO(forks))
