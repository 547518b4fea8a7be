//! The seam through which profiles, dumps and checks watch a run.

use despina_compiler::{Location, Plan, PlannedTensor, Program, SlotId};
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
    program: &'a Program,
    tensors: &'a [PlannedTensor],
    index: usize,
    flops: u64,
    moment: Moment,
    read: &'a dyn Fn(SlotId) -> Option<&'a [u8]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Before,
    After,
}

/// Shows an observer a step. `read` gives a tensor's bytes in the host's memory, if it has any.
pub fn observe<'a, R>(
    observer: &mut dyn Observer,
    moment: Moment,
    (program, plan, index): (&'a Program, &'a Plan<R>, usize),
    read: &'a dyn Fn(SlotId) -> Option<&'a [u8]>,
) -> Result<()> {
    let flops = plan.steps[index].as_ref().map_or(0, |planned| planned.kernel.flops);
    let step = Step { program, tensors: &plan.tensors, index, flops, moment, read };
    match moment {
        Moment::Before => observer.before(&step),
        Moment::After => observer.after(&step),
    }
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
        self.flops
    }

    /// The tensors that it reads, by name. Packed weights are left out.
    pub fn inputs(&self) -> impl Iterator<Item = (&'a str, StridedView<'a>)> {
        self.program.steps[self.index].inputs.iter().filter_map(|&slot| self.tensor(slot?))
    }

    /// The tensors that it has written, by name: none before it has run.
    pub fn outputs(&self) -> impl Iterator<Item = (&'a str, StridedView<'a>)> {
        let outputs = self.program.steps[self.index].outputs.iter();
        outputs.filter(|_| self.moment == Moment::After).filter_map(|&slot| self.tensor(slot))
    }

    fn tensor(&self, id: SlotId) -> Option<(&'a str, StridedView<'a>)> {
        let (slot, planned) = (&self.program.slots[id], &self.tensors[id]);
        let bytes =
            (!slot.packed && planned.location != Location::Nowhere).then(|| (self.read)(id))??;
        let stored = TensorView::from_bytes(slot.fact.dtype, &planned.shape, bytes);
        Some((slot.name.as_str(), StridedView::new(stored.expect("a verified plan"), slot.layout)))
    }
}
