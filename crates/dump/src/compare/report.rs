//! A comparison in words, as JSON and as CSV.

use serde_json::{Map, Value, json};

use super::{Comparison, Metrics, Row, State, Verdict};
use crate::file::{csv_rows, inert, number};

/// A comparison, with what its two sides were.
pub struct Report {
    pub subject: String,
    pub reference: String,
    /// How the inputs were got, if any model was run.
    pub inputs: Option<String>,
    pub comparison: Comparison,
}

/// With two digits, such as `3.1e-4`.
pub fn scientific(value: f64) -> String {
    if value == 0.0 { "0".into() } else { format!("{value:.1e}") }
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Agrees => "agrees",
            Self::Cancels => "near zero",
            Self::Differs => "differs",
            Self::Jumps => "jump",
        }
    }
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Agree => "agree",
            Self::Inputs(_) => "inputs",
            Self::Jump(_) => "jump",
            Self::Drift(_) => "drift",
            Self::Incomplete => "incomplete",
        }
    }

    pub fn row(self) -> Option<usize> {
        match self {
            Self::Agree | Self::Incomplete => None,
            Self::Inputs(row) | Self::Jump(row) | Self::Drift(row) => Some(row),
        }
    }
}

impl Row {
    fn title(&self) -> String {
        match &self.nodes[..] {
            _ if self.operator.is_empty() => format!("tensor {:?}", self.tensor),
            [first, .., last] => format!("nodes {first:?} to {last:?} ({})", self.operator),
            _ => format!("node {:?} ({})", self.name, self.operator),
        }
    }

    /// Each is NaN if the shapes differ.
    fn named_metrics(&self) -> [(&'static str, f64); 13] {
        let missing = |_| Metrics::default().named().map(|(name, _)| (name, f64::NAN));
        self.metrics.as_ref().map_or_else(missing, Metrics::named)
    }

    fn as_json(&self) -> Value {
        let metrics = self.named_metrics().map(|(name, value)| (name.to_owned(), value.into()));
        json!({
            "operator": self.operator,
            "name": self.name,
            "nodes": self.nodes,
            "other_nodes": self.other_nodes,
            "unmatched_nodes_before": self.unseen,
            "tensor": self.tensor,
            "type": self.dtype.name(),
            "shape": self.shape,
            "state": self.state.name(),
            "error": self.error,
            "input_error": self.inherited,
            "mismatch": self.mismatch(),
            "metrics": Map::from_iter(metrics),
        })
    }

    /// Why its error is infinite, if it is.
    pub fn mismatch(&self) -> Option<String> {
        match &self.metrics {
            Err(cause) => Some(cause.clone()),
            Ok(Metrics { unlike_specials: 0, .. }) => None,
            Ok(Metrics { unlike_specials: count, .. }) => {
                Some(format!("NaN or infinity is on one side alone, in {count} of its elements"))
            }
        }
    }
}

impl Comparison {
    /// The row with the greatest error that counts.
    pub fn worst(&self) -> usize {
        let error = |&index: &usize| {
            if self.rows[index].state == State::Cancels { 0.0 } else { self.rows[index].error }
        };
        (0..self.rows.len()).rev().max_by(|a, b| error(a).total_cmp(&error(b))).unwrap_or(0)
    }

    /// The verdict in a sentence, and then what else bears on it.
    pub fn findings(&self) -> Vec<String> {
        let (worst, last) = (&self.rows[self.worst()], &self.rows[self.rows.len() - 1]);
        let [greatest, at_end, tolerance] =
            [worst.error, last.error, self.tolerance].map(scientific);
        let mut lines = match self.verdict {
            Verdict::Agree | Verdict::Incomplete => {
                let (count, worst) = (self.rows.len(), worst.title());
                let all = match self.unmatched.len() {
                    0 => format!("All {count} tensors"),
                    left => format!("The {count} tensors that were matched, of {},", count + left),
                };
                let lines = [format!(
                    "{all} agree within {tolerance}. The greatest error is {greatest}, at {worst}."
                )];
                let doubt = (self.verdict == Verdict::Incomplete)
                    .then(|| "The results could not be compared.".into());
                return doubt.into_iter().chain(lines).chain(self.gaps.clone()).collect();
            }
            Verdict::Inputs(index) => {
                let Row { tensor, error, .. } = &self.rows[index];
                vec![format!(
                    "The inputs differ: {tensor:?} has an error of {}.",
                    scientific(*error)
                )]
            }
            Verdict::Drift(index) => vec![
                format!(
                    "The error drifts, and no operator makes it jump. It passes {tolerance} at {}.",
                    self.rows[index].title()
                ),
                format!("It is greatest at {}, with {greatest}.", worst.title()),
            ],
            Verdict::Jump(index) => self.explain_jump(index),
        };
        lines.extend(
            self.verdict
                .row()
                .and_then(|index| self.rows[index].mismatch())
                .map(|how| format!("There, {how}.")),
        );
        lines.push(format!("The last tensor, {:?}, has an error of {at_end}.", last.tensor));
        lines.extend(self.gaps.clone());
        lines
    }

