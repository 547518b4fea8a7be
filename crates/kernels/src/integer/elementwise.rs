//! Functions of quantised elements, whose floats stay in the first-level cache.

use super::lanes::with_integers;
use super::{Grid, Quantized};
use crate::activation::activate_in_place;
use crate::simd::Simd;
use crate::{Activation, Cpu, Isa};

const BLOCK: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combination {
    Add,
    Mul,
}

/// Quantises the activation of `first`, or of its combination with a `second` that is as long. The
/// bits are those of the separate operators.
pub fn combine_quantized(
    cpu: &Cpu,
    first: Quantized,
    second: Option<(Combination, Quantized)>,
    activation: Activation,
    grid: Grid,
    output: &mut [u8],
) {
    cpu.for_each_part(output, 1, |start, output| {
        let mut reals = [0.0; BLOCK];
        for (start, output) in (start..).step_by(BLOCK).zip(output.chunks_mut(BLOCK)) {
            let reals = &mut reals[..output.len()];
            first.grid(0).dequantize(cpu.isa, &first.bytes[start..], reals);
            if let Some((combination, second)) = second {
                combination.apply(cpu.isa, second.grid(0), &second.bytes[start..], reals);
            }
            activate_in_place(cpu.isa, activation, reals);
            grid.quantize(cpu.isa, reals, output);
        }
    });
}

impl Combination {
    fn apply(self, isa: Isa, grid: Grid, bytes: &[u8], reals: &mut [f32]) {
        let bytes = &bytes[..reals.len()];
        with_integers!(isa, ints => {
            let (combination, grid, simd) = (self, grid, ints.floats());
            simd.each(bytes.len(), #[inline(always)] |at| {
                let a = simd.load(&reals[at.clone()]);
                let b = grid.load(ints, &bytes[at.clone()]);
                simd.store(&mut reals[at], if combination == Self::Add { a + b } else { a * b });
            })
        })
    }
}
