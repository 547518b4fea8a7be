//! Pairs of bfloat16 on AVX-512, with and without its instructions for them, and on AVX2.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::pairs::{Floats, Imitation, Pairs, Widen};
use super::{HIGH_HALF, narrowed};
use crate::elementwise::map;
use crate::simd::{Avx2, Avx512, intrinsics};

/// Its instructions round to the nearest, and take subnormal numbers as zero.
#[derive(Clone, Copy)]
pub(super) struct Avx512Bf16(Avx512);

impl Avx512Bf16 {
    #[inline]
    pub fn detect(floats: Avx512) -> Option<Self> {
        is_x86_feature_detected!("avx512bf16").then_some(Self(floats))
    }
}

impl Pairs for Avx512Bf16 {
    type S = Avx512;
    type Left = u16;
    const PARTS: usize = 1;

    #[inline(always)]
    fn floats(self) -> Avx512 {
        self.0
    }

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bf16")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the token proves the instruction set.
        unsafe { enabled(body) }
    }

    fn round(self, source: &[f32], target: &mut [u16]) {
        // SAFETY: the token proves the instruction set.
        unsafe { round(source, target) }
    }

    #[inline(always)]
    fn factor(pair: [u16; 2], part: usize) -> f32 {
        Imitation::factor(pair, part)
    }

    intrinsics! {
        fn dot(self, sum: Floats<Self>, factor: Floats<Self>, weights: Floats<Self>) -> Floats<Self> {
            transmute::<__m512, Floats<Self>>(_mm512_dpbf16_ps(
                transmute::<Floats<Self>, __m512>(sum),
                transmute::<Floats<Self>, __m512bh>(factor),
                transmute::<Floats<Self>, __m512bh>(weights),
            ))
        }
    }
}

#[target_feature(enable = "avx512f,avx512bf16")]
fn round(source: &[f32], target: &mut [u16]) {
    let (source, source_tail) = source.as_chunks::<32>();
    let (target, target_tail) = target.as_chunks_mut::<32>();
    for (target, &source) in target.iter_mut().zip(source) {
        // SAFETY: any bits make a vector, or an array of numbers.
        unsafe {
            let [low, high] = transmute::<[f32; 32], [__m512; 2]>(source);
            // The instruction fills the low lanes from its second operand.
            *target = transmute::<__m512bh, [u16; 32]>(_mm512_cvtne2ps_pbh(high, low));
        }
    }
    map(source_tail, target_tail, narrowed);
}

impl Widen for Avx512 {
    intrinsics! {
        fn widen(self, words: Self::V, part: usize) -> Self::V {
            let words = transmute::<Self::V, __m512i>(words);
            transmute::<__m512i, Self::V>(match part {
                0 => _mm512_slli_epi32::<16>(words),
                _ => _mm512_and_si512(words, _mm512_set1_epi32(HIGH_HALF as i32)),
            })
        }
    }
}

impl Widen for Avx2 {
    intrinsics! {
        fn widen(self, words: Self::V, part: usize) -> Self::V {
            let words = transmute::<Self::V, __m256i>(words);
            transmute::<__m256i, Self::V>(match part {
                0 => _mm256_slli_epi32::<16>(words),
                _ => _mm256_and_si256(words, _mm256_set1_epi32(HIGH_HALF as i32)),
            })
        }
    }
}
