//! The messages that describe a server: its status, and the index of its repositories.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, UNIX_EPOCH};

use despina_serving::statistics::{Requests, Tally, Totals};
use despina_serving::{ModelState, Quoted};
use parking_lot::Mutex;

use crate::boundary::export;
use crate::failure::{Result, bail};
use crate::handle::{Handle, New};
use crate::message::Protobuf;
use crate::message::schema::model_repository_index::ModelEntry;
use crate::message::schema::*;
use crate::server::{Core, Server};

/// The program's calls, by kind.
#[derive(Default)]
pub struct Calls {
    status: Counter,
    pub health: Counter,
    pub model_control: Counter,
    pub shared_memory: Counter,
    repository: Counter,
}

#[derive(Default)]
pub struct Counter(Mutex<Tally>);

/// A call, which is counted when this is dropped.
pub struct Counted<'a>(&'a Counter, Instant);

impl Counter {
    pub fn count(&self) -> Counted<'_> {
        Counted(self, Instant::now())
    }

    fn read(&self) -> Option<StatDuration> {
        duration(*self.0.lock())
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        let mut tally = self.0.0.lock();
        tally.count += 1;
        tally.time += self.1.elapsed();
    }
}

fn duration(Tally { count, time }: Tally) -> Option<StatDuration> {
    Some(StatDuration { count, total_time_ns: time.as_nanos() as u64 })
}

/// With `only` empty, it has every model.
fn server_status(server: &Server, only: &str) -> Result<Protobuf> {
    let (calls, core) = (&server.calls, server.core.as_ref().ok());
    let _counted = calls.status.count();
    server.check_not_stopped()?;
    let model_status = core.map(|core| model_statuses(core, only)).unwrap_or_default();
    if !only.is_empty() && model_status.is_empty() {
        bail!(InvalidArgument, "no status available for unknown model {}", Quoted(only));
    }
    let ready_state = match core {
        Some(_) => ServerReadyState::ServerReady,
        None => ServerReadyState::ServerFailedToInitialize,
    };
    let version = std::env::var("TENSORRT_SERVER_VERSION");
    Ok(Protobuf::new(&ServerStatus {
        id: server.id.to_string_lossy().into(),
        version: version.unwrap_or_else(|_| env!("CARGO_PKG_VERSION").into()),
        uptime_ns: core.map_or(Duration::ZERO, Core::uptime).as_nanos() as u64,
        ready_state: ready_state.into(),
        model_status,
        status_stats: Some(StatusRequestStats { success: calls.status.read() }),
        health_stats: Some(HealthRequestStats { success: calls.health.read() }),
        model_control_stats: Some(ModelControlRequestStats { success: calls.model_control.read() }),
        shm_control_stats: Some(SharedMemoryControlRequestStats {
            success: calls.shared_memory.read(),
        }),
        repository_stats: Some(RepositoryRequestStats { success: calls.repository.read() }),
    }))
}

fn model_statuses(core: &Core, only: &str) -> BTreeMap<String, ModelStatus> {
    let mut statuses = BTreeMap::<_, ModelStatus>::new();
    for entry in core.states().into_iter().filter(|entry| only.is_empty() || entry.name == only) {
        let status = statuses.entry(entry.name.clone()).or_default();
        let Some(version) = entry.version else { continue };
        let model = core.model(&entry.name, &version.to_string()).ok();
        let ready_state = match entry.state {
            Some(ModelState::Ready) if model.is_some() => ModelReadyState::ModelReady,
            Some(ModelState::Loading) => ModelReadyState::ModelLoading,
            _ => ModelReadyState::ModelUnavailable,
        };
        let totals = model.as_ref().map(|model| model.statistics()).unwrap_or_default();
        let version_status = ModelVersionStatus {
            ready_state: ready_state.into(),
            ready_state_reason: Some(ModelReadyStateReason { message: entry.reason }),
            ..statistics(&totals)
        };
        status.version_status.insert(version as i64, version_status);
        if let Some(model) = model {
            status.config = Some(model.config().clone());
        }
    }
    statuses
}

fn statistics(totals: &Totals) -> ModelVersionStatus {
    let of_size = |(&batch_size, requests): (&usize, &Requests)| {
        let stats = InferRequestStats {
            success: duration(requests.success),
            failed: duration(requests.fail),
            compute: duration(requests.compute),
            queue: duration(requests.queue),
        };
        (batch_size as u32, stats)
    };
    let last_request = totals.last_request.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    ModelVersionStatus {
        infer_stats: totals.requests.iter().map(of_size).collect(),
        model_execution_count: totals.executions,
        model_inference_count: totals.items,
        last_inference_timestamp_milliseconds: last_request.unwrap_or_default().as_millis() as u64,
        ..ModelVersionStatus::default()
    }
}

export! {
    fn TRTSERVER_ServerStatus(server: Handle<Server>, status: New<Protobuf>) {
        status.give(server_status(&server, "")?)
    }

    fn TRTSERVER_ServerModelStatus(server: Handle<Server>, model_name: String, status: New<Protobuf>) {
        status.give(server_status(&server, &model_name)?)
    }

    fn TRTSERVER_ServerModelRepositoryIndex(server: Handle<Server>, repository_index: New<Protobuf>) {
        let _counted = server.calls.repository.count();
        let names = server.running()?.model_folders()?;
        let models = names.into_iter().map(|name| ModelEntry { name }).collect();
        repository_index.give(Protobuf::new(&ModelRepositoryIndex { models }))
    }
}
