//! How the core tells an observer what became of one request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{Code, NamedTensor, Quoted};

pub type Trace = Arc<dyn Tracer>;

/// Follows one request to one model.
pub trait Tracer: Send + Sync {
    /// A trace for a request made on this one's behalf: an ensemble's step, or a Python model's
    /// call. `version` is the one asked for, or -1.
    fn child(&self, model: &str, version: i64) -> Option<Trace>;

    /// Shows the inputs once they are checked.
    fn inputs(&self, _tensors: &[NamedTensor]) {}

    /// Shows the outputs of each response.
    fn outputs(&self, _tensors: &[NamedTensor]) {}

    /// Shows when a door passed a point of its own, such as `HTTP_RECV_START`.
    fn stamp(&self, _name: &'static str, _time: Instant) {}

    /// Called once, before the last reply. Not called for a request that is refused on arrival.
    fn finish(&self, record: &Record<'_>);
}

/// A finished request. It lacks the times of the phases that it did not reach.
#[derive(Debug)]
pub struct Record<'a> {
    pub model: &'a str,
    pub version: u64,
    pub request_id: &'a str,
    /// 1 if the model has no batch axis.
    pub batch_size: usize,
    pub start: Instant,
    /// An ensemble has no queue of its own, and a cached answer skips it.
    pub queued: Option<Instant>,
    pub compute: Option<Compute>,
    pub end: Instant,
}

impl Record<'_> {
    pub(crate) fn time_queued(&self) -> Duration {
        self.queued.zip(self.compute).map(|(queued, run)| run.start - queued).unwrap_or_default()
    }

    /// Adds a line to the verbose log.
    pub(crate) fn log(&self, failure: Option<Code>) {
        let outcome = std::fmt::from_fn(|f| match failure {
            Some(code) => write!(f, "failed a request ({code:?})"),
            None => f.write_str("answered a request"),
        });
        log::debug!(
            "model {} version {} {outcome} in {:?}, of which {:?} in its queue",
            Quoted(self.model),
            self.version,
            self.end - self.start,
            self.time_queued()
        );
    }

    /// An ensemble computes from its start to its end.
    pub(crate) fn compute_or_whole(&self) -> Compute {
        let (start, end) = (self.start, self.end);
        self.compute.unwrap_or(Compute { start, input_end: start, output_start: end, end })
    }
}

/// The times of a run of the model, which the requests of a batch share.
#[derive(Clone, Copy, Debug)]
pub struct Compute {
    pub start: Instant,
    pub input_end: Instant,
    pub output_start: Instant,
    pub end: Instant,
}
