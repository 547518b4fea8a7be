//! Powers, whose exponent may have another type than their base.

use bytemuck::{bytes_of_mut, cast_slice_mut};
use despina_tensor::{DType, Element};

use super::pairwise::zip_plain;
use super::{Broadcast, Conversion, map_vectorized};
use crate::{Cpu, Isa};

pub(super) fn power(
    cpu: &Cpu,
    broadcast: &Broadcast<2>,
    types @ [base, exponent]: [DType; 2],
    inputs: [&[u8]; 2],
    output: &mut [u8],
) {
    let (isa, mut only) = (cpu.isa, f64::NAN);
    if inputs[1].len() == exponent.size() {
        Conversion::new(exponent, DType::F64).convert(isa, inputs[1], bytes_of_mut(&mut only));
    }
    let line = |inputs @ [x, _]: [&[u8]; 2], output: &mut [u8]| match (base, only) {
        (DType::F32, 2.0) => map_vectorized(isa, x, output, |x: f32| x * x),
        (DType::F32, 3.0) => map_vectorized(isa, x, output, |x: f32| x * x * x),
        (DType::F32, 0.5) => map_vectorized(isa, x, output, root),
        (DType::F32, -0.5) => map_vectorized(isa, x, output, |x| root(x).recip()),
        (DType::F32, -1.0) => map_vectorized(isa, x, output, f32::recip),
        (DType::F64, 2.0) => map_vectorized(isa, x, output, |x: f64| x * x),
        (DType::F64, 3.0) => map_vectorized(isa, x, output, |x: f64| x * x * x),
        _ if types == [DType::F32; 2] => zip_plain(inputs, output, f32::powf),
        _ if base.is_float() => widened(isa, types, inputs, output, f64::powf),
        _ if exponent.is_float() => widened(isa, types, inputs, output, real_power),
        _ if exponent == DType::U64 => widened(isa, types, inputs, output, wrapping_power),
        _ => widened(isa, types, inputs, output, whole_power),
    };
    // The loops for a single exponent do not read it, and their base is as long as the output.
    let takes_scalars = types == [DType::F32; 2] || base.is_float() && matches!(only, 2.0 | 3.0);
    broadcast.for_each_line(cpu, inputs, (output, base.size()), takes_scalars, &line);
}

/// `x^0.5`, which unlike the square root is positive for minus zero and minus infinity.
#[inline(always)]
fn root(x: f32) -> f32 {
    if x == f32::NEG_INFINITY { f32::INFINITY } else { x.sqrt().abs() }
}

/// Computes in the types of `function`.
fn widened<B: Element, E: Element>(
    isa: Isa,
    [base, exponent]: [DType; 2],
    [x, y]: [&[u8]; 2],
    output: &mut [u8],
    function: fn(B, E) -> B,
) {
    const BLOCK: usize = 128;
    let (mut bases, mut exponents) = ([B::zeroed(); BLOCK], [E::zeroed(); BLOCK]);
    let blocks = x.chunks(BLOCK * base.size()).zip(y.chunks(BLOCK * exponent.size()));
    for ((x, y), output) in blocks.zip(output.chunks_mut(BLOCK * base.size())) {
        let len = x.len() / base.size();
        let (bases, exponents) = (&mut bases[..len], &mut exponents[..len]);
        Conversion::new(base, B::DTYPE).convert(isa, x, cast_slice_mut(bases));
        Conversion::new(exponent, E::DTYPE).convert(isa, y, cast_slice_mut(exponents));
        bases.iter_mut().zip(exponents).for_each(|(x, y)| *x = function(*x, *y));
        Conversion::new(B::DTYPE, base).convert(isa, cast_slice_mut(bases), output);
    }
}

fn wrapping_power(mut base: i64, mut exponent: u64) -> i64 {
    let mut result = 1i64;
    while exponent > 0 {
        if exponent % 2 == 1 {
            result = result.wrapping_mul(base);
        }
        (base, exponent) = (base.wrapping_mul(base), exponent / 2);
    }
    result
}

/// A negative exponent gives a fraction, which is cut to zero.
fn whole_power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    wrapping_power(base, exponent.unsigned_abs())
}

/// Exact for whole exponents, where going through `f64` would drop low bits.
fn real_power(base: i64, exponent: f64) -> i64 {
    match exponent as i64 {
        whole if whole as f64 == exponent => whole_power(base, whole),
        _ => (base as f64).powf(exponent) as i64,
    }
}
