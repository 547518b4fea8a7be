//! Probabilities that cannot underflow, because each lane has an exponent of its own.
//!
//! Logarithms have the range too, but each of their sums takes an `exp` and a `ln`, and they lose
//! digits as they grow. One scale for a whole frame is cheap, but loses the states far below the
//! frame's peak, which may be the ones that carry the answer.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};
use std::ops::{Add, Mul};

use super::floats::{Floats, Real};

/// `mantissa * 2^exponent`. The mantissa is positive, or NaN, and may stray from 1 by 2^40.
#[derive(Clone, Copy)]
pub(super) struct Probability<F: Floats> {
    floats: F,
    mantissa: F::V,
    pub exponent: F::V,
}

/// `1 / n!`: the series of `e^x`.
const EXP_SERIES: [f64; 14] = {
    let (mut terms, mut n) = ([1.0; 14], 1);
    while n < terms.len() {
        terms[n] = terms[n - 1] / n as f64;
        n += 1;
    }
    terms
};

/// `2 / (2n + 1)`: the series of `ln((1 + z) / (1 - z)) / z` in `z^2`.
const LN_SERIES: [f64; 10] = {
    let (mut terms, mut n) = ([0.0; 10], 0);
    while n < terms.len() {
        terms[n] = 2.0 / (2 * n + 1) as f64;
        n += 1;
    }
    terms
};

/// Lowest degree first.
#[inline(always)]
fn series<F: Floats>(f: F, x: F::V, terms: &[f64]) -> F::V {
    let mut sum = f.splat(terms[terms.len() - 1]);
    for &term in terms[..terms.len() - 1].iter().rev() {
        sum = f.mul_add(sum, x, f.splat(term));
    }
    sum
}

/// `2^n`, or zero if that is too small for a normal number. It must not be too large.
#[inline(always)]
fn power_of_two<F: Floats>(f: F, n: F::V) -> F::V {
    let n = f.max(f.splat(-F::Real::EXPONENT_BIAS), n);
    f.low_bits_as_exponent(n + f.splat(F::Real::ROUND + F::Real::EXPONENT_BIAS))
}

impl<F: Floats> Probability<F> {
    /// The exponent of zero. It is finite, so that two of them have a difference.
    const ZERO: f64 = -F::Real::MAX / 4.0;

    #[inline(always)]
    pub fn zero(f: F) -> Self {
        Self { floats: f, mantissa: f.splat(1.0), exponent: f.splat(Self::ZERO) }
    }

    /// `e^x`.
    #[inline(always)]
    pub fn from_ln(f: F, x: F::V) -> Self {
        let x = f.max(f.splat(Self::ZERO * LN_2), x);
        let exponent =
            f.mul_add(x, f.splat(LOG2_E), f.splat(F::Real::ROUND)) - f.splat(F::Real::ROUND);
        let rest = f.mul_add(exponent, f.splat(-F::Real::LN_2[0]), x);
        let rest = f.mul_add(exponent, f.splat(-F::Real::LN_2[1]), rest);
        // It is larger only when `x` is so large that the rest is lost in its rounding.
        let rest = f.min(f.splat(0.5), f.max(f.splat(-0.5), rest));
        Self { floats: f, mantissa: series(f, rest, &EXP_SERIES[..F::Real::TERMS[0]]), exponent }
    }

    #[inline(always)]
    pub fn ln(self) -> F::V {
        let (f, one) = (self.floats, self.floats.splat(1.0));
        let Self { mantissa, exponent, .. } = self.normalized();
        let exponent =
            f.if_below(exponent, f.splat(Self::ZERO / 2.0), f.splat(f64::NEG_INFINITY), exponent);
        let z = (mantissa - one) / (mantissa + one);
        f.mul_add(exponent, f.splat(LN_2), z * series(f, z * z, &LN_SERIES[..F::Real::TERMS[1]]))
    }

    /// The same number, with a mantissa between `sqrt(1/2)` and `sqrt 2`.
    #[inline(always)]
    pub fn normalized(self) -> Self {
        let f = self.floats;
        let shift = f.splat(F::Real::EXPONENT_BIAS) - f.exponent(self.mantissa * f.splat(SQRT_2));
        let scale =
            f.low_bits_as_exponent(shift + f.splat(F::Real::ROUND + F::Real::EXPONENT_BIAS));
        Self { mantissa: self.mantissa * scale, exponent: self.exponent - shift, ..self }
    }

    /// As a plain number, which may underflow or overflow.
    #[inline(always)]
    pub fn plain(self) -> F::V {
        let f = self.floats;
        self.mantissa * power_of_two(f, f.min(f.splat(F::Real::EXPONENT_BIAS + 1.0), self.exponent))
    }

    /// As a plain number in units of `2^exponent`, which must be no less than its own.
    #[inline(always)]
    pub fn in_units_of(self, exponent: F::V) -> F::V {
        self.mantissa * self.scale(exponent)
    }

    #[inline(always)]
    fn scale(self, exponent: F::V) -> F::V {
        power_of_two(self.floats, self.exponent - exponent)
    }

    /// `self` in the lanes where `flags` is negative, and `otherwise` in the rest.
    #[inline(always)]
    pub fn where_negative(self, flags: F::V, otherwise: Self) -> Self {
        let (f, zero) = (self.floats, self.floats.splat(0.0));
        let mantissa = f.if_below(flags, zero, self.mantissa, otherwise.mantissa);
        Self {
            mantissa,
            exponent: f.if_below(flags, zero, self.exponent, otherwise.exponent),
            ..self
        }
    }

    /// The vector that starts `offset` lanes into `self`, and goes on in `next`.
    #[inline(always)]
    pub fn window(self, next: Self, offset: usize) -> Self {
        let f = self.floats;
        let mantissa = f.window(self.mantissa, next.mantissa, offset);
        Self { mantissa, exponent: f.window(self.exponent, next.exponent, offset), ..self }
    }
}

impl<F: Floats> Add for Probability<F> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let f = self.floats;
        let exponent = f.max(self.exponent, other.exponent);
        let mantissa = f.mul_add(other.mantissa, other.scale(exponent), self.in_units_of(exponent));
        Self { mantissa, exponent, ..self }
    }
}

impl<F: Floats> Mul for Probability<F> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let f = self.floats;
        let exponent = f.max(f.splat(Self::ZERO), self.exponent + other.exponent);
        Self { mantissa: self.mantissa * other.mantissa, exponent, ..self }
    }
}
