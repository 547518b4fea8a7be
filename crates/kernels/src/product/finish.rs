//! The epilogue, for kernels that store their sums straight from registers.
//!
//! They apply the bias and a clamp, which is all that most activations are. Any other activation
//! follows in place, while the output is in the cache. The bits are those of [`Epilogue::apply`].

use super::Epilogue;
use crate::activation::with_activation;
use crate::isa::dispatch;
use crate::{Activation, Isa};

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

/// Activates each of `rows` in place.
pub(super) fn activate_rows<'a>(
    isa: Isa,
    activation: Activation,
    rows: usize,
    row: &dyn Fn(usize) -> &'a mut [f32],
) {
    if activation == Activation::Identity {
        return;
    }
    dispatch!(isa, simd => with_activation!(simd, activation, apply => {
        for values in (0..rows).map(row) {
            simd.each(values.len(), #[inline(always)] |at| {
                let value = apply(simd.load(&values[at.clone()]));
                simd.store(&mut values[at], value);
            });
        }
    }))
}
