//! The back end of any model that is a function of whole tensors, as an ONNX graph is.

use std::slice;
use std::sync::atomic::AtomicBool;

use super::joining::Joining;
use super::{Backend, IncidentCounts, Loaded, Loading, Strictness};
use crate::config::{self, Interface};
use crate::job::{Batch, Job, Run};
use crate::{NamedTensor, Result, Source};

pub(super) trait Graph: Send + Sync + 'static {
    /// Makes `outputs`, in their order. Any number of threads may call this at once.
    fn run(
        &self,
        inputs: &[&NamedTensor],
        outputs: &[&str],
        cancel: &AtomicBool,
        clock: &Run,
    ) -> Result<Vec<NamedTensor>>;

    /// See [`Backend::has_steady_cost`].
    fn has_steady_cost(&self) -> bool {
        false
    }

    /// See [`Backend::is_healthy`].
    fn is_healthy(&self) -> bool {
        true
    }

    fn incidents(&self) -> IncidentCounts {
        IncidentCounts::new()
    }
}

struct GraphBackend<G> {
    graph: G,
    joining: Joining,
}

/// Completes and checks the configuration, and only then calls `open`, which may be slow.
pub(super) fn load<G: Graph>(
    loading: &mut Loading,
    interface: &Interface,
    open: impl FnOnce() -> Result<G>,
) -> Result<Loaded> {
    let settings = &loading.context.settings;
    if matches!(settings.source, Source::File { .. }) {
        interface.complete(&mut loading.config, 0)?;
    } else if settings.auto_complete {
        interface.complete(&mut loading.config, settings.default_max_batch_size)?;
    }
    config::mark_scalars(&mut loading.config, interface);
    let signature = loading.settle()?;
    interface.check(&loading.config, &signature)?;
    let joining = Joining::new(&loading.config, &signature, interface)?;
    let backend = Box::new(GraphBackend { graph: open()?, joining });
    Ok(Loaded { backend, signature, strictness: Strictness::Exact, is_fallback: false })
}

impl<G: Graph> GraphBackend<G> {
    /// The outputs of each job.
    fn run(&self, jobs: &[Job], clock: &Run) -> Result<Vec<Vec<NamedTensor>>> {
        let mut wanted = Vec::new();
        for name in jobs.iter().flat_map(|job| job.responder.needed_outputs()) {
            if !wanted.contains(&name) {
                wanted.push(name);
            }
        }
        let never = AtomicBool::new(false);
        let cancel = if let [job] = jobs { job.responder.cancellation() } else { &never };
        if let [job] = jobs
            && self.joining.leaves_one_job_as_it_is()
        {
            let inputs: Vec<_> = job.inputs().collect();
            return Ok(vec![self.graph.run(&inputs, &wanted, cancel, clock)?]);
        }
        let inputs = self.joining.join(jobs)?;
        let outputs = self.graph.run(&inputs.iter().collect::<Vec<_>>(), &wanted, cancel, clock)?;
        self.joining.split(outputs, jobs)
    }

    fn answer(&self, jobs: &[Job], clock: &Run) {
        match (self.run(jobs, clock), jobs) {
            (Ok(outputs), _) => {
                for (job, outputs) in jobs.iter().zip(outputs) {
                    job.responder.respond(Ok(outputs.into()));
                }
            }
            (Err(error), [job]) => job.responder.respond(Err(error)),
            // A graph has no side effects, so running each alone finds the one at fault.
            (Err(_), _) => jobs.iter().for_each(|job| self.answer(slice::from_ref(job), clock)),
        }
    }
}

impl<G: Graph> Backend for GraphBackend<G> {
    fn execute(&self, batch: Batch) -> Vec<Job> {
        self.answer(&batch.jobs, &batch.run);
        Vec::new()
    }

    fn has_steady_cost(&self) -> bool {
        self.graph.has_steady_cost()
    }

    fn is_healthy(&self) -> bool {
        self.graph.is_healthy()
    }

    fn incidents(&self) -> IncidentCounts {
        self.graph.incidents()
    }
}
