//! Vectors of `i32`, so that each integer kernel is written once for every instruction set.

use std::array::from_fn;

use crate::Isa;
use crate::simd::{Portable, Simd};

pub(super) type Floats<T> = <<T as Integers>::S as Simd>::V;

/// A token that exists only if the CPU has the instruction set. Arithmetic wraps.
pub(super) trait Integers: Copy {
    /// The floats with as many lanes.
    type S: Simd;
    type I: Copy;
    const LANES: usize = <Self::S as Simd>::LANES;
    /// The rows of a register tile.
    const ROWS: usize;
    /// Whether `quick_dot` differs from `dot`.
    const SATURATES: bool = false;

    fn floats(self) -> Self::S;
    /// Calls `body`, which is compiled for this instruction set as far as it is inlined.
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R;

    fn splat(self, value: i32) -> Self::I;
    /// One of the first `bytes` in each lane, and zero past their end.
    fn widen(self, bytes: &[u8]) -> Self::I;
    /// Stores the low byte of as many lanes as `bytes` has room for.
    fn narrow(self, bytes: &mut [u8], vector: Self::I);

    fn add(self, a: Self::I, b: Self::I) -> Self::I;
    fn sub(self, a: Self::I, b: Self::I) -> Self::I;
    fn xor(self, a: Self::I, b: Self::I) -> Self::I;
    /// `(vector >> shift) & mask`, with zeros shifted in.
    fn field(self, vector: Self::I, shift: usize, mask: i32) -> Self::I;

    /// Adds the four products of bytes in each lane.
    fn dot(self, sum: Self::I, unsigned: Self::I, signed: Self::I) -> Self::I;
    /// As `dot`, but the sum of the first two products, and of the last two, may saturate at 16 bits.
    #[inline(always)]
    fn quick_dot(self, sum: Self::I, unsigned: Self::I, signed: Self::I) -> Self::I {
        self.dot(sum, unsigned, signed)
    }
    /// `sum + byte * short`, for lanes that hold a `u8` and an `i16`.
    fn short_mul_add(self, sum: Self::I, byte: Self::I, short: Self::I) -> Self::I;

    fn to_floats(self, vector: Self::I) -> Floats<Self>;
    /// To the nearest, and ties to even, for magnitudes below 2^22.
    fn round(self, vector: Floats<Self>) -> Self::I;

    /// # Safety
    /// A whole vector must be readable at `source`.
    #[inline(always)]
    unsafe fn read(self, source: *const u8) -> Self::I {
        // SAFETY: the caller vouches for the address, and any bits make a vector.
        unsafe { source.cast::<Self::I>().read_unaligned() }
    }

    /// The first lanes of `source`, which must hold a whole vector.
    #[inline(always)]
    fn load(self, source: &[i32]) -> Self::I {
        // SAFETY: the slice is cut to a vector.
        unsafe { self.read(source[..Self::LANES].as_ptr().cast()) }
    }

    /// `target` must have room for a whole vector.
    #[inline(always)]
    fn store(self, target: &mut [i32], vector: Self::I) {
        // SAFETY: the slice is cut to a vector.
        unsafe { target[..Self::LANES].as_mut_ptr().cast::<Self::I>().write_unaligned(vector) }
    }
}

pub(super) enum Choice {
    #[cfg(target_arch = "x86_64")]
    Vnni(super::x86::Wide<true>),
    #[cfg(target_arch = "x86_64")]
    Avx512(super::x86::Wide<false>),
    #[cfg(target_arch = "x86_64")]
    Avx2(super::x86::Shorts),
    Portable(Plain),
}

impl Choice {
    #[inline]
    pub fn of(isa: Isa) -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            use crate::isa::Token;
            if let Token::Avx512(floats) = isa.0 {
                if let Some(vnni) = super::x86::Wide::detect(floats) {
                    return Self::Vnni(vnni);
                }
                if let Some(wide) = super::x86::Wide::detect(floats) {
                    return Self::Avx512(wide);
                }
            }
            if let Token::Avx512(_) | Token::Avx2(_) = isa.0
                && let Some(avx2) = crate::simd::Avx2::detect()
            {
                return Self::Avx2(super::x86::Shorts(avx2));
            }
        }
        let _ = isa;
        Self::Portable(Plain)
    }
}

