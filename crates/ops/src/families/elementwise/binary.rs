//! Arithmetic on two tensors, with broadcasting.

use std::ops::{Add, Div, Mul, Sub};

use despina_kernels::Walk;
use despina_tensor::{DType, Dim, Element, Error, Result, error};

use crate::fact::broadcast;
use crate::{Call, Fact, Host, Kernel, Layouts, Op, Operands, Site, elements_mut};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
}

const NUMBERS: &[DType] = &[DType::F32, DType::F64, DType::I32, DType::I64];

/// Evaluates `$body` with `$T` as the Rust type of one of [`NUMBERS`].
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            DType::F32 => {
                type $T = f32;
                $body
            }
            DType::F64 => {
                type $T = f64;
                $body
            }
            DType::I32 => {
                type $T = i32;
                $body
            }
            _ => {
                type $T = i64;
                $body
            }
        }
    };
}

impl Op for Binary {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (a, b) = (&inputs[0], &inputs[1]);
        inputs.present().try_for_each(|fact| fact.expect_type(NUMBERS))?;
        if *self != Self::Pow {
            a.expect_same_type(b)?;
        }
        let output = Fact::new(a.dtype, broadcast(&a.shape, &b.shape)?);
        Ok(vec![match self.symbolic(a, b) {
            Some(ints) => output.holding(ints)?,
            None => output,
        }])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let walk = Self::walk(site);
        let (a, b) = (&site.inputs[0], &site.inputs[1]);
        with_number!(a.dtype, T => match self {
            Self::Add => kernel(walk, T::plus),
            Self::Sub => kernel(walk, T::minus),
            Self::Mul => kernel(walk, T::times),
            Self::Div => divide::<T>(walk),
            Self::Pow => with_number!(b.dtype, E => match b.number() {
                Some(2.0) => kernel(walk, |x: T, _: E| x.times(x)),
                Some(3.0) => kernel(walk, |x: T, _: E| x.times(x).times(x)),
                _ => kernel(walk, |x: T, exponent: E| x.power(exponent.widened())),
            }),
        })
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

impl Binary {
    pub fn walk(site: &Site) -> Walk<2> {
        let shape = site.stored_order(&site.outputs[0].sizes());
        Walk::new(&shape, [&site.broadcast_strides(0), &site.broadcast_strides(1)])
    }

    pub fn division_by_zero() -> Error {
        error!(InvalidInput, "an integer is divided by zero")
    }

    /// The result on sizes that depend on open axes.
    fn symbolic(self, a: &Fact, b: &Fact) -> Option<Vec<Dim>> {
        let constant = a.tensor().is_some() && b.tensor().is_some();
        if constant || a.rank().max(b.rank()) > 1 {
            return None;
        }
        let (a, b) = (a.ints()?, b.ints()?);
        let count = if a.len() == 1 { b.len() } else { a.len() };
        let apply = |(a, b): (&Dim, &Dim)| match self {
            Self::Add => Some(a + b),
            Self::Sub => Some(a - b),
            Self::Mul => Some(a * b),
            // Integer division truncates, which is the floor only without a sign.
            Self::Div if a.is_non_negative() && b.is_non_negative() => Some(a.floor_div(b)),
            Self::Div if b.is_non_negative() => {
                let zero = Dim::from(0);
                Some(a.larger(&zero).floor_div(b) - &(-a).larger(&zero).floor_div(b))
            }
            Self::Div | Self::Pow => None,
        };
        a.iter().cycle().zip(b.iter().cycle()).take(count).map(apply).collect()
    }
}

fn combine<A: Element, B: Element>(
    walk: &Walk<2>,
    call: Call,
    function: impl Fn(A, B) -> A + Sync,
) {
    let inputs = (call.inputs.get(0), call.inputs.get(1));
    walk.combine(call.cpu, inputs, elements_mut(call.outputs[0]), function);
}

fn kernel<A: Element, B: Element>(
    walk: Walk<2>,
    function: impl Fn(A, B) -> A + Copy + Send + Sync + 'static,
) -> Kernel {
    Kernel::new(move |call| combine(&walk, call, function))
}

fn divide<T: Number>(walk: Walk<2>) -> Kernel {
    Kernel::fallible(move |call| {
        if !T::DTYPE.is_float() && call.inputs.get::<T>(1).contains(&T::zeroed()) {
            return Err(Binary::division_by_zero());
        }
        combine(&walk, call, T::over);
        Ok(())
    })
}

/// Integers wrap round.
trait Number: Element + PartialEq {
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn over(self, other: Self) -> Self;
    fn power(self, exponent: f64) -> Self;
    fn widened(self) -> f64;
}

macro_rules! numbers {
    ($($type:ty),+: $add:ident $sub:ident $mul:ident $div:ident, $power:expr) => {$(
        impl Number for $type {
            fn plus(self, other: Self) -> Self { self.$add(other) }
            fn minus(self, other: Self) -> Self { self.$sub(other) }
            fn times(self, other: Self) -> Self { self.$mul(other) }
            fn over(self, other: Self) -> Self { self.$div(other) }
            fn power(self, exponent: f64) -> Self { $power(self as _, exponent) as _ }
            fn widened(self) -> f64 { self as _ }
        }
    )+};
}

numbers!(f32, f64: add sub mul div, f64::powf);
numbers!(i32, i64: wrapping_add wrapping_sub wrapping_mul wrapping_div, integer_power);

/// Exact for whole exponents, where going through `f64` would drop low bits.
fn integer_power(base: i64, exponent: f64) -> i64 {
    match exponent as u32 {
        whole if f64::from(whole) == exponent => base.wrapping_pow(whole),
        _ => (base as f64).powf(exponent) as i64,
    }
}
