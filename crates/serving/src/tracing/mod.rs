//! Which requests are traced, to the server's trace file or to its exporter.

mod entries;
mod files;
mod recorder;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::RwLock;

use files::{Batch, Writer};
pub use settings::{Change, Level, Sampling, Settings};

use crate::trace::{Trace, TraceContext};
use crate::{Result, failure, require};

pub(crate) struct Tracing {
    /// As the server was started.
    settings: Settings,
    /// None without a file.
    writer: Option<Arc<Writer>>,
    /// Spares requests the lock while nothing is traced.
    is_on: AtomicBool,
    scopes: RwLock<Scopes>,
}

struct Scopes {
    server: Scope,
    /// The models for which clients have set something.
    models: BTreeMap<String, Scope>,
}

/// The settings of the server or of one model, from one change to the next.
struct Scope {
    /// What clients have set.
    own: Change,
    sampling: Sampling,
    requests: AtomicU64,
    batch: Option<Arc<Batch>>,
}

impl Tracing {
    pub fn new(settings: &Settings) -> Result<Self> {
        let writer = settings.file.clone().map(Writer::start).transpose();
        let writer = writer.map_err(|error| failure!(Internal, "cannot start tracing: {error}"))?;
        let server = Scope::new(Change::default(), settings.sampling, writer.as_ref());
        Ok(Self {
            settings: settings.clone(),
            is_on: AtomicBool::new(server.sampling.level.is_on()),
            scopes: RwLock::new(Scopes { server, models: BTreeMap::new() }),
            writer,
        })
    }

    /// A trace for the next request that a client sends to `model`, if it is to have one.
    pub fn sample(&self, model: &str, caller: Option<&TraceContext>) -> Option<Trace> {
        if !self.is_on.load(Ordering::Relaxed) {
            return None;
        }
        let scopes = self.scopes.read();
        let scope = scopes.models.get(model).unwrap_or(&scopes.server);
        let level = Some(scope.sampling.level).filter(|level| level.is_on())?;
        match &self.settings.exporter {
            Some(exporter) => exporter.start(caller, &|| scope.is_due()),
            None => Some(recorder::start(scope.batch.as_ref().filter(|_| scope.is_due())?, level)),
        }
    }

    /// The settings for `model`, or for the server, with the count that is left.
    pub fn settings(&self, model: Option<&str>) -> Settings {
        let scopes = self.scopes.read();
        let scope = model.and_then(|model| scopes.models.get(model)).unwrap_or(&scopes.server);
        Settings { sampling: scope.current(), ..self.settings.clone() }
    }

    /// Makes all of the change or none of it. Traces under way end as they began.
    pub fn change(&self, model: Option<&str>, change: Change) -> Result<()> {
        if change == Change::default() {
            return Ok(());
        }
        let Scopes { server, models } = &mut *self.scopes.write();
        if let Some(model) = model {
            let own = models.get(model).map(Scope::still_set).unwrap_or_default().then(change);
            let scope = self.checked_scope(own, server.current())?;
            models.remove(model);
            models.extend((own != Change::default()).then(|| (model.to_owned(), scope)));
        } else {
            *server =
                self.checked_scope(server.still_set().then(change), self.settings.sampling)?;
            for scope in models.values_mut() {
                *scope = Scope::new(scope.still_set(), server.sampling, self.writer.as_ref());
            }
        }
        let is_on = models.values().chain([&*server]).any(|scope| scope.sampling.level.is_on());
        self.is_on.store(is_on, Ordering::Relaxed);
        Ok(())
    }

    fn checked_scope(&self, own: Change, inherited: Sampling) -> Result<Scope> {
        let scope = Scope::new(own, inherited, self.writer.as_ref());
        if scope.sampling.level.is_on() && self.settings.exporter.is_none() {
            require!(scope.sampling.rate > 0, "trace_rate must not be 0 while tracing is on");
            require!(
                self.writer.is_some(),
                "the trace file name is not given: start the server with --trace-config \
                 triton,file=FILE"
            );
        }
        Ok(scope)
    }

    /// Called when the server has stopped. Writes every trace that has ended.
    pub fn flush(&self) {
        self.is_on.store(false, Ordering::Relaxed);
        self.writer.as_ref().inspect(|writer| writer.finish());
    }
}

impl Scope {
    fn new(own: Change, inherited: Sampling, writer: Option<&Arc<Writer>>) -> Self {
        let sampling = own.applied_to(inherited);
        let batch = writer.map(|writer| Batch::new(writer, sampling));
        Self { own, sampling, requests: AtomicU64::new(0), batch }
    }

    /// Counts a request, and says whether it is the one in `rate`.
    fn is_due(&self) -> bool {
        let Sampling { rate, count, .. } = self.sampling;
        let (number, rate) = (self.requests.fetch_add(1, Ordering::Relaxed) + 1, u64::from(rate));
        number.is_multiple_of(rate) && count.is_none_or(|n| number / rate <= n.into())
    }

    fn current(&self) -> Sampling {
        let requests = self.requests.load(Ordering::Relaxed);
        let taken = requests.checked_div(self.sampling.rate.into()).unwrap_or(0);
        let left = |count: u32| count.saturating_sub(taken.try_into().unwrap_or(u32::MAX));
        Sampling { count: self.sampling.count.map(left), ..self.sampling }
    }

    /// A count that a client has set runs on through changes to the other settings.
    fn still_set(&self) -> Change {
        self.own.with_count_left(self.current().count)
    }
}
