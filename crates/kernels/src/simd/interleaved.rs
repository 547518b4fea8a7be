//! Several vectors as one, so that the steps of a long formula alternate among them.
//!
//! Each step waits for the one before, and a core cannot look far enough ahead to overlap whole
//! formulas by itself.

use super::{Simd, Vector};

const WAYS: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Interleaved<S>(pub S);

#[derive(Clone, Copy)]
pub(crate) struct Ways<V>([V; WAYS]);

impl<S: Simd> Simd for Interleaved<S> {
    type V = Ways<S::V>;
    const NAME: &str = S::NAME;
    const LANES: usize = WAYS * S::LANES;
    const PANEL_VECTORS: usize = 1;

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.vectorize(body)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self::V {
        Ways([self.0.splat(value); WAYS])
    }

    #[inline(always)]
    unsafe fn read(self, source: *const f32) -> Self::V {
        let mut ways = self.splat(0.0);
        for (index, way) in ways.0.iter_mut().enumerate() {
            // SAFETY: the caller vouches for all the ways.
            *way = unsafe { self.0.read(source.add(index * S::LANES)) };
        }
        ways
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32, ways: Self::V) {
        for (index, &way) in ways.0.iter().enumerate() {
            // SAFETY: the caller vouches for all the ways.
            unsafe { self.0.write(target.add(index * S::LANES), way) };
        }
    }

    #[inline(always)]
    fn load_tail(self, source: &[f32], fill: f32) -> Self::V {
        let mut ways = self.splat(fill);
        for (index, way) in ways.0.iter_mut().enumerate() {
            if index * S::LANES < source.len() {
                *way = self.0.load_or(&source[index * S::LANES..], fill);
            }
        }
        ways
    }

    #[inline(always)]
    fn store_tail(self, target: &mut [f32], ways: Self::V) {
        for (index, &way) in ways.0.iter().enumerate() {
            if index * S::LANES < target.len() {
                self.0.store(&mut target[index * S::LANES..], way);
            }
        }
    }
}

macro_rules! each_way {
    ($($method:ident($($other:ident),*))+) => {$(
        #[inline(always)]
        fn $method(self $(, $other: Self)*) -> Self {
            let Self([a, b, c, d]) = self;
            Self([
                a.$method($($other.0[0]),*),
                b.$method($($other.0[1]),*),
                c.$method($($other.0[2]),*),
                d.$method($($other.0[3]),*),
            ])
        }
    )+};
}

macro_rules! operators {
    ($($trait:ident::$method:ident),+) => {$(
        impl<V: Vector> std::ops::$trait for Ways<V> {
            type Output = Self;

            each_way!($method(other));
        }
    )+};
}

operators!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<V: Vector> Vector for Ways<V> {
    /// Left to itself, the compiler would undo the interleaving to save registers.
    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        let mut ways = self;
        for (index, way) in ways.0.iter_mut().enumerate() {
            *way = way.mul_add(factor.0[index], term.0[index]).in_order();
        }
        ways
    }

    each_way! {
        max(other) min(other) abs() sqrt() copysign(sign)
        if_below(bound, then, otherwise) low_bits_as_exponent() exponent() significand()
    }

    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        let (Self([a, b, c, d]), Self([e, f, g, h])) = (self, other);
        let ([a, b], [c, d], [e, f], [g, h]) = (a.zip(e), b.zip(f), c.zip(g), d.zip(h));
        [Self([a, b, c, d]), Self([e, f, g, h])]
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        let Self([a, b, c, d]) = self;
        ((a + b) + (c + d)).sum()
    }

    #[inline(always)]
    fn largest(self) -> f32 {
        let Self([a, b, c, d]) = self;
        a.max(b).max(c.max(d)).largest()
    }
}
