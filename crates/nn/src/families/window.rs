//! Convolution, pooling and unfolding: operators with a sliding window.

use despina_ops::{Attribute, Wire};
use despina_tensor::{DType, Result, bail, ensure};

use super::movement::constant_pad;
use super::resampling::{on_images, pick};
use crate::Graph;

/// Each list has a value for each spatial axis, or one for all.
#[derive(Clone, Copy)]
pub struct Steps<'a> {
    pub stride: &'a [i64],
    pub padding: &'a [i64],
    pub dilation: &'a [i64],
}

fn per_axis(name: &str, values: &[i64], axes: usize, least: i64) -> Result<Vec<i64>> {
    ensure!(
        values.iter().all(|value| (least..=i32::MAX.into()).contains(value)),
        InvalidInput,
        "{name} {values:?} must be from {least} to {}",
        i32::MAX
    );
    match values {
        [all] => Ok(vec![*all; axes]),
        _ if values.len() == axes => Ok(values.to_vec()),
        _ => {
            bail!(InvalidInput, "{name} {values:?} must have one value, or one for each of {axes}")
        }
    }
}

/// With an `output_padding` it is transposed.
pub fn convolution(
    g: &Graph,
    [x, weight]: [Wire; 2],
    bias: Option<Wire>,
    steps: Steps,
    output_padding: Option<&[i64]>,
    groups: i64,
) -> Result<Wire> {
    g.float_type(x)?;
    let (dtype, rank) = (g.result_type(&[x.into(), weight.into()])?, g.rank(weight)?);
    ensure!((3..=5).contains(&rank), InvalidInput, "{} must have 3 to 5 axes", g.name(weight));
    g.expect_rank(x, rank)?;
    ensure!(groups > 0, InvalidInput, "groups is {groups}, and must be positive");
    let strides = per_axis("stride", steps.stride, rank - 2, 1)?;
    let dilations = per_axis("dilation", steps.dilation, rank - 2, 1)?;
    let pads = per_axis("padding", steps.padding, rank - 2, 0)?.repeat(2);
    let mut attributes = vec![("pads", Attribute::Ints(pads)), ("group", Attribute::Int(groups))];
    if let Some(extra) = output_padding {
        let extra = per_axis("outputPadding", extra, rank - 2, 0)?;
        ensure!(
            (0..rank - 2).all(|axis| extra[axis] < strides[axis].max(dilations[axis])),
            InvalidInput,
            "outputPadding {extra:?} must be less than the stride or the dilation"
        );
        attributes.push(("output_padding", Attribute::Ints(extra)));
    }
    attributes.push(("strides", Attribute::Ints(strides)));
    attributes.push(("dilations", Attribute::Ints(dilations)));
    g.compute(dtype, [x.into(), weight.into()], |[x, weight]| {
        let bias = bias.map(|bias| g.convert(bias, g.dtype(x))).transpose()?;
        let operator = if output_padding.is_some() { "ConvTranspose" } else { "Conv" };
        Ok(g.node(operator, &[Some(x), Some(weight), bias], &attributes, 1)?[0])
    })
}

/// The window along one axis of an image.
#[derive(Clone, Copy)]
struct Slide {
    taps: i64,
    stride: i64,
    dilation: i64,
    /// Before and after.
    padding: [i64; 2],
}

impl Slide {
    /// How many whole windows there are on an axis.
    fn places(self, size: usize) -> Result<usize> {
        let span = (self.taps - 1) * self.dilation + 1;
        let padded = size + self.padding.iter().sum::<i64>() as usize;
        match padded.checked_sub(span as usize) {
            Some(travel) => Ok(travel / self.stride as usize + 1),
            None => {
                bail!(InvalidInput, "a window that spans {span} does not fit an axis of {size}")
            }
        }
    }
}

/// A window over the last two axes.
pub struct Window([Slide; 2]);

