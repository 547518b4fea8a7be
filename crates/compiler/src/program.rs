//! The third stage: the steps and the weight memory of a model, for one device and any input shapes.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use despina_kernels::Packing;
use despina_ops::{Fact, Op};
use despina_tensor::Layout;

use crate::{Constant, Origin};

pub type SlotId = usize;

pub struct Program {
    pub slots: Vec<Slot>,
    pub steps: Vec<Step>,
    /// Steps that never run, because only their shapes are used.
    pub(crate) measured: Vec<Step>,
    pub inputs: Vec<SlotId>,
    pub outputs: Vec<SlotId>,
    pub weights: Vec<Weight>,
    /// It saturates, so that a limit refuses an overflow.
    pub weight_size: usize,
    pub(crate) homes: Vec<Home>,
}

/// A tensor of the model, in one form.
pub struct Slot {
    pub name: String,
    pub fact: Fact,
    pub layout: Layout,
    /// Whether it holds packed weights, and not the tensor's elements.
    pub packed: bool,
    /// An index into the program's homes. A view has that of its source.
    pub(crate) home: usize,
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
    pub(crate) aliases: bool,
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
