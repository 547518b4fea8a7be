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

/// Where the time of an average run goes.
pub struct Breakdown {
    profile: Profile,
    runs: usize,
    /// In operations per second.
    peak: f64,
}

/// What one run spends in some steps, on average.
#[derive(Default)]
struct Cost {
    steps: usize,
    milliseconds: f64,
    flops: f64,
}

impl Cost {
    /// In operations per second. Only products count their operations.
    fn speed(&self) -> Option<f64> {
        (self.flops > 0.0 && self.milliseconds > 0.0).then(|| self.flops / self.milliseconds * 1e3)
    }
}

impl Breakdown {
    pub fn new(profile: Profile, runs: usize, peak: f64) -> Self {
        Self { profile, runs, peak }
    }

    pub fn peak_gflops(&self) -> f64 {
        self.peak / 1e9
    }

    pub fn as_json(&self) -> Value {
        let step = |step: &StepProfile| {
            let cost = self.cost([step]);
            json!({
                "operator": step.operator,
                "nodes": step.nodes,
                "shape": step.shape,
                "flops": step.total_flops / self.runs as u64,
                "ms": cost.milliseconds,
                "share_of_peak": cost.speed().map(|speed| speed / self.peak),
            })
        };
        self.profile.steps().iter().map(step).collect()
    }

    pub fn as_text(&self) -> String {
        format!("{}\n{}\n", self.by_step(), self.by_operator())
    }

    /// By runs and not by calls: a loop calls a step many times in a run, and a branch may skip it.
    fn cost<'a>(&self, steps: impl IntoIterator<Item = &'a StepProfile>) -> Cost {
        let runs = self.runs as f64;
        steps.into_iter().fold(Cost::default(), |sum, step| Cost {
            steps: sum.steps + 1,
            milliseconds: sum.milliseconds + milliseconds(step.total) / runs,
            flops: sum.flops + step.total_flops as f64 / runs,
        })
    }

    fn cells(&self, cost: &Cost, whole: &Cost) -> [String; 4] {
        let share = 100.0 * cost.milliseconds / whole.milliseconds.max(f64::MIN_POSITIVE);
        let [speed, of_peak] = cost.speed().map_or_else(Default::default, |speed| {
            [format!("{:.1}", speed / 1e9), format!("{:.0}%", 100.0 * speed / self.peak)]
        });
        [format!("{:.3}", cost.milliseconds), format!("{share:.1}%"), speed, of_peak]
    }

    fn by_step(&self) -> String {
        let whole = self.cost(self.profile.steps());
        let rows = self.profile.steps().iter().map(|step| {
            let [time, share, speed, of_peak] = self.cells(&self.cost([step]), &whole);
            let nodes = match &step.nodes[..] {
                [first, rest @ ..] if !rest.is_empty() => {
                    format!("{first} and {} more", rest.len())
                }
                nodes => nodes.concat(),
            };
            [time, share, speed, of_peak, step.operator.clone(), list(&step.shape), nodes]
        });
        let heading = ["ms", "share", "GFLOP/s", "of peak", "operator", "output", "nodes"];
        table(4, once(heading.map(String::from)).chain(rows))
    }

    fn by_operator(&self) -> String {
        let steps = self.profile.steps();
        let mut groups: BTreeMap<&str, Vec<&StepProfile>> = BTreeMap::new();
        for step in steps {
            groups.entry(&step.operator).or_default().push(step);
        }
        let mut costs: Vec<_> =
            groups.into_iter().map(|(name, steps)| (name, self.cost(steps))).collect();
        costs.sort_by(|(_, a), (_, b)| b.milliseconds.total_cmp(&a.milliseconds));
        let whole = self.cost(steps);
        let rows = costs.into_iter().chain([("all", self.cost(steps))]).map(|(name, cost)| {
            let [time, share, speed, of_peak] = self.cells(&cost, &whole);
            [time, share, speed, of_peak, cost.steps.to_string(), name.to_owned()]
        });
        let heading = ["ms", "share", "GFLOP/s", "of peak", "steps", "operator"];
        table(5, once(heading.map(String::from)).chain(rows))
    }
}
