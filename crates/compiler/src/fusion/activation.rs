//! The activations other than GELU that exporters spell out. As one node, each can join an epilogue.

use std::sync::Arc;

use despina_kernels::{Activation, Function, Pairwise};
use despina_ops::{Binary, Op, Unary};

use super::formula::is_near;
use super::{Matcher, Patch};
use crate::graph::{Node, ValueId};

fn patch(label: &str, op: impl Op, x: ValueId) -> Option<Patch> {
    Some(Patch::new(label, Arc::new(op), &[Some(x)]))
}

/// `min(max(x, low), high)`, where the maximum may be a ReLU.
pub(super) fn clip(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let limit = |m: &Matcher, value| m.fact(value).number().filter(|limit| !limit.is_nan());
    m.either(last.inputs_of(Pairwise::Min)?, |m, raised, high| {
        let (x, low) = match m.inputs(Pairwise::Max, raised) {
            Some(operands) => m.either(operands, |m, x, low| Some((x, limit(m, low)?)))?,
            None => m.inputs(Unary(Activation::Relu), raised).map(|[x]| (x, 0.0))?,
        };
        patch("Clip", Unary(Activation::Clip { low, high: limit(m, high)? }), x)
    })
}

/// `x * sigmoid(slope * x)`: SiLU, and the quick GELU of CLIP.
pub(super) fn swish(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let (x, slope) = m.gated(last, |m, scale, x, gate| {
        let [argument] = m.inputs(Unary(Activation::Sigmoid), gate)?;
        let (1.0, [0.0, slope, 0.0, 0.0]) = (scale, m.cubic(argument, x)?) else { return None };
        Some(slope)
    })?;
    patch("Swish", Unary(Activation::Swish { slope }), x)
}

/// `x * tanh(softplus(x))`.
pub(super) fn mish(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let (x, ()) = m.gated(last, |m, scale, x, gate| {
        let [softened] = m.inputs(Unary(Activation::Tanh), gate)?;
        (m.inputs(Function::Softplus, softened)? == [x] && scale == 1.0).then_some(())
    })?;
    patch("Mish", Function::Mish, x)
}

/// `clip(x + 3, 0, 6) / 6`.
pub(super) fn hard_sigmoid(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let (clipped, scale) = match last.inputs_of(Binary::Div) {
        Some([clipped, divisor]) => (clipped, m.fact(divisor).number()?.recip()),
        None => m.either(last.inputs_of(Binary::Mul)?, |m, clipped, factor| {
            Some((clipped, m.fact(factor).number()?))
        })?,
    };
    let (x, [slope, offset]) = ramp(m, clipped, scale)?;
    patch("HardSigmoid", Unary(Activation::HardSigmoid { slope, offset }), x)
}

/// `x` times its hard sigmoid, whose division may come last.
pub(super) fn hard_swish(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let (x, [slope, offset]) = m.gated(last, |m, scale, x, gate| {
        let (input, line) = ramp(m, gate, scale)?;
        (input == x).then_some(line)
    })?;
    patch("HardSwish", Unary(Activation::HardSwish { slope, offset }), x)
}

/// Takes what is a hard sigmoid once it is times `scale`. Gives its input, slope and offset.
fn ramp(m: &mut Matcher, value: ValueId, scale: f32) -> Option<(ValueId, [f32; 2])> {
    let (&Unary(activation), node) = m.take(value)?;
    match activation {
        Activation::HardSigmoid { slope, offset } if scale == 1.0 => {
            Some((node.input(0)?, [slope, offset]))
        }
        Activation::Clip { low: 0.0, high } if high > 0.0 && is_near(high * scale, 1.0) => {
            let terms = m.inputs(Binary::Add, node.input(0)?)?;
            m.either(terms, |m, x, shift| Some((x, [scale, scale * m.fact(shift).number()?])))
        }
        _ => None,
    }
}
