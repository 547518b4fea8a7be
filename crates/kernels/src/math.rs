//! Transcendental functions of vectors.
//!
//! The polynomials are minimax fits, highest degree first. The tests of `activation` and of
//! `elementwise::function` state the error of each function. A NaN goes through them all.

use crate::simd::{Simd, Vector};

#[inline(always)]
pub(crate) fn polynomial<S: Simd>(simd: S, x: S::V, coefficients: &[f32]) -> S::V {
    let mut sum = simd.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, simd.splat(coefficient));
    }
    sum
}

/// Adding this rounds to an integer.
pub(crate) const ROUND: f32 = (3 << 22) as f32;
/// ln 2 in two parts; the first is short enough that its multiples are exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.1219444e-4];

/// Writes `e^x` as `(1 + f) * 2^n`. Gives `f`, and `n` as a biased exponent in the low bits.
#[inline(always)]
fn exp_parts<S: Simd>(simd: S, x: S::V) -> (S::V, S::V) {
    /// `(e^r - 1 - r) / r^2` for `|r| <= ln(2) / 2`.
    const REST: [f32; 5] = [0.0013814567, 0.008368738, 0.04166839, 0.16666521, 0.49999994];

    let rounded = x.mul_add(simd.splat(std::f32::consts::LOG2_E), simd.splat(ROUND + 127.0));
    let n = rounded - simd.splat(ROUND + 127.0);
    let r = n.mul_add(simd.splat(-LN_2[1]), n.mul_add(simd.splat(-LN_2[0]), x));
    (polynomial(simd, r, &REST).mul_add(r * r, r), rounded)
}

/// `e^x` for `x <= 0`. Results too small for a normal number are zero.
#[inline(always)]
pub(crate) fn exp_of_negative<S: Simd>(simd: S, x: S::V) -> S::V {
    let (fraction, exponent) = exp_parts(simd, simd.splat(-88.0).max(x));
    (fraction + simd.splat(1.0)) * exponent.low_bits_as_exponent()
}

/// `2^(x * factor)` for a product of at most zero, in fewer steps than [`exp_of_negative`]. Results
/// too small for a normal number are zero, if `x` is not below `-127 / factor`.
#[inline(always)]
pub(crate) fn exp2_of_product<S: Simd>(simd: S, x: S::V, factor: S::V) -> S::V {
    /// `2^f` for `|f| <= 1 / 2`.
    #[allow(clippy::approx_constant)]
    const POWER: [f32; 6] = [0.0013264727, 0.009671513, 0.055507336, 0.24022242, 0.693147, 1.0];

    let rounded = x.mul_add(factor, simd.splat(ROUND + 127.0));
    let fraction = x.mul_add(factor, simd.splat(ROUND + 127.0) - rounded);
    polynomial(simd, fraction, &POWER) * rounded.low_bits_as_exponent()
}

/// `e^x` overflows before this.
const EXP_END: f32 = 89.0;

/// Results below 2^-125 may be zero.
#[inline(always)]
pub(crate) fn exp<S: Simd>(simd: S, x: S::V) -> S::V {
    let (one, two) = (simd.splat(1.0), simd.splat(2.0));
    let (fraction, exponent) = exp_parts(simd, simd.splat(EXP_END).min(simd.splat(-87.5).max(x)));
    // Half the power of two, because 2^128 is no `f32`.
    fraction.mul_add(two, two) * (exponent - one).low_bits_as_exponent()
}

/// `e^x - 1`.
#[inline(always)]
pub(crate) fn exp_m1<S: Simd>(simd: S, x: S::V) -> S::V {
    let (fraction, exponent) = exp_parts(simd, simd.splat(EXP_END).min(simd.splat(-20.0).max(x)));
    let half_power = (exponent - simd.splat(1.0)).low_bits_as_exponent();
    let half = fraction.mul_add(half_power, half_power - simd.splat(0.5));
    x.abs().if_below(simd.splat(1e-10), x, half + half)
}

/// The logarithm of a positive, normal number.
#[inline(always)]
fn ln_of_normal<S: Simd>(simd: S, x: S::V) -> S::V {
    /// `(ln(1 + f) - f) / f^2` for `1 + f` between `sqrt(1/2)` and `sqrt 2`.
    const REST: [f32; 8] = [
        0.08734845,
        -0.14307533,
        0.14917977,
        -0.16570507,
        0.19962072,
        -0.25001755,
        0.3333395,
        -0.4999999,
    ];
    let (m, root) = (x.significand(), simd.splat(std::f32::consts::SQRT_2));
    let n = x.exponent() - m.if_below(root, simd.splat(127.0), simd.splat(126.0));
    let f = m.if_below(root, m, m * simd.splat(0.5)) - simd.splat(1.0);
    let small = polynomial(simd, f, &REST).mul_add(f * f, n * simd.splat(LN_2[1]));
    n.mul_add(simd.splat(LN_2[0]), small + f)
}

