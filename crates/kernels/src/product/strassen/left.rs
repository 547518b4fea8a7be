//! The seven sums of the left operand.
//!
//! Each row is first scaled by a power of two to the same magnitude, so that a large row does not
//! drown the small one that it is paired with.

use super::{Block, PRODUCTS};
use crate::Isa;
use crate::isa::dispatch;
use crate::product::staged::{CHUNK_DEPTH, CHUNK_LEN};
use crate::product::{TILE_ROWS, ZEROS};
use crate::simd::{Interleaved, Simd, Vector};

/// For each tile, the factors that undo the scaling of its rows, in a cache line of their own.
pub(super) const SCALES: usize = 16;

impl Block<'_> {
    pub fn stage(&self, isa: Isa, staged: &mut [f32], scales: &mut [f32]) {
        dispatch!(isa, simd => for (tile, scales) in self.tiles.clone().zip(scales.chunks_mut(SCALES)) {
            let (rows, pairs) = (self.rows(tile), self.tiling.rows(tile).len());
            for pair in 0..pairs {
                let mut sources = [(None, 0.0); 2];
                for (source, at) in sources.iter_mut().zip([pair, pair + pairs]) {
                    if at < rows.len() {
                        let factors = self.factors(simd, rows.start + at);
                        (*source, scales[at]) = ((Some(rows.start + at), factors[0]), factors[1]);
                    }
                }
                self.stage_pair(simd, sources, (tile, pair), staged);
            }
        })
    }

    /// The power of two that brings a row's length near 1, and its inverse. A row of zeros gets zeros.
    #[inline(always)]
    fn factors<S: Simd>(&self, simd: S, row: usize) -> [f32; 2] {
        let (wide, mut at, depth) = (Interleaved(simd), 0, self.product.size[1]);
        let (mut peak, mut squares) = (wide.splat(0.0), wide.splat(0.0));
        while at < depth {
            let run = self.product.left.run(row, at..depth);
            wide.each(
                run.len(),
                #[inline(always)]
                |at| {
                    let values = wide.load(&run[at]);
                    (peak, squares) = (peak.max(values.abs()), values.mul_add(values, squares));
                },
            );
            at += run.len();
        }
        let squares = squares.sum();
        let size = if squares.is_normal() { squares.sqrt() } else { peak.largest() };
        match (size.to_bits() >> 23).min(253) {
            0 => [0.0; 2],
            exponent => [f32::from_bits((254 - exponent) << 23), f32::from_bits(exponent << 23)],
        }
    }

    /// `sources` are the rows, of which the second may be missing, and their factors.
    #[inline(always)]
    fn stage_pair<S: Simd>(
        &self,
        simd: S,
        sources: [(Option<usize>, f32); 2],
        (tile, pair): (usize, usize),
        staged: &mut [f32],
    ) {
        const { assert!(2 * TILE_ROWS <= SCALES) };
        let half = self.chunks * CHUNK_DEPTH;
        let [upper, lower] = [simd.splat(sources[0].1), simd.splat(sources[1].1)];
        for pass in self.passes() {
            let (first, stride) =
                (self.place(&pass, 0, tile), self.tiles.len() * pass.len() * CHUNK_LEN);
            let target =
                staged[first..][..(PRODUCTS - 1) * stride + pass.len() * CHUNK_LEN].as_mut_ptr();
            let mut chunk = pass.start;
            while chunk < pass.end {
                let quarter = |source: usize, skipped: usize| {
                    let steps = skipped + chunk * CHUNK_DEPTH..skipped + pass.end * CHUNK_DEPTH;
                    let zeros = &ZEROS[..steps.len()];
                    sources[source].0.map_or(zeros, |row| self.product.left.run(row, steps))
                };
                let runs = [quarter(0, 0), quarter(0, half), quarter(1, 0), quarter(1, half)];
                let count = runs.iter().map(|run| run.len() / CHUNK_DEPTH).min().unwrap_or(0);
                assert!(count > 0, "runs are whole chunks");
                for index in 0..count {
                    let place = (chunk - pass.start + index) * CHUNK_LEN + pair * CHUNK_DEPTH;
                    for lane in (0..CHUNK_DEPTH).step_by(S::LANES) {
                        let at = index * CHUNK_DEPTH + lane;
                        // SAFETY: each run has `count` chunks, and the target was cut to the last product.
                        unsafe {
                            let a11 = simd.read(runs[0].as_ptr().add(at)) * upper;
                            let a12 = simd.read(runs[1].as_ptr().add(at)) * upper;
                            let a21 = simd.read(runs[2].as_ptr().add(at)) * lower;
                            let a22 = simd.read(runs[3].as_ptr().add(at)) * lower;
                            // In the order of `strip::TERMS`.
                            let sums =
                                [a21 + a22, a22, a12 - a22, a11 + a12, a11 + a22, a11, a21 - a11];
                            for (product, &sum) in sums.iter().enumerate() {
                                simd.write(target.add(product * stride + place + lane), sum);
                            }
                        }
                    }
                }
                chunk += count;
            }
        }
    }
}
