//! The threads that run a model's batches.
//!
//! An instance is a lease, not a thread: whichever thread finds work takes a free instance for it.
//! That lets a caller run a tiny request itself, under the same limit on concurrency.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::dynamic::Dynamic;
use super::rate_limiter::Claim;
use super::sequence::Sequences;
use super::{Next, Offer, Policy, SequenceInputs, Turn, earliest};
use crate::backend::Backend;
use crate::config::ModelConfig;
use crate::job::{Batch, Job};
use crate::memory::Tidy;
use crate::responder::Served;
use crate::{Result, SequenceId, failure};

/// A run that takes no longer than this costs less than waking a thread and being woken by it.
const QUICK_RUN: Duration = Duration::from_micros(25);
/// A run that takes longer than this has held up its caller's other clients.
const SLOW_RUN: Duration = Duration::from_micros(250);
/// A caller that has run its own request runs up to so many that came meanwhile, if all are quick.
const MAX_FOLLOWERS: usize = 8;
/// A sweep for expired requests visits them all, so sweeps are at least this far apart.
const SWEEP_INTERVAL: Duration = Duration::from_millis(2);

/// Dropping it lets the accepted requests finish, and then ends the threads and the back end.
pub(crate) struct Instances(Arc<Shared>);

/// The instances of a replaced model, while they still have sequences.
#[derive(Clone)]
pub(crate) struct Predecessor(Weak<Shared>);

/// Tells when a model's back end has been finalised.
#[derive(Default)]
pub(crate) struct Closure {
    is_done: Mutex<bool>,
    done: Condvar,
}

struct Shared {
    served: Arc<Served>,
    backend: Box<dyn Backend>,
    /// By instance.
    claims: Vec<Option<Claim>>,
    /// Requests with fewer bytes of input than this have been seen to run quickly.
    quick_below: AtomicUsize,
    state: Mutex<State>,
    work: Condvar,
    alarm: Condvar,
    closure: Arc<Closure>,
    _tidy: Tidy,
}

struct State {
    policy: Box<dyn Policy>,
    /// In the order in which they came free.
    free: Vec<usize>,
    workers: usize,
    alarm: Option<Instant>,
    /// Whether every request since the queue was last empty has been quick.
    is_all_quick: bool,
    is_hurried: bool,
    is_closed: bool,
    has_successor: bool,
}

impl State {
    fn is_finished(&self) -> bool {
        self.is_closed && self.policy.is_drained()
    }
}

impl Instances {
    /// `sequence_inputs` is there if and only if the model has sequences.
    pub fn start(
        served: Arc<Served>,
        config: &ModelConfig,
        backend: Box<dyn Backend>,
        sequence_inputs: Option<SequenceInputs>,
    ) -> Result<Self> {
        let context = &served.context;
        let claim = |group: &crate::config::ModelInstanceGroup| {
            let wanted = context.rate_limiter.as_ref().zip(group.rate_limiter.as_ref());
            wanted.map_or(Ok(None), |(limiter, needs)| limiter.claim(needs))
        };
        let claims = config.instances().map(|(group, _)| claim(group)).collect::<Result<Vec<_>>>();
        let claims = claims.inspect_err(|_| backend.finalize())?;
        let (count, rows) = (claims.len(), config.max_batch_size);
        let policy: Box<dyn Policy> = match config.sequence_batching().zip(sequence_inputs) {
            Some((sequences, inputs)) => {
                Box::new(Sequences::new(sequences, rows, count, inputs, Arc::clone(context)))
            }
            None => {
                let limits = context.settings.limits;
                Box::new(Dynamic::new(config.dynamic_batching(), rows, count, limits))
            }
        };
        let has_deadlines = policy.has_deadlines();
        let state = Mutex::new(State {
            policy,
            free: (0..count).rev().collect(),
            workers: 0,
            alarm: None,
            is_all_quick: false,
            is_hurried: false,
            is_closed: false,
            has_successor: false,
        });
        // Built first, so that a failure below ends the threads already started.
        let instances = Self(Arc::new(Shared {
            served,
            backend,
            claims,
            quick_below: AtomicUsize::new(0),
            state,
            work: Condvar::new(),
            alarm: Condvar::new(),
            closure: Arc::default(),
            _tidy: Tidy,
        }));
        for _ in 0..count {
            instances.spawn("despina-model", Shared::work)?;
            instances.0.state.lock().workers += 1;
        }
        if has_deadlines {
            instances.spawn("despina-timer", Shared::keep_time)?;
        }
        Ok(instances)
    }

    fn spawn(&self, name: &str, body: fn(&Shared)) -> Result<()> {
        let shared = Arc::clone(&self.0);
        let spawned = thread::Builder::new().name(name.into()).spawn(move || body(&shared));
        spawned.map(drop).map_err(|error| failure!(Internal, "cannot start an instance: {error}"))
    }

