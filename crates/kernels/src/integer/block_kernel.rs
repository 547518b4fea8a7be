//! The loops that sum a tile of floats times weights in blocks.

// Constant index loops unroll, which keeps the arrays in registers.
#![allow(clippy::needless_range_loop)]

use super::lanes::{Floats, Integers, with_integers};
use super::packing::{QUAD, STRIP};
use super::{BlockProduct, BlockWeights, Sums, TILE_COLUMNS};
use crate::Isa;
use crate::simd::{Simd, Vector};

/// The rows of a tile. More would leave no registers for the scales.
pub(super) const HEIGHT: usize = 4;

pub(super) struct Tile<'a> {
    pub product: &'a BlockProduct,
    /// Staged. Spare rows repeat the last.
    pub rows: [&'a [f32]; HEIGHT],
    pub strips: &'a [i32],
    pub strip_words: usize,
    pub width: usize,
}

impl Tile<'_> {
    /// Adds the products of at least the first `height` rows, or of a whole tile, to `sums`.
    pub fn multiply(&self, isa: Isa, height: usize, sums: &mut Sums) {
        match height {
            1 => with_integers!(isa, ints => self.by_width::<_, 1>(ints, sums)),
            _ => with_integers!(isa, ints => self.by_width::<_, HEIGHT>(ints, sums)),
        }
    }

    #[inline(always)]
    fn by_width<T: Integers, const ROWS: usize>(&self, ints: T, sums: &mut Sums) {
        if const { T::LANES == STRIP || ROWS == 1 } {
            // One row needs four sums to hide the latency of each.
            self.by_columns::<T, ROWS, 4>(ints, sums);
        } else {
            self.by_columns::<T, ROWS, 2>(ints, sums);
        }
    }

    #[inline(always)]
    fn by_columns<T: Integers, const ROWS: usize, const VECTORS: usize>(
        &self,
        ints: T,
        sums: &mut Sums,
    ) {
        for column in (0..self.width).step_by(VECTORS * T::LANES) {
            let mut lines = [std::ptr::null(); VECTORS];
            for vector in 0..VECTORS {
                // Spare vectors repeat the last.
                let column =
                    (column / T::LANES + vector).min((self.width - 1) / T::LANES) * T::LANES;
                let strip = &self.strips[column / STRIP * self.strip_words..][..self.strip_words];
                lines[vector] = strip[column % STRIP..].as_ptr();
            }
            let (weights, sums) = (self.product.weights, sums.reals());
            let pass = Pass::<T, ROWS, VECTORS> { ints, weights, rows: self.rows, lines, column };
            // SAFETY: each strip has a record for each block, and each row is staged to match.
            unsafe {
                match weights.bits {
                    _ if !self.product.is_integer() => pass.reals(sums),
                    2 => pass.integers::<4>(sums),
                    4 => pass.integers::<2>(sums),
                    _ => pass.integers::<1>(sums),
                }
            }
        }
    }
}

/// All the depth of one register tile.
struct Pass<'a, T, const ROWS: usize, const VECTORS: usize> {
    ints: T,
    weights: BlockWeights,
    rows: [&'a [f32]; HEIGHT],
    /// Where each vector's columns are in the first line of their strip.
    lines: [*const i32; VECTORS],
    column: usize,
}

