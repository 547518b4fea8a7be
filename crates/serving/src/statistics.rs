//! What each version of a model has done. The figures carry over when it is reloaded.
//!
//! As in Triton, a request that fails validation is counted nowhere.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::Code;
use crate::metrics::Distributions;
use crate::trace::{Compute, Record};

/// How often something happened, and how long it took in all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub count: u64,
    pub time: Duration,
}

impl Tally {
    fn add(&mut self, time: Duration) {
        self.count += 1;
        self.time += time;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Phases {
    pub input: Tally,
    pub infer: Tally,
    pub output: Tally,
}

impl Phases {
    fn add(&mut self, compute: &Compute) {
        self.input.add(compute.input_end - compute.start);
        self.infer.add(compute.output_start - compute.input_end);
        self.output.add(compute.end - compute.output_start);
    }
}

/// A histogram of times, in seconds.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spread {
    pub counts: [u64; Self::BOUNDS.len() + 1],
    pub sum: f64,
}

impl Spread {
    pub const BOUNDS: [f64; 17] = [
        0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
        5.0, 10.0, 30.0,
    ];

    fn add(&mut self, time: Duration) {
        let seconds = time.as_secs_f64();
        self.counts[Self::BOUNDS.partition_point(|&bound| bound < seconds)] += 1;
        self.sum += seconds;
    }
}

/// Why valid requests got no answer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Failures {
    /// By a queue that was full, or in which they waited too long.
    pub rejected: u64,
    pub cancelled: u64,
    pub backend: u64,
    pub other: u64,
}

/// The requests of one batch size.
#[derive(Clone, Copy, Debug, Default)]
pub struct Requests {
    pub success: Tally,
    pub fail: Tally,
    pub queue: Tally,
    pub compute: Tally,
}

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub last_request: Option<SystemTime>,
    /// Batch items computed, where `success` counts requests.
    pub items: u64,
    pub executions: u64,
    pub success: Tally,
    pub fail: Tally,
    pub failures: Failures,
    /// This and `compute` are of successful requests.
    pub queue: Tally,
    pub compute: Phases,
    pub cache_hit: Tally,
    pub cache_miss: Tally,
    /// Of executions, by their batch size.
    pub batches: BTreeMap<usize, Phases>,
    /// By their own batch size, whatever batch they ran in.
    pub requests: BTreeMap<usize, Requests>,
    pub(crate) request_spread: Spread,
    pub(crate) queue_spread: Spread,
}

/// How a successful request came by its answer.
pub(crate) struct Success {
    pub items: usize,
    /// The batch size of its execution, unless a batch-mate has reported that.
    pub execution: Option<usize>,
    pub cache: CacheUse,
}

#[derive(Clone, Copy)]
pub(crate) enum CacheUse {
    None,
    Hit(Duration),
    Miss(Duration),
}

#[derive(Default)]
pub(crate) struct Statistics {
    totals: Mutex<Totals>,
    /// Those of the latest load, for the next one to go on from.
    pub distributions: Mutex<Distributions>,
}

impl Statistics {
    pub fn totals(&self) -> Totals {
        self.totals.lock().clone()
    }

    pub fn record_success(&self, record: &Record<'_>, success: &Success) {
        let now = SystemTime::now();
        let mut totals = self.totals.lock();
        totals.last_request = Some(now);
        totals.success.add(record.end - record.start);
        let waited = record.time_queued();
        totals.queue.add(waited);
        totals.request_spread.add(record.end - record.start);
        totals.queue_spread.add(waited);
        let requests = totals.requests.entry(record.batch_size).or_default();
        requests.success.add(record.end - record.start);
        requests.queue.add(waited);
        requests.compute.add(record.end - record.compute.map_or(record.start, |run| run.start));
        match success.cache {
            CacheUse::Hit(time) => return totals.cache_hit.add(time),
            CacheUse::Miss(time) => totals.cache_miss.add(time),
            CacheUse::None => {}
        }
        let compute = record.compute_or_whole();
        totals.items += success.items as u64;
        totals.compute.add(&compute);
        if let Some(batch_size) = success.execution {
            totals.executions += 1;
            totals.batches.entry(batch_size).or_default().add(&compute);
        }
    }

    /// A request that a full queue refused before it was read.
    pub fn record_unread(&self) {
        let mut totals = self.totals.lock();
        totals.fail.add(Duration::ZERO);
        totals.failures.rejected += 1;
    }

    pub fn record_failure(&self, record: &Record<'_>, code: Code) {
        let mut totals = self.totals.lock();
        totals.fail.add(record.end - record.start);
        totals.requests.entry(record.batch_size).or_default().fail.add(record.end - record.start);
        let failures = &mut totals.failures;
        *match code {
            Code::Cancelled => &mut failures.cancelled,
            _ if record.compute.is_some() => &mut failures.backend,
            Code::Unavailable => &mut failures.rejected,
            _ => &mut failures.other,
        } += 1;
    }
}
