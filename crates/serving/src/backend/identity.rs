//! Triton's `identity` back end: each `OUTPUTn` is `INPUTn`.

use std::collections::HashMap;
use std::thread;
use std::time::Duration;

use super::{Backend, Loaded, Loading, Strictness};
use crate::job::{Batch, Job};
use crate::{NamedTensor, Quoted, Result, TensorSpec, failure, require};

struct Identity {
    /// The names of an input and of the output that it becomes.
    pairs: Vec<(String, String)>,
    delay: Duration,
}

pub(super) fn load(loading: &mut Loading) -> Result<Loaded> {
    let signature = loading.settle()?;
    let numbered: HashMap<_, _> =
        signature.inputs.iter().rev().map(|i| (number_of(i), i)).collect();
    let pair = |output: &TensorSpec| {
        let (name, number) = (Quoted(&output.name), number_of(output));
        let input = numbered.get(number).ok_or_else(|| {
            failure!(InvalidArgument, "output {name} has no input of its number, as INPUT0 is")
        })?;
        let is_alike = input.dtype == output.dtype && input.model_shape == output.model_shape;
        require!(is_alike, "output {name} differs from {} in type or shape", Quoted(&input.name));
        Ok((input.name.clone(), output.name.clone()))
    };
    let pairs = signature.outputs.iter().map(pair).collect::<Result<_>>()?;
    let delay = loading.count_parameter("execute_delay_ms")?.unwrap_or(0);
    let backend = Box::new(Identity { pairs, delay: Duration::from_millis(delay as u64) });
    Ok(Loaded { backend, signature, strictness: Strictness::Exact, is_fallback: false })
}

/// The digits that end the tensor's name.
fn number_of(spec: &TensorSpec) -> &str {
    &spec.name[spec.name.trim_end_matches(|c: char| c.is_ascii_digit()).len()..]
}

impl Backend for Identity {
    fn execute(&self, batch: Batch) -> Vec<Job> {
        if !self.delay.is_zero() {
            thread::sleep(self.delay);
        }
        batch.run.mark_computed();
        for job in &batch.jobs {
            let echo = |(input, output): &(String, String)| {
                let input = job.inputs().find(|tensor| tensor.name == *input)?;
                Some(NamedTensor { name: output.clone(), ..input.clone() })
            };
            job.responder.respond(Ok(self
                .pairs
                .iter()
                .filter_map(echo)
                .collect::<Vec<_>>()
                .into()));
        }
        Vec::new()
    }

    fn has_steady_cost(&self) -> bool {
        self.delay.is_zero()
    }
}
