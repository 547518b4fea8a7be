//! The policy of a model without sequences: priority levels, each with its queue policy, from which
//! any instance takes the next batch. With no `dynamic_batching` it is one queue, and no batching.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::{Duration, Instant};

use super::batching::{Batching, Decision};
use super::pace::Pace;
use super::{Next, Offer, Policy, Room, Turn, microseconds};
use crate::config::model_queue_policy::TimeoutAction;
use crate::config::{ModelDynamicBatching, ModelQueuePolicy};
use crate::job::Job;
use crate::{Limits, Result, failure};

/// For each job in the queue.
const SWEEP_PAUSE: Duration = Duration::from_micros(5);

pub(super) struct Dynamic {
    config: ModelDynamicBatching,
    batching: Batching,
    /// There may be 2^64 levels, so only those in use are here.
    levels: BTreeMap<u64, Level>,
    room: Room,
    pace: Pace,
    /// When a refusal last had the queue searched for cancelled jobs.
    swept: Option<Instant>,
}

struct Level {
    policy: ModelQueuePolicy,
    timely: VecDeque<Job>,
    /// Past their timeout under [`TimeoutAction::Delay`].
    delayed: VecDeque<Job>,
}

#[derive(Clone, Copy)]
struct Newcomer {
    level: u64,
    bytes: usize,
    /// See [`crate::Request::continues_a_call`].
    is_owed: bool,
}

impl Level {
    fn len(&self) -> usize {
        self.timely.len() + self.delayed.len()
    }
}

impl Dynamic {
    pub fn new(
        config: Option<&ModelDynamicBatching>,
        max_batch_size: i32,
        instances: usize,
        limits: Limits,
    ) -> Self {
        let batch_size = config.map_or(1, |_| max_batch_size as usize);
        let pace = Pace::new(limits.queue_time, instances, batch_size);
        let batching = config.map_or(Batching::NONE, |config| {
            let delay = config.max_queue_delay_microseconds;
            Batching::new(max_batch_size, &config.preferred_batch_size, delay)
        });
        let config = config.cloned().unwrap_or_default();
        Self {
            config,
            batching,
            levels: BTreeMap::new(),
            room: Room::new(limits),
            pace,
            swept: None,
        }
    }

    fn policy(&self, level: u64) -> ModelQueuePolicy {
        let own = self.config.priority_queue_policy.get(&level).copied();
        own.or(self.config.default_queue_policy).unwrap_or_default()
    }

    /// Clients that have left must not keep others out.
    fn make_room(&mut self, newcomer: Newcomer, turn: &mut Turn) -> Result<()> {
        self.check(newcomer).or_else(|error| {
            // Under overload, a look at a long queue for each refusal would take the model's time.
            let pause = SWEEP_PAUSE * self.room.requests as u32;
            if self.swept.is_some_and(|swept| turn.now - swept < pause) {
                return Err(error);
            }
            self.swept = Some(turn.now);
            self.drop_cancelled(turn);
            self.check(newcomer)
        })
    }

    fn check(&self, Newcomer { level, bytes, is_owed }: Newcomer) -> Result<()> {
        let limit = self.policy(level).max_queue_size as usize;
        if limit > 0 && self.levels.get(&level).is_some_and(|level| level.len() >= limit) {
            // Clients match on how this starts.
            return Err(failure!(Unavailable, "Exceeds maximum queue size of {limit} requests"));
        }
        if !is_owed {
            self.pace
                .check(self.levels.range(..=level).map(|(_, level)| level.timely.len()).sum())?;
        }
        self.room.check(bytes)
    }

    fn drop_cancelled(&mut self, turn: &mut Turn) {
        let queues = self.levels.values_mut().flat_map(|l| [&mut l.timely, &mut l.delayed]);
        for queue in queues {
            for job in extract(queue, |job| job.responder.is_cancelled()) {
                self.room.leave(&job);
                turn.cancel(job);
            }
        }
    }

    fn pop(&mut self) -> Option<Job> {
        loop {
            let is_only_level = self.levels.len() == 1;
            let mut entry = self.levels.first_entry()?;
            let level = entry.get_mut();
            match level.timely.pop_front().or_else(|| level.delayed.pop_front()) {
                Some(job) => {
                    self.room.leave(&job);
                    return Some(job);
                }
                None if is_only_level => return None,
                None => drop(entry.remove()),
            }
        }
    }
}

