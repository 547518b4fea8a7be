//! Images brought to another size, one axis after the other.
//!
//! The engine's `Resize` rounds coordinates as ONNX does, so these tabulate PyTorch's own.

use despina_ops::{Attribute, Wire};
use despina_tensor::{Result, bail, ensure};

use super::movement::constant_pad;
use super::reduction::reduce;
use crate::Graph;

/// Builds `body` on a batch of images. One image may come, and go, without that axis.
pub(crate) fn on_images(
    g: &Graph,
    x: Wire,
    body: impl FnOnce(Wire) -> Result<Wire>,
) -> Result<Wire> {
    let shape = g.shape(x);
    ensure!(
        matches!(shape[..], [_, (1..), (1..)] | [_, _, (1..), (1..)]),
        InvalidInput,
        "{} must have 3 or 4 axes, of which the last two are not empty",
        g.name(x)
    );
    if shape.len() == 4 {
        return body(x);
    }
    let result = body(g.reshape(x, &[&[1], &shape[..]].concat())?)?;
    g.reshape(result, &g.shape(result)[1..])
}

/// Replaces an axis by axes of `shape`, whose every position has a `source` on it.
pub(crate) fn pick(
    g: &Graph,
    x: Wire,
    axis: usize,
    shape: &[usize],
    source: impl Fn(usize) -> usize,
) -> Result<Wire> {
    let count = shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size));
    let sources = g.reshape(g.table(count, |at| source(at) as i64)?, shape)?;
    g.op_with("Gather", [x, sources], &[("axis", Attribute::Int(axis as i64))])
}

/// One number for each position of an axis of the images `x`, in their type.
fn along(g: &Graph, x: Wire, axis: usize, number: impl Fn(usize) -> f64) -> Result<Wire> {
    let size = g.shape(x)[axis];
    g.reshape(g.convert(g.table(size, number)?, g.dtype(x))?, &[size, 1][..4 - axis])
}

/// Calls `resize` with the images, an axis whose size is to change, and its old and new sizes.
fn each_axis(
    g: &Graph,
    x: Wire,
    sizes: &[i64],
    resize: impl Fn(Wire, usize, usize, usize) -> Result<Wire>,
) -> Result<Wire> {
    let [height @ (1..), width @ (1..)] = *sizes else {
        bail!(InvalidInput, "outputSize {sizes:?} must be two positive numbers")
    };
    on_images(g, x, |x| {
        [(3, width as usize), (2, height as usize)].into_iter().try_fold(x, |x, (axis, to)| {
            let from = g.shape(x)[axis];
            if from == to { Ok(x) } else { resize(x, axis, from, to) }
        })
    })
}

/// As [`each_axis`], in the type that floats are computed in.
fn blend_each_axis(
    g: &Graph,
    x: Wire,
    sizes: &[i64],
    resize: impl Fn(Wire, usize, usize, usize) -> Result<Wire>,
) -> Result<Wire> {
    let dtype = g.float_type(x)?;
    g.convert(
        each_axis(g, x, sizes, |x, axis, from, to| resize(g.widen(x)?, axis, from, to))?,
        dtype,
    )
}

pub fn nearest(g: &Graph, x: Wire, sizes: &[i64]) -> Result<Wire> {
    each_axis(g, x, sizes, |x, axis, from, to| {
        let step = from as f32 / to as f32;
        pick(g, x, axis, &[to], |at| ((at as f32 * step) as usize).min(from - 1))
    })
}

/// A scale that is positive takes the place of the ratio of the sizes.
pub fn bilinear(
    g: &Graph,
    x: Wire,
    sizes: &[i64],
    align_corners: bool,
    scales: [f64; 2],
) -> Result<Wire> {
    blend_each_axis(g, x, sizes, |x, axis, from, to| {
        let (scale, last) = (scales[axis - 2], (from - 1) as f64);
        let step = if scale > 0.0 { scale.recip() } else { from as f64 / to as f64 };
        let place = |at: usize| match align_corners {
            true => at as f64 * last / (to - 1).max(1) as f64,
            false => ((at as f64 + 0.5) * step - 0.5).clamp(0.0, last),
        };
        let side = |offset: usize, weight: fn(f64) -> f64| {
            let picked = pick(g, x, axis, &[to], |at| (place(at) as usize + offset).min(from - 1))?;
            g.op("Mul", [picked, along(g, picked, axis, |at| weight(place(at).fract()))?])
        };
        g.op("Add", [side(0, |part| 1.0 - part)?, side(1, |part| part)?])
    })
}

pub fn adaptive_avg_pool(g: &Graph, x: Wire, sizes: &[i64]) -> Result<Wire> {
    blend_each_axis(g, x, sizes, |x, axis, from, to| {
        let dims = [axis as i64 + 1];
        if from % to == 0 {
            let mut shape = g.shape(x);
            shape.splice(axis..=axis, [to, from / to]);
            return reduce(g, "ReduceMean", g.reshape(x, &shape)?, &dims, false);
        }
        // A window that is shorter than the longest is filled up from an added zero.
        let window = |at: usize| at * from / to..((at + 1) * from).div_ceil(to);
        let (taps, pads) = (from / to + 2, &[0, 0, 0, 1][2 * (axis - 2)..]);
        let source = |at: usize| window(at / taps).nth(at % taps).unwrap_or(from);
        let windows = pick(g, constant_pad(g, x, pads, 0.into())?, axis, &[to, taps], source)?;
        let sums = reduce(g, "ReduceSum", windows, &dims, false)?;
        g.op("Div", [sums, along(g, sums, axis, |at| window(at).len() as f64)?])
    })
}
