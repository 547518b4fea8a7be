// Options, providers, inputs, outputs and their memory.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <iterator>

#include "client.hpp"

static void never(Response) { CHECK(!"a refused request is not called back"); }

static void checks() {
    Server server{"add_sub", "echo", "unbatched"};
    auto refusal = [&](const Options &options) { return Provider().make(server, options); };
    auto both = [&](Options &&options) { return refusal(options.input("a").input("b")); };
    FAILS(both(Options("absent")), UNAVAILABLE, "'absent'");
    FAILS(both(Options("lookup")), UNAVAILABLE, "'lookup'");
    FAILS(both(Options("add_sub", 1, 3)), UNAVAILABLE, "3");
    FAILS(both(Options("add_sub", 1, -2)), UNAVAILABLE, "-2");
    FAILS(both(Options("add_sub", 0)), INVALID_ARG, "batch size");
    FAILS(both(Options("add_sub", 9)), INVALID_ARG, "1 to 8");
    FAILS(refusal(Options("unbatched", 2).input("x")), INVALID_ARG, "batch size");
    FAILS(refusal(Options("add_sub").input("a")), INVALID_ARG, "'b'");
    FAILS(refusal(Options("add_sub").input("a").input("a")), INVALID_ARG, "twice");
    FAILS(refusal(Options("add_sub").input("a").input("c")), INVALID_ARG, "'c'");
    FAILS(refusal(Options("add_sub").input("a").input("b").output("c")), INVALID_ARG, "'c'");
    FAILS(refusal(Options("add_sub").input("a", {1, 4}).input("b")), INVALID_ARG, "shape");
    FAILS(refusal(Options("add_sub").input("a", {4}, 12).input("b")), INVALID_ARG, "12");
    FAILS(refusal(Options("echo").input("x")), INVALID_ARG, "dims");
    FAILS(refusal(Options("echo").input("x", {-1})), INVALID_ARG, "negative");
    FAILS(refusal(Options("echo").input("x", {INT64_MAX})), INVALID_ARG, "overflows");

    Allocator allocator;
    uint64_t size;
    Provider provider(server, Options("add_sub", 2).input("a", {4}, 32).input("b").output("sum"));
    CHECK(provider.size("a") == 32 && provider.size("b") == 32);
    FAILS(TRTSERVER_InferenceRequestProviderInputBatchByteSize(provider, "c", &size), INVALID_ARG,
          "'c'");
    provider.feed("a", A).feed("a", A).feed("unheard of", A);
    FAILS(send(server, provider, allocator, never), INVALID_ARG, "'b' has no data");
    FAILS(send(server, provider.feed("b", B), allocator, never), INVALID_ARG, "16 bytes");
    OK(infer(server, provider.feed("b", B), allocator).status());
    FAILS(send(server, provider.feed("b", B), allocator, never), INVALID_ARG, "48 bytes");

    // The data must be there before anything is sized from the dims.
    Provider vast(server, Options("echo").input("x", {int64_t(1) << 50}));
    FAILS(send(server, vast.feed("x", A), allocator, never), INVALID_ARG, "16 bytes");
    Provider on_gpu(server, Options("echo").input("x", {4}));
    on_gpu.feed("x", reinterpret_cast<void *>(16), 16, TRTSERVER_MEMORY_GPU);
    FAILS(send(server, on_gpu, allocator, never), INVALID_ARG, "GPU");
    Provider null(server, Options("echo").input("x", {4}));
    FAILS(send(server, null.feed("x", nullptr, 16), allocator, never), INVALID_ARG, "null");
    Server other{};
    FAILS(send(other, add_sub(server), allocator, never), INVALID_ARG, "another server");
}

