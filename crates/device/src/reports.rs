//! Callbacks, which streams hand to threads that the application owns.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use despina_tensor::{Result, ensure};
use parking_lot::{Condvar, Mutex};

use crate::stream::Gate;
use crate::{Job, Region, Stop, Stream};

/// When a subscription ends, a thread that takes no callback for this long counts as gone.
const PATIENCE: Duration = Duration::from_secs(2);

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
    started: AtomicBool,
    done: AtomicBool,
}

struct Subscription {
    stream: u32,
    listener: Listener,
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

    fn place(&self, report: &Arc<Report>) -> Option<usize> {
        self.reports.iter().position(|other| Arc::ptr_eq(other, report))
    }
}

struct Delivery(Arc<Report>);

impl Job for Delivery {
    fn run(&self, _: &[Region]) -> Result<()> {
        let (report, mut board) = (&self.0, BOARD.lock());
        board.reports.push_back(report.clone());
        CHANGED.notify_all();
        while !report.done.load(SeqCst) {
            let listens = board.listens(report.listener, report.stream);
            let abandoned = board.place(report).filter(|_| !listens);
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

impl Gate for Delivery {
    fn needs_caller(&self) -> bool {
        let Report { listener, stream, blocks, started, done, .. } = &*self.0;
        *blocks
            && *listener == Listener::this_thread()
            && !done.load(SeqCst)
            && (started.load(SeqCst) || BOARD.lock().listens(*listener, *stream))
    }
}

impl Stream {
    pub fn listener(&self) -> Option<Listener> {
        Some(BOARD.lock().subscription(self.id())?.listener)
    }

    /// Returns false if the stream has a listener already.
    pub fn subscribe(&self, listener: Listener) -> bool {
        let mut board = BOARD.lock();
        let free = board.subscription(self.id()).is_none();
        let subscription = Subscription { stream: self.id(), listener };
        board.subscriptions.extend(free.then_some(subscription));
        CHANGED.notify_all();
        free
    }

    /// The listener first gets to run the callbacks that the stream has reached.
    pub fn unsubscribe(&self) -> Result<(), Stop> {
        self.hand_over_reports();
        self.drop_subscription()
    }

    /// Waits until the listener has taken the callbacks that are due. Returns false if it will not.
    pub(crate) fn hand_over_reports(&self) -> bool {
        let mut board = BOARD.lock();
        while let Some(next) = board.reports.iter().find(|due| due.stream == self.id()).cloned() {
            if next.listener != Listener::this_thread() {
                CHANGED.wait_while_for(&mut board, |board| board.place(&next).is_some(), PATIENCE);
            }
            if board.place(&next).is_some() {
                return false;
            }
        }
        true
    }

    /// Callbacks that have not run are dropped, and one that blocks the stream fails it.
    pub(crate) fn drop_subscription(&self) -> Result<(), Stop> {
        let mut board = BOARD.lock();
        board.subscriptions.retain(|subscription| subscription.stream != self.id());
        let before = board.reports.len();
        board.reports.retain(|report| report.blocks || report.stream != self.id());
        CHANGED.notify_all();
        match before - board.reports.len() {
            0 => Ok(()),
            dropped => Err(Stop::Neglected(dropped)),
        }
    }

    /// If it `blocks`, later work and a synchronise wait until it has returned.
    pub fn launch_callback(
        &self,
        call: &'static str,
        listener: Listener,
        blocks: bool,
        callback: Box<dyn Fn() + Send + Sync>,
    ) -> Result<()> {
        let (started, done) = Default::default();
        let report = Report { listener, stream: self.id(), callback, blocks, started, done };
        let position = self.submit_gate(call, Arc::new(Delivery(Arc::new(report))))?;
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
    /// with no stream waits too, unless it loses its last one meanwhile.
    pub fn process(self, timeout: Option<Duration>) -> Result<(), NoReport> {
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        let (mut board, mut was_subscribed) = (BOARD.lock(), false);
        let report = loop {
            let next = board.reports.iter().position(|report| report.listener == self);
            if let Some(report) = next.and_then(|index| board.reports.remove(index)) {
                break report;
            }
            let subscribed = board.subscriptions.iter().any(|found| found.listener == self);
            let is_late = deadline.is_some_and(|deadline| deadline <= Instant::now());
            if is_late || (was_subscribed && !subscribed) {
                return Err(if subscribed { NoReport::TimedOut } else { NoReport::NotSubscribed });
            }
            was_subscribed = subscribed;
            match deadline {
                Some(deadline) => drop(CHANGED.wait_until(&mut board, deadline)),
                None => CHANGED.wait(&mut board),
            }
        };
        report.started.store(true, SeqCst);
        drop(board);
        (report.callback)();
        let _board = BOARD.lock();
        report.done.store(true, SeqCst);
        CHANGED.notify_all();
        Ok(())
    }
}
