//! Keeps a sequence from going on in a process that never saw its start.

use std::sync::{Arc, Weak};

use lru::LruCache;

use super::link::Link;
use crate::job::Job;
use crate::{SequenceId, failure};

/// The sequences of one instance, whose state is in the memory of its worker.
pub(super) struct Sequences {
    /// The worker that ran the last batch.
    worker: Option<Weak<Link>>,
    /// Those begun on that worker. None while it is the first, which has seen them all.
    begun: Option<LruCache<SequenceId, ()>>,
    /// No more than this can be open, so those unused for longer are over.
    limit: usize,
}

impl Sequences {
    pub fn new(limit: usize) -> Self {
        Self { worker: None, begun: None, limit }
    }

    /// Fails the jobs whose state an earlier worker took with it, and removes them.
    pub fn admit(&mut self, worker: &Arc<Link>, jobs: &mut Vec<Job>) {
        let worker = Arc::downgrade(worker);
        if self.worker.replace(worker.clone()).is_some_and(|last| !last.ptr_eq(&worker)) {
            self.begun = Some(LruCache::unbounded());
        }
        let Some(begun) = &mut self.begun else { return };
        jobs.retain(|job| {
            let sequence = &job.request.sequence;
            let Some(id) = &sequence.id else { return true };
            if sequence.start {
                begun.put(id.clone(), ());
            }
            let is_known = begun.get(id).is_some();
            if !is_known {
                job.responder.respond(Err(failure!(
                    Internal,
                    "sequence {id} was lost when the model's Python process ended; start it again"
                )));
            }
            is_known
        });
        while begun.len() > self.limit {
            begun.pop_lru();
        }
    }
}
