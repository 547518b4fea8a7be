//! Holds the sum of a product's rows to the product of the sum of its left operand's.
//!
//! This suits attention, whose right operands differ in each run: it costs one row more.

use super::{HUGE, Judgement, NEGLIGIBLE, ROUNDOFF};
use crate::isa::dispatch;
use crate::product::{Right, RowProduct};
use crate::simd::{Interleaved, Vector};
use crate::threads::Disjoint;
use crate::{Cpu, Epilogue, Isa, Stage};

/// A multiple of every panel's width.
const COLUMNS: usize = 256;

/// The largest magnitude, or NaN if any is not finite.
pub(crate) fn reach(isa: Isa, values: &[f32]) -> f32 {
    dispatch!(isa, simd => {
        let wide = Interleaved(simd);
        let zero = wide.splat(0.0);
        let (mut largest, mut poison) = (zero, zero);
        wide.each(values.len(), #[inline(always)] |at| {
            let x = wide.load(&values[at]);
            (largest, poison) = (largest.max(x.abs()), x.mul_add(zero, poison));
        });
        largest.largest() + poison.sum()
    })
}

/// Adds the start of each of `count` rows to `sums`.
pub(crate) fn add_rows<'a>(
    isa: Isa,
    count: usize,
    row: impl Fn(usize) -> &'a [f32],
    sums: &mut [f32],
) {
    dispatch!(isa, simd => {
        let wide = Interleaved(simd);
        wide.each(sums.len(), #[inline(always)] |at| {
            let mut sum = wide.load(&sums[at.clone()]);
            for index in 0..count {
                sum = sum + wide.load(&row(index)[at.clone()]);
            }
            wide.store(&mut sums[at], sum);
        })
    })
}

#[derive(Clone, Copy)]
pub(crate) struct ColumnCheck<'a> {
    /// The sum of the left operand's rows.
    pub left: &'a [f32],
    pub packed: &'a [f32],
    pub scale: f32,
    /// The rows and the columns of the output.
    pub size: [usize; 2],
    /// How large a column's terms can add up to at random, before the scale.
    pub mass: f32,
}

impl ColumnCheck<'_> {
    pub fn judge<'a>(&self, cpu: &Cpu, output_row: impl Fn(usize) -> &'a [f32]) -> Judgement {
        let (Self { left, scale, size: [rows, columns], .. }, cpu) =
            (*self, Cpu { hook: None, ..*cpu });
        if !(self.mass < HUGE && self.mass * scale.abs() < HUGE) {
            return Judgement::Unknown;
        }
        // Equal terms, as a plain image gives, all round the same way.
        let terms = (left.len() + rows) as f32;
        let roundings = 4.0 + (terms / 4.0).min(4.0 * terms.sqrt());
        let mut gaps = [0.0; COLUMNS];
        for first in (0..columns).step_by(COLUMNS) {
            let gaps = &mut gaps[..COLUMNS.min(columns - first)];
            let product = RowProduct {
                left,
                right: Right::Packed(&self.packed[first * left.len()..]),
                columns: gaps.len(),
                epilogue: Epilogue { scale: -scale, ..Epilogue::default() },
                output: Disjoint::new(gaps),
                origin: (Stage::Product, 0, 0),
            };
            // SAFETY: the output is borrowed exclusively.
            unsafe { product.compute(&cpu) };
            let size = reach(cpu.isa, gaps).max(self.mass * scale.abs());
            let allowed = ROUNDOFF * roundings * size + NEGLIGIBLE;
            add_rows(cpu.isa, rows, |row| &output_row(row)[first..], gaps);
            let largest = reach(cpu.isa, gaps);
            if largest.is_nan() || largest > allowed || allowed.is_infinite() {
                return Judgement::Wrong;
            }
        }
        Judgement::Sound
    }
}
