//! Runs a `model.py` in worker processes, one for each instance.

mod calls;
mod channel;
mod cycles;
mod entries;
mod instance;
mod interpreter;
mod link;
mod listener;
mod messages;
mod meters;
mod outbox;
mod process;
mod program;
mod sequences;
mod source;
mod worker;

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;

use parking_lot::Mutex;

use self::instance::{Instance, Setup};
use self::sequences::Sequences;
use self::source::Source;
use self::worker::Worker;
use super::{Backend, Loaded, Loading, Strictness};
use crate::Result;
use crate::config::model_instance_group::Kind;
use crate::config::{self, ModelConfig, ModelInstanceGroup};
use crate::job::{Batch, Job};

/// Dropping it without `finalize` kills the workers.
struct Python {
    source: Arc<Source>,
    instances: Vec<Arc<Instance>>,
    /// By instance, if the model keeps the state of sequences itself.
    sequences: Option<Vec<Mutex<Sequences>>>,
    /// Whether a request may run twice, to tell it from a batch-mate that makes the model raise.
    may_split: bool,
}

pub(super) fn load(loading: &mut Loading) -> Result<Loaded> {
    let source = Arc::new(Source::new(loading)?);
    let first = Worker::start(&source)?;
    if loading.context.settings.auto_complete {
        complete(&first, &mut loading.config)?;
    }
    let signature = loading.settle()?;
    let config = &loading.config;

    let mut first = Some(first);
    let starts = setups(&source, config)?.into_iter().map(|setup| (setup, first.take()));
    let started = in_parallel(starts, |(setup, worker)| Instance::start(&source, setup, worker));
    source.is_loading.store(false, Ordering::Relaxed);

    let has_sequences = config.sequence_batching().is_some();
    let sequences = |_| Mutex::new(Sequences::new(loading.context.settings.limits.sequences));
    let backend = Box::new(Python {
        source,
        instances: started.iter().flatten().cloned().collect(),
        sequences: (has_sequences && config.states().is_empty())
            .then(|| (0..started.len()).map(sequences).collect()),
        may_split: !has_sequences && !config.is_decoupled(),
    });
    if let Some(error) = started.into_iter().find_map(Result::err) {
        backend.finalize();
        return Err(error);
    }
    Ok(Loaded { backend, signature, strictness: Strictness::NoExtraRows, is_fallback: false })
}

/// Takes from `auto_complete_config` the settings that Triton does.
fn complete(worker: &Worker, config: &mut ModelConfig) -> Result<()> {
    // The model may read its instance groups, which Triton has filled in by then.
    let mut shown = config.clone();
    config::complete_instances(&mut shown, super::Kind::Python.default_instances())?;
    let Some(json) = worker.complete(&config::to_json(&shown)?)? else { return Ok(()) };
    let completed = config::from_json(&json).map_err(|error| error.at("auto_complete_config"))?;
    config.max_batch_size = completed.max_batch_size;
    config.model_transaction_policy = completed.model_transaction_policy;
    if completed.ensemble().is_none() {
        config.scheduling_choice = completed.scheduling_choice;
    }
    (config.input, config.output) = (completed.input, completed.output);
    Ok(())
}

/// By instance.
fn setups(source: &Source, config: &ModelConfig) -> Result<Vec<Setup>> {
    let json = config::to_json(config)?;
    let setup = |(group, number): (&ModelInstanceGroup, i32)| {
        let kind = if group.kind() == Kind::Model { "MODEL" } else { "CPU" };
        let args = BTreeMap::from([
            ("model_config", json.clone()),
            ("model_instance_kind", kind.into()),
            ("model_instance_name", format!("{}_{number}", group.name)),
            ("model_instance_device_id", "0".into()),
            ("model_repository", source.folder.display().to_string()),
            ("model_version", source.version.to_string()),
            ("model_name", source.name.clone()),
        ]);
        Setup { args, is_decoupled: config.is_decoupled() }
    };
    Ok(config.instances().map(setup).collect())
}

fn in_parallel<T: Send, R: Send>(
    items: impl Iterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|t| t.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}

impl Python {
    /// While an instance restarts, another's worker takes its batches, unless they need its state.
    fn worker(&self, instance: usize) -> Result<Arc<Worker>> {
        let own = &self.instances[instance];
        let others = self.instances.iter().filter(|_| self.sequences.is_none());
        let running = [own].into_iter().chain(others).find_map(|each| each.running());
        running.map_or_else(|| own.wait_for_worker(), Ok)
    }
}

impl Backend for Python {
    fn execute(&self, Batch { instance, mut jobs, run }: Batch) -> Vec<Job> {
        let worker = match self.worker(instance) {
            Ok(worker) => worker,
            Err(error) => {
                jobs.iter().for_each(|job| job.responder.respond(Err(error.clone())));
                return Vec::new();
            }
        };
        if let Some(sequences) = &self.sequences {
            sequences[instance].lock().admit(&worker.link, &mut jobs);
        }
        let _turn = cycles::Turn::begin(&worker.link, &jobs);
        if jobs.is_empty() { jobs } else { worker.execute(jobs, &run, self.may_split) }
    }

    fn admit(&self, job: &Job) -> Result<()> {
        cycles::admit(&self.source, self.instances.len(), job)
    }

    fn finalize(&self) {
        in_parallel(self.instances.iter().filter_map(|each| each.close()), |last| last.finalize());
        self.source.release_interpreter();
    }

    fn is_healthy(&self) -> bool {
        let running: Vec<_> = self.instances.iter().filter_map(|each| each.running()).collect();
        let needed = if self.sequences.is_some() { self.instances.len() } else { 1 };
        running.len() >= needed && running.iter().all(|worker| worker.is_ready())
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        self.instances.iter().for_each(|instance| drop(instance.close()));
    }
}
