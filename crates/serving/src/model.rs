//! One version of one model, loaded and ready for requests.

use std::path::Path;
use std::sync::Arc;

use crate::config::{self, ModelConfig};
use crate::executor::Executor;
use crate::scheduler::Scheduler;
use crate::statistics::Statistics;
use crate::{NamedTensor, Quoted, Request, Response, Result, Signature, Ticket, example};

/// One version of one model.
pub struct Model {
    version: u64,
    config: ModelConfig,
    executor: Arc<Executor>,
    scheduler: Scheduler,
}

impl Model {
    /// Completes `config` from `file`, and checks it before any weight is read.
    pub(crate) fn load(
        mut config: ModelConfig,
        version: u64,
        file: &Path,
        default_max_batch_size: i32,
        options: &despina::Options,
    ) -> Result<Self> {
        let compiled = despina::Model::open(file, options)?;
        let signature = config::complete_tensors(&mut config, &compiled, default_max_batch_size)?;
        let instances = config::complete_instances(&mut config)?;
        let executor = Arc::new(Executor { session: compiled.load()?, signature });
        let label = format!("model {} version {version}", Quoted(&config.name));
        log::info!("loaded {label} from {file:?}");
        let scheduler = Scheduler::start(label, Arc::clone(&executor), instances)?;
        Ok(Self { version, config, executor, scheduler })
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// The configuration, with every gap filled.
    pub fn config(&self) -> &ModelConfig {
        &self.config
    }

    pub fn signature(&self) -> &Signature {
        &self.executor.signature
    }

    /// Checks `request` and queues it, without waiting.
    ///
    /// Unless this fails, `reply` is called exactly once, on one of the model's threads.
    pub fn infer(
        &self,
        request: Request,
        reply: impl FnOnce(Result<Response>) + Send + 'static,
    ) -> Result<Ticket> {
        self.scheduler.submit(self.signature().check(request)?, Box::new(reply))
    }

    /// Inputs of at most `max_bytes` in all on which the model has just run. Not counted in the
    /// statistics. Each holds zeros, or ones if it is small and JSON can carry it.
    pub fn example_inputs(&self, max_bytes: usize) -> Option<Vec<NamedTensor>> {
        example::find(&self.executor, max_bytes)
    }

    pub(crate) fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    pub(crate) fn statistics(&self) -> &Statistics {
        self.scheduler.statistics()
    }

    pub(crate) fn waiting(&self) -> usize {
        self.scheduler.waiting()
    }
}
