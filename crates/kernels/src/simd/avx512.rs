//! AVX-512F: 16 lanes and 32 registers.

use std::arch::x86_64::*;

use super::{Simd, Vector};

#[derive(Clone, Copy)]
pub(crate) struct Avx512(());

#[derive(Clone, Copy)]
pub(crate) struct F32x16(__m512);

impl Avx512 {
    pub fn detect() -> Option<Self> {
        is_x86_feature_detected!("avx512f").then_some(Self(()))
    }
}

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count.min(16)) - 1) as __mmask16
}

impl Simd for Avx512 {
    type V = F32x16;
    const NAME: &str = "avx512";
    const LANES: usize = 16;
    const PANEL_VECTORS: usize = 4;

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the token proves the instruction set.
        unsafe { enabled(body) }
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x16 { F32x16(_mm512_set1_ps(value)) }
        fn permute(self, vector: F32x16, lanes: &[u32; 16]) -> F32x16 {
            F32x16(_mm512_permutexvar_ps(_mm512_loadu_si512(lanes.as_ptr().cast()), vector.0))
        }
    }

    #[inline(always)]
    unsafe fn read(self, source: *const f32) -> F32x16 {
        // SAFETY: the caller vouches for the address.
        F32x16(unsafe { _mm512_loadu_ps(source) })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32, vector: F32x16) {
        // SAFETY: the caller vouches for the address.
        unsafe { _mm512_storeu_ps(target, vector.0) }
    }

    #[inline(always)]
    fn load_tail(self, source: &[f32], fill: f32) -> F32x16 {
        let mask = first_lanes(source.len());
        // SAFETY: the mask covers the slice and no more.
        F32x16(unsafe { _mm512_mask_loadu_ps(self.splat(fill).0, mask, source.as_ptr()) })
    }

    #[inline(always)]
    fn store_tail(self, target: &mut [f32], vector: F32x16) {
        // SAFETY: the mask covers the slice and no more.
        unsafe { _mm512_mask_storeu_ps(target.as_mut_ptr(), first_lanes(target.len()), vector.0) }
    }
}

arithmetic!(F32x16:
    Add::add => _mm512_add_ps, Sub::sub => _mm512_sub_ps,
    Mul::mul => _mm512_mul_ps, Div::div => _mm512_div_ps
);

impl Vector for F32x16 {
    in_order!("avx512f", zmm_reg, "/* {} */", __m512);

    intrinsics! {
        fn mul_add(self, factor: Self, term: Self) -> Self {
            Self(_mm512_fmadd_ps(self.0, factor.0, term.0))
        }
        fn max(self, other: Self) -> Self { Self(_mm512_max_ps(self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(_mm512_min_ps(self.0, other.0)) }
        fn zip(self, other: Self) -> [Self; 2] {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [
                Self(_mm512_permutex2var_ps(self.0, low, other.0)),
                Self(_mm512_permutex2var_ps(self.0, high, other.0)),
            ]
        }
        fn abs(self) -> Self { Self(_mm512_abs_ps(self.0)) }
        fn sqrt(self) -> Self { Self(_mm512_sqrt_ps(self.0)) }
        fn copysign(self, sign: Self) -> Self {
            let sign = _mm512_and_si512(_mm512_castps_si512(sign.0), _mm512_set1_epi32(i32::MIN));
            Self(_mm512_castsi512_ps(_mm512_or_si512(_mm512_castps_si512(self.abs().0), sign)))
        }
        fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
            let below = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, bound.0);
            Self(_mm512_mask_blend_ps(below, otherwise.0, then.0))
        }
        fn low_bits_as_exponent(self) -> Self {
            Self(_mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(self.0))))
        }
        fn exponent(self) -> Self {
            Self(_mm512_cvtepi32_ps(_mm512_srli_epi32::<23>(_mm512_castps_si512(self.0))))
        }
        fn significand(self) -> Self {
            let mantissa = _mm512_and_si512(_mm512_castps_si512(self.0), _mm512_set1_epi32(0x7f_ffff));
            Self(_mm512_castsi512_ps(_mm512_or_si512(mantissa, _mm512_set1_epi32(127 << 23))))
        }
        fn sum(self) -> f32 { _mm512_reduce_add_ps(self.0) }
        fn largest(self) -> f32 { _mm512_reduce_max_ps(self.0) }
    }
}
