//! The guard of the level `watch`: the feature-value rule, on activations.
//!
//! A product passes an explosion on to the next, so only the last of a chain is looked at, before a
//! normalisation or a softmax can hide it. So are the model's outputs.

use despina_compiler::{Program, SlotId};
use despina_kernels::{Cpu, PerProcess};
use despina_ops::{Call, elements};
use despina_runtime::{Guard, KernelRun};
use despina_tensor::{DType, Result, TensorView};
use parking_lot::Mutex;

use crate::alarm::Findings;
use crate::verify::call_again;
use crate::{JumpRule, JumpState, Symptom};

/// How far above a confirmed value its tensor's absolute limit is put.
const HEADROOM: f32 = 10.0;

/// What is usual for a model's tensors.
pub struct Habits {
    /// By slot.
    is_watched: Vec<bool>,
    rule: JumpRule,
    known: PerProcess<Mutex<Vec<Habit>>>,
}

#[derive(Clone, Copy)]
struct Habit {
    rule: JumpRule,
    state: JumpState,
    /// Whether it has been infinite in a sound run, as under a mask.
    may_overflow: bool,
}

impl Habits {
    pub fn new(program: &Program, rule: JumpRule) -> Self {
        let has_weights = |step: &despina_compiler::Step| {
            step.inputs.iter().flatten().any(|&slot| program.slots[slot].packing.is_some())
        };
        let home = |&slot: &SlotId| program.slots[slot].home;
        let mut leaves_products = vec![false; program.slots.len()];
        let others = program.steps.iter().filter(|step| !has_weights(step) && !step.aliases);
        others
            .flat_map(|step| step.inputs.iter().flatten())
            .for_each(|slot| leaves_products[home(slot)] = true);

        let mut is_watched = vec![false; program.slots.len()];
        for step in &program.steps {
            for slot in
                step.outputs.iter().filter(|&&slot| program.slots[slot].fact.dtype == DType::F32)
            {
                is_watched[*slot] = (has_weights(step) && leaves_products[home(slot)])
                    || program.outputs.iter().any(|output| home(output) == home(slot));
            }
        }
        Self { is_watched, rule, known: PerProcess::new() }
    }

    fn known(&self) -> &Mutex<Vec<Habit>> {
        let habit = Habit { rule: self.rule, state: JumpState::default(), may_overflow: false };
        self.known.get(|| Mutex::new(vec![habit; self.is_watched.len()]))
    }

    /// From a run that is sound, whatever its values.
    pub fn learn(&self, values: &[(SlotId, f32)]) {
        let mut known = self.known().lock();
        for &(slot, value) in values.iter().filter(|(_, value)| !value.is_nan()) {
            let Habit { rule, state, may_overflow } = &mut known[slot];
            *may_overflow |= value.is_infinite();
            if value.is_finite() {
                rule.upper.error = rule.upper.error.max(value * HEADROOM);
                JumpRule { min_steps: i64::MAX, ..*rule }.check(state, value);
            }
        }
    }
}

pub struct Watcher<'a> {
    program: &'a Program,
    habits: &'a Habits,
    /// Whether an input is so extreme that anything may follow from it.
    is_wild: bool,
    /// The root mean square of each tensor that was looked at.
    pub values: Vec<(SlotId, f32)>,
    pub findings: Findings,
}

impl<'a> Watcher<'a> {
    pub fn new(program: &'a Program, habits: &'a Habits) -> Self {
        Self { program, habits, is_wild: false, values: Vec::new(), findings: Findings::default() }
    }
}

impl Guard for Watcher<'_> {
    fn take(&mut self, cpu: &Cpu, slot: SlotId, input: TensorView) {
        if !self.program.inputs.contains(&slot) {
            return;
        }
        let value = input.as_slice().map_or(0.0, |values| cpu.root_mean_square(values));
        self.is_wild |= value.is_nan() || value > self.habits.rule.upper.warning;
    }

    fn run(&mut self, index: usize, kernel: &KernelRun, mut call: Call) -> Result<()> {
        call_again(kernel, call.cpu, &mut call)?;
        let outputs = self.program.steps[index].outputs.iter().zip(&*call.outputs);
        for (&slot, output) in
            outputs.filter(|(slot, _)| self.habits.is_watched[**slot] && !self.is_wild)
        {
            let value = call.cpu.root_mean_square(elements(output));
            let Habit { rule, state, may_overflow } = self.habits.known().lock()[slot];
            if rule.judge(&state, value).is_error() && !(may_overflow && value.is_infinite()) {
                self.findings.raise(Symptom::Range, Some(index));
            }
            self.values.push((slot, value));
        }
        Ok(())
    }

    fn give(&mut self, _: &Cpu, _: SlotId, _: &[u8]) {}
}
