//! The time that each step takes.

use std::time::{Duration, Instant};

use despina_runtime::{Observer, Step};
use despina_tensor::Result;

/// An observer that times every step, over any number of runs of one model on one set of shapes.
#[derive(Debug, Default)]
pub struct Profile {
    steps: Vec<StepProfile>,
    started: Option<Instant>,
}

/// The record of one step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepProfile {
    index: usize,
    /// What it computes, such as `Conv+Add+Relu`.
    pub operator: String,
    /// The names of the model's nodes that it stands for.
    pub nodes: Vec<String>,
    /// The shape of its first output.
    pub shape: Vec<usize>,
    /// The floating-point operations of its first call's products; zero for other steps.
    pub flops: u64,
    /// How often it ran.
    pub calls: u32,
    /// The time of all those calls together.
    pub total: Duration,
    /// The floating-point operations of all those calls, whose shapes may differ in a loop.
    pub total_flops: u64,
}

impl Profile {
    /// A profile of no runs.
    pub fn new() -> Self {
        Self::default()
    }

    /// In the order in which they run.
    pub fn steps(&self) -> &[StepProfile] {
        &self.steps
    }
}

impl Observer for Profile {
    fn before(&mut self, _: &Step<'_>) -> Result<()> {
        self.started = Some(Instant::now());
        Ok(())
    }

    fn after(&mut self, step: &Step<'_>) -> Result<()> {
        let elapsed = self.started.take().map(|started| started.elapsed()).unwrap_or_default();
        let at = self
            .steps
            .binary_search_by_key(&step.index(), |known| known.index)
            .unwrap_or_else(|at| {
                self.steps.insert(at, StepProfile::new(step));
                at
            });
        let record = &mut self.steps[at];
        record.calls = record.calls.saturating_add(1);
        record.total += elapsed;
        record.total_flops = record.total_flops.saturating_add(step.flops());
        Ok(())
    }
}

impl StepProfile {
    fn new(step: &Step<'_>) -> Self {
        Self {
            index: step.index(),
            operator: step.operator().into(),
            nodes: step.nodes().map(String::from).collect(),
            shape: step
                .outputs()
                .next()
                .map(|(_, output)| output.shape().into())
                .unwrap_or_default(),
            flops: step.flops(),
            calls: 0,
            total: Duration::ZERO,
            total_flops: 0,
        }
    }
}
