//! The operators that are one matrix product, with transposes and factors around it.

use despina_tensor::{DType, Result, bail, ensure};

use super::MatMul;
use super::plain::PlainMatMul;
use crate::builder::Builder;
use crate::fact::expect_broadcast_to;
use crate::registry::{Form, expanded};
use crate::{Attribute, Attributes, Wire};

/// Adds `op` on `a`, `b` and maybe a bias, for any type of element.
pub(crate) fn multiply(
    g: &Builder,
    label: &str,
    op: MatMul,
    inputs: &[Option<Wire>],
) -> Result<Wire> {
    let [a, b] = [0, 1].map(|index| inputs[index].expect("mandatory"));
    let dtype = g.dtype(a);
    if !PlainMatMul::TYPES.contains(&dtype) {
        let len = inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        return Ok(g.apply(label, op, &inputs[..len])?[0]);
    }
    let turned = |wire: Wire, transposed: bool| {
        if !transposed || g.rank(wire)? < 2 {
            return Ok(wire);
        }
        let mut order = Vec::from_iter(0..g.rank(wire)?);
        order.swap(g.rank(wire)? - 2, g.rank(wire)? - 1);
        g.transpose(wire, &order)
    };
    let operands = [Some(turned(a, op.transposed[0])?), Some(turned(b, op.transposed[1])?)];
    let product = g.apply(label, PlainMatMul, &operands)?[0];
    // Integers take fractional factors too.
    let wide = if op.alpha.fract() == 0.0 && op.beta.fract() == 0.0 { dtype } else { DType::F64 };
    let scaled = |wire: Wire, factor: f32| match g.cast(wire, wide)? {
        wire if factor == 1.0 => Ok(wire),
        wire => g.op("Mul", [wire, g.scalar(factor.into(), wide)?]),
    };
    let mut sum = scaled(product, op.alpha)?;
    if let Some(&Some(bias)) = inputs.get(2).filter(|_| op.beta != 0.0) {
        g.fact(a).expect_same_type(&g.fact(bias))?;
        if g.fact(product).ranked {
            expect_broadcast_to(&g.fact(bias), &g.fact(product).shape)?;
        }
        sum = g.op("Add", [sum, scaled(bias, op.beta)?])?;
    }
    g.cast(sum, dtype)
}

pub(super) fn matmul(_: &mut Attributes) -> Result<Form> {
    expanded(|g, inputs| Ok(vec![multiply(g, "MatMul", MatMul::PLAIN, inputs)?]))
}

fn scaled_and_transposed(attributes: &mut Attributes) -> Result<MatMul> {
    Ok(MatMul {
        transposed: [attributes.flag("transA", false)?, attributes.flag("transB", false)?],
        alpha: attributes.float("alpha")?.unwrap_or(1.0),
        ..MatMul::PLAIN
    })
}

fn read_gemm(attributes: &mut Attributes) -> Result<MatMul> {
    let beta = attributes.float("beta")?.unwrap_or(1.0);
    Ok(MatMul { beta, ..scaled_and_transposed(attributes)? })
}

fn add_gemm(g: &Builder, op: MatMul, inputs: &[Option<Wire>]) -> Result<Wire> {
    let right = g.fact(inputs[1].expect("mandatory"));
    ensure!(!right.ranked || right.rank() == 2, InvalidModel, "B must be a matrix, not {right}");
    multiply(g, "Gemm", op, inputs)
}

pub(super) fn gemm(attributes: &mut Attributes) -> Result<Form> {
    let op = read_gemm(attributes)?;
    expanded(|g, inputs| Ok(vec![add_gemm(g, op, inputs)?]))
}

pub(super) fn fused_gemm(attributes: &mut Attributes) -> Result<Form> {
    const ACTIVATIONS: &[&str] = &[
        "Elu",
        "HardSigmoid",
        "LeakyRelu",
        "Relu",
        "Selu",
        "Sigmoid",
        "Softplus",
        "Softsign",
        "Tanh",
        "ThresholdedRelu",
    ];
    let (op, activation) = (read_gemm(attributes)?, attributes.text("activation")?);
    if let Some(name) = activation.as_deref().filter(|name| !ACTIVATIONS.contains(name)) {
        bail!(Unsupported, "the activation {name:?} is not supported");
    }
    let mut parameters = Vec::new();
    for name in ["alpha", "beta", "gamma"] {
        let value = attributes.float(&format!("activation_{name}"))?;
        parameters.extend(value.map(|value| (name, Attribute::Float(value))));
    }
    expanded(move |g, inputs| {
        let product = add_gemm(g, op, inputs)?;
        match activation {
            Some(name) => g.node(&name, &[Some(product)], &parameters, 1),
            None => Ok(vec![product]),
        }
    })
}

pub(super) fn fused_matmul(attributes: &mut Attributes) -> Result<Form> {
    let op = scaled_and_transposed(attributes)?;
    let batch_later =
        [attributes.flag("transBatchA", false)?, attributes.flag("transBatchB", false)?];
    expanded(move |g, inputs| {
        let operand = |index: usize| {
            let wire = inputs[index].expect("mandatory");
            if !batch_later[index] {
                return Ok(Some(wire));
            }
            let mut order = Vec::from_iter(0..g.rank(wire)?);
            ensure!(order.len() >= 3, InvalidModel, "{} has no batch to move", g.fact(wire));
            order[..g.rank(wire)? - 1].rotate_left(1);
            g.transpose(wire, &order).map(Some)
        };
        Ok(vec![multiply(g, "MatMul", op, &[operand(0)?, operand(1)?])?])
    })
}
