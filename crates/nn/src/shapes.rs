//! Shapes and axes as PyTorch treats them. In a single operator they are all concrete.

use std::ops::Range;

use despina_ops::{View, Wire};
use despina_tensor::{Element, Result, Tensor, ensure};

use crate::Graph;

impl Graph<'_> {
    pub fn shape(&self, wire: Wire) -> Vec<usize> {
        self.fact(wire).sizes()
    }

    /// The axis that `dim` names. A tensor with no axes counts as having one.
    pub fn axis(&self, wire: Wire, dim: i64) -> Result<usize> {
        axis_among(dim, self.rank(wire)?.max(1))
    }

    /// The axes that `dims` name, in that order. None may come twice.
    pub fn axes(&self, wire: Wire, dims: &[i64]) -> Result<Vec<usize>> {
        let mut axes = Vec::new();
        for &dim in dims {
            let axis = self.axis(wire, dim)?;
            ensure!(!axes.contains(&axis), InvalidInput, "dims {dims:?} name axis {axis} twice");
            axes.push(axis);
        }
        Ok(axes)
    }

    /// Gives a tensor of no axes the shape `[1]`.
    pub fn with_an_axis(&self, wire: Wire) -> Result<Wire> {
        if self.rank(wire)? == 0 { self.reshape(wire, &[1]) } else { Ok(wire) }
    }

    /// Adds nothing if the tensor has that shape.
    pub fn reshape(&self, wire: Wire, shape: &[usize]) -> Result<Wire> {
        if self.shape(wire) == shape {
            return Ok(wire);
        }
        let inputs = [Some(wire), Some(self.sizes(shape)?)];
        Ok(self.apply("Reshape", View::Reshape { allow_zero: true }, &inputs)?[0])
    }

    /// Broadcasts a tensor to exactly `shape`.
    pub fn expand(&self, wire: Wire, shape: &[usize]) -> Result<Wire> {
        if self.expect_broadcast(wire, shape)? == shape {
            return Ok(wire);
        }
        self.op("Expand", [wire, self.sizes(shape)?])
    }

    /// Checks that a tensor broadcasts to `shape` without enlarging it, and gives its own.
    pub fn expect_broadcast(&self, wire: Wire, shape: &[usize]) -> Result<Vec<usize>> {
        let own = self.shape(wire);
        let mut pairs = own.iter().rev().zip(shape.iter().rev());
        ensure!(
            own.len() <= shape.len() && pairs.all(|(own, to)| own == to || *own == 1),
            InvalidInput,
            "{} has the shape {own:?}, which does not broadcast to {shape:?}",
            self.name(wire)
        );
        Ok(own)
    }

    pub fn expect_shape(&self, wire: Wire, shape: &[usize]) -> Result<()> {
        let own = self.shape(wire);
        ensure!(
            own == shape,
            InvalidInput,
            "{} must have the shape {shape:?}, not {own:?}",
            self.name(wire)
        );
        Ok(())
    }

    pub fn expect_rank(&self, wire: Wire, rank: usize) -> Result<()> {
        let own = self.rank(wire)?;
        ensure!(
            own == rank,
            InvalidInput,
            "{} must have the rank {rank}, not {own}",
            self.name(wire)
        );
        Ok(())
    }

    /// A list of constants that follow from the shapes.
    pub(crate) fn table<T: Element>(&self, len: usize, entry: impl Fn(usize) -> T) -> Result<Wire> {
        const LIMIT: usize = 1 << 24;
        ensure!(len <= LIMIT, InvalidInput, "{len} places along an axis are more than {LIMIT}");
        self.constant(Tensor::from_slice(&[len], &Vec::from_iter((0..len).map(entry)))?)
    }

    /// A stretch of one axis.
    pub fn narrow(&self, wire: Wire, axis: usize, range: Range<usize>) -> Result<Wire> {
        if range == (0..self.shape(wire)[axis]) {
            return Ok(wire);
        }
        let [start, end] = [self.sizes(&[range.start])?, self.sizes(&[range.end])?];
        self.op("Slice", [wire, start, end, self.sizes(&[axis])?])
    }

    /// An `int64` list.
    pub fn sizes(&self, sizes: &[usize]) -> Result<Wire> {
        self.ints(&Vec::from_iter(sizes.iter().map(|&size| size as i64)))
    }
}

/// A negative `dim` counts from the end.
pub(crate) fn axis_among(dim: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!(
        (-rank..rank).contains(&dim),
        InvalidInput,
        "dim {dim} is not among {} to {}",
        -rank,
        rank - 1
    );
    Ok(dim.rem_euclid(rank) as usize)
}