static void tensors() {
    Server server{"add_sub", "echo", "unbatched", "reshaped", "text"};
    Allocator allocator;

    // Chunks may split an element, and all is copied by the time that the call returns.
    Options options("add_sub", 2);
    OK(TRTSERVER_InferenceRequestOptionsSetId(options, UINT64_MAX - 1));
    Provider chunked(server, options.input("b").input("a").output("difference").output("sum"));
    options.reset();
    auto a = std::make_unique<Floats>(Floats{1, 2, 3, 4, 5, 6, 7, 8});
    auto bytes = reinterpret_cast<const char *>(a->data());
    chunked.feed("a", bytes, 5).feed("b", B).feed("a", nullptr, 0).feed("b", B);
    chunked.feed("a", bytes + 5, 27, TRTSERVER_MEMORY_CPU_PINNED);
    auto first = submit(server, chunked, allocator);
    a->at(0) = 100;
    auto second = submit(server, chunked, allocator);
    chunked.reset(), a.reset();
    Response response = first.get();
    CHECK(response.values("sum") == Floats({11, 22, 43, 34, 15, 26, 47, 38}));
    CHECK(second.get().values("difference")[0] == 90);
    response.show("chunked");
    infer(server, add_sub(server, 1), allocator).show("first_version");

    Provider silent(server, Options("add_sub").input("a").input("b"));
    allocator.given.clear();
    Response nothing = infer(server, silent.feed("a", A).feed("b", B), allocator);
    FAILS(nothing.find("sum"), UNAVAILABLE, "'sum'");
    CHECK(allocator.given.empty());
    nothing.show("no_outputs");

    Provider empty(server, Options("echo", 3).input("x", {0}).output("y"));
    FAILS(send(server, empty, allocator, never), INVALID_ARG, "no data");
    Response none = infer(server, empty.feed("x", nullptr, 0), allocator);
    CHECK(allocator.given.size() == 1 && !none.output("y").base && !none.output("y").size);
    none.show("empty");

    const Floats six = {1, 2, 3, 4, 5, 6};
    Provider whole(server, Options("unbatched").input("x", {2, 3}).output("y"));
    Response transposed = infer(server, whole.feed("x", six), allocator);
    CHECK(transposed.values("y") == Floats({1, 4, 2, 5, 3, 6}));
    transposed.show("unbatched");

    // The first provider must leave the options as they were.
    Options flat("reshaped");
    flat.input("x", {6}).input("scale", {1}).output("y");
    for (float scale : {1, 2}) {
        Provider provider(server, flat);
        Response scaled = infer(server, provider.feed("x", six).feed("scale", &scale, 4), allocator);
        CHECK(scaled.values("y")[1] == 4 * scale);
        scaled.show("reshaped");
    }

    const std::string strings("\2\0\0\0\xc3\xa9\0\0\0\0\3\0\0\0a\0b\1\0\0\0z", 22);
    Provider text(server, Options("text", 2).input("x", {2}, 22).output("y"));
    CHECK(text.size("x") == 22);
    Response echoed = infer(server, text.feed("x", strings), allocator);
    CHECK(echoed.values<std::string>("y") == strings);
    echoed.show("text");
    Provider miscounted(server, Options("text").input("x", {3}, 22).output("y"));
    FAILS(infer(server, miscounted.feed("x", strings), allocator).status(), INVALID_ARG, "'x'");
    Provider unsized(server, Options("text", 2).input("x", {2}));
    FAILS(send(server, unsized.feed("x", strings), allocator, never), INVALID_ARG, "22 bytes");
}

// The test has encoded `header.bin`.
static void encoded_header() {
    Server server{"add_sub"};
    Allocator allocator;
    std::ifstream file("header.bin", std::ios::binary);
    const std::string header(std::istreambuf_iterator<char>(file), {});
    Provider provider;
    auto make = [&](size_t size) {
        return TRTSERVER_InferenceRequestProviderNew(
            &provider.raw, server, "add_sub", 1, header.data(), size);
    };
    FAILS(make(5), INVALID_ARG, "InferRequestHeader");
    FAILS(make(0), INVALID_ARG, "batch size");
    OK(make(header.size()));
    Response response = infer(server, provider.feed("a", A).feed("b", B), allocator);
    CHECK(response.values("difference") == DIFFERENCE);
    response.show("response");
}

static void classification() {
    Server server{"add_sub", "casts", "unbatched"};
    Allocator allocator;
    Provider ranked(
        server, Options("add_sub", 2).input("a").input("b").classes("sum", 3).output("difference"));
    ranked.feed("a", A).feed("a", B).feed("b", B).feed("b", DIFFERENCE);
    Response response = infer(server, ranked, allocator);
    FAILS(response.find("sum"), UNAVAILABLE, "classification");
    CHECK(allocator.given.size() == 2 && allocator.given[0].name == "sum");
    CHECK(allocator.given[0].size == 0 && allocator.given[1].size == 32);
    response.show("ranked");

    // A buffer for no bytes comes back with that size.
    allocator.give = [](Block &block) { return block.buffer = malloc(1), nullptr; };
    auto cast = [&](const char *name) {
        Provider provider(server, Options("casts").input("x").classes(name, UINT32_MAX));
        return infer(server, provider.feed("x", A), allocator);
    };
    for (auto name : {"as_int8", "as_uint64", "as_double"}) {
        cast(name).show(name);
        CHECK(allocator.taken.back().size == 0);
    }
    for (auto name : {"as_bool", "as_float16", "as_string"}) {
        FAILS(cast(name).status(), INVALID_ARG, name);
    }
    const Floats six = {1, 2, 6, 4, 5, 3};
    Provider whole(server, Options("unbatched").input("x").classes("y", 1));
    infer(server, whole.feed("x", six), allocator).show("unbatched");
}

