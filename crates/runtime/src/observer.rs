//! The seam through which profiles, dumps and checks watch a run.

use despina_compiler::{Location, Plan, Program, SlotId};
use despina_tensor::{Result, StridedView, TensorView};

/// Is called around each step of a run, on the caller's thread. An error from it ends the run.
pub trait Observer {
    /// The step's inputs are ready, and its outputs are not.
    fn before(&mut self, _step: &Step<'_>) -> Result<()> {
        Ok(())
    }

    /// The step's inputs and outputs can both be read.
    fn after(&mut self, _step: &Step<'_>) -> Result<()> {
        Ok(())
    }
}

/// One kernel's share of a run. A change of shape that moves no data is no step.
pub struct Step<'a> {
    pub(crate) program: &'a Program,
    pub(crate) plan: &'a Plan,
    pub(crate) index: usize,
    pub(crate) done: bool,
    pub(crate) read: &'a dyn Fn(SlotId) -> &'a [u8],
}

impl<'a> Step<'a> {
    /// A number that rises through the run, and is the same in every run of a loaded model.
    pub fn index(&self) -> usize {
        self.index
    }

    /// What it computes, such as `Conv+Add+Relu`.
    pub fn operator(&self) -> &'a str {
        &self.program.steps[self.index].label
    }

    /// The names of the model's nodes that it stands for. A step that only moves data has none.
    pub fn nodes(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.program.steps[self.index].origins.iter().map(|origin| origin.name.as_str())
    }

    /// The floating-point operations of its matrix products and convolutions.
    pub fn flops(&self) -> u64 {
        self.plan.steps[self.index].as_ref().map_or(0, |planned| planned.kernel.flops)
    }

    /// The tensors that it reads, by name. Packed weights are left out.
    pub fn inputs(&self) -> impl Iterator<Item = (&'a str, StridedView<'a>)> {
        self.program.steps[self.index].inputs.iter().filter_map(|&slot| self.tensor(slot?))
    }

    /// The tensors that it has written, by name: none before it has run.
    pub fn outputs(&self) -> impl Iterator<Item = (&'a str, StridedView<'a>)> {
        let outputs = self.program.steps[self.index].outputs.iter();
        outputs.filter(|_| self.done).filter_map(|&slot| self.tensor(slot))
    }

    fn tensor(&self, id: SlotId) -> Option<(&'a str, StridedView<'a>)> {
        let (slot, planned) = (&self.program.slots[id], &self.plan.tensors[id]);
        (!slot.packed && planned.location != Location::Nowhere).then(|| {
            let stored = TensorView::from_bytes(slot.fact.dtype, &planned.shape, (self.read)(id));
            (slot.name.as_str(), StridedView::new(stored.expect("a verified plan"), slot.layout))
        })
    }
}
