//! The bounded queue between the runs and the thread that writes for them.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::process;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::{SystemTime, UNIX_EPOCH};

use despina_tensor::{Context, Error, Result, contain, ensure};
use parking_lot::{Condvar, Mutex};

use crate::DumpRecord;

/// A run waits while this much is queued. An empty queue takes a record of any size.
const CAPACITY: usize = 64 << 20;

/// Records of one run.
pub struct Batch {
    pub records: Vec<DumpRecord>,
    /// Whether no more statistics of that run follow.
    pub is_last: bool,
}

/// Where records end up.
pub trait Sink: Send {
    fn accept(&mut self, batch: Batch) -> Result<()>;

    /// The folder that it has made, if it has.
    fn folder(&self) -> Option<PathBuf> {
        None
    }
}

impl<F: FnMut(DumpRecord) -> Result<()> + Send> Sink for F {
    fn accept(&mut self, batch: Batch) -> Result<()> {
        batch.records.into_iter().try_for_each(self)
    }
}

/// What became of a dump.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DumpSummary {
    /// How many records were delivered.
    pub records: u64,
    /// The folder, named after the time, that holds them. A dump that writes no file makes none.
    pub folder: Option<PathBuf>,
    /// The models and layers that were asked for and never met.
    pub warnings: Vec<String>,
}

pub struct Queue {
    shared: Arc<Shared>,
    writer: ThreadId,
    process: u32,
    last_timestamp: AtomicU64,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    batches: VecDeque<(Batch, usize)>,
    /// Of the batches, and of the one that is being written.
    bytes: usize,
    /// How many batches were queued, and how many of those are done with.
    queued: u64,
    done: u64,
    /// The runs that may still add some.
    tickets: usize,
    closed: bool,
    ended: bool,
    summary: DumpSummary,
    first_error: Option<Error>,
    errors: u64,
}

impl State {
    fn report(&mut self, error: Error) {
        self.first_error.get_or_insert(error);
        self.errors += 1;
    }

    fn error(&self) -> Option<Error> {
        let (first, more) = (self.first_error.as_ref()?, self.errors - 1);
        let others = if more > 0 { format!(" (and {more} more failures)") } else { String::new() };
        Some(Error::new(first.kind(), format!("the dump is incomplete: {first}{others}")))
    }
}

impl Queue {
    pub fn new(sink: Box<dyn Sink>) -> Result<Self> {
        let shared = Arc::new(Shared::default());
        let (own, builder) = (shared.clone(), thread::Builder::new().name("despina-dump".into()));
        let writer = builder.spawn(move || own.serve(sink));
        let writer = writer.context(|| "cannot start a thread for the dump")?.thread().id();
        Ok(Self { shared, writer, process: process::id(), last_timestamp: AtomicU64::new(0) })
    }

    /// A forked child has no writer, and the writer would wait for itself.
    fn can_wait(&self) -> bool {
        self.process == process::id() && self.writer != thread::current().id()
    }

    /// Keeps the queue open for one run, unless it is closed already.
    pub(crate) fn ticket(&self) -> Option<Ticket<'_>> {
        let mut state = self.can_wait().then(|| self.shared.state.lock())?;
        (!state.closed).then(|| {
            state.tickets += 1;
            Ticket(self)
        })
    }

    /// What has gone wrong so far.
    pub fn error(&self) -> Option<Error> {
        (self.process == process::id()).then(|| self.shared.state.lock().error())?
    }

    pub fn has_ended(&self) -> bool {
        self.process == process::id() && self.shared.state.lock().ended
    }

    /// Waits for the runs that are under way, and for all that they queue.
    pub fn finish(&self) -> Result<DumpSummary> {
        ensure!(
            self.can_wait(),
            InvalidInput,
            "a dump cannot be ended by its own callback, or by a process that was forked from its own"
        );
        let mut state = self.shared.state.lock();
        state.closed = true;
        self.shared.changed.notify_all();
        self.shared.changed.wait_while(&mut state, |state| !state.ended);
        state.error().map_or_else(|| Ok(state.summary.clone()), Err)
    }
}

/// It does not wait, because the sink may need a lock that the caller holds, such as Python's.
impl Drop for Queue {
    fn drop(&mut self) {
        if self.process == process::id() {
            self.shared.state.lock().closed = true;
            self.shared.changed.notify_all();
        }
    }
}

