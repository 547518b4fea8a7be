//! The policy of a model with sequences. Each stays on one instance, in a slot, and runs one request
//! at a time, in order. Those that find no slot wait in a backlog.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::batching::{Batching, Decision};
use super::slots::{Slot, Slots};
use super::{Next, Offer, Policy, Room, SequenceInputs, SequenceMemory, Turn, Turnstile, earliest};
use crate::config::ModelSequenceBatching;
use crate::config::model_sequence_batching::{StrategyChoice, StrategyDirect};
use crate::context::{Context, Member};
use crate::job::Job;
use crate::{Error, Result, SequenceId, failure, require};

enum Strategy {
    /// A sequence keeps its row of the batch.
    Direct(StrategyDirect),
    /// The oldest requests of an instance's sequences are batched as they come.
    Oldest(Batching),
}

pub(super) struct Sequences {
    strategy: Strategy,
    inputs: SequenceInputs,
    /// Entered as a request starts to run. On arrival, one that waits for a slot would hold back
    /// the answers of the sequences that have them, which could then never end.
    turnstile: Option<Turnstile>,
    max_idle: Duration,
    /// Each request is a sequence of its own, which lasts while the model reschedules it.
    is_iterative: bool,
    ids_made: u64,
    /// A slot is freed only as its sequence leaves this map or the slot, so never twice.
    live: HashMap<SequenceId, Live>,
    slots: Slots,
    backlog: VecDeque<SequenceId>,
    /// By instance.
    running: Vec<Vec<SequenceId>>,
    room: Room,
    context: Arc<Context>,
}

/// All that is under way with one id: a sequence, and any that reuse the id right after it.
struct Live {
    slot: Option<Slot>,
    queue: VecDeque<Job>,
    memory: Arc<SequenceMemory>,
    /// Whether it takes a request without the start flag.
    is_open: bool,
    /// None while a request waits or runs.
    idle_since: Option<Instant>,
    /// Whether the request that ran last had the end flag.
    has_ended: bool,
    _counted: Member,
}

impl Sequences {
    pub fn new(
        config: &ModelSequenceBatching,
        max_batch_size: i32,
        instances: usize,
        inputs: SequenceInputs,
        context: Arc<Context>,
    ) -> Self {
        let (strategy, slots) = match &config.strategy_choice {
            Some(StrategyChoice::Oldest(oldest)) => {
                let delay = oldest.max_queue_delay_microseconds;
                let batching = Batching::new(max_batch_size, &oldest.preferred_batch_size, delay);
                let slots = Some(oldest.max_candidate_sequences).filter(|&count| count > 0);
                (Strategy::Oldest(batching), slots.unwrap_or(max_batch_size))
            }
            Some(StrategyChoice::Direct(direct)) => (Strategy::Direct(*direct), max_batch_size),
            None => (Strategy::Direct(StrategyDirect::default()), max_batch_size),
        };
        let is_ordered = matches!(&config.strategy_choice, Some(StrategyChoice::Oldest(oldest)) if oldest.preserve_ordering);
        Self {
            strategy,
            inputs,
            turnstile: is_ordered.then(Turnstile::default),
            max_idle: Duration::from_micros(config.max_sequence_idle_microseconds),
            is_iterative: config.iterative_sequence,
            ids_made: 0,
            live: HashMap::new(),
            slots: Slots::new(instances, slots.max(1) as usize),
            backlog: VecDeque::new(),
            running: vec![Vec::new(); instances],
            room: Room::new(context.settings.limits),
            context,
        }
    }

