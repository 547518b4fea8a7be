//! Vectors of `f32` and of `f64` behind one interface, so that the loss is written once.

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Sub, SubAssign};

use bytemuck::Pod;

use crate::simd::{self, MAX_LANES, Simd};

/// A type that is computed in.
pub(super) trait Real: Pod + SubAssign + Into<f64> {
    const MAX: f64;
    const EXPONENT_BIAS: f64;
    /// Adding this rounds to an integer.
    const ROUND: f64;
    /// ln 2 in two parts; the first is short enough that its multiples are exact.
    const LN_2: [f64; 2];
    /// The terms of the series for `exp` and for `ln` that reach this precision.
    const TERMS: [usize; 2];

    fn of(value: f64) -> Self;
}

impl Real for f32 {
    const MAX: f64 = f32::MAX as f64;
    const EXPONENT_BIAS: f64 = 127.0;
    const ROUND: f64 = (3u64 << 22) as f64;
    const LN_2: [f64; 2] = [355.0 / 512.0, -2.1219444005469057e-4];
    const TERMS: [usize; 2] = [8, 4];

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const MAX: f64 = f64::MAX;
    const EXPONENT_BIAS: f64 = 1023.0;
    const ROUND: f64 = (3u64 << 51) as f64;
    const LN_2: [f64; 2] = [2977044471.0 / 4294967296.0, 1.9082149292705877e-10];
    const TERMS: [usize; 2] = [14, 10];

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }
}

/// A source of vectors. Each method is that of [`Simd`] or [`simd::Vector`] with the same name.
pub(super) trait Floats: Copy {
    type Real: Real;
    type V: Copy
        + Add<Output = Self::V>
        + Sub<Output = Self::V>
        + Mul<Output = Self::V>
        + Div<Output = Self::V>;
    const LANES: usize;

    fn splat(self, value: f64) -> Self::V;
    fn load(self, source: &[Self::Real]) -> Self::V;
    fn store(self, target: &mut [Self::Real], vector: Self::V);
    fn mul_add(self, x: Self::V, factor: Self::V, term: Self::V) -> Self::V;
    /// A NaN in `b` is kept.
    fn max(self, a: Self::V, b: Self::V) -> Self::V;
    /// A NaN in `b` is kept.
    fn min(self, a: Self::V, b: Self::V) -> Self::V;
    fn if_below(self, x: Self::V, bound: Self::V, then: Self::V, otherwise: Self::V) -> Self::V;
    fn zip(self, a: Self::V, b: Self::V) -> [Self::V; 2];
    fn low_bits_as_exponent(self, x: Self::V) -> Self::V;
    fn exponent(self, x: Self::V) -> Self::V;
    fn sum(self, x: Self::V) -> f64;
    fn largest(self, x: Self::V) -> f64;
    /// The vector that starts `offset` lanes into `low`, and goes on in `high`.
    fn window(self, low: Self::V, high: Self::V, offset: usize) -> Self::V;
}

/// Defines methods that are always inlined, as all that touches vectors must be.
macro_rules! inlined {
    ($(fn $name:ident($($parameter:tt)*) $(-> $result:ty)? $body:block)+) => {$(
        #[inline(always)]
        fn $name($($parameter)*) $(-> $result)? $body
    )+};
}
pub(super) use inlined;

#[derive(Clone, Copy)]
pub(super) struct Singles<S>(pub S);

impl<S: Simd> Floats for Singles<S> {
    type Real = f32;
    type V = S::V;
    const LANES: usize = S::LANES;

    inlined! {
        fn splat(self, value: f64) -> S::V { self.0.splat(value as f32) }
        fn load(self, source: &[f32]) -> S::V { self.0.load(source) }
        fn store(self, target: &mut [f32], vector: S::V) { self.0.store(target, vector) }
        fn mul_add(self, x: S::V, factor: S::V, term: S::V) -> S::V {
            simd::Vector::mul_add(x, factor, term)
        }
        fn max(self, a: S::V, b: S::V) -> S::V { simd::Vector::max(a, b) }
        fn min(self, a: S::V, b: S::V) -> S::V { simd::Vector::min(a, b) }
        fn if_below(self, x: S::V, bound: S::V, then: S::V, otherwise: S::V) -> S::V {
            simd::Vector::if_below(x, bound, then, otherwise)
        }
        fn zip(self, a: S::V, b: S::V) -> [S::V; 2] { simd::Vector::zip(a, b) }
        fn low_bits_as_exponent(self, x: S::V) -> S::V { simd::Vector::low_bits_as_exponent(x) }
        fn exponent(self, x: S::V) -> S::V { simd::Vector::exponent(x) }
        fn sum(self, x: S::V) -> f64 { simd::Vector::sum(x).into() }
        fn largest(self, x: S::V) -> f64 { simd::Vector::largest(x).into() }
        fn window(self, low: S::V, high: S::V, offset: usize) -> S::V {
            let lanes = self.load(&from_fn::<_, MAX_LANES, _>(|lane| lane as f32));
            let mixed = self.if_below(lanes, self.splat(offset as f64), high, low);
            self.0.permute(mixed, &from_fn(|lane| ((lane + offset) % S::LANES) as u32))
        }
    }
}
