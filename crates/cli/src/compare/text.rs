//! A comparison for the terminal.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::once;

use despina_dump::compare::{Comparison, Report, Row, State, scientific};

use crate::terminal::{facts, printable, table};

/// How many rows are shown on either side of the one that the verdict names.
const AROUND: usize = 2;
const MAX_JUMPS: usize = 4;
const MAX_EXAMPLES: usize = 3;

pub fn describe(report: &Report, everything: bool) -> String {
    let comparison = &report.comparison;
    let sides = [("subject", report.subject.clone()), ("reference", report.reference.clone())];
    let sides =
        facts(sides.into_iter().chain(report.inputs.clone().map(|inputs| ("inputs", inputs))));
    let named = comparison.verdict.row().unwrap_or(comparison.worst());
    let shown =
        if everything { (0..comparison.rows.len()).collect() } else { telling(comparison, named) };
    let findings =
        String::from_iter(comparison.findings().iter().map(|line| printable(line) + "\n"));
    let parts = [
        sides,
        rows(comparison, shown),
        details(&comparison.rows[named]),
        unmatched(comparison, everything),
        findings,
    ];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
}

fn telling(comparison: &Comparison, named: usize) -> BTreeSet<usize> {
    let last = comparison.rows.len() - 1;
    let jumps = (0..=last).filter(|&index| comparison.rows[index].state == State::Jumps);
    let around = named.saturating_sub(AROUND)..=last.min(named + AROUND);
    around.chain(jumps.take(MAX_JUMPS)).chain([comparison.worst(), last]).collect()
}

fn rows(comparison: &Comparison, shown: BTreeSet<usize>) -> String {
    let heading =
        ["#", "error", "cosine", "distance", "max abs", "mean abs", "state", "operator", "node"];
    let rows = shown.into_iter().map(|index| {
        let Row { error, metrics, state, operator, name, .. } = &comparison.rows[index];
        let [cosine, distance, most, mean] = metrics.as_ref().map_or_else(
            |_| Default::default(),
            |m| {
                let [distance, most, mean] =
                    [m.distance, m.max_absolute, m.mean_absolute].map(scientific);
                [format!("{:.6}", m.cosine), distance, most, mean]
            },
        );
        [
            index.to_string(),
            scientific(*error),
            cosine,
            distance,
            most,
            mean,
            state.name().into(),
            operator.clone(),
            name.clone(),
        ]
    });
    table(6, once(heading.map(String::from)).chain(rows))
}

/// The metrics for which the table has no room.
fn details(row: &Row) -> String {
    let Ok(m) = &row.metrics else { return String::new() };
    let [most, mean, sum] =
        [m.max_relative, m.mean_relative, m.accumulated_relative].map(scientific);
    facts([
        ("tensor", format!("{} {}{:?}", row.tensor, row.dtype, row.shape)),
        ("root mean square error", scientific(m.root_mean_square)),
        ("relative error", format!("max {most}, mean {mean}, accumulated {sum}")),
        ("KL divergence", scientific(m.divergence)),
        ("mean ± deviation", m.spreads().join(" against ")),
    ])
}

fn unmatched(comparison: &Comparison, everything: bool) -> String {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for one in &comparison.unmatched {
        by_cause.entry(&one.cause).or_default().push(&*one.tensor);
    }
    let lines = by_cause.into_iter().map(|(cause, names)| {
        let shown = if everything { names.len() } else { names.len().min(MAX_EXAMPLES) };
        let rest = if shown < names.len() {
            format!(" and {} more", names.len() - shown)
        } else {
            String::new()
        };
        printable(&format!("not matched, as {cause}: {}{rest}", names[..shown].join(", "))) + "\n"
    });
    lines.collect()
}
