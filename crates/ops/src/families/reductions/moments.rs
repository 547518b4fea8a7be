//! Means and variances in terms of other operators, for the forms that have no kernel.

use despina_tensor::Result;

use super::reduced;
use crate::builder::{Builder, Wire};

/// Its statistics keep their axes.
pub(super) struct Moments {
    /// Absent when the moment is taken about zero.
    pub mean: Option<Wire>,
    pub centred: Wire,
    pub variance: Wire,
}

impl Moments {
    pub fn of(g: &Builder, x: Wire, axes: &[i64], centre: bool) -> Result<Self> {
        let mean = centre.then(|| reduced(g, "ReduceMean", x, axes)).transpose()?;
        let centred = mean.map_or(Ok(x), |mean| g.op("Sub", [x, mean]))?;
        let variance = reduced(g, "ReduceMean", g.op("Mul", [centred, centred])?, axes)?;
        Ok(Self { mean, centred, variance })
    }

    pub fn normalized(&self, g: &Builder, epsilon: f32) -> Result<Wire> {
        g.op("Div", [self.centred, deviation(g, self.variance, epsilon)?])
    }
}

/// `sqrt(variance + epsilon)`.
pub(super) fn deviation(g: &Builder, variance: Wire, epsilon: f32) -> Result<Wire> {
    g.op("Sqrt", [g.op("Add", [variance, g.scalar(epsilon.into(), g.dtype(variance))?])?])
}

/// Makes a list with a value for each channel broadcast along axis 1 of `x`.
pub(super) fn per_channel(g: &Builder, values: Wire, x: Wire) -> Result<Wire> {
    let mut shape = vec![1; g.rank(x)?.max(2) - 1];
    shape[0] = -1;
    g.op("Reshape", [values, g.ints(&shape)?])
}