/// As `dispatch!`, with a token of [`Integers`].
macro_rules! with_integers {
    ($isa:expr, $ints:ident => $body:expr) => {{
        use $crate::integer::lanes::{Choice, Integers as _};
        match Choice::of($isa) {
            #[cfg(target_arch = "x86_64")]
            Choice::Vnni($ints) => $ints.vectorize(
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            Choice::Avx512($ints) => $ints.vectorize(
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            Choice::Avx2($ints) => $ints.vectorize(
                #[inline(always)]
                || $body,
            ),
            Choice::Portable($ints) => $ints.vectorize(
                #[inline(always)]
                || $body,
            ),
        }
    }};
}
pub(super) use with_integers;

/// The rows of a register tile.
pub(super) fn tile_height(isa: Isa) -> usize {
    fn of<T: Integers>(_: T) -> usize {
        T::ROWS
    }
    with_integers!(isa, ints => of(ints))
}

macro_rules! lanewise {
    ($(fn $name:ident($($operand:ident),+) $value:block)+) => {$(
        #[inline]
        fn $name(self, $($operand: [i32; 4]),+) -> [i32; 4] {
            from_fn(|lane| {
                $(let $operand = $operand[lane];)+
                $value
            })
        }
    )+};
}

/// Written in lanes of one width at a time, which compilers turn into NEON or SSE2.
#[derive(Clone, Copy)]
pub(super) struct Plain;

impl Integers for Plain {
    type S = Portable<4>;
    type I = [i32; 4];
    const ROWS: usize = 4;

    #[inline]
    fn floats(self) -> Portable<4> {
        Portable
    }

    #[inline]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        self.floats().vectorize(body)
    }

    #[inline]
    fn splat(self, value: i32) -> [i32; 4] {
        [value; 4]
    }

    #[inline]
    fn widen(self, bytes: &[u8]) -> [i32; 4] {
        from_fn(|lane| bytes.get(lane).map_or(0, |&byte| byte.into()))
    }

    #[inline]
    fn narrow(self, bytes: &mut [u8], vector: [i32; 4]) {
        bytes.iter_mut().zip(vector).for_each(|(byte, lane)| *byte = lane as u8);
    }

    lanewise! {
        fn add(a, b) { a.wrapping_add(b) }
        fn sub(a, b) { a.wrapping_sub(b) }
        fn xor(a, b) { a ^ b }
        fn short_mul_add(sum, byte, short) { sum.wrapping_add(byte.wrapping_mul(short)) }
    }

    #[inline]
    fn field(self, vector: [i32; 4], shift: usize, mask: i32) -> [i32; 4] {
        from_fn(|lane| (vector[lane] as u32 >> shift) as i32 & mask)
    }

    #[inline]
    fn dot(self, sum: [i32; 4], unsigned: [i32; 4], signed: [i32; 4]) -> [i32; 4] {
        let (a, b): ([u16; 8], [i16; 8]) = (bytemuck::cast(unsigned), bytemuck::cast(signed));
        // One product fits 16 bits. The sum of two may not.
        let even: [i16; 8] = from_fn(|at| ((a[at] & 255) as i16).wrapping_mul(b[at] << 8 >> 8));
        let odd: [i16; 8] = from_fn(|at| ((a[at] >> 8) as i16).wrapping_mul(b[at] >> 8));
        let pairs = |products: [i16; 8]| {
            let pairs: [i32; 4] = bytemuck::cast(products);
            from_fn(|lane| (pairs[lane] << 16 >> 16).wrapping_add(pairs[lane] >> 16))
        };
        self.add(self.add(sum, pairs(even)), pairs(odd))
    }

    #[inline]
    fn to_floats(self, vector: [i32; 4]) -> Floats<Self> {
        self.floats().load(&from_fn::<_, 4, _>(|lane| vector[lane] as f32))
    }

    #[inline]
    fn round(self, vector: Floats<Self>) -> [i32; 4] {
        /// Floats of this size have no bits for a fraction.
        const WHOLE: f32 = 12_582_912.0;
        let mut lanes = [0.0; 4];
        self.floats().store(&mut lanes, vector + self.floats().splat(WHOLE));
        self.sub(bytemuck::cast(lanes), [WHOLE.to_bits() as i32; 4])
    }
}