impl Policy for Dynamic {
    fn push(&mut self, mut job: Job, turn: &mut Turn) -> Result<()> {
        let asked = job.request.priority;
        let is_level = (1..=self.config.priority_levels).contains(&asked);
        let level = if is_level { asked } else { self.config.default_priority_level };
        let is_owed = job.request.continues_a_call;
        self.make_room(Newcomer { level, bytes: job.bytes(), is_owed }, turn)?;
        let policy = self.policy(level);
        let asked = job.request.timeout.filter(|_| policy.allow_timeout_override);
        let timeouts = microseconds(policy.default_timeout_microseconds).into_iter().chain(asked);
        job.deadline = timeouts.min().and_then(|timeout| job.arrival().checked_add(timeout));
        turn.wake_by(job.deadline);
        self.room.enter(&job);
        let empty = || Level { policy, timely: VecDeque::new(), delayed: VecDeque::new() };
        self.levels.entry(level).or_insert_with(empty).timely.push_back(job);
        Ok(())
    }

    fn check_any_room(&mut self, turn: &mut Turn) -> Result<()> {
        // With several levels, it depends on the request.
        if self.config.priority_levels > 1 {
            return Ok(());
        }
        let level = self.config.default_priority_level;
        self.make_room(Newcomer { level, bytes: 0, is_owed: false }, turn)
    }

    fn check_pace(&self) -> Result<()> {
        let first = self.levels.get(&self.config.default_priority_level.min(1));
        self.pace.check(first.map_or(0, |level| level.timely.len()))
    }

    fn next(&mut self, offer: Offer<'_>, turn: &mut Turn) -> Next {
        let count = loop {
            let jobs = self.levels.values().flat_map(|l| l.timely.iter().chain(&l.delayed));
            let count = match self.batching.decide(jobs.clone(), turn.now, offer.hurry) {
                Decision::Take(count) => count,
                Decision::Wait(until) => return Next::Wait(until),
            };
            if !jobs.take(count).any(|job| job.responder.is_cancelled()) {
                break count;
            }
            // Their places in the batch go to others.
            self.drop_cancelled(turn);
        };
        // The instance that ran last has the warmest caches.
        let instance = offer.free[offer.free.len() - 1];
        if !(offer.is_admitted)(instance) {
            return Next::Claim(instance);
        }
        self.pace.begin(instance, count, count == self.room.requests, turn.now);
        Next::Run(instance, (0..count).filter_map(|_| self.pop()).collect())
    }

    fn finish(&mut self, instance: usize, rescheduled: Vec<Job>, turn: &mut Turn) {
        self.pace.end(instance, turn.now);
        turn.dropped
            .extend(rescheduled.into_iter().map(|job| (job, super::sequence::not_iterative())));
    }

    fn expire(&mut self, turn: &mut Turn) {
        let now = turn.now;
        for level in self.levels.values_mut() {
            for job in extract(&mut level.timely, |job| job.deadline.is_some_and(|at| at <= now)) {
                if level.policy.timeout_action() == TimeoutAction::Delay {
                    level.delayed.push_back(job);
                } else {
                    self.room.leave(&job);
                    turn.time_out(job);
                }
            }
            turn.wake_by(level.timely.iter().filter_map(|job| job.deadline).min());
        }
    }

    fn has_deadlines(&self) -> bool {
        let config = &self.config;
        let mut policies =
            config.priority_queue_policy.values().chain(&config.default_queue_policy);
        policies.any(|p| p.default_timeout_microseconds > 0 || p.allow_timeout_override)
    }

    fn waiting(&self) -> usize {
        self.room.requests
    }
}

/// Removes the jobs that are `chosen`. Mostly they are at the front or there are none, and then no
/// other job moves.
fn extract(queue: &mut VecDeque<Job>, chosen: impl Fn(&Job) -> bool) -> Vec<Job> {
    let leading = queue.iter().take_while(|job| chosen(job)).count();
    let mut taken: Vec<Job> = queue.drain(..leading).collect();
    if queue.iter().any(&chosen) {
        for job in mem::take(queue) {
            if chosen(&job) { taken.push(job) } else { queue.push_back(job) }
        }
    }
    taken
}
