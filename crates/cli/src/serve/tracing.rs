//! The flags that say which requests are traced, and where to.

use std::ffi::OsString;

use anyhow::Result;
use despina_serving::tracing::{Level, Settings};

use super::values::{Assignment, number};

#[derive(clap::Args)]
#[command(next_help_heading = "Traces")]
pub struct TracingArgs {
    /// level=OFF, TIMESTAMPS or TENSORS; rate=1000; count=-1; triton,file=FILE;
    /// triton,log-frequency=0; may be repeated
    #[arg(long, value_name = "[triton,]KEY=VALUE")]
    trace_config: Vec<Assignment>,

    // Triton's older flags for the same.
    #[arg(long, hide = true)]
    trace_file: Option<OsString>,

    #[arg(long, hide = true)]
    trace_level: Vec<String>,

    #[arg(long, hide = true)]
    trace_rate: Option<u32>,

    #[arg(long, hide = true, allow_negative_numbers = true)]
    trace_count: Option<i64>,

    #[arg(long, hide = true)]
    trace_log_frequency: Option<u32>,
}

impl TracingArgs {
    pub fn settings(&self) -> Result<Settings> {
        const FLAG: &str = "trace-config";
        let Settings { mut sampling, .. } = Settings::default();
        sampling.rate = self.trace_rate.unwrap_or(sampling.rate);
        sampling.log_frequency = self.trace_log_frequency.unwrap_or(sampling.log_frequency);
        let (mut file, mut levels) = (self.trace_file.clone(), self.trace_level.clone());
        let (mut count, mut wants_open_telemetry) = (self.trace_count, false);
        for assignment in &self.trace_config {
            let is_ours = ["", "triton"].contains(&&*assignment.scope.to_lowercase());
            match &*assignment.key {
                "level" if is_ours => levels.push(assignment.value.clone()),
                "rate" if is_ours => sampling.rate = assignment.read(FLAG, number)?,
                "count" if is_ours => count = Some(assignment.read(FLAG, number)?),
                "file" if is_ours => file = Some(assignment.value.clone().into()),
                "log-frequency" if is_ours => {
                    sampling.log_frequency = assignment.read(FLAG, number)?;
                }
                "mode" if is_ours => {
                    wants_open_telemetry = assignment.read(FLAG, is_open_telemetry)?
                }
                _ => assignment.warn_unused(FLAG),
            }
        }
        sampling.level = Level::parse(&levels)?;
        // Any negative count is no limit.
        sampling.count = count.and_then(|count| count.try_into().ok());
        let file = file.filter(|file| !file.is_empty());
        if wants_open_telemetry {
            log::warn!("--{FLAG} mode=opentelemetry has no effect: traces can only go to a file");
        } else if sampling.level.is_on() && file.is_none() {
            log::warn!("nothing is traced without --{FLAG} triton,file=FILE");
        }
        if wants_open_telemetry || file.is_none() {
            sampling.level = Level::default();
        }
        Ok(Settings { sampling, file: file.map(Into::into) })
    }
}

fn is_open_telemetry(mode: &str) -> Result<bool> {
    match &*mode.trim().to_lowercase() {
        "triton" => Ok(false),
        "opentelemetry" => Ok(true),
        _ => anyhow::bail!("it must be triton or opentelemetry"),
    }
}
