//! Joins the jobs of a batch into one set of inputs, and splits the outputs among them again.

use bytes::Bytes;
use despina::DType;

use crate::config::batch_input::Kind;
use crate::config::{BatchInput, Interface, ModelConfig};
use crate::job::Job;
use crate::responder::wrong_rows;
use crate::{NamedTensor, Quoted, Result, Signature, datatype, failure, require, strings};

pub(super) struct Joining {
    ragged: Vec<String>,
    /// The inputs and outputs that have no axis in the graph, though the model batches.
    scalars: Vec<String>,
    /// A sequence's control inputs, each with the number of axes that the graph gives it.
    controls: Vec<(String, usize)>,
    helpers: Vec<Helper>,
    /// The outputs that are split by the shapes of an input, each with that input.
    scattered: Vec<(String, String)>,
}

/// A `batch_input`: a tensor that tells the model where the requests lie in a ragged input.
struct Helper {
    name: String,
    kind: Kind,
    dtype: DType,
    source: String,
}

impl Joining {
    pub fn new(config: &ModelConfig, signature: &Signature, interface: &Interface) -> Result<Self> {
        let sole_source = |sources: &[String]| match sources {
            [name] => signature.input(name).map(|spec| spec.name.clone()),
            _ => Err(failure!(InvalidArgument, "it must have one source_input")),
        };
        let mut helpers = Vec::new();
        for input in &config.batch_input {
            let source = sole_source(&input.source_input).map_err(|e| e.at("batch_input"))?;
            let (kind, dtype) = (input.kind(), helper_type(input)?);
            let helper =
                |name: &String| Helper { name: name.clone(), kind, dtype, source: source.clone() };
            helpers.extend(input.target_name.iter().map(helper));
        }
        let mut scattered = Vec::new();
        for output in &config.batch_output {
            let source = sole_source(&output.source_input).map_err(|e| e.at("batch_output"))?;
            for name in &output.target_name {
                signature.output(name).map_err(|error| error.at("batch_output"))?;
                scattered.push((name.clone(), source.clone()));
            }
        }
        let controls = config.sequence_batching().into_iter().flat_map(|s| &s.control_input);
        let with_rank = |name: &String| {
            let port = interface.inputs.iter().find(|port| port.name == *name)?;
            Some((name.clone(), port.shape.as_ref()?.len()))
        };
        let controls = controls.filter_map(|control| with_rank(&control.name)).collect();
        let ragged = signature.inputs.iter().filter(|spec| spec.is_ragged);
        let ragged = ragged.map(|spec| spec.name.clone()).collect();
        let ports = interface.inputs.iter().chain(&interface.outputs);
        let scalars = ports
            .filter(|port| signature.max_batch_size > 0 && port.shape.as_deref() == Some(&[]))
            .map(|port| port.name.clone())
            .collect();
        Ok(Self { ragged, scalars, controls, helpers, scattered })
    }

    pub fn leaves_one_job_as_it_is(&self) -> bool {
        let Self { ragged, scalars, controls, helpers, scattered } = self;
        ragged.is_empty()
            && scalars.is_empty()
            && controls.is_empty()
            && helpers.is_empty()
            && scattered.is_empty()
    }

    /// The jobs have the same inputs, in the same order.
    pub fn join(&self, jobs: &[Job]) -> Result<Vec<NamedTensor>> {
        let mut joined = Vec::new();
        for (index, first) in jobs[0].inputs().enumerate() {
            let parts = || jobs.iter().filter_map(|job| job.inputs().nth(index));
            let mut tensor = first.clone();
            if jobs.len() > 1 {
                tensor.data =
                    parts().map(|part| &part.data[..]).collect::<Vec<_>>().concat().into();
                tensor.shape[0] = parts().map(|part| part.shape[0]).sum();
            }
            if self.ragged.contains(&tensor.name) {
                tensor.shape = vec![parts().map(NamedTensor::count).sum::<Result<_>>()?];
            } else if self.scalars.contains(&tensor.name) {
                to_scalar(&mut tensor)?;
            } else if let Some((_, rank)) = self.controls.iter().find(|c| c.0 == tensor.name) {
                tensor.shape.resize(*rank, 1);
            }
            joined.push(tensor);
        }
        for helper in &self.helpers {
            joined.push(helper.make(&sources(jobs, &helper.source)?)?);
        }
        Ok(joined)
    }

    /// The outputs of each job.
    pub fn split(&self, outputs: Vec<NamedTensor>, jobs: &[Job]) -> Result<Vec<Vec<NamedTensor>>> {
        let mut shares = vec![Vec::new(); jobs.len()];
        for mut output in outputs {
            if self.scalars.contains(&output.name) {
                // It answers one row, so a larger batch is run again request by request.
                output.shape = vec![1];
            }
            let shapes = match self.scattered.iter().find(|(name, _)| *name == output.name) {
                Some((_, source)) => shapes_of_source(&output, &sources(jobs, source)?)?,
                None if jobs.len() == 1 => vec![output.shape.clone()],
                None => shapes_of_rows(&output, jobs)?,
            };
            let NamedTensor { name, dtype, mut data, .. } = output;
            for (share, shape) in shares.iter_mut().zip(shapes) {
                let mut part = NamedTensor { name: name.clone(), dtype, shape, data: Bytes::new() };
                let size = match dtype {
                    DType::String => strings::size_of_first(&data, part.count()?)?,
                    _ => part.byte_size()?,
                };
                part.data = data.split_to(size);
                share.push(part);
            }
        }
        Ok(shares)
    }
}

