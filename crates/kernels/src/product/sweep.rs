//! Many tiles in one call, from the first step of depth to the output.
//!
//! Preparing a tile and finishing it can cost as much as summing a hundred steps. Tiles whose rows
//! are evenly spaced need no preparing, and are finished in registers.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::epilogue::Target;
use super::finish::UNCLAMPED;
use super::microkernel::multiply_run;
use super::tiling::Tiling;
use super::{Epilogue, Matrix, TILE_ROWS};
use crate::isa::dispatch;
use crate::simd::{Simd, Vector, prefetch};
use crate::{Isa, math};

/// A tile of fewer rows is not worth a kernel of its own.
pub(super) const FEWEST_ROWS: usize = 4;

/// Where the runs of a row start, in rising order, and the depth of each.
pub(super) struct RunPattern {
    pub starts: ArrayVec<usize, 32>,
    pub depth: usize,
}

/// One panel of some tiles. It applies all of the epilogue but an activation that is not a clamp.
pub(super) struct Sweep<'a> {
    /// From the target's first row on.
    pub left: Matrix<'a>,
    pub runs: &'a RunPattern,
    pub panel: &'a [f32],
    pub epilogue: &'a Epilogue<'a>,
    pub tiling: &'a Tiling,
    pub tiles: Range<usize>,
    pub target: Target<'a>,
    /// As in a [pass](super::microkernel::Pass).
    pub ahead: (*const f32, usize),
}

/// Where the next tile is. Moving these along costs far less than working them out for each tile.
struct Cursor {
    left: *const f32,
    output: *mut f32,
    residual: Option<(*const f32, usize)>,
    ahead: (*const f32, usize),
}

