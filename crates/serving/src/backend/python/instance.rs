//! One instance of a Python model: a worker, and another in its place whenever it dies.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::source::Source;
use super::worker::Worker;
use crate::{Error, Result, failure};

/// Between starts that come to nothing. It doubles each time, up to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// What the model's `initialize` is given.
pub(super) struct Setup {
    pub args: BTreeMap<&'static str, String>,
    pub is_decoupled: bool,
}

pub(super) struct Instance {
    source: Arc<Source>,
    setup: Setup,
    state: Mutex<State>,
    changed: Condvar,
}

enum State {
    /// Or just ended, and about to be replaced.
    Running(Arc<Worker>),
    Restarting,
    /// The last attempt to restart failed.
    Down(Error),
    Closed,
}

impl Instance {
    /// `worker` is one that has been started but not initialised, if there is one to spare.
    pub fn start(source: &Arc<Source>, setup: Setup, worker: Option<Worker>) -> Result<Arc<Self>> {
        let worker = worker.map_or_else(|| Worker::start(source), Ok)?;
        let worker = Arc::new(worker.initialize(&setup.args, setup.is_decoupled)?);
        let state = Mutex::new(State::Running(Arc::clone(&worker)));
        let instance =
            Arc::new(Self { source: Arc::clone(source), setup, state, changed: Condvar::new() });
        let supervised = Arc::clone(&instance);
        let supervisor = thread::Builder::new().name("despina-python".into());
        supervisor
            .spawn(move || supervised.supervise(worker))
            .map_err(|error| failure!(Internal, "cannot start a thread: {error}"))?;
        Ok(instance)
    }

    /// The worker, if one is running now.
    pub fn running(&self) -> Option<Arc<Worker>> {
        match &*self.state.lock() {
            State::Running(worker) if !worker.link.has_ended() => Some(Arc::clone(worker)),
            _ => None,
        }
    }

    /// The worker, after any restart that is under way.
    pub fn wait_for_worker(&self) -> Result<Arc<Worker>> {
        let mut state = self.state.lock();
        loop {
            match &*state {
                State::Running(worker) if !worker.link.has_ended() => return Ok(worker.clone()),
                State::Running(_) | State::Restarting => self.changed.wait(&mut state),
                State::Down(error) => return Err(error.clone()),
                State::Closed => {
                    return Err(failure!(Unavailable, "the model is no longer served"));
                }
            }
        }
    }

    /// Restarts no more, and hands over the last worker.
    pub fn close(&self) -> Option<Arc<Worker>> {
        let last = std::mem::replace(&mut *self.state.lock(), State::Closed);
        self.changed.notify_all();
        match last {
            State::Running(worker) => Some(worker),
            _ => None,
        }
    }

    fn supervise(&self, first: Arc<Worker>) {
        let (mut link, mut pause) = (Arc::clone(&first.link), Duration::ZERO);
        drop(first);
        loop {
            let end = link.wait_for_end();
            if !self.enter(State::Restarting) {
                return;
            }
            log::error!("{}: {end}; starting another", self.source);
            // A request that kills the model must not keep the others waiting.
            pause = if link.has_had_jobs() { Duration::ZERO } else { longer(pause) };
            let Some(worker) = self.restart(&mut pause) else { return };
            link = Arc::clone(&worker.link);
            if !self.enter(State::Running(Arc::clone(&worker))) {
                return worker.finalize();
            }
        }
    }

    /// Tries until a worker starts, or the instance is closed.
    fn restart(&self, pause: &mut Duration) -> Option<Arc<Worker>> {
        let Setup { args, is_decoupled } = &self.setup;
        while self.sleep(*pause) {
            match Worker::start(&self.source).and_then(|new| new.initialize(args, *is_decoupled)) {
                Ok(worker) => return Some(Arc::new(worker)),
                Err(error) => log::error!("{}: cannot restart: {error}", self.source),
            }
            *pause = longer(*pause);
            self.enter(State::Down(failure!(
                Unavailable,
                "the model's Python process ended, and could not be restarted; see the server's log"
            )));
        }
        None
    }

    /// False if the instance is closed.
    fn enter(&self, next: State) -> bool {
        let mut state = self.state.lock();
        let is_open = !matches!(*state, State::Closed);
        if is_open {
            *state = next;
            self.changed.notify_all();
        }
        is_open
    }

    /// False if the instance is closed.
    fn sleep(&self, time: Duration) -> bool {
        let is_open = |state: &mut State| !matches!(state, State::Closed);
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, is_open, time);
        is_open(&mut state)
    }
}

fn longer(pause: Duration) -> Duration {
    (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE)
}
