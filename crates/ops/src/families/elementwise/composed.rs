//! Elementwise operators that are written in others, for some types or for all.
//!
//! On integers they come down to `Sub`, `Min` and `Max`, and so follow symbolic sizes too.

use despina_kernels::{Activation, Conversion, Function, Isa, Pairwise};
use despina_tensor::{DType, Result, Tensor, ensure};

use super::binary::{Gate, Logic};
use super::{INTEGERS, Unary};
use crate::builder::{Builder, Wire};
use crate::fact::expect_shape;
use crate::registry::{Form, expanded};
use crate::{Attributes, Op};

pub(super) fn apply<const N: usize>(
    g: &Builder,
    label: &str,
    op: impl Op,
    inputs: [Wire; N],
) -> Result<Wire> {
    Ok(g.apply(label, op, &inputs.map(Some))?[0])
}

/// An expansion with one output. It is given the first input, and the others.
pub(super) fn of_first(
    build: impl FnOnce(&Builder, Wire, &[Option<Wire>]) -> Result<Wire> + 'static,
) -> Result<Form> {
    expanded(|g, inputs| Ok(vec![build(g, inputs[0].expect("mandatory"), &inputs[1..])?]))
}

/// `on_integers` is also given a zero of their type.
fn by_type(
    label: &'static str,
    on_floats: impl Op,
    on_integers: fn(&Builder, Wire, Wire) -> Result<Wire>,
) -> Result<Form> {
    of_first(move |g, x, _| match g.dtype(x) {
        dtype if dtype.is_integer() => on_integers(g, x, g.scalar(0.0, dtype)?),
        _ => apply(g, label, on_floats, [x]),
    })
}

fn is_signed(dtype: DType) -> bool {
    matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64)
}

pub(super) fn neg(_: &mut Attributes) -> Result<Form> {
    by_type("Neg", Function::Neg, |g, x, zero| apply(g, "Neg", Pairwise::Sub, [zero, x]))
}

pub(super) fn relu(_: &mut Attributes) -> Result<Form> {
    by_type("Relu", Unary(Activation::Relu), |g, x, zero| {
        apply(g, "Relu", Pairwise::Max, [x, zero])
    })
}

pub(super) fn abs(_: &mut Attributes) -> Result<Form> {
    by_type("Abs", Function::Abs, |g, x, zero| {
        let opposite = if is_signed(g.dtype(x)) { g.op("Neg", [x])? } else { zero };
        apply(g, "Abs", Pairwise::Max, [x, opposite])
    })
}

pub(super) fn sign(_: &mut Attributes) -> Result<Form> {
    by_type("Sign", Function::Sign, |g, x, zero| {
        let dtype = g.dtype(x);
        let least = if is_signed(dtype) { g.scalar(-1.0, dtype)? } else { zero };
        g.op("Clip", [x, least, g.scalar(1.0, dtype)?])
    })
}

pub(super) fn shrink(attributes: &mut Attributes) -> Result<Form> {
    let limit = attributes.float("lambd")?.unwrap_or(0.5);
    let shrink = Function::Shrink { limit, bias: attributes.float("bias")?.unwrap_or(0.0) };
    of_first(move |g, x, _| {
        let dtype = g.dtype(x);
        let real = if dtype.is_integer() { g.cast(x, DType::F64)? } else { x };
        g.cast(apply(g, "Shrink", shrink, [real])?, dtype)
    })
}

pub(super) fn not(_: &mut Attributes) -> Result<Form> {
    of_first(|g, x, _| apply(g, "Not", Logic(Pairwise::Xor), [x, g.scalar(1.0, DType::Bool)?]))
}

pub(super) fn bitwise_not(_: &mut Attributes) -> Result<Form> {
    of_first(|g, x, _| {
        g.fact(x).expect_type(INTEGERS)?;
        let ones = g.cast(g.scalar(-1.0, DType::I64)?, g.dtype(x))?;
        apply(g, "BitwiseNot", Pairwise::Xor, [x, ones])
    })
}

/// A float in a type that has arithmetic.
pub(super) fn widened(g: &Builder, x: Wire) -> Result<Wire> {
    let dtype = g.dtype(x);
    ensure!(dtype.is_float(), InvalidModel, "it takes floats, not {}", g.fact(x));
    if dtype.size() < 4 { g.cast(x, DType::F32) } else { Ok(x) }
}

pub(super) fn is_nan(_: &mut Attributes) -> Result<Form> {
    of_first(|g, x, _| apply(g, "IsNaN", Pairwise::NotEqual, [widened(g, x)?; 2]))
}

pub(super) fn is_inf(attributes: &mut Attributes) -> Result<Form> {
    let negative = attributes.flag("detect_negative", true)?;
    let positive = attributes.flag("detect_positive", true)?;
    of_first(move |g, x, _| {
        let x = widened(g, x)?;
        let (x, wanted) = match (negative, positive) {
            (true, true) => (g.op("Abs", [x])?, f64::INFINITY),
            (false, true) => (x, f64::INFINITY),
            (true, false) => (x, f64::NEG_INFINITY),
            (false, false) => (x, f64::NAN),
        };
        apply(g, "IsInf", Pairwise::Equal, [x, g.scalar(wanted, g.dtype(x))?])
    })
}