// Constant index loops unroll, which keeps the arrays in registers.
#[allow(clippy::needless_range_loop)]
impl Sweep<'_> {
    /// # Safety
    /// Nothing else may be using the target's elements.
    pub unsafe fn compute(&self, isa: Isa) {
        // SAFETY: the caller has the target.
        dispatch!(isa, simd => unsafe { self.by_width(simd) });
    }

    /// # Safety
    /// As for [`compute`](Self::compute).
    #[inline(always)]
    unsafe fn by_width<S: Simd>(&self, simd: S) {
        // SAFETY: the caller has the target.
        unsafe {
            match self.target.columns.len().div_ceil(S::LANES) {
                1 => self.each_tile::<S, 1>(simd),
                2 => self.each_tile::<S, 2>(simd),
                3 if S::PANEL_VECTORS >= 3 => self.each_tile::<S, 3>(simd),
                4 if S::PANEL_VECTORS >= 4 => self.each_tile::<S, 4>(simd),
                vectors => unreachable!("a panel of {vectors} vectors"),
            }
        }
    }

    /// # Safety
    /// As for [`compute`](Self::compute).
    #[inline(always)]
    unsafe fn each_tile<S: Simd, const VECTORS: usize>(&self, simd: S) {
        let (Target { output, stride, rows, columns }, runs) = (&self.target, self.runs);
        let (taller, height) = self.tiling.heights(&self.tiles);
        assert!(height >= FEWEST_ROWS && rows.len() == height * self.tiles.len() + taller);
        let reach = |stride: usize, len: usize| (rows.len() - 1) * stride + len;
        let run_end = runs.starts.iter().max().map_or(0, |start| start + runs.depth);
        assert!(reach(self.left.stride, run_end) <= self.left.data.len());
        assert!(runs.starts.len() * runs.depth * VECTORS * S::LANES <= self.panel.len());
        let residual = self.epilogue.residual.map(|matrix| {
            let terms = matrix.row(rows.start, columns.start);
            (terms[..reach(matrix.stride, columns.len())].as_ptr(), matrix.stride)
        });
        let output = output.skip(rows.start * stride + columns.start);
        let output = output.start_of(reach(*stride, columns.len()));
        let mut cursor =
            Cursor { left: self.left.data.as_ptr(), output, residual, ahead: self.ahead };
        let mut bias = [simd.splat(0.0); VECTORS];
        if let Some(all) = self.epilogue.bias {
            for vector in 0..VECTORS {
                bias[vector] = simd.load(&all[columns.start + vector * S::LANES..columns.end]);
            }
        }
        let limits = Some(self.epilogue.split_activation().0).filter(|&limits| limits != UNCLAMPED);
        for tile in 0..self.tiles.len() {
            // SAFETY: the assertions cover the last row of each matrix, and the caller has the target.
            unsafe {
                match height + usize::from(tile < taller) {
                    4 => self.tile::<S, 4, VECTORS>(simd, &mut cursor, &bias, limits),
                    5 => self.tile::<S, 5, VECTORS>(simd, &mut cursor, &bias, limits),
                    _ => self.tile::<S, TILE_ROWS, VECTORS>(simd, &mut cursor, &bias, limits),
                }
            }
        }
    }

    /// # Safety
    /// There must be `ROWS` rows at each of the cursor's places, and the output's are the caller's.
    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        cursor: &mut Cursor,
        bias: &[S::V; VECTORS],
        limits: Option<[f32; 2]>,
    ) {
        let (stride, depth, len) = (self.target.stride, self.runs.depth, self.target.columns.len());
        let fetch = |first: *const f32, stride: usize| {
            for row in 0..ROWS {
                for line in 0..(VECTORS * S::LANES).div_ceil(16) {
                    prefetch(first.wrapping_add(row * stride + line * 16));
                }
            }
        };
        fetch(cursor.output, stride);
        cursor.residual.inspect(|&(terms, stride)| fetch(terms, stride));
        let (mut tile, mut weights) = ([[simd.splat(0.0); VECTORS]; ROWS], self.panel.as_ptr());
        for start in &self.runs.starts {
            let mut rows = [cursor.left; ROWS];
            for row in 0..ROWS {
                rows[row] = cursor.left.wrapping_add(start + row * self.left.stride);
            }
            // SAFETY: the caller vouches for the rows, and the panel has every run's weights.
            unsafe { multiply_run(simd, (rows, weights), depth, &mut cursor.ahead, &mut tile) };
            weights = weights.wrapping_add(depth * VECTORS * S::LANES);
        }
        cursor.left = cursor.left.wrapping_add(ROWS * self.left.stride);

        // Written out, because only constant indices keep the tile in registers.
        macro_rules! for_each {
            (|$row:ident, $vector:ident| $body:expr) => { for_each!($row, $vector, $body, 0 1 2 3 4 5) };
            ($row:ident, $vector:ident, $body:expr, $($index:literal)+) => {{$(
                if $index < ROWS {
                    let $row: usize = $index % ROWS;
                    for $vector in 0..VECTORS {
                        $body
                    }
                }
            )+}};
        }
        const { assert!(TILE_ROWS == 6) };
        let scale = simd.splat(self.epilogue.scale);
        for_each!(|row, vector| tile[row][vector] = tile[row][vector].mul_add(scale, bias[vector]));
        let lanes =
            |vector: usize| if vector + 1 < VECTORS { S::LANES } else { len - vector * S::LANES };
        if let Some((terms, stride)) = &mut cursor.residual {
            for_each!(|row, vector| {
                // SAFETY: the caller vouches for the residual's rows.
                let terms = unsafe {
                    std::slice::from_raw_parts(
                        terms.add(row * *stride + vector * S::LANES),
                        lanes(vector),
                    )
                };
                tile[row][vector] = tile[row][vector] + simd.load(terms);
            });
            *terms = terms.wrapping_add(ROWS * *stride);
        }
        if let Some([low, high]) = limits {
            for_each!(
                |row, vector| tile[row][vector] = math::clip(simd, tile[row][vector], low, high)
            );
        }
        for_each!(|row, vector| {
            // SAFETY: the output's rows are the caller's.
            let values = unsafe {
                let first = cursor.output.add(row * stride + vector * S::LANES);
                std::slice::from_raw_parts_mut(first, lanes(vector))
            };
            simd.store(values, tile[row][vector]);
        });
        cursor.output = cursor.output.wrapping_add(ROWS * stride);
    }
}
