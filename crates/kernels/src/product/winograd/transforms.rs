//! The one-dimensional transforms of F(2, 3) and F(4, 3). Those of a tile are applied both ways.

use crate::simd::{Simd, Vector};

/// Three taps at `OUT` places, from `IN = OUT + 2` products.
pub(super) trait Transforms<const IN: usize, const OUT: usize> {
    /// Each point's factors for the three taps.
    const WEIGHTS: [[f32; 3]; IN];

    fn input<S: Simd>(simd: S, pixels: [S::V; IN]) -> [S::V; IN];
    fn output<S: Simd>(simd: S, points: [S::V; IN]) -> [S::V; OUT];
}

/// Interpolates at 0, 1, -1 and infinity.
pub(super) struct Two;

impl Transforms<4, 2> for Two {
    const WEIGHTS: [[f32; 3]; 4] =
        [[1.0, 0.0, 0.0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0.0, 0.0, 1.0]];

    #[inline(always)]
    fn input<S: Simd>(_: S, [d0, d1, d2, d3]: [S::V; 4]) -> [S::V; 4] {
        [d0 - d2, d1 + d2, d2 - d1, d3 - d1]
    }

    #[inline(always)]
    fn output<S: Simd>(_: S, [m0, m1, m2, m3]: [S::V; 4]) -> [S::V; 2] {
        [m0 + m1 + m2, m1 - m2 + m3]
    }
}

/// Interpolates at 0, `A`, `-A`, `B`, `-B` and infinity.
pub(super) struct Four;

// These leave two fifths of the rounding error that 1 and 2 would, and their powers are exact.
const A: f32 = 0.625;
const B: f32 = 1.5;

/// The powers of `point`, over the product of its distances from 0, `-point` and `±other`.
const fn powers(point: f32, other: f32) -> [f32; 3] {
    let divisor = 2.0 * point * point * (point * point - other * other);
    [1.0 / divisor, point / divisor, point * point / divisor]
}

impl Transforms<6, 4> for Four {
    const WEIGHTS: [[f32; 3]; 6] = [
        [1.0 / (A * A * B * B), 0.0, 0.0],
        powers(A, B),
        powers(-A, B),
        powers(B, A),
        powers(-B, A),
        [0.0, 0.0, 1.0],
    ];

    #[inline(always)]
    fn input<S: Simd>(simd: S, [d0, d1, d2, d3, d4, d5]: [S::V; 6]) -> [S::V; 6] {
        let (less_a2, less_b2) = (simd.splat(-A * A), simd.splat(-B * B));
        let (even_a, odd_a) = (d2.mul_add(less_b2, d4), d1.mul_add(less_b2, d3));
        let (even_b, odd_b) = (d2.mul_add(less_a2, d4), d1.mul_add(less_a2, d3));
        [
            d0.mul_add(less_b2, d2).mul_add(less_a2, even_a),
            odd_a.mul_add(simd.splat(A), even_a),
            odd_a.mul_add(simd.splat(-A), even_a),
            odd_b.mul_add(simd.splat(B), even_b),
            odd_b.mul_add(simd.splat(-B), even_b),
            odd_a.mul_add(less_a2, d3.mul_add(less_b2, d5)),
        ]
    }

    #[inline(always)]
    fn output<S: Simd>(simd: S, [m0, m1, m2, m3, m4, m5]: [S::V; 6]) -> [S::V; 4] {
        let (even_a, odd_a, even_b, odd_b) = (m1 + m2, m1 - m2, m3 + m4, m3 - m4);
        [
            m0 + even_a + even_b,
            odd_a.mul_add(simd.splat(A), odd_b * simd.splat(B)),
            even_a.mul_add(simd.splat(A * A), even_b * simd.splat(B * B)),
            odd_a.mul_add(simd.splat(A * A * A), odd_b.mul_add(simd.splat(B * B * B), m5)),
        ]
    }
}
