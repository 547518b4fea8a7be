//! The way back to a request's caller. Every answer passes here, whatever made it, to be checked
//! against the configuration, cached, counted and traced.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use parking_lot::Mutex;

use crate::backend::Strictness;
use crate::cache::{Key, Share};
use crate::context::{Census, Context, Member};
use crate::job::Run;
use crate::metrics::Distributions;
use crate::scheduler::{SequenceMemory, Turnstile};
use crate::signature::Checked;
use crate::statistics::{CacheUse, Statistics, Success};
use crate::trace::{Record, Trace};
use crate::{Code, Error, NamedTensor, Part, Quoted, Request, Response, Result};
use crate::{Signature, TensorSpec, failure};

pub(crate) type Reply = Box<dyn FnMut(Part) + Send>;

/// What a request needs to know of its model, for as long as it is under way.
pub(crate) struct Served {
    pub name: String,
    pub version: u64,
    pub signature: Signature,
    pub strictness: Strictness,
    pub statistics: Arc<Statistics>,
    pub distributions: Distributions,
    pub cache: Option<Share>,
    pub requests: Census,
    pub context: Arc<Context>,
}

/// Who a request is from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Client,
    /// An ensemble or a Python model, for a request that is already accepted.
    Model,
    /// The server itself, as in a warm-up. Such a request is not counted, logged or cached.
    Server,
}

/// Answers one request. If it is dropped before the final answer, the caller gets an error.
pub(crate) struct Responder {
    served: Arc<Served>,
    checked: Checked,
    origin: Origin,
    arrival: Instant,
    is_cancelled: Arc<AtomicBool>,
    /// With the request's id.
    trace: Option<(Trace, String)>,
    progress: Mutex<Progress>,
}

struct Progress {
    /// Gone after the final answer.
    caller: Option<(Reply, [Member; 2])>,
    is_queued: bool,
    has_responded: bool,
    run: Option<Arc<Run>>,
    memory: Option<Arc<SequenceMemory>>,
    cache_key: Option<Key>,
    cache_use: CacheUse,
    failure: Option<Code>,
}

impl Responder {
    /// Checks `request`, which it leaves as the model is to see it.
    pub fn accept(
        served: &Arc<Served>,
        request: &mut Request,
        origin: Origin,
        is_cancelled: Arc<AtomicBool>,
        reply: Reply,
    ) -> Result<Self> {
        let checked = served.signature.check(request)?;
        let mut responder = Self::new(served, checked, origin, is_cancelled);
        let members = [served.requests.enter(), served.context.requests.enter()];
        responder.progress.get_mut().caller = Some((reply, members));
        responder.trace = request.trace.take().map(|trace| {
            trace.inputs(&request.inputs);
            (trace, request.id.clone())
        });
        Ok(responder)
    }

    fn new(served: &Arc<Served>, checked: Checked, origin: Origin, flag: Arc<AtomicBool>) -> Self {
        let progress = Mutex::new(Progress {
            caller: None,
            is_queued: false,
            has_responded: false,
            run: None,
            memory: None,
            cache_key: None,
            cache_use: CacheUse::None,
            failure: None,
        });
        let (served, arrival) = (Arc::clone(served), Instant::now());
        Self { served, checked, origin, arrival, is_cancelled: flag, trace: None, progress }
    }

    /// One for a batch of the same size, that wants no output and has no caller.
    pub fn mute_copy(&self) -> Self {
        let checked = Checked { outputs: Vec::new(), batch_size: self.batch_size() };
        Self::new(&self.served, checked, Origin::Server, Arc::default())
    }

    pub fn signature(&self) -> &Signature {
        &self.served.signature
    }

    /// None if the model has no batch axis, or the request no input.
    pub fn batch_size(&self) -> Option<usize> {
        self.checked.batch_size
    }

