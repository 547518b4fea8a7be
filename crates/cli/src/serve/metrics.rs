//! The flags that choose the series of the metrics.

use std::time::Duration;

use anyhow::{Result, ensure};
use despina_serving::metrics::Settings;

use super::values::{Assignment, Switch, boolean, milliseconds, number};

#[derive(clap::Args)]
#[command(next_help_heading = "Metrics")]
pub struct MetricsArgs {
    /// counter_latencies, summary_latencies or histogram_latencies=BOOL, or
    /// summary_quantiles=0.5:0.05,0.9:0.01; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    metrics_config: Vec<Assignment>,

    /// Whether to report the machine's CPUs and memory
    #[arg(switch = "allow-cpu-metrics", default_value = "true")]
    allow_cpu_metrics: bool,

    /// The least time between two readings of them
    #[arg(long, value_name = "MS", default_value = "2000", value_parser = milliseconds)]
    metrics_interval_ms: Duration,
}

impl MetricsArgs {
    pub fn settings(&self) -> Result<Settings> {
        const FLAG: &str = "metrics-config";
        let (cpu, interval) = (self.allow_cpu_metrics, self.metrics_interval_ms);
        let mut settings = Settings { cpu, interval, ..Settings::default() };
        for assignment in &self.metrics_config {
            let switch = || assignment.read(FLAG, boolean);
            match (&*assignment.scope, &*assignment.key) {
                ("", "counter_latencies") => settings.counter_latencies = switch()?,
                ("", "summary_latencies") => settings.summary_latencies = switch()?,
                ("", "histogram_latencies") => settings.histogram_latencies = switch()?,
                ("", "summary_quantiles") => {
                    settings.quantiles = assignment.read(FLAG, quantiles)?
                }
                _ => assignment.warn_unused(FLAG),
            }
        }
        Ok(settings)
    }
}

/// Triton follows each with the error that it may have. Ours is fixed.
fn quantiles(text: &str) -> Result<Vec<f64>> {
    let mut quantiles = Vec::new();
    // A manifest that runs no shell passes on the quotes of Triton's own example.
    for pair in text.trim_matches(['"', '\'']).split(',').filter(|pair| !pair.trim().is_empty()) {
        let quantile = number(pair.split_once(':').map_or(pair, |(quantile, _)| quantile))?;
        ensure!((0.0..=1.0).contains(&quantile), "a quantile lies between 0 and 1");
        if !quantiles.contains(&quantile) {
            quantiles.push(quantile);
        }
    }
    Ok(quantiles)
}
