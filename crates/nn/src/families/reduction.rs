//! Sums, extremes and norms over axes. An empty list of axes means all of them.

use despina_ops::{Attribute, Wire};
use despina_tensor::{DType, Result, ensure};

use crate::{Graph, Scalar, Term};

/// One of the engine's `Reduce` operators.
pub(crate) fn reduce(g: &Graph, operator: &str, x: Wire, dims: &[i64], keep: bool) -> Result<Wire> {
    let (axes, keep) = (g.axes(x, dims)?, keep && g.rank(x)? > 0);
    let inputs = [g.with_an_axis(x)?, g.sizes(&axes)?];
    g.op_with(operator, inputs, &[("keepdims", Attribute::Int(keep.into()))])
}

/// Rounds `x` to `dtype` first, as PyTorch does.
fn accumulate(
    g: &Graph,
    x: Wire,
    dtype: DType,
    body: impl FnOnce(Wire) -> Result<Wire>,
) -> Result<Wire> {
    let x = g.convert(x, dtype)?;
    // A count of booleans must not wrap round to zero.
    let x = if dtype == DType::Bool { g.convert(x, DType::I64)? } else { g.widen(x)? };
    g.convert(body(x)?, dtype)
}

pub fn sum(g: &Graph, x: Wire, dims: &[i64], keep: bool, dtype: DType) -> Result<Wire> {
    accumulate(g, x, dtype, |x| reduce(g, "ReduceSum", x, dims, keep))
}

pub fn product(g: &Graph, x: Wire, dims: &[i64], keep: bool, dtype: DType) -> Result<Wire> {
    accumulate(g, x, dtype, |x| reduce(g, "ReduceProd", x, dims, keep))
}

pub fn mean(g: &Graph, x: Wire, dims: &[i64], keep: bool, dtype: DType) -> Result<Wire> {
    ensure!(dtype.is_float(), InvalidInput, "dtype must be a float type, not {dtype}");
    accumulate(g, x, dtype, |x| reduce(g, "ReduceMean", x, dims, keep))
}

pub fn cumsum(g: &Graph, x: Wire, dim: i64, dtype: DType) -> Result<Wire> {
    let axis = g.sizes(&[g.axis(x, dim)?])?;
    let sums = accumulate(g, x, dtype, |x| {
        // A running sum in `float32` is 4% off after four million terms.
        let x = if dtype.is_float() { g.convert(x, DType::F64)? } else { x };
        g.op("CumSum", [g.with_an_axis(x)?, axis])
    })?;
    g.reshape(sums, &g.shape(x))
}

/// Adds tensors that broadcast to one another.
pub fn sum_of_list(g: &Graph, tensors: &[Wire]) -> Result<Wire> {
    ensure!(!tensors.is_empty(), InvalidInput, "the list of tensors is empty");
    let dtype = g.result_type(&Vec::from_iter(tensors.iter().map(|&x| Term::from(x))))?;
    accumulate(g, tensors[0], dtype, |first| {
        tensors[1..].iter().try_fold(first, |sum, &next| {
            g.op("Add", [sum, g.convert(g.convert(next, dtype)?, g.dtype(sum))?])
        })
    })
}

/// Nothing has no largest element.
pub(crate) fn expect_elements(g: &Graph, x: Wire, dims: &[i64]) -> Result<()> {
    let axes = g.axes(x, dims)?;
    let is_reduced = |axis: &usize| axes.is_empty() || axes.contains(axis);
    let shape = g.shape(x);
    let is_empty = (0..shape.len()).filter(is_reduced).any(|axis| shape[axis] == 0);
    ensure!(!is_empty, InvalidInput, "an axis of {} that is reduced is empty", g.name(x));
    Ok(())
}

pub fn extreme(g: &Graph, x: Wire, dims: &[i64], keep: bool, largest: bool) -> Result<Wire> {
    expect_elements(g, x, dims)?;
    reduce(g, if largest { "ReduceMax" } else { "ReduceMin" }, x, dims, keep)
}

/// The vector norm of order `p`.
pub fn norm(g: &Graph, x: Wire, p: Scalar, dims: &[i64], keep: bool) -> Result<Wire> {
    let p = p.real();
    if p < 0.0 || p.is_infinite() {
        expect_elements(g, x, dims)?;
    }
    g.compute(g.float_type(x)?, [x.into()], |[x]| {
        let number = |value: f64| g.convert(value, g.dtype(x));
        let over = |operator, x| reduce(g, operator, x, dims, keep);
        match p {
            0.0 => {
                let is_set = g.op("Not", [g.op("Equal", [x, number(0.0)?])?])?;
                over("ReduceSum", g.convert(is_set, g.dtype(x))?)
            }
            1.0 => over("ReduceL1", x),
            2.0 => over("ReduceL2", x),
            f64::INFINITY => over("ReduceMax", g.op("Abs", [x])?),
            f64::NEG_INFINITY => over("ReduceMin", g.op("Abs", [x])?),
            _ => {
                let powers = g.op("Pow", [g.op("Abs", [x])?, number(p)?])?;
                g.op("Pow", [over("ReduceSum", powers)?, number(p.recip())?])
            }
        }
    })
}
