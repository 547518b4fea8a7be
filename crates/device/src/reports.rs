//! Callbacks, which streams hand to threads that the application owns.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use despina_tensor::{Result, ensure};
use parking_lot::{Condvar, Mutex};

use crate::{Job, Region, Stream};

/// A thread, by its `pthread_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listener(pub u64);

#[derive(Debug, PartialEq, Eq)]
pub enum NoReport {
    TimedOut,
    NotSubscribed,
}

struct Report {
    listener: Listener,
    stream: u32,
    callback: Box<dyn Fn() + Send + Sync>,
    blocks: bool,
    done: AtomicBool,
}

struct Subscription {
    stream: u32,
    listener: Listener,
    /// The latest blocking callbacks, with their positions.
    owed: Vec<(u64, Arc<Report>)>,
}

struct Board {
    subscriptions: Vec<Subscription>,
    reports: VecDeque<Arc<Report>>,
}

static BOARD: Mutex<Board> =
    Mutex::new(Board { subscriptions: Vec::new(), reports: VecDeque::new() });
static CHANGED: Condvar = Condvar::new();

impl Board {
    fn subscription(&self, stream: u32) -> Option<&Subscription> {
        self.subscriptions.iter().find(|subscription| subscription.stream == stream)
    }

    fn listens(&self, listener: Listener, stream: u32) -> bool {
        self.subscription(stream).is_some_and(|subscription| subscription.listener == listener)
    }
}

struct Delivery(Arc<Report>);

impl Job for Delivery {
    fn run(&self, _: &[Region]) -> Result<()> {
        let (report, mut board) = (&self.0, BOARD.lock());
        board.reports.push_back(report.clone());
        CHANGED.notify_all();
        while !report.done.load(SeqCst) {
            let waiting = board.reports.iter().position(|other| Arc::ptr_eq(other, report));
            let abandoned = waiting.filter(|_| !board.listens(report.listener, report.stream));
            ensure!(
                abandoned.and_then(|index| board.reports.remove(index)).is_none(),
                Cancelled,
                "its thread stopped listening to the stream before the callback ran"
            );
            if !report.blocks {
                break;
            }
            CHANGED.wait(&mut board);
        }
        Ok(())
    }
}

impl Stream {
    pub fn listener(&self) -> Option<Listener> {
        Some(BOARD.lock().subscription(self.id())?.listener)
    }

    /// Whether the stream can get to `position` only once the caller has run a callback.
    pub(crate) fn waits_for_caller(&self, position: u64) -> bool {
        BOARD.lock().subscription(self.id()).is_some_and(
            |Subscription { listener, owed, .. }| {
                *listener == Listener::this_thread()
                    && owed.iter().any(|(at, report)| *at <= position && !report.done.load(SeqCst))
            },
        )
    }

    /// Returns false if the stream has a listener already.
    pub fn subscribe(&self, listener: Listener) -> bool {
        let mut board = BOARD.lock();
        let free = board.subscription(self.id()).is_none();
        let subscription = Subscription { stream: self.id(), listener, owed: Vec::new() };
        board.subscriptions.extend(free.then_some(subscription));
        CHANGED.notify_all();
        free
    }

    /// Callbacks that have not run are dropped, and one that blocks the stream fails it.
    pub fn unsubscribe(&self) {
        let mut board = BOARD.lock();
        board.subscriptions.retain(|subscription| subscription.stream != self.id());
        board.reports.retain(|report| report.blocks || report.stream != self.id());
        CHANGED.notify_all();
    }

    /// If it `blocks`, later work and a synchronise wait until it has returned.
    pub fn launch_callback(
        &self,
        call: &'static str,
        listener: Listener,
        blocks: bool,
        callback: Box<dyn Fn() + Send + Sync>,
    ) -> Result<()> {
        let report = Report { listener, stream: self.id(), callback, blocks, done: false.into() };
        let report = Arc::new(report);
        let position = self.submit(call, Arc::new(Delivery(report.clone())), [])?;
        let mut board = BOARD.lock();
        let subscription = board.subscriptions.iter_mut().find(|found| found.stream == self.id());
        if let Some(Subscription { owed, .. }) = subscription.filter(|_| blocks) {
            owed.retain(|(_, report)| !report.done.load(SeqCst));
            owed.push((position, report));
        }
        drop(board);
        // Its listener is waiting for it, so the work before it may start.
        self.release(position);
        Ok(())
    }
}

impl Listener {
    #[allow(unsafe_code)]
    pub fn this_thread() -> Self {
        // SAFETY: it has no preconditions.
        Self(unsafe { libc::pthread_self() } as u64)
    }

    /// Runs one callback on this thread. Programs start to ask before they subscribe, so a thread
    /// with no stream waits too.
    pub fn process(self, timeout: Option<Duration>) -> Result<(), NoReport> {
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        let mut board = BOARD.lock();
        let report = loop {
            let next = board.reports.iter().position(|report| report.listener == self);
            if let Some(report) = next.and_then(|index| board.reports.remove(index)) {
                break report;
            }
            match deadline {
                Some(deadline) if deadline <= Instant::now() => {
                    let subscribed = board.subscriptions.iter().any(|found| found.listener == self);
                    return Err(if subscribed {
                        NoReport::TimedOut
                    } else {
                        NoReport::NotSubscribed
                    });
                }
                Some(deadline) => drop(CHANGED.wait_until(&mut board, deadline)),
                None => CHANGED.wait(&mut board),
            }
        };
        drop(board);
        (report.callback)();
        let _board = BOARD.lock();
        report.done.store(true, SeqCst);
        CHANGED.notify_all();
        Ok(())
    }
}
