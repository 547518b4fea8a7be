// Thin owners of the interface's objects, so that a scenario reads as what it checks.
#pragma once

#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "check.h"

using Floats = std::vector<float>;
constexpr auto CPU = TRTSERVER_MEMORY_CPU;

// Deletes its object at the end of the scope, unless the scenario has released it.
template <typename T, TRTSERVER_Error *(*remove)(T *)> struct Owned {
    T *raw;
    Owned(T *raw = nullptr) : raw(raw) {}
    Owned(Owned &&other) : raw(other.release()) {}
    ~Owned() { reset(); }
    void reset() { OK(remove(release())); }
    T *release() {
        T *released = raw;
        raw = nullptr;
        return released;
    }
    operator T *() const { return raw; }
};

struct Server : Owned<TRTSERVER_Server, TRTSERVER_ServerDelete> {
    // Loads these models alone, which saves time under valgrind.
    Server(std::initializer_list<const char *> models, unsigned exit_timeout = 300) {
        auto options = options_for(TRTSERVER_MODEL_CONTROL_EXPLICIT);
        for (auto model : models) {
            OK(TRTSERVER_ServerOptionsSetStartupModel(options, model));
        }
        OK(TRTSERVER_ServerOptionsSetExitTimeout(options, exit_timeout));
        raw = start(options);
    }
};

struct Options
    : Owned<TRTSERVER_InferenceRequestOptions, TRTSERVER_InferenceRequestOptionsDelete> {
    Options(const char *model, uint32_t batch_size = 1, int64_t version = -1) {
        OK(TRTSERVER_InferenceRequestOptionsNew(&raw, model, version));
        if (batch_size) {
            OK(TRTSERVER_InferenceRequestOptionsSetBatchSize(raw, batch_size));
        }
    }
    Options &input(const char *name, std::vector<int64_t> dims = {}, uint64_t size = 0) {
        OK(TRTSERVER_InferenceRequestOptionsAddInput(raw, name, dims.data(), dims.size(), size));
        return *this;
    }
    Options &output(const char *name) {
        OK(TRTSERVER_InferenceRequestOptionsAddOutput(raw, name));
        return *this;
    }
    Options &classes(const char *name, uint32_t count) {
        OK(TRTSERVER_InferenceRequestOptionsAddClassificationOutput(raw, name, count));
        return *this;
    }
};

struct Provider
    : Owned<TRTSERVER_InferenceRequestProvider, TRTSERVER_InferenceRequestProviderDelete> {
    Provider() = default;
    Provider(TRTSERVER_Server *server, const Options &options) { OK(make(server, options)); }
    TRTSERVER_Error *make(TRTSERVER_Server *server, const Options &options) {
        return TRTSERVER_InferenceRequestProviderNewV2(&raw, server, options);
    }
    Provider &feed(const char *name, const void *data, size_t size,
                   TRTSERVER_Memory_Type memory = CPU) {
        OK(TRTSERVER_InferenceRequestProviderSetInputData(raw, name, data, size, memory, 0));
        return *this;
    }
    template <typename T> Provider &feed(const char *name, const T &data) {
        return feed(name, data.data(), data.size() * sizeof data[0]);
    }
    uint64_t size(const char *name) const {
        uint64_t size;
        OK(TRTSERVER_InferenceRequestProviderInputBatchByteSize(raw, name, &size));
        return size;
    }
};

struct Response : Owned<TRTSERVER_InferenceResponse, TRTSERVER_InferenceResponseDelete> {
    using Owned::Owned;
    struct Output {
        const void *base;
        size_t size;
        TRTSERVER_Memory_Type memory;
        int64_t id;
    };
    TRTSERVER_Error *status() const { return TRTSERVER_InferenceResponseStatus(raw); }
    TRTSERVER_Error *find(const char *name, Output &&to = {}) const {
        return TRTSERVER_InferenceResponseOutputData(
            raw, name, &to.base, &to.size, &to.memory, &to.id);
    }
    Output output(const char *name) const {
        Output found;
        OK(status());
        OK(find(name, std::move(found)));
        return found;
    }
    template <typename T = Floats> T values(const char *name) const {
        Output found = output(name);
        auto first = static_cast<const typename T::value_type *>(found.base);
        return T(first, first + found.size / sizeof *first);
    }
    void show(const char *label) const { SHOW(label, TRTSERVER_InferenceResponseHeader, raw); }
};

// One call of the allocator or of its release function.
struct Block {
    std::string name;
    void *buffer;
    size_t size;
    TRTSERVER_Memory_Type memory;
    int64_t id;
};

