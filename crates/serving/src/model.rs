//! One version of one model, loaded and ready for requests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::backend::{self, Kind, Loaded, Loading, Strictness};
use crate::config::ModelConfig;
use crate::context::Census;
use crate::embedding::{self, Embedder};
use crate::ensemble::{Cast, Ensemble};
use crate::job::Job;
use crate::memory::Tidy;
use crate::metrics::{self, Distributions};
use crate::repository::ModelFolder;
use crate::responder::{Origin, Reply, Responder, Served};
use crate::scheduler::{Closure, Instances, Predecessor, SequenceInputs, Turnstile};
use crate::statistics::{Statistics, Totals};
use crate::{NamedTensor, Part, Quoted, Request, Response, Result, SequenceId, Signature, Ticket};
use crate::{example, failure, warmup};

/// One version of one model. It takes requests for as long as it is held, even once it is unloaded.
pub struct Model {
    /// Differs from that of every other load.
    serial: u64,
    kind: Kind,
    config: ModelConfig,
    served: Arc<Served>,
    runner: Runner,
    turnstile: Option<Turnstile>,
    /// By output.
    labels: BTreeMap<String, Arc<[String]>>,
    is_fallback: bool,
    embedder: Result<Arc<Embedder>>,
    file: PathBuf,
    warnings: Vec<String>,
    load_time: Duration,
    /// The models that this one replaced, oldest first, while sequences begun on them go on.
    predecessors: Mutex<Vec<Predecessor>>,
    has_successor: AtomicBool,
    /// An uploaded folder is removed with the last model that is loaded from it.
    folder: Arc<ModelFolder>,
    _tidy: Tidy,
}

enum Runner {
    Instances(Instances),
    Ensemble(Ensemble),
}

