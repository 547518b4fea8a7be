//! The fourth stage: kernels and offsets for one set of input shapes.

mod placement;
mod shapes;
mod single;
mod verify;

use std::ops::Range;

use despina_ops::{Fact, HostRun, Kernel, Operands, Site};
use despina_tensor::{Context, Layout, Result, bail, ensure};

use crate::program::Home;
use crate::{Program, Step, Target};
use placement::{Buffer, place};
pub use single::SingleStep;

/// More than any machine has, and little enough that sums of such sizes cannot overflow.
const LARGEST_BUFFER: usize = 1 << 46;

/// `R` is what the device runs for a step.
pub struct Plan<R = HostRun> {
    /// One for each slot of the program.
    pub tensors: Vec<PlannedTensor>,
    /// One for each step of the program; `None` where there is nothing to run.
    pub steps: Vec<Option<PlannedStep<R>>>,
    pub work_size: usize,
}

pub struct PlannedTensor {
    pub shape: Vec<usize>,
    pub location: Location,
    /// The bytes that it takes there.
    pub range: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Input(usize),
    Output(usize),
    Weights,
    Work,
    /// No kernel reads it.
    Nowhere,
}

pub struct PlannedStep<R = HostRun> {
    pub kernel: Kernel<R>,
    /// In work memory.
    pub scratch: Range<usize>,
}

impl Program {
    /// Refuses shapes whose work memory and outputs together take more than `limit` bytes.
    pub fn plan<T: Target>(
        &self,
        target: &T,
        shapes: &[&[usize]],
        limit: usize,
    ) -> Result<Plan<T::Run>> {
        if let Some(obstacle) = &self.obstacle_to_planning {
            bail!(InvalidInput, "this model cannot be sized before it runs: {obstacle}");
        }
        let facts = shapes::concrete_facts(self, shapes)?;
        let sizes = Vec::from_iter(facts.iter().map(|fact| fact.bytes().expect("validated")));
        let within_limit = |needed: usize| {
            ensure!(
                needed <= limit.min(LARGEST_BUFFER),
                OutOfMemory,
                "inputs of the shapes {shapes:?} need {needed} bytes or more, and the memory limit is {limit}"
            );
            Ok(())
        };

        // Before any kernel is prepared, so that none has to reckon with absurd sizes.
        let mut computed =
            self.steps.iter().filter(|step| !step.aliases).flat_map(|step| &step.outputs);
        computed.try_for_each(|&slot| within_limit(sizes[slot]))?;
        let kernels = self.steps.iter().map(|step| {
            let outputs = Vec::from_iter(step.outputs.iter().map(|&slot| facts[slot].clone()));
            self.prepare(target, step, Operands(&shapes::operands(step, &facts)), &outputs)
                .context(|| step)
        });
        let kernels = kernels.collect::<Result<Vec<_>>>()?;
        let buffers = self.buffers(&sizes, &kernels);
        buffers.iter().try_for_each(|buffer| within_limit(buffer.size))?;
        let (offsets, work_size) = place(&buffers);
        within_limit(
            self.outputs.iter().map(|&slot| sizes[slot]).fold(work_size, usize::saturating_add),
        )?;

        let tensors = self.slots.iter().zip(&facts).zip(sizes).map(|((slot, fact), size)| {
            let (location, range) = match self.homes[slot.home] {
                Home::Input(index) => (Location::Input(index), 0..size),
                Home::Output(index) => (Location::Output(index), 0..size),
                Home::Weight(index) => (Location::Weights, self.weights[index].range.clone()),
                Home::Work => (Location::Work, offsets[slot.home]..offsets[slot.home] + size),
                Home::Nowhere => (Location::Nowhere, 0..0),
            };
            PlannedTensor { shape: fact.sizes(), location, range }
        });
        let steps =
            kernels.into_iter().zip(&offsets[self.homes.len()..]).map(|(kernel, &start)| {
                kernel.map(|kernel| PlannedStep { scratch: start..start + kernel.scratch, kernel })
            });
        let plan = Plan { tensors: tensors.collect(), steps: steps.collect(), work_size };
        verify::verify(self, &plan)?;
        Ok(plan)
    }

    fn prepare<T: Target>(
        &self,
        target: &T,
        step: &Step,
        inputs: Operands,
        outputs: &[Fact],
    ) -> Result<Option<Kernel<T::Run>>> {
        if step.aliases || outputs.iter().all(|fact| fact.count() == Some(0)) {
            return Ok(None);
        }
        let layouts = step
            .inputs
            .iter()
            .map(|slot| slot.map_or(Layout::Plain, |slot| self.slots[slot].layout));
        let site = Site {
            inputs,
            outputs,
            input_layouts: &Vec::from_iter(layouts),
            output_layout: self.slots[step.outputs[0]].layout,
            packed: step.inputs.iter().flatten().find_map(|&slot| self.slots[slot].packing),
        };
        target.prepare(step, &site).map(Some)
    }

    /// One for each home, empty unless it is in work memory; then one for each step's scratch.
    fn buffers<R>(&self, sizes: &[usize], kernels: &[Option<Kernel<R>>]) -> Vec<Buffer> {
        let mut buffers = vec![Buffer { size: 0, first: usize::MAX, last: 0 }; self.homes.len()];
        for (index, (step, kernel)) in self.steps.iter().zip(kernels).enumerate() {
            for &slot in step.inputs.iter().flatten().chain(&step.outputs) {
                let home = self.slots[slot].home;
                if self.homes[home] == Home::Work {
                    buffers[home] = Buffer {
                        size: sizes[slot],
                        first: buffers[home].first.min(index),
                        last: index,
                    };
                }
            }
            buffers.push(Buffer {
                size: kernel.as_ref().map_or(0, |kernel| kernel.scratch),
                first: index,
                last: index,
            });
        }
        buffers
    }
}
