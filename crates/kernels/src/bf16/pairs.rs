//! Multiplying pairs of bfloat16, so that the kernel is written once for every instruction set.

use std::array::from_fn;
use std::sync::atomic::{Ordering, compiler_fence};

use bytemuck::Pod;

use super::{HIGH_HALF, narrowed, rounded_bits};
use crate::Isa;
use crate::elementwise::map;
use crate::simd::{MAX_LANES, Portable, Simd, Vector};

pub(super) type Floats<P> = <<P as Pairs>::S as Simd>::V;

/// A token that exists only if the CPU has the instruction set.
pub(super) trait Pairs: Copy + Sync {
    type S: Simd;
    /// A rounded element of the left operand.
    type Left: Pod + Send + Sync;
    /// The multiplications that a pair takes.
    const PARTS: usize;

    fn floats(self) -> Self::S;

    /// Calls `body`, which is compiled for this instruction set as far as it is inlined.
    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        self.floats().vectorize(body)
    }

    /// The slices are of one length.
    fn round(self, source: &[f32], target: &mut [Self::Left]);

    /// What each lane takes from two steps of a row, for one part.
    fn factor(pair: [Self::Left; 2], part: usize) -> f32;

    /// # Safety
    /// A whole vector must be readable at `words`.
    #[inline(always)]
    unsafe fn weights(self, words: *const f32, _part: usize) -> Floats<Self> {
        // SAFETY: the caller vouches for the address.
        unsafe { self.floats().read(words) }
    }

    fn dot(self, sum: Floats<Self>, factor: Floats<Self>, weights: Floats<Self>) -> Floats<Self>;
}

/// Evaluates `$body` with `$pairs` bound to the token of [`Pairs`] for `$isa`.
macro_rules! with_pairs {
    ($isa:expr, $pairs:ident => $body:expr) => {{
        use $crate::bf16::pairs::{Imitation, Widening};
        use $crate::isa::Token;
        macro_rules! with {
            ($token:expr) => {{
                let $pairs = $token;
                $body
            }};
        }
        match $isa.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(simd) => match $crate::bf16::x86::Avx512Bf16::detect(simd) {
                Some(native) => with!(native),
                None => with!(Widening(simd)),
            },
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(simd) => with!(Widening(simd)),
            #[cfg(target_arch = "aarch64")]
            Token::Neon(simd) => with!(Widening(simd)),
            Token::Portable(simd) => with!(Widening(simd)),
            Token::Portable16(_) => with!(Imitation),
        }
    }};
}
pub(super) use with_pairs;

impl Isa {
    /// Whether products in bfloat16 have instructions of their own, which are what makes them fast.
    pub fn multiplies_bf16(self) -> bool {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            crate::isa::Token::Avx512(simd) => super::x86::Avx512Bf16::detect(simd).is_some(),
            _ => false,
        }
    }
}

/// Multiplies in `f32`. The left operand stays that wide, so only the weights need widening.
#[derive(Clone, Copy)]
pub(super) struct Widening<S>(pub S);

impl<S: Widen> Pairs for Widening<S> {
    type S = S;
    type Left = f32;
    const PARTS: usize = 2;

    #[inline(always)]
    fn floats(self) -> S {
        self.0
    }

    fn round(self, source: &[f32], target: &mut [f32]) {
        self.vectorize(
            #[inline(always)]
            || map(source, target, |value| f32::from_bits(rounded_bits(value))),
        );
    }

    #[inline(always)]
    fn factor(pair: [f32; 2], part: usize) -> f32 {
        pair[part]
    }

    #[inline(always)]
    unsafe fn weights(self, words: *const f32, part: usize) -> S::V {
        // Both parts read the words anew: AVX2 has no registers to keep them in.
        compiler_fence(Ordering::SeqCst);
        // SAFETY: the caller vouches for the address.
        self.0.widen(unsafe { self.0.read(words) }, part)
    }

    #[inline(always)]
    fn dot(self, sum: S::V, factor: S::V, weights: S::V) -> S::V {
        factor.mul_add(weights, sum)
    }
}

pub(super) trait Widen: Simd + Sync {
    /// [`widened`] in each lane.
    #[inline(always)]
    fn widen(self, words: Self::V, part: usize) -> Self::V {
        let mut lanes = [0.0; MAX_LANES];
        self.store(&mut lanes, words);
        lanes[..Self::LANES].iter_mut().for_each(|word| *word = widened(*word, part));
        self.load(&lanes)
    }
}

impl Widen for Portable<4> {}
#[cfg(target_arch = "aarch64")]
impl Widen for crate::simd::Neon {}

/// The first or the second of the pair in a word.
#[inline(always)]
fn widened(word: f32, part: usize) -> f32 {
    f32::from_bits(if part == 0 { word.to_bits() << 16 } else { word.to_bits() & HIGH_HALF })
}

/// Slow, but it does what AVX-512 BF16 does on the same memory, so that every machine can test that.
#[derive(Clone, Copy)]
pub(super) struct Imitation;

impl Pairs for Imitation {
    type S = Portable<16>;
    type Left = u16;
    const PARTS: usize = 1;

    #[inline(always)]
    fn floats(self) -> Portable<16> {
        Portable
    }

    fn round(self, source: &[f32], target: &mut [u16]) {
        map(source, target, narrowed);
    }

    #[inline(always)]
    fn factor([first, second]: [u16; 2], _: usize) -> f32 {
        f32::from_bits(u32::from(first) | u32::from(second) << 16)
    }

    // Out of line, or its copies would be most of the kernel's code.
    #[inline(never)]
    fn dot(self, sum: Floats<Self>, factor: Floats<Self>, weights: Floats<Self>) -> Floats<Self> {
        let [sum, factor, weights] = [sum, factor, weights].map(|vector| {
            let mut lanes = [0.0; 16];
            self.floats().store(&mut lanes, vector);
            lanes
        });
        let term = |lane: usize, part| widened(factor[lane], part) * widened(weights[lane], part);
        self.floats().load(&from_fn::<_, 16, _>(|lane| sum[lane] + term(lane, 1) + term(lane, 0)))
    }
}
