//! The seven products of some tiles and two panels.

use super::combine::combine;
use super::left::SCALES;
use super::survey::are_alike;
use super::{Block, PASS_DEPTH, PRODUCTS};
use crate::isa::dispatch;
use crate::product::TILE_ROWS;
use crate::product::epilogue::Target;
use crate::product::finish::Finish;
use crate::product::staged::{CHUNK_DEPTH, Right, Stack};
use crate::product::tiling::share;
use crate::{Cpu, Isa};

/// A quarter of a strip's weights: its half of the depth, and its panel.
type Quarter = [usize; 2];
const B11: Quarter = [0, 0];
const B12: Quarter = [0, 1];
const B21: Quarter = [1, 0];
const B22: Quarter = [1, 1];

#[derive(Clone, Copy)]
enum Second {
    None,
    Plus(Quarter),
    Minus(Quarter),
}

/// The weights of each product. In this order, only the first term is one that the product before
/// has not read, so that one stream fetches them all.
const TERMS: [(Quarter, Second); PRODUCTS] = [
    (B11, Second::None),
    (B21, Second::Minus(B11)),
    (B22, Second::Plus(B21)),
    (B22, Second::None),
    (B11, Second::Plus(B22)),
    (B12, Second::Minus(B22)),
    (B11, Second::Plus(B12)),
];

impl Block<'_> {
    /// Computes the two panels from `column` on, with `own` as scratch.
    ///
    /// # Safety
    /// Nothing else may be using that part of the output.
    pub unsafe fn strip(
        &self,
        cpu: &Cpu,
        [staged, scales]: [&[f32]; 2],
        column: usize,
        own: &mut [f32],
    ) {
        let (Self { product, tiles, .. }, width) = (self, cpu.isa.panel_width());
        let columns = column..product.size[2].min(column + 2 * width);
        let rows = self.rows(tiles.start).start..self.rows(tiles.end - 1).end;
        let magnitudes =
            &product.packed[product.size[1] * product.size[2].next_multiple_of(cpu.isa.lanes())..];
        if columns.len() < 2 * width || !are_alike(&magnitudes[columns.clone()]) {
            // SAFETY: the caller has this part.
            return unsafe { product.compute_part(cpu, rows, columns) };
        }
        let (kept, sums) = own.split_at_mut(PASS_DEPTH * width);
        self.multiply(cpu.isa, staged, column, [kept, sums]);

        let finish = Finish::new(cpu, &product.epilogue);
        for (index, tile) in tiles.clone().enumerate() {
            let sums = (&sums[index * TILE_ROWS * width..], tiles.len() * TILE_ROWS * width);
            let target = self.target(tile, column, width);
            let scales = &scales[index * SCALES..];
            // SAFETY: the tile is within the caller's part.
            unsafe {
                if dispatch!(cpu.isa, simd => combine(simd, sums, scales, &finish, &target)) {
                    finish.complete(cpu, &target, product.origin);
                } else {
                    product.compute_part(cpu, target.rows, target.columns);
                }
            }
        }
    }

    fn target(&self, tile: usize, column: usize, width: usize) -> Target<'_> {
        let (output, stride) = (self.product.output, self.product.output_stride);
        Target { output, stride, rows: self.rows(tile), columns: column..column + 2 * width }
    }

    /// Leaves the seven products in `sums`, one after the other.
    fn multiply(&self, isa: Isa, staged: &[f32], column: usize, [kept, sums]: [&mut [f32]; 2]) {
        let (depth, width, tiles) = (self.product.size[1], isa.panel_width(), &self.tiles);
        let weights = &self.product.packed[column * depth..][..2 * width * depth];
        let quarter = |[half, panel]: Quarter, chunk: usize| {
            &weights[(panel * depth + half * depth / 2 + chunk * CHUNK_DEPTH) * width..]
        };
        for pass in self.passes() {
            for (product, (first, second)) in TERMS.into_iter().enumerate() {
                if pass.end == self.chunks {
                    // A little with each product, so that it overlaps with their summing.
                    for tile in share(tiles, product, PRODUCTS) {
                        self.product.epilogue.prefetch(&self.target(tile, column, width));
                    }
                }
                let terms = |second| [first, second].map(|which| quarter(which, pass.start));
                let stack = Stack {
                    tiling: &self.tiling,
                    tiles,
                    chunks: pass.len(),
                    width,
                    repeats: (1, 0),
                    left: &staged[self.place(&pass, product, tiles.start)..],
                    right: match second {
                        Second::None => Right::Ready(quarter(first, pass.start)),
                        Second::Plus(second) => Right::Sum(terms(second), kept),
                        Second::Minus(second) => Right::Difference(terms(second), kept),
                    },
                    sums: &mut sums[product * tiles.len() * TILE_ROWS * width..],
                    first: pass.start == 0,
                    ahead: match TERMS.get(product + 1) {
                        Some(&(next, _)) => quarter(next, pass.start).as_ptr(),
                        None if pass.end < self.chunks => quarter(B11, pass.end).as_ptr(),
                        None => weights.as_ptr_range().end,
                    },
                };
                stack.multiply(isa);
            }
        }
    }
}