static void allocators() {
    Server server{"add_sub", "lookup"};
    Provider provider = add_sub(server);
    Allocator pinned;
    pinned.give = [](Block &block) {
        block = {block.name, malloc(block.size), block.size, TRTSERVER_MEMORY_CPU_PINNED, 7};
        return nullptr;
    };
    pinned.take = [](Block &block) {
        free(block.buffer);
        return TRTSERVER_ErrorNew(TRTSERVER_ERROR_INTERNAL, "a grumbling\nrelease");
    };
    Response kept = infer(server, provider, pinned);

    for (auto code : {TRTSERVER_ERROR_UNKNOWN, TRTSERVER_ERROR_ALREADY_EXISTS}) {
        Allocator full;
        TRTSERVER_Error *thrown = nullptr;
        full.give = [&](Block &block) {
            block.buffer = block.name == "sum" ? malloc(block.size) : nullptr;
            return block.buffer ? nullptr : thrown = TRTSERVER_ErrorNew(code, "no room");
        };
        Response response = infer(server, provider, full);
        TRTSERVER_Error *first = response.status(), *second = response.status();
        CHECK(first != second && TRTSERVER_ErrorCode(first) == code);
        TRTSERVER_ErrorDelete(first);
        CHECK(!strcmp(TRTSERVER_ErrorMessage(second), "no room"));
        TRTSERVER_ErrorDelete(second);
        // The server has deleted the allocator's error.
        CHECK(!*TRTSERVER_ErrorMessage(thrown));
        response.reset();
        CHECK(full.taken.size() == 1 && full.taken[0].buffer == full.given[0].buffer);
    }
    Allocator null, gpu, unused;
    null.give = [](Block &) { return nullptr; };
    FAILS(infer(server, provider, null).status(), INTERNAL, "no buffer");
    gpu.give = [](Block &block) {
        block.buffer = reinterpret_cast<void *>(16), block.memory = TRTSERVER_MEMORY_GPU;
        return nullptr;
    };
    gpu.take = null.give;
    FAILS(infer(server, provider, gpu).status(), INTERNAL, "not the CPU's");
    CHECK(gpu.taken.size() == 1 && gpu.taken[0].memory == TRTSERVER_MEMORY_GPU);

    const int64_t index = 3;
    TRTSERVER_Protobuf *header;
    Provider outside(server, Options("lookup").input("index", {1}).output("value"));
    Response failed = infer(server, outside.feed("index", &index, 8), unused);
    FAILS(failed.status(), INVALID_ARG, "Gather");
    FAILS(TRTSERVER_InferenceResponseHeader(failed, &header), INVALID_ARG, "Gather");
    FAILS(failed.find("value"), UNAVAILABLE, "Gather");
    CHECK(unused.given.empty());

    // A response needs neither its server nor its allocator's handle.
    provider.reset(), outside.reset(), server.reset(), pinned.reset();
    Response::Output sum = kept.output("sum");
    CHECK(sum.base == pinned.given[0].buffer && sum.memory == TRTSERVER_MEMORY_CPU_PINNED);
    CHECK(sum.id == 7 && kept.values("sum") == SUM && pinned.taken.empty());
    kept.reset();
    CHECK(pinned.taken.size() == 2);
    for (const Block &block : pinned.taken) {
        CHECK(block.size == 16 && block.memory == TRTSERVER_MEMORY_CPU_PINNED && block.id == 7);
    }
}

struct SharedBlock : Owned<TRTSERVER_SharedMemoryBlock, TRTSERVER_SharedMemoryBlockDelete> {
    SharedBlock(const char *name, const std::string &key, size_t offset, size_t size) {
        OK(TRTSERVER_SharedMemoryBlockCpuNew(&raw, name, key.c_str(), offset, size));
    }
};

