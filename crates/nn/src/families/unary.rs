//! Functions of one element.

use despina_ops::Wire;
use despina_tensor::{DType, Result, ensure};

use crate::Graph;
use crate::promotion::real;

/// The engine's `operator`, such as `Sin`. Integers and booleans give `float32`.
pub fn function(g: &Graph, operator: &str, x: Wire) -> Result<Wire> {
    g.compute(real(g.dtype(x)), [x.into()], |x| g.op(operator, x))
}

/// The engine's `operator`, such as `Abs`, on numbers of any type, which it keeps.
pub fn numeric(g: &Graph, operator: &str, x: Wire) -> Result<Wire> {
    ensure!(g.dtype(x) != DType::Bool, InvalidInput, "{} must hold numbers, not bool", g.name(x));
    g.compute(g.dtype(x), [x.into()], |x| g.op(operator, x))
}

/// `Floor`, `Ceil` or `Round`, which leave integers as they are.
pub fn rounding(g: &Graph, operator: &str, x: Wire) -> Result<Wire> {
    if g.dtype(x).is_integer() { Ok(x) } else { numeric(g, operator, x) }
}

/// That of a NaN is zero.
pub fn sign(g: &Graph, x: Wire) -> Result<Wire> {
    g.compute(g.dtype(x), [x.into()], |[x]| match (g.op("Sign", [x])?, g.dtype(x)) {
        (sign, dtype) if dtype.is_integer() => Ok(sign),
        (sign, dtype) => g.op("Where", [g.op("IsNaN", [x])?, g.convert(0, dtype)?, sign]),
    })
}

pub fn rsqrt(g: &Graph, x: Wire) -> Result<Wire> {
    g.compute(real(g.dtype(x)), [x.into()], |x| g.op("Reciprocal", [g.op("Sqrt", x)?]))
}
