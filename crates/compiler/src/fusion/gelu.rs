//! GELU, as exporters spell it out before opset 20.

use std::sync::Arc;

use despina_kernels::Activation;
use despina_ops::{Binary, Unary};

use super::{Matcher, Patch};
use crate::graph::{Node, ValueId};

/// `x * (1 + erf(x / sqrt 2)) * 0.5`, with the three factors in any order.
pub(super) fn exact(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let x = m.either(last.inputs_of(Binary::Mul)?, |m, pair, third| {
        let [first, second] = m.inputs(Binary::Mul, pair)?;
        let mut factors = [first, second, third];
        let half = factors.iter().position(|&factor| m.is_number(factor, 0.5))?;
        factors.swap(half, 2);
        m.either([factors[0], factors[1]], |m, gate, x| (gated_input(m, gate)? == x).then_some(x))
    })?;
    Some(Patch::new("Gelu", Arc::new(Unary(Activation::Gelu)), &[Some(x)]))
}

/// Takes `1 + erf(x / sqrt 2)`, and gives `x`.
fn gated_input(m: &mut Matcher, gate: ValueId) -> Option<ValueId> {
    let terms = m.inputs(Binary::Add, gate)?;
    m.either(terms, |m, erf, one| {
        let [argument] = m.inputs(Unary(Activation::Erf), erf)?;
        let (x, factor) = m.scaled(argument)?;
        let root_two = (factor * std::f32::consts::SQRT_2 - 1.0).abs() < 4.0 * f32::EPSILON;
        (root_two && m.is_number(one, 1.0)).then_some(x)
    })
}
