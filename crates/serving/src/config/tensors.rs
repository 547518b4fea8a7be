//! Completes the configured inputs, outputs and batch size from the model, and holds them to it.

use despina::{Axis, Container, TensorInfo};

use super::model_config::SchedulingChoice;
use super::{DataType, ModelConfig, ModelDynamicBatching, ModelTensorReshape};
use super::{ModelInput, ModelOutput};
use crate::signature::ANY;
use crate::{Quoted, Result, Signature, TensorSpec, datatype, failure, require};

/// The fields that a configured input and a configured output have in common.
struct Entry<'a> {
    name: &'a str,
    data_type: &'a mut i32,
    dims: &'a mut Vec<i64>,
    reshape: &'a mut Option<ModelTensorReshape>,
}

macro_rules! entries {
    ($tensors:expr) => {
        $tensors.iter_mut().map(|tensor| Entry {
            name: &tensor.name,
            data_type: &mut tensor.data_type,
            dims: &mut tensor.dims,
            reshape: &mut tensor.reshape,
        })
    };
}

/// A model that can batch gets `default_max_batch_size`, unless `config` decides otherwise.
pub(crate) fn complete_tensors(
    config: &mut ModelConfig,
    model: &despina::Model,
    default_max_batch_size: i32,
) -> Result<Signature> {
    complete_batching(config, model, default_max_batch_size)?;
    if config.input.is_empty() {
        let named = |info: &TensorInfo| ModelInput { name: info.name.clone(), ..<_>::default() };
        config.input = model.inputs().iter().map(named).collect();
    }
    if config.output.is_empty() {
        let named = |info: &TensorInfo| ModelOutput { name: info.name.clone(), ..<_>::default() };
        config.output = model.outputs().iter().map(named).collect();
    }
    let max_batch_size = config.max_batch_size as usize;
    let is_batched = max_batch_size > 0;
    let inputs = complete_all("input", entries!(config.input), model.inputs(), is_batched)?;
    let outputs = complete_all("output", entries!(config.output), model.outputs(), is_batched)?;
    for info in model.inputs() {
        let is_listed = inputs.iter().any(|spec| spec.name == info.name);
        require!(is_listed, "config.pbtxt does not list the model's input {}", Quoted(&info.name));
    }
    Ok(Signature { inputs, outputs, max_batch_size })
}

fn complete_batching(config: &mut ModelConfig, model: &despina::Model, default: i32) -> Result<()> {
    require!(config.max_batch_size >= 0, "max_batch_size is {}", config.max_batch_size);
    // As in Triton, a configuration that lists both is taken to be complete.
    if !config.input.is_empty() && !config.output.is_empty() {
        return Ok(());
    }
    // A container is either left out of the configuration, or refused later.
    let outputs = || model.outputs().iter().filter(|info| info.container == Container::Tensor);
    let tensors = || model.inputs().iter().chain(outputs());
    let can_batch = tensors().all(has_open_first_axis)
        && !model.inputs().is_empty()
        && outputs().all(|output| follows_the_inputs(output, model));
    let lists_every_axis = entries!(config.input).chain(entries!(config.output)).any(|entry| {
        let shape = entry.reshape.as_ref().map_or(&*entry.dims, |reshape| &reshape.shape);
        tensors().any(|info| info.name == entry.name && info.shape.len() == shape.len())
    });
    if config.max_batch_size == 0 && can_batch && !lists_every_axis {
        config.max_batch_size = default;
    }
    if config.max_batch_size > 1 && config.scheduling_choice.is_none() {
        let preferred_batch_size = vec![config.max_batch_size];
        let batching = ModelDynamicBatching { preferred_batch_size, ..Default::default() };
        config.scheduling_choice = Some(SchedulingChoice::DynamicBatching(batching));
    }
    Ok(())
}

fn has_open_first_axis(info: &TensorInfo) -> bool {
    matches!(info.shape.first(), Some(Axis::Open(_)))
}

/// Whether an open first axis can be taken for the batch. Where data can decide a size, as it does
/// the number of a detector's boxes, only an input's name for the axis shows that.
fn follows_the_inputs(output: &TensorInfo, model: &despina::Model) -> bool {
    let first = output.shape.first().filter(|axis| matches!(axis, Axis::Open(Some(_))));
    model.obstacle_to_planning().is_none()
        || first.is_some() && model.inputs().iter().any(|input| input.shape.first() == first)
}

