//! Integer vectors on AVX-512, with and without VNNI, and on AVX2.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::lanes::{Floats, Integers};
use crate::simd::{Avx2, Avx512, Simd, intrinsics};

/// AVX-512. Without VNNI it multiplies in 16 bits, as [`Shorts`] does.
#[derive(Clone, Copy)]
pub(super) struct Wide<const VNNI: bool>(Avx512);

impl<const VNNI: bool> Wide<VNNI> {
    #[inline]
    pub fn detect(floats: Avx512) -> Option<Self> {
        let present = (!VNNI || is_x86_feature_detected!("avx512vnni"))
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl");
        present.then_some(Self(floats))
    }
}

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count.min(16)) - 1) as __mmask16
}

impl<const VNNI: bool> Integers for Wide<VNNI> {
    type S = Avx512;
    type I = __m512i;
    const ROWS: usize = 6;
    const SATURATES: bool = !VNNI;

    #[inline(always)]
    fn floats(self) -> Avx512 {
        self.0
    }

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni")]
        fn with_vnni<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        #[target_feature(enable = "avx512f,avx512bw,avx512vl")]
        fn without<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the token proves the instruction set.
        unsafe { if VNNI { with_vnni(body) } else { without(body) } }
    }

    #[inline(always)]
    fn widen(self, bytes: &[u8]) -> __m512i {
        let mask = first_lanes(bytes.len());
        // SAFETY: the mask covers no more than the slice.
        unsafe { _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(mask, bytes.as_ptr().cast())) }
    }

    #[inline(always)]
    fn narrow(self, bytes: &mut [u8], vector: __m512i) {
        let mask = first_lanes(bytes.len());
        // SAFETY: the mask covers no more than the slice.
        unsafe {
            _mm_mask_storeu_epi8(bytes.as_mut_ptr().cast(), mask, _mm512_cvtepi32_epi8(vector))
        }
    }

    intrinsics! {
        fn splat(self, value: i32) -> __m512i { _mm512_set1_epi32(value) }
        fn add(self, a: __m512i, b: __m512i) -> __m512i { _mm512_add_epi32(a, b) }
        fn sub(self, a: __m512i, b: __m512i) -> __m512i { _mm512_sub_epi32(a, b) }
        fn xor(self, a: __m512i, b: __m512i) -> __m512i { _mm512_xor_si512(a, b) }
        fn field(self, vector: __m512i, shift: usize, mask: i32) -> __m512i {
            let shifted = _mm512_srlv_epi32(vector, _mm512_set1_epi32(shift as i32));
            _mm512_and_si512(shifted, _mm512_set1_epi32(mask))
        }
        fn dot(self, sum: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i {
            if VNNI {
                return _mm512_dpbusd_epi32(sum, unsigned, signed);
            }
            let even = _mm512_madd_epi16(
                _mm512_and_si512(unsigned, _mm512_set1_epi16(255)),
                _mm512_srai_epi16::<8>(_mm512_slli_epi16::<8>(signed)),
            );
            let odd =
                _mm512_madd_epi16(_mm512_srli_epi16::<8>(unsigned), _mm512_srai_epi16::<8>(signed));
            _mm512_add_epi32(_mm512_add_epi32(sum, even), odd)
        }
        fn quick_dot(self, sum: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i {
            if VNNI {
                return self.dot(sum, unsigned, signed);
            }
            let pairs = _mm512_maddubs_epi16(unsigned, signed);
            _mm512_add_epi32(sum, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1)))
        }
        fn short_mul_add(self, sum: __m512i, byte: __m512i, short: __m512i) -> __m512i {
            match VNNI {
                true => _mm512_dpwssd_epi32(sum, byte, short),
                false => _mm512_add_epi32(sum, _mm512_madd_epi16(byte, short)),
            }
        }
        fn to_floats(self, vector: __m512i) -> Floats<Self> {
            transmute::<__m512, Floats<Self>>(_mm512_cvtepi32_ps(vector))
        }
        fn round(self, vector: Floats<Self>) -> __m512i {
            _mm512_cvtps_epi32(transmute::<Floats<Self>, __m512>(vector))
        }
    }
}

/// AVX2, which multiplies in 16 bits.
#[derive(Clone, Copy)]
pub(super) struct Shorts(pub Avx2);

impl Integers for Shorts {
    type S = Avx2;
    type I = __m256i;
    const ROWS: usize = 4;
    const SATURATES: bool = true;

    #[inline(always)]
    fn floats(self) -> Avx2 {
        self.0
    }

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.vectorize(body)
    }

    intrinsics! {
        fn widen(self, bytes: &[u8]) -> __m256i {
            let word = match bytes.first_chunk() {
                Some(&whole) => i64::from_le_bytes(whole),
                None => bytes.iter().rfold(0, |word, &byte| word << 8 | i64::from(byte)),
            };
            _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(word))
        }
        fn narrow(self, bytes: &mut [u8], vector: __m256i) -> () {
            let low = _mm256_shuffle_epi8(vector, _mm256_set1_epi32(0x0c08_0400));
            let halves = (_mm256_castsi256_si128(low), _mm256_extracti128_si256::<1>(low));
            let word = _mm_cvtsi128_si64(_mm_unpacklo_epi32(halves.0, halves.1)).to_le_bytes();
            match bytes.first_chunk_mut() {
                Some(whole) => *whole = word,
                None => bytes.iter_mut().zip(word).for_each(|(byte, lane)| *byte = lane),
            }
        }
        fn splat(self, value: i32) -> __m256i { _mm256_set1_epi32(value) }
        fn add(self, a: __m256i, b: __m256i) -> __m256i { _mm256_add_epi32(a, b) }
        fn sub(self, a: __m256i, b: __m256i) -> __m256i { _mm256_sub_epi32(a, b) }
        fn xor(self, a: __m256i, b: __m256i) -> __m256i { _mm256_xor_si256(a, b) }
        fn field(self, vector: __m256i, shift: usize, mask: i32) -> __m256i {
            let shifted = _mm256_srlv_epi32(vector, _mm256_set1_epi32(shift as i32));
            _mm256_and_si256(shifted, _mm256_set1_epi32(mask))
        }
        // The instruction that multiplies bytes saturates at 16 bits, so the even and the odd bytes
        // are multiplied as shorts. A tile splits each of its operands once.
        fn dot(self, sum: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i {
            let even = _mm256_madd_epi16(
                _mm256_and_si256(unsigned, _mm256_set1_epi16(255)),
                _mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(signed)),
            );
            let odd =
                _mm256_madd_epi16(_mm256_srli_epi16::<8>(unsigned), _mm256_srai_epi16::<8>(signed));
            _mm256_add_epi32(_mm256_add_epi32(sum, even), odd)
        }
        fn quick_dot(self, sum: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i {
            let pairs = _mm256_maddubs_epi16(unsigned, signed);
            _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
        }
        fn short_mul_add(self, sum: __m256i, byte: __m256i, short: __m256i) -> __m256i {
            _mm256_add_epi32(sum, _mm256_madd_epi16(byte, short))
        }
        fn to_floats(self, vector: __m256i) -> Floats<Self> {
            transmute::<__m256, Floats<Self>>(_mm256_cvtepi32_ps(vector))
        }
        fn round(self, vector: Floats<Self>) -> __m256i {
            _mm256_cvtps_epi32(transmute::<Floats<Self>, __m256>(vector))
        }
    }
}
