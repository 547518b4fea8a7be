//! The statistics in Prometheus's text format, under Triton's names.
//!
//! The text is written here because Prometheus's Rust client appends `_total` to counters.

use crate::statistics::{Tally, Totals};
use crate::{Model, Server};

/// The media type of [`render`]'s text.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Clone, Debug, Default)]
pub struct Settings {}

type Reading = fn(&Model, &Totals) -> u64;

const COUNTERS: [(&str, &str, Reading); 8] = [
    ("request_success", "Requests answered", |_, t| t.success.count),
    ("count", "Batch items computed", |_, t| t.items),
    ("exec_count", "Runs of the model", |_, t| t.executions),
    ("request_duration_us", "Time from queueing to answer", |_, t| micros(t.success)),
    ("queue_duration_us", "Time spent queued", |_, t| micros(t.queue)),
    ("compute_input_duration_us", "Time spent preparing inputs", |_, t| micros(t.compute.input)),
    ("compute_infer_duration_us", "Time spent running the model", |_, t| micros(t.compute.infer)),
    ("compute_output_duration_us", "Time spent preparing outputs", |_, t| micros(t.compute.output)),
];

const FAILURES: [(&str, Reading); 4] = [
    ("REJECTED", |_, t| t.failures.rejected),
    ("CANCELED", |_, t| t.failures.cancelled),
    ("BACKEND", |_, t| t.failures.backend),
    ("OTHER", |_, t| t.failures.other),
];

fn micros(tally: Tally) -> u64 {
    tally.time.as_micros() as u64
}

/// Every series of every model.
pub fn render(server: &Server) -> String {
    let models: Vec<_> = server.models().into_iter().map(|m| (m.statistics(), m)).collect();
    let mut text = String::new();
    let mut family = |name: &str, kind: &str, help: &str, series: &[(&str, Reading)]| {
        let name = format!("nv_inference_{name}");
        text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        for (totals, model) in &models {
            for (reason, read) in series {
                text += &format!("{name}{{{}}} {}\n", labels(model, reason), read(model, totals));
            }
        }
    };
    for (name, help, read) in COUNTERS {
        family(name, "counter", help, &[("", read)]);
    }
    family("request_failure", "counter", "Valid requests that got no answer", &FAILURES);
    let waiting: Reading = |model, _| model.waiting() as u64;
    family("pending_request_count", "gauge", "Requests in the queue", &[("", waiting)]);
    server.context().custom_metrics.render(&mut text);
    text
}

fn labels(model: &Model, reason: &str) -> String {
    let name = model.name().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let reason = if reason.is_empty() { String::new() } else { format!("reason=\"{reason}\",") };
    format!("model=\"{name}\",{reason}version=\"{}\"", model.version())
}
