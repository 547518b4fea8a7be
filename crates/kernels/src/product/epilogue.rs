//! What happens to a sum on its way to the output.

use std::ops::Range;

use super::{Matrix, Sums, TILE_COLUMNS, ZEROS};
use crate::activation::with_activation;
use crate::isa::dispatch;
use crate::simd::{Simd, Vector, prefetch};
use crate::threads::Disjoint;
use crate::{Activation, Isa};

/// `activation(sum * scale + bias[column] + residual[row, column])`.
#[derive(Clone, Copy)]
pub struct Epilogue<'a> {
    pub scale: f32,
    pub bias: Option<&'a [f32]>,
    pub residual: Option<Matrix<'a>>,
    pub activation: Activation,
}

impl Default for Epilogue<'_> {
    fn default() -> Self {
        Self { scale: 1.0, bias: None, residual: None, activation: Activation::Identity }
    }
}

/// The part of an output that one tile fills.
pub(crate) struct Target<'a> {
    pub output: Disjoint<'a, f32>,
    pub stride: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Epilogue<'_> {
    /// The epilogue of a product whose columns, and whose output, start at these offsets.
    pub(crate) fn skip(&self, columns: usize, elements: usize) -> Self {
        let residual =
            self.residual.map(|matrix| Matrix { data: &matrix.data[elements..], ..matrix });
        Self { bias: self.bias.map(|bias| &bias[columns..]), residual, ..*self }
    }

    /// Starts the memory traffic of [`apply`](Self::apply), so that it overlaps with the summing.
    pub(crate) fn prefetch(&self, target: &Target) {
        const LINE: usize = 16;
        for row in target.rows.clone() {
            for line in 0..TILE_COLUMNS / LINE {
                let column = (target.columns.start + line * LINE).min(target.columns.end - 1);
                prefetch(target.output.address(row * target.stride + column));
                if let Some(residual) = self.residual {
                    prefetch(residual.data.as_ptr().wrapping_add(row * residual.stride + column));
                }
            }
        }
    }

    /// # Safety
    /// Nothing else may be using the target's elements.
    pub(crate) unsafe fn apply(&self, isa: Isa, sums: &Sums, target: &Target) {
        let Range { start: column, end } = target.columns;
        let bias = self.bias.map_or(&ZEROS[..], |bias| &bias[column..]);
        dispatch!(isa, simd => with_activation!(simd, self.activation, activation => {
            for (row, sums) in target.rows.clone().zip(&sums.0) {
                // SAFETY: the caller has these elements alone.
                let output = unsafe { target.output.slice(row * target.stride + column, end - column) };
                let residual = self.residual.map_or(&ZEROS[..], |matrix| matrix.row(row, column));
                self.finish_row(simd, [sums, bias, residual], activation, output);
            }
        }))
    }

    #[inline(always)]
    fn finish_row<S: Simd>(
        &self,
        simd: S,
        [sums, bias, residual]: [&[f32]; 3],
        activation: impl Fn(S::V) -> S::V,
        output: &mut [f32],
    ) {
        let (len, scale) = (output.len(), simd.splat(self.scale));
        let (sums, bias, residual) = (&sums[..len], &bias[..len], &residual[..len]);
        simd.each(
            len,
            #[inline(always)]
            |at| {
                let biased =
                    simd.load(&sums[at.clone()]).mul_add(scale, simd.load(&bias[at.clone()]));
                let value = activation(biased + simd.load(&residual[at.clone()]));
                simd.store(&mut output[at], value);
            },
        );
    }
}
