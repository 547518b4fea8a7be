//! Products of one row, which use each weight once and so go at the speed of memory.
//!
//! One panel alone would wait on its few sums, so all the panels of a strip are summed together.

use std::ops::Range;

use bytemuck::Zeroable;

use super::microkernel::LINE;
use super::pairs::Pairs;
use crate::product::TILE_COLUMNS;
use crate::simd::{Simd, prefetch};

/// How many steps before its use a weight is fetched.
const AHEAD: usize = 16;

/// Sums the `runs` of `left` in the microkernel's order. `strip` is exactly a whole strip's panels.
// Constant index loops unroll, which keeps the array in registers.
#[allow(clippy::needless_range_loop)]
pub(super) fn sum_strip<P: Pairs>(
    pairs: P,
    (left, runs): (&[P::Left], &[Range<usize>]),
    strip: &[f32],
    sums: &mut [f32; TILE_COLUMNS],
) {
    let words = strip.len() / TILE_COLUMNS;
    assert_eq!(runs.iter().map(|run| run.len().div_ceil(2)).sum::<usize>(), words);
    pairs.vectorize(
        #[inline(always)]
        || {
            let (simd, lanes) = (pairs.floats(), P::S::LANES);
            let width = P::S::PANEL_VECTORS * lanes;
            let place = |column: usize| column / width * width * words + column % width;
            let (mut tile, mut weights) = ([simd.splat(0.0); TILE_COLUMNS / 4], strip.as_ptr());
            for run in runs {
                let (whole, lone) = left[run.clone()].as_chunks::<2>();
                let lone = lone.first().map(|&first| [first, Zeroable::zeroed()]);
                for pair in whole.iter().chain(&lone) {
                    for line in 0..TILE_COLUMNS / LINE {
                        prefetch(weights.wrapping_add(place(line * LINE) + AHEAD * width));
                    }
                    for part in 0..P::PARTS {
                        let factor = simd.splat(P::factor(*pair, part));
                        for vector in 0..TILE_COLUMNS / lanes {
                            // SAFETY: by the assertion, each panel has a step for each pair.
                            let right =
                                unsafe { pairs.weights(weights.add(place(vector * lanes)), part) };
                            tile[vector] = pairs.dot(tile[vector], factor, right);
                        }
                    }
                    weights = weights.wrapping_add(width);
                }
            }
            for vector in 0..TILE_COLUMNS / lanes {
                simd.store(&mut sums[vector * lanes..], tile[vector]);
            }
        },
    );
}
