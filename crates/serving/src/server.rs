//! The set of models being served, and its life cycle.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::context::Context;
use crate::repository::Repository;
use crate::{IndexEntry, LoadOptions, Model, ModelState, Quoted, Result, Settings};
use crate::{failure, metrics, require, tracing};

/// The name in the server's metadata, unless the settings give another.
pub const NAME: &str = "despina";
/// Even after a drain that ran out of time, back ends get this long to end in good order.
const CLOSING_TIME: Duration = Duration::from_millis(500);

/// Every model that is served. Loads, unloads, polls, the index and a stop block, and the rest does
/// not, even meanwhile.
pub struct Server {
    repository: Arc<Repository>,
    started: Instant,
    is_leaving: AtomicBool,
}

impl Server {
    /// A server with its models loaded.
    pub fn start(settings: Settings) -> Result<Self> {
        let server = Self::new(settings)?;
        server.load_startup_models().inspect_err(|_| drop(server.stop(Duration::from_secs(10))))?;
        Ok(server)
    }

    /// The first half of [`Self::start`], for a caller that may want to cut the second short.
    pub fn new(settings: Settings) -> Result<Self> {
        let repository = Repository::new(Arc::new(Context::new(settings)?));
        Ok(Self { repository, started: Instant::now(), is_leaving: AtomicBool::new(false) })
    }

    /// Under `exit_on_error`, the error names each model that failed, and why.
    pub fn load_startup_models(&self) -> Result<()> {
        let failures = self.repository.start()?;
        if failures.is_empty() || !self.settings().exit_on_error {
            return Ok(());
        }
        let lines =
            failures.iter().map(|(name, error)| format!("\n  model {}: {error}", Quoted(name)));
        Err(failure!(Internal, "cannot load all the models:{}", String::from_iter(lines)))
    }

    pub fn settings(&self) -> &Settings {
        &self.context().settings
    }

    pub(crate) fn repository(&self) -> &Arc<Repository> {
        &self.repository
    }

