//! What each model has done since it was loaded.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// A sum of durations, kept in nanoseconds so that short ones add up.
#[derive(Default)]
pub(crate) struct Clock(Counter);

impl Clock {
    pub fn add(&self, duration: Duration) {
        self.0.add(duration.as_nanos() as u64);
    }

    pub fn microseconds(&self) -> u64 {
        self.0.get() / 1000
    }
}

/// As in Triton, a request that fails validation is counted nowhere, and only successes are timed.
#[derive(Default)]
pub(crate) struct Statistics {
    pub succeeded: Counter,
    /// Turned away by a full or closed queue.
    pub rejected: Counter,
    pub cancelled: Counter,
    /// Failed while running.
    pub failed: Counter,
    /// Batch items, where `succeeded` counts requests.
    pub items: Counter,
    pub executions: Counter,
    pub request_time: Clock,
    pub queue_time: Clock,
    pub input_time: Clock,
    pub infer_time: Clock,
    pub output_time: Clock,
}
