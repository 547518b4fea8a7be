//! The tables of `despina bench --profile`.

use std::collections::BTreeMap;
use std::iter::once;
use std::time::Duration;

use despina::{Profile, StepProfile};
use serde_json::{Value, json};

use crate::terminal::{list, table};

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// What one run spends in some steps, on average.
#[derive(Default)]
struct Cost {
    steps: usize,
    milliseconds: f64,
    flops: u64,
}

impl Cost {
    fn of<'a>(steps: impl IntoIterator<Item = &'a StepProfile>) -> Self {
        steps.into_iter().fold(Self::default(), |sum, step| Self {
            steps: sum.steps + 1,
            milliseconds: sum.milliseconds
                + milliseconds(step.total) / f64::from(step.calls.max(1)),
            flops: sum.flops + step.flops,
        })
    }

    fn cells(&self, whole: &Self) -> [String; 3] {
        let speed = match self.flops {
            0 => String::new(),
            flops => format!("{:.1}", flops as f64 / self.milliseconds / 1e6),
        };
        let share = 100.0 * self.milliseconds / whole.milliseconds.max(f64::MIN_POSITIVE);
        [format!("{:.3}", self.milliseconds), format!("{share:.1}%"), speed]
    }
}

pub fn as_json(profile: &Profile) -> Value {
    let step = |step: &StepProfile| {
        json!({
            "operator": step.operator,
            "nodes": step.nodes,
            "shape": step.shape,
            "flops": step.flops,
            "ms": Cost::of([step]).milliseconds,
        })
    };
    profile.steps().iter().map(step).collect()
}

pub fn as_text(profile: &Profile) -> String {
    format!("{}\n{}\n", by_step(profile.steps()), by_operator(profile.steps()))
}

fn by_step(steps: &[StepProfile]) -> String {
    let whole = Cost::of(steps);
    let rows = steps.iter().map(|step| {
        let [time, share, speed] = Cost::of([step]).cells(&whole);
        let nodes = match &step.nodes[..] {
            [first, rest @ ..] if !rest.is_empty() => format!("{first} and {} more", rest.len()),
            nodes => nodes.concat(),
        };
        [time, share, speed, step.operator.clone(), list(&step.shape), nodes]
    });
    let heading = ["ms", "share", "GFLOP/s", "operator", "output", "nodes"].map(String::from);
    table(3, once(heading).chain(rows))
}

fn by_operator(steps: &[StepProfile]) -> String {
    let mut groups: BTreeMap<&str, Vec<&StepProfile>> = BTreeMap::new();
    for step in steps {
        groups.entry(&step.operator).or_default().push(step);
    }
    let mut costs: Vec<_> =
        groups.into_iter().map(|(name, steps)| (name, Cost::of(steps))).collect();
    costs.sort_by(|(_, a), (_, b)| b.milliseconds.total_cmp(&a.milliseconds));
    let whole = Cost::of(steps);
    let rows = costs.into_iter().chain([("all", Cost::of(steps))]).map(|(name, cost)| {
        let [time, share, speed] = cost.cells(&whole);
        [time, share, speed, cost.steps.to_string(), name.to_owned()]
    });
    let heading = ["ms", "share", "GFLOP/s", "steps", "operator"].map(String::from);
    table(4, once(heading).chain(rows))
}
