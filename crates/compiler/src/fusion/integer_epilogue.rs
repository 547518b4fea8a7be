//! What follows a product of integers, moved into it: in this order, the cast and the scale of a
//! dynamically quantised model, a bias, a residual, an activation and a quantisation.

use std::sync::Arc;

use despina_kernels::Activation;
use despina_ops::{
    BIAS, Binary, Cast, OUTPUT_GRID, ProductForm, QuantizedProduct, RESIDUAL, Unary, WEIGHT_GRID,
};
use despina_tensor::DType;

use super::quantized::Coded;
use super::{Matcher, Patch, epilogue};
use crate::graph::{Node, ValueId};

/// Takes the product behind the floats `value`, if it has no activation and none of `inputs`.
fn product<'a>(
    m: &mut Matcher<'a>,
    value: ValueId,
    inputs: &[usize],
) -> Option<(&'a QuantizedProduct, &'a Node)> {
    m.take::<QuantizedProduct>(value).filter(|(op, node)| {
        (op.output, op.activation) == (DType::F32, Activation::Identity)
            && inputs.iter().all(|&index| node.input(index).is_none())
    })
}

fn extended(product: &Node, last: &Node, op: QuantizedProduct) -> Patch {
    epilogue::extended(product, last, Arc::new(op))
}

/// Whether `term` varies along the columns or channels of `sums` at most.
fn is_per_column(m: &Matcher, op: &QuantizedProduct, sums: ValueId, term: ValueId) -> bool {
    let output = m.fact(sums);
    let after = if matches!(op.form, ProductForm::Conv(_)) { output.rank() - 2 } else { 0 };
    m.fact(term).shape.iter().rev().enumerate().all(|(axis, size)| {
        let columns = output.shape.iter().nth_back(axis).filter(|_| axis == after);
        size.known().is_some_and(|known| known == 1 || columns == Some(size))
    })
}

pub(super) fn cast(m: &mut Matcher, last: &Node) -> Option<Patch> {
    last.op.downcast::<Cast>().filter(|_| m.fact(last.outputs[0]).dtype == DType::F32)?;
    let (op, node) = m.take::<QuantizedProduct>(last.input(0)?)?;
    let reals = QuantizedProduct { output: DType::F32, ..op.clone() };
    (op.output == DType::I32).then(|| extended(node, last, reals))
}

pub(super) fn scale(m: &mut Matcher, last: &Node) -> Option<Patch> {
    m.either(last.inputs_of(Binary::Mul)?, |m, sums, scale| {
        let (op, node) = product(m, sums, &[WEIGHT_GRID, BIAS, RESIDUAL])?;
        is_per_column(m, op, sums, scale)
            .then(|| extended(node, last, op.clone()).with_input(WEIGHT_GRID, scale))
    })
}

/// A bias or a residual.
pub(super) fn term(m: &mut Matcher, last: &Node) -> Option<Patch> {
    m.either(last.inputs_of(Binary::Add)?, |m, sums, term| {
        let (op, node) = product(m, sums, &[RESIDUAL]).filter(|_| m.is_used_once(sums))?;
        let place = match node.input(BIAS) {
            None if is_per_column(m, op, sums, term) => BIAS,
            _ => (m.fact(sums).shape == m.fact(term).shape).then_some(RESIDUAL)?,
        };
        Some(extended(node, last, op.clone()).with_input(place, term))
    })
}

pub(super) fn activation(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let &Unary(activation) = last.op.downcast()?;
    let (op, node) = product(m, last.input(0)?, &[])?;
    Some(extended(node, last, QuantizedProduct { activation, ..op.clone() }))
}

pub(super) fn quantization(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let Coded { bytes, grid: [scale, zero], .. } = Coded::result_of(m, last)?;
    let (op, node) = m.take::<QuantizedProduct>(last.input(0)?)?;
    let op = QuantizedProduct { output: m.fact(bytes).dtype, ..op.clone() };
    let patch = extended(node, last, op).with_input(OUTPUT_GRID, scale?);
    Some(zero.into_iter().fold(patch, |patch, zero| patch.with_input(OUTPUT_GRID + 1, zero)))
}
