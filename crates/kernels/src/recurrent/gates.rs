//! The functions that a recurrent cell applies to its gates.

use crate::Isa;
use crate::isa::dispatch;
use crate::math::{sigmoid, tanh};
use crate::simd::Simd;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GateFunction {
    Sigmoid,
    Tanh,
    Relu,
    Softsign,
    Softplus,
    LeakyRelu(f32),
    ThresholdedRelu(f32),
    Elu(f32),
    Affine(f32, f32),
    ScaledTanh(f32, f32),
    HardSigmoid(f32, f32),
}

impl GateFunction {
    pub(super) fn apply(self, isa: Isa, values: &mut [f32]) {
        match self {
            Self::Sigmoid => dispatch!(isa, simd => {
                map_vectors(simd, values, #[inline(always)] |x| sigmoid(simd, x))
            }),
            Self::Tanh => dispatch!(isa, simd => {
                map_vectors(simd, values, #[inline(always)] |x| tanh(simd, x))
            }),
            Self::Relu => map(values, |x| if x < 0.0 { 0.0 } else { x }),
            Self::Softsign => map(values, |x| x / (1.0 + x.abs())),
            Self::Softplus => map(values, |x| x.max(0.0) + (-x.abs()).exp().ln_1p()),
            Self::LeakyRelu(alpha) => map(values, |x| if x < 0.0 { alpha * x } else { x }),
            Self::ThresholdedRelu(alpha) => map(values, |x| if x <= alpha { 0.0 } else { x }),
            Self::Elu(alpha) => map(values, |x| if x < 0.0 { alpha * x.exp_m1() } else { x }),
            Self::Affine(alpha, beta) => map(values, |x| alpha * x + beta),
            Self::ScaledTanh(alpha, beta) => {
                map(values, |x| beta * x);
                Self::Tanh.apply(isa, values);
                map(values, |x| alpha * x);
            }
            Self::HardSigmoid(alpha, beta) => map(values, |x| (alpha * x + beta).clamp(0.0, 1.0)),
        }
    }
}

#[inline(always)]
pub(super) fn map(values: &mut [f32], function: impl Fn(f32) -> f32) {
    values.iter_mut().for_each(|value| *value = function(*value));
}

#[inline(always)]
fn map_vectors<S: Simd>(simd: S, values: &mut [f32], function: impl Fn(S::V) -> S::V) {
    simd.each(
        values.len(),
        #[inline(always)]
        |at| {
            let mapped = function(simd.load(&values[at.clone()]));
            simd.store(&mut values[at], mapped);
        },
    );
}
