//! Inputs for a model whose user has none at hand.

use std::cell::Cell;

use anyhow::{Context, Result, anyhow, bail, ensure};
use despina::{Axis, DType, Model, RunOptions, Statistics, Tensor, TensorInfo};
use despina_serving::check::made_up_inputs;
use half::{bf16, f16};

use crate::inputs::{InputArgs, views};
use crate::terminal::{note, size, tensor_type};

/// After this many sets of made-up inputs that give NaN, the first is used all the same.
const MAX_TRIES_WITH_NAN: usize = 4;

/// Fills in those that are not given, with the first values on which the model gives no NaN. Says
/// whether there were any.
pub fn make_up<'a>(given: &InputArgs, model: &'a Model) -> Result<(Vec<(&'a str, Tensor)>, bool)> {
    let lacks_any = Cell::new(false);
    let all = given.read(model.inputs(), |_| {
        lacks_any.set(true);
        bail!("an input has no file")
    });
    if !lacks_any.get() {
        return Ok((all?, false));
    }
    let mut ports = model.inputs().to_vec();
    for (index, port) in ports.iter_mut().enumerate() {
        if model.gears().is_some() || model.input_range(index).is_some() {
            port.shape = usual_shape(model, port).into_iter().map(Axis::Fixed).collect();
        }
    }
    let (session, mut first_failure, mut with_nan) = (model.load()?, None, Vec::new());
    for sample in made_up_inputs(&ports) {
        let attempt = || -> Result<_> {
            let sample = sample?;
            let inputs = given.read(model.inputs(), |input| {
                let index = ports.iter().position(|port| port.name == input.name);
                Ok(sample[index.expect("one of its inputs")].view().to_tensor()?)
            })?;
            let outputs = session.run_data(&views(&inputs), RunOptions::new())?;
            let mut tensors = outputs.into_iter().filter_map(|output| output.into_tensor().ok());
            Ok((inputs, tensors.any(|t| t.dtype().is_float() && Statistics::of(t.view()).nan > 0)))
        };
        match attempt() {
            Ok((inputs, false)) => return Ok((inputs, true)),
            Ok((inputs, true)) => with_nan.push(inputs),
            Err(error) => drop(first_failure.get_or_insert(error)),
        }
        if with_nan.len() == MAX_TRIES_WITH_NAN {
            break;
        }
    }
    with_nan.into_iter().next().map(|inputs| (inputs, true)).ok_or_else(|| {
        let cause = first_failure.expect("there was a sample");
        anyhow!("the model runs on none of the made-up inputs, so use --inputs DIR; on the first, {cause:#}")
    })
}

/// The first gear, or else the least size above zero that each open axis may have.
fn usual_shape(model: &Model, input: &TensorInfo) -> Vec<usize> {
    let index = model.inputs().iter().position(|other| other == input).expect("one of its inputs");
    let size = |(at, axis): (usize, &Axis)| match axis {
        Axis::Fixed(size) => *size,
        Axis::Open(_) => model.input_range(index).map_or(1, |range| range[at].least.max(1)),
    };
    match model.gears() {
        Some(gears) => gears.shapes(0)[index].to_vec(),
        None => input.shape.iter().enumerate().map(size).collect(),
    }
}

/// One input for timing, of which the values hardly matter.
pub fn plain_input(model: &Model, input: &TensorInfo) -> Result<Tensor> {
    let (name, memory_limit) = (&input.name, model.memory_limit());
    ensure!(input.ranked, "input {name:?} may have any shape; use --input-shape or --input");
    let shape = usual_shape(model, input);
    if input.shape.iter().any(|axis| matches!(axis, Axis::Open(_))) {
        let open = tensor_type(input.dtype, &input.shape);
        note(&format!(
            "note: input {name:?} is {open}; using {shape:?} (see --input-shape, --axis)"
        ));
    }
    let bytes = shape.iter().fold(input.dtype.size(), |bytes, &axis| bytes.saturating_mul(axis));
    ensure!(
        bytes <= memory_limit,
        "input {name:?} of shape {shape:?} exceeds the memory limit of {}",
        size(memory_limit)
    );
    sample(input.dtype, &shape).with_context(|| format!("input {name:?}"))
}

/// Floats are the same pseudo-random values in `0..1` each time. Integers and booleans are one,
/// which is a valid token, an open attention mask and a safe divisor. Strings are empty.
fn sample(dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(dtype, shape)?;
    let mut random = fastrand::Rng::with_seed(0);
    match dtype {
        DType::F16 => tensor.as_mut_slice()?.fill_with(|| f16::from_f32(random.f32())),
        DType::BF16 => tensor.as_mut_slice()?.fill_with(|| bf16::from_f32(random.f32())),
        DType::F32 => tensor.as_mut_slice()?.fill_with(|| random.f32()),
        DType::F64 => tensor.as_mut_slice()?.fill_with(|| random.f64()),
        DType::String => {}
        _ => tensor.bytes_mut().iter_mut().step_by(dtype.size()).for_each(|lowest| *lowest = 1),
    }
    Ok(tensor)
}
