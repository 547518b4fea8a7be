//! `Resize` and `Upsample`: attributes and sizes.

mod kernel;
mod tables;

use despina_tensor::{DType, Dim, Result, bail, ensure, error};

use crate::builder::{Builder, Wire};
use crate::fact::{decided, mark_axes};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operand, Operands, Site};
use tables::{Axis, Blend, Coordinates, Method, Rounding};

const ROI: usize = 1;
const SCALES: usize = 2;
const SIZES: usize = 3;

#[derive(Debug)]
pub struct Resize {
    method: Method,
    coordinates: Coordinates,
    axes: Option<Vec<i64>>,
    /// Chooses between two scales, if all the axes are to have the same.
    common_scale: Option<fn(f32, f32) -> f32>,
    fill: f32,
}

/// Reads a string attribute that has one of some values. The first is the default.
fn choice<T: Copy>(attributes: &mut Attributes, name: &str, values: &[(&str, T)]) -> Result<T> {
    let Some(given) = attributes.text(name)? else { return Ok(values[0].1) };
    let found = values.iter().find(|(own, _)| *own == given).map(|(_, value)| *value);
    found.ok_or_else(|| error!(InvalidModel, "{given:?} is no kind of {name}"))
}

/// `Upsample`, which `Resize` was like in opset 10.
pub(super) fn upsample(attributes: &mut Attributes) -> Result<Form> {
    let linear = Method::Blend(Blend { cubic: None, antialias: false, exclude_outside: false });
    let modes =
        [("nearest", Method::Nearest(Rounding::ByScale)), ("linear", linear), ("bilinear", linear)];
    let (method, coordinates) = (choice(attributes, "mode", &modes)?, Coordinates::Asymmetric);
    let resize = Resize { method, coordinates, axes: None, common_scale: None, fill: 0.0 };
    expanded(move |g, inputs| {
        ensure!(
            inputs[2..].iter().all(Option::is_none),
            InvalidModel,
            "it takes 2 inputs in this opset"
        );
        resize.add_to(g, [inputs[0], None, inputs[1], None])
    })
}

pub(super) fn resize(attributes: &mut Attributes) -> Result<Form> {
    if attributes.opset < 11 {
        return upsample(attributes);
    }
    let roundings = [
        ("round_prefer_floor", Rounding::HalfDown),
        ("round_prefer_ceil", Rounding::HalfUp),
        ("floor", Rounding::Down),
        ("ceil", Rounding::Up),
    ];
    let linear = Blend {
        cubic: None,
        antialias: attributes.flag("antialias", false)?,
        exclude_outside: attributes.flag("exclude_outside", false)?,
    };
    let cubic = Some(attributes.float("cubic_coeff_a")?.unwrap_or(-0.75));
    let modes = [
        ("nearest", Method::Nearest(choice(attributes, "nearest_mode", &roundings)?)),
        ("linear", Method::Blend(linear)),
        ("cubic", Method::Blend(Blend { cubic, ..linear })),
    ];
    let coordinates = [
        ("half_pixel", Coordinates::HalfPixel),
        ("half_pixel_symmetric", Coordinates::HalfPixelSymmetric),
        ("pytorch_half_pixel", Coordinates::PytorchHalfPixel),
        ("tf_half_pixel_for_nn", Coordinates::Centres),
        ("align_corners", Coordinates::Corners),
        ("asymmetric", Coordinates::Asymmetric),
        ("tf_crop_and_resize", Coordinates::Crop),
    ];
    let policies = [
        ("stretch", None),
        ("not_larger", Some(f32::min as _)),
        ("not_smaller", Some(f32::max as _)),
    ];
    let resize = Resize {
        method: choice(attributes, "mode", &modes)?,
        coordinates: choice(attributes, "coordinate_transformation_mode", &coordinates)?,
        axes: attributes.ints("axes")?.filter(|axes| !axes.is_empty()),
        common_scale: choice(attributes, "keep_aspect_ratio_policy", &policies)?,
        fill: attributes.float("extrapolation_value")?.unwrap_or(0.0),
    };
    expanded(move |g, inputs| resize.add_to(g, inputs.try_into().expect("four inputs")))
}

impl Resize {
    /// Where it does more than copy, it computes in `float32` or `float64`.
    fn add_to(self, g: &Builder, mut inputs: [Option<Wire>; 4]) -> Result<Vec<Wire>> {
        let (x, crops) = (inputs[0].expect("mandatory"), self.coordinates == Coordinates::Crop);
        inputs[ROI] =
            inputs[ROI].filter(|_| crops).map(|roi| g.cast(roi, DType::F32)).transpose()?;
        if matches!(self.method, Method::Nearest(_)) && !crops {
            return g.apply("Resize", self, &inputs);
        }
        let dtype = g.dtype(x);
        ensure!(
            dtype.is_float() || dtype.is_integer(),
            Unsupported,
            "type {dtype} cannot be interpolated"
        );
        let wide = if dtype == DType::F32 || dtype.size() <= 2 { DType::F32 } else { DType::F64 };
        inputs[0] = Some(g.cast(x, wide)?);
        let mut output = g.apply("Resize", self, &inputs)?[0];
        if dtype.is_integer() {
            let count = 2f64.powi(dtype.bits() as i32);
            let least = if dtype.name().starts_with('u') { 0.0 } else { -count / 2.0 };
            let [least, most] = [least, least + count - 1.0].map(|bound| g.scalar(bound, wide));
            output = g.op("Clip", [g.op("Round", [output])?, least?, most?])?;
        }
        Ok(vec![g.cast(output, dtype)?])
    }

