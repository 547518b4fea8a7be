//! The inputs and outputs that a configuration promises.

use std::collections::{HashMap, HashSet};

use super::model_sequence_batching::State;
use super::{DataType, ModelConfig, ModelInput, ModelOutput, ModelTensorReshape};
use crate::signature::ANY;
use crate::{Quoted, Result, Signature, TensorSpec, datatype, require};

/// A request's names are looked up one by one.
const MAX_TENSORS: usize = 10_000;

pub(crate) fn signature(config: &ModelConfig) -> Result<Signature> {
    require!(config.max_batch_size >= 0, "max_batch_size is {}", config.max_batch_size);
    let most = config.input.len().max(config.output.len());
    require!(
        most <= MAX_TENSORS,
        "it has {most} inputs or outputs, but the limit is {MAX_TENSORS}"
    );
    let max_batch_size = config.max_batch_size as usize;
    let is_batched = max_batch_size > 0;
    // What a client sends for one of these gives way to what the server makes.
    let is_made = |name: &str| config.inputs_of_a_sequence().any(|made| made == name);
    let input = |input: &ModelInput| {
        let ModelInput { name, dims, reshape, .. } = input;
        let spec = spec("input", name, input.data_type(), dims, reshape.as_ref(), is_batched)?;
        let is_ragged = input.allow_ragged_batch && is_batched;
        Ok(TensorSpec { is_optional: input.optional || is_made(name), is_ragged, ..spec })
    };
    let output = |output: &ModelOutput| {
        let ModelOutput { name, dims, reshape, .. } = output;
        spec("output", name, output.data_type(), dims, reshape.as_ref(), is_batched)
    };
    let state = |state: &State| {
        spec("state", &state.output_name, state.data_type(), &state.dims, None, is_batched)
    };
    let signature = Signature {
        inputs: config.input.iter().map(input).collect::<Result<_>>()?,
        outputs: config.output.iter().map(output).collect::<Result<_>>()?,
        max_batch_size,
        state_outputs: config.states().iter().map(state).collect::<Result<_>>()?,
    };
    let listed = config.input.iter().map(|input| &*input.name).filter(|name| !is_made(name));
    refuse_repeats("input", listed.chain(config.inputs_of_the_server()))?;
    refuse_repeats("output", config.output.iter().map(|output| &*output.name))?;
    refuse_repeats("state output", config.states().iter().map(|state| &*state.output_name))?;
    Ok(signature)
}

/// Triton takes an output that is listed twice. That is harmless if both say the same.
pub(crate) fn drop_repeated_outputs(config: &mut ModelConfig) {
    let mut seen = HashMap::new();
    config.output.retain(|output| {
        seen.insert(output.name.clone(), output.clone()).is_none_or(|earlier| earlier != *output)
    });
}

fn refuse_repeats<'a>(role: &str, names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        require!(!name.is_empty(), "one {role} in config.pbtxt has no name");
        require!(seen.insert(name), "{role} {} is listed twice", Quoted(name));
    }
    Ok(())
}

fn spec(
    role: &str,
    name: &str,
    data_type: DataType,
    dims: &[i64],
    reshape: Option<&ModelTensorReshape>,
    is_batched: bool,
) -> Result<TensorSpec> {
    let place = format_args!("{role} {}", Quoted(name));
    let dtype = datatype::from_config(data_type).map_err(|error| error.at(place))?;
    require!(!dims.is_empty(), "{place} has no dims; one value is dims: [ 1 ]");
    let reshaped = reshape.map_or(dims, |reshape| &reshape.shape);
    let are_sizes = dims.iter().chain(reshaped).all(|&size| size >= ANY);
    require!(are_sizes, "{place}: a size is below -1, which means any");
    require!(
        capacity(dims) == capacity(reshaped),
        "{place}: dims {dims:?} and reshape {reshaped:?} differ in their elements or their \
         variable axes"
    );
    let batch: &[i64] = if is_batched { &[ANY] } else { &[] };
    Ok(TensorSpec {
        name: name.to_owned(),
        dtype,
        shape: [batch, dims].concat(),
        model_shape: [batch, reshaped].concat(),
        is_optional: false,
        is_ragged: false,
    })
}

/// The number of open axes, and the product of the others unless that overflows.
fn capacity(shape: &[i64]) -> (usize, Option<i64>) {
    let mut fixed = shape.iter().filter(|&&size| size != ANY);
    (shape.len() - fixed.clone().count(), fixed.try_fold(1i64, |all, &size| all.checked_mul(size)))
}