static void shared_memory() {
    const std::string key = "/despina-test-" + std::to_string(getpid());
    const int file = shm_open(key.c_str(), O_CREAT | O_EXCL | O_RDWR, 0600);
    CHECK(file >= 0 && !ftruncate(file, 8192));
    CHECK(pwrite(file, A.data(), 16, 4100) == 16 && pwrite(file, B.data(), 16, 4116) == 16);
    Server server{"add_sub"};
    auto add = [&](const SharedBlock &block) {
        return TRTSERVER_ServerRegisterSharedMemory(server, block);
    };
    SharedBlock inputs("inputs", key, 4100, 32), outputs("outputs", key, 0, 64);
    void *a, *b, *sum, *unused;
    auto address = [&](const SharedBlock &block, size_t offset, size_t size, void **base) {
        return TRTSERVER_ServerSharedMemoryAddress(server, block, offset, size, base);
    };
    FAILS(address(inputs, 0, 16, &a), INTERNAL, "'inputs'");
    OK(add(inputs));
    OK(add(outputs));
    FAILS(add(SharedBlock("inputs", key, 0, 8)), ALREADY_EXISTS, "'inputs'");
    FAILS(add(SharedBlock("absent", key + "-absent", 0, 8)), INTERNAL, "-absent");
    FAILS(add(SharedBlock("long", key, 8190, 3)), INVALID_ARG, "8192");
    FAILS(add(SharedBlock("wraps", key, 8, SIZE_MAX)), INVALID_ARG, "");
    CHECK(!shm_unlink(key.c_str()));
    SHOW("two", TRTSERVER_ServerSharedMemoryStatus, server);
    show("key", key.data(), key.size());

    CHECK(!ftruncate(file, 4131));
    FAILS(address(inputs, 16, 16, &unused), INVALID_ARG, "4131");
    CHECK(!ftruncate(file, 8192) && pwrite(file, B.data(), 16, 4116) == 16);

    OK(address(inputs, 0, 16, &a));
    OK(address(SharedBlock("inputs", "/matched-by-name", 0, 0), 16, 16, &b));
    OK(address(outputs, 48, 16, &sum));
    FAILS(address(inputs, 17, 16, &unused), INVALID_ARG, "32");
    FAILS(address(inputs, SIZE_MAX, 2, &unused), INVALID_ARG, "32");
    Provider provider(server, Options("add_sub").input("a").input("b").output("sum"));
    provider.feed("a", a, 16).feed("b", b, 16);

    // Each block is unregistered while it is in use.
    OK(TRTSERVER_ServerUnregisterSharedMemory(server, inputs));
    OK(TRTSERVER_ServerUnregisterSharedMemory(server, inputs));
    SHOW("one", TRTSERVER_ServerSharedMemoryStatus, server);
    Allocator allocator;
    allocator.give = [&](Block &block) {
        block.buffer = sum;
        provider.reset();
        return TRTSERVER_ServerUnregisterAllSharedMemory(server);
    };
    allocator.take = [](Block &) { return nullptr; };
    CHECK(infer(server, provider, allocator).values("sum") == SUM);
    Floats written(4);
    CHECK(pread(file, written.data(), 16, 48) == 16 && written == SUM && !close(file));
    SHOW("none", TRTSERVER_ServerSharedMemoryStatus, server);
    FAILS(address(outputs, 0, 16, &unused), INTERNAL, "'outputs'");

    TRTSERVER_Memory_Type memory = TRTSERVER_MEMORY_GPU;
    int64_t id = -1;
    OK(TRTSERVER_SharedMemoryBlockMemoryType(inputs, &memory));
    OK(TRTSERVER_SharedMemoryBlockMemoryTypeId(inputs, &id));
    CHECK(memory == CPU && id == 0);
    TRTSERVER_SharedMemoryBlock *on_gpu;
    FAILS(TRTSERVER_SharedMemoryBlockGpuNew(&on_gpu, "gpu", nullptr, 16, 0), UNSUPPORTED, "GPU");
    OK(TRTSERVER_ServerStop(server));
    FAILS(add(inputs), UNAVAILABLE, "stopped");
    FAILS(TRTSERVER_ServerUnregisterSharedMemory(server, inputs), UNAVAILABLE, "stopped");
}

// The model `total` adds up its sequence's inputs.
static void sequences() {
    Server server{"total"};
    Allocator allocator;
    auto step = [&](uint64_t id, uint32_t flags, float x) {
        Options options("total");
        OK(TRTSERVER_InferenceRequestOptionsSetCorrelationId(options, id));
        OK(TRTSERVER_InferenceRequestOptionsSetFlags(options, flags));
        Provider provider(server, options.input("x").output("y"));
        return infer(server, provider.feed("x", &x, 4), allocator);
    };
    const uint32_t START = TRTSERVER_REQUEST_FLAG_SEQUENCE_START;
    const uint32_t END = TRTSERVER_REQUEST_FLAG_SEQUENCE_END;
    CHECK(step(1, START, 1).values("y")[0] == 1);
    CHECK(step(UINT64_MAX, START, 10).values("y")[0] == 10);
    CHECK(step(1, TRTSERVER_REQUEST_FLAG_NONE, 2).values("y")[0] == 3);
    CHECK(step(UINT64_MAX, END, 20).values("y")[0] == 30);
    CHECK(step(1, END, 4).values("y")[0] == 7);
    CHECK(step(1, START | END, 5).values("y")[0] == 5);
    FAILS(step(1, 0, 1).status(), INVALID_ARG, "");
    FAILS(step(0, START, 1).status(), INVALID_ARG, "");
    // An open sequence does not hold up the stop.
    OK(step(2, START, 1).status());
}

MAIN(SCENARIO(checks), SCENARIO(tensors), SCENARIO(encoded_header), SCENARIO(classification),
     SCENARIO(allocators), SCENARIO(shared_memory), SCENARIO(sequences))
