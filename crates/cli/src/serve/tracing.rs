//! The flags that say which requests are traced, and where to.

use std::ffi::OsString;
use std::num::NonZero;
use std::sync::Arc;

use anyhow::{Context, Result};
use despina_otel::Collector;
use despina_serving::tracing::{Level, Settings};

use super::values::{Assignment, milliseconds, number};

const FLAG: &str = "trace-config";

#[derive(clap::Args)]
#[command(next_help_heading = "Traces")]
pub struct TracingArgs {
    /// level=OFF, TIMESTAMPS or TENSORS; rate=1000; count=-1; triton,file=FILE;
    /// triton,log-frequency=0; mode=opentelemetry; opentelemetry,url=URL;
    /// opentelemetry,resource=KEY=VALUE; may be repeated
    #[arg(long, value_name = "[MODE,]KEY=VALUE")]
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
    /// `name` is the server's. The collector is to be finished once the server has stopped.
    pub fn settings(&self, name: &str) -> Result<(Settings, Option<Arc<Collector>>)> {
        let Settings { mut sampling, .. } = Settings::default();
        sampling.rate = self.trace_rate.unwrap_or(sampling.rate);
        sampling.log_frequency = self.trace_log_frequency.unwrap_or(sampling.log_frequency);
        let (mut file, mut levels) = (self.trace_file.clone(), self.trace_level.clone());
        let (mut count, mut wants_open_telemetry) = (self.trace_count, false);
        let is_for_collector =
            |given: &&Assignment| given.scope.eq_ignore_ascii_case("opentelemetry");
        let (for_collector, others): (Vec<_>, _) =
            self.trace_config.iter().partition(is_for_collector);
        for assignment in others {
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
            if file.is_some() {
                log::warn!("the trace file has no effect with --{FLAG} mode=opentelemetry");
            }
            if !sampling.level.is_on() {
                log::warn!("nothing is traced without --{FLAG} level=TIMESTAMPS");
            }
            let collector = Arc::new(connect(name, &for_collector)?);
            let settings = Settings { sampling, file: None, exporter: Some(collector.clone()) };
            return Ok((settings, Some(collector)));
        }
        for assignment in for_collector {
            log::warn!("--{FLAG} {assignment} has no effect without mode=opentelemetry");
        }
        if sampling.level.is_on() && file.is_none() {
            log::warn!("nothing is traced without --{FLAG} triton,file=FILE");
            sampling.level = Level::default();
        }
        Ok((Settings { sampling, file: file.map(Into::into), exporter: None }, None))
    }
}

fn connect(name: &str, assignments: &[&Assignment]) -> Result<Collector> {
    let mut settings = despina_otel::Settings { name: name.into(), ..<_>::default() };
    for assignment in assignments {
        let count = || assignment.read(FLAG, number::<NonZero<usize>>).map(NonZero::get);
        let pair = |text: &str| {
            let (key, value) = text.split_once('=').context("the form is resource=KEY=VALUE")?;
            Ok((key.to_owned(), value.to_owned()))
        };
        match &*assignment.key {
            "url" => settings.url = Some(assignment.value.clone()),
            "resource" => settings.resource.push(assignment.read(FLAG, pair)?),
            "bsp_max_queue_size" => settings.max_queue_size = Some(count()?),
            "bsp_max_export_batch_size" => settings.max_batch_size = Some(count()?),
            "bsp_schedule_delay" => settings.delay = Some(assignment.read(FLAG, milliseconds)?),
            _ => assignment.warn_unused(FLAG),
        }
    }
    Ok(Collector::connect(settings)?)
}

fn is_open_telemetry(mode: &str) -> Result<bool> {
    match &*mode.trim().to_lowercase() {
        "triton" => Ok(false),
        "opentelemetry" => Ok(true),
        _ => anyhow::bail!("it must be triton or opentelemetry"),
    }
}
