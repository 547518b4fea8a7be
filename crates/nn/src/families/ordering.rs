//! Operators that pick elements by their order. NaN is the largest, and of equals the first wins.

use despina_ops::{Attribute, Wire};
use despina_tensor::{Result, ensure};

use super::reduction::expect_elements;
use crate::Graph;

/// Where the largest or the smallest element lies. Here a NaN counts as either.
pub fn arg_extreme(g: &Graph, x: Wire, dim: i64, keep: bool, largest: bool) -> Result<Wire> {
    expect_elements(g, x, &[dim])?;
    let (axis, keep) = (g.axis(x, dim)? as i64, keep && g.rank(x)? > 0);
    let attributes = [("axis", Attribute::Int(axis)), ("keepdims", Attribute::Int(keep.into()))];
    g.op_with(if largest { "ArgMax" } else { "ArgMin" }, [g.with_an_axis(x)?], &attributes)
}

/// The first `k` elements in order, and their places.
pub fn top(g: &Graph, x: Wire, k: i64, dim: i64, largest: bool) -> Result<[Wire; 2]> {
    let (axis, listed) = (g.axis(x, dim)?, g.with_an_axis(x)?);
    let size = g.shape(listed)[axis] as i64;
    ensure!((0..=size).contains(&k), InvalidInput, "k is {k}, and dim {dim} has {size} elements");
    let attributes =
        [("axis", Attribute::Int(axis as i64)), ("largest", Attribute::Int(largest.into()))];
    let found = g.node("TopK", &[Some(listed), Some(g.ints(&[k])?)], &attributes, 2)?;
    match g.rank(x)? {
        0 => Ok([g.reshape(found[0], &[])?, g.reshape(found[1], &[])?]),
        _ => Ok([found[0], found[1]]),
    }
}

/// The elements in order, and their places. It is stable.
pub fn sort(g: &Graph, x: Wire, dim: i64, descending: bool) -> Result<[Wire; 2]> {
    let size = g.shape(x).get(g.axis(x, dim)?).copied().unwrap_or(1);
    top(g, x, size as i64, dim, descending)
}
