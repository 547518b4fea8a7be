//! Vectors as plain arrays, for any CPU and any width.

use std::array::from_fn;

use super::{Simd, Vector};

#[derive(Clone, Copy)]
pub(crate) struct Portable<const N: usize>;

#[derive(Clone, Copy)]
pub(crate) struct Array<const N: usize>([f32; N]);

impl<const N: usize> Simd for Portable<N> {
    type V = Array<N>;
    const NAME: &str = if N == 16 { "portable16" } else { "portable" };
    const LANES: usize = N;
    const PANEL_VECTORS: usize = if N == 16 { 4 } else { 2 };

    // Kept out of line, so that it does not weigh on the callers' code for faster instruction sets.
    #[inline(never)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Array<N> {
        Array([value; N])
    }

    #[inline(always)]
    unsafe fn read(self, source: *const f32) -> Array<N> {
        // SAFETY: the caller vouches for the address.
        Array(unsafe { source.cast::<[f32; N]>().read() })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32, vector: Array<N>) {
        // SAFETY: the caller vouches for the address.
        unsafe { target.cast::<[f32; N]>().write(vector.0) }
    }
}

macro_rules! lanewise {
    ($($trait:ident::$method:ident),+) => {$(
        impl<const N: usize> std::ops::$trait for Array<N> {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                Self(from_fn(|lane| self.0[lane].$method(other.0[lane])))
            }
        }
    )+};
}

lanewise!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<const N: usize> Vector for Array<N> {
    // Two roundings: without the instruction, `f32::mul_add` is a slow library call.
    #[inline]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }

    fn max(self, other: Self) -> Self {
        other.if_below(self, self, other)
    }

    fn min(self, other: Self) -> Self {
        self.if_below(other, self, other)
    }

    fn zip(self, other: Self) -> [Self; 2] {
        [0, N / 2].map(|half| Self(from_fn(|lane| [&self, &other][lane % 2].0[half + lane / 2])))
    }

    fn abs(self) -> Self {
        Self(self.0.map(f32::abs))
    }

    fn sqrt(self) -> Self {
        Self(self.0.map(f32::sqrt))
    }

    fn copysign(self, sign: Self) -> Self {
        Self(from_fn(|lane| self.0[lane].copysign(sign.0[lane])))
    }

    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        Self(from_fn(|i| if self.0[i] < bound.0[i] { then.0[i] } else { otherwise.0[i] }))
    }

    fn low_bits_as_exponent(self) -> Self {
        Self(self.0.map(|lane| f32::from_bits(lane.to_bits() << 23)))
    }

    fn exponent(self) -> Self {
        Self(self.0.map(|lane| (lane.to_bits() >> 23) as f32))
    }

    fn significand(self) -> Self {
        Self(self.0.map(|lane| f32::from_bits(lane.to_bits() & 0x7f_ffff | 127 << 23)))
    }

    fn sum(self) -> f32 {
        self.0.into_iter().sum()
    }

    fn largest(self) -> f32 {
        self.0.into_iter().fold(f32::NEG_INFINITY, f32::max)
    }
}
