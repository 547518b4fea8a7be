//! Layer normalisation, as exporters spell it out before opset 17.

use std::sync::Arc;

use despina_kernels::Activation;
use despina_ops::{Binary, LayerNorm, Mean, Operands, Unary};

use super::{Matcher, Patch};
use crate::graph::{Node, ValueId};

const LABEL: &str = "LayerNormalization";

/// `(x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon)`.
pub(super) fn normalization(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let [centred, deviation] = last.inputs_of(Binary::Div)?;
    let [x, mean] = m.inputs(Binary::Sub, centred)?;
    let (_, axis) = trailing_mean(m, mean).filter(|(of, _)| *of == x)?;
    let [padded] = m.inputs(Unary(Activation::Sqrt), deviation)?;
    let terms = m.inputs(Binary::Add, padded)?;
    let (square, epsilon) = m.either(terms, |m, variance, epsilon| {
        let (square, _) = trailing_mean(m, variance).filter(|(_, first)| *first == axis)?;
        Some((square, m.fact(epsilon).number()?))
    })?;
    let is_square = match m.inputs(Binary::Pow, square) {
        Some([base, exponent]) => base == centred && m.is_number(exponent, 2.0),
        None => m.inputs(Binary::Mul, square)? == [centred; 2],
    };
    is_square
        .then(|| Patch::new(LABEL, Arc::new(LayerNorm { axis: axis as i64, epsilon }), &[Some(x)]))
}

/// Takes a mean that keeps its axes and covers all from one on. Gives its input and that axis.
fn trailing_mean(m: &mut Matcher, value: ValueId) -> Option<(ValueId, usize)> {
    let (mean, node) = m.take::<Mean>(value)?;
    let reduced = mean.reduced(Operands(&m.graph().facts(&node.inputs))).ok()?;
    let first = reduced.iter().position(|&reduced| reduced)?;
    (reduced.is_sorted() && m.fact(value).rank() == reduced.len())
        .then_some((node.input(0)?, first))
}

/// The scale, and then the bias, after a normalisation that lacks them.
pub(super) fn affine(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let as_scale = last.inputs_of(Binary::Mul).map(|operands| (1, operands));
    let (slot, operands) =
        as_scale.or(last.inputs_of(Binary::Add).map(|operands| (2, operands)))?;
    m.either(operands, |m, normalized, affine| {
        let (norm, node) = m.take::<LayerNorm>(normalized)?;
        let (data, affine_shape) = (m.fact(normalized), &m.fact(affine).shape);
        let fits = affine_shape
            .strip_suffix(&data.shape[data.axis(norm.axis).ok()?..])?
            .iter()
            .all(|dim| dim.known() == Some(1));
        let free = (slot..3).all(|slot| node.input(slot).is_none());
        (fits && free)
            .then(|| Patch::new(LABEL, node.op.clone(), &node.inputs).with_input(slot, affine))
    })
}
