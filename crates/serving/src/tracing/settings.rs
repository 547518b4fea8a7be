//! The trace settings, and the text in which flags and both protocols give them.

use std::path::PathBuf;
use std::sync::Arc;

use crate::trace::Exporter;
use crate::{Quoted, Result, failure, require};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub sampling: Sampling,
    /// Only whoever starts the server chooses it. Without it or an exporter, nothing is traced.
    pub file: Option<PathBuf>,
    pub exporter: Option<Arc<dyn Exporter>>,
}

impl Settings {
    /// By the protocols' names.
    pub fn entries(&self) -> [(&'static str, Vec<String>); 6] {
        let Sampling { level, rate, count, log_frequency } = self.sampling;
        let mode = if self.exporter.is_some() { "opentelemetry" } else { "triton" };
        [
            ("trace_level", level.names().map(String::from).collect()),
            ("trace_rate", vec![rate.to_string()]),
            ("trace_count", vec![count.map_or(-1, i64::from).to_string()]),
            ("log_frequency", vec![log_frequency.to_string()]),
            ("trace_file", vec![self.file.clone().unwrap_or_default().display().to_string()]),
            ("trace_mode", vec![mode.to_owned()]),
        ]
    }
}

/// What clients may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampling {
    pub level: Level,
    /// One request in this many is traced.
    pub rate: u32,
    /// How many more are.
    pub count: Option<u32>,
    /// How many traces go into each numbered file. With 0, all go into the one file.
    pub log_frequency: u32,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { level: Level::default(), rate: 1000, count: None, log_frequency: 0 }
    }
}

/// What a trace holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Level {
    pub timestamps: bool,
    pub tensors: bool,
}

impl Level {
    pub fn is_on(self) -> bool {
        self.timestamps || self.tensors
    }

    /// All that `names` ask for, unless one of them is OFF. Triton's older names count too.
    pub fn parse(names: &[String]) -> Result<Self> {
        let (mut level, mut is_off) = (Self::default(), false);
        for name in names {
            match &*name.trim().to_uppercase() {
                "OFF" | "FALSE" => is_off = true,
                "TIMESTAMPS" | "MIN" | "MAX" | "ON" | "TRUE" => level.timestamps = true,
                "TENSORS" => level.tensors = true,
                _ => {
                    let known = "a trace level is OFF, TIMESTAMPS or TENSORS";
                    return Err(failure!(InvalidArgument, "{known}, not {}", Quoted(name)));
                }
            }
        }
        Ok(if is_off { Self::default() } else { level })
    }

    fn names(self) -> impl Iterator<Item = &'static str> {
        [("OFF", !self.is_on()), ("TIMESTAMPS", self.timestamps), ("TENSORS", self.tensors)]
            .into_iter()
            .filter_map(|(name, holds)| holds.then_some(name))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Edit<T> {
    #[default]
    Keep,
    /// A model follows the server again, and the server its flags.
    Clear,
    Set(T),
}

impl<T> Edit<T> {
    fn parse(values: &[String], parse: impl FnOnce() -> Result<T>) -> Result<Self> {
        if values.is_empty() { Ok(Self::Clear) } else { parse().map(Self::Set) }
    }

    fn then(self, later: Self) -> Self {
        match later {
            Self::Keep => self,
            Self::Clear => Self::Keep,
            set @ Self::Set(_) => set,
        }
    }

    fn or(self, inherited: T) -> T {
        if let Self::Set(value) = self { value } else { inherited }
    }
}

/// A change to some of a [`Sampling`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Change {
    level: Edit<Level>,
    rate: Edit<u32>,
    count: Edit<Option<u32>>,
    log_frequency: Edit<u32>,
}

impl Change {
    /// Sets what the protocols call `name`, or with no values clears it. As in Triton, an unknown
    /// name is passed over.
    pub fn set(&mut self, name: &str, values: &[String]) -> Result<()> {
        match name {
            "trace_level" => self.level = Edit::parse(values, || only_level(values))?,
            "trace_rate" => self.rate = Edit::parse(values, || number(name, values))?,
            "log_frequency" => self.log_frequency = Edit::parse(values, || number(name, values))?,
            "trace_count" if values == ["-1"] => self.count = Edit::Set(None),
            "trace_count" => self.count = Edit::parse(values, || number(name, values).map(Some))?,
            "trace_file" => {
                return Err(failure!(
                    Unsupported,
                    "the trace file cannot be changed over the network; see --trace-config"
                ));
            }
            _ => {}
        }
        Ok(())
    }

    /// What is set once `later` has followed.
    pub(super) fn then(self, later: Self) -> Self {
        Self {
            level: self.level.then(later.level),
            rate: self.rate.then(later.rate),
            count: self.count.then(later.count),
            log_frequency: self.log_frequency.then(later.log_frequency),
        }
    }

    pub(super) fn applied_to(self, inherited: Sampling) -> Sampling {
        Sampling {
            level: self.level.or(inherited.level),
            rate: self.rate.or(inherited.rate),
            count: self.count.or(inherited.count),
            log_frequency: self.log_frequency.or(inherited.log_frequency),
        }
    }

    pub(super) fn with_count_left(self, left: Option<u32>) -> Self {
        if let Edit::Set(_) = self.count { Self { count: Edit::Set(left), ..self } } else { self }
    }
}

fn only_level(names: &[String]) -> Result<Level> {
    let level = Level::parse(names)?;
    require!(level.is_on() || names.len() == 1, "the trace level OFF must stand alone");
    Ok(level)
}

fn number(name: &str, values: &[String]) -> Result<u32> {
    let [text] = values else { return Err(failure!(InvalidArgument, "{name} takes one value")) };
    text.trim().parse().map_err(|_| {
        let least = if name == "trace_count" { -1 } else { 0 };
        let (most, text) = (u32::MAX, Quoted(text));
        failure!(InvalidArgument, "{name} is a whole number from {least} to {most}, not {text}")
    })
}
