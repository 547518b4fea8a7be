//! The observer that makes a dump's records.

use std::collections::{HashMap, HashSet};

use despina_runtime::{Observer, Step};
use despina_tensor::{Context, DType, DatumView, Error, ErrorKind, Result, StridedView, Tensor};

use super::script::{Entry, Input};
use super::take::whole;
use super::{Choice, Script, Side, Take};
use crate::{DumpContent, DumpRecord, DumpTensor};

/// Reads a constant as the model has it, by its name.
pub type Constants<'a> = &'a dyn Fn(&str) -> Result<Tensor>;

pub struct Watcher<'a, 't> {
    take: &'a mut Take<'t>,
    script: &'a Script,
    choice: &'a Choice,
    constants: Constants<'a>,
    unfused: bool,
    /// What has been captured for the entries whose last step is still to come, by its place.
    pending: HashMap<usize, Captured>,
    overflow: Overflow,
    /// Whether an infinity has been taken for a mask's.
    has_mask: bool,
}

struct Captured {
    inputs: Vec<Option<DumpTensor>>,
    outputs: Vec<Option<DumpTensor>>,
    has_products: bool,
}

/// What a search for the first overflow has found.
#[derive(Default)]
pub struct Overflow {
    pub record: Option<DumpRecord>,
    /// The nodes among which a run without fusion could tell more.
    pub suspects: HashSet<usize>,
}

impl<'a, 't> Watcher<'a, 't> {
    pub fn new(
        take: &'a mut Take<'t>,
        (script, choice): (&'a Script, &'a Choice),
        constants: Constants<'a>,
        unfused: bool,
    ) -> Self {
        let (pending, overflow) = Default::default();
        Self { take, script, choice, constants, unfused, pending, overflow, has_mask: false }
    }

    /// Records the model's inputs, each as the output of a `Data` operator.
    pub fn begin(&mut self, inputs: &[DatumView]) {
        if !self.take.wants(Side::Outputs) {
            return;
        }
        for (task, (name, input)) in self.script.inputs.iter().zip(inputs).enumerate() {
            let tensor = input.as_tensor().ok().filter(|tensor| tensor.dtype() != DType::String);
            let Some(tensor) = tensor.filter(|_| self.choice.inputs[task]) else { continue };
            let Some(output) = self.take.report(self.take.capture(name, 0, tensor.into())) else {
                continue;
            };
            self.take.submit(DumpRecord {
                operator: "Data".into(),
                name: name.clone(),
                task: task as u64,
                outputs: vec![output],
                rounding: self.script.rounding,
                ..DumpRecord::default()
            });
        }
    }

    pub fn end(self) -> Overflow {
        self.overflow
    }

    fn seeks_overflow(&self) -> bool {
        self.take.config.content == DumpContent::Overflow
    }

    fn watch(&mut self, step: &Step) -> Result<()> {
        let Some(index) = self.script.entry_of_step[step.index()] else { return Ok(()) };
        let entry = &self.script.entries[index];
        if !self.choice.entries[index] || (self.seeks_overflow() && self.can_pass(step, entry)) {
            return Ok(());
        }
        let mut captured = self.pending.remove(&index).unwrap_or_else(|| Captured {
            inputs: entry.inputs.iter().map(|_| None).collect(),
            outputs: entry.outputs.iter().map(|_| None).collect(),
            has_products: false,
        });
        self.capture(step, entry, &mut captured)?;
        if step.index() != entry.last_step {
            self.pending.insert(index, captured);
        } else if self.seeks_overflow() {
            self.judge(entry, captured)?;
        } else {
            let record = self.record(entry, captured)?;
            if !(record.inputs.is_empty() && record.outputs.is_empty()) {
                self.take.submit(record);
            }
        }
        Ok(())
    }

    /// Whether the search for an overflow has nothing to copy from this step.
    fn can_pass(&mut self, step: &Step, entry: &Entry) -> bool {
        if self.overflow.record.is_some() {
            return true;
        }
        let is_own = |name: &str| entry.outputs.iter().any(|(own, _)| own == name);
        let mut outputs = step.outputs().filter(|(name, _)| is_own(name));
        let is_finite = !outputs.any(|(_, output)| self.take.specials(output.unordered()).any());
        // Rows that are left out may hold anything, so there the cause is sought without fusion.
        if !is_finite && self.overflow.suspects.is_empty() {
            let partial = self.script.entries.iter().filter(|entry| entry.is_partial);
            self.overflow.suspects.extend(partial.flat_map(Entry::orders));
        }
        entry.is_partial || (is_finite && entry.has_one_step)
    }

