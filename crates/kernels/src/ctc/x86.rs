//! Vectors of `f64` on AVX-512 and AVX2.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::doubles::{first_lanes, store_lanes};
use super::floats::{Floats, Real, inlined};
use crate::simd::{Avx2, Avx512, arithmetic, intrinsics};

/// Holds the token of its instruction set.
#[derive(Clone, Copy)]
pub(super) struct Doubles<S>(pub S);

#[derive(Clone, Copy)]
pub(super) struct F64x8(__m512d);

arithmetic!(F64x8:
    Add::add => _mm512_add_pd, Sub::sub => _mm512_sub_pd,
    Mul::mul => _mm512_mul_pd, Div::div => _mm512_div_pd
);

impl Floats for Doubles<Avx512> {
    type Real = f64;
    type V = F64x8;
    const LANES: usize = 8;

    inlined! {
        fn store(self, target: &mut [f64], vector: F64x8) {
            // SAFETY: the vector is eight numbers.
            store_lanes(target, unsafe { transmute::<__m512d, [f64; 8]>(vector.0) })
        }
    }

    intrinsics! {
        fn splat(self, value: f64) -> F64x8 { F64x8(_mm512_set1_pd(value)) }
        fn load(self, source: &[f64]) -> F64x8 {
            F64x8(_mm512_loadu_pd(first_lanes::<8>(source).as_ptr()))
        }
        fn mul_add(self, x: F64x8, factor: F64x8, term: F64x8) -> F64x8 {
            F64x8(_mm512_fmadd_pd(x.0, factor.0, term.0))
        }
        fn max(self, a: F64x8, b: F64x8) -> F64x8 { F64x8(_mm512_max_pd(a.0, b.0)) }
        fn min(self, a: F64x8, b: F64x8) -> F64x8 { F64x8(_mm512_min_pd(a.0, b.0)) }
        fn if_below(self, x: F64x8, bound: F64x8, then: F64x8, otherwise: F64x8) -> F64x8 {
            let below = _mm512_cmp_pd_mask::<_CMP_LT_OQ>(x.0, bound.0);
            F64x8(_mm512_mask_blend_pd(below, otherwise.0, then.0))
        }
        fn zip(self, a: F64x8, b: F64x8) -> [F64x8; 2] {
            let low = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
            let high = _mm512_add_epi64(low, _mm512_set1_epi64(4));
            [
                F64x8(_mm512_permutex2var_pd(a.0, low, b.0)),
                F64x8(_mm512_permutex2var_pd(a.0, high, b.0)),
            ]
        }
        fn low_bits_as_exponent(self, x: F64x8) -> F64x8 {
            F64x8(_mm512_castsi512_pd(_mm512_slli_epi64::<52>(_mm512_castpd_si512(x.0))))
        }
        fn exponent(self, x: F64x8) -> F64x8 {
            F64x8(_mm512_getexp_pd(x.0)) + self.splat(f64::EXPONENT_BIAS)
        }
        fn sum(self, x: F64x8) -> f64 { _mm512_reduce_add_pd(x.0) }
        fn largest(self, x: F64x8) -> f64 { _mm512_reduce_max_pd(x.0) }
        fn window(self, low: F64x8, high: F64x8, offset: usize) -> F64x8 {
            let lanes = _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7);
            let lanes = _mm512_add_epi64(lanes, _mm512_set1_epi64(offset as i64));
            F64x8(_mm512_permutex2var_pd(low.0, lanes, high.0))
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct F64x4(__m256d);

arithmetic!(F64x4:
    Add::add => _mm256_add_pd, Sub::sub => _mm256_sub_pd,
    Mul::mul => _mm256_mul_pd, Div::div => _mm256_div_pd
);

impl Floats for Doubles<Avx2> {
    type Real = f64;
    type V = F64x4;
    const LANES: usize = 4;

    inlined! {
        fn load(self, source: &[f64]) -> F64x4 { F64x4(bytemuck::cast(first_lanes::<4>(source))) }
        fn store(self, target: &mut [f64], vector: F64x4) {
            store_lanes::<4>(target, bytemuck::cast(vector.0))
        }
        fn sum(self, x: F64x4) -> f64 {
            let [a, b, c, d]: [f64; 4] = bytemuck::cast(x.0);
            (a + c) + (b + d)
        }
        fn largest(self, x: F64x4) -> f64 {
            let [a, b, c, d]: [f64; 4] = bytemuck::cast(x.0);
            a.max(c).max(b.max(d))
        }
        fn window(self, low: F64x4, high: F64x4, offset: usize) -> F64x4 {
            self.load(&bytemuck::cast::<_, [f64; 8]>([low.0, high.0])[offset..])
        }
    }

    intrinsics! {
        fn splat(self, value: f64) -> F64x4 { F64x4(_mm256_set1_pd(value)) }
        fn mul_add(self, x: F64x4, factor: F64x4, term: F64x4) -> F64x4 {
            F64x4(_mm256_fmadd_pd(x.0, factor.0, term.0))
        }
        fn max(self, a: F64x4, b: F64x4) -> F64x4 { F64x4(_mm256_max_pd(a.0, b.0)) }
        fn min(self, a: F64x4, b: F64x4) -> F64x4 { F64x4(_mm256_min_pd(a.0, b.0)) }
        fn if_below(self, x: F64x4, bound: F64x4, then: F64x4, otherwise: F64x4) -> F64x4 {
            F64x4(_mm256_blendv_pd(otherwise.0, then.0, _mm256_cmp_pd::<_CMP_LT_OQ>(x.0, bound.0)))
        }
        fn zip(self, a: F64x4, b: F64x4) -> [F64x4; 2] {
            let (low, high) = (_mm256_unpacklo_pd(a.0, b.0), _mm256_unpackhi_pd(a.0, b.0));
            [
                F64x4(_mm256_permute2f128_pd::<0x20>(low, high)),
                F64x4(_mm256_permute2f128_pd::<0x31>(low, high)),
            ]
        }
        fn low_bits_as_exponent(self, x: F64x4) -> F64x4 {
            F64x4(_mm256_castsi256_pd(_mm256_slli_epi64::<52>(_mm256_castpd_si256(x.0))))
        }
        // AVX2 converts no 64-bit integers, so the bits go into those of a large number.
        fn exponent(self, x: F64x4) -> F64x4 {
            let bits = _mm256_castsi256_pd(_mm256_srli_epi64::<52>(_mm256_castpd_si256(x.0)));
            let large = self.splat(f64::ROUND);
            F64x4(_mm256_or_pd(bits, large.0)) - large
        }
    }
}
