//! What is kept of a matrix of weights `B`, so that `(A B) w` can be held to `A (B w)`.

use crate::Packing;
use crate::bf16::rounded_bits;

pub struct Checksums {
    /// The signs, and then the sums and the norms.
    numbers: Vec<f32>,
    pub(super) columns: usize,
    /// Whether the product rounds its operands to bfloat16.
    pub(super) rounds: bool,
}

/// Of either sign and from 1 to 2 in size, so that neither a swap nor a shared error cancels.
fn sign(column: usize) -> f32 {
    let mixed = (column as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    f32::from_bits((mixed >> 32) as u32 & 0x807f_ffff | 1f32.to_bits())
}

impl Checksums {
    /// Whether [`new`](Self::new) takes such weights: one matrix of floats, or the groups of one
    /// convolution. Those count as one matrix over all the channels, with zeros between the groups.
    pub fn suit(packing: &Packing, groups: usize) -> bool {
        packing.float_matrices().is_some_and(|(matrices, _)| matrices == 1 || matrices == groups)
    }

    /// From the weights as they were before packing.
    pub fn new(packing: &Packing, groups: usize, source: &[f32]) -> Option<Self> {
        let (matrices, [(outer, outer_stride), (inner, inner_stride), (columns, column_stride)]) =
            packing.float_matrices()?;
        let (depth, columns, rounds) = (outer * inner, matrices * columns, packing.is_bf16());
        let signs = Vec::from_iter((0..columns).map(sign));
        let weight = |&x: &f32| {
            let x = if rounds { f32::from_bits(rounded_bits(x)) } else { x };
            if x.abs() < f32::MIN_POSITIVE { 0.0 } else { f64::from(x) }
        };
        let add = |(sum, square): (f64, f64), (x, &sign): (f64, &f32)| {
            (sum + x * f64::from(sign), square + x * x)
        };
        // Either the rows or the columns are contiguous, and the loops follow that.
        let by_columns = groups > 1 || (column_stride == depth && depth > 1);
        let mut by_group = vec![(0.0, 0.0); groups * depth];
        if by_columns {
            for (index, (column, sign)) in source.chunks_exact(depth).zip(&signs).enumerate() {
                let totals = &mut by_group[index / (columns / groups) * depth..];
                for (total, x) in totals.iter_mut().zip(column.iter().map(weight)) {
                    *total = add(*total, (x, sign));
                }
            }
        }
        let totals = Vec::from_iter((0..groups * depth).map(|step| {
            let offset = step / (groups * inner) * outer_stride + step % inner * inner_stride;
            if by_columns {
                return by_group[step / inner % groups * depth + offset];
            }
            let row = source[offset..].iter().step_by(column_stride.max(1));
            row.map(weight).zip(&signs).fold((0.0, 0.0), add)
        }));
        let sums = totals.iter().map(|total| total.0 as f32);
        let numbers =
            signs.iter().copied().chain(sums).chain(totals.iter().map(|t| t.1.sqrt() as f32));
        Some(Self { numbers: numbers.collect(), columns, rounds })
    }

    pub(super) fn depth(&self) -> usize {
        (self.numbers.len() - self.columns) / 2
    }

    /// `w`, with a number for each column.
    pub(super) fn signs(&self) -> &[f32] {
        &self.numbers[..self.columns]
    }

    /// `B w`, with a number for each step of depth.
    pub(super) fn sums(&self) -> &[f32] {
        &self.numbers[self.columns..][..self.depth()]
    }

    /// The Euclidean norm of each row of `B`.
    pub(super) fn norms(&self) -> &[f32] {
        &self.numbers[self.columns + self.depth()..]
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.numbers)
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.numbers)
    }
}
