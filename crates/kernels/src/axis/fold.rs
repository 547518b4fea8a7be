//! Vector loops that fold rows and columns of `f32`.

use std::ops::Range;

use super::{BAND, Lanes};
use crate::math::exp_of_negative;
use crate::simd::{Simd, Vector};

/// An associative operation.
pub(crate) trait Combine {
    const IDENTITY: f32;

    fn combine<S: Simd>(simd: S, a: S::V, b: S::V) -> S::V;
    fn across<S: Simd>(simd: S, vector: S::V) -> f32;
}

#[derive(Clone, Copy)]
pub(crate) struct Sum;

impl Combine for Sum {
    const IDENTITY: f32 = 0.0;

    #[inline(always)]
    fn combine<S: Simd>(_: S, a: S::V, b: S::V) -> S::V {
        a + b
    }

    #[inline(always)]
    fn across<S: Simd>(_: S, vector: S::V) -> f32 {
        vector.sum()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Product;

impl Combine for Product {
    const IDENTITY: f32 = 1.0;

    #[inline(always)]
    fn combine<S: Simd>(_: S, a: S::V, b: S::V) -> S::V {
        a * b
    }

    #[inline(always)]
    fn across<S: Simd>(simd: S, vector: S::V) -> f32 {
        let mut lanes = [1.0; 16];
        simd.store(&mut lanes, vector);
        lanes[..S::LANES].iter().product()
    }
}

/// The largest, or NaN if there is one.
#[derive(Clone, Copy)]
pub(crate) struct Largest;

impl Combine for Largest {
    const IDENTITY: f32 = f32::NEG_INFINITY;

    #[inline(always)]
    fn combine<S: Simd>(simd: S, a: S::V, b: S::V) -> S::V {
        // `max` may lose a NaN in `a`. The sum keeps one in either, and otherwise stays infinite.
        a.if_below(simd.splat(f32::INFINITY), a.max(b), a + b.abs())
    }

    #[inline(always)]
    fn across<S: Simd>(_: S, vector: S::V) -> f32 {
        if vector.abs().sum().is_nan() { f32::NAN } else { vector.largest() }
    }
}

/// The largest, for callers that meet any NaN again.
#[derive(Clone, Copy)]
pub(crate) struct Peak;

impl Combine for Peak {
    const IDENTITY: f32 = f32::NEG_INFINITY;

    #[inline(always)]
    fn combine<S: Simd>(_: S, a: S::V, b: S::V) -> S::V {
        a.max(b)
    }

    #[inline(always)]
    fn across<S: Simd>(_: S, vector: S::V) -> f32 {
        vector.largest()
    }
}

/// Combines `term` of each element. `term(neutral)` must be the identity.
#[inline(always)]
pub(crate) fn fold_row<S: Simd, C: Combine>(
    simd: S,
    _: C,
    (row, neutral): (&[f32], f32),
    term: impl Fn(S::V) -> S::V,
) -> f32 {
    let mut total = simd.splat(C::IDENTITY);
    let (bulk, rest) = row.split_at(row.len() - row.len() % (4 * S::LANES));
    if !bulk.is_empty() {
        // Four chains hide the latency of the operation.
        let mut chains = [total; 4];
        for vectors in bulk.chunks_exact(4 * S::LANES) {
            for (index, chain) in chains.iter_mut().enumerate() {
                *chain = C::combine(simd, *chain, term(simd.load(&vectors[index * S::LANES..])));
            }
        }
        let [a, b, c, d] = chains;
        total = C::combine(simd, C::combine(simd, a, b), C::combine(simd, c, d));
    }
    simd.each(
        rest.len(),
        #[inline(always)]
        |at| total = C::combine(simd, total, term(simd.load_or(&rest[at], neutral))),
    );
    C::across(simd, total)
}

/// The elements that are summed in `f32`; longer sums add up such blocks in `f64`.
pub(crate) const SUM_BLOCK: usize = 2048;

/// The sum of `term` over a row of any length. `term(neutral)` must be zero.
#[inline(always)]
pub(crate) fn row_sum<S: Simd>(
    simd: S,
    (row, neutral): (&[f32], f32),
    term: impl Fn(S::V) -> S::V + Copy,
) -> f64 {
    let mut total = 0.0;
    for block in row.chunks(SUM_BLOCK) {
        total += f64::from(fold_row(simd, Sum, (block, neutral), term));
    }
    total
}

/// Combines `term` down the first columns of `input`. It is told which columns a vector holds.
#[inline(always)]
pub(crate) fn fold_columns<S: Simd, C: Combine>(
    simd: S,
    _: C,
    (input, Lanes { len, stride }): (&[f32], Lanes),
    results: &mut [f32],
    term: impl Fn(S::V, Range<usize>) -> S::V,
) {
    // Few distant rows at a time suit the prefetcher. Two levels keep a long sum accurate.
    let group = len.isqrt().max(if stride <= 64 { 32 } else { 8 });
    results.fill(C::IDENTITY);
    for first in (0..len).step_by(group) {
        let rows = first..len.min(first + group);
        simd.each(
            results.len(),
            #[inline(always)]
            |at| {
                let mut total = simd.splat(C::IDENTITY);
                for row in rows.clone() {
                    let x = simd.load(&input[row * stride + at.start..][..at.len()]);
                    total = C::combine(simd, total, term(x, at.clone()));
                }
                let total = C::combine(simd, simd.load(&results[at.clone()]), total);
                simd.store(&mut results[at], total);
            },
        );
    }
}

/// The largest of each of `width` columns, and the sum of `e^(x - largest)` down it.
#[inline(always)]
pub(crate) fn column_exponentials<S: Simd>(
    simd: S,
    columns: (&[f32], Lanes),
    width: usize,
) -> [[f32; BAND]; 2] {
    let [mut peaks, mut totals] = [[0.0; BAND]; 2];
    fold_columns(
        simd,
        Largest,
        columns,
        &mut peaks[..width],
        #[inline(always)]
        |x, _| x,
    );
    fold_columns(
        simd,
        Sum,
        columns,
        &mut totals[..width],
        #[inline(always)]
        |x, at| exp_of_negative(simd, x - simd.load(&peaks[at])),
    );
    [peaks, totals]
}

/// The sum of `e^(x - peak)` over a row, none of which exceeds `peak`.
#[inline(always)]
pub(crate) fn row_exponentials<S: Simd>(simd: S, row: &[f32], peak: f32) -> f32 {
    let peak = simd.splat(peak);
    row_sum(
        simd,
        (row, f32::NEG_INFINITY),
        #[inline(always)]
        |x| exp_of_negative(simd, x - peak),
    ) as f32
}
