//! What follows a product or a convolution, moved into it: in this order, batch normalisation, a
//! bias, a residual and an activation.

use std::sync::Arc;

use despina_kernels::Activation;
use despina_ops::{
    BIAS, BatchNorm, Binary, Conv, FoldedNorm, MatMul, Op, RESIDUAL, Unary, View, WEIGHTS,
};

use super::{Matcher, Patch};
use crate::graph::{Node, ValueId};

/// Takes the product or convolution behind `value`, if its epilogue is empty from `slot` on.
fn product<'a>(m: &mut Matcher<'a>, value: ValueId, slot: usize) -> Option<&'a Node> {
    let matmul = m.take::<MatMul>(value).map(|(op, node)| (op.activation, node));
    let (activation, node) =
        matmul.or_else(|| m.take::<Conv>(value).map(|(op, node)| (op.activation, node)))?;
    (activation == Activation::Identity && node.inputs.iter().skip(slot).all(Option::is_none))
        .then_some(node)
}

pub(super) fn extended(product: &Node, last: &Node, op: Arc<dyn Op>) -> Patch {
    Patch::new(format!("{}+{}", product.label, last.label), op, &product.inputs)
}

pub(super) fn batch_norm(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let norm = *last.op.downcast::<BatchNorm>()?;
    let conv =
        product(m, last.input(0)?, RESIDUAL).filter(|node| node.op.downcast::<Conv>().is_some())?;
    let derive = |role: &str, op: FoldedNorm, slot: usize| {
        let name = format!("{role} of {}", conv.origins[0].name);
        m.derive(&name, op, &[&[conv.input(slot)], &last.inputs[1..]].concat())
    };
    let weights = derive("weights", FoldedNorm::Weights(norm), WEIGHTS)?;
    let bias = derive("bias", FoldedNorm::Bias(norm), BIAS)?;
    Some(
        extended(conv, last, conv.op.clone())
            .with_constant(WEIGHTS, weights)
            .with_constant(BIAS, bias),
    )
}

/// A term with one value for each column or channel.
pub(super) fn bias(m: &mut Matcher, last: &Node) -> Option<Patch> {
    m.either(last.inputs_of(Binary::Add)?, |m, sum, term| {
        let node = product(m, sum, BIAS)?;
        let (output, shape) = (&m.fact(sum).shape, &m.fact(term).shape);
        let matmul = node.op.downcast::<MatMul>();
        let axes_after = if matmul.is_some() { 0 } else { output.len() - 2 };
        let axis = shape.len().checked_sub(axes_after + 1)?;
        let others = Vec::from_iter((0..shape.len() as i64).filter(|&other| other != axis as i64));
        let per_channel = Some(&shape[axis]) == output.iter().nth_back(axes_after)
            && others.iter().all(|&other| shape[other as usize].known() == Some(1));
        match matmul {
            _ if !per_channel => None,
            Some(matmul) => {
                Some(extended(node, last, Arc::new(matmul.with_unit_beta())).with_input(BIAS, term))
            }
            None => {
                let bias = m.derive(
                    &m.graph()[term].name,
                    View::Squeeze { axes: Some(others) },
                    &[Some(term)],
                )?;
                Some(extended(node, last, node.op.clone()).with_constant(BIAS, bias))
            }
        }
    })
}

pub(super) fn residual(m: &mut Matcher, last: &Node) -> Option<Patch> {
    m.either(last.inputs_of(Binary::Add)?, |m, sum, term| {
        let node = product(m, sum, RESIDUAL)?;
        let fits = m.is_used_once(sum) && m.fact(sum).shape == m.fact(term).shape;
        fits.then(|| extended(node, last, node.op.clone()).with_input(RESIDUAL, term))
    })
}

pub(super) fn activation(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let &Unary(activation) = last.op.downcast()?;
    let node = product(m, last.input(0)?, RESIDUAL + 1)?;
    let op: Arc<dyn Op> = match node.op.downcast::<MatMul>() {
        Some(matmul) => Arc::new(matmul.with_activation(activation)),
        None => Arc::new(node.op.downcast::<Conv>()?.with_activation(activation)),
    };
    Some(extended(node, last, op))
}
