//! Arithmetic on two tensors or more, with broadcasting.

use despina_ops::{Attribute, Wire};
use despina_tensor::{DType, Result, bail, ensure};

use crate::promotion::real;
use crate::{Graph, Scalar, Term};

/// One of the engine's operators, in the promoted type.
fn promoted(g: &Graph, operator: &str, terms: [Term; 2]) -> Result<Wire> {
    g.compute(g.result_type(&terms)?, terms, |wires| g.op(operator, wires))
}

/// Multiplies a value by a factor that takes no part in promotion.
fn scaled(g: &Graph, x: Wire, factor: Scalar) -> Result<Wire> {
    let (dtype, number) = (g.dtype(x), factor.real());
    ensure!(
        dtype.is_float() || number.fract() == 0.0,
        InvalidInput,
        "the factor {factor} must be whole, because the tensors hold integers"
    );
    match factor {
        _ if number == 1.0 => Ok(x),
        Scalar::Float(_) if dtype.is_integer() => {
            g.op("Mul", [x, g.convert(number as i64, dtype)?])
        }
        _ => g.op("Mul", [x, g.convert(factor, dtype)?]),
    }
}

pub fn add(g: &Graph, x: Wire, other: impl Into<Term>, alpha: Scalar) -> Result<Wire> {
    let terms = [x.into(), other.into()];
    g.compute(g.result_type(&terms)?, terms, |[a, b]| g.op("Add", [a, scaled(g, b, alpha)?]))
}

pub fn sub(g: &Graph, x: Wire, other: impl Into<Term>, alpha: Scalar) -> Result<Wire> {
    let terms = [x.into(), other.into()];
    let dtype = g.result_type(&terms)?;
    ensure!(dtype != DType::Bool, InvalidInput, "booleans cannot be subtracted");
    g.compute(dtype, terms, |[a, b]| g.op("Sub", [a, scaled(g, b, alpha)?]))
}

pub fn mul(g: &Graph, x: Wire, other: impl Into<Term>) -> Result<Wire> {
    promoted(g, "Mul", [x.into(), other.into()])
}

/// Integers give floats.
pub fn div(g: &Graph, x: Wire, other: impl Into<Term>) -> Result<Wire> {
    let terms = [x.into(), other.into()];
    g.compute(real(g.result_type(&terms)?), terms, |wires| g.op("Div", wires))
}

/// Mode 0 is [`div`], 1 rounds the quotient towards zero, and 2 rounds it down.
pub fn div_rounded(g: &Graph, x: Wire, other: impl Into<Term>, mode: i32) -> Result<Wire> {
    let rounded = match mode {
        0 => return div(g, x, other),
        1 => truncated_quotient,
        2 => floored_quotient,
        _ => bail!(InvalidInput, "mode is {mode}, not 0, 1 or 2"),
    };
    let terms = [x.into(), other.into()];
    let dtype = g.result_type(&terms)?;
    ensure!(dtype != DType::Bool, InvalidInput, "booleans have no rounded quotient");
    g.compute(dtype, terms, |[a, b]| rounded(g, a, b))
}

fn truncated_quotient(g: &Graph, a: Wire, b: Wire) -> Result<Wire> {
    let quotient = g.op("Div", [a, b])?;
    if g.dtype(a).is_integer() {
        return Ok(quotient);
    }
    let negative = g.op("Less", [quotient, g.convert(0, g.dtype(a))?])?;
    g.op("Where", [negative, g.op("Ceil", [quotient])?, g.op("Floor", [quotient])?])
}

/// As in Python it comes from the remainder, since `a / b` may have been rounded up to a whole.
fn floored_quotient(g: &Graph, a: Wire, b: Wire) -> Result<Wire> {
    let (dtype, plain) = (g.dtype(a), g.op("Div", [a, b])?);
    let zero = g.convert(0, dtype)?;
    let rest = g.op_with("Mod", [a, b], &[("fmod", Attribute::Int(1))])?;
    let signs = g.op("Mul", [g.op("Sign", [rest])?, g.op("Sign", [b])?])?;
    let excess = g.convert(g.op("Less", [signs, zero])?, dtype)?;
    if dtype.is_integer() {
        return g.op("Sub", [plain, excess]);
    }
    let truncated = g.op("Round", [g.op("Div", [g.op("Sub", [a, rest])?, b])?])?;
    g.op("Where", [g.op("Equal", [b, zero])?, plain, g.op("Sub", [truncated, excess])?])
}

pub fn pow(g: &Graph, base: impl Into<Term>, exponent: impl Into<Term>) -> Result<Wire> {
    let terms = [base.into(), exponent.into()];
    if let Term::Scalar(exponent) = terms[1] {
        ensure!(
            g.result_type(&terms)?.is_float() || exponent.real() >= 0.0,
            InvalidInput,
            "integers cannot be raised to the negative exponent {exponent}"
        );
    }
    promoted(g, "Pow", terms)
}

pub fn maximum(g: &Graph, x: Wire, other: impl Into<Term>) -> Result<Wire> {
    promoted(g, "Max", [x.into(), other.into()])
}

pub fn minimum(g: &Graph, x: Wire, other: impl Into<Term>) -> Result<Wire> {
    promoted(g, "Min", [x.into(), other.into()])
}

/// If the limits cross, it gives `max`.
pub fn clamp(g: &Graph, x: Wire, min: Option<Scalar>, max: Option<Scalar>) -> Result<Wire> {
    ensure!(min.or(max).is_some(), InvalidInput, "min and max must not both be absent");
    let terms = [Some(x.into()), min.map(Term::from), max.map(Term::from)];
    let dtype = g.result_type(&Vec::from_iter(terms.into_iter().flatten()))?;
    g.compute(dtype, [x.into()], |[x]| {
        let limit = |limit: Option<Scalar>| limit.map(|l| g.element(l, g.dtype(x))).transpose();
        Ok(g.node("Clip", &[Some(x), limit(min)?, limit(max)?], &[], 1)?[0])
    })
}

/// `x + value * a * b`.
pub fn addcmul(g: &Graph, x: Wire, a: Wire, b: Wire, value: Scalar) -> Result<Wire> {
    let terms = [x, a, b].map(Term::from);
    g.compute(g.result_type(&terms)?, terms, |[x, a, b]| {
        g.op("Add", [x, g.op("Mul", [scaled(g, a, value)?, b])?])
    })
}

/// `x + value * a / b`.
pub fn addcdiv(g: &Graph, x: Wire, a: Wire, b: Wire, value: Scalar) -> Result<Wire> {
    let terms = [x, a, b].map(Term::from);
    ensure!(
        g.result_type(&terms[1..])?.is_float(),
        InvalidInput,
        "the dividend or the divisor must hold floats"
    );
    g.compute(g.result_type(&terms)?, terms, |[x, a, b]| {
        g.op("Add", [x, g.op("Div", [scaled(g, a, value)?, b])?])
    })
}
