//! Comparisons, booleans, and choices by them.

use despina_ops::Wire;
use despina_tensor::{DType, Result};

use crate::{Graph, Scalar, Term};

/// The engine's `operator`, such as `Less`, once both sides are rounded to the promoted type.
pub fn compare(g: &Graph, operator: &str, x: Wire, other: impl Into<Term>) -> Result<Wire> {
    let other = other.into();
    let dtype = g.result_type(&[x.into(), other])?;
    g.op(operator, [g.widen(g.convert(x, dtype)?)?, g.widen(g.convert(other, dtype)?)?])
}

pub fn not_equal(g: &Graph, x: Wire, other: impl Into<Term>) -> Result<Wire> {
    g.op("Not", [compare(g, "Equal", x, other)?])
}

/// `Not`, `And`, `Or` or `Xor`, where all but zero is true.
pub fn logical<const N: usize>(g: &Graph, operator: &str, mut inputs: [Wire; N]) -> Result<Wire> {
    for input in &mut inputs {
        *input = g.convert(*input, DType::Bool)?;
    }
    g.op(operator, inputs)
}

fn condition(g: &Graph, mask: Wire) -> Result<Wire> {
    g.expect_type(mask, &[DType::Bool, DType::U8])?;
    g.convert(mask, DType::Bool)
}

/// `x` where the mask is true, and `other` elsewhere.
pub fn select(g: &Graph, mask: Wire, x: Wire, other: Wire) -> Result<Wire> {
    let dtype = g.result_type(&[x.into(), other.into()])?;
    g.op("Where", [condition(g, mask)?, g.convert(x, dtype)?, g.convert(other, dtype)?])
}

pub fn masked_fill(g: &Graph, x: Wire, mask: Wire, value: Scalar) -> Result<Wire> {
    g.expect_broadcast(mask, &g.shape(x))?;
    g.op("Where", [condition(g, mask)?, g.element(value, g.dtype(x))?, x])
}