    /// The id of the job's sequence, if the job may join it.
    fn identify(&mut self, job: &mut Job) -> Result<SequenceId> {
        require!(
            job.rows() == 1,
            "a request of a sequence must have a batch of 1, not {}",
            job.rows()
        );
        let place = &mut job.request.sequence;
        if self.is_iterative {
            place.start = true;
            while place.id.as_ref().is_none_or(|id| self.live.contains_key(id)) {
                self.ids_made += 1;
                place.id = Some(SequenceId::Number(self.ids_made));
            }
        }
        let id = place.id.clone().ok_or_else(|| {
            failure!(
                InvalidArgument,
                "the model keeps sequences, so a request must specify a non-zero or non-empty \
                 correlation ID, in the parameter sequence_id"
            )
        })?;
        self.inputs.check_id(&id)?;
        require!(
            place.start || self.holds(&id),
            "sequence {id} must specify the START flag on the first request of the sequence \
             (sequence_start); if it did, it has ended, was cancelled, or was idle for over {:?}",
            self.max_idle
        );
        Ok(id)
    }

    fn check_room(&self, job: &Job, id: &SequenceId) -> Result<()> {
        let limit = self.room.limits.sequences;
        if self.live.len() >= limit && !self.live.contains_key(id) {
            return Err(failure!(
                Unavailable,
                "the model has {limit} sequences, which is the limit"
            ));
        }
        self.room.check(job.bytes())
    }

    /// Fails the waiting requests of the sequence at the front of `id`'s queue. `is_under_way`
    /// says that its first request has left the queue.
    fn break_off(&mut self, id: &SequenceId, is_under_way: bool, turn: &mut Turn) {
        let Some(live) = self.live.get_mut(id) else { return };
        let skipped = usize::from(!is_under_way);
        let restart = live.queue.iter().skip(skipped).position(|job| job.request.sequence.start);
        let count = restart.map_or(live.queue.len(), |position| position + skipped);
        let is_late = |job: &Job| job.deadline.is_some_and(|deadline| deadline <= turn.now);
        let has_timed_out = live.slot.is_none() && live.queue.iter().any(is_late);
        for job in live.queue.drain(..count) {
            self.room.leave(&job);
            if has_timed_out {
                turn.time_out(job);
            } else {
                let error = failure!(Cancelled, "a request of sequence {id} was cancelled");
                turn.dropped.push((job, error));
            }
        }
        if live.queue.is_empty() {
            self.remove(id);
        }
    }

    /// Breaks off the sequences among `ids` whose next request is cancelled. None may be running.
    fn drop_cancelled(&mut self, ids: Vec<SequenceId>, turn: &mut Turn) {
        for id in ids {
            while self.live.get(&id).is_some_and(Live::is_cancelled) {
                self.break_off(&id, false, turn);
            }
        }
    }

    fn remove(&mut self, id: &SequenceId) {
        match self.live.remove(id).map(|live| live.slot) {
            Some(Some(slot)) => self.hand_on(slot),
            Some(None) => self.backlog.retain(|waiting| waiting != id),
            None => {}
        }
    }

    fn hand_on(&mut self, slot: Slot) {
        self.slots.release(slot);
        if let Some(id) = self.backlog.pop_front() {
            self.seat(&id);
        }
    }

    fn seat(&mut self, id: &SequenceId) {
        let Some(live) = self.live.get_mut(id) else { return };
        live.slot = self.slots.take(id);
        if live.slot.is_none() {
            self.backlog.push_back(id.clone());
        }
    }

    /// The rows and ids of the sequences on a free `instance` that have a request, the oldest first.
    /// Each of those requests has its controls and state.
    fn candidates(&mut self, instance: usize, turn: &mut Turn) -> Vec<(usize, SequenceId)> {
        loop {
            let holders = self.slots.asking(instance).map(|(_, id)| id);
            let cancelled: Vec<_> =
                holders.filter(|id| self.live[*id].is_cancelled()).cloned().collect();
            if cancelled.is_empty() {
                break;
            }
            self.drop_cancelled(cancelled, turn);
        }
        let mut found = Vec::new();
        for (row, id) in self.slots.asking(instance) {
            let Some(live) = self.live.get_mut(id) else { continue };
            let Some(job) = live.queue.front_mut() else { continue };
            if job.added.is_empty() {
                if job.request.sequence.start {
                    live.memory = Arc::default();
                }
                job.added = self.inputs.make(&job.request.sequence, Some(&live.memory));
            }
            found.push((job.arrival(), row, id.clone()));
        }
        found.sort_by_key(|(arrival, ..)| *arrival);
        found.into_iter().map(|(_, row, id)| (row, id)).collect()
    }

