//! Decides when a model's requests run, and with which others.
//!
//! A [`Policy`] holds the waiting jobs and forms the batches. It is plain data under one lock, with
//! no clock or thread of its own: [`Instances`] supplies those.

mod batching;
mod controls;
mod dynamic;
mod instances;
mod ordering;
mod pace;
mod rate_limiter;
mod sequence;
mod slots;

use std::time::{Duration, Instant};

pub(crate) use controls::{SequenceInputs, SequenceMemory};
pub(crate) use instances::{Closure, Instances, Predecessor};
pub(crate) use ordering::Turnstile;
pub(crate) use rate_limiter::RateLimiter;

use crate::job::Job;
use crate::{Error, Limits, Result, SequenceId, failure};

/// The time of one call to a [`Policy`], and what is left to do once its lock is released.
struct Turn {
    now: Instant,
    /// Jobs to fail.
    dropped: Vec<(Job, Error)>,
    /// When [`Policy::expire`] next has something to do.
    alarm: Option<Instant>,
}

impl Turn {
    fn new(now: Instant) -> Self {
        Self { now, dropped: Vec::new(), alarm: None }
    }

    fn wake_by(&mut self, time: Option<Instant>) {
        self.alarm = earliest(self.alarm, time);
    }

    fn cancel(&mut self, job: Job) {
        self.dropped.push((job, failure!(Cancelled, "the request was cancelled")));
    }

    fn time_out(&mut self, job: Job) {
        // Clients match on how this starts.
        let waited = self.now - job.arrival();
        let error =
            failure!(Unavailable, "Request timeout expired after {waited:.1?} in the queue");
        self.dropped.push((job, error));
    }
}

enum Next {
    /// Run these on that instance.
    Run(usize, Vec<Job>),
    /// That instance has work, which stays in the queue until the rate limiter admits it.
    Claim(usize),
    /// Ask again at that time, or when something changes.
    Wait(Option<Instant>),
}

/// What a [`Policy`] may give work to.
#[derive(Clone, Copy)]
struct Offer<'a> {
    /// At least one instance, in the order in which they came free.
    free: &'a [usize],
    /// Whether that instance may start at once.
    is_admitted: &'a dyn Fn(usize) -> bool,
    /// No batch waits to grow.
    hurry: bool,
}

trait Policy: Send {
    fn push(&mut self, job: Job, turn: &mut Turn) -> Result<()>;

    /// Fails if any request would be refused now, whatever it holds.
    fn check_any_room(&mut self, _turn: &mut Turn) -> Result<()> {
        Ok(())
    }

    /// Fails if even a request of the first priority would now wait too long.
    fn check_pace(&self) -> Result<()> {
        Ok(())
    }

    fn next(&mut self, offer: Offer<'_>, turn: &mut Turn) -> Next;

    /// `instance` has run its batch, and wants the `rescheduled` jobs run again.
    fn finish(&mut self, instance: usize, rescheduled: Vec<Job>, turn: &mut Turn);

    /// Deals with whatever has waited too long.
    fn expire(&mut self, turn: &mut Turn);

    /// Whether [`Self::expire`] can ever have anything to do.
    fn has_deadlines(&self) -> bool;

    fn waiting(&self) -> usize;

    /// Whether nothing waits, and nothing more is expected.
    fn is_drained(&self) -> bool {
        self.waiting() == 0
    }

    /// Whether a request that continues this sequence belongs here.
    fn holds(&self, _sequence: &SequenceId) -> bool {
        false
    }

    /// No sequence will be continued, so each ends with the requests that it has.
    fn end_sequences(&mut self, _turn: &mut Turn) {}
}

/// Holds what waits to the server's [`Limits`].
struct Room {
    limits: Limits,
    requests: usize,
    bytes: usize,
}

impl Room {
    fn new(limits: Limits) -> Self {
        Self { limits, requests: 0, bytes: 0 }
    }

    /// For a request with `more` bytes of input.
    fn check(&self, more: usize) -> Result<()> {
        let Self { limits, requests, bytes } = *self;
        let is_too_large = requests > 0 && bytes + more > limits.queued_bytes;
        if requests >= limits.queued_requests || is_too_large {
            return Err(failure!(
                Unavailable,
                "the model's queue is full, with {requests} requests and {bytes} bytes of input"
            ));
        }
        Ok(())
    }

    fn enter(&mut self, job: &Job) {
        self.requests += 1;
        self.bytes += job.bytes();
    }

    fn leave(&mut self, job: &Job) {
        self.requests -= 1;
        self.bytes -= job.bytes();
    }
}

/// None is never.
fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}

/// A configuration's duration, where 0 is none.
fn microseconds(count: u64) -> Option<Duration> {
    (count > 0).then(|| Duration::from_micros(count))
}
