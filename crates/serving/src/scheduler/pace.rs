//! How fast a model works off its queue, so that a request that would wait too long is refused
//! on arrival, before anything is spent on it.

use std::time::{Duration, Instant};

use crate::{Result, failure};

/// Each batch moves the estimate by one part in so many.
const INERTIA: u32 = 4;

pub(super) struct Pace {
    limit: Option<Duration>,
    batch_size: usize,
    /// By instance: when its batch began, and with how many requests.
    running: Vec<Option<(Instant, usize)>>,
    /// What one more request in the queue adds to the wait.
    per_request: Option<Duration>,
}

impl Pace {
    pub fn new(limit: Option<Duration>, instances: usize, batch_size: usize) -> Self {
        Self {
            limit,
            batch_size: batch_size.max(1),
            running: vec![None; instances],
            per_request: None,
        }
    }

    /// A batch that has `emptied` the queue might have taken a full one in the same time.
    pub fn begin(&mut self, instance: usize, requests: usize, emptied: bool, now: Instant) {
        let requests = if emptied { self.batch_size } else { requests };
        self.running[instance] = Some((now, requests));
    }

    pub fn end(&mut self, instance: usize, now: Instant) {
        let Some((start, requests)) = self.running[instance].take() else { return };
        let latest = (now - start) / (requests * self.running.len()).max(1) as u32;
        let earlier = self.per_request.unwrap_or(latest);
        self.per_request = Some((earlier * (INERTIA - 1) + latest) / INERTIA);
    }

    /// For a request that `ahead` others would go before.
    pub fn check(&self, ahead: usize) -> Result<()> {
        let wait = self.per_request.unwrap_or_default().saturating_mul(ahead as u32);
        // So many can all be in the next round of batches, however slow the model is.
        let one_round = self.running.len().saturating_mul(self.batch_size);
        match self.limit {
            Some(limit) if wait > limit && ahead >= one_round => Err(failure!(
                Unavailable,
                "the model is overloaded: {ahead} requests wait, which will take about {wait:.1?}; \
                 see --max-queue-time-ms"
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_queue_holds_what_the_instances_finish_within_the_limit() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut pace = Pace::new(Some(10 * second), 2, 4);
        let places = |pace: &Pace| (0..1000).take_while(|&ahead| pace.check(ahead).is_ok()).count();
        assert_eq!(places(&pace), 1000);
        // Two instances, each with four requests a second.
        for (requests, emptied) in [(1, true), (4, false)] {
            pace.begin(0, requests, emptied, start);
            pace.end(0, start + second);
            assert_eq!(places(&pace), 81);
        }
        for _ in 0..100 {
            pace.begin(1, 1, false, start);
            pace.end(1, start + 60 * second);
        }
        assert_eq!(places(&pace), 8);
    }
}
