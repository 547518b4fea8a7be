//! From a tile's seven products to its sums, and whether those can be trusted.
//!
//! A sum's error is in proportion to the products that it came from. Where they are far larger than
//! the sums, as when a huge feature meets another feature's weights, too much has cancelled.

// Constant index loops unroll, which keeps the arrays in registers.
#![allow(clippy::needless_range_loop)]

use super::PRODUCTS;
use crate::product::epilogue::Target;
use crate::product::finish::Finish;
use crate::simd::{Simd, Vector};

/// The most by which the squares of a row's products may exceed those of its sums. It is usually 5,
/// so at worst the error is ten times the usual.
const ROW_LIMIT: f32 = 512.0;
/// The same for a column. It is wide, because equal rows give only one sum, which may chance to be small.
const COLUMN_LIMIT: f32 = 1e7;
const MAX_VECTORS: usize = 4;

/// Stores a tile's sums through `finish`, and says whether they were all finite and accurate.
///
/// # Safety
/// Nothing else may be using the target's elements.
#[inline(always)]
pub(super) unsafe fn combine<S: Simd>(
    simd: S,
    (products, stride): (&[f32], usize),
    scales: &[f32],
    finish: &Finish,
    target: &Target,
) -> bool {
    let (width, Target { rows, columns, .. }) = (S::PANEL_VECTORS * S::LANES, target);
    let (pairs, zero) = (rows.len().div_ceil(2), simd.splat(0.0));
    assert!((PRODUCTS - 1) * stride + pairs * width <= products.len());
    let finish = finish.columns(simd, columns.start..columns.start + 2 * width);
    let (mut margins, mut is_sound) = ([[zero; 2]; MAX_VECTORS], true);
    for pair in 0..pairs {
        // SAFETY: the caller has these rows.
        let mut upper = unsafe { finish.row(target, rows.start + pair) };
        let has_lower = pair + pairs < rows.len();
        let mut lower = has_lower.then(
            #[inline(always)]
            // SAFETY: as above.
            || unsafe { finish.row(target, rows.start + pair + pairs) },
        );
        let factors = [scales[pair], if has_lower { scales[pair + pairs] } else { 0.0 }];
        let (mut of_products, mut of_rows) = (zero, [zero; 2]);
        for vector in 0..S::PANEL_VECTORS {
            let (at, mut m, mut squares) = (vector * S::LANES, [zero; PRODUCTS], zero);
            for product in 0..PRODUCTS {
                // SAFETY: the assertion covers the last pair of the last product.
                m[product] = unsafe {
                    simd.read(products.as_ptr().add(product * stride + pair * width + at))
                };
                squares = m[product].mul_add(m[product], squares);
            }
            let [m2, m4, m7, m5, m1, m3, m6] = m;
            let sums = [[(m1 + m4) + (m7 - m5), m3 + m5], [m2 + m4, (m1 - m2) + (m3 + m6)]];
            of_products = of_products + squares;
            for panel in 0..2 {
                let [above, below] = [sums[0][panel], sums[1][panel]];
                let own = [above * above, below * below];
                of_rows = [of_rows[0] + own[0], of_rows[1] + own[1]];
                let margin = &mut margins[vector][panel];
                *margin = (own[0] + own[1]).mul_add(simd.splat(COLUMN_LIMIT), *margin - squares);
                upper.store(panel * width + at, above * simd.splat(factors[0]));
                if let Some(lower) = &mut lower {
                    lower.store(panel * width + at, below * simd.splat(factors[1]));
                }
            }
        }
        for row in 0..2 {
            let margin = (of_rows[row] * simd.splat(ROW_LIMIT) - of_products).sum();
            // The factor of a row of zeros makes its sums exact.
            is_sound &= margin.is_finite() && (margin > 0.0 || factors[row] == 0.0);
        }
    }
    let mut worst = zero;
    for [first, second] in &margins[..S::PANEL_VECTORS] {
        worst = worst.max(zero - first.min(*second));
    }
    is_sound && worst.largest() <= 0.0
}