impl Shared {
    fn serve(&self, mut sink: Box<dyn Sink>) {
        while let Some((batch, bytes)) = self.next() {
            let records = batch.records.len() as u64;
            let result = contain(|| sink.accept(batch));
            let mut state = self.state.lock();
            match result {
                Ok(()) => state.summary.records += records,
                Err(error) => state.report(error),
            }
            (state.bytes, state.done) = (state.bytes - bytes, state.done + 1);
            self.changed.notify_all();
        }
        let folder = sink.folder();
        drop(sink);
        let mut state = self.state.lock();
        (state.summary.folder, state.ended) = (folder, true);
        self.changed.notify_all();
    }

    fn next(&self) -> Option<(Batch, usize)> {
        let mut state = self.state.lock();
        let more_may_come = |state: &State| !state.closed || state.tickets > 0;
        self.changed.wait_while(&mut state, |s| s.batches.is_empty() && more_may_come(s));
        state.batches.pop_front()
    }
}

pub(crate) struct Ticket<'a>(&'a Queue);

impl Ticket<'_> {
    /// Waits while the queue is full, so that nothing is lost.
    pub fn push(&self, batch: Batch) {
        let bytes = batch.records.iter().map(DumpRecord::bytes).sum();
        let Shared { state, changed } = &*self.0.shared;
        let mut state = state.lock();
        changed.wait_while(&mut state, |state| state.bytes > 0 && state.bytes + bytes > CAPACITY);
        (state.bytes, state.queued) = (state.bytes + bytes, state.queued + 1);
        state.batches.push_back((batch, bytes));
        changed.notify_all();
    }

    /// Waits for what is queued now.
    pub fn flush(&self) {
        let mut state = self.0.shared.state.lock();
        let queued = state.queued;
        self.0.shared.changed.wait_while(&mut state, |state| state.done < queued);
    }

    pub fn report(&self, error: Error) {
        self.0.shared.state.lock().report(error);
    }

    /// Now, in microseconds, but later than any before.
    pub fn timestamp(&self) -> u64 {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        let next = |last: u64| (now as u64).max(last + 1);
        let last = self.0.last_timestamp.fetch_update(Relaxed, Relaxed, |last| Some(next(last)));
        next(last.unwrap_or_default())
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut state = self.0.shared.state.lock();
        state.tickets -= 1;
        if state.closed {
            self.0.shared.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use despina_tensor::{DType, Tensor, bail};

    use super::*;
    use crate::DumpTensor;

    fn batch(bytes: usize) -> Batch {
        let (dtype, shape) = (DType::U8, vec![bytes]);
        let values = Some(Tensor::zeros(dtype, &shape).unwrap());
        let name = String::new();
        let outputs = vec![DumpTensor { name, slot: 0, dtype, shape, values, statistics: None }];
        Batch { records: vec![DumpRecord { outputs, ..DumpRecord::default() }], is_last: false }
    }

    #[test]
    fn a_run_waits_for_room_and_nothing_is_lost() {
        let ((release, gate), (pushed, pushes)) = (mpsc::channel(), mpsc::channel());
        let queue = Queue::new(Box::new(move |_| gate.recv().unwrap())).unwrap();
        thread::scope(|scope| {
            let ticket = queue.ticket().unwrap();
            scope.spawn(move || {
                for bytes in [CAPACITY * 2, 1] {
                    ticket.push(batch(bytes));
                    pushed.send(()).unwrap();
                }
            });
            pushes.recv().unwrap();
            assert!(pushes.recv_timeout(Duration::from_millis(50)).is_err());
            (0..2).for_each(|_| release.send(Ok(())).unwrap());
            assert_eq!(queue.finish().unwrap().records, 2);
        });
        assert!(queue.ticket().is_none());
    }

    #[test]
    fn the_end_reports_the_first_failure_and_counts_the_others() {
        let mut calls = 0;
        let sink = move |_| {
            calls += 1;
            assert!(calls != 2, "a panic is a failure too");
            bail!(Io, "call {calls}")
        };
        let queue = Queue::new(Box::new(sink)).unwrap();
        (0..3).for_each(|_| queue.ticket().unwrap().push(batch(1)));
        let message = queue.finish().unwrap_err().to_string();
        assert_eq!(message, "the dump is incomplete: call 1 (and 2 more failures)");
    }
}