    pub fn submit(&self, job: Job) -> Result<()> {
        self.0.submit(job)
    }

    /// See [`Policy::check_any_room`].
    pub fn check_room(&self) -> Result<()> {
        self.0.take_turn(&mut self.0.state.lock(), |state, turn| state.policy.check_any_room(turn))
    }

    pub fn check_pace(&self) -> Result<()> {
        self.0.state.lock().policy.check_pace()
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    pub fn waiting(&self) -> usize {
        self.0.state.lock().policy.waiting()
    }

    pub fn holds(&self, sequence: &SequenceId) -> bool {
        self.0.state.lock().policy.holds(sequence)
    }

    pub fn closure(&self) -> Arc<Closure> {
        Arc::clone(&self.0.closure)
    }

    /// From now on, no batch waits to grow.
    pub fn hurry(&self) {
        self.0.state.lock().is_hurried = true;
        self.0.work.notify_all();
    }

    /// Lets the sequences here outlive this model, for its replacement to pass their requests on.
    pub fn bequeath(&self) -> Predecessor {
        self.0.state.lock().has_successor = true;
        Predecessor(Arc::downgrade(&self.0))
    }

    pub fn close(&self) {
        let mut state = self.0.state.lock();
        (state.is_closed, state.is_hurried) = (true, true);
        if !state.has_successor {
            self.0.take_turn(&mut state, |state, turn| state.policy.end_sequences(turn));
        }
        self.0.wake_all();
    }
}

impl Drop for Instances {
    fn drop(&mut self) {
        self.close();
    }
}

impl Predecessor {
    pub fn is_gone(&self) -> bool {
        self.0.strong_count() == 0
    }

    /// If the sequence lives here: the model to check its request against, and a way to submit it.
    pub fn holding(
        &self,
        sequence: &SequenceId,
    ) -> Option<(Arc<Served>, impl FnOnce(Job) -> Result<()> + use<>)> {
        let shared =
            self.0.upgrade().filter(|shared| shared.state.lock().policy.holds(sequence))?;
        Some((Arc::clone(&shared.served), move |job| shared.submit(job)))
    }

    pub fn end_sequences(&self) {
        let Some(shared) = self.0.upgrade() else { return };
        shared.take_turn(&mut shared.state.lock(), |state, turn| state.policy.end_sequences(turn));
        shared.wake_all();
    }
}

impl Closure {
    pub fn is_done(&self) -> bool {
        *self.is_done.lock()
    }

    pub fn wait_until(&self, deadline: Instant) {
        self.done.wait_while_until(&mut self.is_done.lock(), |is_done| !*is_done, deadline);
    }
}

impl Shared {
    fn submit(&self, job: Job) -> Result<()> {
        self.backend.admit(&job)?;
        job.responder.mark_queued();
        let is_quick =
            job.request.may_run_inline && job.bytes() < self.quick_below.load(Ordering::Relaxed);
        let mut state = self.state.lock();
        if state.is_finished() {
            return Err(failure!(Unavailable, "the model is no longer served"));
        }
        let is_alone = state.policy.waiting() == 0;
        state.is_all_quick = is_quick && (is_alone || state.is_all_quick);
        self.take_turn(&mut state, |state, turn| state.policy.push(job, turn))?;
        if is_alone {
            self.run_quick_requests(&mut state);
        }
        let has_work = state.policy.waiting() > 0 && !state.free.is_empty();
        drop(state);
        if has_work {
            self.work.notify_one();
        }
        Ok(())
    }

    /// Runs requests on the caller's thread, while that costs less than waking a worker.
    fn run_quick_requests(&self, state: &mut MutexGuard<'_, State>) {
        for _ in 0..=MAX_FOLLOWERS {
            let is_few = (1..=MAX_FOLLOWERS).contains(&state.policy.waiting());
            if !(is_few && state.is_all_quick) || state.is_closed || self.run_next(state).is_some()
            {
                return;
            }
        }
    }

    /// Calls the policy, and then does what it asked for. The lock may be released meanwhile.
    fn take_turn<T>(
        &self,
        state: &mut MutexGuard<'_, State>,
        call: impl FnOnce(&mut State, &mut Turn) -> T,
    ) -> T {
        let mut turn = Turn::new(Instant::now());
        let result = call(state, &mut turn);
        let alarm = earliest(state.alarm, turn.alarm);
        if alarm != state.alarm {
            state.alarm = alarm;
            self.alarm.notify_one();
        }
        if !turn.dropped.is_empty() {
            MutexGuard::unlocked(state, || {
                for (job, error) in turn.dropped {
                    job.responder.respond(Err(error));
                }
            });
        }
        result
    }