pub(super) fn extreme(label: &'static str, function: Pairwise) -> Result<Form> {
    of_first(move |g, first, rest| match rest {
        [] => g.op("Identity", [first]),
        _ => rest.iter().flatten().try_fold(first, |a, &b| apply(g, label, function, [a, b])),
    })
}

fn total(g: &Builder, first: Wire, rest: &[Option<Wire>]) -> Result<Wire> {
    rest.iter().flatten().try_fold(first, |sum, &term| g.op("Add", [sum, term]))
}

pub(super) fn sum(_: &mut Attributes) -> Result<Form> {
    of_first(|g, first, rest| match rest {
        [] => g.op("Identity", [first]),
        _ => total(g, first, rest),
    })
}

pub(super) fn mean(_: &mut Attributes) -> Result<Form> {
    of_first(|g, first, rest| {
        let sum = widened(g, total(g, first, rest)?)?;
        let count = g.scalar(1.0 + rest.len() as f64, g.dtype(sum))?;
        g.cast(g.op("Div", [sum, count])?, g.dtype(first))
    })
}

/// The value of a constant of one element, if it is a number of a type that `f32` holds exactly.
fn single(g: &Builder, wire: Wire) -> Option<f32> {
    let (fact, mut value) = (g.fact(wire), 0f32);
    let fits = matches!(fact.dtype, DType::F32 | DType::F16 | DType::BF16);
    let tensor = fact.tensor().filter(|_| fits && fact.count() == Some(1))?;
    let conversion = Conversion::new(fact.dtype, DType::F32);
    conversion.convert(Isa::best(), tensor.bytes(), bytemuck::bytes_of_mut(&mut value));
    (!value.is_nan()).then_some(value)
}

pub(super) fn clip(_: &mut Attributes) -> Result<Form> {
    of_first(|g, mut x, limits| {
        for limit in limits.iter().flatten().map(|&limit| g.fact(limit)) {
            g.fact(x).expect_same_type(&limit)?;
            let is_single = limit.count().is_none_or(|count| count == 1);
            ensure!(is_single, InvalidModel, "a limit must be one number, not {limit}");
        }
        let constant = |index: usize, absent| limits[index].map_or(Some(absent), |w| single(g, w));
        match (constant(0, f32::NEG_INFINITY), constant(1, f32::INFINITY)) {
            _ if limits == [None; 2] => return g.op("Identity", [x]),
            (Some(low), Some(high)) => {
                return apply(g, "Clip", Unary(Activation::Clip { low, high }), [x]);
            }
            _ => {}
        }
        for (limit, function) in limits.iter().zip([Pairwise::Max, Pairwise::Min]) {
            if let Some(limit) = limit {
                x = apply(g, "Clip", function, [x, scalar(g, *limit)?])?;
            }
        }
        Ok(x)
    })
}

/// A tensor of one element without its axes, so that it adds none to another.
pub(super) fn scalar(g: &Builder, wire: Wire) -> Result<Wire> {
    let fact = g.fact(wire);
    if fact.ranked && fact.rank() == 0 {
        return Ok(wire);
    }
    g.op("Reshape", [wire, g.constant(Tensor::zeros(DType::I64, &[0])?)?])
}

pub(super) fn prelu(_: &mut Attributes) -> Result<Form> {
    of_first(|g, x, rest| {
        let (data, slopes) = (g.fact(x), rest[0].expect("mandatory"));
        data.expect_same_type(&g.fact(slopes))?;
        match single(g, slopes).filter(|_| g.fact(slopes).rank() <= data.rank()) {
            Some(slope) => apply(g, "PRelu", Unary(Activation::LeakyRelu { slope }), [x]),
            None => apply(g, "PRelu", Pairwise::PRelu, [x, slopes]),
        }
    })
}

/// A GELU after an optional bias along the last axis.
pub(super) fn biased(gelu: Activation) -> Result<Form> {
    of_first(move |g, mut x, rest| {
        if let Some(bias) = rest[0] {
            let (data, term) = (g.fact(x), g.fact(bias));
            if data.ranked && term.ranked {
                expect_shape("bias", &term, &data.shape[data.axis(-1)?..])?;
            }
            x = g.op("Add", [x, bias])?;
        }
        apply(g, "Gelu", Unary(gelu), [x])
    })
}

pub(super) fn gated(label: &'static str, activation: Unary) -> Result<Form> {
    of_first(move |g, gate, rest| {
        let value = rest[0].expect("mandatory");
        g.fact(gate).expect_same_type(&g.fact(value))?;
        let opened = apply(g, label, activation, [widened(g, gate)?])?;
        g.cast(apply(g, "Mul", Gate, [opened, widened(g, value)?])?, g.dtype(gate))
    })
}
