//! Operators that move elements in a pattern that follows from the shapes.

use despina_ops::{Attribute, Wire};
use despina_tensor::{DType, Result, bail, ensure, error};

use crate::shapes::axis_among;
use crate::{Graph, Scalar, Term};

/// A tensor of the shape `[0]` is left out, whatever the rank of the others.
pub fn cat(g: &Graph, tensors: &[Wire], dim: i64) -> Result<Wire> {
    ensure!(!tensors.is_empty(), InvalidInput, "the list of tensors is empty");
    let dtype = g.result_type(&Vec::from_iter(tensors.iter().map(|&x| Term::from(x))))?;
    let mut parts = tensors.iter().copied().filter(|&x| g.shape(x) != [0]).peekable();
    let Some(&first) = parts.peek() else { return g.convert(tensors[0], dtype) };
    let mut shape = g.shape(first);
    ensure!(!shape.is_empty(), InvalidInput, "{} has no axis to be joined on", g.name(first));
    let axis = g.axis(first, dim)?;
    let parts = parts.map(|part| {
        shape[axis] = g.shape(part).get(axis).copied().unwrap_or(1);
        g.expect_shape(part, &shape)?;
        g.convert(part, dtype).map(Some)
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    Ok(g.node("Concat", &parts, &[("axis", Attribute::Int(axis as i64))], 1)?[0])
}

pub fn stack(g: &Graph, tensors: &[Wire], dim: i64) -> Result<Wire> {
    ensure!(!tensors.is_empty(), InvalidInput, "the list of tensors is empty");
    let shape = g.shape(tensors[0]);
    let (before, after) = shape.split_at(axis_among(dim, shape.len() + 1)?);
    let parts = tensors.iter().map(|&part| {
        g.expect_shape(part, &shape)?;
        g.reshape(part, &[before, &[1], after].concat())
    });
    cat(g, &parts.collect::<Result<Vec<_>>>()?, dim)
}

pub fn permute(g: &Graph, x: Wire, dims: &[i64]) -> Result<Wire> {
    let order = g.axes(x, dims)?;
    let rank = g.rank(x)?;
    ensure!(order.len() == rank, InvalidInput, "dims {dims:?} must list all {rank} axes");
    g.transpose(x, &order)
}

pub fn flip(g: &Graph, x: Wire, dims: &[i64]) -> Result<Wire> {
    let axes = g.axes(x, dims)?;
    if axes.is_empty() || g.rank(x)? == 0 {
        return Ok(x);
    }
    let all = |value| g.ints(&vec![value; axes.len()]);
    g.op("Slice", [x, all(-1)?, all(i64::MIN)?, g.sizes(&axes)?, all(-1)?])
}

/// More counts than axes add axes in front.
pub fn repeat(g: &Graph, x: Wire, counts: &[i64]) -> Result<Wire> {
    let shape = g.shape(x);
    let Some(added) = counts.len().checked_sub(shape.len()) else {
        bail!(InvalidInput, "the repeats {counts:?} are fewer than the {} axes", shape.len())
    };
    g.op("Tile", [g.reshape(x, &[vec![1; added], shape].concat())?, g.ints(counts)?])
}

/// Each slice along `dim` comes `repeats` times in a row, which must make `size` of them.
pub fn repeat_interleave(g: &Graph, x: Wire, repeats: i64, dim: i64, size: i64) -> Result<Wire> {
    let x = g.with_an_axis(x)?;
    let (axis, mut shape) = (g.axis(x, dim)?, g.shape(x));
    ensure!(repeats >= 0, InvalidInput, "repeats is {repeats}, and must not be negative");
    ensure!(
        repeats.checked_mul(shape[axis] as i64) == Some(size),
        InvalidInput,
        "the output size {size} is not {repeats} times {}",
        shape[axis]
    );
    let [outer, inner] = [&shape[..=axis], &shape[axis + 1..]].map(|axes| axes.iter().product());
    let repeated =
        g.expand(g.reshape(x, &[outer, 1, inner])?, &[outer, repeats as usize, inner])?;
    shape[axis] = size as usize;
    g.reshape(repeated, &shape)
}

/// The bounds count from the end if they are negative, and are clamped.
pub fn slice(g: &Graph, x: Wire, dim: i64, [start, end, step]: [i64; 3]) -> Result<Wire> {
    ensure!(step > 0, InvalidInput, "step is {step}, and must be positive");
    let axis = g.sizes(&[g.axis(x, dim)?])?;
    g.op("Slice", [x, g.ints(&[start])?, g.ints(&[end])?, axis, g.ints(&[step])?])
}

/// With no `dims` it rolls the elements as one list.
pub fn roll(g: &Graph, x: Wire, shifts: &[i64], dims: &[i64]) -> Result<Wire> {
    let shape = g.shape(x);
    if let ([_], []) = (shifts, dims) {
        let flat = g.reshape(x, &[shape.iter().product()])?;
        return g.reshape(roll(g, flat, shifts, &[0])?, &shape);
    }
    ensure!(
        shifts.len() == dims.len() && !dims.is_empty(),
        InvalidInput,
        "the shifts {shifts:?} must be one for each of the dims {dims:?}"
    );
    shifts.iter().zip(dims).try_fold(x, |x, (shift, &dim)| {
        let axis = g.axis(x, dim)?;
        let size = shape.get(axis).copied().unwrap_or(1);
        match shift.checked_rem_euclid(size as i64) {
            None | Some(0) => Ok(x),
            Some(shift) => {
                let cut = size - shift as usize;
                cat(g, &[g.narrow(x, axis, cut..size)?, g.narrow(x, axis, 0..cut)?], dim)
            }
        }
    })
}

/// What each axis gains at its start and its end. `pads` has such pairs from the last axis back.
fn margins(g: &Graph, x: Wire, pads: &[i64]) -> Result<Vec<[i64; 2]>> {
    let ((pairs, odd), rank) = (pads.as_chunks(), g.rank(x)?);
    let unpadded = rank.checked_sub(pairs.len()).filter(|_| odd.is_empty()).ok_or_else(|| {
        error!(InvalidInput, "the padding {pads:?} must be pairs, for at most {rank} axes")
    })?;
    Ok(std::iter::repeat_n([0; 2], unpadded).chain(pairs.iter().rev().copied()).collect())
}

fn pad(g: &Graph, x: Wire, margins: &[[i64; 2]], mode: &str, value: Option<Wire>) -> Result<Wire> {
    let pads = [0, 1].map(|side| Vec::from_iter(margins.iter().map(|pair| pair[side]))).concat();
    let mode = [("mode", Attribute::Text(mode.into()))];
    Ok(g.node("Pad", &[Some(x), Some(g.ints(&pads)?), value], &mode, 1)?[0])
}

/// Negative padding cuts elements off.
pub fn constant_pad(g: &Graph, x: Wire, pads: &[i64], value: Scalar) -> Result<Wire> {
    pad(g, x, &margins(g, x, pads)?, "constant", Some(g.element(value, g.dtype(x))?))
}

/// Mirrors the last `axes` axes, which follow those of the channels and maybe of a batch.
pub fn reflection_pad(g: &Graph, x: Wire, pads: &[i64], axes: usize) -> Result<Wire> {
    let (shape, count) = (g.shape(x), 2 * axes);
    ensure!(pads.len() == count, InvalidInput, "the padding {pads:?} must have {count} values");
    ensure!(
        (axes + 1..=axes + 2).contains(&shape.len()),
        InvalidInput,
        "{} must have {} or {} axes",
        g.name(x),
        axes + 1,
        axes + 2
    );
    let margins = margins(g, x, pads)?;
    for (pair, &size) in margins.iter().zip(&shape).skip(shape.len() - axes) {
        ensure!(
            pair.iter().all(|margin| (0..size as i64).contains(margin)),
            InvalidInput,
            "the padding {pair:?} of an axis of size {size} must be at least 0, and less than that"
        );
    }
    pad(g, x, &margins, "reflect", None)
}

/// Zeroes what lies beyond a diagonal of the last two axes.
pub fn triangle(g: &Graph, x: Wire, diagonal: i64, upper: bool) -> Result<Wire> {
    ensure!(g.rank(x)? >= 2, InvalidInput, "{} must have two axes or more", g.name(x));
    let diagonal = g.convert(diagonal, DType::I64)?;
    g.op_with("Trilu", [x, diagonal], &[("upper", Attribute::Int(upper.into()))])
}
