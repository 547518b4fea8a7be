//! What the models of one server share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::cache::Cache;
use crate::custom_metrics::CustomMetrics;
use crate::metrics::{Denials, Host};
use crate::scheduler::RateLimiter;
use crate::tracing::Tracing;
use crate::{Result, Settings, failure};

pub(crate) struct Context {
    pub settings: Settings,
    pub cache: Option<Arc<Cache>>,
    pub rate_limiter: Option<Arc<RateLimiter>>,
    pub tracing: Tracing,
    pub custom_metrics: CustomMetrics,
    pub host: Host,
    pub denials: Denials,
    /// Accepted and not yet answered in full, those of replaced models too.
    pub requests: Census,
    pub sequences: Census,
    is_stopping: AtomicBool,
}

impl Context {
    pub fn new(settings: Settings) -> Result<Self> {
        Ok(Self {
            cache: settings.cache_size.map(|bytes| Arc::new(Cache::new(bytes))),
            rate_limiter: settings.rate_limit.clone().map(|sizes| RateLimiter::new(sizes).into()),
            tracing: Tracing::new(&settings.tracing)?,
            custom_metrics: CustomMetrics::default(),
            host: Host::new(&settings.metrics),
            denials: Denials::default(),
            requests: Census::default(),
            sequences: Census::default(),
            is_stopping: AtomicBool::new(false),
            settings,
        })
    }

    pub fn begin_stopping(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::SeqCst)
    }

    pub fn check_running(&self) -> Result<()> {
        if self.is_stopping() {
            return Err(failure!(Unavailable, "the server is shutting down"));
        }
        Ok(())
    }
}

/// Counts things that are under way.
///
/// A request enters before it looks whether the server is stopping, and a stop counts after it has
/// said so. All four steps are sequentially consistent, so one of the two sees the other.
#[derive(Default)]
pub(crate) struct Census(Arc<AtomicUsize>);

/// Counted in a [`Census`] until it is dropped.
pub(crate) struct Member(Arc<AtomicUsize>);

impl Census {
    pub fn enter(&self) -> Member {
        self.0.fetch_add(1, Ordering::SeqCst);
        Member(Arc::clone(&self.0))
    }

    pub fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}
