//! The third stage: the steps and the weight memory of a model, for one device and any input shapes.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use despina_kernels::Packing;
use despina_ops::{Fact, Op};
use despina_tensor::Layout;

use crate::{Constant, Contract, Origin};

pub type SlotId = usize;

#[derive(Default)]
pub struct Program {
    pub slots: Vec<Slot>,
    /// The steps of a body follow the step that runs them.
    pub steps: Vec<Step>,
    /// Steps that never run, because only their shapes are used.
    pub(crate) measured: Vec<Step>,
    pub inputs: Vec<SlotId>,
    pub outputs: Vec<SlotId>,
    pub weights: Vec<Weight>,
    /// It saturates, so that a limit refuses an overflow.
    pub weight_size: usize,
    /// Why it must be planned one step at a time, during the run.
    pub obstacle_to_planning: Option<String>,
    /// The gears or ranges to which the input shapes are held.
    pub contract: Contract,
    pub(crate) homes: Vec<Home>,
}

impl Program {
    /// Where in weight memory a slot lies, if it does.
    pub fn weight_range(&self, slot: SlotId) -> Option<Range<usize>> {
        Some(self.weights[self.weight_of(slot)?].range.clone())
    }

    /// Which of the weights a slot is, or is a view of.
    pub fn weight_of(&self, slot: SlotId) -> Option<usize> {
        if let Home::Weight(index) = self.homes[self.slots[slot].home] { Some(index) } else { None }
    }

    /// The step that follows one in its own block.
    pub fn next_step(&self, index: usize) -> usize {
        self.steps[index].bodies.last().map_or(index + 1, |body| body.steps.end)
    }
}

/// The steps of a nested graph.
pub struct Block {
    pub steps: Range<usize>,
    pub inputs: Vec<SlotId>,
    pub outputs: Vec<SlotId>,
}

/// A tensor of the model, in one form.
pub struct Slot {
    pub name: String,
    pub fact: Fact,
    pub layout: Layout,
    /// If it holds packed weights, and not the tensor's elements.
    pub packing: Option<Packing>,
    /// The axes whose sizes only a run can tell, with the symbols that stand for them.
    pub binds: Vec<(usize, usize)>,
    /// Whether it has only some rows of the model's tensor.
    pub is_partial: bool,
    /// An index into the program's homes, of which there is one for each slot. A view has that of
    /// its source.
    pub home: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Home {
    Input(usize),
    Output(usize),
    Weight(usize),
    Work,
    /// Only its fact is used.
    Nowhere,
}

pub struct Step {
    pub op: Arc<dyn Op>,
    /// Such as `Conv+Add+Relu`.
    pub label: String,
    /// The nodes that it computes. A step that only moves data has none.
    pub origins: Vec<Origin>,
    pub inputs: Vec<Option<SlotId>>,
    pub outputs: Vec<SlotId>,
    /// Whether its output shares the memory of input 0, so that there is nothing to run.
    pub aliases: bool,
    /// Only a [`Control`](crate::Control) has any.
    pub bodies: Vec<Block>,
    /// The slots that no later step needs. Only a program that cannot be planned lists them.
    pub frees: Vec<SlotId>,
}

impl Step {
    pub(crate) fn new(
        op: Arc<dyn Op>,
        label: &str,
        inputs: Vec<Option<SlotId>>,
        outputs: Vec<SlotId>,
    ) -> Self {
        let (origins, aliases, bodies, frees) = Default::default();
        Self { op, label: label.into(), origins, inputs, outputs, aliases, bodies, frees }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origins[..] {
            [] => f.write_str(&self.label),
            [only] => only.fmt(f),
            [first, .., last] => {
                write!(f, "nodes {:?} to {:?} ({})", first.name, last.name, self.label)
            }
        }
    }
}

/// A constant's place in weight memory.
pub struct Weight {
    pub name: String,
    pub constant: Constant,
    pub packing: Option<Packing>,
    pub range: Range<usize>,
}
