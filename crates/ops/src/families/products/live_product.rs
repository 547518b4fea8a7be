//! A matrix product that leaves out the rows of padded tokens.

use despina_kernels::{Arithmetic, Cpu, Packing};
use despina_tensor::{ALIGNMENT, Result};

use super::{MatMul, RESIDUAL};
use crate::{Call, Fact, Host, Inputs, Kernel, Op, Operand, Operands, Site};

/// A flag for each row, of which at least one is set.
pub const LIVE: usize = RESIDUAL + 1;

/// Multiplies the live rows as one dense matrix, and gives zeros for the others.
///
/// The product has one matrix of weights, a left operand that is not transposed, and no bias but
/// one for each column.
#[derive(Debug)]
pub struct LiveProduct {
    pub product: MatMul,
    /// Whether the left operand, and the output, have their live rows first. That saves the copies
    /// between two such products.
    pub dense: [bool; 2],
}

impl Op for LiveProduct {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        self.product.infer(Operands(&inputs.0[..LIVE]))
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let inputs = Operands(&site.inputs.0[..LIVE]);
        let Kernel { run, scratch, flops } = self.product.prepare(&Site { inputs, ..*site }, host);
        let bytes = |fact: &Fact| fact.bytes().expect("concrete");
        let (rows, [dense_left, dense_output]) = (bytes(&site.inputs[LIVE]), self.dense);
        let [left_row, output_row] = [&inputs[0], &site.outputs[0]].map(|fact| bytes(fact) / rows);
        // The bytes of a row in the copies of the left operand, the residual and the output.
        let widths = [
            if dense_left { 0 } else { left_row },
            inputs.get(RESIDUAL).map_or(0, |_| output_row),
            if dense_output { 0 } else { output_row },
        ];
        let lens = widths.map(|width| (rows * width).next_multiple_of(ALIGNMENT));
        let kernel = Kernel::fallible(move |call| {
            let live = call.inputs.get::<u8>(LIVE);
            if !live.contains(&0) {
                return run(call);
            }
            let (Call { cpu, inputs, outputs, mut scratch }, count) = (call, count_live(live));
            let [left, residual, result] = [0, 1, 2].map(|part| {
                &mut scratch.split_off_mut(..lens[part]).expect("planned")[..count * widths[part]]
            });
            for (index, copy) in [(0, &mut *left), (RESIDUAL, &mut *residual)] {
                if !copy.is_empty() {
                    gather(cpu, live, inputs.get(index), copy);
                }
            }
            let (left, residual) = (&*left, &*residual);
            let dense = |index: usize| match index {
                0 if dense_left => Some(&inputs.get(0)[..count * left_row]),
                0 => Some(left),
                RESIDUAL => inputs.0(index).and(Some(residual)),
                _ => inputs.0(index),
            };
            let (front, rest) = outputs[0].split_at_mut(count * output_row);
            let target = if dense_output { front } else { &mut *result };
            run(Call { cpu, inputs: Inputs(&dense), outputs: &mut [target], scratch })?;
            if dense_output {
                cpu.for_each_part(rest, output_row, |_, rest| rest.fill(0));
            } else {
                scatter(cpu, live, result, outputs[0]);
            }
            Ok(())
        });
        Kernel { scratch: lens.into_iter().fold(scratch, usize::saturating_add), flops, ..kernel }
    }

    fn operand(&self, index: usize) -> Operand {
        self.product.operand(index)
    }

    fn packing(&self, index: usize, inputs: Operands, arithmetic: Arithmetic) -> Option<Packing> {
        self.product.packing(index, Operands(&inputs.0[..LIVE]), arithmetic)
    }
}

fn count_live(flags: &[u8]) -> usize {
    flags.iter().filter(|&&flag| flag != 0).count()
}

/// Splits rows of `width` bytes into few parts, since each counts the flags before its own.
fn for_each_share(
    cpu: &Cpu,
    rows: &mut [u8],
    width: usize,
    body: impl Fn(usize, &mut [u8]) + Sync,
) {
    let share = (rows.len() / width).div_ceil(4 * cpu.team.threads());
    cpu.for_each_part(rows, share * width, |index, rows| body(index * share, rows));
}

fn gather(cpu: &Cpu, live: &[u8], whole: &[u8], dense: &mut [u8]) {
    let width = whole.len() / live.len();
    for_each_share(cpu, dense, width, |first, dense| {
        let rows = whole.chunks_exact(width).zip(live).filter(|(_, flag)| **flag != 0);
        for (to, (from, _)) in dense.chunks_exact_mut(width).zip(rows.skip(first)) {
            to.copy_from_slice(from);
        }
    });
}

fn scatter(cpu: &Cpu, live: &[u8], dense: &[u8], whole: &mut [u8]) {
    let width = whole.len() / live.len();
    for_each_share(cpu, whole, width, |first, whole| {
        let mut rows = dense[count_live(&live[..first]) * width..].chunks_exact(width);
        for (to, &flag) in whole.chunks_exact_mut(width).zip(&live[first..]) {
            match flag {
                0 => to.fill(0),
                _ => to.copy_from_slice(rows.next().expect("one for each flag")),
            }
        }
    });
}
