//! The statistics in Prometheus's text format, under Triton's names.

mod distributions;
mod exposition;
mod host;
mod labels;
mod process;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use distributions::Distributions;
use distributions::{FIRST_RESPONSE, Phase};
use exposition::{Exposition, Labels};
pub(crate) use host::Host;
pub(crate) use labels::check_tags;
pub use process::Denial;
pub(crate) use process::Denials;

use crate::backend::INCIDENT_LABELS;
use crate::statistics::{Spread, Tally, Totals};
use crate::{Model, Server};

/// The media type of [`render`]'s text.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Which series there are. The counts of requests are always there.
#[derive(Clone, Debug)]
pub struct Settings {
    pub counter_latencies: bool,
    pub summary_latencies: bool,
    pub histogram_latencies: bool,
    /// Of the summaries, each from 0 to 1.
    pub quantiles: Vec<f64>,
    /// Whether the machine's CPUs and memory are reported.
    pub cpu: bool,
    /// The least time between two readings of them.
    pub interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            counter_latencies: true,
            summary_latencies: false,
            histogram_latencies: false,
            quantiles: vec![0.5, 0.9, 0.95, 0.99, 0.999],
            cpu: true,
            interval: Duration::from_secs(2),
        }
    }
}

type Count = fn(&Totals) -> u64;

const COUNTS: [(&str, &str, Count); 3] = [
    ("nv_inference_request_success", "Requests answered", |totals| totals.success.count),
    ("nv_inference_count", "Batch items computed", |totals| totals.items),
    ("nv_inference_exec_count", "Runs of the model", |totals| totals.executions),
];

/// How one of the phases of a request is reported.
struct Latency {
    phase: Phase,
    counter: &'static str,
    summary: &'static str,
    help: &'static str,
    tally: fn(&Totals) -> Tally,
}

const LATENCIES: [Latency; 7] = [
    Latency {
        phase: Phase::Request,
        counter: "nv_inference_request_duration_us",
        summary: "nv_inference_request_summary_us",
        help: "Microseconds from a request's arrival to its answer",
        tally: |totals| totals.success,
    },
    Latency {
        phase: Phase::Queue,
        counter: "nv_inference_queue_duration_us",
        summary: "nv_inference_queue_summary_us",
        help: "Microseconds spent queued",
        tally: |totals| totals.queue,
    },
    Latency {
        phase: Phase::Input,
        counter: "nv_inference_compute_input_duration_us",
        summary: "nv_inference_compute_input_summary_us",
        help: "Microseconds spent preparing inputs",
        tally: |totals| totals.compute.input,
    },
    Latency {
        phase: Phase::Infer,
        counter: "nv_inference_compute_infer_duration_us",
        summary: "nv_inference_compute_infer_summary_us",
        help: "Microseconds spent running the model",
        tally: |totals| totals.compute.infer,
    },
    Latency {
        phase: Phase::Output,
        counter: "nv_inference_compute_output_duration_us",
        summary: "nv_inference_compute_output_summary_us",
        help: "Microseconds spent preparing outputs",
        tally: |totals| totals.compute.output,
    },
    Latency {
        phase: Phase::CacheHit,
        counter: "nv_cache_hit_duration_per_model",
        summary: "nv_cache_hit_summary_per_model",
        help: "Microseconds spent on the cache when it had the answer",
        tally: |totals| totals.cache_hit,
    },
    Latency {
        phase: Phase::CacheMiss,
        counter: "nv_cache_miss_duration_per_model",
        summary: "nv_cache_miss_summary_per_model",
        help: "Microseconds spent on the cache when it lacked the answer",
        tally: |totals| totals.cache_miss,
    },
];

/// One version of one model, read once so that its series agree with each other.
struct Subject {
    model: Arc<Model>,
    labels: Labels,
    totals: Totals,
}

/// Every series of the models that are being served, and of the machine.
pub fn render(server: &Server) -> String {
    let read = |model: Arc<Model>| Subject {
        labels: labels::of(&model, server.settings()),
        totals: model.statistics(),
        model,
    };
    let subjects: Vec<_> = server.models().into_iter().map(read).collect();
    let mut page = Exposition::default();
    write_counts(&mut page, &subjects);
    write_latencies(&mut page, &subjects, &server.settings().metrics);
    write_spreads(&mut page, &subjects);
    write_gauges(&mut page, &subjects);
    write_integrity(&mut page, &subjects);
    process::write(&mut page, server);
    server.context().host.write(&mut page);
    let mut text = page.into_text();
    server.context().custom_metrics.render(&mut text);
    text
}

