//! Tensors of any floating type, seen a row at a time in the type that is computed in.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use despina_tensor::DType;

use crate::Isa;
use crate::elementwise::halves::{narrow_bf16, narrow_f16, widen_bf16, widen_f16};

/// Where a sample's frames lie among the log probabilities or the gradients, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub first: usize,
    pub stride: usize,
    pub len: usize,
}

impl Rows {
    #[inline(always)]
    pub fn at(self, frame: usize) -> Range<usize> {
        let start = self.first + frame * self.stride;
        start..start + self.len
    }
}

/// Rows of 32 and 64 bits are used where they lie. Those of 16 go through a buffer of `f32`.
#[derive(Clone, Copy)]
pub(super) struct Storage {
    pub isa: Isa,
    pub dtype: DType,
}

impl Storage {
    #[inline(always)]
    fn is_narrow(self) -> bool {
        matches!(self.dtype, DType::F16 | DType::BF16)
    }

    /// The bytes of an element that is computed as `R`.
    #[inline(always)]
    pub fn size<R>(self) -> usize {
        if self.is_narrow() { 2 } else { size_of::<R>() }
    }

    #[inline(always)]
    pub fn read<'a, R: Pod>(self, row: &'a [u8], buffer: &'a mut [R]) -> &'a [R] {
        if !self.is_narrow() {
            return cast_slice(row);
        }
        let buffer = &mut buffer[..row.len() / 2];
        match self.dtype {
            DType::F16 => widen_f16(row, cast_slice_mut(buffer)),
            _ => widen_bf16(self.isa, row, cast_slice_mut(buffer)),
        }
        buffer
    }

    /// `fill` must set every element.
    #[inline(always)]
    pub fn write<R: Pod>(self, row: &mut [u8], buffer: &mut [R], fill: impl FnOnce(&mut [R])) {
        let len = row.len() / 2;
        fill(if self.is_narrow() { &mut buffer[..len] } else { cast_slice_mut(row) });
        match self.dtype {
            DType::F16 => narrow_f16(cast_slice(&buffer[..len]), row),
            DType::BF16 => narrow_bf16(self.isa, cast_slice(&buffer[..len]), row),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn fill_with_ln_of_zero(self, row: &mut [u8]) {
        match self.dtype {
            DType::F16 => cast_slice_mut(row).fill(half::f16::NEG_INFINITY),
            DType::BF16 => cast_slice_mut(row).fill(half::bf16::NEG_INFINITY),
            DType::F32 => cast_slice_mut(row).fill(f32::NEG_INFINITY),
            _ => cast_slice_mut(row).fill(f64::NEG_INFINITY),
        }
    }
}