    fn explain_jump(&self, index: usize) -> Vec<String> {
        let row = &self.rows[index];
        let (title, error) = (row.title(), scientific(row.error));
        let mut lines = vec![match row.inherited.map(scientific) {
            Some(before) => format!(
                "The error jumps at {title}: from {before} in its inputs to {error} in {:?}.",
                row.tensor
            ),
            None => {
                format!("The error jumps at {title}, to {error}. Nothing before it was compared.")
            }
        }];
        if !row.other_nodes.is_empty() {
            lines.push(format!("On the other side that tensor comes from {:?}.", row.other_nodes));
        }
        if !row.unseen.is_empty() {
            lines.push(format!(
                "The cause may also be in {:?}, whose outputs were not matched.",
                row.unseen
            ));
        }
        if !row.dtype.is_float() {
            lines.push("It gives whole numbers, which rounding in its inputs can change.".into());
        }
        if let Some(drift) = self.rows[..index].iter().find(|row| row.state == State::Differs) {
            lines.push(format!("Before that it drifts past the tolerance, at {}.", drift.title()));
        }
        match self.rows[index + 1..].iter().filter(|row| row.state == State::Jumps).count() {
            0 => {}
            count => lines.push(format!("Later jumps: {count}.")),
        }
        lines
    }
}

impl Report {
    /// A number that is not finite is `null`.
    pub fn as_json(&self) -> String {
        let Comparison { rows, unmatched, verdict, tolerance, jump, rounding, .. } =
            &self.comparison;
        let unmatched = unmatched.iter().map(|one| {
            let side = if one.is_subjects { "subject" } else { "reference" };
            json!({ "tensor": one.tensor, "side": side, "cause": one.cause })
        });
        let report = json!({
            "subject": self.subject,
            "reference": self.reference,
            "inputs": self.inputs,
            "tolerance": tolerance,
            "jump": jump,
            "rounding": rounding.name(),
            "verdict": verdict.name(),
            "first": verdict.row().map(|index| rows[index].as_json()),
            "findings": self.comparison.findings(),
            "tensors": Vec::from_iter(rows.iter().map(Row::as_json)),
            "unmatched": Vec::from_iter(unmatched),
        });
        format!("{report:#}\n")
    }

    /// A row for each tensor, with those that were not matched last.
    pub fn as_csv(&self) -> Vec<u8> {
        let names = [
            "Index",
            "Operator",
            "Node",
            "Tensor",
            "Type",
            "Shape",
            "State",
            "Error",
            "InputError",
        ];
        let heading = names.into_iter().chain(Metrics::default().named().map(|(name, _)| name));
        let heading = Vec::from_iter(heading.chain(["Remark"]).map(String::from));
        let matched = self.comparison.rows.iter().enumerate().map(|(index, row)| {
            let mut cells = vec![index.to_string()];
            cells.extend([&row.operator, &row.name, &row.tensor].map(|text| inert(text)));
            cells.extend([
                row.dtype.to_string(),
                format!("{:?}", row.shape),
                row.state.name().into(),
            ]);
            cells.extend([number(row.error), row.inherited.map(number).unwrap_or_default()]);
            cells.extend(row.named_metrics().map(|(_, value)| number(value)));
            cells.push(row.mismatch().unwrap_or_default());
            cells
        });
        let width = heading.len();
        let unmatched = self.comparison.unmatched.iter().map(|one| {
            let mut cells = vec![String::new(); width];
            (cells[3], cells[6]) = (inert(&one.tensor), "unmatched".into());
            cells[width - 1].clone_from(&one.cause);
            cells
        });
        csv_rows([heading].into_iter().chain(matched).chain(unmatched))
    }
}