/// # Safety
/// For all of these, the strips must have a record for each block, `line` must be within them, and
/// the rows must be staged in the form that the kernel reads.
impl<T: Integers, const ROWS: usize, const VECTORS: usize> Pass<'_, T, ROWS, VECTORS> {
    #[inline(always)]
    unsafe fn word(&self, vector: usize, line: usize) -> T::I {
        // SAFETY: the caller vouches for the line.
        unsafe { self.ints.read(self.lines[vector].add(line * STRIP).cast()) }
    }

    /// The scale at `line`, and the negated zero point.
    #[inline(always)]
    unsafe fn grid(&self, vector: usize, line: usize) -> [Floats<T>; 2] {
        let (simd, at) = (self.ints.floats(), self.lines[vector].wrapping_add(line * STRIP));
        // SAFETY: the caller vouches for the line, and any zero point is in the next.
        unsafe {
            let zero = match self.weights.has_zeros {
                true => simd.splat(0.0) - simd.read(at.add(STRIP).cast()),
                false => simd.splat(-(1 << (self.weights.bits - 1)) as f32),
            };
            [simd.read(at.cast()), zero]
        }
    }

    #[inline(always)]
    unsafe fn reals(&self, sums: &mut [[f32; TILE_COLUMNS]]) {
        let Self { ints, weights, .. } = *self;
        let (simd, mask) = (ints.floats(), (1 << weights.bits) - 1);
        let (mut tile, mut step) = ([[simd.splat(0.0); VECTORS]; ROWS], 0);
        for block in 0..weights.blocks() {
            let first = block * weights.record_words();
            let mut grids = [[simd.splat(0.0); 2]; VECTORS];
            for vector in 0..VECTORS {
                // SAFETY: the scale follows the block's words.
                let [scale, zero] = unsafe { self.grid(vector, first + weights.words()) };
                grids[vector] = [scale, zero * scale];
            }
            for line in first..first + weights.words() {
                let mut shift = 0;
                while shift < 32 {
                    let mut right = [simd.splat(0.0); VECTORS];
                    for vector in 0..VECTORS {
                        // SAFETY: the line is in this block.
                        let field = ints.field(unsafe { self.word(vector, line) }, shift, mask);
                        right[vector] =
                            ints.to_floats(field).mul_add(grids[vector][0], grids[vector][1]);
                    }
                    for row in 0..ROWS {
                        // SAFETY: a staged row has a float for each field of each block.
                        let left = simd.splat(unsafe { *self.rows[row].get_unchecked(step) });
                        for vector in 0..VECTORS {
                            tile[row][vector] = left.mul_add(right[vector], tile[row][vector]);
                        }
                    }
                    (shift, step) = (shift + weights.bits, step + 1);
                }
            }
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                simd.store(&mut sums[row][self.column + vector * T::LANES..], tile[row][vector]);
            }
        }
    }

    /// A byte holds `PLANES` weights.
    #[inline(always)]
    unsafe fn integers<const PLANES: usize>(&self, sums: &mut [[f32; TILE_COLUMNS]]) {
        let Self { ints, weights, column, .. } = *self;
        let (simd, bits) = (ints.floats(), 8 / PLANES);
        let (mask, mut step) = (i32::from_ne_bytes([u8::MAX >> (8 - bits); QUAD]), 0);
        // SAFETY: a staged block has a word for each plane of each line, and then two.
        let staged = |row: usize, at: usize| unsafe { *self.rows[row].get_unchecked(at) };
        assert!(ROWS <= sums.len() && column <= TILE_COLUMNS - VECTORS * T::LANES);
        for block in 0..weights.blocks() {
            let (first, mut tile) =
                (block * weights.record_words(), [[ints.splat(0); VECTORS]; ROWS]);
            for line in first..first + weights.words() {
                for plane in 0..PLANES {
                    let mut right = [ints.splat(0); VECTORS];
                    for vector in 0..VECTORS {
                        // SAFETY: the line is in this block.
                        right[vector] =
                            ints.field(unsafe { self.word(vector, line) }, plane * bits, mask);
                    }
                    for row in 0..ROWS {
                        let left = ints.splat(staged(row, step).to_bits() as i32);
                        for vector in 0..VECTORS {
                            tile[row][vector] = match PLANES {
                                1 => ints.dot(tile[row][vector], right[vector], left),
                                _ => ints.quick_dot(tile[row][vector], right[vector], left),
                            };
                        }
                    }
                    step += 1;
                }
            }
            for vector in 0..VECTORS {
                // SAFETY: the scale follows the block's words.
                let [scale, zero] = unsafe { self.grid(vector, first + weights.words()) };
                for row in 0..ROWS {
                    let product = ints.to_floats(tile[row][vector]) * simd.splat(staged(row, step));
                    let centred = zero.mul_add(simd.splat(staged(row, step + 1)), product);
                    let sum = &mut sums[row][column + vector * T::LANES..][..T::LANES];
                    let total = centred.mul_add(scale, simd.load(sum));
                    simd.store(sum, total);
                }
            }
            step += 2;
        }
    }
}
