//! `max_inflight_requests`: limits the requests that one step has under way.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// Sends a request. [`Gate::leave`] follows once that is answered or refused.
type Launch = Box<dyn FnOnce() + Send>;

pub(super) struct Gate {
    limit: usize,
    line: Mutex<Line>,
    moved: Condvar,
}

#[derive(Default)]
struct Line {
    under_way: usize,
    waiting: VecDeque<Launch>,
    /// Whether a thread is launching. A launch may end at once, and must not recurse into the next.
    is_moving: bool,
}

impl Gate {
    pub fn new(limit: usize) -> Self {
        Self { limit, line: Mutex::default(), moved: Condvar::new() }
    }

    pub fn enter(&self, launch: Launch) {
        let mut line = self.line.lock();
        line.waiting.push_back(launch);
        self.advance(&mut line);
    }

    pub fn leave(&self) {
        let mut line = self.line.lock();
        line.under_way -= 1;
        self.advance(&mut line);
    }

    /// Blocks while requests wait here, unless the caller `gives_up`.
    pub fn wait_for_room(&self, gives_up: impl Fn() -> bool) {
        let mut line = self.line.lock();
        while !line.waiting.is_empty() && !line.is_moving && !gives_up() {
            self.moved.wait_for(&mut line, Duration::from_millis(50));
        }
    }

    fn advance(&self, line: &mut MutexGuard<'_, Line>) {
        if std::mem::replace(&mut line.is_moving, true) {
            return;
        }
        while line.under_way < self.limit
            && let Some(launch) = line.waiting.pop_front()
        {
            line.under_way += 1;
            MutexGuard::unlocked(line, launch);
        }
        line.is_moving = false;
        self.moved.notify_all();
    }
}
