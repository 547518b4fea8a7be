//! Steps through a plan. Nothing here allocates, except to report an error.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use arrayvec::ArrayVec;
use despina_compiler::{Location, Plan, PlannedStep, Program, SlotId, Step};
use despina_kernels::{Cpu, Team, TileHook};
use despina_ops::{Call, Host, Inputs, MAX_OUTPUTS};
use despina_tensor::{Context, Result, TensorView, ensure};

use crate::{Guard, KernelRun, Moment, Observer, Planner, observe};

/// All that a run reads and writes. Inputs and outputs are in the model's order.
pub struct Memory<'a, 'b> {
    pub inputs: &'a [TensorView<'a>],
    pub outputs: &'a mut [&'b mut [u8]],
    pub weights: &'a [u8],
    pub work: &'a mut [u8],
}

#[derive(Default)]
pub struct Watchers<'a> {
    pub observer: Option<&'a mut dyn Observer>,
    pub hook: Option<&'a dyn TileHook>,
    pub guard: Option<&'a mut dyn Guard>,
    pub cancel: Option<&'a AtomicBool>,
}

impl Watchers<'_> {
    pub fn check_cancelled(&self) -> Result<()> {
        let cancelled = self.cancel.is_some_and(|flag| flag.load(Ordering::Relaxed));
        ensure!(!cancelled, Cancelled, "the run was cancelled");
        Ok(())
    }

    pub(crate) fn run(&mut self, step: usize, kernel: &KernelRun, call: Call) -> Result<()> {
        match &mut self.guard {
            Some(guard) => guard.run(step, kernel, call),
            None => kernel(call),
        }
    }

    pub(crate) fn show<'a>(
        &mut self,
        moment: Moment,
        place: (&'a Program, usize, u64),
        read: &'a dyn Fn(SlotId) -> Option<TensorView<'a>>,
    ) -> Result<()> {
        self.observer.as_mut().map_or(Ok(()), |observer| observe(*observer, moment, place, read))
    }
}

/// Runs a plan that was made for the shapes of these inputs.
pub fn execute(
    Planner { target: host, program, .. }: &Planner<Host>,
    plan: &Plan,
    mut memory: Memory,
    mut watchers: Watchers,
) -> Result<()> {
    check_buffers(program, plan, memory.inputs, memory.outputs)?;
    crate::check_memory("work", memory.work, plan.work_size)?;
    let team = Team::new(host.threads);
    let cpu = Cpu { hook: watchers.hook, ..Cpu::new(host.isa, &team) };
    if let Some(guard) = &mut watchers.guard {
        program
            .inputs
            .iter()
            .zip(memory.inputs)
            .for_each(|(&slot, &input)| guard.take(&cpu, slot, input));
    }
    for (index, (step, planned)) in program.steps.iter().zip(&plan.steps).enumerate() {
        let Some(planned) = planned else {
            let read = |slot| memory.read(program, plan, slot);
            watchers.show(Moment::Idle, (program, index, 0), &read)?;
            continue;
        };
        watchers.check_cancelled()?;
        let place = (program, index, planned.kernel.flops);
        watchers.show(Moment::Before, place, &|slot| memory.read(program, plan, slot))?;
        let result = memory.run(&cpu, plan, (step, planned), |call| {
            watchers.run(index, &planned.kernel.run, call)
        });
        let result = result.context(|| step);
        let moment = result.as_ref().map_or_else(Moment::Failed, |()| Moment::After);
        watchers.show(moment, place, &|slot| memory.read(program, plan, slot))?;
        result?;
    }
    if let Some(guard) = &mut watchers.guard {
        for (&slot, output) in program.outputs.iter().zip(&*memory.outputs) {
            guard.give(&cpu, slot, &output[plan.tensors[slot].range.clone()]);
        }
    }
    Ok(())
}

/// Checks the types of a run's inputs, and the buffers for its outputs.
pub fn check_buffers<R>(
    program: &Program,
    plan: &Plan<R>,
    inputs: &[TensorView],
    outputs: &[&mut [u8]],
) -> Result<()> {
    for (input, &slot) in inputs.iter().zip(&program.inputs) {
        let (name, expected, found) =
            (&program.slots[slot].name, program.slots[slot].fact.dtype, input.dtype());
        ensure!(expected == found, InvalidInput, "input {name:?} must be {expected}, not {found}");
    }
    let (expected, found) = (program.outputs.len(), outputs.len());
    ensure!(
        expected == found,
        InvalidInput,
        "the model has {expected} outputs, and was given {found} buffers"
    );
    for (output, &slot) in outputs.iter().zip(&program.outputs) {
        let (name, size) = (&program.slots[slot].name, program.slots[slot].fact.dtype.size());
        let (needed, found) = (plan.tensors[slot].range.len(), output.len());
        ensure!(
            found >= needed,
            InvalidInput,
            "the buffer for output {name:?} has {found} bytes, and {needed} are needed"
        );
        let aligned = needed == 0 || output.as_ptr().addr().is_multiple_of(size);
        ensure!(
            aligned,
            InvalidInput,
            "the buffer for output {name:?} must start on a multiple of {size} bytes"
        );
    }
    Ok(())
}