impl Window {
    /// An empty stride is the kernel's size. Four paddings are top, bottom, left and right.
    pub fn new(kernel: &[i64], Steps { stride, padding, dilation }: Steps) -> Result<Self> {
        let taps = per_axis("kernelSize", kernel, 2, 1)?;
        let strides = per_axis("stride", if stride.is_empty() { kernel } else { stride }, 2, 1)?;
        let dilations = per_axis("dilation", dilation, 2, 1)?;
        let pads = per_axis("padding", padding, if padding.len() == 4 { 4 } else { 2 }, 0)?;
        Ok(Self([0, 1].map(|axis| Slide {
            taps: taps[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            padding: if pads.len() == 4 { pads.as_chunks().0[axis] } else { [pads[axis]; 2] },
        })))
    }

    /// The attributes of the engine's pools.
    fn of_pool(&self, round_up: bool) -> Result<Vec<(&'static str, Attribute)>> {
        let pads = [0, 1].map(|side| self.0.map(|slide| slide.padding[side])).concat();
        ensure!(
            self.0.iter().all(|slide| slide.padding.iter().all(|&pad| pad <= slide.taps / 2)),
            InvalidInput,
            "the padding must be at most half of kernelSize"
        );
        let each = |field: fn(Slide) -> i64| Attribute::Ints(self.0.map(field).into());
        Ok(vec![
            ("kernel_shape", each(|slide| slide.taps)),
            ("strides", each(|slide| slide.stride)),
            ("dilations", each(|slide| slide.dilation)),
            ("pads", Attribute::Ints(pads)),
            ("ceil_mode", Attribute::Int(round_up.into())),
        ])
    }
}

/// What the sum under a window is divided by.
#[derive(Clone, Copy, PartialEq)]
pub enum Divisor {
    Elements,
    ElementsAndPadding,
    Fixed(i64),
}

pub fn avg_pool(g: &Graph, x: Wire, window: Window, round_up: bool, by: Divisor) -> Result<Wire> {
    let (dtype, mut attributes) = (g.float_type(x)?, window.of_pool(round_up)?);
    attributes.push(("count_include_pad", Attribute::Int((by != Divisor::Elements).into())));
    on_images(g, x, |x| {
        let x = g.widen(x)?;
        let means = g.op_with("AveragePool", [x], &attributes)?;
        let Divisor::Fixed(divisor) = by else { return g.convert(means, dtype) };
        // A window that is cut short was divided by fewer than all its taps.
        let counts = |axis: usize| {
            let Slide { taps, stride, padding: [before, after], .. } = window.0[axis];
            let padded = g.shape(x)[axis + 2] as i64 + before + after;
            let count = |place: usize| taps.min(padded - place as i64 * stride);
            g.convert(g.table(g.shape(means)[axis + 2], count)?, g.dtype(x))
        };
        let rows = g.reshape(counts(0)?, &[g.shape(means)[2], 1])?;
        let factors =
            g.op("Div", [g.op("Mul", [rows, counts(1)?])?, g.convert(divisor, g.dtype(x))?])?;
        g.convert(g.op("Mul", [means, factors])?, dtype)
    })
}

pub fn max_pool(g: &Graph, x: Wire, window: &Window, round_up: bool) -> Result<Wire> {
    let (dtype, attributes) = (g.float_type(x)?, window.of_pool(round_up)?);
    on_images(g, x, |x| g.convert(g.op_with("MaxPool", [g.widen(x)?], &attributes)?, dtype))
}

/// The place of each window's largest element, within its own channel.
pub fn max_pool_indices(g: &Graph, x: Wire, window: &Window, round_up: bool) -> Result<Wire> {
    on_images(g, x, |x| {
        let found = g.node("MaxPool", &[Some(g.widen(x)?)], &window.of_pool(round_up)?, 2)?;
        let pixels = g.shape(x)[2..].iter().product::<usize>() as i64;
        g.op("Mod", [found[1], g.convert(pixels, DType::I64)?])
    })
}

/// For each tap of the window, a row with a 1 for each window whose largest element lies there.
/// Rows are filled up with zeros to the length that callers allocate.
pub fn max_pool_mask(g: &Graph, x: Wire, window: &Window, round_up: bool) -> Result<Wire> {
    let indices = max_pool_indices(g, x, window, round_up)?;
    let (shape, [down, across]) = (g.shape(indices), window.0);
    let Some((channels, &[rows, columns])) = shape.split_last_chunk() else { unreachable!() };
    let number = |value: i64| g.convert(value, DType::I64);
    let tap = |coordinates: Wire, slide: Slide, places: &[usize]| {
        let starts = g.table(places[0], |at| at as i64 * slide.stride - slide.padding[0])?;
        let offsets = g.op("Sub", [coordinates, g.reshape(starts, places)?])?;
        g.op("Div", [offsets, number(slide.dilation)?])
    };
    let width = number(g.shape(x)[shape.len() - 1] as i64)?;
    let row = tap(g.op("Div", [indices, width])?, down, &[rows, 1])?;
    let column = tap(g.op("Mod", [indices, width])?, across, &[columns])?;
    let taps = g.op("Add", [g.op("Mul", [row, number(across.taps)?])?, column])?;

    let (windows, count) = (rows * columns, (down.taps * across.taps) as usize);
    let all = g.reshape(g.table(count, |tap| tap as i64)?, &[count, 1])?;
    let mask = g.op("Equal", [g.reshape(taps, &[channels, &[1, windows]].concat())?, all])?;
    let spare = (windows.div_ceil(16) + 1) * 32 - windows;
    constant_pad(g, g.convert(mask, DType::I8)?, &[0, spare as i64], 0.into())
}

/// A column for each place of the window, with its elements from all the channels.
pub fn unfold(g: &Graph, x: Wire, Window(slides): Window) -> Result<Wire> {
    on_images(g, x, |x| {
        let shape = g.shape(x);
        let pads = [slides[1].padding, slides[0].padding].concat();
        let mut windows = constant_pad(g, x, &pads, 0.into())?;
        // The last axis goes first, since each turns into two.
        for (axis, slide) in [(3, slides[1]), (2, slides[0])] {
            let (taps, places) = (slide.taps as usize, slide.places(shape[axis])?);
            let source = |at: usize| {
                at / places * slide.dilation as usize + at % places * slide.stride as usize
            };
            windows = pick(g, windows, axis, &[taps, places], source)?;
        }
        let windows = g.transpose(windows, &[0, 1, 2, 4, 3, 5])?;
        let sizes = g.shape(windows);
        g.reshape(windows, &[sizes[0], sizes[1..4].iter().product(), sizes[4] * sizes[5]])
    })
}
