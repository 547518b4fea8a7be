//! What happens to an integer sum on its way to the output.

use std::ops::Range;

use bytemuck::{Pod, cast_slice_mut};

use super::lanes::{Floats, Integers, with_integers};
use super::packing::{LINE, STRIP};
use super::{Grid, Quantized, Sums, TILE_COLUMNS, TILE_ROWS};
use crate::activation::activate_in_place;
use crate::simd::{Simd, Vector};
use crate::threads::Disjoint;
use crate::{Activation, Isa};

/// One term for each column.
#[derive(Clone, Copy)]
pub enum Bias<'a> {
    None,
    /// Added to the sums before they are scaled.
    Steps(&'a [i32]),
    Reals(&'a [f32]),
}

/// What the output holds.
#[derive(Clone, Copy)]
pub enum Outcome {
    /// `i32`, to which no scale, residual or activation applies.
    Sums,
    Reals,
    Bytes(Grid),
}

/// `activation(sum * scales + bias + residual)`.
#[derive(Clone, Copy)]
pub struct IntegerEpilogue<'a> {
    pub bias: Bias<'a>,
    /// It has the shape of the output.
    pub residual: Option<&'a [f32]>,
    pub activation: Activation,
    pub outcome: Outcome,
}

/// What a tile's columns know about the right operand.
pub(super) struct Columns {
    /// Among those of all the right operand's matrices.
    range: Range<usize>,
    /// Signed, like the packed bytes.
    pub zeros: [i32; TILE_COLUMNS],
    /// Of each column less its zero point.
    sums: [i32; TILE_COLUMNS],
    scales: [f32; TILE_COLUMNS],
}

/// The elements for `range`, of a list that has one for all, or repeats for each matrix.
fn spread<T: Copy + Default>(values: &[T], range: &Range<usize>) -> [T; TILE_COLUMNS] {
    let mut spread = [T::default(); TILE_COLUMNS];
    let used = &mut spread[..range.len()];
    match values {
        &[only] => used.fill(only),
        _ => used.copy_from_slice(&values[range.start % values.len()..][..range.len()]),
    }
    spread
}

impl Columns {
    /// `right` holds their strips.
    pub fn new(right: &Quantized, strip_len: usize, depth: usize, range: Range<usize>) -> Self {
        let (mut zeros, mut sums) = ([0; TILE_COLUMNS], [0i32; TILE_COLUMNS]);
        let flip = if right.signed { 0 } else { 0x80 };
        for (zero, byte) in zeros[..range.len()].iter_mut().zip(spread(right.zeros, &range)) {
            *zero = i32::from((byte ^ flip) as i8);
        }
        let strips = right.bytes.chunks_exact(strip_len).take(range.len().div_ceil(STRIP));
        for (sums, strip) in sums.chunks_exact_mut(STRIP).zip(strips) {
            cast_slice_mut(sums).copy_from_slice(&strip[strip_len - LINE..]);
        }
        for (sum, zero) in sums.iter_mut().zip(zeros) {
            *sum = sum.wrapping_sub(zero.wrapping_mul(depth as i32));
        }
        Self { scales: spread(right.scales, &range), zeros, sums, range }
    }
}

/// `activation((sum + offset) * scale + bias + residual) * rescale`, for each of a tile's columns.
#[repr(C, align(64))]
pub(super) struct Terms {
    offsets: [i32; TILE_COLUMNS],
    scales: [f32; TILE_COLUMNS],
    biases: [f32; TILE_COLUMNS],
    rescale: f32,
}

/// The part of an output that some rows of a tile fill.
#[derive(Clone)]
pub(super) struct Target<'a> {
    pub output: Disjoint<'a, u8>,
    /// In elements: where the tile's first row starts, and the distance to the next.
    pub start: usize,
    pub stride: usize,
    /// Within the tile.
    pub rows: Range<usize>,
    pub columns: usize,
}

