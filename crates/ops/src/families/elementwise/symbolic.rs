//! Elementwise operators on sizes that depend on open axes, so that shapes follow before a run.
//!
//! A symbolic boolean is an expression that is 0 or 1. Each public function gives its `output`
//! back, with the value if that can be told.

use despina_kernels::Pairwise;
use despina_tensor::shape::{broadcast_strides, offset};
use despina_tensor::{DType, Dim, Result};

use crate::{Fact, SMALL_CONSTANT, Value};

pub(super) fn pairwise(function: Pairwise, a: &Fact, b: &Fact, output: Fact) -> Result<Fact> {
    let on_booleans = a.dtype == DType::Bool;
    map([a, b], output, |[a, b]| match function {
        _ if function.compares() => compare(function, a, b),
        _ if on_booleans => combine(function, a, b),
        _ => compute(function, a, b),
    })
}

pub(super) fn selected(condition: &Fact, a: &Fact, b: &Fact, output: Fact) -> Result<Fact> {
    map([condition, a, b], output, |[condition, a, b]| match condition.known() {
        Some(flag) => Some(if flag == 0 { b } else { a }.clone()),
        None => {
            let chosen = b + &(condition * &difference(a, b)?);
            let has_no_sign = a.is_non_negative() && b.is_non_negative();
            Some(if has_no_sign { non_negative(&chosen) } else { chosen }).filter(Dim::is_valid)
        }
    })
}

pub(super) fn cast(input: &Fact, output: Fact) -> Result<Fact> {
    let to = output.dtype;
    map([input], output, |[x]| match to {
        DType::Bool => Some(not(&compare(Pairwise::Equal, x, &0.into())?)),
        _ => Some(x.clone()),
    })
}

/// Only where an input is symbolic: the kernel folds constants.
fn map<const N: usize>(
    inputs: [&Fact; N],
    output: Fact,
    function: impl Fn([&Dim; N]) -> Option<Dim>,
) -> Result<Fact> {
    let values = || {
        let symbolic = inputs.iter().any(|fact| matches!(fact.value, Some(Value::Symbolic(_))));
        let holds_sizes = matches!(output.dtype, DType::I32 | DType::I64 | DType::Bool);
        if !symbolic || !holds_sizes || output.bytes()? > SMALL_CONSTANT {
            return None;
        }
        let shape = output.known_sizes()?;
        let inputs = inputs.iter().map(|fact| spread(fact, &shape)).collect::<Option<Vec<_>>>()?;
        let value = |at: usize| function(std::array::from_fn(|index| &inputs[index][at]));
        (0..output.count()?).map(value).collect()
    };
    match values() {
        Some(values) => output.holding(values),
        None => Ok(output),
    }
}

/// The elements of `fact`, broadcast to `shape`.
fn spread(fact: &Fact, shape: &[usize]) -> Option<Vec<Dim>> {
    let elements = match fact.tensor().filter(|_| fact.dtype == DType::Bool) {
        Some(flags) => flags.bytes().iter().map(|&flag| i64::from(flag != 0).into()).collect(),
        None => fact.ints()?,
    };
    let strides = broadcast_strides(&fact.known_sizes()?, shape.len());
    let element = |at| elements[offset(at, shape, &strides)].clone();
    Some((0..shape.iter().product()).map(element).collect())
}

/// On what is never negative it changes nothing, but lets later rules see the sign.
fn non_negative(x: &Dim) -> Dim {
    x.larger(&0.into())
}

fn not(flag: &Dim) -> Dim {
    -flag + 1
}

/// Unless it could overflow, as with the extremes that exporters write for "to the end".
fn difference(a: &Dim, b: &Dim) -> Option<Dim> {
    let is_extreme = |x: &Dim| x.known().is_some_and(|x| x.unsigned_abs() > 1 << 48);
    (!is_extreme(a) && !is_extreme(b)).then(|| a - b)
}

fn compute(function: Pairwise, a: &Dim, b: &Dim) -> Option<Dim> {
    Some(match function {
        Pairwise::Add => a + b,
        Pairwise::Sub => a - b,
        Pairwise::Mul => a * b,
        Pairwise::Min => a.smaller(b),
        Pairwise::Max => a.larger(b),
        Pairwise::Pow => Dim::product(vec![a; b.size().filter(|&power| power <= 3)?]),
        // Integer division truncates, which is the floor only without a sign.
        Pairwise::Div if a.is_non_negative() && b.is_non_negative() => a.floor_div(b),
        Pairwise::Div if b.is_non_negative() => {
            non_negative(a).floor_div(b) - &non_negative(&-a).floor_div(b)
        }
        Pairwise::Div if b.known().is_some() => {
            -&compute(Pairwise::Div, a, &difference(&0.into(), b)?)?
        }
        Pairwise::Mod if b.is_non_negative() => non_negative(&(a - &(a.floor_div(b) * b))),
        Pairwise::Mod => a - &(a.floor_div(b) * b),
        Pairwise::Rem if a.is_non_negative() && b.is_non_negative() => {
            compute(Pairwise::Mod, a, b)?
        }
        Pairwise::Rem => a - &(compute(Pairwise::Div, a, b)? * b),
        _ => return None,
    })
}

fn combine(function: Pairwise, a: &Dim, b: &Dim) -> Option<Dim> {
    let flag = match function {
        Pairwise::And => a * b,
        Pairwise::Or => not(&(not(a) * &not(b))),
        Pairwise::Xor => a * &not(b) + &(b * &not(a)),
        _ => return None,
    };
    flag.is_valid().then_some(flag)
}

fn compare(function: Pairwise, a: &Dim, b: &Dim) -> Option<Dim> {
    let flag = match function {
        Pairwise::Less => less(a, b)?,
        Pairwise::Greater => less(b, a)?,
        Pairwise::LessOrEqual => not(&less(b, a)?),
        Pairwise::GreaterOrEqual => not(&less(a, b)?),
        Pairwise::Equal => not(&less(a, b)?) * &not(&less(b, a)?),
        _ => return None,
    };
    flag.is_valid().then_some(flag)
}

/// A constant, if the outcome is the same for all sizes of the open axes.
fn less(a: &Dim, b: &Dim) -> Option<Dim> {
    Some(match (a.known(), b.known()) {
        (Some(a), Some(b)) => i64::from(a < b).into(),
        _ if (b - a - 1).is_non_negative() => 1.into(),
        _ if (a - b).is_non_negative() => 0.into(),
        _ => non_negative(&difference(b, a)?).smaller(&1.into()),
    })
}
