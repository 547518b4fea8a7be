//! Layer, RMS, group and batch normalisation.

use despina_ops::{LayerNorm, Wire};
use despina_tensor::{DType, Result, bail, ensure};

use super::reduction::reduce;
use crate::{Graph, InPlace};

/// The statistics are in the type that the input is computed in, and cost nothing unless they are
/// written.
pub struct Normalized {
    pub output: Wire,
    pub mean: Wire,
    /// One over the root of the variance plus epsilon.
    pub rstd: Wire,
}

/// A weight and a bias.
pub type Affine = [Option<Wire>; 2];

fn average(g: &Graph, x: Wire, dims: &[i64]) -> Result<Wire> {
    reduce(g, "ReduceMean", x, dims, true)
}

fn mean_square(g: &Graph, x: Wire, dims: &[i64]) -> Result<Wire> {
    average(g, g.op("Mul", [x, x])?, dims)
}

fn inverse_deviation(g: &Graph, variance: Wire, eps: f64) -> Result<Wire> {
    let variance = g.op("Add", [variance, g.convert(eps, g.dtype(variance))?])?;
    g.op("Reciprocal", [g.op("Sqrt", [variance])?])
}

fn scale_and_shift(g: &Graph, x: Wire, [weight, bias]: Affine) -> Result<Wire> {
    let x = weight.map_or(Ok(x), |weight| g.op("Mul", [x, weight]))?;
    bias.map_or(Ok(x), |bias| g.op("Add", [x, bias]))
}

/// Checks that a parameter has a shape, and gives it the type of `x` and so many more axes.
fn parameter(g: &Graph, values: Wire, shape: &[usize], x: Wire, more_axes: usize) -> Result<Wire> {
    g.float_type(values)?;
    g.expect_shape(values, shape)?;
    g.reshape(g.convert(values, g.dtype(x))?, &[shape, &vec![1; more_axes]].concat())
}

fn parameters(g: &Graph, pair: Affine, shape: &[usize], x: Wire, more: usize) -> Result<Affine> {
    let [weight, bias] = pair.map(|one| one.map(|one| parameter(g, one, shape, x, more)));
    Ok([weight.transpose()?, bias.transpose()?])
}

/// Normalises over the last axes, which must have the shape `row`.
fn rows(
    g: &Graph,
    input: Wire,
    row: &[usize],
    affine: Affine,
    eps: f64,
    centred: bool,
) -> Result<Normalized> {
    let dtype = g.float_type(input)?;
    ensure!(
        !row.is_empty() && g.shape(input).ends_with(row),
        InvalidInput,
        "the shape of {} must end in the normalised shape {row:?}, of one axis or more",
        g.name(input)
    );
    let (x, dims) = (g.widen(input)?, Vec::from_iter(-(row.len() as i64)..0));
    let (affine, mean) = (parameters(g, affine, row, x, 0)?, average(g, x, &dims)?);
    let deviations = if centred { g.op("Sub", [x, mean])? } else { x };
    let rstd = inverse_deviation(g, mean_square(g, deviations, &dims)?, eps)?;
    let output = if g.dtype(x) == DType::F32 {
        let norm = LayerNorm { axis: dims[0], epsilon: eps as f32, centred };
        g.apply(norm.label(), norm, &[Some(x), affine[0], affine[1]])?[0]
    } else {
        scale_and_shift(g, g.op("Mul", [deviations, rstd])?, affine)?
    };
    Ok(Normalized { output: g.convert(output, dtype)?, mean, rstd })
}

pub fn layer_norm(g: &Graph, x: Wire, row: &[i64], affine: Affine, eps: f64) -> Result<Normalized> {
    let Ok(row) = row.iter().map(|&size| size.try_into()).collect::<Result<Vec<_>, _>>() else {
        bail!(InvalidInput, "the normalised shape {row:?} must not be negative")
    };
    rows(g, x, &row, affine, eps, true)
}

