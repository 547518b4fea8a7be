//! Many rows of floats times weights in blocks: a stretch of the weights is made into floats once,
//! and all the rows share it. The sums have the bits of those in `block_kernel`.

// Constant index loops unroll, which keeps the arrays in registers.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use super::lanes::{Integers, with_integers};
use super::packing::STRIP;
use super::{BlockWeights, TILE_COLUMNS, TILE_ROWS};
use crate::Isa;
use crate::product::microkernel::multiply_run;
use crate::simd::{Simd, Vector};

/// The steps of depth in a stretch, whose floats stay in the first cache beside the rows.
const STRETCH: usize = 64;

#[repr(C, align(64))]
struct Stretch([f32; STRETCH * TILE_COLUMNS]);

pub(super) struct Panel<'a> {
    pub weights: BlockWeights,
    /// Staged rows, one after the other.
    pub left: &'a [f32],
    pub strips: &'a [i32],
    pub strip_words: usize,
    pub width: usize,
}

impl Panel<'_> {
    /// Adds each row's products to its `sums`, which have room for whole tiles.
    pub fn multiply(&self, isa: Isa, sums: &mut [[f32; TILE_COLUMNS]]) {
        with_integers!(isa, ints => self.by_width(ints, sums))
    }

    #[inline(always)]
    fn by_width<T: Integers>(&self, ints: T, sums: &mut [[f32; TILE_COLUMNS]]) {
        if const { T::LANES == STRIP } {
            self.by_columns::<T, 4>(ints, sums);
        } else {
            self.by_columns::<T, 2>(ints, sums);
        }
    }

    #[inline(always)]
    fn by_columns<T: Integers, const VECTORS: usize>(
        &self,
        ints: T,
        sums: &mut [[f32; TILE_COLUMNS]],
    ) {
        let (depth, width) = (self.weights.blocks() * self.weights.block, VECTORS * T::LANES);
        let mut stretch = Stretch([0.0; STRETCH * TILE_COLUMNS]);
        for column in (0..self.width).step_by(width) {
            for first in (0..depth).step_by(STRETCH) {
                let steps = first..depth.min(first + STRETCH);
                // Spare vectors keep whatever they held. Their sums are not used.
                for own in (column..self.width.min(column + width)).step_by(T::LANES) {
                    self.decode(ints, own, steps.clone(), &mut stretch.0[own - column..], width);
                }
                self.add::<_, VECTORS>(ints.floats(), steps, &stretch, column, sums);
            }
        }
    }

    /// Writes a vector of columns for each step, `stride` floats apart.
    #[inline(always)]
    fn decode<T: Integers>(
        &self,
        ints: T,
        column: usize,
        steps: Range<usize>,
        floats: &mut [f32],
        stride: usize,
    ) {
        let (weights, simd) = (self.weights, ints.floats());
        let (fields, mask) = (32 / weights.bits, (1 << weights.bits) - 1);
        let strip = &self.strips[column / STRIP * self.strip_words + column % STRIP..];
        let (mut at, piece) = (0, weights.block.min(STRETCH));
        for step in steps.step_by(piece) {
            let record = &strip[step / weights.block * weights.record_words() * STRIP..];
            let grid: &[f32] = bytemuck::cast_slice(&record[weights.words() * STRIP..]);
            let scale = simd.load(&grid[..T::LANES]);
            let zero = match weights.has_zeros {
                true => simd.splat(0.0) - simd.load(&grid[STRIP..][..T::LANES]),
                false => simd.splat(-(1 << (weights.bits - 1)) as f32),
            };
            let (offset, first) = (zero * scale, step % weights.block / fields);
            for line in first..first + piece / fields {
                let word = ints.load(&record[line * STRIP..]);
                for field in 0..fields {
                    let level = ints.to_floats(ints.field(word, field * weights.bits, mask));
                    simd.store(&mut floats[at..][..T::LANES], level.mul_add(scale, offset));
                    at += stride;
                }
            }
        }
    }

    #[inline(always)]
    fn add<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        steps: Range<usize>,
        stretch: &Stretch,
        column: usize,
        sums: &mut [[f32; TILE_COLUMNS]],
    ) {
        let row_len = self.weights.blocks() * self.weights.block;
        let tiles = self.left.chunks(TILE_ROWS * row_len).zip(sums.as_chunks_mut::<TILE_ROWS>().0);
        for (rows, sums) in tiles {
            let mut tile = [[simd.splat(0.0); VECTORS]; TILE_ROWS];
            let mut left = [std::ptr::null(); TILE_ROWS];
            for row in 0..TILE_ROWS {
                // Spare rows repeat the last.
                let start = (row * row_len).min(rows.len() - row_len);
                left[row] = rows[start..][steps.clone()].as_ptr();
                let sums = &sums[row][column..][..VECTORS * S::LANES];
                for vector in 0..VECTORS {
                    tile[row][vector] = simd.load(&sums[vector * S::LANES..]);
                }
            }
            let right = stretch.0[..steps.len() * VECTORS * S::LANES].as_ptr();
            // SAFETY: the rows and the weights were cut to the steps above.
            unsafe { multiply_run(simd, (left, right), steps.len(), &mut (right, 0), &mut tile) };
            for row in 0..TILE_ROWS {
                let sums = &mut sums[row][column..][..VECTORS * S::LANES];
                for vector in 0..VECTORS {
                    simd.store(&mut sums[vector * S::LANES..], tile[row][vector]);
                }
            }
        }
    }
}