// Gives `malloc`'s memory, unless a scenario says otherwise, and records each call.
struct Allocator : Owned<TRTSERVER_ResponseAllocator, TRTSERVER_ResponseAllocatorDelete> {
    using Hook = std::function<TRTSERVER_Error *(Block &)>;
    Hook give = [](Block &block) {
        block.buffer = block.size ? malloc(block.size) : nullptr;
        return nullptr;
    };
    Hook take = [](Block &block) {
        free(block.buffer);
        return nullptr;
    };
    std::vector<Block> given, taken;

    Allocator() {
        OK(TRTSERVER_ResponseAllocatorNew(&raw, allocate, deallocate));
        handle = raw;
    }

  private:
    std::mutex mutex;
    TRTSERVER_ResponseAllocator *handle;

    void record(std::vector<Block> &calls, const Block &block) {
        std::lock_guard<std::mutex> lock(mutex);
        calls.push_back(block);
    }
    static TRTSERVER_Error *allocate(
        TRTSERVER_ResponseAllocator *handle, const char *name, size_t size,
        TRTSERVER_Memory_Type wish, int64_t wished_id, void *userp, void **buffer,
        void **buffer_userp, TRTSERVER_Memory_Type *memory, int64_t *id) {
        auto self = static_cast<Allocator *>(userp);
        CHECK(handle == self->handle && wish == CPU && wished_id == 0);
        Block block = {name, nullptr, size, wish, wished_id};
        TRTSERVER_Error *error = self->give(block);
        self->record(self->given, block);
        *buffer = block.buffer, *buffer_userp = self, *memory = block.memory, *id = block.id;
        return error;
    }
    static TRTSERVER_Error *deallocate(
        TRTSERVER_ResponseAllocator *handle, void *buffer, void *buffer_userp, size_t size,
        TRTSERVER_Memory_Type memory, int64_t id) {
        auto self = static_cast<Allocator *>(buffer_userp);
        CHECK(handle == self->handle && buffer);
        Block block = {"", buffer, size, memory, id};
        self->record(self->taken, block);
        return self->take(block);
    }
};

using Completion = std::function<void(Response)>;

inline TRTSERVER_Error *send(TRTSERVER_Server *server, const Provider &provider,
                             Allocator &allocator, Completion completion,
                             TRTSERVER_TraceManager *traces = nullptr) {
    struct Call {
        TRTSERVER_Server *server;
        TRTSERVER_TraceManager *traces;
        Completion completion;
    };
    auto complete = [](TRTSERVER_Server *server, TRTSERVER_TraceManager *traces,
                       TRTSERVER_InferenceResponse *response, void *userp) {
        std::unique_ptr<Call> call(static_cast<Call *>(userp));
        CHECK(server == call->server && traces == call->traces);
        OK(TRTSERVER_TraceManagerDelete(traces));
        call->completion(response);
    };
    auto call = new Call{server, traces, completion};
    auto error =
        TRTSERVER_ServerInferAsync(server, traces, provider, allocator, &allocator, complete, call);
    if (error) {
        delete call;
    }
    return error;
}

inline std::future<Response> submit(TRTSERVER_Server *server, const Provider &provider,
                                    Allocator &allocator,
                                    TRTSERVER_TraceManager *traces = nullptr) {
    auto promise = std::make_shared<std::promise<Response>>();
    auto keep = [promise](Response response) { promise->set_value(std::move(response)); };
    auto future = promise->get_future();
    OK(send(server, provider, allocator, keep, traces));
    return future;
}

inline Response infer(TRTSERVER_Server *server, const Provider &provider, Allocator &allocator,
                      TRTSERVER_TraceManager *traces = nullptr) {
    return submit(server, provider, allocator, traces).get();
}

// Holds a model's thread in a completion callback.
struct Gate {
    std::promise<void> entered, opened;
    bool has_run;

    Gate(TRTSERVER_Server *server, const Provider &provider, Allocator &allocator,
         std::function<void()> then = [] {}) {
        OK(send(server, provider, allocator, [this, then](Response response) {
            TRTSERVER_Error *error = response.status();
            has_run = !error;
            TRTSERVER_ErrorDelete(error);
            auto is_open = opened.get_future();
            entered.set_value();
            is_open.get();
            then();
        }));
        entered.get_future().get();
    }
};

// One item for the model `add_sub`.
const Floats A = {1, 7, 3, 5}, B = {10, 20, 40, 30};
const Floats SUM = {11, 27, 43, 35}, DIFFERENCE = {-9, -13, -37, -25};

// One item for a model that makes `y` from `x`, which must outlive the provider's use.
inline Provider one_row(TRTSERVER_Server *server, const char *model, const Floats &x) {
    Provider provider(server, Options(model).input("x", {int64_t(x.size())}).output("y"));
    provider.feed("x", x);
    return provider;
}

inline Provider add_sub(TRTSERVER_Server *server, int64_t version = -1) {
    Options options("add_sub", 1, version);
    Provider provider(server, options.input("a").input("b").output("sum").output("difference"));
    provider.feed("a", A).feed("b", B);
    return provider;
}
