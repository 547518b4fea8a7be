//! What is known of one worker, shared by the threads that command it and listen to it.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::cycles;
use super::messages::Event;
use super::outbox::Outbox;
use super::process::Process;
use super::source::Source;
use crate::job::Job;
use crate::pressure::{self, Wait};
use crate::responder::Responder;
use crate::{Error, Part, failure};

/// For a process that has closed a channel to end, so that its own exit status is known.
const EXIT_TIME: Duration = Duration::from_secs(5);
/// A model whose `is_ready` takes longer is not ready.
pub(super) const IS_READY_LIMIT: Duration = Duration::from_secs(5);
/// Nothing announces a cancellation, so those who wait for one look this often.
const CANCELLATION_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct Link {
    pub source: Arc<Source>,
    pub outbox: Outbox,
    pub process: Process,
    state: Mutex<State>,
    progressed: Condvar,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    /// The jobs that the worker may still answer, by number.
    open: HashMap<u64, Open>,
    jobs_sent: u64,
    notices_taken: u64,
    /// When `is_ready` was called, until it returns.
    probed: Option<Instant>,
    is_unready: bool,
    /// Why it can take no more requests.
    end: Option<Error>,
}

struct Open {
    responder: Arc<Responder>,
    /// It then has another number as well, under which it will be finished.
    is_rescheduled: bool,
    /// For the reader of the last response, if that is behind.
    waits: Vec<Wait>,
}

impl Link {
    pub fn new(source: Arc<Source>, outbox: Outbox, process: Process) -> Self {
        let (state, progressed, ended) = <_>::default();
        Self { source, outbox, process, state, progressed, ended }
    }

    /// Numbers the jobs in a row, and returns the first number.
    pub fn open(&self, jobs: &[Job]) -> u64 {
        let mut state = self.state.lock();
        let first = state.jobs_sent;
        state.jobs_sent += jobs.len() as u64;
        let open = |job: &Job| Open {
            responder: job.responder.clone(),
            is_rescheduled: false,
            waits: Vec::new(),
        };
        state.open.extend((first..).zip(jobs.iter().map(open)));
        first
    }

    pub fn has_had_jobs(&self) -> bool {
        self.state.lock().jobs_sent > 0
    }

    pub fn responder(&self, job: u64) -> Option<Arc<Responder>> {
        self.state.lock().open.get(&job).map(|open| Arc::clone(&open.responder))
    }

    /// A stream's slow reader does not hold up the caller, who carries other streams too.
    pub fn respond(&self, job: u64, part: Part) {
        let Some(responder) = self.responder(job) else { return };
        if part.is_final {
            responder.send(part);
            return self.forget(job);
        }
        let waits = pressure::defer(|| responder.send(part));
        if let Some(open) = self.state.lock().open.get_mut(&job) {
            open.waits = waits;
        }
    }

    /// What the maker of the job's responses must wait for, before it makes more.
    pub fn take_wait(&self, job: u64) -> Option<Wait> {
        let waits = mem::take(&mut self.state.lock().open.get_mut(&job)?.waits);
        (!waits.is_empty()).then(|| Box::new(|| waits.into_iter().for_each(|wait| wait())) as Wait)
    }

    pub fn mark_rescheduled(&self, job: u64) {
        if let Some(open) = self.state.lock().open.get_mut(&job) {
            open.is_rescheduled = true;
        }
    }

    pub fn forget(&self, job: u64) {
        // A responder that is dropped may call its client back, so the lock is released first.
        let forgotten = self.state.lock().open.remove(&job);
        drop(forgotten);
    }

    /// Waits until no client waits for a response.
    pub fn wait_for_responses(&self) {
        let is_awaited = |open: &Open| !open.is_rescheduled && !open.responder.is_cancelled();
        let mut state = self.state.lock();
        while state.end.is_none() && state.open.values().any(is_awaited) {
            self.ended.wait_for(&mut state, CANCELLATION_INTERVAL);
        }
    }

    pub fn count_notice(&self) {
        self.state.lock().notices_taken += 1;
        self.progressed.notify_all();
    }

    /// So that what a model did before it returned, such as to count a request, is seen first.
    pub fn wait_for_notices(&self, count: u64) {
        let is_behind = |state: &mut State| state.notices_taken < count && state.end.is_none();
        self.progressed.wait_while(&mut self.state.lock(), is_behind);
    }

    /// What the model's `is_ready` says, or said last if it takes longer than `patience`.
    pub fn probe(&self, patience: Duration) -> bool {
        let mut state = self.state.lock();
        if state.probed.is_none() {
            state.probed = Some(Instant::now());
            self.outbox.send(Event::Probe {}, Vec::new());
            self.progressed.wait_while_for(&mut state, |state| state.probed.is_some(), patience);
        }
        !state.is_unready && state.probed.is_none_or(|time| time.elapsed() < IS_READY_LIMIT)
    }

    pub fn take_readiness(&self, is_ready: bool) {
        let mut state = self.state.lock();
        (state.probed, state.is_unready) = (None, !is_ready);
    }

    pub fn has_ended(&self) -> bool {
        self.state.lock().end.is_some()
    }

    pub fn wait_for_end(&self) -> Error {
        let mut state = self.state.lock();
        loop {
            match &state.end {
                Some(error) => return error.clone(),
                None => self.ended.wait(&mut state),
            }
        }
    }

    /// Sees to it that the process ends, once a channel has failed with `cause`.
    pub fn stop(&self, cause: &io::Error) -> String {
        if cause.kind() == ErrorKind::InvalidData {
            log::error!("{}: its process sent an unreadable message: {cause}", self.source);
            return self.process.end(Duration::ZERO);
        }
        self.process.end(EXIT_TIME)
    }

    /// Fails every open job, once the side channel has failed with `cause`.
    pub fn close(&self, cause: &io::Error) {
        cycles::release(self);
        let ending = self.stop(cause);
        let error = failure!(Internal, "the model's Python process ended ({ending})");
        let open = {
            let mut state = self.state.lock();
            state.end = Some(error.clone());
            mem::take(&mut state.open)
        };
        self.progressed.notify_all();
        self.ended.notify_all();
        open.values().for_each(|open| open.responder.respond(Err(error.clone())));
    }
}
