//! The operators that are one [`QuantizedProduct`], with their inputs in other places.

use despina_tensor::{DType, Result, ensure};

use super::BYTES;
use super::composed::{Coded, in_plain_layout};
use super::linear::DynamicQuantize;
use super::product::{ProductForm, QuantizedProduct};
use crate::builder::Builder;
use crate::registry::{Form, expanded};
use crate::{Attributes, Conv, Wire};

pub(super) const MATMUL: ProductForm = ProductForm::MatMul(false);

/// A product with a `float32` result, or with `output`, one on that scale and zero point.
pub(super) fn multiply(
    g: &Builder,
    (label, form): (&str, ProductForm),
    [left, right]: [Coded; 2],
    bias: Option<Wire>,
    output: Option<(Wire, Wire)>,
) -> Result<Wire> {
    let widened = |wire: Option<Wire>| match wire {
        Some(wire) if g.dtype(wire).is_float() => g.cast(wire, DType::F32).map(Some),
        other => Ok(other),
    };
    let (scale, zero) = output.unzip();
    let inputs = [
        [left.values, right.values],
        [widened(bias)?, None],
        [widened(left.scale)?, left.zero],
        [widened(right.scale)?, right.zero],
        [widened(scale)?, zero],
    ];
    let op = QuantizedProduct::new(form, zero.map_or(DType::F32, |zero| g.dtype(zero)));
    Ok(g.apply(label, op, inputs.as_flattened())?[0])
}

fn sums(label: &'static str, form: ProductForm) -> Result<Form> {
    expanded(move |g, inputs| {
        let inputs = [inputs[0], inputs[1], None, None, None, inputs[2], None, inputs[3]];
        g.apply(label, QuantizedProduct::new(form, DType::I32), &inputs)
    })
}

pub(super) fn matmul_integer(_: &mut Attributes) -> Result<Form> {
    sums("MatMulInteger", MATMUL)
}

pub(super) fn conv_integer(attributes: &mut Attributes) -> Result<Form> {
    sums("ConvInteger", ProductForm::Conv(Conv::read(attributes)?))
}

pub(super) fn linear_matmul(_: &mut Attributes) -> Result<Form> {
    expanded(|g, inputs| {
        let operands = [Coded::at(inputs, 0), Coded::at(inputs, 3)];
        if [0, 3, 7].iter().flat_map(|&at| inputs[at]).all(|wire| BYTES.contains(&g.dtype(wire))) {
            let output = inputs[6].zip(inputs[7]);
            return Ok(vec![multiply(g, ("QLinearMatMul", MATMUL), operands, None, output)?]);
        }
        let reals = [operands[0].dequantize(g, -2)?, operands[1].dequantize(g, -1)?];
        Ok(vec![
            g.node(
                "QuantizeLinear",
                &[Some(g.op("MatMul", reals)?), inputs[6], inputs[7]],
                &[],
                1,
            )?[0],
        ])
    })
}

pub(super) fn linear_conv(attributes: &mut Attributes, channels_last: bool) -> Result<Form> {
    let form = ("QLinearConv", ProductForm::Conv(Conv::read(attributes)?));
    expanded(move |g, inputs| {
        let output = in_plain_layout(g, channels_last, inputs[0].expect("mandatory"), |x| {
            let operands =
                [Coded { values: Some(x), ..Coded::at(inputs, 0) }, Coded::at(inputs, 3)];
            multiply(g, form, operands, inputs[8], inputs[6].zip(inputs[7]))
        });
        Ok(vec![output?])
    })
}

pub(super) fn gemm(attributes: &mut Attributes) -> Result<Form> {
    let turned = [attributes.flag("transA", false)?, attributes.flag("transB", false)?];
    let alpha = attributes.float("alpha")?.unwrap_or(1.0);
    expanded(move |g, inputs| {
        let (mut left, right) = (Coded::at(inputs, 0), Coded::at(inputs, 3));
        if turned[0] {
            left.values = left.values.map(|a| g.op("Transpose", [a])).transpose()?;
        }
        if alpha != 1.0 {
            let alpha = g.scalar(alpha.into(), DType::F32)?;
            left.scale = left.scale.map(|scale| g.op("Mul", [scale, alpha])).transpose()?;
        }
        if let Some(bias) = inputs[6].map(|bias| g.fact(bias)) {
            let flat = bias.shape.iter().rev().skip(1).all(|size| size.known() == Some(1));
            ensure!(flat, Unsupported, "C must be the same for each row, and is {bias}");
        }
        let paired = inputs[7].is_some() == inputs[8].is_some();
        ensure!(paired, InvalidModel, "y_scale and y_zero_point must be given together");
        let (form, output) = (("QGemm", ProductForm::MatMul(turned[1])), inputs[7].zip(inputs[8]));
        Ok(vec![multiply(g, form, [left, right], inputs[6], output)?])
    })
}

pub(super) fn dynamic_matmul(_: &mut Attributes) -> Result<Form> {
    expanded(|g, inputs| {
        let left = g.apply("DynamicQuantizeLinear", DynamicQuantize, &inputs[..1])?;
        let operands = [Coded::at(&[0, 1, 2].map(|at| Some(left[at])), 0), Coded::at(inputs, 1)];
        Ok(vec![multiply(g, ("MatMulInteger", MATMUL), operands, inputs[4], None)?])
    })
}

pub(super) fn matmul_to_float(_: &mut Attributes) -> Result<Form> {
    expanded(|g, inputs| {
        let operands = [0, 1].map(|at| Coded::at(&[inputs[at], inputs[at + 2], inputs[at + 4]], 0));
        let product = multiply(g, ("MatMulIntegerToFloat", MATMUL), operands, inputs[6], None)?;
        Ok(vec![g.cast(product, g.dtype(inputs[2].expect("mandatory")))?])
    })
}
