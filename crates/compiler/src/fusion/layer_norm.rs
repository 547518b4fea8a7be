//! Layer and RMS normalisation, as exporters spell them out.

use std::sync::Arc;

use despina_kernels::{Activation, Function, Reduction};
use despina_ops::{Binary, LayerNorm, Operands, Reduce, Unary};

use super::{Matcher, Patch};
use crate::graph::{Node, ValueId};

/// `x / sqrt(mean(x^2) + epsilon)`, or `x` times the inverse of that root.
pub(super) fn root_mean_square(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let (x, norm) = match last.inputs_of(Binary::Div) {
        Some([x, root]) => {
            let [padded] = m.inputs(Unary(Activation::Sqrt), root)?;
            (x, padded_mean_square(m, padded, x)?)
        }
        None => m.either(last.inputs_of(Binary::Mul)?, |m, factor, x| {
            let padded = inverse_root(m, factor)?;
            Some((x, padded_mean_square(m, padded, x)?))
        })?,
    };
    Some(Patch::new(norm.label(), Arc::new(norm), &[Some(x)]))
}

/// Takes `1 / sqrt(x)` in any of its spellings, and gives `x`.
fn inverse_root(m: &mut Matcher, value: ValueId) -> Option<ValueId> {
    if let Some([base, exponent]) = m.inputs(Binary::Pow, value) {
        return m.is_number(exponent, -0.5).then_some(base);
    }
    let [root] = match m.inputs(Binary::Div, value) {
        Some([one, root]) => m.is_number(one, 1.0).then_some([root])?,
        None => m.inputs(Function::Reciprocal, value)?,
    };
    m.inputs(Unary(Activation::Sqrt), root).map(|[x]| x)
}

/// Takes `mean(x^2) + epsilon`, and gives the normalisation that divides by its root.
fn padded_mean_square(m: &mut Matcher, value: ValueId, x: ValueId) -> Option<LayerNorm> {
    let terms = m.inputs(Binary::Add, value)?;
    m.either(terms, |m, mean, epsilon| {
        let (square, axis) = trailing_mean(m, mean)?;
        let is_square = match m.inputs(Binary::Pow, square) {
            Some([base, exponent]) => base == x && m.is_number(exponent, 2.0),
            None => m.inputs(Binary::Mul, square)? == [x; 2],
        };
        let same_axes = m.fact(square).rank() == m.fact(x).rank();
        let epsilon = m.fact(epsilon).number()?;
        (is_square && same_axes).then_some(LayerNorm { axis: axis as i64, epsilon, centred: false })
    })
}

/// The RMS normalisation of `x - mean(x)` is the layer normalisation of `x`.
pub(super) fn centring(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let norm = *last.op.downcast::<LayerNorm>().filter(|norm| !norm.centred)?;
    let [x, mean] = m.inputs(Binary::Sub, last.input(0)?)?;
    let expected = (x, m.fact(x).axis(norm.axis).ok()?);
    trailing_mean(m, mean).filter(|found| *found == expected)?;
    let norm = LayerNorm { centred: true, ..norm };
    Some(Patch::new(norm.label(), Arc::new(norm), &last.inputs).with_input(0, x))
}

/// Takes a mean that keeps its axes and covers all from one on. Gives its input and that axis.
fn trailing_mean(m: &mut Matcher, value: ValueId) -> Option<(ValueId, usize)> {
    let (mean, node) = m.take::<Reduce>(value).filter(|(op, _)| op.reduction == Reduction::Mean)?;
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
        (fits && free).then(|| {
            Patch::new(norm.label(), node.op.clone(), &node.inputs).with_input(slot, affine)
        })
    })
}
