//! The four types that these kernels compute in.

use bytemuck::Pod;

pub(crate) trait Number: Pod + Send + Sync + PartialOrd {
    const ZERO: Self;
    const ONE: Self;

    /// Integers wrap.
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn over(self, count: usize) -> Self;
    fn magnitude(self) -> Self;
    fn to_f64(self) -> f64;
    fn from_f64(value: f64) -> Self;
    /// Has the order of the numbers, with both zeros equal and NaN above infinity.
    fn key(self) -> u64;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

const SIGN: u64 = 1 << 63;

macro_rules! number {
    ($($type:ty: $plus:expr, $times:expr, $magnitude:expr, $key:expr;)+) => {$(
        #[allow(clippy::unnecessary_cast)]
        impl Number for $type {
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;

            fn plus(self, other: Self) -> Self { $plus(self, other) }
            fn times(self, other: Self) -> Self { $times(self, other) }
            fn over(self, count: usize) -> Self { self / count as Self }
            fn magnitude(self) -> Self { $magnitude(self) }
            fn to_f64(self) -> f64 { self as f64 }
            fn from_f64(value: f64) -> Self { value as Self }
            fn key(self) -> u64 { $key(self) }
        }
    )+};
}

number! {
    f32: std::ops::Add::add, std::ops::Mul::mul, f32::abs, |x: f32| float_key(x.into());
    f64: std::ops::Add::add, std::ops::Mul::mul, f64::abs, float_key;
    i64: i64::wrapping_add, i64::wrapping_mul, i64::wrapping_abs, |x: i64| x as u64 ^ SIGN;
    u64: u64::wrapping_add, u64::wrapping_mul, u64::from, u64::from;
}

fn float_key(x: f64) -> u64 {
    let magnitude = x.to_bits() & !SIGN;
    let key = std::hint::select_unpredictable(x < 0.0, SIGN - magnitude, SIGN + magnitude);
    if x.is_nan() { u64::MAX } else { key }
}

/// `ln(e^a + e^b)`.
pub(super) fn log_add_exp<T: Number>(a: T, b: T) -> T {
    let (a, b) = (a.to_f64(), b.to_f64());
    // Equal infinities have no difference.
    let gap = if a == b { 0.0 } else { (a - b).abs() };
    T::from_f64(a.max(b) + (-gap).exp().ln_1p())
}

/// Evaluates `$body` with `$T` as the [`Number`] of `$dtype`.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_number!($dtype, $T => $body; F32 f32, F64 f64, I64 i64, U64 u64)
    };
    ($dtype:expr, $T:ident => $body:expr; $($name:ident $type:ty),+) => {
        match $dtype {
            $(despina_tensor::DType::$name => {
                type $T = $type;
                $body
            })+
            other => unreachable!("{other} was not widened"),
        }
    };
}
pub(super) use with_number;

/// Casts aligned bytes. Empty ones may have any address.
pub(super) fn elements_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}