fn complete_all<'a>(
    role: &str,
    entries: impl Iterator<Item = Entry<'a>>,
    in_model: &[TensorInfo],
    is_batched: bool,
) -> Result<Vec<TensorSpec>> {
    let mut specs = Vec::<TensorSpec>::new();
    for entry in entries {
        let name = Quoted(entry.name);
        require!(specs.iter().all(|spec| spec.name != entry.name), "{role} {name} is listed twice");
        let info = in_model.iter().find(|info| info.name == entry.name).ok_or_else(|| {
            let known: Vec<_> = in_model.iter().map(|i| Quoted(&i.name).to_string()).collect();
            let known = known.join(", ");
            failure!(InvalidArgument, "config.pbtxt lists {role} {name}, but the model has {known}")
        })?;
        let spec = complete(entry, info, is_batched);
        specs.push(spec.map_err(|error| error.at(format_args!("{role} {name}")))?);
    }
    Ok(specs)
}

fn complete(entry: Entry<'_>, info: &TensorInfo, is_batched: bool) -> Result<TensorSpec> {
    complete_type(entry.data_type, info)?;
    let size = |axis: &Axis| if let Axis::Fixed(size) = axis { *size as i64 } else { ANY };
    let actual: Vec<i64> = if info.ranked {
        info.shape.iter().map(size).collect()
    } else {
        require!(
            !entry.dims.is_empty(),
            "the model does not say how many axes it has, so config.pbtxt must give its dims"
        );
        let item = entry.reshape.as_ref().map_or(&*entry.dims, |reshape| &reshape.shape);
        vec![ANY; usize::from(is_batched) + item.len()]
    };
    require!(
        !is_batched || actual.first() == Some(&ANY),
        "its shape {actual:?} has no variable first axis to batch on, so max_batch_size must be 0"
    );
    let batch = &actual[..usize::from(is_batched)];
    let item = &actual[batch.len()..];
    if entry.dims.is_empty() {
        // The protocol has no tensor of rank 0, so one value goes as [1].
        *entry.dims = if item.is_empty() { vec![1] } else { item.to_vec() };
        if item.is_empty() && is_batched {
            entry.reshape.get_or_insert_default();
        }
    }
    let dims = &entry.dims[..];
    let reshaped = match entry.reshape {
        Some(reshape) => &reshape.shape[..],
        None if actual.is_empty() && dims == [1] => &[],
        None => dims,
    };
    require!(dims.iter().chain(reshaped).all(|&n| n >= ANY), "a size is below -1, which means any");
    require!(
        capacity(dims) == capacity(reshaped),
        "dims {dims:?} and reshape {reshaped:?} differ in their elements or their variable axes"
    );
    let model_shape = [batch, reshaped].concat();
    let agree = |(&ours, &theirs): (&i64, &i64)| ours == theirs || ours == ANY || theirs == ANY;
    require!(
        model_shape.len() == actual.len() && model_shape.iter().zip(&actual).all(agree),
        "config.pbtxt gives it the shape {model_shape:?}, but the model has {actual:?}; \
         dims leave out the first axis when max_batch_size is above 0, and only then"
    );
    let shape = [batch, dims].concat();
    Ok(TensorSpec { name: info.name.clone(), dtype: info.dtype, shape, model_shape })
}

fn complete_type(configured: &mut i32, info: &TensorInfo) -> Result<()> {
    let actual = datatype::in_config(info.dtype).filter(|_| info.container == Container::Tensor);
    let actual = actual.ok_or_else(|| {
        let hint = match info.container {
            Container::MapSequence(_) => {
                "; export the model with zipmap=False, or list only its other outputs in config.pbtxt"
            }
            _ => "",
        };
        failure!(Unsupported, "the protocol cannot carry {}{hint}", info.container.describe(info.dtype))
    })?;
    if *configured == i32::from(DataType::TypeInvalid) {
        *configured = actual.into();
    }
    require!(
        *configured == i32::from(actual),
        "config.pbtxt gives it {}, but the model has {}",
        DataType::try_from(*configured).unwrap_or_default().as_str_name(),
        actual.as_str_name()
    );
    Ok(())
}

/// The number of open axes, and the product of the others unless that overflows.
fn capacity(shape: &[i64]) -> (usize, Option<i64>) {
    let mut fixed = shape.iter().filter(|&&size| size != ANY);
    (shape.len() - fixed.clone().count(), fixed.try_fold(1i64, |all, &size| all.checked_mul(size)))
}
