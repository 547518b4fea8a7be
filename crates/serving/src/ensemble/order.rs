//! Keeps related requests in order from step to step, where a model's instances could swap them:
//! those of one sequence, and those made from the responses of a decoupled step.

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::SequenceId;
use crate::responder::Reply;
use crate::scheduler::Turnstile;

/// The sequences that have requests under way in one ensemble, each with their number.
#[derive(Clone, Default)]
pub(super) struct Sequences(Arc<Mutex<HashMap<SequenceId, (Turnstiles, usize)>>>);

/// By step.
type Turnstiles = Arc<[Turnstile]>;

/// One request's share in an order.
pub(super) struct Order {
    turnstiles: Turnstiles,
    shared_in: Option<(Sequences, SequenceId)>,
}

impl Order {
    /// Among the requests to the steps that this one alone causes.
    pub fn own(steps: usize) -> Self {
        Self { turnstiles: turnstiles(steps), shared_in: None }
    }

    pub fn of_sequence(sequences: &Sequences, id: &SequenceId, steps: usize) -> Self {
        let mut all = sequences.0.lock();
        let (shared, count) = all.entry(id.clone()).or_insert_with(|| (turnstiles(steps), 0));
        *count += 1;
        Self { turnstiles: Arc::clone(shared), shared_in: Some((sequences.clone(), id.clone())) }
    }

    pub fn keep(&self, step: usize, reply: Reply) -> Reply {
        self.turnstiles[step].enter(reply)
    }
}

impl Drop for Order {
    fn drop(&mut self) {
        let Some((sequences, id)) = &self.shared_in else { return };
        let mut all = sequences.0.lock();
        match all.get_mut(id) {
            Some((_, count)) if *count > 1 => *count -= 1,
            _ => drop(all.remove(id)),
        }
    }
}

fn turnstiles(steps: usize) -> Turnstiles {
    iter::repeat_with(Turnstile::default).take(steps).collect()
}
