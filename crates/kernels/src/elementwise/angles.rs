//! Trigonometric functions of vectors. The tests of `function` state the error of each.

use std::f32::consts::{FRAC_PI_2, PI};

use crate::math::{ROUND, polynomial};
use crate::simd::{Simd, Vector};

/// Up to here, an angle has fewer than 2^16 quarter turns.
pub(super) const MAX_ANGLE: f32 = 1e5;

/// The sine of `x` plus a whole number of quarter turns, for `|x|` up to [`MAX_ANGLE`].
#[inline(always)]
pub(super) fn sine<S: Simd>(simd: S, x: S::V, quarters: S::V) -> S::V {
    /// A quarter turn in parts. All but the last have 8 bits, so that their multiples are exact.
    const QUARTER: [f32; 5] = {
        let (a, b, c) = (201.0 / 128.0, 253.0 / 524_288.0, 170.0 / 134_217_728.0);
        let d = 136.0 / 137_438_953_472.0;
        let rest = std::f64::consts::FRAC_PI_2 - a - b - c - d;
        [a as f32, b as f32, c as f32, d as f32, rest as f32]
    };
    /// Taylor's series of `(sin r - r) / r^3` and `cos r`, in `r^2`.
    const SIN: [f32; 4] = [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0];
    const COS: [f32; 6] = [-1.0 / 3_628_800.0, 1.0 / 40320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0];

    let round = simd.splat(ROUND);
    let n = x.mul_add(simd.splat(std::f32::consts::FRAC_2_PI), round) - round;
    let mut r = x;
    for part in QUARTER {
        r = n.mul_add(simd.splat(-part), r);
    }
    let square = r * r;
    let sin = (r * square).mul_add(polynomial(simd, square, &SIN), r);
    let cos = polynomial(simd, square, &COS);
    // The four quadrants in order become -3/8, -1/8, 1/8 and 3/8.
    let turns = (n + quarters).mul_add(simd.splat(0.25), simd.splat(-0.375));
    let quadrant = turns - ((turns + round) - round);
    let (zero, quarter) = (simd.splat(0.0), simd.splat(0.25));
    let value = (quadrant - quarter.copysign(quadrant)).if_below(zero, sin, cos);
    quadrant.if_below(zero, value, zero - value)
}

/// The angle of the point `(x, y)` in the first quadrant.
#[inline(always)]
fn angle<S: Simd>(simd: S, x: S::V, y: S::V) -> S::V {
    /// `(atan(t) - t) / t^3` in `t^2`, for `|t| <= 1`.
    const REST: [f32; 8] = [
        0.002920688,
        -0.016367912,
        0.043211836,
        -0.075522125,
        0.10666004,
        -0.14211056,
        0.19993773,
        -0.33333153,
    ];
    let t = x.if_below(y, x, y) / x.if_below(y, y, x);
    let square = t * t;
    let to_nearer_axis = (t * square).mul_add(polynomial(simd, square, &REST), t);
    x.if_below(y, simd.splat(FRAC_PI_2) - to_nearer_axis, to_nearer_axis)
}

/// `sqrt(1 - x^2)`, without cancellation near 1.
#[inline(always)]
fn other_side<S: Simd>(simd: S, x: S::V) -> S::V {
    ((simd.splat(1.0) - x) * (simd.splat(1.0) + x)).sqrt()
}

#[inline(always)]
pub(super) fn atan<S: Simd>(simd: S, x: S::V) -> S::V {
    angle(simd, simd.splat(1.0), x.abs()).copysign(x)
}

#[inline(always)]
pub(super) fn asin<S: Simd>(simd: S, x: S::V) -> S::V {
    angle(simd, other_side(simd, x), x.abs()).copysign(x)
}

#[inline(always)]
pub(super) fn acos<S: Simd>(simd: S, x: S::V) -> S::V {
    let acute = angle(simd, x.abs(), other_side(simd, x));
    x.if_below(simd.splat(0.0), simd.splat(PI) - acute, acute)
}
