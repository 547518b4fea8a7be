//! Scaled dot-product attention, with its masks and the transposes that split and merge its heads.

mod operand;

use std::sync::Arc;

use despina_kernels::{Activation, AttentionRules, BlindRows, Fill};
use despina_ops::{Attention, Binary, Fit, MatMul, Pairwise, Softmax, Transpose, Unary, Where};

use super::{Matcher, Patch};
use crate::graph::{Node, ValueId};
use operand::{Operand, four_axes};

const LABEL: &str = "Attention";

/// What a softmax is taken of.
#[derive(Clone, Copy)]
struct Scores {
    /// The queries and the keys, with the product's own factor and transposes.
    operands: [Operand; 2],
    cap: Option<f32>,
    mask: Option<ValueId>,
    fill: Option<(ValueId, Fill)>,
}

/// `softmax(q * k * scale + mask) * v`. The scale may be on `q` and `k`, and the mask absent.
pub(super) fn core(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let [weights, values] = factors(last).filter(|[weights, _]| weights.is_plain())?;
    let (weights, blind_rows) = match m.attempt(|m| guarded(m, weights.value)) {
        Some(weights) => (weights, BlindRows::ZeroForNan),
        None => (weights.value, BlindRows::Nan),
    };
    let (softmax, node) = m.take::<Softmax>(weights)?;
    let rank = m.fact(weights).rank();
    if !(3..=4).contains(&rank) || m.fact(weights).axis(softmax.axis).ok()? != rank - 1 {
        return None;
    }
    let Scores { operands: [queries, keys], cap, mask, fill } = masked(m, node.input(0)?)?;
    let [q, k, v] = [queries, keys, values].map(|operand| m.fact(operand.value));
    if [q, k, v].iter().any(|fact| fact.rank() != rank) || !queries.has_adjacent_columns() {
        return None;
    }
    // One head of keys and values broadcasts, which is a group of all the queries' heads.
    let [heads, of_keys, of_values] = [q, k, v].map(|fact| &fact.shape[rank - 3]);
    if of_keys != of_values || (of_keys != heads && of_keys.known() != Some(1)) {
        return None;
    }
    let q = queries.earliest(m, Operand::has_adjacent_columns);
    let unscaled = |operand: &Operand| operand.factor == 1.0;
    let (k, v) = (keys.earliest(m, |_| true), values.earliest(m, unscaled));
    let (k, v) = match m.attempt(|m| Operand::before_repetition(m, [k, v])) {
        Some([k, v]) => (k.earliest(m, |_| true), v.earliest(m, unscaled)),
        None => (k, v),
    };
    let (scale, (condition, fill)) = (q.factor * k.factor, fill.unzip());
    let attention = Attention {
        scale: Some(scale),
        orders: [q.order, k.order, v.order],
        interleaved: false,
        rules: AttentionRules { cap, fill, blind_rows, ..AttentionRules::default() },
        fit: Fit::Broadcast,
    };
    let inputs = [Some(q.value), Some(k.value), Some(v.value), mask, condition];
    scale.is_normal().then(|| Patch::new(LABEL, Arc::new(attention), &inputs))
}

/// The operands of a product with no epilogue. The left one has its factor.
fn factors(node: &Node) -> Option<[Operand; 2]> {
    let &MatMul { transposed, alpha, activation, .. } = node.op.downcast()?;
    let [Some(left), Some(right)] = node.inputs[..] else { return None };
    let operands =
        [Operand::new(left, transposed[0], alpha), Operand::new(right, transposed[1], 1.0)];
    (activation == Activation::Identity).then_some(operands)
}

/// Takes `where(isnan(x), 0, x)`, with which PyTorch answers a query that sees no key.
fn guarded(m: &mut Matcher, value: ValueId) -> Option<ValueId> {
    let [is_nan, zero, x] = m.inputs(Where, value)?;
    (m.inputs(Pairwise::NotEqual, is_nan)? == [x, x] && m.is_number(zero, 0.0)).then_some(x)
}

/// Takes scores with a mask added, a number filled in, both in either order, or neither.
fn masked(m: &mut Matcher, value: ValueId) -> Option<Scores> {
    let added = |m: &mut Matcher, value: ValueId, early_fill: bool| {
        let Some(terms) = m.inputs(Binary::Add, value) else { return capped(m, value) };
        m.either(terms, |m, term, mask| {
            let (term, fill) = if early_fill { filled(m, term, true) } else { (term, None) };
            Some(Scores { mask: Some(mask), fill, ..capped(m, term)? })
        })
    };
    match filled(m, value, false) {
        (value, None) => added(m, value, true),
        (value, fill) => Some(Scores { fill, ..added(m, value, false)? }),
    }
}

/// Takes a choice between a number and other values, if there is one, and gives those.
fn filled(
    m: &mut Matcher,
    value: ValueId,
    before_mask: bool,
) -> (ValueId, Option<(ValueId, Fill)>) {
    let choice = m.attempt(|m| {
        let [condition, then, otherwise] = m.inputs(Where, value)?;
        let when = m.fact(then).number().is_some();
        let (number, rest) = if when { (then, otherwise) } else { (otherwise, then) };
        Some((rest, Some((condition, Fill { when, value: m.fact(number).number()?, before_mask }))))
    });
    choice.unwrap_or((value, None))
}

/// Takes a product that may be scaled, and then capped by `cap * tanh(x / cap)`.
fn capped(m: &mut Matcher, value: ValueId) -> Option<Scores> {
    let (mut value, mut scale) = all_scalings(m, value);
    let mut cap = None;
    if let Some([argument]) = m.inputs(Unary(Activation::Tanh), value) {
        let (product, inner) = all_scalings(m, argument);
        (value, scale, cap) =
            (product, inner * scale, Some(Some(scale).filter(|cap| cap.is_normal())?));
    }
    let [mut queries, keys] = factors(m.take::<MatMul>(value)?.1)?;
    queries.factor *= scale;
    Some(Scores { operands: [queries, keys], cap, mask: None, fill: None })
}

fn all_scalings(m: &mut Matcher, mut value: ValueId) -> (ValueId, f32) {
    let mut product = 1.0;
    while let Some((earlier, factor)) = m.scaled(value) {
        (value, product) = (earlier, product * factor);
    }
    (value, product)
}

/// The transpose that brings each token's heads together.
pub(super) fn merged_heads(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let (transpose, context) = (last.op.downcast::<Transpose>()?, last.input(0)?);
    let (attention, node) = m.take::<Attention>(context)?;
    let merged = Attention { interleaved: !attention.interleaved, ..attention.clone() };
    let merges = four_axes(&transpose.order(m.fact(context).rank()))? == [0, 2, 1, 3];
    (merges && node.outputs == [context]).then(|| Patch::new(LABEL, Arc::new(merged), &node.inputs))
}
