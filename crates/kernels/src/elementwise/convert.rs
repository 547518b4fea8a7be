//! Conversion between element types.
//!
//! Each type has loops to and from one or a few of `f32`, `f64` and `i64`. Any other pair goes in
//! blocks through one of these that loses nothing, so that there is no loop for each pair.

use bytemuck::{cast_slice, cast_slice_mut};
use despina_tensor::DType::{self, *};

use super::{halves, map, map_vectorized};
use crate::narrow::{self, Rounding};
use crate::{Cpu, Isa};

/// Floats round once. From a float to an integer it cuts off the fraction and saturates, and
/// between integers it keeps the low bits. Neither type may be a string.
#[derive(Clone, Copy, Debug)]
pub struct Conversion {
    pub from: DType,
    pub to: DType,
    /// For floats of 8 bits, as in [`narrow::encode`].
    pub saturate: bool,
    pub rounding: Rounding,
}

const BLOCK: usize = 256;

/// The match on the primitive types, with `$T` as each one's Rust type.
macro_rules! with_primitive {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_primitive!(@match $dtype, $T, $body,
            U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64, F32 f32, F64 f64)
    };
    (@match $dtype:expr, $T:ident, $body:expr, $($name:ident $type:ty),+) => {
        match $dtype {
            $($name => {
                type $T = $type;
                $body
            })+
            other => unreachable!("{other} is no primitive type"),
        }
    };
}

fn is_short_float(dtype: DType) -> bool {
    dtype.is_float() && dtype.size() < 4
}

impl Conversion {
    pub fn new(from: DType, to: DType) -> Self {
        Self { from, to, saturate: true, rounding: Rounding::Up }
    }

    pub fn run(self, cpu: &Cpu, input: &[u8], output: &mut [u8]) {
        let (from, to) = (self.from.size(), self.to.size());
        cpu.for_each_costly_part(output, to, 1, |first, output| {
            self.convert(cpu.isa, &input[first * from..][..output.len() / to * from], output);
        });
    }

    /// On this thread. Both slices are aligned, and hold the same number of elements.
    #[allow(clippy::unnecessary_cast, reason = "`with_primitive` has the target among its types")]
    pub fn convert(self, isa: Isa, input: &[u8], output: &mut [u8]) {
        let Self { from, to, saturate, rounding } = self;
        let through = |middle, output| self.through(isa, middle, input, output);
        match (from, to) {
            _ if from == to || input.is_empty() => output.copy_from_slice(input),

            (F16, F32) => halves::widen_f16(input, output),
            (BF16, F32) => halves::widen_bf16(isa, input, output),
            (_, F32) if is_short_float(from) => {
                map(input, cast_slice_mut(output), |byte| narrow::decode(from, byte))
            }
            _ if is_short_float(from) => through(F32, output),

            (F32, F16) => halves::narrow_f16(input, output),
            (F32, BF16) => halves::narrow_bf16(isa, input, output),
            (F32, F8E8M0) => map(cast_slice(input), output, |x| {
                narrow::encode_power_of_two(x, saturate, rounding)
            }),
            (F32, _) if is_short_float(to) => {
                map(cast_slice(input), output, |x| narrow::encode(to, x, saturate))
            }
            (F64, _) if is_short_float(to) => self.round_once(isa, cast_slice(input), output),
            _ if is_short_float(to) => through(if from.size() < 4 { F32 } else { F64 }, output),

            (Bool, I8) => map_vectorized(isa, input, output, |x: u8| u8::from(x != 0)),
            (U4 | U2, I8) => map(input, output, |x| x & low_bits(from)),
            (I4 | I2, I8) => {
                let unused = 8 - from.bits();
                map(input, output, |x| ((x << unused) as i8 >> unused) as u8)
            }
            (Bool | U4 | U2 | I4 | I2, _) => through(I8, output),
            (I64, U4 | U2 | I4 | I2) => {
                map(cast_slice(input), output, |x: i64| x as u8 & low_bits(to))
            }
            (_, U4 | U2 | I4 | I2) => through(I64, output),

            (_, Bool) => with_primitive!(from, T => {
                map_vectorized(isa, input, output, |x: T| u8::from(x != T::default()))
            }),
            (F32, U8) => map_vectorized(isa, input, output, |x| whole(x, 0.0, 255.0) as u8),
            (F32, I8) => map_vectorized(isa, input, output, |x| whole(x, -128.0, 127.0) as i8),
            (F32, I32) => map_vectorized(isa, input, output, |x: f32| {
                const END: f32 = -(i32::MIN as f32);
                if x >= END { i32::MAX } else { whole(x, -END, END.next_down()) }
            }),
            (U8, I32) => map_vectorized(isa, input, output, |x: u8| i32::from(x)),
            (I8, I32) => map_vectorized(isa, input, output, |x: i8| i32::from(x)),
            (I64, I32) => map_vectorized(isa, input, output, |x: i64| x as i32),
            (_, F32) => {
                with_primitive!(from, T => map_vectorized(isa, input, output, |x: T| x as f32))
            }
            (_, F64) => with_primitive!(from, T => map_plain(input, output, |x: T| x as f64)),
            (_, I64) => {
                with_primitive!(from, T => map_vectorized(isa, input, output, |x: T| x as i64))
            }
            (F64, _) => with_primitive!(to, T => map_plain(input, output, |x: f64| x as T)),
            (I64, _) => with_primitive!(to, T => map_plain(input, output, |x: i64| x as T)),
            (F32, _) => through(F64, output),
            _ => through(I64, output),
        }
    }