    fn capture(&self, step: &Step, entry: &Entry, captured: &mut Captured) -> Result<()> {
        captured.has_products |= step.flops() > 0;
        for (name, view) in step.inputs().filter(|_| self.take.wants(Side::Inputs)) {
            for (slot, input) in entry.inputs.iter().enumerate() {
                if input.name == name && !input.is_constant && captured.inputs[slot].is_none() {
                    captured.inputs[slot] = Some(self.take.capture(name, slot, view)?);
                }
            }
        }
        for (name, view) in step.outputs().filter(|_| self.take.wants(Side::Outputs)) {
            if let Some(place) = entry.outputs.iter().position(|(own, _)| own == name) {
                let slot = entry.outputs[place].1;
                captured.outputs[place] = Some(self.take.capture(name, slot, view)?);
            }
        }
        Ok(())
    }

    fn record(&self, entry: &Entry, mut captured: Captured) -> Result<DumpRecord> {
        for (slot, Input { name, is_constant }) in entry.inputs.iter().enumerate() {
            if *is_constant && self.take.wants(Side::Inputs) {
                let weights = (self.constants)(name).context(|| format!("weights {name:?}"))?;
                if weights.dtype() != DType::String {
                    let view = StridedView::from(weights.view());
                    captured.inputs[slot] = Some(self.take.capture(name, slot, view)?);
                }
            }
        }
        let [inputs, outputs] =
            [captured.inputs, captured.outputs].map(|side| side.into_iter().flatten().collect());
        Ok(DumpRecord { inputs, outputs, ..self.heading(entry) })
    }

    fn heading(&self, entry: &Entry) -> DumpRecord {
        let nodes = Vec::from_iter(entry.nodes.iter().map(|node| node.name.clone()));
        DumpRecord {
            operator: entry.operator.clone(),
            name: nodes.last().cloned().unwrap_or_default(),
            nodes,
            task: entry.task,
            reads: entry.reads.clone(),
            unfused: self.unfused,
            rounding: self.script.rounding,
            ..DumpRecord::default()
        }
    }

    fn judge(&mut self, entry: &Entry, captured: Captured) -> Result<()> {
        let made = self.take.specials_in(captured.outputs.iter().flatten());
        let given = self.take.specials_in(captured.inputs.iter().flatten());
        // A mask's infinity is meant, and the NaN of a row that it hides whole is not.
        let is_excused = given.nan || (given.infinity && !(self.has_mask && made.nan));
        if !made.any() || is_excused {
            return Ok(());
        }
        let may_be_mask = !made.nan && !captured.has_products;
        let record = self.record(entry, captured)?;
        // A mask is made from a constant infinity. Other weights that are not finite are a fault.
        if may_be_mask && self.take.specials_in(&record.inputs).infinity {
            self.has_mask = true;
        } else {
            let suspects = entry.orders().filter(|_| entry.nodes.len() > 1).collect();
            self.overflow =
                Overflow { record: Some(DumpRecord { overflow: true, ..record }), suspects };
        }
        Ok(())
    }

    /// Whatever can still be read, since the failure matters more than a gap.
    fn inputs_of_failed(&self, step: &Step, entry: &Entry) -> Vec<DumpTensor> {
        let read = |Input { name, is_constant }: &Input| match is_constant {
            true => (self.constants)(name).ok(),
            false => step.inputs().find(|(own, _)| own == name)?.1.to_tensor().ok(),
        };
        let known = entry.inputs.iter().filter_map(|input| Some((&*input.name, read(input)?)));
        let mut inputs =
            Vec::from_iter(known.filter(|(_, values)| values.dtype() != DType::String));
        // A later step of a node reads only what the earlier ones have made.
        if entry.is_partial || !entry.has_one_step {
            let is_new = |name: &str| entry.inputs.iter().all(|input| input.name != name);
            let others = step.inputs().filter(|(name, _)| is_new(name));
            inputs.extend(others.filter_map(|(name, view)| Some((name, view.to_tensor().ok()?))));
        }
        let inputs = inputs.into_iter().enumerate();
        inputs.map(|(slot, (name, values))| whole(name, slot, values)).collect()
    }
}

impl Observer for Watcher<'_, '_> {
    fn after(&mut self, step: &Step<'_>) -> Result<()> {
        let watched = self.watch(step);
        self.take.report(watched);
        Ok(())
    }

    fn idle(&mut self, step: &Step<'_>) -> Result<()> {
        self.after(step)
    }

    fn failed(&mut self, step: &Step<'_>, error: &Error) {
        let is_wanted = self.take.config.keeps_failures() && !self.unfused;
        if let Some(index) = self.script.entry_of_step[step.index()]
            && is_wanted
            && error.kind() != ErrorKind::Cancelled
        {
            let entry = &self.script.entries[index];
            let inputs = self.inputs_of_failed(step, entry);
            self.take.submit_failure(DumpRecord { inputs, ..self.heading(entry) }, error);
        }
    }
}
