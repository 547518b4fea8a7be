//! Scaled dot-product attention, with the transposes that split and merge its heads.

use std::sync::Arc;

use despina_ops::{Attention, Binary, MatMul, Softmax, Transpose};

use super::{Matcher, Patch};
use crate::graph::{Node, ValueId};

const LABEL: &str = "Attention";

/// What an operand is made from: `value`, transposed by `order`, times `factor`.
struct Operand {
    value: ValueId,
    order: [usize; 4],
    factor: f32,
}

/// `softmax(q * k * scale + mask) * v`. The scale may be on `q` and `k`, and the mask absent.
pub(super) fn core(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let [weights, values] = last.inputs_of(MatMul::PLAIN)?;
    let (softmax, node) = m.take::<Softmax>(weights)?;
    let logits = node.input(0).filter(|_| matches!(softmax.axis, 3 | -1))?;
    let (([queries, keys], scale), mask) = match m.inputs(Binary::Add, logits) {
        Some(terms) => m.either(terms, |m, scaled, mask| Some((scores(m, scaled)?, Some(mask))))?,
        None => (scores(m, logits)?, None),
    };
    // The kernel broadcasts nothing but the mask, and that only up to the scores' own shape.
    let [q, k, v] = [queries, keys, values].map(|value| &m.fact(value).shape[..]);
    let ([b, h, rows, _], [_, _, _, columns], [_, _, _, _]) = (q, k, v) else { return None };
    if k[..2] != q[..2]
        || v[..2] != q[..2]
        || !m.fact(logits).shape.iter().eq([b, h, rows, columns])
    {
        return None;
    }
    let q = operand(m, queries, |operand| operand.order[3] == 3);
    let k = operand(m, keys, |_| true);
    let v = operand(m, values, |operand| operand.factor == 1.0);
    let attention = Attention {
        scale: scale * q.factor * k.factor,
        orders: [q.order, k.order, v.order],
        interleaved: false,
    };
    let inputs = [Some(q.value), Some(k.value), Some(v.value), mask];
    attention.scale.is_normal().then(|| Patch::new(LABEL, Arc::new(attention), &inputs))
}

/// Takes a product that may be scaled, and gives its operands and the scale.
fn scores(m: &mut Matcher, value: ValueId) -> Option<([ValueId; 2], f32)> {
    let (product, scale) = m.scaled(value).unwrap_or((value, 1.0));
    Some((m.inputs(MatMul::PLAIN, product)?, scale))
}

/// Takes as many transposes and scalings before `value` as nothing else needs and `allowed` accepts.
fn operand(m: &mut Matcher, value: ValueId, allowed: fn(&Operand) -> bool) -> Operand {
    let mut operand = Operand { value, order: [0, 1, 2, 3], factor: 1.0 };
    while let Some(earlier) = m.attempt(|m| one_step_back(m, &operand).filter(allowed)) {
        operand = earlier;
    }
    operand
}

fn one_step_back(m: &mut Matcher, &Operand { value, order, factor }: &Operand) -> Option<Operand> {
    if !m.is_used_once(value) {
        return None;
    }
    if let Some((value, scale)) = m.scaled(value) {
        return (m.fact(value).rank() == 4).then_some(Operand {
            value,
            order,
            factor: factor * scale,
        });
    }
    let (transpose, node) = m.take::<Transpose>(value)?;
    let earlier = transpose.order(4);
    Some(Operand { value: node.input(0)?, order: order.map(|axis| earlier[axis]), factor })
}

/// The transpose that brings each token's heads together.
pub(super) fn merged_heads(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let transpose = last.op.downcast::<Transpose>()?;
    let (attention, node) = m.take::<Attention>(last.input(0)?)?;
    let merged = Attention { interleaved: !attention.interleaved, ..attention.clone() };
    (transpose.order(4) == [0, 2, 1, 3]).then(|| Patch::new(LABEL, Arc::new(merged), &node.inputs))
}
