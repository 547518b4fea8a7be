//! Prometheus's text format. It is written here because Prometheus's Rust client appends `_total`
//! to the names of counters.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};

/// Sorted by name, as Triton's are: scripts match on whole lines.
#[derive(Clone, Default)]
pub(crate) struct Labels(BTreeMap<String, String>);

impl Labels {
    pub fn set(&mut self, name: &str, value: impl Display) {
        let value =
            value.to_string().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        self.0.insert(name.to_owned(), value);
    }

    pub fn with(&self, name: &str, value: impl Display) -> Self {
        let mut labels = self.clone();
        labels.set(name, value);
        labels
    }

    /// For the label of a quantile or a bucket, which follows the others.
    fn write(&self, text: &mut String, last: Option<(&str, &dyn Display)>) -> fmt::Result {
        let own = self.0.iter().map(|(name, value)| (&**name, value as &dyn Display));
        let mut separator = '{';
        for (name, value) in own.chain(last) {
            write!(text, "{separator}{name}=\"{value}\"")?;
            separator = ',';
        }
        if separator == ',' { text.write_char('}') } else { Ok(()) }
    }
}

#[derive(Default)]
pub(crate) struct Exposition(String);

impl Exposition {
    /// A family that gets no series is left out.
    pub fn family<'a>(&'a mut self, name: &'a str, kind: &str, help: &str) -> Family<'a> {
        let heading = format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        Family { text: &mut self.0, name, heading }
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

pub(crate) struct Family<'a> {
    text: &'a mut String,
    name: &'a str,
    /// Empty once it is written.
    heading: String,
}

impl Family<'_> {
    pub fn add(&mut self, labels: &Labels, value: impl Display) {
        self.add_part("", labels, None, value);
    }

    /// `counts` has one for each bound, and one for the rest.
    pub fn add_histogram(&mut self, labels: &Labels, bounds: &[f64], counts: &[u64], sum: f64) {
        let total: u64 = counts.iter().sum();
        self.add_part("_count", labels, None, total);
        self.add_part("_sum", labels, None, sum);
        let mut at_most = 0;
        for (bound, count) in bounds.iter().zip(counts) {
            at_most += count;
            self.add_part("_bucket", labels, Some(("le", bound)), at_most);
        }
        self.add_part("_bucket", labels, Some(("le", &"+Inf")), total);
    }

    /// One of the series that make up a summary or a histogram.
    pub fn add_part(
        &mut self,
        suffix: &str,
        labels: &Labels,
        bound: Option<(&str, &dyn Display)>,
        value: impl Display,
    ) {
        self.text.extend([&*std::mem::take(&mut self.heading), self.name, suffix]);
        // Writing to a string cannot fail.
        let _ = labels.write(self.text, bound).and_then(|()| writeln!(self.text, " {value}"));
    }
}
