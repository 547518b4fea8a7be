//! How the core tells an observer what became of one request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{Code, NamedTensor, Quoted};

pub type Trace = Arc<dyn Tracer>;

/// The headers of W3C Trace Context, as a client sent them.
#[derive(Clone, Debug)]
pub struct TraceContext {
    pub traceparent: String,
    pub tracestate: String,
}

/// Takes traces to a collector, in place of the trace file.
pub trait Exporter: Send + Sync + std::fmt::Debug {
    /// The trace of a client's request. `is_due` decides on it, unless a valid `caller` does.
    fn start(&self, caller: Option<&TraceContext>, is_due: &dyn Fn() -> bool) -> Option<Trace>;
}

/// Follows one request to one model.
pub trait Tracer: Send + Sync {
    /// A trace for a request made on this one's behalf: an ensemble's step, or a Python model's
    /// call. `version` is the one asked for, or -1.
    fn child(&self, model: &str, version: i64) -> Option<Trace>;

    /// The headers that let a model's own code go on with the trace, as a JSON object.
    fn context(&self) -> Option<String> {
        None
    }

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
    pub failure: Option<Code>,
}

impl Record<'_> {
    /// The points that it passed, in order and by Triton's names.
    pub fn stamps(&self) -> impl Iterator<Item = (&'static str, Instant)> {
        let compute = self.compute.into_iter().flat_map(|compute| {
            [
                ("COMPUTE_START", compute.start),
                ("COMPUTE_INPUT_END", compute.input_end),
                ("COMPUTE_OUTPUT_START", compute.output_start),
                ("COMPUTE_END", compute.end),
            ]
        });
        let queue = self.queued.map(|time| ("QUEUE_START", time));
        let start = [("REQUEST_START", self.start)].into_iter();
        start.chain(queue).chain(compute).chain([("REQUEST_END", self.end)])
    }

    pub(crate) fn time_queued(&self) -> Duration {
        self.queued.zip(self.compute).map(|(queued, run)| run.start - queued).unwrap_or_default()
    }

    /// Adds a line to the verbose log.
    pub(crate) fn log(&self) {
        let outcome = std::fmt::from_fn(|f| match self.failure {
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
