//! Callbacks, which streams hand to threads that the application owns.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use despina_tensor::{Result, ensure};
use parking_lot::{Condvar, Mutex};

use crate::{Job, Region, Stream};

/// The application's number for one of its threads.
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
    /// Known once the listener has asked for a report.
    thread: Option<ThreadId>,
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

    pub(crate) fn is_listened_to_by_caller(&self) -> bool {
        let thread = BOARD.lock().subscription(self.id()).and_then(|found| found.thread);
        thread == Some(thread::current().id())
    }

    /// Returns false if the stream has a listener already.
    pub fn subscribe(&self, listener: Listener) -> bool {
        let mut board = BOARD.lock();
        let free = board.subscription(self.id()).is_none();
        let subscription = Subscription { stream: self.id(), listener, thread: None };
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
        let position = self.submit(call, Arc::new(Delivery(Arc::new(report))), [])?;
        self.expect_callback(position, blocks);
        Ok(())
    }
}

impl Listener {
    /// Runs one callback on this thread. Programs start to ask before they subscribe, so a thread
    /// with no stream waits too.
    pub fn process(self, timeout: Option<Duration>) -> Result<(), NoReport> {
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        let mut board = BOARD.lock();
        let report = loop {
            let own = board.subscriptions.iter_mut().filter(|found| found.listener == self);
            let streams = own.map(|found| found.thread = Some(thread::current().id())).count();
            let next = board.reports.iter().position(|report| report.listener == self);
            if let Some(report) = next.and_then(|index| board.reports.remove(index)) {
                break report;
            }
            match deadline {
                Some(deadline) if deadline <= Instant::now() => {
                    return Err(if streams > 0 {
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
