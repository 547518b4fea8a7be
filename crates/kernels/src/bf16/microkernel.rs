//! The loop that sums a tile in registers.

// Constant index loops unroll, which keeps the arrays in registers.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use bytemuck::Zeroable;

use super::pairs::{Floats, Pairs};
use crate::product::{Sums, TILE_ROWS, Target, ZEROS};
use crate::simd::{Simd, Vector, prefetch};
use crate::{Epilogue, Matrix, math};

/// The words in a cache line.
pub(super) const LINE: usize = 16;

/// One call's work: some depth of one panel of one tile.
pub(super) struct Pass<'a, P: Pairs> {
    pub left: &'a [P::Left],
    /// Where each row of the tile has its origin in `left`.
    pub corners: &'a [usize; TILE_ROWS],
    /// The adjacent elements of a row, from its origin.
    pub runs: &'a [Range<usize>],
    /// From the depth of the first run on.
    pub panel: &'a [f32],
    /// The tile's rows and the panel's columns.
    pub target: Target<'a>,
    /// The panel's first column among the sums.
    pub column: usize,
    /// Whether to start from zero instead of from the sums.
    pub first: bool,
    /// With this, the tile goes to the target and not to the sums. The activation must be a clamp,
    /// and the columns whole vectors.
    pub epilogue: Option<&'a Epilogue<'a>>,
    /// Weights that are needed later, and how many words of them to fetch at each step.
    pub ahead: (*const f32, usize),
}

impl<P: Pairs> Pass<'_, P> {
    /// # Safety
    /// Nothing else may be using the target's elements.
    #[inline]
    pub unsafe fn compute(&self, pairs: P, sums: &mut Sums) {
        macro_rules! sized {
            ($rows:literal, $vectors:literal) => {
                pairs.vectorize(
                    #[inline(always)]
                    // SAFETY: the caller has the target.
                    || unsafe { self.kernel::<$rows, $vectors>(pairs, sums) },
                )
            };
        }
        macro_rules! by_size {
            ($($rows:literal)+) => {
                match (self.target.rows.len(), self.target.columns.len().div_ceil(P::S::LANES)) {
                    $(
                        ($rows, 1) => sized!($rows, 1),
                        ($rows, 2) => sized!($rows, 2),
                        ($rows, 3) if const { P::S::PANEL_VECTORS >= 3 } => sized!($rows, 3),
                        ($rows, 4) if const { P::S::PANEL_VECTORS >= 4 } => sized!($rows, 4),
                    )+
                    (rows, vectors) => unreachable!("a tile of {rows} rows and {vectors} vectors"),
                }
            };
        }
        by_size!(1 2 3 4 5 6)
    }

    /// # Safety
    /// As for [`compute`](Self::compute).
    #[inline(always)]
    unsafe fn kernel<const ROWS: usize, const VECTORS: usize>(&self, pairs: P, sums: &mut Sums) {
        let (simd, lanes, width) = (pairs.floats(), P::S::LANES, VECTORS * P::S::LANES);
        let columns = self.column..self.column + width;
        let mut tile = [[simd.splat(0.0); VECTORS]; ROWS];
        if !self.first {
            for row in 0..ROWS {
                let sums = &sums.0[row][columns.clone()];
                for vector in 0..VECTORS {
                    tile[row][vector] = simd.load(&sums[vector * lanes..]);
                }
            }
        }
        // Where a step is several lines, two requests cover it even for a block of few tiles.
        let requests = width.div_ceil(2 * LINE);
        let (mut ahead, stride) = (self.ahead.0, self.ahead.1.div_ceil(requests));
        let mut panel = self.panel;
        for run in self.runs {
            let (len, weights) = (run.end - run.start, panel.as_ptr());
            panel = &panel[len.div_ceil(2) * width..];
            let mut left = [std::ptr::null(); ROWS];
            for row in 0..ROWS {
                left[row] = self.left[self.corners[row] + run.start..][..len].as_ptr();
            }
            for step in 0..len / 2 {
                for _ in 0..requests {
                    prefetch(ahead);
                    ahead = ahead.wrapping_add(stride);
                }
                // SAFETY: the rows and the weights were cut to the run's length above.
                unsafe {
                    multiply::<P, ROWS, VECTORS, false>(pairs, &left, weights, step, &mut tile)
                };
            }
            if len % 2 == 1 {
                // SAFETY: as above.
                unsafe {
                    multiply::<P, ROWS, VECTORS, true>(pairs, &left, weights, len / 2, &mut tile)
                };
            }
        }
        if let Some(epilogue) = self.epilogue {
            // SAFETY: the caller has the target.
            return unsafe { finish(simd, epilogue, &self.target, &tile) };
        }
        for row in 0..ROWS {
            let sums = &mut sums.0[row][columns.clone()];
            for vector in 0..VECTORS {
                simd.store(&mut sums[vector * lanes..], tile[row][vector]);
            }
        }
    }
}

