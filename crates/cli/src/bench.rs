//! `despina bench`.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use despina::{DatumView, Model, Profile, RunOptions, Session, Tensor, Timeline};
use serde_json::{Value, json};

use crate::inputs::{InputArgs, views};
use crate::inspect::describe_engine;
use crate::made_up::plain_input;
use crate::options::{SessionArgs, warn_of_incidents};
use crate::profile::{Breakdown, milliseconds};
use crate::progress::Progress;
use crate::terminal::{facts, note, size, tensor_type};

/// Time a model, and with --profile each of its steps
///
/// An input without a file is made up: random floats from 0 to 1, integers that are all 1, or empty
/// strings. Its axes that are still open get the size 1.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  despina bench resnet50.onnx --threads 2 --profile
  despina bench bert.onnx --axis batch=8 --axis sequence=128 --runs 20 --json")]
pub struct Args {
    /// Also show each step's and operator's time, and its share of the machine's peak speed
    #[arg(long)]
    profile: bool,

    /// Write when each step of each timed run ran, as a trace that ui.perfetto.dev opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// Keep running for this long
    #[arg(long, default_value = "3", value_parser = parse_seconds, conflicts_with = "runs")]
    seconds: Duration,

    /// Run this many times, however long it takes
    #[arg(long, value_name = "COUNT")]
    runs: Option<NonZeroU32>,

    /// Runs to make before the timed ones
    #[arg(long, value_name = "COUNT", default_value_t = 3)]
    warmup: u32,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    inputs: InputArgs,

    #[command(flatten)]
    session: SessionArgs,
}

pub fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.context("expected a number of seconds, such as 10 or 0.5")
}

pub fn execute(args: &Args) -> Result<String> {
    let start = Instant::now();
    let session = args.session.load()?;
    let load = start.elapsed();
    let model = session.model();
    let tensors = args.inputs.read(model.inputs(), |input| plain_input(model, input))?;
    let inputs = views(&tensors);

    let mut profile = args.profile.then(Profile::new);
    let timeline = args.trace.as_ref().map(|_| Timeline::new());
    let times = measure(args, &session, &inputs, profile.as_mut(), timeline.as_ref())?;
    warn_of_incidents(&session);
    if let Some((path, timeline)) = args.trace.as_ref().zip(timeline) {
        timeline.write(path)?;
        if timeline.dropped_runs() > 0 {
            note(&format!("note: the trace has only the first {} steps", Timeline::MAX_STEPS));
        }
    }
    let profile = profile.map(|steps| Breakdown::new(steps, times.len(), model.measure_peak()));
    let shapes = Vec::from_iter(tensors.iter().map(|(_, tensor)| tensor.shape()));
    let plan = model.obstacle_to_planning().is_none().then(|| model.plan(&shapes)).transpose()?;
    let work_size = plan.map(|plan| plan.work_size());
    let report = Report { model, inputs: &tensors, work_size, load, times, profile };
    Ok(if args.json { format!("{:#}\n", report.as_json()) } else { report.as_text() })
}

/// The time of each run, shortest first. There is at least one.
fn measure(
    args: &Args,
    session: &Session,
    inputs: &[(&str, DatumView<'_>)],
    mut profile: Option<&mut Profile>,
    timeline: Option<&Timeline>,
) -> Result<Vec<Duration>> {
    let progress = Progress::share("Timing");
    let report = progress.reporter();
    for _ in 0..args.warmup {
        report(0, 1);
        session.run_data(inputs, RunOptions::new())?;
    }
    let (mut times, first_start) = (Vec::new(), Instant::now());
    loop {
        let (mut options, mut timed) = (RunOptions::new(), timeline.map(Timeline::run));
        // The profile's clock stops first, and so leaves out the other's work.
        let mut observers = (profile.as_deref_mut(), timed.as_mut());
        if args.profile || args.trace.is_some() {
            options = options.observer(&mut observers);
        }
        let start = Instant::now();
        session.run_data(inputs, options)?;
        times.push(start.elapsed());
        drop(timed);
        let (done, total) = match args.runs {
            Some(runs) => (times.len() as u64, runs.get().into()),
            None => (first_start.elapsed().as_millis() as u64, args.seconds.as_millis() as u64),
        };
        if done >= total {
            times.sort_unstable();
            return Ok(times);
        }
        report(done, total);
    }
}

struct Report<'a> {
    model: &'a Model,
    inputs: &'a [(&'a str, Tensor)],
    /// None for a model that cannot be planned.
    work_size: Option<usize>,
    load: Duration,
    times: Vec<Duration>,
    profile: Option<Breakdown>,
}

impl Report<'_> {
    /// Percentiles by nearest rank, in milliseconds.
    fn latency(&self) -> [(&'static str, f64); 5] {
        [("min", 0), ("median", 50), ("p90", 90), ("p99", 99), ("max", 100)].map(
            |(name, percent)| {
                let rank = (self.times.len() * percent).div_ceil(100).max(1);
                (name, milliseconds(self.times[rank - 1]))
            },
        )
    }

    fn runs_per_second(&self) -> f64 {
        self.times.len() as f64 / self.times.iter().sum::<Duration>().as_secs_f64()
    }

    fn as_json(&self) -> Value {
        let shapes: Value =
            self.inputs.iter().map(|(name, input)| (*name, input.shape())).collect();
        let mut report = json!({
            "version": despina::VERSION,
            "isa": self.model.isa(),
            "threads": self.model.threads(),
            "precision": self.model.precision().to_string(),
            "input_shapes": shapes,
            "weight_size": self.model.weight_size(),
            "work_size": self.work_size,
            "load_ms": milliseconds(self.load),
            "runs": self.times.len(),
            "runs_per_second": self.runs_per_second(),
            "latency_ms": Value::from_iter(self.latency()),
        });
        if let Some(profile) = &self.profile {
            report["peak_gflops"] = profile.peak_gflops().into();
            report["steps"] = profile.as_json();
        }
        report
    }

    fn as_text(&self) -> String {
        let inputs = self.inputs.iter().map(|(name, input)| {
            ("input", format!("{name} {}", tensor_type(input.dtype(), input.shape())))
        });
        let latency = self.latency().map(|(name, time)| format!("{name} {time:.3}"));
        let engine = ("engine", describe_engine(self.model));
        let peak =
            |profile: &Breakdown| ("f32 peak", format!("{:.1} GFLOP/s", profile.peak_gflops()));
        let summary = facts(inputs.chain([engine]).chain(self.profile.as_ref().map(peak)).chain([
            ("weight size", size(self.model.weight_size())),
            ("work size", self.work_size.map_or("depends on the run".into(), size)),
            ("load", format!("{:.1} ms", milliseconds(self.load))),
            ("runs", format!("{} ({:.1} per second)", self.times.len(), self.runs_per_second())),
            ("latency, ms", latency.join(", ")),
        ]));
        // The summary comes last, where it stays in view after a long profile.
        self.profile.as_ref().map(Breakdown::as_text).unwrap_or_default() + &summary
    }
}