    pub fn arrival(&self) -> Instant {
        self.arrival
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    pub fn trace(&self) -> Option<&Trace> {
        self.trace.as_ref().map(|(trace, _)| trace)
    }

    pub fn cancellation(&self) -> &Arc<AtomicBool> {
        &self.is_cancelled
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    fn wanted(&self) -> impl Iterator<Item = &TensorSpec> + Clone {
        self.checked.outputs.iter().map(|&index| &self.signature().outputs[index])
    }

    /// The outputs that the model must make: those asked for, and a sequence's next state.
    pub fn needed_outputs(&self) -> impl Iterator<Item = &str> {
        let is_extra = |state: &&TensorSpec| self.wanted().all(|spec| spec.name != state.name);
        let states = self.signature().state_outputs.iter().filter(is_extra);
        self.wanted().chain(states).map(|spec| &*spec.name)
    }

    /// Answers from the cache and returns true, or else has the answer stored when it comes.
    pub fn try_cache(&self, request: &Request, steps: impl FnOnce() -> Vec<u64>) -> bool {
        let cache = self.served.cache.as_ref().filter(|_| self.origin != Origin::Server);
        // Behind an ensemble, a sequence may have state.
        let Some(cache) = cache.filter(|_| request.sequence.id.is_none()) else { return false };
        let key = cache.key(request, &self.checked.outputs, &steps());
        let (found, mut progress) = (cache.get(&key), self.progress.lock());
        let Some(response) = found else {
            progress.cache_key = Some(key);
            progress.cache_use = CacheUse::Miss(self.arrival.elapsed());
            return false;
        };
        progress.cache_use = CacheUse::Hit(self.arrival.elapsed());
        self.deliver(&mut progress, Part { outcome: Ok(Some(response)), is_final: true });
        true
    }

    pub fn mark_queued(&self) {
        self.progress.lock().is_queued = true;
    }

    pub fn join(&self, run: &Arc<Run>) {
        // A rescheduled request computes from the start of its first run.
        self.progress.lock().run.get_or_insert_with(|| Arc::clone(run));
    }

    pub fn remember_in(&self, memory: &Arc<SequenceMemory>) {
        self.progress.lock().memory = Some(Arc::clone(memory));
    }

    /// Takes a place in the line, unless it has run before and so has one.
    pub fn keep_order(&self, turnstile: &Turnstile) {
        let mut progress = self.progress.lock();
        if progress.run.is_none() {
            let caller = progress.caller.take();
            progress.caller = caller.map(|(reply, members)| (turnstile.enter(reply), members));
        }
    }

    /// The request was not accepted after all: its caller has `error` returned, and gets no reply.
    pub fn refuse(&self, error: &Error) {
        let mut progress = self.progress.lock();
        progress.caller = None;
        if self.origin != Origin::Server && error.code == Code::Unavailable {
            self.served.statistics.record_failure(&self.record(&progress), error.code);
        }
    }

    /// Gives the only answer. The outputs are in the model's shapes, and may be more than needed.
    pub fn respond(&self, outcome: Result<Response>) {
        self.send(Part { outcome: outcome.map(Some), is_final: true });
    }

    /// Gives one of the answers. Those after the final one are dropped.
    pub fn send(&self, Part { outcome, is_final }: Part) {
        let mut progress = self.progress.lock();
        if progress.caller.is_none() {
            return;
        }
        let outcome = match outcome {
            _ if self.is_cancelled() && !is_final => return,
            _ if self.is_cancelled() => Err(failure!(Cancelled, "the request was cancelled")),
            Ok(Some(response)) => self.present(response, &mut progress).map(Some),
            other => other,
        };
        self.deliver(&mut progress, Part { outcome, is_final });
    }

    fn present(&self, mut response: Response, progress: &mut Progress) -> Result<Response> {
        let mut made = mem::take(&mut response.outputs);
        let state = progress.memory.as_ref().map(|_| self.next_state(&made)).transpose()?;
        // As in Triton, a Python model's caller gets the outputs in that model's own order.
        let keeps_order =
            self.origin == Origin::Model && self.served.strictness == Strictness::NoExtraRows;
        let order = keeps_order.then(|| Vec::from_iter(made.iter().map(|t| t.name.clone())));
        for spec in self.wanted() {
            if let Some(index) = made.iter().position(|output| output.name == spec.name) {
                response.outputs.push(self.as_promised(spec, made.swap_remove(index))?);
            }
        }
        // Only now, so that a failed request leaves the state as it was.
        if let Some((memory, state)) = progress.memory.as_ref().zip(state) {
            memory.store(state);
        }
        if let Some((cache, key)) = self.served.cache.as_ref().zip(progress.cache_key.take()) {
            cache.put(key, &response);
        }
        if let Some(order) = order {
            response
                .outputs
                .sort_by_key(|output| order.iter().position(|name| *name == output.name));
        }
        Ok(response)
    }

    fn next_state(&self, made: &[NamedTensor]) -> Result<Vec<Option<NamedTensor>>> {
        let find = |spec: &TensorSpec| {
            let Some(state) = made.iter().find(|output| output.name == spec.name) else {
                return Ok(None);
            };
            if state.dtype != spec.dtype || spec.to_client(&state.shape).is_none() {
                return Err(misfit(spec, state));
            }
            Ok(Some(state.clone()))
        };
        self.signature().state_outputs.iter().map(find).collect()
    }

    /// An output as clients see it, if it is what the configuration promised them.
    fn as_promised(&self, spec: &TensorSpec, mut output: NamedTensor) -> Result<NamedTensor> {
        let strictness = self.served.strictness;
        let Some(shape) = spec.to_client(&output.shape) else {
            return if strictness == Strictness::Exact {
                Err(misfit(spec, &output))
            } else {
                Ok(output)
            };
        };
        let is_wrong = |rows: &usize| match strictness {
            Strictness::Exact => shape[0] != *rows,
            // Pipelines rely on turning one row into many, such as an image into its crops.
            Strictness::NoExtraRows => shape[0] > *rows && self.origin == Origin::Client,
            Strictness::Unchecked => false,
        };
        if let Some(rows) = self.batch_size().filter(is_wrong) {
            return Err(wrong_rows(&output, rows));
        }
        output.shape = shape;
        Ok(output)
    }

    fn deliver(&self, progress: &mut Progress, part: Part) {
        match (&part.outcome, self.trace()) {
            (Err(error), _) => {
                progress.failure = Some(error.code);
                if error.code == Code::Internal && self.origin != Origin::Server {
                    let (name, version) = (Quoted(&self.served.name), self.served.version);
                    log::error!("model {name} version {version}: {error}");
                }
            }
            (Ok(Some(response)), Some(trace)) => trace.outputs(&response.outputs),
            _ => {}
        }
        let is_counted = matches!(part.outcome, Ok(Some(_))) && self.origin != Origin::Server;
        if is_counted && !mem::replace(&mut progress.has_responded, true) {
            self.served.distributions.record_first_response(self.arrival);
        }
        if !part.is_final {
            if let Some((reply, _)) = &mut progress.caller {
                reply(part);
            }
        } else if let Some((mut reply, _still_counted)) = progress.caller.take() {
            self.account(progress);
            reply(part);
        }
    }

    fn account(&self, progress: &Progress) {
        if let Some(memory) = &progress.memory
            && progress.failure == Some(Code::Cancelled)
        {
            memory.abandon();
        }
        let (record, statistics) = (self.record(progress), &self.served.statistics);
        match progress.failure {
            _ if self.origin == Origin::Server => {}
            Some(code) => statistics.record_failure(&record, code),
            None => {
                let items = self.batch_size().unwrap_or(1);
                let execution = progress.run.as_ref().map_or(Some(items), |run| run.report());
                let success = Success { items, execution, cache: progress.cache_use };
                statistics.record_success(&record, &success);
                self.served.distributions.record_success(&record, success.cache);
            }
        }
        if self.origin != Origin::Server {
            record.log();
        }
        if let Some(trace) = self.trace() {
            trace.finish(&record);
        }
    }

    fn record(&self, progress: &Progress) -> Record<'_> {
        let end = Instant::now();
        Record {
            model: &self.served.name,
            version: self.served.version,
            request_id: self.trace.as_ref().map_or("", |(_, id)| id),
            batch_size: self.batch_size().unwrap_or(1),
            start: self.arrival,
            queued: progress.is_queued.then_some(self.arrival),
            compute: progress.run.as_ref().map(|run| run.times(end)),
            end,
            failure: progress.failure,
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if self.progress.get_mut().caller.is_some() {
            self.respond(Err(failure!(Internal, "the model gave no answer; see the server's log")));
        }
    }
}

fn misfit(spec: &TensorSpec, made: &NamedTensor) -> Error {
    let (name, promised) = (Quoted(&spec.name), &spec.model_shape);
    let types = [made.dtype, spec.dtype].map(crate::datatype::name);
    failure!(
        Internal,
        "output {name} has shape {:?}, but is configured as {promised:?}{}",
        made.shape,
        if types[0] == types[1] {
            String::new()
        } else {
            format!("; it is {}", types.join(", not "))
        }
    )
}

pub(crate) fn wrong_rows(output: &NamedTensor, rows: usize) -> Error {
    failure!(
        Internal,
        "output {} has shape {:?} for a batch of {rows}; if its first axis is not the batch, list \
         the inputs and outputs in config.pbtxt with max_batch_size: 0",
        Quoted(&output.name),
        output.shape
    )
}
