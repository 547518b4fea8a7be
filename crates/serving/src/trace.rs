//! How the core tells an observer what became of one request.

use std::sync::Arc;
use std::time::Instant;

use crate::NamedTensor;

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

/// The times of a run of the model, which the requests of a batch share.
#[derive(Clone, Copy, Debug)]
pub struct Compute {
    pub start: Instant,
    pub input_end: Instant,
    pub output_start: Instant,
    pub end: Instant,
}
