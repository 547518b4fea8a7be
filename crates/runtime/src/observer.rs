//! The seam through which profiles, dumps and checks watch a run.

use despina_compiler::{Program, SlotId};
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
    index: usize,
    flops: u64,
    moment: Moment,
    read: &'a dyn Fn(SlotId) -> Option<TensorView<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Before,
    After,
}

/// Shows an observer a step. `read` gives a tensor as it is stored, if the host has its elements.
pub fn observe<'a>(
    observer: &mut dyn Observer,
    moment: Moment,
    (program, index, flops): (&'a Program, usize, u64),
    read: &'a dyn Fn(SlotId) -> Option<TensorView<'a>>,
) -> Result<()> {
    let step = Step { program, index, flops, moment, read };
    match moment {
        Moment::Before => observer.before(&step),
        Moment::After => observer.after(&step),
    }
}

impl<'a> Step<'a> {
    /// Its place among the steps, which is the same in every run of a loaded model. A step in a
    /// loop's body is seen once in each turn.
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

    /// The tensors that it reads, by name. Packed weights, strings and containers are left out.
    pub fn inputs(&self) -> impl Iterator<Item = (&'a str, StridedView<'a>)> {
        self.program.steps[self.index].inputs.iter().filter_map(|&slot| self.tensor(slot?))
    }

    /// The tensors that it has written, by name: none before it has run.
    pub fn outputs(&self) -> impl Iterator<Item = (&'a str, StridedView<'a>)> {
        let outputs = self.program.steps[self.index].outputs.iter();
        outputs.filter(|_| self.moment == Moment::After).filter_map(|&slot| self.tensor(slot))
    }

    fn tensor(&self, id: SlotId) -> Option<(&'a str, StridedView<'a>)> {
        let slot = &self.program.slots[id];
        let stored = slot.packing.is_none().then(|| (self.read)(id))??;
        Some((slot.name.as_str(), StridedView::new(stored, slot.layout)))
    }
}
