//! Softmax, its logarithm, their gradients, and cross entropy.

use despina_ops::{Attribute, Wire};
use despina_tensor::{Result, ensure};

use super::reduction::reduce;
use crate::Graph;

fn along(g: &Graph, operator: &str, x: Wire, dim: i64) -> Result<Wire> {
    let axis = [("axis", Attribute::Int(g.axis(x, dim)? as i64))];
    g.compute(g.float_type(x)?, [x.into()], |[x]| {
        g.reshape(g.op_with(operator, [g.with_an_axis(x)?], &axis)?, &g.shape(x))
    })
}

pub fn softmax(g: &Graph, x: Wire, dim: i64) -> Result<Wire> {
    along(g, "Softmax", x, dim)
}

pub fn log_softmax(g: &Graph, x: Wire, dim: i64) -> Result<Wire> {
    along(g, "LogSoftmax", x, dim)
}

/// Builds `body` on the gradient of the forward operator's output, and on that output.
fn backward(
    g: &Graph,
    [gradient, y]: [Wire; 2],
    body: impl FnOnce([Wire; 2]) -> Result<Wire>,
) -> Result<Wire> {
    g.expect_shape(y, &g.shape(gradient))?;
    g.expect_type(y, &[g.float_type(gradient)?])?;
    g.compute(g.dtype(y), [gradient.into(), y.into()], body)
}

pub fn softmax_backward(g: &Graph, gradient: Wire, y: Wire, dim: i64) -> Result<Wire> {
    backward(g, [gradient, y], |[gradient, y]| {
        let expected = reduce(g, "ReduceSum", g.op("Mul", [gradient, y])?, &[dim], true)?;
        g.op("Mul", [y, g.op("Sub", [gradient, expected])?])
    })
}

pub fn log_softmax_backward(g: &Graph, gradient: Wire, y: Wire, dim: i64) -> Result<Wire> {
    backward(g, [gradient, y], |[gradient, y]| {
        let total = reduce(g, "ReduceSum", gradient, &[dim], true)?;
        g.op("Sub", [gradient, g.op("Mul", [g.op("Exp", [y])?, total])?])
    })
}

/// The loss of each row against its probabilities, and `softmax(logits) - labels`.
pub fn cross_entropy(g: &Graph, logits: Wire, labels: Wire) -> Result<[Wire; 2]> {
    let dtype = g.float_type(logits)?;
    ensure!(g.rank(logits)? == 2, InvalidInput, "{} must have two axes", g.name(logits));
    g.expect_type(labels, &[dtype])?;
    g.expect_broadcast(labels, &g.shape(logits))?;
    let (logs, labels) = (log_softmax(g, g.widen(logits)?, 1)?, g.widen(labels)?);
    let loss = g.op("Neg", [reduce(g, "ReduceSum", g.op("Mul", [labels, logs])?, &[1], false)?])?;
    let gradient = g.op("Sub", [g.op("Exp", [logs])?, labels])?;
    Ok([g.convert(loss, dtype)?, g.convert(gradient, dtype)?])
}
