//! The loop that does nearly all of a model's arithmetic.

use super::{Sums, TILE_ROWS};
use crate::Isa;
use crate::isa::dispatch;
use crate::simd::{Simd, Vector, prefetch};

/// The next `depth` elements of each row of a tile. Every slice has at least that many.
pub(super) struct Run<'a> {
    pub rows: [&'a [f32]; TILE_ROWS],
    pub depth: usize,
    /// Whether every row is padding, as most taps of a widely dilated window are.
    pub is_padding: bool,
}

/// One call's work: `sums[..rows][column..][..width] += runs * panel`.
pub(super) struct Pass<'a> {
    pub runs: &'a [Run<'a>],
    pub rows: usize,
    /// Packed weights from the depth of the first run on, `width` to each step of depth.
    pub panel: &'a [f32],
    pub column: usize,
    /// A whole number of vectors.
    pub width: usize,
    /// Whether to start from zero instead of from the sums.
    pub first: bool,
    /// Weights that a later pass needs, and how many of them to fetch at each step of depth.
    pub ahead: (*const f32, usize),
}

impl Pass<'_> {
    pub fn accumulate(&self, isa: Isa, sums: &mut Sums) {
        macro_rules! by_rows {
            ($($rows:literal)+) => {
                match self.rows {
                    $($rows => dispatch!(isa, simd => self.by_width::<_, $rows>(simd, sums)),)+
                    rows => unreachable!("a tile of {rows} rows"),
                }
            };
        }
        by_rows!(1 2 3 4 5 6)
    }

    #[inline(always)]
    fn by_width<S: Simd, const ROWS: usize>(&self, simd: S, sums: &mut Sums) {
        match self.width / S::LANES {
            1 => self.kernel::<S, ROWS, 1>(simd, sums),
            2 => self.kernel::<S, ROWS, 2>(simd, sums),
            3 if S::PANEL_VECTORS >= 3 => self.kernel::<S, ROWS, 3>(simd, sums),
            4 if S::PANEL_VECTORS >= 4 => self.kernel::<S, ROWS, 4>(simd, sums),
            vectors => unreachable!("a panel of {vectors} vectors"),
        }
    }

    // Constant index loops unroll, which keeps the arrays in registers.
    #[allow(clippy::needless_range_loop)]
    #[inline(always)]
    fn kernel<S: Simd, const ROWS: usize, const VECTORS: usize>(&self, simd: S, sums: &mut Sums) {
        let width = VECTORS * S::LANES;
        let columns = self.column..self.column + width;
        let mut tile = [[simd.splat(0.0); VECTORS]; ROWS];
        if !self.first {
            for row in 0..ROWS {
                let sums = &sums.0[row][columns.clone()];
                for vector in 0..VECTORS {
                    tile[row][vector] = simd.load(&sums[vector * S::LANES..]);
                }
            }
        }
        let (mut panel, mut ahead) = (self.panel, self.ahead);
        for run in self.runs {
            let weights;
            (weights, panel) = panel.split_at(run.depth * width);
            if run.is_padding {
                continue;
            }
            let mut left = [std::ptr::null(); ROWS];
            for row in 0..ROWS {
                left[row] = run.rows[row][..run.depth].as_ptr();
            }
            // SAFETY: the rows and the weights were cut to the run's depth above.
            unsafe {
                multiply_run(simd, (left, weights.as_ptr()), run.depth, &mut ahead, &mut tile)
            };
        }
        for row in 0..ROWS {
            let sums = &mut sums.0[row][columns.clone()];
            for vector in 0..VECTORS {
                simd.store(&mut sums[vector * S::LANES..], tile[row][vector]);
            }
        }
    }
}

/// Adds `depth` steps to a tile.
///
/// # Safety
/// Each row must have an element for each step, and the weights `VECTORS` vectors.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
pub(crate) unsafe fn multiply_run<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    (left, weights): ([*const f32; ROWS], *const f32),
    depth: usize,
    (ahead, ahead_step): &mut (*const f32, usize),
    tile: &mut [[S::V; VECTORS]; ROWS],
) {
    for step in 0..depth {
        prefetch(*ahead);
        *ahead = ahead.wrapping_add(*ahead_step);
        let mut right = [simd.splat(0.0); VECTORS];
        for vector in 0..VECTORS {
            // SAFETY: the caller vouches for the weights.
            right[vector] = unsafe { simd.read(weights.add((step * VECTORS + vector) * S::LANES)) };
        }
        for row in 0..ROWS {
            // SAFETY: the caller vouches for the rows.
            let left = simd.splat(unsafe { *left[row].add(step) });
            for vector in 0..VECTORS {
                tile[row][vector] = left.mul_add(right[vector], tile[row][vector]);
            }
        }
    }
}