    /// Cuts `candidates` down to those that run now, or says how long to wait.
    fn choose(
        &self,
        candidates: &mut Vec<(usize, SequenceId)>,
        now: Instant,
        hurry: bool,
    ) -> Decision {
        let head = |id: &SequenceId| &self.live[id].queue[0];
        let direct = match &self.strategy {
            Strategy::Direct(direct) => direct,
            Strategy::Oldest(batching) => {
                return batching.decide(candidates.iter().map(|(_, id)| head(id)), now, hurry);
            }
        };
        let Some((first_row, oldest)) = candidates.first().map(|(row, id)| (*row, head(id))) else {
            return Decision::Wait(None);
        };
        candidates.retain(|(row, id)| *row == first_row || oldest.is_like(head(id)));
        candidates.sort_by_key(|(row, _)| *row);
        let used = candidates.len() as f32 / self.slots.per_instance() as f32;
        let delay = Duration::from_micros(direct.max_queue_delay_microseconds);
        let due = oldest.arrival().checked_add(delay);
        if hurry || used >= direct.minimum_slot_utilization || due.is_some_and(|due| due <= now) {
            return Decision::Take(candidates.len());
        }
        Decision::Wait(due)
    }

    fn take(&mut self, instance: usize, chosen: Vec<(usize, SequenceId)>) -> Vec<Job> {
        let mut jobs = Vec::new();
        for (row, id) in chosen {
            let Some(live) = self.live.get_mut(&id) else { continue };
            let Some(job) = live.queue.pop_front() else { continue };
            self.room.leave(&job);
            job.responder.remember_in(&live.memory);
            self.turnstile.iter().for_each(|turnstile| job.responder.keep_order(turnstile));
            live.has_ended = job.request.sequence.end || self.is_iterative;
            while matches!(self.strategy, Strategy::Direct(_))
                && jobs.len() < row
                && let Ok(mut blank) = job.blank_copy()
            {
                self.inputs.mark_not_ready(&mut blank.added);
                jobs.push(blank);
            }
            jobs.push(job);
            self.running[instance].push(id);
        }
        jobs
    }

    fn requeue(&mut self, mut job: Job, turn: &mut Turn) {
        let live = job.request.sequence.id.as_ref().and_then(|id| self.live.get_mut(id));
        let Some(live) = live.filter(|_| self.is_iterative) else {
            return turn.dropped.push((job, not_iterative()));
        };
        job.request.sequence.start = false;
        job.added.clear();
        live.has_ended = false;
        self.room.enter(&job);
        live.queue.push_front(job);
    }
}

impl Live {
    fn is_cancelled(&self) -> bool {
        self.queue.front().is_some_and(|job| job.responder.is_cancelled())
    }

    fn deadline(&self, max_idle: Duration) -> Option<Instant> {
        match self.slot {
            Some(_) => self.idle_since?.checked_add(max_idle),
            None => self.queue.iter().filter_map(|job| job.deadline).min(),
        }
    }
}

impl Policy for Sequences {
    fn push(&mut self, mut job: Job, turn: &mut Turn) -> Result<()> {
        let id = self.identify(&mut job)?;
        // A configuration may list a control or a state among its inputs too.
        job.request.inputs.retain(|input| !self.inputs.makes(&input.name));
        if self.check_room(&job, &id).is_err() {
            let cancelled = self.backlog.iter().filter(|id| self.live[*id].is_cancelled());
            self.drop_cancelled(cancelled.cloned().collect(), turn);
            self.identify(&mut job)?;
            self.check_room(&job, &id)?;
        }
        let is_new = !self.live.contains_key(&id);
        let live = self.live.entry(id.clone()).or_insert_with(|| Live {
            slot: None,
            queue: VecDeque::new(),
            memory: Arc::default(),
            is_open: true,
            idle_since: None,
            has_ended: false,
            _counted: self.context.sequences.enter(),
        });
        live.is_open = !job.request.sequence.end && !self.is_iterative;
        live.idle_since = None;
        job.deadline = job.request.timeout.and_then(|timeout| job.arrival().checked_add(timeout));
        turn.wake_by(job.deadline.filter(|_| live.slot.is_none()));
        self.room.enter(&job);
        live.queue.push_back(job);
        live.slot.inspect(|&slot| self.slots.set_asking(slot, true));
        if is_new {
            self.seat(&id);
        }
        Ok(())
    }

