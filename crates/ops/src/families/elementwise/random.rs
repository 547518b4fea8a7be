//! Operators that draw random numbers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use despina_kernels::{Distribution, Stream};
use despina_tensor::{DType, Dim, Result, ensure, error};

use super::composed::{apply, of_first, scalar, widened};
use crate::attributes::required;
use crate::builder::{Builder, Wire};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, Site, elements_mut};

/// Gives each run of a node other numbers. All the plans of the node share the count.
#[derive(Clone, Debug)]
struct Generator {
    seed: u64,
    runs: Arc<AtomicU64>,
}

impl Generator {
    fn new(seed: u64) -> Self {
        Self { seed, runs: Arc::default() }
    }

    fn read(attributes: &mut Attributes) -> Result<Self> {
        let seed = attributes.float("seed")?;
        Ok(Self::new(seed.map_or(attributes.seed, |seed| seed.to_bits().into())))
    }

    fn next(&self) -> Stream {
        Stream::new(self.seed, self.runs.fetch_add(1, Ordering::Relaxed))
    }
}

/// Floats in a shape of its own, or else in that of its input.
#[derive(Debug)]
struct Random {
    generator: Generator,
    distribution: Distribution,
    dtype: DType,
    shape: Option<Vec<i64>>,
}

impl Random {
    fn add_to(self, g: &Builder, inputs: &[Option<Wire>]) -> Result<Wire> {
        let wanted = self.dtype;
        ensure!(wanted.is_float(), InvalidModel, "it gives floats, not {wanted}");
        let dtype = if wanted == DType::F64 { wanted } else { DType::F32 };
        g.cast(g.apply("Random", Self { dtype, ..self }, inputs)?[0], wanted)
    }
}

impl Op for Random {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let shape = match &self.shape {
            Some(shape) => shape.iter().map(|&size| Dim::from(size)).collect(),
            None => inputs[0].shape.clone(),
        };
        Ok(vec![Fact::new(self.dtype, shape)])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![self.dtype]
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        let (generator, distribution, dtype) =
            (self.generator.clone(), self.distribution, self.dtype);
        Kernel::new(move |call| {
            generator.next().fill(call.cpu, distribution, dtype, call.outputs[0])
        })
    }

    fn operand(&self, _: usize) -> Operand {
        Operand::Measured
    }

    fn is_random(&self) -> bool {
        true
    }
}

pub(super) fn uniform(attributes: &mut Attributes) -> Result<Distribution> {
    let low = attributes.float("low")?.unwrap_or(0.0);
    Ok(Distribution::Uniform { low, high: attributes.float("high")?.unwrap_or(1.0) })
}

pub(super) fn normal(attributes: &mut Attributes) -> Result<Distribution> {
    let mean = attributes.float("mean")?.unwrap_or(0.0);
    Ok(Distribution::Normal { mean, deviation: attributes.float("scale")?.unwrap_or(1.0) })
}

pub(super) fn shaped(distribution: Distribution, attributes: &mut Attributes) -> Result<Form> {
    let random = Random {
        generator: Generator::read(attributes)?,
        distribution,
        dtype: attributes.dtype("dtype")?.unwrap_or(DType::F32),
        shape: Some(required("shape", attributes.ints("shape")?)?),
    };
    expanded(|g, _| Ok(vec![random.add_to(g, &[])?]))
}

pub(super) fn like(distribution: Distribution, attributes: &mut Attributes) -> Result<Form> {
    let (generator, dtype) = (Generator::read(attributes)?, attributes.dtype("dtype")?);
    of_first(move |g, x, _| {
        let dtype = dtype.unwrap_or(g.dtype(x));
        Random { generator, distribution, dtype, shape: None }.add_to(g, &[Some(x)])
    })
}

pub(super) fn bernoulli(attributes: &mut Attributes) -> Result<Form> {
    let (generator, wanted) = (Generator::read(attributes)?, attributes.dtype("dtype")?);
    of_first(move |g, x, _| {
        let probability = widened(g, x)?;
        let distribution = Distribution::Uniform { low: 0.0, high: 1.0 };
        let random = Random { generator, distribution, dtype: g.dtype(probability), shape: None };
        let drawn = g.op("Less", [random.add_to(g, &[Some(x)])?, probability])?;
        g.cast(drawn, wanted.unwrap_or(g.dtype(x)))
    })
}

/// From `float64` logits to `int64` classes.
#[derive(Debug)]
struct Multinomial {
    generator: Generator,
    samples: i64,
}

