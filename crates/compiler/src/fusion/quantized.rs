//! Operators between DequantizeLinear and QuantizeLinear, moved onto the integers.
//!
//! A DequantizeLinear often has several readers, so no pattern takes it. It goes once it has none.

use std::sync::Arc;

use despina_kernels::{Activation, Combination};
use despina_ops::{
    BIAS, Binary, Concat, Conv, Dequantize, Fact, Gather, LEFT_GRID, MatMul, MaxPool, ProductForm,
    Quantize, QuantizedElementwise, QuantizedProduct, RESIDUAL, Slice, Transpose, Unary, View,
    WEIGHT_GRID, WEIGHTS,
};
use despina_tensor::DType;

use super::{Matcher, Patch};
use crate::graph::{Node, ValueId};

/// Bytes, with their `float32` scales and their zero points.
#[derive(Clone, Copy)]
pub(super) struct Coded {
    pub bytes: ValueId,
    pub grid: [Option<ValueId>; 2],
    /// With several scales, the axis that they run along.
    axis: Option<usize>,
}

impl Coded {
    fn new(
        m: &Matcher,
        node: &Node,
        [bytes, reals]: [ValueId; 2],
        axis: Option<i64>,
    ) -> Option<Self> {
        let (fact, scale) = (m.fact(bytes), m.fact(node.input(1)?));
        let types = (fact.dtype, m.fact(reals).dtype, scale.dtype);
        let axis = if scale.count()? == 1 { None } else { Some(fact.axis(axis?).ok()?) };
        matches!(types, (DType::U8 | DType::I8, DType::F32, DType::F32)).then(|| Self {
            bytes,
            grid: [node.input(1), node.input(2)],
            axis,
        })
    }

    /// What `value` is dequantised from.
    fn behind(m: &Matcher, value: ValueId) -> Option<Self> {
        let node = m.producer(value)?;
        let sharing = node.op.downcast::<Dequantize>()?.sharing;
        let axis = sharing.block.is_none().then_some(sharing.axis);
        Self::new(m, node, [node.input(0)?, value], axis)
    }

    fn uniform_behind(m: &Matcher, value: ValueId) -> Option<Self> {
        Self::behind(m, value).filter(|coded| coded.axis.is_none())
    }

    /// What `node` gives, if it quantises with one scale.
    pub fn result_of(m: &Matcher, node: &Node) -> Option<Self> {
        node.op.downcast::<Quantize>().filter(|op| op.precision(DType::F32) == DType::F32)?;
        Self::new(m, node, [node.outputs[0], node.input(0)?], None)
    }

    /// The type, scale and zero point, if they are constant, and keep the bytes apart and in order.
    fn known_grid(&self, m: &Matcher) -> Option<(DType, f32, u8)> {
        let scale = m.fact(self.grid[0]?).number().filter(|scale| (1e-30..1e30).contains(scale))?;
        let zero =
            self.grid[1].map_or(Some(0), |zero| m.fact(zero).tensor()?.bytes().first().copied());
        Some((m.fact(self.bytes).dtype, scale, zero?))
    }
}

/// A matrix product or a convolution of two dequantised operands. Its output stays a float.
pub(super) fn product(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let (form, activation) = match last.op.downcast::<MatMul>() {
        Some(&MatMul { transposed: [false, turned], alpha: 1.0, beta: 1.0, activation }) => {
            let flat =
                |bias: &Fact| bias.shape.iter().rev().skip(1).all(|size| size.known() == Some(1));
            last.input(BIAS).is_none_or(|bias| flat(m.fact(bias))).then_some(())?;
            (ProductForm::MatMul(turned), activation)
        }
        _ => last
            .op
            .downcast::<Conv>()
            .map(|conv| (ProductForm::Conv(conv.clone()), conv.activation))?,
    };
    let op = QuantizedProduct { form, activation, output: DType::F32 };
    let left = Coded::uniform_behind(m, last.input(0)?)?;
    let weights = Coded::behind(m, last.input(WEIGHTS)?)?;
    if weights.axis.is_some() && weights.axis != op.column_axis(m.fact(weights.bytes)) {
        return None;
    }
    let mut inputs = [None; WEIGHT_GRID + 2];
    inputs[..LEFT_GRID].copy_from_slice(&[
        Some(left.bytes),
        Some(weights.bytes),
        last.input(BIAS),
        last.input(RESIDUAL),
    ]);
    inputs[LEFT_GRID..].copy_from_slice([left.grid, weights.grid].as_flattened());
    Some(Patch::new(format!("{}Integer", last.label), Arc::new(op), &inputs))
}

/// An operator that only selects elements, between two grids that are the same.
pub(super) fn moved(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let (grid, reals) = (Coded::result_of(m, last)?.known_grid(m)?, last.input(0)?);
    let bytes = |m: &Matcher, value| {
        Coded::uniform_behind(m, value)
            .filter(|coded| coded.known_grid(m) == Some(grid))
            .map(|coded| coded.bytes)
    };
    if let Some(bytes) = bytes(m, reals) {
        return Some(Patch::new("Identity", Arc::new(View::Identity), &[Some(bytes)]));
    }
    let node = m.producer(reals)?;
    let selects = m.take::<View>(reals).is_some()
        || m.take::<MaxPool>(reals).is_some_and(|(pool, _)| !pool.indices)
        || m.take::<Transpose>(reals).is_some()
        || m.take::<Concat>(reals).is_some()
        || m.take::<Gather>(reals).is_some()
        || m.take::<Slice>(reals).is_some();
    let input = |input: &Option<ValueId>| match *input {
        Some(value) if m.fact(value).dtype == DType::F32 => bytes(m, value).map(Some),
        other => Some(other),
    };
    let inputs = node.inputs.iter().map(input).collect::<Option<Vec<_>>>()?;
    selects.then(|| Patch::new(&node.label, node.op.clone(), &inputs))
}

/// A sum or a product, an activation, both or neither.
pub(super) fn elementwise(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let (result, mut value) = (Coded::result_of(m, last)?, last.input(0)?);
    let (mut activation, mut labels) = (Activation::Identity, Vec::new());
    if let Some((&Unary(function), node)) = m.take(value) {
        (activation, value) = (function, node.input(0)?);
        labels.push(&*node.label);
    }
    let (mut combination, mut operands) = (None, vec![value]);
    let functions =
        [(Binary::Add, Combination::Add, "Add"), (Binary::Mul, Combination::Mul, "Mul")];
    for (op, function, label) in functions {
        if let Some(pair) = m.inputs::<_, 2>(op, value) {
            (combination, operands) = (Some(function), pair.into());
            labels.insert(0, label);
        }
    }
    let mut inputs = result.grid.to_vec();
    for operand in operands {
        let Coded { bytes, grid: [scale, zero], .. } = Coded::uniform_behind(m, operand)?;
        inputs.extend([Some(bytes), scale, zero]);
    }
    labels.push(&last.label);
    let op = QuantizedElementwise { combination, activation, output: m.fact(result.bytes).dtype };
    Some(Patch::new(labels.join("+"), Arc::new(op), &inputs))
}
