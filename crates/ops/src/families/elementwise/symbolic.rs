//! Elementwise operators on sizes that depend on open axes, so that shapes follow before a run.
//!
//! Each function gives its `output` back, with the value if that can be told.

use std::sync::Arc;

use despina_kernels::Pairwise;
use despina_tensor::shape::{broadcast_strides, offset};
use despina_tensor::{DType, Dim, Result, Tensor};

use crate::{Fact, SMALL_CONSTANT, Value};

pub(super) fn pairwise(function: Pairwise, a: &Fact, b: &Fact, output: Fact) -> Result<Fact> {
    let Some((a, b)) = operands(a, b, &output) else { return Ok(output) };
    let pairs = a.iter().zip(&b);
    if function.compares() {
        let outcomes = pairs.map(|(a, b)| compare(function, a, b).map(u8::from));
        let Some(bytes) = outcomes.collect::<Option<Vec<_>>>() else { return Ok(output) };
        return Ok(Fact::constant(Arc::new(Tensor::from_bytes(
            DType::Bool,
            &output.sizes(),
            &bytes,
        )?)));
    }
    match pairs.map(|(a, b)| compute(function, a, b)).collect() {
        Some(ints) => output.holding(ints),
        None => Ok(output),
    }
}

pub(super) fn selected(condition: &Fact, a: &Fact, b: &Fact, output: Fact) -> Result<Fact> {
    let (Some(flags), Some((a, b))) = (condition.tensor(), operands(a, b, &output)) else {
        return Ok(output);
    };
    let flags = spread(flags.bytes(), condition, &output.sizes());
    let choose = |((a, b), flag): ((Dim, Dim), u8)| if flag != 0 { a } else { b };
    output.holding(a.into_iter().zip(b).zip(flags).map(choose).collect())
}

/// Both in the shape of a small output, if either is symbolic. The kernel folds two constants.
fn operands(a: &Fact, b: &Fact, output: &Fact) -> Option<(Vec<Dim>, Vec<Dim>)> {
    let symbolic = [a, b].iter().any(|fact| matches!(fact.value, Some(Value::Symbolic(_))));
    if !symbolic || output.bytes()? > SMALL_CONSTANT {
        return None;
    }
    let shape = output.known_sizes()?;
    Some((spread(&a.ints()?, a, &shape), spread(&b.ints()?, b, &shape)))
}

fn spread<T: Clone>(elements: &[T], fact: &Fact, shape: &[usize]) -> Vec<T> {
    let strides = broadcast_strides(&fact.sizes(), shape.len());
    (0..shape.iter().product()).map(|at| elements[offset(at, shape, &strides)].clone()).collect()
}

fn compute(function: Pairwise, a: &Dim, b: &Dim) -> Option<Dim> {
    let zero = Dim::from(0);
    Some(match function {
        Pairwise::Add => a + b,
        Pairwise::Sub => a - b,
        Pairwise::Mul => a * b,
        Pairwise::Min => a.smaller(b),
        Pairwise::Max => a.larger(b),
        // Integer division truncates, which is the floor only without a sign.
        Pairwise::Div if a.is_non_negative() && b.is_non_negative() => a.floor_div(b),
        Pairwise::Div if b.is_non_negative() => {
            a.larger(&zero).floor_div(b) - &(-a).larger(&zero).floor_div(b)
        }
        // `larger` changes no value here. It lets later rules see that the sign is known.
        Pairwise::Mod if b.is_non_negative() => (a - &(a.floor_div(b) * b)).larger(&zero),
        Pairwise::Mod => a - &(a.floor_div(b) * b),
        Pairwise::Rem if a.is_non_negative() && b.is_non_negative() => {
            compute(Pairwise::Mod, a, b)?
        }
        Pairwise::Rem => a - &(compute(Pairwise::Div, a, b)? * b),
        _ => return None,
    })
}

/// The outcome, if it is the same for all sizes of the open axes.
fn compare(function: Pairwise, a: &Dim, b: &Dim) -> Option<bool> {
    let less = |a: &Dim, b: &Dim| match (a.known(), b.known()) {
        (Some(a), Some(b)) => Some(a < b),
        _ if (b - a - 1).is_non_negative() => Some(true),
        _ => (a - b).is_non_negative().then_some(false),
    };
    match function {
        Pairwise::Less => less(a, b),
        Pairwise::Greater => less(b, a),
        Pairwise::LessOrEqual => less(b, a).map(|greater| !greater),
        Pairwise::GreaterOrEqual => less(a, b).map(|less| !less),
        Pairwise::Equal if a == b => Some(true),
        Pairwise::Equal => [less(a, b), less(b, a)].contains(&Some(true)).then_some(false),
        _ => None,
    }
}
