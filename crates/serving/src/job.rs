//! A checked request on its way through a scheduler, and the batch in which it runs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::responder::Responder;
use crate::trace::{Compute, Trace};
use crate::{NamedTensor, Request, Result};

/// A caller's interest in a request. Dropping it cancels the request, if that has not finished.
#[must_use = "dropping the ticket cancels the request"]
#[derive(Default)]
pub struct Ticket {
    is_cancelled: Arc<AtomicBool>,
    pub(crate) trace: Option<Trace>,
}

impl Ticket {
    /// The trace that the server's settings gave the request, for a door to add its own times to.
    /// It is written once nobody holds it.
    pub fn trace(&self) -> Option<&Trace> {
        self.trace.as_ref()
    }

    pub(crate) fn flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.is_cancelled)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}

pub(crate) struct Job {
    /// Its inputs are in the order of the signature, and in the shapes that the model sees.
    pub request: Request,
    /// The inputs that the server makes: a sequence's controls and state.
    pub added: Vec<NamedTensor>,
    pub responder: Arc<Responder>,
    /// When it has waited too long.
    pub deadline: Option<Instant>,
}

impl Job {
    pub fn new(request: Request, responder: Responder) -> Self {
        Self { request, added: Vec::new(), responder: Arc::new(responder), deadline: None }
    }

    /// All that the model is given.
    pub fn inputs(&self) -> impl Iterator<Item = &NamedTensor> + Clone {
        self.request.inputs.iter().chain(&self.added)
    }

    /// The batch items, or 1 if the model has no batch axis.
    pub fn rows(&self) -> usize {
        self.responder.batch_size().unwrap_or(1)
    }

    /// The size of the client's inputs.
    pub fn bytes(&self) -> usize {
        self.request.inputs.iter().map(|input| input.data.len()).sum()
    }

    pub fn arrival(&self) -> Instant {
        self.responder.arrival()
    }

    /// Whether the two can share a batch, as far as their inputs go.
    pub fn is_like(&self, other: &Self) -> bool {
        let signature = self.responder.signature();
        let are_alike = |(a, b): (&NamedTensor, &NamedTensor)| {
            a.name == b.name
                && (a.shape.get(1..) == b.shape.get(1..) || signature.is_ragged(&a.name))
        };
        self.request.inputs.len() == other.request.inputs.len()
            // With no input at all, nothing tells a request's rows from its neighbour's.
            && self.responder.batch_size().and(other.responder.batch_size()).is_some()
            && self.inputs().zip(other.inputs()).all(are_alike)
    }

    /// A job of the same shapes that holds zeros, and whose answer goes nowhere.
    pub fn blank_copy(&self) -> Result<Self> {
        let blank = |t: &NamedTensor| NamedTensor::zeros(t.name.clone(), t.dtype, t.shape.clone());
        let inputs = self.request.inputs.iter().map(blank).collect::<Result<_>>()?;
        let mut job =
            Self::new(Request { inputs, ..Request::default() }, self.responder.mute_copy());
        job.added = self.added.iter().map(blank).collect::<Result<_>>()?;
        Ok(job)
    }
}

/// The jobs that one instance runs together.
pub(crate) struct Batch {
    /// From 0, through the instance groups in their order.
    pub instance: usize,
    /// At least one, and only one if the model has no batch axis.
    pub jobs: Vec<Job>,
    pub run: Arc<Run>,
}

impl Batch {
    pub fn start(instance: usize, jobs: Vec<Job>) -> Self {
        let run = Arc::new(Run {
            rows: jobs.iter().map(Job::rows).sum(),
            start: Instant::now(),
            input_end: OnceLock::new(),
            output_start: OnceLock::new(),
            is_reported: AtomicBool::new(false),
        });
        jobs.iter().for_each(|job| job.responder.join(&run));
        Self { instance, jobs, run }
    }
}

/// The clock of one execution. A back end that marks nothing has all its time counted as the model's.
pub(crate) struct Run {
    rows: usize,
    start: Instant,
    input_end: OnceLock<Instant>,
    output_start: OnceLock<Instant>,
    is_reported: AtomicBool,
}

impl Run {
    pub fn mark_inputs_ready(&self) {
        self.input_end.get_or_init(Instant::now);
    }

    pub fn mark_computed(&self) {
        self.output_start.get_or_init(Instant::now);
    }

    /// None unless the model ran to its end, as a failure tells nothing of what a run costs.
    pub fn computing_time(&self) -> Option<Duration> {
        self.output_start.get().map(|&end| end - self.start)
    }

    pub fn times(&self, end: Instant) -> Compute {
        let input_end = self.input_end.get().map_or(self.start, |&time| time.min(end));
        let output_start = self.output_start.get().map_or(end, |&time| time.min(end));
        Compute { start: self.start, input_end, output_start, end }
    }

    /// The batch size, for the first of the batch to ask.
    pub fn report(&self) -> Option<usize> {
        (!self.is_reported.swap(true, Ordering::Relaxed)).then_some(self.rows)
    }
}
