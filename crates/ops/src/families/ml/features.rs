//! Preparing numeric features, which lie along the last axis.

use despina_kernels::classical::Norm;
use despina_tensor::{DType, Dim, Result, Tensor, ensure};

use super::{choice, expect_features, expect_samples, first, list, numbers};
use crate::attributes::required;
use crate::builder::{Builder, Wire};
use crate::registry::{Form, expanded};
use crate::{Attribute, Attributes, Fact, Host, Kernel, Op, Operands, Site, elements_mut};

pub fn scaler(a: &mut Attributes) -> Result<Form> {
    let steps = [("Sub", a.floats("offset")?), ("Mul", a.floats("scale")?)];
    expanded(move |g, inputs| {
        let dtype = if g.dtype(first(inputs)) == DType::F64 { DType::F64 } else { DType::F32 };
        let mut x = numbers(g, first(inputs), dtype)?;
        for (operator, values) in steps {
            if let Some(values) = values.filter(|values| !values.is_empty()) {
                x = g.op(operator, [x, per_feature(g, list(&values)?, x)?])?;
            }
        }
        Ok(vec![g.cast(x, DType::F32)?])
    })
}

pub fn imputer(a: &mut Attributes) -> Result<Form> {
    let floats = a.floats("imputed_value_floats")?.unwrap_or_default();
    let ints = a.ints("imputed_value_int64s")?.unwrap_or_default();
    let missing_float = a.float("replaced_value_float")?.unwrap_or(0.0);
    let missing_int = a.int("replaced_value_int64")?.unwrap_or(0);
    expanded(move |g, inputs| {
        let (x, dtype) = (first(inputs), g.dtype(first(inputs)));
        let (values, missing) = match dtype.is_float() {
            true => (list(&floats)?, Tensor::from_slice(&[], &[missing_float])?),
            false => (list(&ints)?, Tensor::from_slice(&[], &[missing_int])?),
        };
        ensure!(
            !values.bytes().is_empty() && dtype != DType::String,
            InvalidModel,
            "it has no imputed values for an input of {dtype}"
        );
        let is_missing = match dtype.is_float() && missing_float.is_nan() {
            true => g.op("IsNaN", [x])?,
            false => g.op("Equal", [x, g.cast(g.constant(missing)?, dtype)?])?,
        };
        Ok(vec![g.op("Where", [is_missing, per_feature(g, values, x)?, x])?])
    })
}

/// A constant of the type of `x`, with one value for each feature or one for all.
fn per_feature(g: &Builder, values: Tensor, x: Wire) -> Result<Wire> {
    let values = match values.shape()[0] {
        1 => values.view().reshaped(&[]).to_tensor()?,
        count => expect_features(&g.fact(x), count).map(|()| values)?,
    };
    g.cast(g.constant(values)?, g.dtype(x))
}

pub fn binarizer(a: &mut Attributes) -> Result<Form> {
    let threshold = a.float("threshold")?.unwrap_or(0.0);
    expanded(move |g, inputs| {
        let dtype = g.dtype(first(inputs));
        let exact = if dtype == DType::F32 { dtype } else { DType::F64 };
        let (x, threshold) =
            (numbers(g, first(inputs), exact)?, g.scalar(threshold.into(), exact)?);
        Ok(vec![g.cast(g.op("Greater", [x, threshold])?, dtype)?])
    })
}

pub fn normalizer(a: &mut Attributes) -> Result<Form> {
    let norm = choice(a, "norm", &[("MAX", Norm::Max), ("L1", Norm::L1), ("L2", Norm::L2)])?;
    expanded(move |g, inputs| {
        g.apply("Normalizer", norm, &[Some(numbers(g, first(inputs), DType::F32)?)])
    })
}

impl Op for Norm {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        expect_samples(&inputs[0])?;
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (norm, width) = (*self, *site.inputs[0].sizes().last().expect("inferred"));
        Kernel::new(move |call| {
            norm.run(call.cpu, width, call.inputs.get(0), elements_mut(call.outputs[0]));
        })
    }
}

pub fn extractor() -> Result<Form> {
    expanded(|g, inputs| {
        let indices = g.op("Reshape", [inputs[1].expect("a mandatory input"), g.ints(&[-1])?])?;
        let x = as_batch(g, first(inputs))?;
        Ok(vec![g.op_with("Gather", [x, indices], &[("axis", Attribute::Int(-1))])?])
    })
}

/// Each input is cut, or padded with zeros, to its declared width.
pub fn vectorizer(a: &mut Attributes) -> Result<Form> {
    let widths = required("inputdimensions", a.ints("inputdimensions")?)?;
    expanded(move |g, inputs| {
        ensure!(
            widths.len() == inputs.len() && widths.iter().all(|&width| width >= 0),
            InvalidModel,
            "attribute \"inputdimensions\" is {widths:?}, and must have a width for each of {} inputs",
            inputs.len()
        );
        let part = |(&x, &width): (&Wire, &i64)| {
            let mut x = g.op("Flatten", [as_batch(g, numbers(g, x, DType::F32)?)?])?;
            if g.fact(x).shape[1] != Dim::from(width) {
                x = g.op("Pad", [x, g.ints(&[0, 0, 0, width])?])?;
                x = g.op("Slice", [x, g.ints(&[0])?, g.ints(&[width])?, g.ints(&[1])?])?;
            }
            Ok(Some(x))
        };
        let parts = inputs.iter().flatten().zip(&widths).map(part).collect::<Result<Vec<_>>>()?;
        g.node("Concat", &parts, &[("axis", Attribute::Int(1))], 1)
    })
}

/// A list is a batch of one.
fn as_batch(g: &Builder, x: Wire) -> Result<Wire> {
    let rank = g.rank(x)?;
    ensure!(rank > 0, InvalidModel, "the input is a scalar, and needs an axis of features");
    if rank == 1 { g.op("Unsqueeze", [x, g.ints(&[0])?]) } else { Ok(x) }
}
