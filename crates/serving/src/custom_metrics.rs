//! The metrics that models define for themselves.
//!
//! All who name a family or a series share it, and it is reported for as long as one holds it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::{Arc, Once, Weak};

use parking_lot::Mutex;
use serde::Deserialize;

use crate::{Quoted, Result, require};

/// In one family.
const MAX_SERIES: usize = 100_000;

pub(crate) type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Counter,
    Gauge,
    Histogram,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Change {
    Increment,
    Set,
    Observe,
}

#[derive(Default)]
pub(crate) struct CustomMetrics {
    families: Mutex<BTreeMap<String, Weak<Family>>>,
}

pub(crate) struct Family {
    name: String,
    help: String,
    kind: Kind,
    series: Mutex<BTreeMap<Labels, Weak<Series>>>,
    clash_warning: Once,
}

pub(crate) struct Series {
    /// Of a histogram's buckets, rising, and ending with infinity.
    bounds: Vec<f64>,
    reading: Mutex<Reading>,
}

#[derive(Clone)]
struct Reading {
    /// For a histogram, the sum.
    value: f64,
    /// By bucket, not cumulative.
    counts: Vec<u64>,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Histogram => "histogram",
        }
    }
}

impl CustomMetrics {
    pub fn family(&self, name: &str, help: &str, kind: Kind) -> Result<Arc<Family>> {
        let quoted = Quoted(name);
        require!(is_name(name, "_:"), "{quoted} is not a name that Prometheus allows a metric");
        let mut families = self.families.lock();
        families.retain(|_, family| family.strong_count() > 0);
        if let Some(family) = families.get(name).and_then(Weak::upgrade) {
            require!(family.kind == kind, "{quoted} is already a {}", family.kind.name());
            return Ok(family);
        }
        let (name, help) = (name.to_owned(), help.to_owned());
        let (series, clash_warning) = (Mutex::default(), Once::new());
        let family = Arc::new(Family { name, help, kind, series, clash_warning });
        families.insert(family.name.clone(), Arc::downgrade(&family));
        Ok(family)
    }

    /// Appends every family to the server's own, in Prometheus's text format.
    pub fn render(&self, text: &mut String) {
        let families: Vec<_> = self.families.lock().values().filter_map(Weak::upgrade).collect();
        if families.is_empty() {
            return;
        }
        let headings = text.lines().filter_map(|line| line.strip_prefix("# TYPE "));
        let taken: BTreeSet<_> =
            headings.filter_map(|heading| Some(heading.split_once(' ')?.0.to_owned())).collect();
        for family in families {
            // A second family of one name would make Prometheus refuse the whole page.
            if taken.contains(&family.name) {
                let name = Quoted(&family.name);
                family.clash_warning.call_once(|| {
                    log::warn!("a model's metric {name} is left out, as the server has that name");
                });
            } else {
                family.render(text);
            }
        }
    }
}

impl Family {
    /// A series that exists keeps its buckets.
    pub fn series(&self, labels: &Labels, bounds: Option<Vec<f64>>) -> Result<Arc<Series>> {
        let is_histogram = self.kind == Kind::Histogram;
        for label in labels.keys() {
            let is_reserved = label.starts_with("__") || is_histogram && label == "le";
            require!(
                is_name(label, "_") && !is_reserved,
                "{} is not a name that Prometheus allows a label",
                Quoted(label)
            );
        }
        require!(bounds.is_some() == is_histogram, "a histogram has buckets, and no other kind");
        let mut bounds = bounds.unwrap_or_default();
        if is_histogram && bounds.last() != Some(&f64::INFINITY) {
            bounds.push(f64::INFINITY);
        }
        require!(bounds.is_sorted_by(|a, b| a < b), "the buckets must be in rising order");

        let mut all = self.series.lock();
        if let Some(series) = all.get(labels).and_then(Weak::upgrade) {
            return Ok(series);
        }
        if all.len() >= MAX_SERIES {
            all.retain(|_, series| series.strong_count() > 0);
        }
        let name = Quoted(&self.name);
        require!(all.len() < MAX_SERIES, "{name} has {MAX_SERIES} series, which is the limit");
        let reading = Mutex::new(Reading { value: 0.0, counts: vec![0; bounds.len()] });
        let series = Arc::new(Series { bounds, reading });
        all.insert(labels.clone(), Arc::downgrade(&series));
        Ok(series)
    }

    fn render(&self, text: &mut String) {
        let (name, help) = (&self.name, escape(&self.help));
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {}", self.kind.name());
        for (labels, series) in &*self.series.lock() {
            let Some(series) = series.upgrade() else { continue };
            let mut sample = |suffix: &str, bound: Option<f64>, value: f64| {
                let pair = |(key, value): (&String, &String)| {
                    format!("{key}=\"{}\"", escape(value).replace('"', "\\\""))
                };
                let bound = bound.map(|bound| format!("le=\"{}\"", number(bound)));
                let pairs = Vec::from_iter(labels.iter().map(pair).chain(bound)).join(",");
                let pairs = if pairs.is_empty() { pairs } else { format!("{{{pairs}}}") };
                let _ = writeln!(text, "{name}{suffix}{pairs} {}", number(value));
            };
            let Reading { value, counts } = series.reading.lock().clone();
            if self.kind != Kind::Histogram {
                sample("", None, value);
                continue;
            }
            sample("_count", None, counts.iter().sum::<u64>() as f64);
            sample("_sum", None, value);
            let mut total = 0;
            for (&bound, count) in series.bounds.iter().zip(counts) {
                total += count;
                sample("_bucket", Some(bound), total as f64);
            }
        }
    }
}

impl Series {
    pub fn change(&self, how: Change, value: f64) {
        let mut reading = self.reading.lock();
        reading.value = match how {
            Change::Set => value,
            Change::Increment | Change::Observe => reading.value + value,
        };
        let bucket = self.bounds.partition_point(|&bound| bound < value);
        if let Some(count) = reading.counts.get_mut(bucket) {
            *count += 1;
        }
    }

    pub fn value(&self) -> f64 {
        self.reading.lock().value
    }
}

fn is_name(text: &str, punctuation: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('\n', r"\n")
}

fn number(value: f64) -> String {
    match value {
        f64::INFINITY => "+Inf".into(),
        f64::NEG_INFINITY => "-Inf".into(),
        _ => value.to_string(),
    }
}
