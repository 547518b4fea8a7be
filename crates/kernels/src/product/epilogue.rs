//! What happens to a sum on its way to the output.

use std::ops::Range;

use super::finish::{Finish, activate_target};
use super::{Matrix, Sums};
use crate::isa::dispatch;
use crate::simd::prefetch;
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
            for line in 0..target.columns.len().div_ceil(LINE) {
                let column = target.columns.start + line * LINE;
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
        let finish = Finish::unwatched(self);
        dispatch!(isa, simd => {
            let columns = finish.columns(simd, target.columns.clone());
            for (row, sums) in target.rows.clone().zip(&sums.0) {
                // SAFETY: the caller has these elements alone.
                let mut row = unsafe { columns.row(target, row) };
                simd.each(target.columns.len(), #[inline(always)] |at| {
                    row.store(at.start, simd.load(&sums[at]))
                });
            }
        });
        // SAFETY: as above.
        unsafe { activate_target(isa, self.split_activation().1, target) };
    }
}