    pub(crate) fn context(&self) -> &Context {
        &self.repository.context
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    /// Every version of every model, by name and then by version.
    pub fn models(&self) -> Vec<Arc<Model>> {
        self.repository.models()
    }

    /// The version of a model that answers a request. An empty `version` means the highest.
    pub fn model(&self, name: &str, version: &str) -> Result<Arc<Model>> {
        self.repository.model(name, parse_version(version)?, None)
    }

    /// That version of a model, or all of them, ascending, if `version` is empty.
    pub fn versions(&self, name: &str, version: &str) -> Result<Vec<Arc<Model>>> {
        self.repository.versions(name, parse_version(version)?)
    }

    /// Fails with the reason unless that version, or the highest, can answer now.
    pub fn check_model_ready(&self, name: &str, version: &str) -> Result<()> {
        let model = self.model(name, version)?;
        self.context().check_running()?;
        model.check_health().map_err(|error| error.at(format_args!("model {}", Quoted(name))))
    }

    /// Whether it is running and, under `strict_readiness`, each model that is to be served is.
    pub fn is_ready(&self) -> bool {
        // An ensemble's steps answer for themselves, and may have been unloaded on purpose.
        let is_healthy = |model: &Arc<Model>| {
            model.config().ensemble().is_some() || model.check_health().is_ok()
        };
        let is_whole = || !self.repository.has_failures() && self.models().iter().all(is_healthy);
        !self.is_leaving() && (!self.settings().strict_readiness || is_whole())
    }

    /// Turns readiness false for good, so that balancers send no more. Requests are still taken.
    pub fn begin_leaving(&self) {
        self.is_leaving.store(true, Ordering::Relaxed);
    }

    /// Whether it is about to stop, or stopping.
    pub fn is_leaving(&self) -> bool {
        self.is_leaving.load(Ordering::Relaxed) || self.is_stopping()
    }

    /// For the metrics: a door has turned a caller away.
    pub fn count_denial(&self, reason: metrics::Denial) {
        self.context().denials.count(reason);
    }

    pub fn is_stopping(&self) -> bool {
        self.context().is_stopping()
    }

    /// The models of the repositories and those that were ever loaded, by name and version.
    pub fn index(&self, only_ready: bool) -> Result<Vec<IndexEntry>> {
        let mut index = self.repository.index()?;
        index.retain(|entry| !only_ready || entry.state == Some(ModelState::Ready));
        Ok(index)
    }

    /// The part of the index that needs no disk: the models that were ever to be loaded.
    pub fn states(&self) -> Vec<IndexEntry> {
        self.repository.states()
    }

    /// The sorted names of the models on disk, but for those that several repositories have.
    pub fn model_folders(&self) -> Result<Vec<String>> {
        self.repository.model_folders()
    }

    /// Loads or reloads a model, and any that it calls. A failure leaves the old one serving.
    pub fn load(&self, name: &str, options: &LoadOptions) -> Result<()> {
        self.repository.load(name, options)
    }

    /// Accepted requests still finish. With `dependents`, the models that were loaded only as its
    /// steps go too.
    pub fn unload(&self, name: &str, dependents: bool) -> Result<()> {
        self.repository.unload(name, dependents)
    }

    /// Loads what was added to the repositories or has changed, and unloads what was removed.
    pub fn poll(&self) -> Result<()> {
        self.repository.poll()
    }

    /// Changes the trace settings of `model`, or else of the server, and returns them.
    pub fn update_tracing(
        &self,
        model: Option<&str>,
        change: tracing::Change,
    ) -> Result<tracing::Settings> {
        if let Some(model) = model {
            // Triton counts an unknown model as a wrong argument here.
            self.model(model, "").map_err(|error| failure!(InvalidArgument, "{error}"))?;
        }
        let tracing = &self.context().tracing;
        tracing.change(model, change).map(|()| tracing.settings(model))
    }

    /// Refuses new requests and loads from now on, as [`Self::stop`] does, but waits for nothing.
    pub fn begin_stopping(&self) {
        self.context().begin_stopping();
    }

    /// Refuses new requests as unavailable, lets accepted requests and open sequences finish, and
    /// ends the back ends. It fails if requests are still under way after `timeout`.
    pub fn stop(&self, timeout: Duration) -> Result<()> {
        self.drain(timeout, || self.context().sequences.count() > 0)
    }

    /// As [`Self::stop`], for a door that lets in no request which could finish an open sequence.
    pub fn stop_without_sequences(&self, timeout: Duration) -> Result<()> {
        self.drain(timeout, || false)
    }

    fn drain(&self, timeout: Duration, expects_more: impl Fn() -> bool) -> Result<()> {
        let (context, start) = (self.context(), Instant::now());
        context.begin_stopping();
        self.models().iter().for_each(|model| model.hurry());
        let unfinished = loop {
            // Counted once, as a request that is being refused counts too, for a moment.
            let (expects_more, unfinished) = (expects_more(), context.requests.count());
            if (unfinished == 0 && !expects_more) || start.elapsed() >= timeout {
                break unfinished;
            }
            thread::sleep(Duration::from_millis(2));
        };
        let left =
            timeout.saturating_sub(start.elapsed()).clamp(CLOSING_TIME, Duration::from_secs(3600));
        self.repository.close(Instant::now() + left);
        context.tracing.flush();
        if unfinished > 0 {
            return Err(failure!(
                Internal,
                "{unfinished} requests were still running after {timeout:?}"
            ));
        }
        Ok(())
    }
}

fn parse_version(text: &str) -> Result<Option<u64>> {
    let is_number = text.bytes().all(|byte| byte.is_ascii_digit());
    require!(is_number, "the model version {} is not a number", Quoted(text));
    // No folder has the largest number, so one that overflows is simply not found.
    Ok((!text.is_empty()).then(|| text.parse().unwrap_or(u64::MAX)))
}
