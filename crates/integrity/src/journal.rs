//! What has happened to a model's runs, for the doors to report.

use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use despina_kernels::PerProcess;
use parking_lot::Mutex;

/// The most that wait to be taken. The oldest then go.
const MAX_INCIDENTS: usize = 256;

/// An alarm, and what came of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Incident {
    /// What was noticed first.
    pub symptom: Symptom,
    /// What the step that noticed it computes, such as `Conv+Relu`. It is empty outside any step.
    pub operator: String,
    /// The name of that step's last node, or of the weights that the scrubber found damaged.
    pub name: String,
    /// The core that computed wrongly, if that is known.
    pub core: Option<usize>,
    /// Whether that core has now been retired.
    pub has_retired_core: bool,
    /// What came of it.
    pub outcome: Outcome,
}

/// What raised an alarm. It displays as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Symptom {
    /// A product disagreed with its checksum.
    Checksum,
    /// A step gave two results.
    Repetition,
    /// A tensor changed between two steps.
    Activation,
    /// One of the caller's inputs changed during the run.
    Input,
    /// Weights disagreed with their CRC.
    Weights,
    /// An activation exploded, or was not finite.
    Range,
}

/// What came of an alarm. It displays as its name in lower case, with an underscore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Damaged weights, or their checksums, were restored from the model's source.
    Repaired,
    /// The run was repeated, and was sound.
    Recomputed,
    /// Two cores gave the same answer with the same alarm, so it stands.
    FalseAlarm,
    /// The run has failed.
    Failed,
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["checksum", "repetition", "activation", "input", "weights", "range"][*self as usize])
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["repaired", "recomputed", "false_alarm", "failed"][*self as usize])
    }
}

impl Incident {
    pub(crate) fn describe_alarm(&self) -> String {
        let what = match self.symptom {
            Symptom::Checksum => "a product disagreed with its checksum",
            Symptom::Repetition => "a step gave two results",
            Symptom::Activation => "a tensor changed in memory",
            Symptom::Input => "an input changed during the run",
            Symptom::Weights => "weights changed in memory",
            Symptom::Range => "an activation was out of range",
        };
        match (&*self.operator, &*self.name) {
            ("", "") => what.into(),
            ("", name) => format!("{what}: {name:?}"),
            (operator, name) => format!("{what} at node {name:?} ({})", operator.escape_debug()),
        }
    }
}

impl fmt::Display for Incident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match self.outcome {
            Outcome::Repaired => "the weights were restored",
            Outcome::Recomputed => "the answer was computed again",
            Outcome::FalseAlarm => "it was a false alarm",
            Outcome::Failed => "the run has failed",
        };
        write!(f, "{}; {outcome}", self.describe_alarm())?;
        match (self.core, self.has_retired_core) {
            (Some(core), true) => write!(f, "; core {core} was at fault, and is now retired"),
            (Some(core), false) => write!(f, "; core {core} was at fault"),
            (None, _) => Ok(()),
        }
    }
}

#[derive(Default)]
pub struct Journal {
    incidents: PerProcess<Mutex<VecDeque<Incident>>>,
    has_news: AtomicBool,
    is_failing: AtomicBool,
}

impl Journal {
    pub(crate) fn add(&self, incident: Incident) {
        let mut incidents = self.incidents.get(Mutex::default).lock();
        if incidents.len() == MAX_INCIDENTS {
            incidents.pop_front();
        }
        incidents.push_back(incident);
        self.has_news.store(true, Relaxed);
    }

    /// It takes no lock while there are none.
    pub fn take(&self) -> Vec<Incident> {
        if !self.has_news.load(Relaxed) {
            return Vec::new();
        }
        let mut incidents = self.incidents.get(Mutex::default).lock();
        self.has_news.store(false, Relaxed);
        incidents.drain(..).collect()
    }

    pub(crate) fn set_failing(&self, is_failing: bool) {
        if self.is_failing() != is_failing {
            self.is_failing.store(is_failing, Relaxed);
        }
    }

    /// Whether the last run could not recover.
    pub fn is_failing(&self) -> bool {
        self.is_failing.load(Relaxed)
    }
}
