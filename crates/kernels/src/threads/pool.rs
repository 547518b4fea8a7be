//! The workers, and the hand-over of a job to those that are idle.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;

use super::cores::{self, Confinement};
use super::job::{Job, Shares};
use super::{FlushSubnormals, MAX_THREADS};

/// Longer than the gap between two steps or two calls, and short enough not to starve a server.
const SPIN: Duration = Duration::from_micros(200);

// A caller moves a worker from IDLE to LEASED to POSTED, and back to IDLE from POSTED or DONE.
// The worker moves itself from STARTING to IDLE, and from POSTED to RUNNING to DONE.
const STARTING: u8 = 0;
const IDLE: u8 = 1;
const LEASED: u8 = 2;
const POSTED: u8 = 3;
const RUNNING: u8 = 4;
const DONE: u8 = 5;

pub(super) struct Pool {
    workers: Box<[Worker]>,
    /// Callers and leased workers. No worker is leased once these fill the CPUs.
    busy: AtomicUsize,
}

#[derive(Default)]
#[repr(align(128))]
struct Worker {
    state: AtomicU8,
    job: AtomicPtr<Job<'static>>,
    slot: AtomicUsize,
    /// `None` if the system refused a thread; the others then do its share.
    thread: OnceLock<Option<Thread>>,
}

impl Pool {
    pub fn new(cpus: usize) -> Self {
        Self { workers: (1..cpus).map(|_| Worker::default()).collect(), busy: AtomicUsize::new(0) }
    }

    pub fn enter(&'static self, threads: usize) {
        // Concurrent callers can use more workers than each of them asks for.
        let callers = self.busy.fetch_add(1, Relaxed) + 1;
        for worker in self.workers.iter().take(callers * (threads - 1)) {
            worker.thread.get_or_init(|| worker.start());
        }
    }

    pub fn leave(&self) {
        self.busy.fetch_sub(1, Relaxed);
    }

    pub fn run(&self, threads: usize, count: usize, task: &(dyn Fn(usize, usize) + Sync)) {
        let free = (self.workers.len() + 1)
            .saturating_sub(self.busy.load(Relaxed) + cores::retired_count());
        let mut helpers = ArrayVec::<_, MAX_THREADS>::new();
        helpers.extend(self.workers.iter().filter(|w| w.lease()).take(free.min(threads - 1)));
        self.busy.fetch_add(helpers.len(), Relaxed);

        let mut shares = Shares::new();
        let job = Job::new(&mut shares, helpers.len() + 1, count, task);
        for (index, helper) in helpers.iter().enumerate() {
            helper.post(&job, index + 1);
        }
        job.work(0);
        helpers.iter().for_each(|helper| helper.release());
        self.busy.fetch_sub(helpers.len(), Relaxed);
        job.finish();
    }
}

impl Worker {
    /// Returns once the thread is up, so that its start-up does not fall into a later run.
    fn start(&'static self) -> Option<Thread> {
        let thread = thread::Builder::new().name("despina-compute".into());
        let thread = thread.spawn(|| self.serve()).ok()?;
        while self.state.load(Acquire) == STARTING {
            thread::yield_now();
        }
        Some(thread.thread().clone())
    }

    fn lease(&self) -> bool {
        matches!(self.thread.get(), Some(Some(_))) && self.advance(IDLE, LEASED)
    }

    fn advance(&self, from: u8, to: u8) -> bool {
        self.state.load(Relaxed) == from
            && self.state.compare_exchange(from, to, Acquire, Relaxed).is_ok()
    }

    fn post(&self, job: &Job, slot: usize) {
        self.job.store(std::ptr::from_ref(job).cast_mut().cast(), Relaxed);
        self.slot.store(slot, Relaxed);
        self.state.store(POSTED, Release);
        if let Some(Some(thread)) = self.thread.get() {
            thread.unpark();
        }
    }

    /// Takes the job back if the worker has not woken yet, and otherwise waits for its last task.
    fn release(&self) {
        if !self.advance(POSTED, LEASED) {
            wait_until(|| self.state.load(Acquire) == DONE, thread::yield_now);
        }
        self.state.store(IDLE, Release);
    }

    fn serve(&self) {
        let _mode = FlushSubnormals::enable();
        self.state.store(IDLE, Release);
        let mut retired = 0;
        loop {
            wait_until(|| self.state.load(Relaxed) == POSTED, thread::park);
            if self.advance(POSTED, RUNNING) {
                if retired != cores::retired_count() {
                    retired = cores::retired_count();
                    // A worker never goes back.
                    std::mem::forget(Confinement::to_usable());
                }
                // SAFETY: the job was stored before POSTED, and its caller, which cannot unwind
                // meanwhile, keeps it alive until it sees DONE.
                let job = unsafe { &*self.job.load(Relaxed) };
                job.work(self.slot.load(Relaxed));
                self.state.store(DONE, Release);
            }
        }
    }
}

/// Spins, and calls `rest` each time that [`SPIN`] has gone by.
fn wait_until(ready: impl Fn() -> bool, rest: fn()) {
    loop {
        let start = Instant::now();
        while start.elapsed() < SPIN {
            for _ in 0..32 {
                if ready() {
                    return;
                }
                std::hint::spin_loop();
            }
        }
        rest();
    }
}
