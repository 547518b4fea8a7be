//! NEON, which every 64-bit Arm CPU has: 4 lanes and 32 registers.

use std::arch::aarch64::*;

use super::{Simd, Vector};

#[derive(Clone, Copy)]
pub(crate) struct Neon;

#[derive(Clone, Copy)]
pub(crate) struct F32x4(float32x4_t);

impl Simd for Neon {
    type V = F32x4;
    const NAME: &str = "neon";
    const LANES: usize = 4;
    const PANEL_VECTORS: usize = 4;

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x4 { F32x4(vdupq_n_f32(value)) }
        fn permute(self, vector: F32x4, lanes: &[u32; 16]) -> F32x4 {
            let bytes = vmlaq_n_u32(vdupq_n_u32(0x0302_0100), vld1q_u32(lanes.as_ptr()), 0x0404_0404);
            let table = vreinterpretq_u8_f32(vector.0);
            F32x4(vreinterpretq_f32_u8(vqtbl1q_u8(table, vreinterpretq_u8_u32(bytes))))
        }
    }

    #[inline(always)]
    unsafe fn read(self, source: *const f32) -> F32x4 {
        // SAFETY: the caller vouches for the address.
        F32x4(unsafe { vld1q_f32(source) })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32, vector: F32x4) {
        // SAFETY: the caller vouches for the address.
        unsafe { vst1q_f32(target, vector.0) }
    }
}

arithmetic!(F32x4:
    Add::add => vaddq_f32, Sub::sub => vsubq_f32, Mul::mul => vmulq_f32, Div::div => vdivq_f32
);

impl Vector for F32x4 {
    in_order!("neon", vreg, "/* {:v} */", float32x4_t);

    intrinsics! {
        fn mul_add(self, factor: Self, term: Self) -> Self {
            Self(vfmaq_f32(term.0, self.0, factor.0))
        }
        fn max(self, other: Self) -> Self { Self(vmaxq_f32(self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(vminq_f32(self.0, other.0)) }
        fn zip(self, other: Self) -> [Self; 2] {
            [Self(vzip1q_f32(self.0, other.0)), Self(vzip2q_f32(self.0, other.0))]
        }
        fn abs(self) -> Self { Self(vabsq_f32(self.0)) }
        fn sqrt(self) -> Self { Self(vsqrtq_f32(self.0)) }
        fn copysign(self, sign: Self) -> Self {
            Self(vbslq_f32(vdupq_n_u32(1 << 31), sign.0, self.0))
        }
        fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
            Self(vbslq_f32(vcltq_f32(self.0, bound.0), then.0, otherwise.0))
        }
        fn low_bits_as_exponent(self) -> Self {
            Self(vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(self.0))))
        }
        fn exponent(self) -> Self {
            Self(vcvtq_f32_u32(vshrq_n_u32::<23>(vreinterpretq_u32_f32(self.0))))
        }
        fn significand(self) -> Self {
            Self(vbslq_f32(vdupq_n_u32(0x7f_ffff), self.0, vdupq_n_f32(1.0)))
        }
        fn sum(self) -> f32 { vaddvq_f32(self.0) }
        fn largest(self) -> f32 { vmaxvq_f32(self.0) }
    }
}