    #[inline(never)]
    fn through(self, isa: Isa, middle: DType, input: &[u8], output: &mut [u8]) {
        let mut buffer = [0u64; BLOCK];
        let (block, from, to) = (8 * BLOCK / middle.size(), self.from.size(), self.to.size());
        for (input, output) in input.chunks(block * from).zip(output.chunks_mut(block * to)) {
            let buffer = &mut cast_slice_mut(&mut buffer)[..input.len() / from * middle.size()];
            Self { to: middle, ..self }.convert(isa, input, buffer);
            Self { from: middle, ..self }.convert(isa, buffer, output);
        }
    }

    #[inline(never)]
    fn round_once(self, isa: Isa, input: &[f64], output: &mut [u8]) {
        let mut buffer = [0.0; BLOCK];
        for (input, output) in input.chunks(BLOCK).zip(output.chunks_mut(BLOCK * self.to.size())) {
            map(input, &mut buffer, rounded_to_odd);
            Self { from: F32, ..self }.convert(isa, cast_slice(&buffer[..input.len()]), output);
        }
    }
}

#[inline(always)]
fn map_plain<A: bytemuck::Pod, T: bytemuck::Pod>(input: &[u8], output: &mut [u8], f: fn(A) -> T) {
    map(cast_slice(input), cast_slice_mut(output), f);
}

fn low_bits(dtype: DType) -> u8 {
    (1 << dtype.bits()) - 1
}

/// `x as i32` within limits that an `i32` can hold. Unlike `as`, it vectorises.
#[inline(always)]
fn whole(x: f32, least: f32, most: f32) -> i32 {
    let limited = if x.is_nan() { 0.0 } else { x.clamp(least, most) };
    // SAFETY: it is no NaN, and every caller's limits are within the range of `i32`.
    unsafe { limited.to_int_unchecked() }
}

/// The `f32` from which a further rounding gives what a single one from `x` would.
fn rounded_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    if f64::from(nearest) == x || !nearest.is_finite() {
        return nearest;
    }
    let towards_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > x.abs());
    f32::from_bits(towards_zero | 1)
}

#[cfg(test)]
mod tests {
    use bytemuck::Pod;
    use half::{bf16, f16};

    use super::*;
    use crate::testing::each_cpu;

    #[test]
    fn vector_loops_from_f32_match_the_scalar_conversions() {
        fn check<T: Pod + PartialEq>(to: DType, plain: fn(f32) -> T) {
            let spread = (0..=u32::MAX).step_by(1 << 15).map(f32::from_bits);
            let input = Vec::from_iter(spread.chain([65519.9, 2147483520.0, 255.9]));
            each_cpu(|cpu| {
                let mut got = vec![T::zeroed(); input.len()];
                Conversion::new(F32, to).run(cpu, cast_slice(&input), cast_slice_mut(&mut got));
                for (&x, &got) in input.iter().zip(&got) {
                    assert!(got == plain(x), "{cpu:?} {x} to {to}");
                }
            });
        }
        check(U8, |x| x as u8);
        check(I8, |x| x as i8);
        check(I32, |x| x as i32);
        check(F16, |x| f16::from_f32_const(x).to_bits());
        check(BF16, |x| bf16::from_f32(x).to_bits());
    }
}
