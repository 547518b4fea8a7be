//! Runs a model's requests in order of arrival, on one thread for each instance.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use crate::executor::Executor;
use crate::queue::Queue;
use crate::signature::CheckedRequest;
use crate::statistics::Statistics;
use crate::{Code, Response, Result, failure};

const MAX_WAITING_REQUESTS: usize = 10_000;
const MAX_WAITING_BYTES: usize = 1 << 30;

/// A caller's interest in a request. Dropping it cancels the request, if that has not finished.
#[must_use = "dropping the ticket cancels the request"]
pub struct Ticket(Arc<AtomicBool>);

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub(crate) type Reply = Box<dyn FnOnce(Result<Response>) + Send>;

struct Job {
    request: CheckedRequest,
    queued: Instant,
    is_cancelled: Arc<AtomicBool>,
    reply: Reply,
}

pub(crate) struct Scheduler {
    shared: Arc<Shared>,
    instances: Mutex<Vec<JoinHandle<()>>>,
}

struct Shared {
    /// Names the model in the log.
    label: String,
    executor: Arc<Executor>,
    queue: Queue<Job>,
    statistics: Statistics,
}

impl Scheduler {
    pub fn start(label: String, executor: Arc<Executor>, instances: usize) -> Result<Self> {
        let queue = Queue::new(MAX_WAITING_REQUESTS, MAX_WAITING_BYTES);
        let shared = Arc::new(Shared { label, executor, queue, statistics: Statistics::default() });
        // Built first, so that a failure below ends the threads already started.
        let mut scheduler = Self { shared, instances: Mutex::default() };
        let spawn = |_| {
            let shared = Arc::clone(&scheduler.shared);
            thread::Builder::new().name("despina-model".into()).spawn(move || {
                while let Some(job) = shared.queue.pop() {
                    let outcome = shared.run(&job);
                    (job.reply)(outcome);
                }
            })
        };
        let threads = (0..instances).map(spawn).collect::<Result<_, _>>();
        let threads = threads.map_err(|e| failure!(Internal, "cannot start an instance: {e}"))?;
        scheduler.instances = Mutex::new(threads);
        Ok(scheduler)
    }

    pub fn submit(&self, request: CheckedRequest, reply: Reply) -> Result<Ticket> {
        let bytes = request.inputs.iter().map(|input| input.data.len()).sum();
        let ticket = Ticket(Arc::default());
        let job = Job { request, queued: Instant::now(), is_cancelled: ticket.0.clone(), reply };
        self.shared.queue.push(job, bytes).inspect_err(|_| self.statistics().rejected.add(1))?;
        Ok(ticket)
    }

    pub fn statistics(&self) -> &Statistics {
        &self.shared.statistics
    }

    pub fn waiting(&self) -> usize {
        self.shared.queue.waiting()
    }

    /// Refuses new requests.
    pub fn close(&self) {
        self.shared.queue.close();
    }

    /// After [`Self::close`], blocks until every accepted request has had its reply.
    pub fn join(&self) {
        let instances =
            mem::take(&mut *self.instances.lock().unwrap_or_else(PoisonError::into_inner));
        for instance in instances {
            if instance.join().is_err() {
                log::error!("{}: an instance ended in a panic", self.shared.label);
            }
        }
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn run(&self, job: &Job) -> Result<Response> {
        let (statistics, waited) = (&self.statistics, job.queued.elapsed());
        let outcome = if job.is_cancelled.load(Ordering::Relaxed) {
            Err(failure!(Cancelled, "the request was cancelled"))
        } else {
            self.executor.run(&job.request, &job.is_cancelled)
        };
        let (response, phases) = outcome.inspect_err(|error| {
            if error.code == Code::Internal {
                log::error!("{}: {error}", self.label);
            }
            let is_cancelled = error.code == Code::Cancelled;
            if is_cancelled { &statistics.cancelled } else { &statistics.failed }.add(1);
        })?;
        statistics.succeeded.add(1);
        statistics.executions.add(1);
        statistics.items.add(job.request.batch_size.unwrap_or(1) as u64);
        statistics.queue_time.add(waited);
        statistics.input_time.add(phases.input);
        statistics.infer_time.add(phases.infer);
        statistics.output_time.add(phases.output);
        statistics.request_time.add(job.queued.elapsed());
        Ok(response)
    }
}
