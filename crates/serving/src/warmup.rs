//! Runs a model's `model_warmup` samples on every instance, before the model is ready.

use std::sync::{Arc, mpsc};

use despina::DType;
use half::{bf16, f16};

use crate::backend::{Backend, Loading};
use crate::config::ModelWarmup;
use crate::config::model_warmup::Input;
use crate::config::model_warmup::input::InputDataType;
use crate::job::{Batch, Job};
use crate::responder::{Origin, Responder, Served};
use crate::scheduler::{SequenceInputs, SequenceMemory};
use crate::{NamedTensor, Quoted, Request, Result, Sequence, SequenceId};
use crate::{datatype, failure, memory, require};

pub(crate) fn run(
    loading: &Loading,
    served: &Arc<Served>,
    backend: &dyn Backend,
    sequence_inputs: Option<&SequenceInputs>,
) -> Result<()> {
    for sample in &loading.config.model_warmup {
        let warm_up = || {
            let sample = Sample::new(sample, loading, served, sequence_inputs)?;
            (0..loading.config.instances().count()).try_for_each(|n| sample.run_on(backend, n))
        };
        warm_up()
            .map_err(|error| error.at(format_args!("model_warmup {}", Quoted(&sample.name))))?;
    }
    Ok(())
}

struct Sample<'a> {
    served: &'a Arc<Served>,
    /// Of one batch item.
    inputs: Vec<NamedTensor>,
    added: Vec<NamedTensor>,
    sequence: Sequence,
    rows: u32,
    runs: u32,
}

impl<'a> Sample<'a> {
    fn new(
        sample: &ModelWarmup,
        loading: &Loading,
        served: &'a Arc<Served>,
        sequence_inputs: Option<&SequenceInputs>,
    ) -> Result<Self> {
        // Triton skips a sample whose batch size is 0.
        let (rows, limit) = (sample.batch_size, served.signature.max_batch_size.max(1));
        require!(rows as usize <= limit, "its batch_size is {rows}, but the model takes {limit}");
        let runs = if rows == 0 { 0 } else { sample.count.max(1) };
        let (mut sequence, mut added) = (Sequence::default(), Vec::new());
        if let Some(sequence_inputs) = sequence_inputs {
            sequence = Sequence { id: Some(SequenceId::Number(1)), start: true, end: true };
            let anonymous = Sequence { id: None, ..sequence };
            added = sequence_inputs.make(&anonymous, Some(&SequenceMemory::default()));
        }
        let mut inputs = Vec::new();
        for (name, input) in &sample.inputs {
            let place = format_args!("input {}", Quoted(name));
            let tensor = make(name, input, loading).map_err(|error| error.at(place))?;
            if let Some(control) = added.iter_mut().find(|added| added.name == *name) {
                *control = tensor;
            } else if loading.config.inputs_of_the_server().all(|made| made != name) {
                inputs.push(tensor);
            }
        }
        Ok(Self { served, inputs, added, sequence, rows, runs })
    }

    fn run_on(&self, backend: &dyn Backend, instance: usize) -> Result<()> {
        for _ in 0..self.runs {
            let (sender, errors) = mpsc::channel();
            let job = |_| {
                let (inputs, sequence) = (self.inputs.clone(), self.sequence.clone());
                let (mut request, sender) =
                    (Request { inputs, sequence, ..<_>::default() }, sender.clone());
                let reply =
                    Box::new(move |part: crate::Part| drop(sender.send(part.outcome.err())));
                let responder = Responder::accept(
                    self.served,
                    &mut request,
                    Origin::Server,
                    <_>::default(),
                    reply,
                )?;
                Ok(Job { added: self.added.clone(), ..Job::new(request, responder) })
            };
            let mut jobs = (0..self.rows).map(job).collect::<Result<Vec<_>>>()?;
            drop(sender);
            while !jobs.is_empty() {
                jobs = backend.execute(Batch::start(instance, jobs));
            }
            // The channel closes with the last final answer.
            if let Some(error) = errors.iter().flatten().next() {
                return Err(error);
            }
        }
        Ok(())
    }
}

fn make(name: &str, input: &Input, loading: &Loading) -> Result<NamedTensor> {
    let dims = input.dims.iter().map(|&size| usize::try_from(size)).collect::<Result<Vec<_>, _>>();
    let dims =
        dims.map_err(|_| failure!(InvalidArgument, "its dims {:?} are not fixed", input.dims))?;
    let shape = (loading.config.max_batch_size > 0).then_some(1).into_iter().chain(dims).collect();
    let dtype = datatype::from_config(input.data_type())?;
    let mut tensor = NamedTensor::zeros(name.to_owned(), dtype, shape)?;
    let share = memory::Share::of(tensor.data.len())?;
    match &input.input_data_type {
        Some(InputDataType::InputDataFile(file)) => {
            loading.folder.fill_from_file(&mut tensor, "warmup", file)?;
        }
        Some(InputDataType::RandomData(_)) if dtype != DType::String => {
            let mut data = Vec::with_capacity(tensor.data.len());
            (0..tensor.count()?).for_each(|_| push_random(dtype, &mut data));
            tensor.data = data.into();
        }
        _ => {}
    }
    tensor.data = memory::attach(tensor.data, share);
    Ok(tensor)
}

/// From 0 to 1, which suits an index and a mask as well as a pixel.
fn push_random(dtype: DType, data: &mut Vec<u8>) {
    match dtype {
        DType::F16 => data.extend(f16::from_f32(fastrand::f32()).to_le_bytes()),
        DType::BF16 => data.extend(bf16::from_f32(fastrand::f32()).to_le_bytes()),
        DType::F32 => data.extend(fastrand::f32().to_le_bytes()),
        DType::F64 => data.extend(fastrand::f64().to_le_bytes()),
        _ => data.extend(&fastrand::u64(0..=1).to_le_bytes()[..dtype.size()]),
    }
}