pub(super) fn multinomial(attributes: &mut Attributes) -> Result<Form> {
    let dtype = attributes.dtype("dtype")?.unwrap_or(DType::I32);
    let is_index = matches!(dtype, DType::I32 | DType::I64);
    ensure!(is_index, InvalidModel, "it gives int32 or int64, not {dtype}");
    let samples = attributes.int("sample_size")?.unwrap_or(1);
    ensure!(samples >= 0, InvalidModel, "sample_size is {samples}, which is negative");
    let op = Multinomial { generator: Generator::read(attributes)?, samples };
    of_first(move |g, x, _| {
        g.cast(apply(g, "Multinomial", op, [g.cast(widened(g, x)?, DType::F64)?])?, dtype)
    })
}

impl Op for Multinomial {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let shape = &inputs[0].shape;
        ensure!(
            shape.len() == 2 && shape[1].known() != Some(0),
            InvalidModel,
            "the input must be rows of one class or more, not {}",
            despina_tensor::shape::List(shape)
        );
        Ok(vec![Fact::new(DType::I64, vec![shape[0].clone(), self.samples.into()])])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::I64]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (generator, row) =
            (self.generator.clone(), site.inputs[0].sizes()[1] * size_of::<f64>());
        Kernel::fallible(move |call| {
            let (sums, output) =
                (elements_mut(&mut call.scratch[..row]), elements_mut(call.outputs[0]));
            generator.next().draw_classes(call.inputs.get(0), sums, output).map_err(|row| {
                error!(InvalidInput, "row {row} has a NaN or +infinity, or no finite logit")
            })
        })
        .with_scratch_bytes(row)
    }

    fn is_random(&self) -> bool {
        true
    }
}

/// Takes the data, a `float64` ratio and the training mode. Gives the mask and its `float64` scale.
#[derive(Debug)]
struct DropoutMask(Generator);

impl Op for DropoutMask {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(DType::Bool, inputs[0].shape.clone()), Fact::sized(DType::F64, &[])])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::Bool, DType::F64]
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        let generator = self.0.clone();
        Kernel::fallible(move |call| {
            let training = call.inputs.get::<u8>(2)[0] != 0;
            let ratio = if training { call.inputs.get::<f64>(1)[0] } else { 0.0 };
            let valid = (0.0..1.0).contains(&ratio);
            ensure!(valid, InvalidInput, "the ratio must be from 0 to below 1, not {ratio}");
            generator.next().mask(call.cpu, ratio, call.outputs[0]);
            elements_mut(call.outputs[1])[0] = 1.0 / (1.0 - ratio);
            Ok(())
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Measured } else { Operand::Data }
    }

    fn is_random(&self) -> bool {
        true
    }
}

pub(super) fn dropout(attributes: &mut Attributes) -> Result<Form> {
    let generator =
        Generator::new(attributes.int("seed")?.map_or(attributes.seed, |seed| seed as u64));
    let (wants_mask, is_mask_boolean) = (attributes.wants_output(1), attributes.opset >= 10);
    expanded(move |g, inputs| {
        let (x, ratio) = (inputs[0].expect("mandatory"), inputs[1]);
        let dtype = g.dtype(x);
        if let Some(mode) = inputs[2].map(|mode| g.fact(mode)) {
            let is_flag = mode.dtype == DType::Bool;
            ensure!(is_flag, InvalidModel, "training_mode must be a boolean, not {mode}");
        }
        let is_off = |mode: &Wire| g.fact(*mode).tensor().is_some_and(|flag| flag.bytes() == [0]);
        let Some(training) = inputs[2].filter(|mode| !is_off(mode)) else {
            let mut outputs = vec![g.op("Identity", [x])?];
            if wants_mask {
                let kept = g.scalar(1.0, if is_mask_boolean { DType::Bool } else { dtype })?;
                outputs.push(g.op("Expand", [kept, g.op("Shape", [x])?])?);
            }
            return Ok(outputs);
        };
        let ratio = match ratio {
            Some(ratio) => g.cast(widened(g, scalar(g, ratio)?)?, DType::F64)?,
            None => g.scalar(0.5, DType::F64)?,
        };
        let inputs = [x, ratio, scalar(g, training)?].map(Some);
        let drawn = g.apply("Dropout", DropoutMask(generator), &inputs)?;
        let wide = widened(g, x)?;
        let (scale, zero) = (g.cast(drawn[1], g.dtype(wide))?, g.scalar(0.0, g.dtype(wide))?);
        let output = g.op("Mul", [wide, g.op("Where", [drawn[0], scale, zero])?])?;
        Ok(vec![g.cast(output, dtype)?, drawn[0]])
    })
}