    /// Runs one batch if there is one. Otherwise says until when there is nothing to do, which
    /// holds only for as long as the lock does.
    fn run_next(&self, state: &mut MutexGuard<'_, State>) -> Option<Option<Instant>> {
        if state.free.is_empty() {
            return Some(None);
        }
        let (next, was_unlocked) = self.take_turn(state, |state, turn| {
            let is_admitted = &|instance: usize| self.claims[instance].is_none();
            let offer = Offer { free: &state.free, is_admitted, hurry: state.is_hurried };
            let next = state.policy.next(offer, turn);
            if let Next::Run(instance, _) | Next::Claim(instance) = next {
                state.free.retain(|&free| free != instance);
            }
            (next, !turn.dropped.is_empty())
        });
        let (instance, rescheduled) = match next {
            Next::Run(instance, jobs) => {
                (instance, self.meanwhile(state, || self.execute(instance, jobs)))
            }
            Next::Claim(instance) => (instance, self.run_once_admitted(state, instance)),
            Next::Wait(until) => return (!was_unlocked).then_some(until),
        };
        self.take_turn(state, |state, turn| {
            state.policy.finish(instance, rescheduled, turn);
            state.free.push(instance);
        });
        if state.is_finished() {
            self.wake_all();
        }
        None
    }

    /// Does something slow, and leaves the lock and any other work to the other threads.
    fn meanwhile<T>(&self, state: &mut MutexGuard<'_, State>, slow: impl FnOnce() -> T) -> T {
        if state.policy.waiting() > 0 && !state.free.is_empty() {
            self.work.notify_one();
        }
        MutexGuard::unlocked(state, slow)
    }

    /// The batch is formed only once the resources are there. Until then its requests can time
    /// out, be cancelled, be overtaken and be joined by others.
    fn run_once_admitted(&self, state: &mut MutexGuard<'_, State>, instance: usize) -> Vec<Job> {
        let _permit = self.meanwhile(state, || self.claims[instance].as_ref().map(Claim::acquire));
        let next = self.take_turn(state, |state, turn| {
            let offer =
                Offer { free: &[instance], is_admitted: &|_| true, hurry: state.is_hurried };
            state.policy.next(offer, turn)
        });
        match next {
            Next::Run(_, jobs) => self.meanwhile(state, || self.execute(instance, jobs)),
            Next::Claim(_) | Next::Wait(_) => Vec::new(),
        }
    }

    fn execute(&self, instance: usize, jobs: Vec<Job>) -> Vec<Job> {
        let bytes = jobs.iter().map(Job::bytes).sum::<usize>();
        let batch = Batch::start(instance, jobs);
        let run = Arc::clone(&batch.run);
        // The jobs that a panic drops tell their callers.
        let rescheduled = catch_unwind(AssertUnwindSafe(|| self.backend.execute(batch)));
        if self.backend.has_steady_cost() && self.claims.iter().all(Option::is_none) {
            self.learn_cost(bytes, run.computing_time());
        }
        rescheduled.unwrap_or_default()
    }

    fn learn_cost(&self, bytes: usize, took: Option<Duration>) {
        let known = self.quick_below.load(Ordering::Relaxed);
        match took {
            Some(took) if took <= QUICK_RUN && bytes >= known => {
                self.quick_below.store(bytes + 1, Ordering::Relaxed);
            }
            Some(took) if took > SLOW_RUN && bytes < known => {
                self.quick_below.store(0, Ordering::Relaxed);
            }
            _ => {}
        }
    }

    fn work(&self) {
        let mut state = self.state.lock();
        while !(state.is_finished() && state.free.len() == self.claims.len()) {
            match self.run_next(&mut state) {
                Some(Some(until)) => drop(self.work.wait_until(&mut state, until)),
                Some(None) => self.work.wait(&mut state),
                None => {}
            }
        }
        self.wake_all();
        state.workers -= 1;
        if state.workers == 0 {
            drop(state);
            self.backend.finalize();
            *self.closure.is_done.lock() = true;
            self.closure.done.notify_all();
        }
    }

    /// Expires what has waited too long, even while every instance is busy.
    fn keep_time(&self) {
        let mut state = self.state.lock();
        let mut earliest_sweep = Instant::now();
        while !state.is_finished() {
            let Some(due) = state.alarm.map(|alarm| alarm.max(earliest_sweep)) else {
                self.alarm.wait(&mut state);
                continue;
            };
            if Instant::now() < due {
                self.alarm.wait_until(&mut state, due);
                continue;
            }
            state.alarm = None;
            self.take_turn(&mut state, |state, turn| state.policy.expire(turn));
            earliest_sweep = Instant::now() + SWEEP_INTERVAL;
            // A sequence may have left the backlog, or the last one ended.
            self.work.notify_one();
        }
        self.wake_all();
    }

    fn wake_all(&self) {
        self.work.notify_all();
        self.alarm.notify_all();
    }
}
