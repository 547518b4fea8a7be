//! What is noted of the weights when they are packed: a magnitude for each column.
//!
//! A column takes on the rounding error of the one that it is paired with. Strips where that would
//! show go straight to the plain product.

use crate::Isa;
use crate::isa::dispatch;
use crate::simd::Vector;

/// The most that the magnitudes of two paired columns may differ by.
const MAX_RATIO: f32 = 32.0;

/// A column of mostly zeros gets zero, since it selects or filters, and plain sums keep its zeros.
pub(in crate::product) fn survey(isa: Isa, panel: &[f32], magnitudes: &mut [f32]) {
    let width = magnitudes.len();
    dispatch!(isa, simd => simd.each(width, #[inline(always)] |at| {
        let (zero, one) = (simd.splat(0.0), simd.splat(1.0));
        let (mut total, mut lead) = (zero, zero);
        for step in panel.chunks_exact(width) {
            let size = simd.load(&step[at.clone()]).abs();
            (total, lead) = (total + size, lead + zero.if_below(size, one, zero - one));
        }
        simd.store(&mut magnitudes[at], lead.if_below(zero, zero, total));
    }))
}

/// `magnitudes` are those of two panels.
pub(super) fn are_alike(magnitudes: &[f32]) -> bool {
    let (first, second) = magnitudes.split_at(magnitudes.len() / 2);
    first.iter().zip(second).all(|(&a, &b)| a < b * MAX_RATIO && b < a * MAX_RATIO)
}