impl IntegerEpilogue<'_> {
    /// For rows of the left operand that are on the grid `left`.
    pub(super) fn terms(&self, left: Grid, columns: &Columns) -> Terms {
        let zero = i32::from(left.unsigned_zero());
        let mut offsets = columns.sums.map(|sum| sum.wrapping_mul(-zero));
        let mut scales = columns.scales.map(|scale| left.scale * scale);
        let (mut biases, mut steps, mut rescale) = ([0.0; TILE_COLUMNS], [0; TILE_COLUMNS], 1.0);
        match self.bias {
            Bias::None => {}
            Bias::Steps(values) => steps = spread(values, &columns.range),
            Bias::Reals(values) => biases = spread(values, &columns.range),
        }
        if let Outcome::Bytes(grid) = self.outcome {
            if let Bias::Reals(_) = self.bias {
                steps = take_whole_steps(&mut biases, &scales);
            }
            // One rounding less, where the activation allows it.
            if matches!(self.activation, Activation::Identity | Activation::Relu)
                && self.residual.is_none()
                && grid.scale > 0.0
            {
                [scales, biases] = [scales, biases].map(|all| all.map(|x| x / grid.scale));
            } else {
                rescale = grid.scale.recip();
            }
        }
        offsets.iter_mut().zip(steps).for_each(|(sum, steps)| *sum = sum.wrapping_add(steps));
        Terms { offsets, scales, biases, rescale }
    }

    /// # Safety
    /// Nothing else may be using the target's elements.
    pub(super) unsafe fn apply(&self, isa: Isa, terms: &Terms, sums: &mut Sums, target: &Target) {
        if let Outcome::Sums = self.outcome {
            for row in target.rows.clone() {
                // SAFETY: the caller has these elements alone.
                let output = unsafe { target.elements::<i32>(row, 0..target.columns) };
                for (output, (sum, offset)) in
                    output.iter_mut().zip(sums.0[row].iter().zip(&terms.offsets))
                {
                    *output = sum.wrapping_add(*offset);
                }
            }
            return;
        }
        // SAFETY: the caller has these elements alone.
        with_integers!(isa, ints => unsafe { self.finish(ints, isa, terms, sums, target.clone()) })
    }

    /// # Safety
    /// As for `apply`.
    #[inline(always)]
    unsafe fn finish<T: Integers>(
        &self,
        ints: T,
        isa: Isa,
        terms: &Terms,
        sums: &mut Sums,
        target: Target,
    ) {
        let (simd, Self { residual, activation, outcome, .. }) = (ints.floats(), *self);
        // The common activations are a floor. The others take a pass of their own over the tile.
        let floor =
            simd.splat(if activation == Activation::Relu { 0.0 } else { f32::NEG_INFINITY });
        let separate = !matches!(activation, Activation::Identity | Activation::Relu);
        let (rescale, rows) =
            (simd.splat(terms.rescale), target.rows.start..target.rows.end.min(TILE_ROWS));
        let store = std::convert::identity(
            #[inline(always)]
            |row, at, real: Floats<T>| {
                // SAFETY: the caller has these elements alone.
                unsafe {
                    match outcome {
                        Outcome::Bytes(grid) => {
                            grid.store(ints, target.elements(row, at), real * rescale)
                        }
                        _ => simd.store(target.elements(row, at), real),
                    }
                }
            },
        );
        simd.each(
            target.columns.min(TILE_COLUMNS),
            #[inline(always)]
            |at| {
                let lanes = at.start..at.start + T::LANES;
                let offset = ints.load(&terms.offsets[lanes.clone()]);
                let scale = simd.load(&terms.scales[lanes.clone()]);
                let bias = simd.load(&terms.biases[lanes.clone()]);
                for row in rows.clone() {
                    let sum = &mut sums.0[row][lanes.clone()];
                    let mut real =
                        ints.to_floats(ints.add(ints.load(sum), offset)).mul_add(scale, bias);
                    if let Some(residual) = residual {
                        real =
                            real + simd.load(&residual[target.place(row, at.start)..][..at.len()]);
                    }
                    match separate {
                        true => simd.store(cast_slice_mut(sum), real),
                        false => store(row, at.clone(), floor.max(real)),
                    }
                }
            },
        );
        if separate {
            activate_in_place(isa, activation, sums.reals()[rows.clone()].as_flattened_mut());
            for (row, reals) in rows.clone().zip(&sums.reals()[rows]) {
                simd.each(
                    target.columns,
                    #[inline(always)]
                    |at| store(row, at.clone(), simd.load(&reals[at])),
                );
            }
        }
    }
}

impl Target<'_> {
    #[inline(always)]
    fn place(&self, row: usize, column: usize) -> usize {
        self.start + row * self.stride + column
    }

    /// # Safety
    /// Nothing else may use them while the result lives.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    unsafe fn elements<E: Pod>(&self, row: usize, columns: Range<usize>) -> &mut [E] {
        let (start, size) = (self.place(row, columns.start), size_of::<E>());
        // SAFETY: the caller has these elements alone.
        cast_slice_mut(unsafe { self.output.slice(start * size, columns.len() * size) })
    }
}

/// Moves what it can of each bias into the exact sum. Of a bias that was quantised on the scale of
/// the sums, nothing remains, so a dequantised bias gives the bits of the integer one.
fn take_whole_steps(
    biases: &mut [f32; TILE_COLUMNS],
    scales: &[f32; TILE_COLUMNS],
) -> [i32; TILE_COLUMNS] {
    const LIMIT: f32 = (1 << 22) as f32;
    std::array::from_fn(|column| {
        let steps = biases[column] / scales[column];
        let whole = if steps.abs() < LIMIT { (steps + 3.0 * LIMIT) - 3.0 * LIMIT } else { 0.0 };
        biases[column] -= whole * scales[column];
        whole as i32
    })
}
