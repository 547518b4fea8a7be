//! Vectors of `f32`, so that each kernel is written once for every instruction set.

use std::ops::{Add, Div, Mul, Sub};

/// Implements the arithmetic operators of a vector type with intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! arithmetic {
    ($vector:ty: $($trait:ident::$method:ident => $intrinsic:ident),+) => {$(
        impl std::ops::$trait for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                // SAFETY: a vector comes from a token, which proves the instruction set.
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    )+};
}

/// Defines methods whose bodies are intrinsics that need nothing but the instruction set.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident($($parameter:tt)*) -> $result:ty $body:block)+) => {$(
        #[inline(always)]
        fn $name($($parameter)*) -> $result {
            // SAFETY: `self` is a token or came from one, which proves the instruction set.
            unsafe { $body }
        }
    )+};
}

/// Defines [`Vector::in_order`] by an empty instruction, whose order the compiler keeps.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! in_order {
    ($feature:literal, $register:ident, $comment:literal, $inner:ty) => {
        #[inline(always)]
        fn in_order(self) -> Self {
            #[inline]
            #[target_feature(enable = $feature)]
            fn keep(mut vector: $inner) -> $inner {
                // SAFETY: it is only a comment.
                unsafe {
                    std::arch::asm!($comment, inout($register) vector, options(nomem, nostack, preserves_flags));
                }
                vector
            }
            // SAFETY: a vector comes from a token, which proves the instruction set.
            Self(unsafe { keep(self.0) })
        }
    };
}
#[cfg(target_arch = "x86_64")]
pub(crate) use {arithmetic, intrinsics};

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod interleaved;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

pub(crate) use interleaved::Interleaved;
#[cfg(target_arch = "aarch64")]
pub(crate) use neon::Neon;
pub(crate) use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512};

pub(crate) const MAX_LANES: usize = 16;

/// A token that exists only if the CPU has the instruction set, and the only source of vectors.
pub(crate) trait Simd: Copy {
    type V: Vector;
    const NAME: &str;
    const LANES: usize;
    /// The vectors across a register tile of a product.
    const PANEL_VECTORS: usize;

    /// Calls `body`, which is compiled for this instruction set as far as it is inlined.
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R;

    fn splat(self, value: f32) -> Self::V;

    /// # Safety
    /// A whole vector must be readable at `source`.
    unsafe fn read(self, source: *const f32) -> Self::V;

    /// # Safety
    /// A whole vector must be writable at `target`.
    unsafe fn write(self, target: *mut f32, vector: Self::V);

    /// As [`load_or`](Self::load_or), for less than a vector.
    #[inline(always)]
    fn load_tail(self, source: &[f32], fill: f32) -> Self::V {
        let mut lanes = [fill; MAX_LANES];
        lanes[..source.len()].copy_from_slice(source);
        // SAFETY: no vector is longer than the array.
        unsafe { self.read(lanes.as_ptr()) }
    }

    /// As [`store`](Self::store), for less than a vector.
    #[inline(always)]
    fn store_tail(self, target: &mut [f32], vector: Self::V) {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: no vector is longer than the array.
        unsafe { self.write(lanes.as_mut_ptr(), vector) };
        target.copy_from_slice(&lanes[..target.len()]);
    }

    /// The first elements of `source`; lanes past its end are `fill`.
    #[inline(always)]
    fn load_or(self, source: &[f32], fill: f32) -> Self::V {
        if source.len() < Self::LANES {
            return self.load_tail(source, fill);
        }
        // SAFETY: the slice holds a whole vector.
        unsafe { self.read(source.as_ptr()) }
    }

    #[inline(always)]
    fn load(self, source: &[f32]) -> Self::V {
        self.load_or(source, 0.0)
    }

    /// Stores as many lanes as `target` has room for.
    #[inline(always)]
    fn store(self, target: &mut [f32], vector: Self::V) {
        if target.len() < Self::LANES {
            return self.store_tail(target, vector);
        }
        // SAFETY: the slice holds a whole vector.
        unsafe { self.write(target.as_mut_ptr(), vector) }
    }

    /// Each lane takes the lane of `vector` that `lanes` names, which must be one that it has.
    #[inline(always)]
    fn permute(self, vector: Self::V, lanes: &[u32; MAX_LANES]) -> Self::V {
        let mut values = [0.0; MAX_LANES];
        self.store(&mut values, vector);
        self.load(&lanes.map(|lane| values[lane as usize % MAX_LANES]))
    }

    /// Calls `body` with the range of each vector of `len` elements. Only the last may be short,
    /// and it has its own copy of the body, so that the loop is free of tests for the tail.
    #[inline(always)]
    fn each(self, len: usize, mut body: impl FnMut(std::ops::Range<usize>)) {
        let whole = len - len % Self::LANES;
        for vector in 0..len / Self::LANES {
            body(vector * Self::LANES..vector * Self::LANES + Self::LANES);
        }
        if whole < len {
            body(whole..len);
        }
    }
}

pub(crate) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// `self * factor + term`, rounded once where the CPU can.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// A NaN in `other` is kept; one in `self` may not be.
    fn max(self, other: Self) -> Self;
    /// A NaN in `other` is kept; one in `self` may not be.
    fn min(self, other: Self) -> Self;
    /// The lanes of the two in turn: those of their first halves, and those of their second.
    fn zip(self, other: Self) -> [Self; 2];
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    /// `then` in the lanes where `self < bound`, and `otherwise` in the rest.
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self;
    /// Shifts the low bits of each lane into the place of the exponent.
    fn low_bits_as_exponent(self) -> Self;
    /// The biased exponent of a positive number.
    fn exponent(self) -> Self;
    /// The mantissa as a number in `1..2`.
    fn significand(self) -> Self;
    /// The same vector, which the compiler may not compute any later than here.
    #[inline(always)]
    fn in_order(self) -> Self {
        self
    }
    fn sum(self) -> f32;
    fn largest(self) -> f32;
}

/// Asks for a cache line in the second level. The address need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing that the program can see, and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch reads nothing that the program can see, and never faults.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