/// Fails unless every row has the same value, whereupon the requests run one by one.
fn to_scalar(input: &mut NamedTensor) -> Result<()> {
    let size = match input.dtype {
        DType::String => strings::size_of_first(&input.data, 1)?,
        dtype => dtype.size(),
    };
    let first = input.data.slice(..size);
    require!(
        input.data.chunks(size).all(|value| value == first),
        "the model takes one value of input {} for a whole batch, but its rows differ",
        Quoted(&input.name)
    );
    (input.shape, input.data) = (Vec::new(), first);
    Ok(())
}

fn helper_type(input: &BatchInput) -> Result<DType> {
    let dtype = datatype::from_config(input.data_type()).map_err(|e| e.at("batch_input"))?;
    let is_allowed = matches!(dtype, DType::I32 | DType::I64 | DType::F32);
    require!(is_allowed, "a batch_input must be TYPE_INT32, TYPE_INT64 or TYPE_FP32");
    Ok(dtype)
}

/// Each job's input of that name.
fn sources<'a>(jobs: &'a [Job], name: &str) -> Result<Vec<&'a NamedTensor>> {
    let found = jobs.iter().map(|job| job.inputs().find(|input| input.name == name));
    found.collect::<Option<_>>().ok_or_else(|| {
        failure!(InvalidArgument, "input {} is missing, but the batch is built on it", Quoted(name))
    })
}

fn shapes_of_rows(output: &NamedTensor, jobs: &[Job]) -> Result<Vec<Vec<usize>>> {
    let rows = jobs.iter().map(Job::rows).sum();
    match output.shape.split_first() {
        Some((&first, item)) if first == rows => {
            Ok(jobs.iter().map(|job| [&[job.rows()], item].concat()).collect())
        }
        _ => Err(wrong_rows(output, rows)),
    }
}

fn shapes_of_source(output: &NamedTensor, sources: &[&NamedTensor]) -> Result<Vec<Vec<usize>>> {
    let expected = sources.iter().map(|source| source.count()).sum::<Result<usize>>()?;
    let (name, found) = (Quoted(&output.name), output.count()?);
    if found != expected {
        return Err(failure!(
            Internal,
            "output {name} has {found} elements, but its batch_output's source has {expected}"
        ));
    }
    Ok(sources.iter().map(|source| source.shape.clone()).collect())
}

impl Helper {
    fn make(&self, sources: &[&NamedTensor]) -> Result<NamedTensor> {
        let counts = sources.iter().map(|source| source.count()).collect::<Result<Vec<_>>>()?;
        let totals = counts.iter().scan(0, |total, count| {
            *total += count;
            Some(*total)
        });
        let items = sources.iter().filter_map(|source| source.shape.split_first());
        let item_shapes = items.clone().flat_map(|(&rows, item)| item.repeat(rows));
        let values: Vec<usize> = match self.kind {
            Kind::BatchElementCount => counts.clone(),
            Kind::BatchAccumulatedElementCount => totals.collect(),
            Kind::BatchAccumulatedElementCountWithZero => [0].into_iter().chain(totals).collect(),
            Kind::BatchMaxElementCountAsShape => vec![0; counts.iter().copied().max().unwrap_or(0)],
            Kind::BatchItemShape | Kind::BatchItemShapeFlatten => item_shapes.collect(),
        };
        let shape = match self.kind {
            Kind::BatchItemShape => {
                let rows = items.map(|(rows, _)| rows).sum();
                vec![rows, values.len().checked_div(rows).unwrap_or(0)]
            }
            _ => vec![values.len()],
        };
        let limit = match self.dtype {
            DType::F32 => 1 << f32::MANTISSA_DIGITS,
            DType::I32 => i32::MAX as usize,
            _ => i64::MAX as usize,
        };
        require!(
            values.iter().all(|&value| value <= limit),
            "the inputs are too large for the batch_input {}, which counts to {limit}",
            Quoted(&self.name)
        );
        let data: Vec<u8> = match self.dtype {
            DType::F32 => values.iter().flat_map(|&n| (n as f32).to_le_bytes()).collect(),
            DType::I32 => values.iter().flat_map(|&n| (n as i32).to_le_bytes()).collect(),
            _ => values.iter().flat_map(|&n| (n as i64).to_le_bytes()).collect(),
        };
        Ok(NamedTensor { name: self.name.clone(), dtype: self.dtype, shape, data: data.into() })
    }
}
