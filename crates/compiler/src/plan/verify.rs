//! Checks a plan by acting it out. It knows nothing of lifetimes, homes or placement, so that a
//! mistake in those is not repeated here.

use std::ops::Range;

use despina_tensor::{ALIGNMENT, Context, Result, ensure};

use crate::{Location, Plan, PlannedTensor, Program, SlotId};

struct Memory<'a> {
    tensors: &'a [PlannedTensor],
    work_size: usize,
    /// Whether the bytes of each slot hold its value at this moment.
    intact: Vec<bool>,
    /// The intact slots that a write could reach.
    exposed: Vec<SlotId>,
}

type Region = (Location, Range<usize>);

fn overlap(a: &Region, b: &Region) -> bool {
    a.0 == b.0 && a.1.start.max(b.1.start) < a.1.end.min(b.1.end)
}

pub(super) fn verify<R>(program: &Program, plan: &Plan<R>) -> Result<()> {
    let given =
        |location| matches!(location, Location::Input(_) | Location::Weights | Location::Nowhere);
    let intact = plan.tensors.iter().map(|tensor| given(tensor.location)).collect();
    let mut memory =
        Memory { tensors: &plan.tensors, work_size: plan.work_size, intact, exposed: Vec::new() };
    for (step, planned) in program.steps.iter().zip(&plan.steps) {
        let inputs = Vec::from_iter(step.inputs.iter().flatten().copied());
        let scratch =
            planned.as_ref().map(|planned| (planned.scratch.clone(), planned.kernel.scratch));
        memory
            .step(program, &inputs, &step.outputs, scratch)
            .context(|| format!("the memory plan is wrong at {step}"))?;
    }
    for (index, &slot) in program.outputs.iter().enumerate() {
        let delivered =
            memory.intact[slot] && plan.tensors[slot].location == Location::Output(index);
        ensure!(delivered, Internal, "the memory plan does not deliver output {index}");
    }
    Ok(())
}

impl Memory<'_> {
    fn region(&self, slot: SlotId) -> Region {
        (self.tensors[slot].location, self.tensors[slot].range.clone())
    }

    /// `scratch` is its range and the size that the kernel needs, if a kernel runs.
    fn step(
        &mut self,
        program: &Program,
        inputs: &[SlotId],
        outputs: &[SlotId],
        scratch: Option<(Range<usize>, usize)>,
    ) -> Result<()> {
        ensure!(
            inputs.iter().all(|&slot| self.intact[slot]),
            Internal,
            "an input has been overwritten"
        );
        for &slot in outputs {
            let size = self.tensors[slot].shape.iter().product::<usize>()
                * program.slots[slot].fact.dtype.size();
            ensure!(self.region(slot).1.len() == size, Internal, "an output has the wrong size");
            let viewed =
                size == 0 || inputs.first().is_some_and(|&x| self.region(x) == self.region(slot));
            ensure!(scratch.is_some() || viewed, Internal, "nothing writes an output");
        }
        if let Some((scratch, needed)) = scratch {
            ensure!(scratch.len() == needed, Internal, "the scratch has the wrong size");
            let mut used = Vec::from_iter(inputs.iter().map(|&slot| self.region(slot)));
            for region in outputs
                .iter()
                .map(|&slot| self.region(slot))
                .chain([(Location::Work, scratch)])
                .collect::<Vec<_>>()
            {
                ensure!(
                    !used.iter().any(|other| overlap(&region, other)),
                    Internal,
                    "two of its buffers overlap"
                );
                self.write(&region)?;
                used.push(region);
            }
        }
        outputs.iter().for_each(|&slot| self.intact[slot] = true);
        self.exposed.extend(outputs);
        Ok(())
    }

    fn write(&mut self, region @ (location, range): &Region) -> Result<()> {
        let allowed = match location {
            Location::Work => range.start.is_multiple_of(ALIGNMENT) && range.end <= self.work_size,
            Location::Output(_) => range.start == 0,
            _ => false,
        };
        ensure!(allowed, Internal, "it would write {range:?} of {location:?}");
        self.exposed.retain(|&slot| {
            let tensor = &self.tensors[slot];
            self.intact[slot] = !overlap(region, &(tensor.location, tensor.range.clone()));
            self.intact[slot]
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use despina_kernels::{Arithmetic, Isa};
    use despina_ops::Host;

    use super::*;
    use crate::{FusedGraph, Settings};

    #[test]
    fn spoilt_plans_are_refused() {
        let model = include_bytes!("../../../despina/tests/models/encoder.onnx");
        let (source, _retained, _) = crate::parse(model[..].into(), &Settings::default()).unwrap();
        let host = Host { isa: Isa::best(), threads: 2, arithmetic: Arithmetic::default() };
        let program = Program::new(&FusedGraph::new(&source), &host);
        let attention = program.steps.iter().position(|step| step.label == "Attention").unwrap();
        let (values, context) =
            (program.steps[attention].inputs[2].unwrap(), program.steps[attention].outputs[0]);
        // The residual: it is written before attention, and read after it.
        let norm =
            program.steps.iter().find(|step| step.label == "LayerNormalization").unwrap().outputs
                [0];
        let onto = |plan: &mut Plan, slot: SlotId| {
            plan.tensors[context].range = plan.tensors[slot].range.clone()
        };

        type Spoil<'a> = &'a dyn Fn(&mut Plan);
        let cases: [(Spoil, &str); 7] = [
            (&|plan| onto(plan, values), "two of its buffers overlap"),
            (&|plan| plan.tensors[context].range.end -= 4, "wrong size"),
            (&|plan| plan.tensors[context].location = Location::Weights, "it would write"),
            (&|plan| plan.work_size -= ALIGNMENT, "it would write"),
            (&|plan| plan.steps[attention] = None, "nothing writes"),
            (
                &|plan| plan.tensors[program.outputs[0]].location = Location::Output(9),
                "does not deliver",
            ),
            (
                &|plan| {
                    let old = plan.tensors[context].range.clone();
                    let moved = plan.tensors[norm].range.clone();
                    plan.tensors[context..=context + 2]
                        .iter_mut()
                        .filter(|t| t.range == old)
                        .for_each(|t| t.range = moved.clone());
                },
                "has been overwritten",
            ),
        ];
        for (spoil, expected) in cases {
            let mut plan = program.plan(&host, &[&[2, 7], &[2, 7]], usize::MAX).unwrap();
            spoil(&mut plan);
            let error = verify(&program, &plan).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