impl<'b> Memory<'_, 'b> {
    fn read<'a>(
        &'a self,
        program: &Program,
        plan: &'a Plan,
        slot: SlotId,
    ) -> Option<TensorView<'a>> {
        let work = |range| &self.work[range];
        let bytes = locate(plan, slot, self.inputs, self.outputs, self.weights, work)?;
        TensorView::from_bytes(program.slots[slot].fact.dtype, &plan.tensors[slot].shape, bytes)
            .ok()
    }

    fn run(
        &mut self,
        cpu: &Cpu,
        plan: &Plan,
        (step, planned): (&Step, &PlannedStep),
        kernel: impl FnOnce(Call) -> Result<()>,
    ) -> Result<()> {
        let written = step.outputs.iter().map(|&slot| &plan.tensors[slot]);
        let in_work = written.clone().filter(|tensor| tensor.location == Location::Work);
        let mut work = Carved::new(
            self.work,
            in_work.map(|tensor| tensor.range.clone()).chain([planned.scratch.clone()]),
        );

        // The caller's buffers that this step fills are taken out of their list, and put back after.
        let mut taken = ArrayVec::<(usize, &'b mut [u8]), MAX_OUTPUTS>::new();
        for tensor in written.clone() {
            if let Location::Output(index) = tensor.location {
                taken.push((index, std::mem::take(&mut self.outputs[index])));
            }
        }
        let result = {
            let mut buffers = taken.iter_mut();
            let mut outputs =
                ArrayVec::<_, MAX_OUTPUTS>::from_iter(written.map(
                    |tensor| match tensor.location {
                        Location::Work => work.take(&tensor.range),
                        _ => &mut buffers.next().expect("taken above").1[tensor.range.clone()],
                    },
                ));
            let scratch = work.take(&planned.scratch);
            let input = |index: usize| {
                locate(
                    plan,
                    (*step.inputs.get(index)?)?,
                    self.inputs,
                    self.outputs,
                    self.weights,
                    |range| work.read(range),
                )
            };
            kernel(Call { cpu, inputs: Inputs(&input), outputs: &mut outputs, scratch })
        };
        taken.into_iter().for_each(|(index, buffer)| self.outputs[index] = buffer);
        result
    }
}

fn locate<'a>(
    plan: &Plan,
    slot: SlotId,
    inputs: &[TensorView<'a>],
    outputs: &'a [&mut [u8]],
    weights: &'a [u8],
    work: impl FnOnce(Range<usize>) -> &'a [u8],
) -> Option<&'a [u8]> {
    let range = plan.tensors[slot].range.clone();
    Some(match plan.tensors[slot].location {
        Location::Input(index) => inputs[index].bytes(),
        Location::Output(index) => &outputs[index][range],
        Location::Weights => &weights[range],
        Location::Work => work(range),
        Location::Nowhere => return None,
    })
}

/// Work memory cut into the ranges that a step writes, and the gaps, which it may read. The borrow
/// checker thereby rules out an overlap, whatever the plan says.
struct Carved<'a> {
    written: ArrayVec<(usize, &'a mut [u8]), { MAX_OUTPUTS + 1 }>,
    gaps: ArrayVec<(usize, &'a [u8]), { MAX_OUTPUTS + 2 }>,
}

impl<'a> Carved<'a> {
    fn new(mut rest: &'a mut [u8], ranges: impl Iterator<Item = Range<usize>>) -> Self {
        let mut ranges =
            ArrayVec::<_, { MAX_OUTPUTS + 1 }>::from_iter(ranges.filter(|range| !range.is_empty()));
        ranges.sort_unstable_by_key(|range| range.start);
        let (mut carved, mut at) = (Self { written: ArrayVec::new(), gaps: ArrayVec::new() }, 0);
        for range in ranges {
            let (gap, after) = rest.split_at_mut(range.start - at);
            let (written, after) = after.split_at_mut(range.len());
            carved.gaps.push((at, gap));
            carved.written.push((range.start, written));
            (rest, at) = (after, range.end);
        }
        carved.gaps.push((at, rest));
        carved
    }

    fn take(&mut self, range: &Range<usize>) -> &'a mut [u8] {
        let found =
            self.written.iter_mut().find(|(start, _)| *start == range.start && !range.is_empty());
        found.map_or(&mut [], |(_, written)| std::mem::take(written))
    }

    fn read(&self, range: Range<usize>) -> &'a [u8] {
        let gap = self.gaps.iter().rfind(|(start, _)| *start <= range.start && !range.is_empty());
        gap.map_or(&[], |(start, gap)| &gap[range.start - start..range.end - start])
    }
}