/// It spans the axes of `gamma`.
pub fn rms_norm(g: &Graph, x: Wire, gamma: Wire, eps: f64) -> Result<Normalized> {
    rows(g, x, &g.shape(gamma), [Some(gamma), None], eps, false)
}

/// `sizes` are the batch, the channels, and the elements of each channel.
pub fn group_norm(
    g: &Graph,
    x: Wire,
    affine: Affine,
    sizes: [i64; 3],
    groups: i64,
    eps: f64,
) -> Result<Normalized> {
    let (dtype, shape) = (g.float_type(x)?, g.shape(x));
    let [batch, channels, pixels] = by_channel(g, x)?;
    let own = [batch, channels, pixels].map(|size| size as i64);
    ensure!(sizes == own, InvalidInput, "N, C and HxW must be {own:?}, not {sizes:?}");
    ensure!(
        groups > 0 && own[1] % groups == 0,
        InvalidInput,
        "{channels} channels do not make {groups} equal groups"
    );
    let (x, groups) = (g.widen(x)?, groups as usize);
    let row = channels / groups * pixels;
    let normal = rows(g, g.reshape(x, &[batch, groups, row])?, &[row], [None; 2], eps, true)?;
    let affine = parameters(g, affine, &[channels], x, shape.len() - 2)?;
    let output = scale_and_shift(g, g.reshape(normal.output, &shape)?, affine)?;
    Ok(Normalized { output: g.convert(output, dtype)?, ..normal })
}

/// The batch, the channels, and the elements of each channel.
fn by_channel(g: &Graph, x: Wire) -> Result<[usize; 3]> {
    match &g.shape(x)[..] {
        [batch, channels, rest @ ..] => Ok([*batch, *channels, rest.iter().product()]),
        _ => bail!(InvalidInput, "{} must have a batch and channels", g.name(x)),
    }
}

/// With a momentum it trains: it uses the batch's own statistics, and moves the running mean and
/// variance towards them.
pub fn batch_norm(
    g: &Graph,
    input: Wire,
    affine: Affine,
    running: [Option<InPlace>; 2],
    momentum: Option<f64>,
    eps: f64,
) -> Result<Normalized> {
    let (dtype, sizes) = (g.float_type(input)?, by_channel(g, input)?);
    let (x, [batch, channels, pixels]) = (g.reshape(g.widen(input)?, &sizes)?, sizes);
    let known = parameters(g, running.map(|one| one.map(|one| one.value)), &[channels], x, 1)?;
    let [mean, variance] = match (momentum, known) {
        (None, [Some(mean), Some(variance)]) => [mean, variance],
        (None, _) => bail!(InvalidInput, "without training it needs a running mean and variance"),
        (Some(momentum), _) => {
            let count = (batch * pixels) as f64;
            ensure!(count > 1.0, InvalidInput, "training needs two values for each channel");
            let mean = average(g, x, &[0, 2])?;
            let variance = mean_square(g, g.op("Sub", [x, mean])?, &[0, 2])?;
            // The running variance is the unbiased one.
            let news = [(mean, momentum), (variance, momentum * count / (count - 1.0))];
            for ((tensor, old), (new, share)) in running.into_iter().zip(known).zip(news) {
                let Some((tensor, old)) = tensor.zip(old) else { continue };
                let part = |wire, share: f64| g.op("Mul", [wire, g.convert(share, g.dtype(x))?]);
                let moved = g.op("Add", [part(old, 1.0 - momentum)?, part(new, share)?])?;
                g.write(tensor.output, g.reshape(moved, &[channels])?)?;
            }
            [mean, variance]
        }
    };
    let ([weight, bias], rstd) =
        (parameters(g, affine, &[channels], x, 1)?, inverse_deviation(g, variance, eps)?);
    let factor = scale_and_shift(g, rstd, [weight, None])?;
    let output = scale_and_shift(g, g.op("Sub", [x, mean])?, [Some(factor), bias])?;
    Ok(Normalized { output: g.reshape(g.convert(output, dtype)?, &g.shape(input))?, mean, rstd })
}
