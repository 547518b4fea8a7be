//! The flags that say which models are loaded, when, and how much may wait for them.

use std::time::Duration;

use anyhow::{Result, ensure};
use despina_serving::{Control, Limits, NAME, Settings, Source, memory};

use super::values::{Switch, milliseconds};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    None,
    Poll,
    Explicit,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Model control")]
pub struct ControlArgs {
    /// Whether the models are fixed, follow the repository's changes, or are loaded by calls
    /// [default: none]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    model_control_mode: Option<Mode>,

    /// How often the poll mode looks for changes; 0 is never
    #[arg(long, value_name = "SECONDS", default_value_t = 15)]
    repository_poll_secs: u32,

    /// A model that the explicit mode loads at the start, or * for all; may be repeated
    #[arg(long, value_name = "NAME")]
    load_model: Vec<String>,

    /// Whether a model that fails to load stops the start
    #[arg(switch = "exit-on-error", default_value = "true")]
    exit_on_error: bool,

    /// Whether the server is ready only while all its models are
    #[arg(switch = "strict-readiness", default_value = "true")]
    strict_readiness: bool,

    /// How often a load that fails is tried again
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    model_load_retry_count: u32,

    /// The server's name in its metadata
    #[arg(long, value_name = "NAME", default_value = NAME)]
    id: String,

    /// Refuse requests while this many wait for one model
    #[arg(long, value_name = "COUNT", help_heading = "Limits")]
    #[arg(default_value_t = Limits::default().queued_requests)]
    max_queued_requests: usize,

    /// Refuse requests while inputs of this size wait for one model
    #[arg(long, value_name = "SIZE", value_parser = despina::parse_size, help_heading = "Limits")]
    #[arg(default_value_t = Limits::default().queued_bytes)]
    max_queued_bytes: usize,

    /// Refuse a request that would wait longer than this for its model; 0 is never
    #[arg(long, value_name = "MS", default_value = "30000", help_heading = "Limits")]
    #[arg(value_parser = milliseconds)]
    max_queue_time_ms: Duration,

    /// The memory for all weights, runs and requests together [default: three quarters of the
    /// container's or the machine's, less the response cache]
    #[arg(long, value_name = "SIZE", value_parser = despina::parse_size, help_heading = "Limits")]
    memory_budget: Option<usize>,

    /// Refuse new sequences while one model has this many
    #[arg(long, value_name = "COUNT", help_heading = "Limits")]
    #[arg(default_value_t = Limits::default().sequences)]
    max_sequences: usize,

    // Before there was a flag for the mode, Triton had these two.
    #[arg(switch = "allow-model-control", hide = true)]
    allow_model_control: Option<bool>,

    #[arg(switch = "allow-poll-model-repository", hide = true)]
    allow_poll_model_repository: Option<bool>,
}

impl ControlArgs {
    pub fn apply(&self, settings: &mut Settings) -> Result<()> {
        let control = self.control();
        ensure!(
            self.load_model.is_empty() || control == Control::Explicit,
            "--load-model needs --model-control-mode=explicit"
        );
        ensure!(
            control == Control::None || matches!(settings.source, Source::Repositories(_)),
            "--model-control-mode needs --model-repository"
        );
        settings.control = control;
        settings.startup_models.clone_from(&self.load_model);
        settings.startup_models.sort();
        settings.startup_models.dedup();
        settings.exit_on_error = self.exit_on_error;
        settings.strict_readiness = self.strict_readiness;
        settings.load_retries = self.model_load_retry_count;
        settings.id.clone_from(&self.id);
        settings.limits = Limits {
            queued_requests: self.max_queued_requests,
            queued_bytes: self.max_queued_bytes,
            queue_time: Some(self.max_queue_time_ms).filter(|time| !time.is_zero()),
            sequences: self.max_sequences,
        };
        Ok(memory::set_budget(self.memory_budget, settings)?)
    }

    pub fn poll_interval(&self) -> Option<Duration> {
        let polls = self.control() == Control::Poll && self.repository_poll_secs > 0;
        polls.then(|| Duration::from_secs(self.repository_poll_secs.into()))
    }

    fn control(&self) -> Control {
        match self.model_control_mode {
            Some(Mode::Poll) => Control::Poll,
            Some(Mode::Explicit) => Control::Explicit,
            None if self.allow_model_control == Some(true) => Control::Explicit,
            None if self.allow_poll_model_repository == Some(true) => Control::Poll,
            Some(Mode::None) | None => Control::None,
        }
    }
}
