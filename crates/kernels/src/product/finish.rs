//! The epilogue, for kernels that store their sums straight from registers.
//!
//! They apply the bias and a clamp, which is all that most activations are. Any other activation
//! follows in place, while the output is in the cache.

use std::ops::Range;

use super::epilogue::Target;
use super::{Epilogue, NO_RESIDUAL, Stage, Sums, TILE_COLUMNS, TILE_ROWS, Tile, ZEROS};
use crate::activation::activate_rows;
use crate::simd::{Simd, Vector};
use crate::{Activation, Cpu, Isa};

impl Epilogue<'_> {
    /// The limits of the clamp, and the activation that is left after it.
    pub(crate) fn split_activation(&self) -> ([f32; 2], Activation) {
        match self.activation {
            Activation::Relu => ([0.0, f32::INFINITY], Activation::Identity),
            Activation::Clip { low, high } => ([low, high], Activation::Identity),
            other => (UNCLAMPED, other),
        }
    }
}

pub(super) const UNCLAMPED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

/// An epilogue in two parts: what happens to a vector as it is stored, and the rest.
pub(super) struct Finish<'a> {
    whole: &'a Epilogue<'a>,
    /// For a hook, it changes nothing.
    early: Epilogue<'a>,
    is_complete: bool,
}

/// The early part, for some columns.
#[derive(Clone, Copy)]
pub(super) struct Columns<'a, S: Simd> {
    simd: S,
    first: usize,
    bias: &'a [f32],
    residual: Option<super::Matrix<'a>>,
    scale: S::V,
    limits: [S::V; 2],
}

/// Those columns of one row of the output.
pub(super) struct Row<'a, S: Simd> {
    columns: Columns<'a, S>,
    terms: &'a [f32],
    values: &'a mut [f32],
}

impl<'a> Finish<'a> {
    pub fn new(cpu: &Cpu, whole: &'a Epilogue<'a>) -> Self {
        match cpu.hook {
            Some(_) => Self { whole, early: Epilogue::default(), is_complete: false },
            None => Self::unwatched(whole),
        }
    }

    pub fn unwatched(whole: &'a Epilogue<'a>) -> Self {
        Self {
            whole,
            early: *whole,
            is_complete: whole.split_activation().1 == Activation::Identity,
        }
    }

    /// Whether the early part is all that there is to do.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    #[inline(always)]
    pub fn columns<S: Simd>(&self, simd: S, columns: Range<usize>) -> Columns<'a, S> {
        let Epilogue { scale, bias, residual, .. } = self.early;
        let ([low, high], _) = self.early.split_activation();
        let bias = &bias.map_or(&ZEROS[..], |bias| &bias[columns.start..])[..columns.len()];
        let (scale, limits) = (simd.splat(scale), [simd.splat(low), simd.splat(high)]);
        Columns { simd, first: columns.start, bias, residual, scale, limits }
    }

    /// Does the rest, once the target has been stored. `origin` is as in a product.
    ///
    /// # Safety
    /// Nothing else may be using the target's elements.
    #[inline]
    pub unsafe fn complete(&self, cpu: &Cpu, target: &Target, origin: (Stage, usize, usize)) {
        // SAFETY: the caller has the target.
        unsafe {
            match cpu.hook {
                Some(_) => finish_stored(cpu, self.whole, target, origin),
                None => activate_target(cpu.isa, self.whole.split_activation().1, target),
            }
        }
    }
}

impl<'a, S: Simd> Columns<'a, S> {
    /// # Safety
    /// Nothing else may be using these elements while the result lives.
    #[inline(always)]
    pub unsafe fn row(self, target: &Target<'a>, row: usize) -> Row<'a, S> {
        let len = self.bias.len();
        // SAFETY: the caller has the row.
        let values = unsafe { target.output.slice(row * target.stride + self.first, len) };
        let terms = self.residual.map_or(&NO_RESIDUAL[..], |matrix| matrix.row(row, self.first));
        Row { columns: self, terms: &terms[..len], values }
    }
}

impl<S: Simd> Row<'_, S> {
    #[inline(always)]
    pub fn store(&mut self, at: usize, sum: S::V) {
        let Columns { simd, bias, scale, limits: [low, high], .. } = self.columns;
        let value = sum.mul_add(scale, simd.load(&bias[at..])) + simd.load(&self.terms[at..]);
        simd.store(&mut self.values[at..], high.min(low.max(value)));
    }
}

/// Takes bare sums from the output through the hook and the epilogue.
///
/// # Safety
/// Nothing else may be using the target's elements.
pub(super) unsafe fn finish_stored(
    cpu: &Cpu,
    epilogue: &Epilogue,
    target: &Target,
    (stage, matrix, first_row): (Stage, usize, usize),
) {
    let (mut sums, &Target { output, stride, .. }) = (Sums::ZERO, target);
    for first in target.rows.clone().step_by(TILE_ROWS) {
        for column in target.columns.clone().step_by(TILE_COLUMNS) {
            let rows = first..target.rows.end.min(first + TILE_ROWS);
            let columns = column..target.columns.end.min(column + TILE_COLUMNS);
            for (row, sums) in rows.clone().zip(&mut sums.0) {
                // SAFETY: this is within the target.
                let stored = unsafe { output.slice(row * stride + column, columns.len()) };
                sums[..stored.len()].copy_from_slice(stored);
            }
            if let Some(hook) = cpu.hook {
                let (sums, columns) = (&mut sums.0[..rows.len()], columns.clone());
                let rows = first_row + rows.start..first_row + rows.end;
                hook.tile(Tile { stage, matrix, rows, columns, sums });
            }
            // SAFETY: so is this.
            unsafe { epilogue.apply(cpu.isa, &sums, &Target { output, stride, rows, columns }) };
        }
    }
}

/// Activates a target in place.
///
/// # Safety
/// Nothing else may be using the target's elements.
#[inline]
pub(super) unsafe fn activate_target(isa: Isa, activation: Activation, target: &Target) {
    if activation == Activation::Identity {
        return;
    }
    let Target { output, stride, rows, columns } = target;
    if rows.is_empty() || columns.is_empty() {
        return;
    }
    let (output, len) = (output.skip(rows.start * stride + columns.start), columns.len());
    let size = if len == *stride { [1, rows.len() * len] } else { [rows.len(), len] };
    // SAFETY: the caller has the target.
    unsafe { activate_rows(isa, activation, output, size, *stride) };
}
