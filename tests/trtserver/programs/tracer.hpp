// A trace manager that records what it is told.
#pragma once

#include <atomic>
#include <map>

#include "client.hpp"

struct Execution {
    std::string model;
    int64_t version, id, parent;
    std::vector<int> activities;
    std::map<int, uint64_t> times;
};

// Keeps what the traces of its managers report, in the order of their release.
struct Tracer {
    TRTSERVER_Trace_Level level;
    std::string skipped;
    std::vector<Execution> released;
    std::atomic<int> offered{0};

    Tracer(TRTSERVER_Trace_Level level, const char *skipped = "") : level(level), skipped(skipped) {}

    TRTSERVER_TraceManager *manager() {
        TRTSERVER_TraceManager *manager;
        OK(TRTSERVER_TraceManagerNew(&manager, create, release, this));
        return manager;
    }

  private:
    static void create(TRTSERVER_Trace **trace, const char *model, int64_t version, void *userp) {
        auto self = static_cast<Tracer *>(userp);
        self->offered++;
        if (model != self->skipped) {
            auto execution = new Execution{model, version, 0, 0, {}, {}};
            OK(TRTSERVER_TraceNew(trace, self->level, record, execution));
        }
    }
    static void record(TRTSERVER_Trace *, TRTSERVER_Trace_Activity activity, uint64_t time,
                       void *userp) {
        static_cast<Execution *>(userp)->activities.push_back(activity);
        static_cast<Execution *>(userp)->times[activity] = time;
    }
    static void release(TRTSERVER_Trace *trace, void *activity_userp, void *userp) {
        std::unique_ptr<Execution> execution(static_cast<Execution *>(activity_userp));
        const char *model;
        int64_t version;
        OK(TRTSERVER_TraceModelName(trace, &model));
        OK(TRTSERVER_TraceModelVersion(trace, &version));
        CHECK(model == execution->model && version == execution->version);
        OK(TRTSERVER_TraceId(trace, &execution->id));
        OK(TRTSERVER_TraceParentId(trace, &execution->parent));
        OK(TRTSERVER_TraceDelete(trace));
        static_cast<Tracer *>(userp)->released.push_back(*execution);
    }
};