impl Model {
    /// The counts go on from `statistics`.
    pub(crate) fn load(loading: &mut Loading, statistics: Arc<Statistics>) -> Result<Self> {
        let (start, _after_parsing) = (Instant::now(), Tidy);
        let labels = loading.folder.labels(&loading.config)?;
        metrics::check_tags(&loading.config)?;
        let distributions = Distributions::new(
            &loading.context.settings.metrics,
            &loading.config,
            &statistics.distributions.lock(),
            &mut loading.ignored,
        )?;
        statistics.distributions.lock().clone_from(&distributions);
        let (served, runner, is_fallback) = if loading.kind == Kind::Ensemble {
            let signature = loading.settle()?;
            let ensemble = Ensemble::load(loading, &signature)?;
            let served =
                serve(loading, signature, Strictness::Unchecked, statistics, distributions);
            (served, Runner::Ensemble(ensemble), false)
        } else {
            let Loaded { backend, signature, strictness, is_fallback } = backend::load(loading)?;
            let served = serve(loading, signature, strictness, statistics, distributions);
            let prepare = || {
                let (config, folder) = (&loading.config, &loading.folder);
                let make =
                    |sequences| SequenceInputs::new(sequences, config.max_batch_size > 0, folder);
                let inputs = config.sequence_batching().map(make).transpose()?;
                warmup::run(loading, &served, &*backend, inputs.as_ref()).map(|()| inputs)
            };
            let inputs = prepare().inspect_err(|_| backend.finalize())?;
            let instances =
                Instances::start(Arc::clone(&served), &loading.config, backend, inputs)?;
            (served, Runner::Instances(instances), is_fallback)
        };
        let embedder = embedding::load(loading, &served.signature);
        let is_ordered = loading.config.dynamic_batching().is_some_and(|b| b.preserve_ordering);
        static LOADS: AtomicU64 = AtomicU64::new(0);
        Ok(Self {
            serial: LOADS.fetch_add(1, Ordering::Relaxed),
            kind: loading.kind,
            config: loading.config.clone(),
            served,
            runner,
            turnstile: is_ordered.then(Turnstile::default),
            labels,
            is_fallback,
            embedder,
            file: loading.file.clone(),
            warnings: loading.all_warnings(),
            load_time: start.elapsed(),
            predecessors: Mutex::default(),
            has_successor: AtomicBool::new(false),
            folder: Arc::clone(&loading.folder),
            _tidy: Tidy,
        })
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn version(&self) -> u64 {
        self.served.version
    }

    /// The configuration, with every gap filled.
    pub fn config(&self) -> &ModelConfig {
        &self.config
    }

    /// What the model's metadata calls its platform.
    pub fn platform(&self) -> &str {
        if self.config.platform.is_empty() { &self.config.backend } else { &self.config.platform }
    }

    pub fn signature(&self) -> &Signature {
        &self.served.signature
    }

    /// Whether ONNX Runtime serves it, because the engine refused it.
    pub fn is_fallback(&self) -> bool {
        self.is_fallback
    }

    /// What makes its embeddings, or else why it makes none.
    pub fn embedder(&self) -> Result<&Arc<Embedder>> {
        self.embedder.as_ref().map_err(|error| {
            failure!(InvalidArgument, "model {} makes no embeddings: {error}", Quoted(self.name()))
        })
    }

    pub(crate) fn file(&self) -> &Path {
        &self.file
    }

    /// Those of its load.
    pub(crate) fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub fn load_time(&self) -> Duration {
        self.load_time
    }

    pub fn statistics(&self) -> Totals {
        self.served.statistics.totals()
    }

    /// The requests in its queue.
    pub fn waiting(&self) -> usize {
        self.instances().map_or(0, Instances::waiting)
    }

    /// Refuses a request that has not been read yet, if there is no room for any.
    pub fn check_room(&self) -> Result<()> {
        // The cache may have the answer.
        let Some(instances) = self.instances().filter(|_| !self.is_cached()) else { return Ok(()) };
        instances.check_room().inspect_err(|_| self.served.statistics.record_unread())
    }

    /// Checks `request` and queues it, without waiting. A decoupled model is refused.
    ///
    /// Unless this fails, `reply` is called exactly once. That may be on any thread, and before
    /// this returns, so it must not block.
    pub fn infer(
        &self,
        request: Request,
        reply: impl FnOnce(Result<Response>) + Send + 'static,
    ) -> Result<Ticket> {
        if self.config.is_decoupled() {
            return Err(failure!(
                Unsupported,
                "model {} is decoupled, so its responses need a gRPC stream or generate_stream",
                Quoted(self.name())
            ));
        }
        self.stream(request, only_response(reply))
    }

    /// As [`Self::infer`], for any model: `reply` is called with each answer in turn, until the
    /// final one. On one that is not final, it may [hold the model back](crate::hold_back).
    pub fn stream(
        &self,
        mut request: Request,
        reply: impl FnMut(Part) + Send + 'static,
    ) -> Result<Ticket> {
        let mut ticket = Ticket::default();
        if request.trace.is_none() {
            let tracing = &self.served.context.tracing;
            ticket.trace = tracing.sample(self.name(), request.trace_context.as_ref());
            request.trace.clone_from(&ticket.trace);
        }
        self.submit(request, Origin::Client, ticket.flag(), Box::new(reply))?;
        Ok(ticket)
    }

    pub(crate) fn submit(
        &self,
        request: Request,
        origin: Origin,
        is_cancelled: Arc<AtomicBool>,
        reply: Reply,
    ) -> Result<()> {
        self.submit_with(self.cast(), request, origin, is_cancelled, reply)
    }

    /// A `cast` that could not be made refuses the request, once that has been checked.
    pub(crate) fn submit_with(
        &self,
        cast: Result<Cast>,
        mut request: Request,
        origin: Origin,
        is_cancelled: Arc<AtomicBool>,
        mut reply: Reply,
    ) -> Result<()> {
        if let Some(turnstile) = &self.turnstile {
            reply = turnstile.enter(reply);
        }
        let context = &self.served.context;
        let continued = request.sequence.id.as_ref().filter(|_| !request.sequence.start);
        let may_finish = continued.is_some() && context.sequences.count() > 0;
        let elsewhere = continued.and_then(|sequence| self.predecessor_holding(sequence));
        let served = elsewhere.as_ref().map_or(&self.served, |(served, _)| served);
        let responder = Responder::accept(served, &mut request, origin, is_cancelled, reply)?;
        if origin == Origin::Client && !may_finish {
            context.check_running().inspect_err(|error| responder.refuse(error))?;
        }
        let cast = cast.inspect_err(|error| responder.refuse(error))?;
        if responder.try_cache(&request, || cast.serials()) {
            return Ok(());
        }
        let job = Job::new(request, responder);
        let responder = Arc::clone(&job.responder);
        let submitted = match (elsewhere, &self.runner) {
            (Some((_, submit)), _) => submit(job),
            (None, Runner::Instances(instances)) => instances.submit(job),
            (None, Runner::Ensemble(ensemble)) => {
                ensemble.submit(job, cast, self.served.requests.count())
            }
        };
        submitted.inspect_err(|error| responder.refuse(error))
    }

    fn predecessor_holding(
        &self,
        sequence: &SequenceId,
    ) -> Option<(Arc<Served>, impl FnOnce(Job) -> Result<()> + use<>)> {
        let predecessors = self.predecessors.lock();
        if predecessors.is_empty() || self.instances().is_some_and(|own| own.holds(sequence)) {
            return None;
        }
        predecessors.iter().rev().find_map(|predecessor| predecessor.holding(sequence))
    }

    /// Inputs of at most `max_bytes` in all on which the model has just run, if some are found by
    /// `deadline`. Not counted in the statistics. Each holds zeros, or ones if it is small and JSON
    /// can carry it.
    pub fn example_inputs(&self, max_bytes: usize, deadline: Instant) -> Option<Vec<NamedTensor>> {
        // Any other may have side effects.
        let is_pure = matches!(self.kind, Kind::Engine | Kind::Identity);
        let is_simple = self.config.sequence_batching().is_none() && !self.config.is_decoupled();
        (is_pure && is_simple).then(|| example::find(self, max_bytes, deadline))?
    }

    /// Whether a request would wait too long in its own queue.
    pub(crate) fn check_pace(&self) -> Result<()> {
        self.instances().filter(|_| !self.is_cached()).map_or(Ok(()), Instances::check_pace)
    }

    /// By class. An ensemble's output without its own has those of the step that makes it.
    pub(crate) fn labels(&self, output: &str) -> Arc<[String]> {
        match (self.labels.get(output), &self.runner) {
            (Some(labels), _) => Arc::clone(labels),
            (None, Runner::Ensemble(ensemble)) => ensemble.labels(output),
            (None, Runner::Instances(_)) => Arc::default(),
        }
    }

    /// Why it cannot answer now, if it cannot.
    pub(crate) fn check_health(&self) -> Result<()> {
        match &self.runner {
            Runner::Ensemble(ensemble) => ensemble.check_health(),
            Runner::Instances(instances) if instances.backend().is_healthy() => Ok(()),
            Runner::Instances(_) => Err(failure!(Unavailable, "its back end is not ready")),
        }
    }

    pub(crate) fn incidents(&self) -> crate::backend::IncidentCounts {
        match &self.runner {
            Runner::Instances(instances) => instances.backend().incidents(),
            Runner::Ensemble(_) => Default::default(),
        }
    }

    pub(crate) fn distributions(&self) -> &Distributions {
        &self.served.distributions
    }

    pub(crate) fn is_cached(&self) -> bool {
        self.served.cache.is_some()
    }

    pub(crate) fn folder_path(&self) -> &Path {
        &self.folder.path
    }

    /// The models that an ensemble now calls, and those that they call.
    pub(crate) fn steps(&self) -> Vec<Arc<Self>> {
        match &self.runner {
            Runner::Ensemble(ensemble) => ensemble.steps(),
            Runner::Instances(_) => Vec::new(),
        }
    }

    /// The models that would serve a request to an ensemble now. Any other model needs none.
    pub(crate) fn cast(&self) -> Result<Cast> {
        match &self.runner {
            Runner::Ensemble(ensemble) => ensemble.cast(),
            Runner::Instances(_) => Ok(Cast::default()),
        }
    }

    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    pub(crate) fn shared_statistics(&self) -> Arc<Statistics> {
        Arc::clone(&self.served.statistics)
    }

    fn instances(&self) -> Option<&Instances> {
        match &self.runner {
            Runner::Instances(instances) => Some(instances),
            Runner::Ensemble(_) => None,
        }
    }

    /// Takes the place of `old`, whose sequences then end where they began.
    pub(crate) fn succeed(&self, old: &Self) {
        let Some(instances) = old.instances().filter(|_| old.config.sequence_batching().is_some())
        else {
            return;
        };
        old.has_successor.store(true, Ordering::Relaxed);
        let inherited = old.predecessors.lock().clone();
        let mut predecessors = self.predecessors.lock();
        predecessors.extend(inherited.into_iter().chain([instances.bequeath()]));
        predecessors.retain(|predecessor| !predecessor.is_gone());
    }

    /// From now on, no batch waits to grow.
    pub(crate) fn hurry(&self) {
        self.instances().inspect(|instances| instances.hurry());
    }

    pub(crate) fn closure(&self) -> Option<Arc<Closure>> {
        self.instances().map(Instances::closure)
    }

    /// Lets the accepted requests finish, and then ends the back end.
    pub(crate) fn close(&self) {
        if !self.has_successor.load(Ordering::Relaxed) {
            let predecessors = std::mem::take(&mut *self.predecessors.lock());
            predecessors.iter().for_each(Predecessor::end_sequences);
        }
        self.instances().inspect(|instances| instances.close());
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.close();
    }
}

fn serve(
    loading: &mut Loading,
    signature: Signature,
    strictness: Strictness,
    statistics: Arc<Statistics>,
    distributions: Distributions,
) -> Arc<Served> {
    let Loading { config, context, version, ignored, .. } = loading;
    let mut cache =
        context.cache.as_ref().filter(|_| config.response_cache.is_some_and(|c| c.enable));
    if (config.is_decoupled() || config.sequence_batching().is_some()) && cache.take().is_some() {
        ignored.insert("response_cache (the model has sequences or is decoupled)".into());
    }
    Arc::new(Served {
        name: config.name.clone(),
        version: *version,
        signature,
        strictness,
        statistics,
        distributions,
        cache: cache.map(|cache| cache.share()),
        requests: Census::default(),
        context: Arc::clone(context),
    })
}

/// Makes a [`Reply`] for a model that is not decoupled.
pub(crate) fn only_response(
    reply: impl FnOnce(Result<Response>) + Send + 'static,
) -> impl FnMut(Part) + Send + 'static {
    let mut reply = Some(reply);
    move |part| {
        let outcome = part.outcome.transpose();
        if let Some(reply) = reply.take_if(|_| outcome.is_some() || part.is_final) {
            reply(outcome.unwrap_or_else(|| Err(failure!(Internal, "the model gave no response"))));
        }
    }
}
