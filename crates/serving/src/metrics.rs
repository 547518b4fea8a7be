//! The statistics in Prometheus's text format, under Triton's names.
//!
//! The text is written here because Prometheus's Rust client appends `_total` to counters.

use crate::{Model, Server};

/// The media type of [`render`]'s text.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

type Reading = fn(&Model) -> u64;

const COUNTERS: [(&str, &str, Reading); 8] = [
    ("request_success", "Requests answered", |m| m.statistics().succeeded.get()),
    ("count", "Batch items computed", |m| m.statistics().items.get()),
    ("exec_count", "Runs of the model", |m| m.statistics().executions.get()),
    ("request_duration_us", "Time from queueing to answer", |m| {
        m.statistics().request_time.microseconds()
    }),
    ("queue_duration_us", "Time spent queued", |m| m.statistics().queue_time.microseconds()),
    ("compute_input_duration_us", "Time spent preparing inputs", |m| {
        m.statistics().input_time.microseconds()
    }),
    ("compute_infer_duration_us", "Time spent running the model", |m| {
        m.statistics().infer_time.microseconds()
    }),
    ("compute_output_duration_us", "Time spent preparing outputs", |m| {
        m.statistics().output_time.microseconds()
    }),
];

const FAILURES: [(&str, Reading); 4] = [
    ("REJECTED", |m| m.statistics().rejected.get()),
    ("CANCELED", |m| m.statistics().cancelled.get()),
    ("BACKEND", |m| m.statistics().failed.get()),
    // No failure is without one of the reasons above, but dashboards ask for this series too.
    ("OTHER", |_| 0),
];

/// Every series of every model.
pub fn render(server: &Server) -> String {
    let mut text = String::new();
    let mut family = |name: &str, kind: &str, help: &str, series: &[(&str, Reading)]| {
        let name = format!("nv_inference_{name}");
        text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        for model in server.models() {
            for (reason, read) in series {
                text += &format!("{name}{{{}}} {}\n", labels(model, reason), read(model));
            }
        }
    };
    for (name, help, read) in COUNTERS {
        family(name, "counter", help, &[("", read)]);
    }
    family("request_failure", "counter", "Valid requests that got no answer", &FAILURES);
    let waiting: Reading = |model| model.waiting() as u64;
    family("pending_request_count", "gauge", "Requests in the queue", &[("", waiting)]);
    text
}

fn labels(model: &Model, reason: &str) -> String {
    let name = model.name().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let reason = if reason.is_empty() { String::new() } else { format!("reason=\"{reason}\",") };
    format!("model=\"{name}\",{reason}version=\"{}\"", model.version())
}
