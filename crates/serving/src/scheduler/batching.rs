//! The rule by which waiting requests become a batch.

use std::time::{Duration, Instant};

use crate::job::Job;

pub(super) struct Batching {
    /// Zero runs each request alone.
    max_rows: usize,
    preferred: Vec<usize>,
    /// No batch waits to grow past this.
    largest_preferred: usize,
    delay: Duration,
}

pub(super) enum Decision {
    /// Run this many jobs from the front.
    Take(usize),
    /// None is until another job comes.
    Wait(Option<Instant>),
}

impl Batching {
    pub const NONE: Self =
        Self { max_rows: 0, preferred: Vec::new(), largest_preferred: 0, delay: Duration::ZERO };

    pub fn new(max_batch_size: i32, preferred: &[i32], delay_microseconds: u64) -> Self {
        Self {
            max_rows: max_batch_size as usize,
            preferred: preferred.iter().map(|&rows| rows as usize).collect(),
            largest_preferred: *preferred.iter().max().unwrap_or(&max_batch_size) as usize,
            delay: Duration::from_micros(delay_microseconds),
        }
    }

    /// `jobs` are in the order in which they are to run.
    pub fn decide<'a>(
        &self,
        jobs: impl Iterator<Item = &'a Job>,
        now: Instant,
        hurry: bool,
    ) -> Decision {
        let mut jobs = jobs.peekable();
        let Some(&first) = jobs.peek() else { return Decision::Wait(None) };
        let (mut count, mut rows, mut preferred, mut oldest) = (0, 0, None, first.arrival());
        let mut can_grow = true;
        for job in jobs {
            if count > 0 && rows + job.rows() > self.largest_preferred {
                preferred.get_or_insert(count);
            }
            if count > 0 && (rows + job.rows() > self.max_rows || !first.is_like(job)) {
                can_grow = false;
                break;
            }
            count += 1;
            rows += job.rows();
            oldest = oldest.min(job.arrival());
            if self.preferred.contains(&rows) {
                preferred = Some(count);
            }
        }
        let due = oldest.checked_add(self.delay);
        let is_late = !self.delay.is_zero() && due.is_some_and(|due| due <= now);
        let may_wait = !hurry && !self.delay.is_zero() && can_grow && rows < self.largest_preferred;
        match preferred {
            // A model that has fallen behind catches up in the largest batches that it takes.
            _ if is_late => Decision::Take(count),
            Some(count) => Decision::Take(count),
            None if !may_wait => Decision::Take(count),
            None => Decision::Wait(due),
        }
    }
}
