//! A queue of work with a thread of its own.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::{Duration, Instant};

use despina_tensor::{Error, Result, contain, ensure};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Region, is_strict};

/// A launch waits while this many tasks are unfinished.
const DEPTH: usize = 4096;
/// Room is made for this many regions for each task, so that a launch allocates nothing.
const REGIONS: usize = 8;
const STACK: usize = 8 << 20;
/// How often a stream that is closing looks whether its callbacks are still being run.
const TICK: Duration = Duration::from_millis(20);

pub trait Job: Send + Sync {
    /// `regions` are those that it was launched with.
    fn run(&self, regions: &[Region]) -> Result<()>;
}

/// A job that waits for something outside its stream.
pub(crate) trait Gate: Job {
    /// Whether it stays shut for as long as the calling thread waits.
    fn needs_caller(&self) -> bool;
}

/// The failure of a task.
#[derive(Clone, Debug)]
pub struct Fault {
    /// The call that launched it.
    pub call: &'static str,
    pub device: usize,
    pub stream: u32,
    /// A stream counts its tasks from 1.
    pub task: u64,
    pub error: Error,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { call, stream, task, error, .. } = self;
        write!(f, "{call}, task {task} of stream {stream}, failed: {error}")
    }
}

/// Why a wait did not succeed.
#[derive(Debug)]
pub enum Stop {
    TimedOut,
    /// The stream is behind a callback that the caller is running, or would have to run.
    Deadlock,
    /// This many callbacks were dropped, because their thread did not ask for them.
    Neglected(usize),
    Failed(Fault),
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut => f.write_str("the time ran out"),
            Self::Deadlock => f.write_str(
                "it would wait for ever: the stream is behind a callback that only this thread can \
                 run, or is running",
            ),
            Self::Neglected(count) => {
                write!(f, "{count} callbacks never ran: their thread did not ask for them")
            }
            Self::Failed(fault) => fault.fmt(f),
        }
    }
}

struct Task {
    call: &'static str,
    job: Arc<dyn Job>,
    regions: usize,
}

/// Positions count tasks, and `finished <= released <= submitted`.
#[derive(Default)]
struct State {
    tasks: VecDeque<Task>,
    regions: VecDeque<Region>,
    /// The unfinished tasks that are gates, with their positions.
    gates: VecDeque<(u64, Arc<dyn Gate>)>,
    /// The stream's own thread, on which the handler of a fault runs.
    thread: Option<ThreadId>,
    submitted: u64,
    /// In strict mode a task may start only once somebody waits for it.
    released: u64,
    finished: u64,
    /// The first since the last synchronise.
    fault: Option<Fault>,
    stops_on_failure: bool,
    closed: bool,
}

struct Shared {
    id: u32,
    device: usize,
    state: Mutex<State>,
    work: Condvar,
    progress: Condvar,
    worker: Mutex<Option<JoinHandle<()>>>,
}

/// Clones are the same stream. Its thread runs until [`close`](Self::close).
#[derive(Clone)]
pub struct Stream(Arc<Shared>);

