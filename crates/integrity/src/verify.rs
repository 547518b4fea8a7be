//! The guard of the level `verify`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use despina_compiler::{Program, SlotId, Step};
use despina_kernels::{Audit, Cpu, Judgement};
use despina_ops::{Call, Gather, Inputs};
use despina_runtime::{Guard, KernelRun};
use despina_tensor::{DType, Result, TensorView};

use crate::Symptom;
use crate::alarm::Findings;
use crate::ledger::{BLOCK, Ledger};

/// The bytes of weights that make a task worth handing to another thread.
const PART: usize = 32 * BLOCK;

pub struct Verifier<'a> {
    program: &'a Program,
    ledger: &'a Ledger,
    /// The length and the digest of each tensor when it was written, by its home.
    digests: Vec<Option<(usize, u64)>>,
    pub findings: Findings,
}

/// The same call, for the length of one use.
pub fn call_again(kernel: &KernelRun, cpu: &Cpu, call: &mut Call) -> Result<()> {
    let inputs = Inputs(&|index| call.inputs.0(index));
    kernel(Call { cpu, inputs, outputs: &mut *call.outputs, scratch: &mut *call.scratch })
}

impl<'a> Verifier<'a> {
    pub fn new(program: &'a Program, ledger: &'a Ledger) -> Self {
        Self {
            program,
            ledger,
            digests: vec![None; program.slots.len()],
            findings: Findings::default(),
        }
    }

    fn digest(&mut self, slot: SlotId) -> &mut Option<(usize, u64)> {
        &mut self.digests[self.program.slots[slot].home]
    }

    /// What the guard has not seen written, such as a string, has no digest.
    fn expect_unchanged(
        &mut self,
        slot: SlotId,
        len: usize,
        digest: impl FnOnce() -> u64,
        step: Option<usize>,
    ) {
        if self.digest(slot).is_some_and(|known| known.0 == len && known.1 != digest()) {
            let home = self.program.slots[slot].home;
            let is_input =
                self.program.inputs.iter().any(|&input| self.program.slots[input].home == home);
            self.findings.raise(if is_input { Symptom::Input } else { Symptom::Activation }, step);
        }
    }

    /// Of a table, only the rows that the step has looked up.
    fn has_intact_weights(
        &self,
        step: &Step,
        (input, weight): (usize, usize),
        call: &Call,
    ) -> bool {
        let size = self.ledger.size(weight).expect("one of the program's");
        let fact = |input: usize| &self.program.slots[step.inputs[input].expect("present")].fact;
        let is_table = input == 0
            && step.op.downcast::<Gather>().is_some_and(|op| op.is_on_first_axis(fact(0).rank()));
        let count = fact(input)
            .shape
            .first()
            .and_then(|dim| dim.size())
            .filter(|&count| is_table && count > 0);
        if let Some(count) = count.filter(|_| call.outputs[0].len() < size) {
            let is_intact = |index: i64| {
                let row = index.rem_euclid(count as i64) as usize;
                self.ledger.is_intact(weight, row * (size / count)..(row + 1) * (size / count))
            };
            return match fact(1).dtype {
                DType::I32 => {
                    call.inputs.get::<i32>(1).iter().all(|&index| is_intact(index.into()))
                }
                _ => call.inputs.get::<i64>(1).iter().all(|&index| is_intact(index)),
            };
        }
        let (ledger, is_intact) = (self.ledger, AtomicBool::new(true));
        call.cpu.team.for_each(size.div_ceil(PART), &|task, _| {
            is_intact.fetch_and(ledger.is_intact(weight, task * PART..(task + 1) * PART), Relaxed);
        });
        is_intact.into_inner()
    }
}

impl Guard for Verifier<'_> {
    fn take(&mut self, cpu: &Cpu, slot: SlotId, input: TensorView) {
        *self.digest(slot) = Some((input.bytes().len(), cpu.digest(input.bytes())));
    }

    fn run(&mut self, index: usize, kernel: &KernelRun, mut call: Call) -> Result<()> {
        let (program, cpu) = (self.program, call.cpu);
        let step = &program.steps[index];
        let packed =
            step.inputs.iter().flatten().find(|&&slot| program.slots[slot].packing.is_some());
        let packed = packed.and_then(|&slot| program.weight_of(slot));
        let audit = Audit::new(packed.and_then(|weight| self.ledger.checksums(weight)));
        let mut result = call_again(kernel, &Cpu { audit: Some(&audit), ..*cpu }, &mut call);
        let judgement = audit.judgement();
        let digest = |bytes: &[u8]| audit.digest_of(bytes).unwrap_or_else(|| cpu.digest(bytes));
        for (&slot, output) in step.outputs.iter().zip(&*call.outputs) {
            *self.digest(slot) = Some((output.len(), digest(output)));
        }
        let repeats = judgement == Judgement::Unknown && result.is_ok() && !step.op.is_random();
        if repeats {
            result = call_again(kernel, cpu, &mut call);
        }

        // What a step has read is checked after it, and a fault there explains any other.
        for (input, slot) in step.inputs.iter().enumerate() {
            let Some((slot, bytes)) = slot.zip(call.inputs.0(input)) else { continue };
            match program.weight_of(slot) {
                None if repeats => {
                    self.expect_unchanged(slot, bytes.len(), || cpu.digest(bytes), Some(index))
                }
                None => self.expect_unchanged(slot, bytes.len(), || digest(bytes), Some(index)),
                Some(weight) if Some(weight) == packed && judgement != Judgement::Unknown => {}
                Some(weight) if self.has_intact_weights(step, (input, weight), &call) => {}
                Some(_) => self.findings.raise(Symptom::Weights, Some(index)),
            }
        }
        if judgement == Judgement::Wrong {
            self.findings.raise(Symptom::Checksum, Some(index));
        }
        for (&slot, output) in step.outputs.iter().zip(&*call.outputs).filter(|_| repeats) {
            if result.is_err() || *self.digest(slot) != Some((output.len(), cpu.digest(output))) {
                self.findings.raise(Symptom::Repetition, Some(index));
            }
        }
        result
    }

    fn give(&mut self, cpu: &Cpu, slot: SlotId, output: &[u8]) {
        self.expect_unchanged(slot, output.len(), || cpu.digest(output), None);
        if let Some(weight) = self.program.weight_of(slot)
            && !self.ledger.is_intact(weight, 0..output.len())
        {
            self.findings.raise(Symptom::Weights, None);
        }
    }
}