fn write_counts(page: &mut Exposition, subjects: &[Subject]) {
    for (name, help, read) in COUNTS {
        let mut family = page.family(name, "counter", help);
        subjects.iter().for_each(|subject| family.add(&subject.labels, read(&subject.totals)));
    }
    let mut family =
        page.family("nv_inference_request_failure", "counter", "Valid requests that failed");
    for Subject { labels, totals: Totals { failures, .. }, .. } in subjects {
        family.add(&labels.with("reason", "REJECTED"), failures.rejected);
        family.add(&labels.with("reason", "CANCELED"), failures.cancelled);
        family.add(&labels.with("reason", "BACKEND"), failures.backend);
        family.add(&labels.with("reason", "OTHER"), failures.other);
    }
    let cached = || subjects.iter().filter(|subject| subject.model.is_cached());
    let mut family = page.family("nv_cache_num_hits_per_model", "counter", "Answers found cached");
    cached().for_each(|subject| family.add(&subject.labels, subject.totals.cache_hit.count));
    let mut family = page.family("nv_cache_num_misses_per_model", "counter", "Answers not cached");
    cached().for_each(|subject| family.add(&subject.labels, subject.totals.cache_miss.count));
}

fn write_latencies(page: &mut Exposition, subjects: &[Subject], settings: &Settings) {
    for Latency { phase, counter, summary, help, tally } in LATENCIES {
        let is_of_cache = matches!(phase, Phase::CacheHit | Phase::CacheMiss);
        let subjects =
            || subjects.iter().filter(|subject| !is_of_cache || subject.model.is_cached());
        if settings.counter_latencies {
            let mut family = page.family(counter, "counter", help);
            for Subject { labels, totals, .. } in subjects() {
                family.add(labels, tally(totals).time.as_micros());
            }
        }
        let mut family = page.family(summary, "summary", help);
        for Subject { model, labels, .. } in subjects() {
            model.distributions().write_summary(&mut family, labels, phase, &settings.quantiles);
        }
    }
    let help = "Milliseconds from a request's arrival to its first response";
    let mut family = page.family(FIRST_RESPONSE, "histogram", help);
    for Subject { model, labels, .. } in subjects {
        model.distributions().write_histogram(&mut family, labels);
    }
}

fn write_spreads(page: &mut Exposition, subjects: &[Subject]) {
    let mut histogram = |name, help, read: fn(&Totals) -> &Spread| {
        let mut family = page.family(name, "histogram", help);
        for Subject { labels, totals, .. } in subjects {
            let Spread { counts, sum } = read(totals);
            family.add_histogram(labels, &Spread::BOUNDS, counts, *sum);
        }
    };
    histogram("despina_request_seconds", "From arrival to answer", |totals| &totals.request_spread);
    histogram("despina_queue_seconds", "Spent queued", |totals| &totals.queue_spread);
}

fn write_gauges(page: &mut Exposition, subjects: &[Subject]) {
    let mut gauge = |name, help, read: fn(&Model) -> f64| {
        let mut family = page.family(name, "gauge", help);
        subjects.iter().for_each(|subject| family.add(&subject.labels, read(&subject.model)));
    };
    gauge("nv_inference_pending_request_count", "Requests in the queue", |model| {
        model.waiting() as f64
    });
    gauge("nv_model_load_duration_secs", "Seconds that the last load took", |model| {
        model.load_time().as_secs_f64()
    });
    gauge("despina_model_ready", "1 if it can answer", |model| model.check_health().is_ok().into());
    gauge("despina_model_fallback", "1 if ONNX Runtime serves the model", |model| {
        model.is_fallback().into()
    });
}

fn write_integrity(page: &mut Exposition, subjects: &[Subject]) {
    let mut family =
        page.family("despina_integrity_alarms", "counter", "Alarms of the integrity checks");
    for Subject { model, labels, .. } in subjects {
        for (values, count) in model.incidents() {
            let pairs = INCIDENT_LABELS.into_iter().zip(values);
            family.add(
                &pairs.fold(labels.clone(), |all, (name, value)| all.with(name, value)),
                count,
            );
        }
    }
    let (records, of) = (despina::core_records(), |core| Labels::default().with("core", core));
    let mut family = page.family("despina_core_strikes", "counter", "Wrong computations of a core");
    records.iter().for_each(|record| family.add(&of(record.core), record.strikes));
    let mut family = page.family("despina_core_retired", "gauge", "1 if runs keep off the core");
    records.iter().for_each(|record| family.add(&of(record.core), u8::from(record.is_retired)));
}
