//! What the server and a worker say to each other. The other half is in `worker/`.
//!
//! On one socket the server sends a [`Command`] and waits for the [`Report`]. On the other, the
//! side channel, the worker's threads send a [`Notice`] and the server an [`Event`] at any time.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::entries::{RequestEntry, ResponseEntry};
use crate::custom_metrics::{Change, Kind, Labels};

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Command<'a> {
    Load {
        file: &'a Path,
        folder: &'a Path,
    },
    Complete {
        config: &'a str,
    },
    Initialize {
        args: &'a BTreeMap<&'static str, String>,
        is_decoupled: bool,
    },
    /// Each job's number, trace context and request, and whether a failed batch may be split.
    Execute(Vec<(u64, Option<String>, RequestEntry)>, bool),
    Finalize {},
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Report {
    pub error: Option<String>,
    pub config: Option<String>,
    pub has_is_ready: bool,
    /// By job.
    pub responses: Vec<(u64, ResponseEntry)>,
    pub rescheduled: Vec<u64>,
    /// The jobs of a batch that is to be split.
    pub unanswered: Vec<u64>,
    /// How many notices were sent before this.
    pub after: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Notice {
    /// The job, its response, and whether that is the last.
    Respond(u64, Option<ResponseEntry>, bool),
    /// A rescheduled job gets no more responses under this number.
    Forget(u64),
    Infer(Call),
    Cancel(u64),
    Ask(u64, Question),
    Log(Level, String),
    /// The answer to [`Event::Probe`].
    Ready(bool),
    /// The family and the series. Metrics' numbers are text, since JSON has no infinity.
    Measure(u64, usize, Change, String),
    DropFamily(u64),
}

/// A request to another model.
#[derive(Deserialize)]
pub(super) struct Call {
    pub call: u64,
    pub model: String,
    pub version: Option<i64>,
    /// The job in whose trace it belongs.
    pub parent: Option<u64>,
    pub request: RequestEntry,
    pub is_stream: bool,
    /// Whether the instance takes no batch while the calling thread waits.
    pub holds_instance: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Question {
    IsCancelled(u64),
    /// Answered once the job's reader has room for more responses.
    Room(u64),
    /// The name, the configuration, and the names and sizes of the files that follow.
    Load(String, String, Vec<(String, usize)>),
    /// The name, and whether its dependents go too.
    Unload(String, bool),
    IsReady(String, Option<i64>),
    /// The worker's number for it, its name and its description.
    Family(u64, String, String, Kind),
    Series(u64, Labels, Option<Vec<String>>),
    Value(u64, usize),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Level {
    Info,
    Warning,
    Error,
    Verbose,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Event {
    /// The question's number, and then its answer or the refusal.
    Answer(u64, Value, Option<String>),
    /// The call, its response, and whether that is the last.
    Response(u64, ResponseEntry, bool),
    /// Asks for the result of the model's `is_ready`.
    Probe {},
}