impl Stream {
    /// `on_fault` is called on the stream's thread, before a synchronise reports the failure.
    pub fn new(device: usize, on_fault: impl Fn(&Fault) + Send + 'static) -> Result<Self> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let state = State {
            tasks: VecDeque::with_capacity(DEPTH),
            regions: VecDeque::with_capacity(DEPTH * REGIONS),
            ..State::default()
        };
        let stream = Self(Arc::new(Shared {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            device,
            state: Mutex::new(state),
            work: Condvar::new(),
            progress: Condvar::new(),
            worker: Mutex::new(None),
        }));
        let (shared, name) = (stream.0.clone(), format!("stream-{}", stream.id()));
        let builder = thread::Builder::new().name(name).stack_size(STACK);
        *stream.0.worker.lock() = Some(builder.spawn(move || shared.serve(&on_fault))?);
        Ok(stream)
    }

    pub fn id(&self) -> u32 {
        self.0.id
    }

    /// Whether the tasks between a failure and the next synchronise are dropped.
    pub fn stop_on_failure(&self, stops: bool) {
        self.0.state.lock().stops_on_failure = stops;
    }

    /// Queues a job, and allocates nothing. `call` is the name under which a failure is reported.
    pub fn launch(
        &self,
        call: &'static str,
        job: Arc<dyn Job>,
        regions: impl IntoIterator<Item = Region>,
    ) -> Result<()> {
        self.submit(call, job, regions).map(drop)
    }

    pub(crate) fn submit(
        &self,
        call: &'static str,
        job: Arc<dyn Job>,
        regions: impl IntoIterator<Item = Region>,
    ) -> Result<u64> {
        self.enqueue(&mut self.0.state.lock(), call, job, regions)
    }

    pub(crate) fn submit_gate(&self, call: &'static str, gate: Arc<dyn Gate>) -> Result<u64> {
        let mut state = self.0.state.lock();
        let position = self.enqueue(&mut state, call, gate.clone(), [])?;
        state.gates.push_back((position, gate));
        Ok(position)
    }

    fn enqueue(
        &self,
        state: &mut MutexGuard<State>,
        call: &'static str,
        job: Arc<dyn Job>,
        regions: impl IntoIterator<Item = Region>,
    ) -> Result<u64> {
        while state.tasks.len() >= DEPTH {
            let next = state.finished + 1;
            let stuck = MutexGuard::unlocked(state, || self.waits_for_caller(next));
            ensure!(!stuck, InvalidInput, "the queue is full, and {}", Stop::Deadlock);
            self.0.reach(state, next, None);
        }
        ensure!(!state.closed, InvalidInput, "the stream was destroyed");
        let before = state.regions.len();
        state.regions.extend(regions.into_iter().map(Region::queued));
        let regions = state.regions.len() - before;
        state.tasks.push_back(Task { call, job, regions });
        state.submitted += 1;
        let position = state.submitted;
        if !is_strict() {
            self.0.release(state, position);
        }
        Ok(position)
    }

    /// Lets the tasks up to `position` start.
    pub(crate) fn release(&self, position: u64) {
        self.0.release(&mut self.0.state.lock(), position);
    }

    /// The position after all that was launched so far.
    pub fn end(&self) -> u64 {
        self.0.state.lock().submitted
    }

    /// Returns whether it got there in time.
    pub(crate) fn reach(&self, position: u64, timeout: Option<Duration>) -> bool {
        self.0.reach(&mut self.0.state.lock(), position, timeout)
    }

    /// Asking counts as waiting, so that a loop that polls ends in strict mode too.
    pub fn is_idle(&self) -> bool {
        self.reach(self.end(), Some(Duration::ZERO))
    }

    /// Whether the stream cannot get to `position` while the calling thread waits for it.
    pub(crate) fn waits_for_caller(&self, position: u64) -> bool {
        let state = self.0.state.lock();
        if state.finished < position && state.thread == Some(thread::current().id()) {
            return true;
        }
        let ahead = state.gates.iter().take_while(|(at, _)| *at <= position);
        let ahead = Vec::from_iter(ahead.map(|(_, gate)| gate.clone()));
        // A gate may ask another stream, which may be asking this one.
        drop(state);
        ahead.iter().any(|gate| gate.needs_caller())
    }

    /// A failure that it reports stays for the next synchronise.
    pub fn wait(&self, position: u64, timeout: Option<Duration>) -> Result<(), Stop> {
        if timeout.is_none() && self.waits_for_caller(position) {
            return Err(Stop::Deadlock);
        }
        let mut state = self.0.state.lock();
        if !self.0.reach(&mut state, position, timeout) {
            return Err(Stop::TimedOut);
        }
        let fault = state.fault.clone().filter(|fault| fault.task <= position);
        fault.map_or(Ok(()), |fault| Err(Stop::Failed(fault)))
    }

    /// Waits for all that was launched. A failure is reported once, and the stream goes on.
    pub fn synchronize(&self, timeout: Option<Duration>) -> Result<(), Stop> {
        let result = self.wait(self.end(), timeout);
        if let Err(Stop::Failed(_)) = result {
            self.0.state.lock().fault = None;
        }
        result
    }

    /// Finishes what was launched, and ends the thread. It gives a failure that nobody has seen.
    pub fn close(&self) -> Result<(), Stop> {
        let end = {
            let mut state = self.0.state.lock();
            state.closed = true;
            let end = state.submitted;
            self.0.release(&mut state, end);
            end
        };
        loop {
            let is_over = self.waits_for_caller(end) || self.reach(end, Some(TICK));
            if !self.hand_over_reports() || is_over {
                break;
            }
        }
        let dropped = self.drop_subscription();
        let worker = self.0.worker.lock().take();
        // A callback may close the stream that waits for it, which then finishes on its own.
        if let Some(worker) = worker.filter(|_| !self.waits_for_caller(end)) {
            worker.join().ok();
        }
        self.0.state.lock().fault.take().map_or(dropped, |fault| Err(Stop::Failed(fault)))
    }
}

impl Shared {
    fn release(&self, state: &mut State, position: u64) {
        state.released = state.released.max(position);
        self.work.notify_one();
    }

    fn reach(
        &self,
        state: &mut MutexGuard<State>,
        position: u64,
        timeout: Option<Duration>,
    ) -> bool {
        self.release(state, position);
        let behind = |state: &mut State| state.finished < position;
        match timeout {
            Some(timeout) => {
                self.progress.wait_while_until(state, behind, Instant::now() + timeout);
            }
            None => self.progress.wait_while(state, behind),
        }
        state.finished >= position
    }

    fn serve(&self, on_fault: &dyn Fn(&Fault)) {
        let mut regions = Vec::with_capacity(DEPTH);
        let mut state = self.state.lock();
        state.thread = Some(thread::current().id());
        loop {
            self.work
                .wait_while(&mut state, |state| state.finished == state.released && !state.closed);
            let Some(Task { call, job, regions: count }) = state.tasks.pop_front() else { return };
            regions.extend(state.regions.drain(..count));
            let (task, skipped) =
                (state.finished + 1, state.stops_on_failure && state.fault.is_some());
            let fault = MutexGuard::unlocked(&mut state, || {
                let result = if skipped { Ok(()) } else { contain(|| job.run(&regions)) };
                let (device, stream) = (self.device, self.id);
                let fault = result.err().map(|error| Fault { call, device, stream, task, error });
                fault.iter().for_each(on_fault);
                regions.drain(..).for_each(Region::dequeued);
                drop(job);
                fault
            });
            state.fault = state.fault.take().or(fault);
            state.finished = task;
            state.gates.pop_front_if(|(position, _)| *position == task);
            self.progress.notify_all();
        }
    }
}
