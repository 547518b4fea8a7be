//! AVX2 with FMA: 8 lanes and 16 registers.

use std::arch::x86_64::*;

use super::{Simd, Vector};

#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

#[derive(Clone, Copy)]
pub(crate) struct F32x8(__m256);

impl Avx2 {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Self(()))
    }

    intrinsics! {
        fn first_lanes(self, count: usize) -> __m256i {
            let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count.min(8) as i32), lanes)
        }
    }
}

impl Simd for Avx2 {
    type V = F32x8;
    const NAME: &str = "avx2";
    const LANES: usize = 8;
    const PANEL_VECTORS: usize = 2;

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the token proves the instruction set.
        unsafe { enabled(body) }
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x8 { F32x8(_mm256_set1_ps(value)) }
        fn permute(self, vector: F32x8, lanes: &[u32; 16]) -> F32x8 {
            F32x8(_mm256_permutevar8x32_ps(vector.0, _mm256_loadu_si256(lanes.as_ptr().cast())))
        }
    }

    #[inline(always)]
    unsafe fn read(self, source: *const f32) -> F32x8 {
        // SAFETY: the caller vouches for the address.
        F32x8(unsafe { _mm256_loadu_ps(source) })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32, vector: F32x8) {
        // SAFETY: the caller vouches for the address.
        unsafe { _mm256_storeu_ps(target, vector.0) }
    }

    #[inline(always)]
    fn load_tail(self, source: &[f32], fill: f32) -> F32x8 {
        let mask = self.first_lanes(source.len());
        // SAFETY: the mask covers the slice and no more.
        F32x8(unsafe {
            let loaded = _mm256_maskload_ps(source.as_ptr(), mask);
            _mm256_blendv_ps(self.splat(fill).0, loaded, _mm256_castsi256_ps(mask))
        })
    }

    #[inline(always)]
    fn store_tail(self, target: &mut [f32], vector: F32x8) {
        let mask = self.first_lanes(target.len());
        // SAFETY: the mask covers the slice and no more.
        unsafe { _mm256_maskstore_ps(target.as_mut_ptr(), mask, vector.0) }
    }
}

arithmetic!(F32x8:
    Add::add => _mm256_add_ps, Sub::sub => _mm256_sub_ps,
    Mul::mul => _mm256_mul_ps, Div::div => _mm256_div_ps
);

/// Combines all the lanes with a four-lane intrinsic.
macro_rules! across {
    ($vector:expr, $combine:ident) => {{
        let four = $combine(_mm256_castps256_ps128($vector), _mm256_extractf128_ps::<1>($vector));
        let two = $combine(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32($combine(two, _mm_movehdup_ps(two)))
    }};
}

impl Vector for F32x8 {
    in_order!("avx", ymm_reg, "/* {} */", __m256);

    intrinsics! {
        fn mul_add(self, factor: Self, term: Self) -> Self {
            Self(_mm256_fmadd_ps(self.0, factor.0, term.0))
        }
        fn max(self, other: Self) -> Self { Self(_mm256_max_ps(self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(_mm256_min_ps(self.0, other.0)) }
        fn zip(self, other: Self) -> [Self; 2] {
            let (low, high) = (_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0));
            [
                Self(_mm256_permute2f128_ps::<0x20>(low, high)),
                Self(_mm256_permute2f128_ps::<0x31>(low, high)),
            ]
        }
        fn abs(self) -> Self { Self(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0)) }
        fn sqrt(self) -> Self { Self(_mm256_sqrt_ps(self.0)) }
        fn copysign(self, sign: Self) -> Self {
            Self(_mm256_or_ps(self.abs().0, _mm256_and_ps(_mm256_set1_ps(-0.0), sign.0)))
        }
        fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
            let below = _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, bound.0);
            Self(_mm256_blendv_ps(otherwise.0, then.0, below))
        }
        fn low_bits_as_exponent(self) -> Self {
            Self(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0))))
        }
        fn exponent(self) -> Self {
            Self(_mm256_cvtepi32_ps(_mm256_srli_epi32::<23>(_mm256_castps_si256(self.0))))
        }
        fn significand(self) -> Self {
            let mantissa = _mm256_and_si256(_mm256_castps_si256(self.0), _mm256_set1_epi32(0x7f_ffff));
            Self(_mm256_castsi256_ps(_mm256_or_si256(mantissa, _mm256_set1_epi32(127 << 23))))
        }
        fn sum(self) -> f32 { across!(self.0, _mm_add_ps) }
        fn largest(self) -> f32 { across!(self.0, _mm_max_ps) }
    }
}
