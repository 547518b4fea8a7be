//! Many tiles in one call, from the first step of depth to the output.
//!
//! Where the depth is short, preparing a tile and finishing it cost as much as summing it. Tiles
//! whose rows are evenly spaced need no preparing, and are finished in registers.

use arrayvec::ArrayVec;

use super::epilogue::Target;
use super::finish::activate_rows;
use super::microkernel::multiply_run;
use super::{Epilogue, Matrix, TILE_ROWS};
use crate::isa::dispatch;
use crate::simd::{Simd, Vector, prefetch};
use crate::{Isa, math};

/// Where the runs of a row start, in rising order, and the depth of each.
pub(super) struct RunPattern {
    pub starts: ArrayVec<usize, 32>,
    pub depth: usize,
}

/// One panel of some whole tiles.
pub(super) struct Sweep<'a> {
    /// From the target's first row on.
    pub left: Matrix<'a>,
    pub runs: &'a RunPattern,
    pub panel: &'a [f32],
    pub epilogue: &'a Epilogue<'a>,
    pub target: Target<'a>,
    /// As in a [pass](super::microkernel::Pass).
    pub ahead: (*const f32, usize),
}

impl Sweep<'_> {
    /// # Safety
    /// Nothing else may be using the target's elements.
    pub unsafe fn compute(&self, isa: Isa) {
        // SAFETY: the caller has the target.
        dispatch!(isa, simd => unsafe { self.by_width(simd) });
        let Target { output, stride, rows, columns } = &self.target;
        let first = rows.start * stride + columns.start;
        let (count, len) = match columns.len() {
            len if len == *stride => (1, rows.len() * len),
            len => (rows.len(), len),
        };
        // SAFETY: the caller has the target, and each row is asked for once.
        let row = |row: usize| unsafe { output.slice(first + row * stride, len) };
        activate_rows(isa, self.epilogue.split_activation().1, count, &row);
    }

    /// # Safety
    /// As for [`compute`](Self::compute).
    #[inline(always)]
    unsafe fn by_width<S: Simd>(&self, simd: S) {
        // SAFETY: the caller has the target.
        unsafe {
            match self.target.columns.len().div_ceil(S::LANES) {
                1 => self.kernel::<S, 1>(simd),
                2 => self.kernel::<S, 2>(simd),
                3 if S::PANEL_VECTORS >= 3 => self.kernel::<S, 3>(simd),
                4 if S::PANEL_VECTORS >= 4 => self.kernel::<S, 4>(simd),
                vectors => unreachable!("a panel of {vectors} vectors"),
            }
        }
    }

    /// # Safety
    /// As for [`compute`](Self::compute).
    #[allow(clippy::needless_range_loop)]
    #[inline(always)]
    unsafe fn kernel<S: Simd, const VECTORS: usize>(&self, simd: S) {
        let Epilogue { scale, bias, residual, activation: _ } = *self.epilogue;
        let ([low, high], _) = self.epilogue.split_activation();
        let Target { output, stride, ref rows, ref columns } = self.target;
        let (Matrix { data, stride: left_stride }, depth) = (self.left, self.runs.depth);
        let (starts, len, run_len) =
            (&self.runs.starts[..], columns.len(), depth * VECTORS * S::LANES);
        let reach = starts.iter().max().map_or(0, |start| start + depth);
        assert!(
            rows.len() % TILE_ROWS == 0 && (rows.len() - 1) * left_stride + reach <= data.len()
        );
        assert!(len > (VECTORS - 1) * S::LANES && starts.len() * run_len <= self.panel.len());
        let bias = &bias.map_or(&super::ZEROS[..], |bias| &bias[columns.start..])[..len];

        let (mut left, mut ahead) = (data.as_ptr(), self.ahead);
        for first in rows.clone().step_by(TILE_ROWS) {
            for row in first..first + TILE_ROWS {
                for line in 0..(VECTORS * S::LANES).div_ceil(16) {
                    prefetch(output.address(row * stride + columns.start + line * 16));
                    if let Some(Matrix { data, stride }) = residual {
                        prefetch(
                            data.as_ptr().wrapping_add(row * stride + columns.start + line * 16),
                        );
                    }
                }
            }
            let (mut tile, mut weights) =
                ([[simd.splat(0.0); VECTORS]; TILE_ROWS], self.panel.as_ptr());
            for start in starts {
                let rows = std::array::from_fn(|row| left.wrapping_add(start + row * left_stride));
                // SAFETY: the assertions cover the last run of the last row, and its weights.
                unsafe { multiply_run(simd, (rows, weights), depth, &mut ahead, &mut tile) };
                weights = weights.wrapping_add(run_len);
            }
            left = left.wrapping_add(TILE_ROWS * left_stride);

            // Written out, because only constant indices keep the tile in registers.
            macro_rules! finish {
                ($($row:literal)+) => {$(
                    // SAFETY: the row is the caller's.
                    let values = unsafe { output.slice((first + $row) * stride + columns.start, len) };
                    let terms = match residual {
                        Some(matrix) => &matrix.row(first + $row, columns.start)[..len],
                        None => &super::ZEROS[..len],
                    };
                    for vector in 0..VECTORS {
                        let at = vector * S::LANES;
                        let sum = tile[$row][vector].mul_add(simd.splat(scale), simd.load(&bias[at..]));
                        let value = math::clip(simd, sum + simd.load(&terms[at..]), low, high);
                        simd.store(&mut values[at..], value);
                    }
                )+};
            }
            const { assert!(TILE_ROWS == 6) };
            finish!(0 1 2 3 4 5);
        }
    }
}
