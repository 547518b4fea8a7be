//! Operators that read or write the elements that indices name.

use despina_ops::{Attribute, Fact, Host, Kernel, Op, Operands, Site, Wire, elements_mut};
use despina_tensor::{DType, Result, bail, ensure};

use crate::{Graph, InPlace, Scalar};

/// Passes on `int64` indices that are from 0 up to this size. The engine would take a negative one
/// to count from the end, and PyTorch refuses it.
#[derive(Debug)]
struct Below(usize);

impl Op for Below {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        let size = self.0;
        Kernel::fallible(move |call| {
            let indices = call.inputs.get::<i64>(0);
            if let Some(index) = indices.iter().find(|&&index| index as u64 >= size as u64) {
                bail!(InvalidInput, "index {index} is out of range for an axis of size {size}");
            }
            elements_mut(call.outputs[0]).copy_from_slice(indices);
            Ok(())
        })
    }
}

fn checked(g: &Graph, index: Wire, size: usize) -> Result<Wire> {
    g.expect_type(index, &[DType::I32, DType::I64])?;
    Ok(g.apply("Indices", Below(size), &[Some(g.convert(index, DType::I64)?)])?[0])
}

fn checked_list(g: &Graph, index: Wire, size: usize) -> Result<Wire> {
    ensure!(g.rank(index)? <= 1, InvalidInput, "{} must have one axis at most", g.name(index));
    g.with_an_axis(checked(g, index, size)?)
}

fn on_axis(axis: usize) -> (&'static str, Attribute) {
    ("axis", Attribute::Int(axis as i64))
}

/// The axes of `index` take the place of `dim`.
pub fn take_slices(g: &Graph, x: Wire, dim: i64, index: Wire) -> Result<Wire> {
    let x = g.with_an_axis(x)?;
    let axis = g.axis(x, dim)?;
    g.op_with("Gather", [x, checked(g, index, g.shape(x)[axis])?], &[on_axis(axis)])
}

pub fn embedding(g: &Graph, weight: Wire, indices: Wire) -> Result<Wire> {
    ensure!(g.rank(weight)? == 2, InvalidInput, "{} must have two axes", g.name(weight));
    take_slices(g, weight, 0, indices)
}

pub fn index_select(g: &Graph, x: Wire, dim: i64, index: Wire) -> Result<Wire> {
    let (axis, shape) = (g.axis(x, dim)?, g.shape(x));
    let index = checked_list(g, index, shape.get(axis).copied().unwrap_or(1))?;
    let picked = g.op_with("Gather", [g.with_an_axis(x)?, index], &[on_axis(axis)])?;
    if shape.is_empty() { g.reshape(picked, &[]) } else { Ok(picked) }
}

/// Each index replaces the coordinate `dim` of its own place.
pub fn gather(g: &Graph, x: Wire, dim: i64, index: Wire) -> Result<Wire> {
    let x = g.with_an_axis(x)?;
    let axis = g.axis(x, dim)?;
    let places = g.with_an_axis(checked(g, index, g.shape(x)[axis])?)?;
    g.reshape(g.op_with("GatherElements", [x, places], &[on_axis(axis)])?, &g.shape(index))
}

/// The reverse of [`gather`]. `reduce` is 0 to replace, 1 to add and 2 to multiply.
pub fn scatter(g: &Graph, x: Wire, dim: i64, index: Wire, src: Wire, reduce: i64) -> Result<Wire> {
    let (reduction, data) = match reduce {
        0 => ("none", x),
        1 => ("add", g.widen(x)?),
        2 => ("mul", g.widen(x)?),
        _ => bail!(InvalidInput, "reduce is {reduce}, not 0, 1 or 2"),
    };
    g.expect_type(src, &[g.dtype(x)])?;
    let (data, axis) = (g.with_an_axis(data)?, g.axis(x, dim)?);
    let places = g.with_an_axis(checked(g, index, g.shape(data)[axis])?)?;
    let mut updates = g.with_an_axis(src)?;
    let (used, given) = (g.shape(places), g.shape(updates));
    ensure!(
        used.len() == given.len() && used.iter().zip(&given).all(|(used, given)| used <= given),
        InvalidInput,
        "{} must have the rank of {}, and be no larger on any axis",
        g.name(index),
        g.name(src)
    );
    for (axis, size) in used.into_iter().enumerate() {
        updates = g.narrow(updates, axis, 0..size)?;
    }
    let inputs = [data, places, g.convert(updates, g.dtype(data))?];
    let attributes = [on_axis(axis), ("reduction", Attribute::Text(reduction.into()))];
    let scattered = g.op_with("ScatterElements", inputs, &attributes)?;
    g.reshape(g.convert(scattered, g.dtype(x))?, &g.shape(x))
}

/// As [`scatter`], with one value for all the places.
pub fn scatter_value(
    g: &Graph,
    x: Wire,
    dim: i64,
    index: Wire,
    value: Scalar,
    reduce: i64,
) -> Result<Wire> {
    let source = g.expand(g.element(value, g.dtype(x))?, &g.shape(index))?;
    scatter(g, x, dim, index, source, reduce)
}

/// The axis that `dim` names, its size, and the shape of `count` slices along it.
fn slices(g: &Graph, x: Wire, dim: i64, count: usize) -> Result<(usize, usize, Vec<usize>)> {
    let (axis, mut shape) = (g.axis(x, dim)?, g.shape(x));
    ensure!(!shape.is_empty(), InvalidInput, "{} must have an axis", g.name(x));
    Ok((axis, std::mem::replace(&mut shape[axis], count), shape))
}

/// Replaces slices along `dim` by those of `source`. Of two for one place, the later stays.
pub fn index_copy(g: &Graph, x: InPlace, dim: i64, index: Wire, source: Wire) -> Result<()> {
    let (axis, size, shape) = slices(g, x.value, dim, g.shape(index).iter().product())?;
    let places = checked_list(g, index, size)?;
    g.expect_type(source, &[x.output.dtype])?;
    g.expect_shape(source, &shape)?;
    g.write_slices(x.output, axis, places, source)
}

/// Fills slices along `dim`. A negative index counts from the end.
pub fn index_fill(g: &Graph, x: InPlace, dim: i64, index: &[i64], value: Scalar) -> Result<()> {
    let (axis, size, shape) = slices(g, x.value, dim, index.len())?;
    let size = size as i64;
    if let Some(index) = index.iter().find(|index| !(-size..size).contains(index)) {
        bail!(InvalidInput, "index {index} is out of range for an axis of size {size}");
    }
    let places = g.ints(&Vec::from_iter(index.iter().map(|index| index.rem_euclid(size))))?;
    g.write_slices(x.output, axis, places, g.expand(g.element(value, x.output.dtype)?, &shape)?)
}
