//! The seam through which profiles, dumps and checks watch a run.

use despina_compiler::{Program, SlotId};
use despina_tensor::{Error, Result, StridedView, TensorView};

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

    /// Takes the place of the other two for a step that runs no kernel: a change of shape that moves
    /// no data, a step whose outputs are empty, or a branch or loop that has ended. Its inputs and
    /// outputs can be read.
    fn idle(&mut self, _step: &Step<'_>) -> Result<()> {
        Ok(())
    }

    /// The step has failed, which ends the run. Its inputs can be read.
    fn failed(&mut self, _step: &Step<'_>, _error: &Error) {}
}

/// Both watch, and the first is called first.
impl<A: Observer, B: Observer> Observer for (A, B) {
    fn before(&mut self, step: &Step<'_>) -> Result<()> {
        self.0.before(step).and_then(|()| self.1.before(step))
    }

    fn after(&mut self, step: &Step<'_>) -> Result<()> {
        self.0.after(step).and_then(|()| self.1.after(step))
    }

    fn idle(&mut self, step: &Step<'_>) -> Result<()> {
        self.0.idle(step).and_then(|()| self.1.idle(step))
    }

    fn failed(&mut self, step: &Step<'_>, error: &Error) {
        self.0.failed(step, error);
        self.1.failed(step, error);
    }
}

/// `None` watches nothing.
impl<O: Observer + ?Sized> Observer for Option<&mut O> {
    fn before(&mut self, step: &Step<'_>) -> Result<()> {
        self.as_mut().map_or(Ok(()), |observer| observer.before(step))
    }

    fn after(&mut self, step: &Step<'_>) -> Result<()> {
        self.as_mut().map_or(Ok(()), |observer| observer.after(step))
    }

    fn idle(&mut self, step: &Step<'_>) -> Result<()> {
        self.as_mut().map_or(Ok(()), |observer| observer.idle(step))
    }

    fn failed(&mut self, step: &Step<'_>, error: &Error) {
        self.iter_mut().for_each(|observer| observer.failed(step, error));
    }
}

/// One operator's share of a run, or that of several that are fused.
pub struct Step<'a> {
    program: &'a Program,
    index: usize,
    flops: u64,
    has_outputs: bool,
    read: &'a dyn Fn(SlotId) -> Option<TensorView<'a>>,
}

#[derive(Clone, Copy)]
pub enum Moment<'a> {
    Before,
    After,
    Idle,
    Failed(&'a Error),
}

impl Moment<'_> {
    pub(crate) fn has_outputs(self) -> bool {
        matches!(self, Self::After | Self::Idle)
    }
}

/// Shows an observer a step. `read` gives a tensor as it is stored, if the host has its elements.
pub fn observe<'a>(
    observer: &mut dyn Observer,
    moment: Moment,
    (program, index, flops): (&'a Program, usize, u64),
    read: &'a dyn Fn(SlotId) -> Option<TensorView<'a>>,
) -> Result<()> {
    let step = Step { program, index, flops, has_outputs: moment.has_outputs(), read };
    match moment {
        Moment::Before => observer.before(&step),
        Moment::After => observer.after(&step),
        Moment::Idle => observer.idle(&step),
        Moment::Failed(error) => {
            observer.failed(&step, error);
            Ok(())
        }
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
        outputs.filter(|_| self.has_outputs).filter_map(|&slot| self.tensor(slot))
    }

    fn tensor(&self, id: SlotId) -> Option<(&'a str, StridedView<'a>)> {
        let slot = &self.program.slots[id];
        let stored = slot.packing.is_none().then(|| (self.read)(id))??;
        Some((slot.name.as_str(), StridedView::new(stored, slot.layout)))
    }
}
