//! Between floats and bytes, with one scale and one zero point.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::lanes::{Floats, Integers, with_integers};
use crate::simd::{Simd, Vector};
use crate::{Cpu, Isa};

/// Bytes that stand for `(byte - zero) * scale`. Neither list is empty, and each repeats over the
/// rows of a left operand, or the columns of a right one.
#[derive(Clone, Copy)]
pub struct Quantized<'a> {
    pub bytes: &'a [u8],
    pub signed: bool,
    pub scales: &'a [f32],
    pub zeros: &'a [u8],
}

impl Quantized<'_> {
    pub fn grid(&self, index: usize) -> Grid {
        let (scale, zero) =
            (self.scales[index % self.scales.len()], self.zeros[index % self.zeros.len()]);
        Grid { scale, zero, signed: self.signed }
    }
}

/// The 256 numbers that a byte can stand for.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub scale: f32,
    pub zero: u8,
    pub signed: bool,
}

impl Grid {
    /// The bit to flip for an unsigned byte in the same order.
    #[inline(always)]
    pub(super) fn flip(&self) -> u8 {
        u8::from(self.signed) << 7
    }

    #[inline(always)]
    pub(super) fn unsigned_zero(&self) -> u8 {
        self.zero ^ self.flip()
    }

    #[inline(always)]
    pub(super) fn load<T: Integers>(&self, ints: T, bytes: &[u8]) -> Floats<T> {
        let unsigned = ints.xor(ints.widen(bytes), ints.splat(self.flip().into()));
        let steps = ints.sub(unsigned, ints.splat(self.unsigned_zero().into()));
        ints.to_floats(steps) * ints.floats().splat(self.scale)
    }

    /// Stores the bytes nearest to `steps` from the zero point. A NaN gives the lowest.
    #[inline(always)]
    pub(super) fn store<T: Integers>(&self, ints: T, bytes: &mut [u8], steps: Floats<T>) {
        let (simd, below) = (ints.floats(), f32::from(self.unsigned_zero()));
        let steps = steps.max(simd.splat(-below)).min(simd.splat(255.0 - below));
        ints.narrow(bytes, ints.add(ints.round(steps), ints.splat(self.zero.into())));
    }

    pub(super) fn quantize(self, isa: Isa, input: &[f32], output: &mut [u8]) {
        let input = &input[..output.len()];
        with_integers!(isa, ints => {
            let (grid, simd) = (self, ints.floats());
            simd.each(input.len(), #[inline(always)] |at| {
                let steps = simd.load(&input[at.clone()]) / simd.splat(grid.scale);
                grid.store(ints, &mut output[at], steps);
            })
        })
    }

    pub(super) fn dequantize(self, isa: Isa, input: &[u8], output: &mut [f32]) {
        let input = &input[..output.len()];
        with_integers!(isa, ints => {
            let (grid, simd) = (self, ints.floats());
            simd.each(input.len(), #[inline(always)] |at| {
                simd.store(&mut output[at.clone()], grid.load(ints, &input[at]));
            })
        })
    }
}

/// Quantises to the unsigned grid that spans the input and zero, and returns it.
pub fn quantize_dynamically(cpu: &Cpu, input: &[f32], output: &mut [u8]) -> Grid {
    // Floats without a sign are in the order of their bits.
    let reach = [AtomicU32::new(0), AtomicU32::new(0)];
    cpu.for_each_part(output, 1, |first, part| {
        let input = &input[first..][..part.len()];
        let found = with_integers!(cpu.isa, ints => reach_from_zero(ints.floats(), input));
        for (reach, found) in reach.iter().zip(found) {
            reach.fetch_max(found.abs().to_bits(), Relaxed);
        }
    });
    let [below, above] = reach.map(|reach| f32::from_bits(reach.into_inner()));
    let scale = if below + above == 0.0 { 1.0 } else { (below + above) / 255.0 };
    let grid = Grid { scale, zero: (below / scale).round_ties_even() as u8, signed: false };
    cpu.for_each_part(output, 1, |first, output| grid.quantize(cpu.isa, &input[first..], output));
    grid
}

/// How far the elements go below zero, and above.
#[inline(always)]
fn reach_from_zero<S: Simd>(simd: S, input: &[f32]) -> [f32; 2] {
    let zero = simd.splat(0.0);
    let (mut least, mut most) = (zero, zero);
    simd.each(
        input.len(),
        #[inline(always)]
        |at| {
            let x = simd.load(&input[at]);
            (least, most) = (x.min(least), x.max(most));
        },
    );
    [(zero - least).largest(), most.largest()]
}
