//! Vectors of `f64` for any CPU.

use std::ops::{Add, Div, Mul, Sub};

use super::floats::{Floats, inlined};

/// Two lanes as a plain array, which is what the baseline of each architecture has.
#[derive(Clone, Copy)]
pub(super) struct Pairs;

#[derive(Clone, Copy)]
pub(super) struct Pair([f64; 2]);

#[inline(always)]
fn pair(lane: impl Fn(usize) -> f64) -> Pair {
    Pair([lane(0), lane(1)])
}

macro_rules! lanewise {
    ($($trait:ident::$method:ident),+) => {$(
        impl $trait for Pair {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                pair(|i| self.0[i].$method(other.0[i]))
            }
        }
    )+};
}

lanewise!(Add::add, Sub::sub, Mul::mul, Div::div);

impl Floats for Pairs {
    type Real = f64;
    type V = Pair;
    const LANES: usize = 2;

    inlined! {
        fn splat(self, value: f64) -> Pair { Pair([value; 2]) }
        fn load(self, source: &[f64]) -> Pair { Pair(first_lanes(source)) }
        fn store(self, target: &mut [f64], vector: Pair) { store_lanes(target, vector.0) }
        // Two roundings: without the instruction, `f64::mul_add` is a slow library call.
        fn mul_add(self, x: Pair, factor: Pair, term: Pair) -> Pair { x * factor + term }
        fn max(self, a: Pair, b: Pair) -> Pair { self.if_below(b, a, a, b) }
        fn min(self, a: Pair, b: Pair) -> Pair { self.if_below(a, b, a, b) }
        fn if_below(self, x: Pair, bound: Pair, then: Pair, otherwise: Pair) -> Pair {
            pair(|i| if x.0[i] < bound.0[i] { then.0[i] } else { otherwise.0[i] })
        }
        fn zip(self, a: Pair, b: Pair) -> [Pair; 2] {
            [Pair([a.0[0], b.0[0]]), Pair([a.0[1], b.0[1]])]
        }
        fn low_bits_as_exponent(self, x: Pair) -> Pair {
            pair(|i| f64::from_bits(x.0[i].to_bits() << 52))
        }
        fn exponent(self, x: Pair) -> Pair { pair(|i| (x.0[i].to_bits() >> 52) as f64) }
        fn sum(self, x: Pair) -> f64 { x.0[0] + x.0[1] }
        fn largest(self, x: Pair) -> f64 { x.0[0].max(x.0[1]) }
        fn window(self, low: Pair, high: Pair, offset: usize) -> Pair {
            pair(|i| [low, high][(i + offset) / 2].0[(i + offset) % 2])
        }
    }
}

/// Lanes past the end are zero.
#[inline(always)]
pub(super) fn first_lanes<const N: usize>(source: &[f64]) -> [f64; N] {
    if let Some(&lanes) = source.first_chunk() {
        return lanes;
    }
    let mut lanes = [0.0; N];
    lanes[..source.len()].copy_from_slice(source);
    lanes
}

#[inline(always)]
pub(super) fn store_lanes<const N: usize>(target: &mut [f64], lanes: [f64; N]) {
    match target.first_chunk_mut() {
        Some(whole) => *whole = lanes,
        None => target.copy_from_slice(&lanes[..target.len()]),
    }
}
