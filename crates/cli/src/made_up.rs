//! Inputs for a model whose user has none at hand.

use std::cell::Cell;

use anyhow::{Result, anyhow, bail};
use despina::{Axis, Model, RunOptions, Statistics, Tensor};
use despina_serving::check::made_up_inputs;

use crate::bench::usual_shape;
use crate::inputs::{InputArgs, views};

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