/// Adds the `step`-th pair of a run to a tile. Of a `LONE` pair only the first element is read, since
/// the second is another pixel's, and a NaN there would survive its weight of zero.
///
/// # Safety
/// Each row must have that pair, and the weights `VECTORS` vectors for it.
#[inline(always)]
unsafe fn multiply<P: Pairs, const ROWS: usize, const VECTORS: usize, const LONE: bool>(
    pairs: P,
    left: &[*const P::Left; ROWS],
    weights: *const f32,
    step: usize,
    tile: &mut [[Floats<P>; VECTORS]; ROWS],
) {
    let simd = pairs.floats();
    for part in 0..if LONE { 1 } else { P::PARTS } {
        let mut right = [simd.splat(0.0); VECTORS];
        for vector in 0..VECTORS {
            let at = (step * VECTORS + vector) * P::S::LANES;
            // SAFETY: the caller vouches for the weights.
            right[vector] = unsafe { pairs.weights(weights.add(at), part) };
        }
        for row in 0..ROWS {
            // SAFETY: the caller vouches for the rows.
            let pair = unsafe {
                let first = left[row].add(2 * step);
                if LONE { [*first, Zeroable::zeroed()] } else { first.cast::<[_; 2]>().read() }
            };
            let factor = simd.splat(P::factor(pair, part));
            for vector in 0..VECTORS {
                tile[row][vector] = pairs.dot(tile[row][vector], factor, right[vector]);
            }
        }
    }
}

/// The bits of [`Epilogue::apply`], straight from registers.
///
/// # Safety
/// Nothing else may be using the target's elements.
#[inline(always)]
unsafe fn finish<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    epilogue: &Epilogue,
    target: &Target,
    tile: &[[S::V; VECTORS]; ROWS],
) {
    let (width, top, column) = (VECTORS * S::LANES, target.rows.start, target.columns.start);
    assert_eq!(target.columns.len(), width);
    let ([low, high], _) = epilogue.split_activation();
    let bias = &epilogue.bias.map_or(&ZEROS[..], |bias| &bias[column..])[..width];
    let residual = match epilogue.residual {
        Some(matrix) => Matrix { data: &matrix.data[top * matrix.stride + column..], ..matrix },
        None => Matrix { data: &ZEROS, stride: 0 },
    };
    // Written out, because only constant indices keep the tile in registers.
    macro_rules! rows {
        ($($row:literal)+) => {$(
            if let Some(sums) = tile.get($row) {
                // SAFETY: the row is the caller's.
                let values = unsafe { target.output.slice((top + $row) * target.stride + column, width) };
                let terms = &residual.data[$row * residual.stride..][..width];
                for vector in 0..VECTORS {
                    let at = vector * S::LANES;
                    let sum = sums[vector].mul_add(simd.splat(epilogue.scale), simd.load(&bias[at..]));
                    let value = math::clip(simd, sum + simd.load(&terms[at..]), low, high);
                    simd.store(&mut values[at..], value);
                }
            }
        )+};
    }
    const { assert!(ROWS <= 6) };
    rows!(0 1 2 3 4 5);
}