    fn resized_axes(&self, input: &Fact) -> Result<Vec<usize>> {
        let Some(axes) = &self.axes else { return Ok((0..input.rank()).collect()) };
        mark_axes(axes, input.rank())?;
        axes.iter().map(|&axis| input.axis(axis)).collect()
    }

    /// The size of each resized axis, and its scale if that is given or the sizes are concrete.
    fn targets(&self, inputs: Operands, axes: &[usize]) -> Result<Vec<(Dim, Option<f32>)>> {
        let sizes = Vec::from_iter(axes.iter().map(|&axis| &inputs[0].shape[axis]));
        let unknown = vec![(Dim::unknown(), None); axes.len()];
        // An empty list stands for an absent one.
        let given = |index: usize| inputs.get(index).filter(|fact| fact.count() != Some(0));
        let (role, list) = match (given(SCALES), given(SIZES)) {
            (Some(scales), None) => ("scales", scales),
            (None, Some(sizes)) => ("sizes", sizes),
            (Some(a), Some(b)) if a.count().and(b.count()).is_none() => return Ok(unknown),
            _ => bail!(InvalidModel, "it must have either scales or sizes"),
        };
        let fits = list.rank() == 1 && !list.shape[0].conflicts_with(&Dim::of(axes.len()));
        ensure!(fits, InvalidModel, "the {role} must be {} values, not {list}", axes.len());
        if role == "scales" {
            list.expect_type(&[DType::F32])?;
            let Some(scales) = list.tensor() else { return Ok(unknown) };
            let scales = scales.as_slice::<f32>()?;
            let valid = scales.iter().all(|scale| *scale > 0.0 && scale.is_finite());
            ensure!(valid, InvalidModel, "the scales {scales:?} must be positive");
            return Ok(sizes
                .iter()
                .zip(scales)
                .map(|(size, &by)| (scaled(size, by), Some(by)))
                .collect());
        }
        let Some(wanted) = decided(inputs.dims(SIZES, role))?.flatten() else { return Ok(unknown) };
        let ratio = |(to, from): (&Dim, &&Dim)| Some(to.known()? as f32 / from.known()? as f32);
        let scales = wanted.iter().zip(&sizes).map(ratio);
        let Some(choose) = self.common_scale else {
            return Ok(wanted.iter().cloned().zip(scales).collect());
        };
        let Some(Some(scale)) = scales.reduce(|a, b| Some(choose(a?, b?))) else {
            return Ok(unknown);
        };
        let rounded =
            |size: &Dim| (scale * size.known().expect("it has a ratio") as f32).round() as i64;
        Ok(sizes.iter().map(|size| (rounded(size).into(), Some(scale))).collect())
    }

    /// Every axis of a concrete input, in the model's order.
    fn geometry(&self, inputs: Operands) -> Result<Vec<Axis>> {
        let (resized, coordinates) = (self.resized_axes(&inputs[0])?, self.coordinates);
        let kept =
            |size| Axis { input: size, output: size, scale: 1.0, roi: [0.0, 1.0], coordinates };
        let mut axes = Vec::from_iter(inputs[0].sizes().into_iter().map(kept));
        let roi = inputs.value(ROI, "roi")?.map(|roi| roi.as_slice::<f32>()).transpose()?;
        for (index, (size, scale)) in self.targets(inputs, &resized)?.into_iter().enumerate() {
            let axis = &mut axes[resized[index]];
            (axis.output, axis.scale) = size.size().zip(scale).expect("concrete");
            if let Some(roi @ [_, ..]) = roi {
                axis.roi = [roi[index], roi[index + resized.len()]];
            }
        }
        Ok(axes)
    }
}

/// `floor(size * scale)` in `float32`. On an open axis, that is known only for simple fractions.
fn scaled(size: &Dim, scale: f32) -> Dim {
    let (exact, parts) = (f64::from(scale), scale.recip().round());
    let dyadic = (0..=10).map(|shift| f64::from(1 << shift)).find(|by| (exact * by).fract() == 0.0);
    // Any further below the true fraction, and multiples of `parts` would be rounded down.
    let reciprocal = scale == parts.recip() && exact * f64::from(parts) >= 1.0 - 2f64.powi(-25);
    match (dyadic, size.known()) {
        (Some(by), _) => (size * (exact * by) as i64).floor_div(&(by as i64).into()),
        _ if reciprocal => size.floor_div(&(parts as i64).into()),
        (_, Some(size)) => ((size as f32 * scale) as i64).into(),
        _ => Dim::unknown(),
    }
}

impl Op for Resize {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (input, axes) = (&inputs[0], self.resized_axes(&inputs[0])?);
        if let Some(roi) = inputs.get(ROI) {
            let fits = roi.count().is_none_or(|count| count == 0 || count == 2 * axes.len());
            ensure!(fits, InvalidModel, "the roi must be {} values, not {roi}", 2 * axes.len());
        }
        let mut shape = input.shape.clone();
        // The kernel needs the region, which a run supplies only for a shape that is not known.
        let waits = inputs.get(ROI).is_some_and(|roi| roi.tensor().is_none());
        for (&axis, (size, _)) in axes.iter().zip(self.targets(inputs, &axes)?) {
            let empty = shape[axis].known() == Some(0) && size.known().is_some_and(|size| size > 0);
            ensure!(
                !empty,
                InvalidModel,
                "axis {axis} of {input} is empty, and cannot grow to {size}"
            );
            shape[axis] = if waits { Dim::unknown() } else { size };
        }
        Ok(vec![Fact::new(input.dtype, shape)])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let axes = site.stored_order(&self.geometry(site.inputs).expect("inferred"));
        kernel::prepare(axes, self.method, site.inputs[0].dtype, self.fill)
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Data } else { Operand::Planned }
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}