/// `value` where `x` has a finite logarithm, and that logarithm elsewhere.
#[inline(always)]
fn with_ends_of_ln<S: Simd>(simd: S, x: S::V, value: S::V) -> S::V {
    let low = x.if_below(simd.splat(0.0), simd.splat(f32::NAN), simd.splat(f32::NEG_INFINITY));
    x.if_below(simd.splat(f32::MIN_POSITIVE), low, x.if_below(simd.splat(f32::INFINITY), value, x))
}

#[inline(always)]
pub(crate) fn ln<S: Simd>(simd: S, x: S::V) -> S::V {
    with_ends_of_ln(simd, x, ln_of_normal(simd, x))
}

/// `ln(1 + x)` for finite `x > -1`. The second term makes up for the rounding of the sum.
#[inline(always)]
fn ln_1p_of_finite<S: Simd>(simd: S, x: S::V) -> S::V {
    let one = simd.splat(1.0);
    let sum = one + x;
    ln_of_normal(simd, sum) + (x - (sum - one)) / sum
}

/// `ln(1 + x)`.
#[inline(always)]
pub(crate) fn ln_1p<S: Simd>(simd: S, x: S::V) -> S::V {
    with_ends_of_ln(simd, simd.splat(1.0) + x, ln_1p_of_finite(simd, x).copysign(x))
}

#[inline(always)]
pub(crate) fn softplus<S: Simd>(simd: S, x: S::V) -> S::V {
    let zero = simd.splat(0.0);
    zero.max(x) + ln_1p_of_finite(simd, exp_of_negative(simd, zero - x.abs()))
}

/// `x * tanh(softplus(x))`, which is rational in `e^x`.
#[inline(always)]
pub(crate) fn mish<S: Simd>(simd: S, x: S::V) -> S::V {
    let (e, two) = (exp(simd, simd.splat(20.0).min(x)), simd.splat(2.0));
    let n = e * (e + two);
    x * (n / (n + two))
}

/// At this many deviations the fitted tail of the normal distribution is 2^-127, which becomes zero.
const TAIL_END: f32 = 10.283;

/// `erfc(a / sqrt 2)`, the weight of both tails of the normal distribution, up to [`TAIL_END`].
#[inline(always)]
fn normal_tails<S: Simd>(simd: S, a: S::V) -> S::V {
    /// `log2(erfc(a / sqrt 2)) / a`.
    const LOG: [f32; 8] = [
        -2.1560268e-06,
        3.145817e-05,
        -0.00014977854,
        -0.00022117393,
        0.0071672797,
        -0.052562345,
        -0.45918903,
        -1.151107,
    ];
    exp2_of_product(simd, a, polynomial(simd, a, &LOG))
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

/// `m / (m + 2)` with `m = e^2x - 1`, which has no cancellation near zero.
#[inline(always)]
pub(crate) fn tanh<S: Simd>(simd: S, x: S::V) -> S::V {
    let a = simd.splat(10.0).min(x.abs());
    let (fraction, exponent) = exp_parts(simd, a + a);
    let power = exponent.low_bits_as_exponent();
    let m = fraction.mul_add(power, power - simd.splat(1.0));
    (m / (m + simd.splat(2.0))).copysign(x)
}

#[inline(always)]
pub(crate) fn sigmoid<S: Simd>(simd: S, x: S::V) -> S::V {
    let (zero, one) = (simd.splat(0.0), simd.splat(1.0));
    let e = exp_of_negative(simd, zero - x.abs());
    x.if_below(zero, e, one) / (one + e)
}

/// `high` if the limits cross.
#[inline(always)]
pub(crate) fn clip<S: Simd>(simd: S, x: S::V, low: f32, high: f32) -> S::V {
    simd.splat(high).min(simd.splat(low).max(x))
}

#[inline(always)]
pub(crate) fn hard_sigmoid<S: Simd>(simd: S, x: S::V, slope: f32, offset: f32) -> S::V {
    clip(simd, x.mul_add(simd.splat(slope), simd.splat(offset)), 0.0, 1.0)
}
