//! The seven products of some tiles and two panels, and the four sums that they give.

use super::left::SCALES;
use super::{Block, PASS_DEPTH, PRODUCTS};
use crate::isa::dispatch;
use crate::product::TILE_ROWS;
use crate::product::epilogue::Target;
use crate::product::finish::Finish;
use crate::product::staged::{CHUNK_DEPTH, Right, Stack};
use crate::product::tiling::share;
use crate::simd::{Simd, Vector};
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
        if columns.len() < 2 * width {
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

/// Stores a tile's sums through `finish`, and says whether they were all finite.
///
/// # Safety
/// Nothing else may be using the target's elements.
#[inline(always)]
unsafe fn combine<S: Simd>(
    simd: S,
    (products, stride): (&[f32], usize),
    scales: &[f32],
    finish: &Finish,
    target: &Target,
) -> bool {
    let (width, Target { rows, columns, .. }) = (S::PANEL_VECTORS * S::LANES, target);
    let pairs = rows.len().div_ceil(2);
    assert!((PRODUCTS - 1) * stride + pairs * width <= products.len());
    let (finish, mut total) =
        (finish.columns(simd, columns.start..columns.start + 2 * width), simd.splat(0.0));
    for pair in 0..pairs {
        // SAFETY: the caller has these rows.
        let mut upper = unsafe { finish.row(target, rows.start + pair) };
        let has_lower = pair + pairs < rows.len();
        // SAFETY: as above.
        let mut lower = has_lower.then(
            #[inline(always)]
            || unsafe { finish.row(target, rows.start + pair + pairs) },
        );
        let factors = [simd.splat(scales[pair]), simd.splat(scales[pair + pairs])];
        for vector in 0..S::PANEL_VECTORS {
            let at = vector * S::LANES;
            let mut m = [total; PRODUCTS];
            for (product, m) in m.iter_mut().enumerate() {
                // SAFETY: the assertion covers the last pair of the last product.
                *m = unsafe {
                    simd.read(products.as_ptr().add(product * stride + pair * width + at))
                };
            }
            let [m2, m4, m7, m5, m1, m3, m6] = m;
            let (c11, c22) = ((m1 + m4) + (m7 - m5), (m1 - m2) + (m3 + m6));
            total = total + (c11 + c22);
            upper.store(at, c11 * factors[0]);
            upper.store(width + at, (m3 + m5) * factors[0]);
            if let Some(lower) = &mut lower {
                lower.store(at, (m2 + m4) * factors[1]);
                lower.store(width + at, c22 * factors[1]);
            }
        }
    }
    total.sum().is_finite()
}
