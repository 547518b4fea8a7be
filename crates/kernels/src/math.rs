//! Transcendental functions of vectors.
//!
//! The polynomials are minimax fits, highest degree first. The tests of `activation` state the
//! error of each function. A NaN goes through them all.

use crate::simd::{Simd, Vector};

#[inline(always)]
fn polynomial<S: Simd>(simd: S, x: S::V, coefficients: &[f32]) -> S::V {
    let mut sum = simd.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, simd.splat(coefficient));
    }
    sum
}

/// `e^x` for `x <= 0`. Results too small for a normal number are zero.
#[inline(always)]
pub(crate) fn exp_of_negative<S: Simd>(simd: S, x: S::V) -> S::V {
    // Adding this rounds to an integer, and leaves its biased exponent in the low bits.
    const ROUND: f32 = (3 << 22) as f32 + 127.0;
    // ln 2 in two parts; the first is short enough that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.1219444e-4];
    /// `(e^r - 1 - r) / r^2` for `|r| <= ln(2) / 2`.
    const REST: [f32; 5] = [0.0013814567, 0.008368738, 0.04166839, 0.16666521, 0.49999994];

    let x = simd.splat(-88.0).max(x);
    let rounded = x.mul_add(simd.splat(std::f32::consts::LOG2_E), simd.splat(ROUND));
    let n = rounded - simd.splat(ROUND);
    let r = n.mul_add(simd.splat(-LN_2[1]), n.mul_add(simd.splat(-LN_2[0]), x));
    let fraction = polynomial(simd, r, &REST).mul_add(r * r, r) + simd.splat(1.0);
    fraction * rounded.low_bits_as_exponent()
}

/// Past this many deviations the tail of the normal distribution is zero in `f32`.
const TAIL_END: f32 = 14.0;

/// `erfc(a / sqrt 2)`, the weight of both tails of the normal distribution, up to [`TAIL_END`].
#[inline(always)]
fn normal_tails<S: Simd>(simd: S, a: S::V) -> S::V {
    /// `ln(erfc(a / sqrt 2)) / a`.
    const LOG: [f32; 8] = [
        -1.4944438e-6,
        2.1805141e-5,
        -0.00010381857,
        -0.00015330609,
        0.0049679796,
        -0.03643344,
        -0.31828558,
        -0.79788655,
    ];
    exp_of_negative(simd, a * polynomial(simd, a, &LOG))
}

#[inline(always)]
pub(crate) fn gelu<S: Simd>(simd: S, x: S::V) -> S::V {
    let a = simd.splat(TAIL_END).min(x.abs());
    (a * simd.splat(-0.5)).mul_add(normal_tails(simd, a), simd.splat(0.0).max(x))
}

/// GELU by its usual approximation with tanh, here written as a sigmoid.
#[inline(always)]
pub(crate) fn gelu_tanh<S: Simd>(simd: S, x: S::V) -> S::V {
    const SLOPE: f32 = std::f32::consts::FRAC_2_SQRT_PI * std::f32::consts::SQRT_2;
    x * sigmoid(simd, x * polynomial(simd, x * x, &[SLOPE * 0.044715, SLOPE]))
}

#[inline(always)]
pub(crate) fn erf<S: Simd>(simd: S, x: S::V) -> S::V {
    /// `erf(x) / x` in `x^2`, for `|x| <= 1`.
    const NEAR_ZERO: [f32; 7] = [
        7.853813e-5,
        -0.000801018,
        0.0051883264,
        -0.026853811,
        0.112835854,
        -0.37612626,
        std::f32::consts::FRAC_2_SQRT_PI,
    ];
    let one = simd.splat(1.0);
    let a = simd.splat(TAIL_END).min(x.abs() * simd.splat(std::f32::consts::SQRT_2));
    let far = (one - normal_tails(simd, a)).copysign(x);
    x.abs().if_below(one, x * polynomial(simd, x * x, &NEAR_ZERO), far)
}

#[inline(always)]
pub(crate) fn tanh<S: Simd>(simd: S, x: S::V) -> S::V {
    /// `(tanh(x) - x) / x^3` in `x^2`, for `|x| <= 0.625`.
    const NEAR_ZERO: [f32; 5] = [-0.0057049464, 0.020639053, -0.053739704, 0.13331442, -0.3333328];
    let (one, square) = (simd.splat(1.0), x * x);
    let e = exp_of_negative(simd, x.abs() * simd.splat(-2.0));
    let near = (x * square).mul_add(polynomial(simd, square, &NEAR_ZERO), x);
    x.abs().if_below(simd.splat(0.625), near, ((one - e) / (one + e)).copysign(x))
}

#[inline(always)]
pub(crate) fn sigmoid<S: Simd>(simd: S, x: S::V) -> S::V {
    let (zero, one) = (simd.splat(0.0), simd.splat(1.0));
    let e = exp_of_negative(simd, zero - x.abs());
    x.if_below(zero, e, one) / (one + e)
}