    fn next(&mut self, offer: Offer<'_>, turn: &mut Turn) -> Next {
        let mut wait = None;
        // The instance that has been free the longest comes first, so that none is passed over.
        for &instance in offer.free {
            let mut candidates = self.candidates(instance, turn);
            match self.choose(&mut candidates, turn.now, offer.hurry) {
                Decision::Take(_) if !(offer.is_admitted)(instance) => {
                    return Next::Claim(instance);
                }
                Decision::Take(count) => {
                    candidates.truncate(count);
                    return Next::Run(instance, self.take(instance, candidates));
                }
                Decision::Wait(until) => wait = earliest(wait, until),
            }
        }
        Next::Wait(wait)
    }

    fn finish(&mut self, instance: usize, rescheduled: Vec<Job>, turn: &mut Turn) {
        rescheduled.into_iter().for_each(|job| self.requeue(job, turn));
        for id in mem::take(&mut self.running[instance]) {
            if self.live.get(&id).is_some_and(|live| live.memory.is_abandoned()) {
                self.break_off(&id, true, turn);
            }
            let Some(live) = self.live.get_mut(&id) else { continue };
            if live.queue.is_empty() && !live.is_open {
                self.remove(&id);
            } else if live.queue.is_empty() {
                live.idle_since = Some(turn.now);
                live.slot.inspect(|&slot| self.slots.set_asking(slot, false));
                turn.wake_by(live.deadline(self.max_idle));
            } else if live.has_ended
                && !self.backlog.is_empty()
                && let Some(slot) = live.slot.take()
            {
                // A client that reuses its id at once does not keep the slot from those who wait.
                turn.wake_by(live.deadline(self.max_idle));
                self.hand_on(slot);
                self.backlog.push_back(id);
            }
        }
    }

    fn expire(&mut self, turn: &mut Turn) {
        let (now, max_idle) = (turn.now, self.max_idle);
        let is_late = |live: &Live| live.deadline(max_idle).is_some_and(|at| at <= now);
        let late = self.live.iter().filter(|(_, live)| is_late(live));
        for id in late.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            // It may just have been given the slot of an earlier one.
            if self.live.get(&id).is_some_and(is_late) {
                self.break_off(&id, false, turn);
            }
        }
        turn.wake_by(self.live.values().filter_map(|live| live.deadline(max_idle)).min());
    }

    fn has_deadlines(&self) -> bool {
        true
    }

    fn waiting(&self) -> usize {
        self.room.requests
    }

    fn is_drained(&self) -> bool {
        self.live.is_empty()
    }

    fn holds(&self, sequence: &SequenceId) -> bool {
        self.live.get(sequence).is_some_and(|live| {
            let restarts = || live.queue.iter().any(|job| job.request.sequence.start);
            live.is_open && (!live.memory.is_abandoned() || restarts())
        })
    }

    fn end_sequences(&mut self, _turn: &mut Turn) {
        self.live.values_mut().for_each(|live| live.is_open = false);
        let idle = self.live.iter().filter(|(_, live)| live.idle_since.is_some());
        idle.map(|(id, _)| id.clone()).collect::<Vec<_>>().iter().for_each(|id| self.remove(id));
    }
}

pub(super) fn not_iterative() -> Error {
    failure!(
        InvalidArgument,
        "the model rescheduled the request, which needs sequence_batching {{ iterative_sequence: \
         true }} in its configuration"
    )
}
