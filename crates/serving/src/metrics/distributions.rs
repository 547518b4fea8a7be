//! How a model's latencies are spread: the summaries and the histogram.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sketches_ddsketch::{Config, DDSketch};

use super::Settings;
use super::exposition::{Family, Labels};
use crate::config::ModelConfig;
use crate::config::model_metrics::metric_control::MetricOptions;
use crate::statistics::CacheUse;
use crate::trace::Record;
use crate::{Quoted, Result, require};

pub(super) const FIRST_RESPONSE: &str = "nv_inference_first_response_histogram_ms";
const DEFAULT_BOUNDS: [f64; 4] = [100.0, 500.0, 2000.0, 5000.0];
/// Quantiles are of the last minute, which is forgotten a slice at a time.
const WINDOW: Duration = Duration::from_secs(60);
const SLICE: Duration = Duration::from_secs(12);

#[derive(Clone, Copy)]
pub(super) enum Phase {
    Request,
    Queue,
    Input,
    Infer,
    Output,
    CacheHit,
    CacheMiss,
}

const PHASES: usize = Phase::CacheMiss as usize + 1;

/// Each part exists only if the settings ask for it, so that by default a request pays nothing.
#[derive(Clone, Default)]
pub(crate) struct Distributions {
    summaries: Option<Arc<Mutex<[Summary; PHASES]>>>,
    first_response: Option<Arc<Histogram>>,
}

impl Distributions {
    /// They go on from those of the model's `previous` load, as far as the buckets allow.
    pub fn new(
        settings: &Settings,
        config: &ModelConfig,
        previous: &Self,
        ignored: &mut BTreeSet<String>,
    ) -> Result<Self> {
        let mut bounds = &DEFAULT_BOUNDS[..];
        for control in config.model_metrics.iter().flat_map(|metrics| &metrics.metric_control) {
            let family = control.metric_identifier.as_ref().map_or("", |id| &id.family);
            match &control.metric_options {
                Some(MetricOptions::HistogramOptions(options)) if family == FIRST_RESPONSE => {
                    bounds = check_bounds(&options.buckets)?;
                    if !settings.histogram_latencies {
                        let needs = "--metrics-config histogram_latencies=true";
                        ignored.insert(format!("model_metrics (it needs {needs})"));
                    }
                }
                _ => drop(ignored.insert(format!("model_metrics for {}", Quoted(family)))),
            }
        }
        let histogram = || {
            let same = previous.first_response.clone().filter(|old| old.bounds == bounds);
            same.unwrap_or_else(|| Arc::new(Histogram::new(bounds)))
        };
        let summaries = || previous.summaries.clone().unwrap_or_default();
        Ok(Self {
            summaries: settings.summary_latencies.then(summaries),
            first_response: settings.histogram_latencies.then(histogram),
        })
    }

    pub fn record_first_response(&self, arrival: Instant) {
        if let Some(histogram) = &self.first_response {
            histogram.add(arrival.elapsed().as_secs_f64() * 1000.0);
        }
    }

    pub fn record_success(&self, record: &Record<'_>, cache: CacheUse) {
        let Some(summaries) = &self.summaries else { return };
        let mut summaries = summaries.lock();
        let mut add = |phase: Phase, time| summaries[phase as usize].add(time, record.end);
        add(Phase::Request, record.end - record.start);
        add(Phase::Queue, record.time_queued());
        match cache {
            CacheUse::Hit(time) => return add(Phase::CacheHit, time),
            CacheUse::Miss(time) => add(Phase::CacheMiss, time),
            CacheUse::None => {}
        }
        let compute = record.compute_or_whole();
        add(Phase::Input, compute.input_end - compute.start);
        add(Phase::Infer, compute.output_start - compute.input_end);
        add(Phase::Output, compute.end - compute.output_start);
    }

    pub(super) fn write_summary(
        &self,
        family: &mut Family,
        labels: &Labels,
        phase: Phase,
        quantiles: &[f64],
    ) {
        let Some(summaries) = &self.summaries else { return };
        let summary = summaries.lock()[phase as usize].clone();
        family.add_part("_count", labels, None, summary.count);
        family.add_part("_sum", labels, None, summary.sum.as_micros());
        let recent = summary.recent(Instant::now());
        for quantile in quantiles {
            let value = recent.quantile(*quantile).ok().flatten().map_or(f64::NAN, f64::round);
            family.add_part("", labels, Some(("quantile", quantile)), value);
        }
    }

    pub(super) fn write_histogram(&self, family: &mut Family, labels: &Labels) {
        let Some(histogram) = &self.first_response else { return };
        let (counts, sum) = histogram.seen.lock().clone();
        family.add_histogram(labels, &histogram.bounds, &counts, sum);
    }
}

/// The bounds without the last bucket's, which is always infinite.
fn check_bounds(bounds: &[f64]) -> Result<&[f64]> {
    let finite = bounds.strip_suffix(&[f64::INFINITY]).unwrap_or(bounds);
    require!(
        !bounds.is_empty()
            && finite.iter().all(|bound| bound.is_finite())
            && finite.is_sorted_by(|lower, higher| lower < higher),
        "the buckets in model_metrics must be one or more numbers, each above the one before"
    );
    Ok(finite)
}

#[derive(Clone, Default)]
struct Summary {
    count: u64,
    sum: Duration,
    /// Microseconds, by the start of their slice. The oldest is first.
    slices: VecDeque<(Instant, DDSketch)>,
}

impl Summary {
    fn add(&mut self, time: Duration, now: Instant) {
        self.count += 1;
        self.sum += time;
        if self.slices.back().is_none_or(|(start, _)| now - *start >= SLICE) {
            self.slices.retain(|(start, _)| now - *start < WINDOW);
            self.slices.push_back((now, new_sketch()));
        }
        if let Some((_, sketch)) = self.slices.back_mut() {
            sketch.add(time.as_micros() as f64);
        }
    }

    fn recent(&self, now: Instant) -> DDSketch {
        let mut all = new_sketch();
        for (_, sketch) in self.slices.iter().filter(|(start, _)| now - *start < WINDOW) {
            // This fails only for sketches of different accuracy.
            drop(all.merge(sketch));
        }
        all
    }
}

/// Its quantiles are within 1% of the true values, and its size is bounded.
fn new_sketch() -> DDSketch {
    DDSketch::new(Config::defaults())
}

struct Histogram {
    bounds: Vec<f64>,
    /// A count for each bound and one for the rest, and the sum of all.
    seen: Mutex<(Vec<u64>, f64)>,
}

impl Histogram {
    fn new(bounds: &[f64]) -> Self {
        Self { bounds: bounds.to_vec(), seen: Mutex::new((vec![0; bounds.len() + 1], 0.0)) }
    }

    fn add(&self, value: f64) {
        let (counts, sum) = &mut *self.seen.lock();
        counts[self.bounds.partition_point(|&bound| bound < value)] += 1;
        *sum += value;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_forget_what_is_older_than_a_minute_and_counts_do_not() {
        let (mut summary, start) = (Summary::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let slowest = |summary: &Summary, now| summary.recent(now).quantile(1.0).unwrap();
        summary.add(Duration::from_micros(9000), at(0));
        summary.add(Duration::from_micros(10), at(30));
        assert_eq!(slowest(&summary, at(59)), Some(9000.0));
        assert_eq!(slowest(&summary, at(61)), Some(10.0));
        assert_eq!(slowest(&summary, at(91)), None);
        (100..1000).for_each(|second| summary.add(Duration::ZERO, at(second)));
        assert_eq!((summary.count, summary.slices.len()), (902, 5));
    }
}
