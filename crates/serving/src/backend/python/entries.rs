//! Tensors, requests and responses in the form that they have in a message.
//!
//! Reading one fails in two ways: the outer result is the channel's, and the inner one the model's.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::channel::Reader;
use crate::config::DataType;
use crate::job::Job;
use crate::{Code, Error, NamedTensor, Parameter, Request, Response, Result, SequenceId};
use crate::{datatype, failure};

const SEQUENCE_START: u64 = 1;
const SEQUENCE_END: u64 = 2;

/// `TritonError`'s names. It also has `UNKNOWN`.
const CODES: [(Code, &str); 7] = [
    (Code::Internal, "INTERNAL"),
    (Code::NotFound, "NOT_FOUND"),
    (Code::InvalidArgument, "INVALID_ARG"),
    (Code::Unavailable, "UNAVAILABLE"),
    (Code::Unsupported, "UNSUPPORTED"),
    (Code::AlreadyExists, "ALREADY_EXISTS"),
    (Code::Cancelled, "CANCELLED"),
];

type Parameters = Map<String, Value>;

/// The name, the number of its [`DataType`], the shape, and the size of the data.
#[derive(Serialize, Deserialize)]
struct TensorEntry(String, i32, Vec<usize>, usize);

/// The id, the sequence's id and flags, the timeout in microseconds, the parameters, the names of
/// the outputs, and the inputs.
#[derive(Serialize, Deserialize)]
pub(super) struct RequestEntry(String, Value, u64, u64, Parameters, Vec<String>, Vec<TensorEntry>);

/// The outputs and the parameters, or else an error's code and message.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ResponseEntry(Vec<TensorEntry>, Parameters, Option<(String, String)>);

impl RequestEntry {
    /// Adds the inputs' data to `payload`.
    pub fn describe(job: &Job, payload: &mut Vec<Bytes>) -> Self {
        let Request { id, sequence, timeout, parameters, .. } = &job.request;
        let sequence_id = match &sequence.id {
            Some(SequenceId::Number(number)) => (*number).into(),
            Some(SequenceId::Text(text)) => text.as_str().into(),
            None => 0.into(),
        };
        Self(
            id.clone(),
            sequence_id,
            u64::from(sequence.start) * SEQUENCE_START + u64::from(sequence.end) * SEQUENCE_END,
            timeout.map_or(0, |timeout| timeout.as_micros() as u64),
            describe_parameters(parameters),
            job.responder.needed_outputs().map(String::from).collect(),
            describe_tensors(job.inputs(), payload),
        )
    }

    pub fn read(self, channel: &mut Reader) -> io::Result<Result<Request>> {
        let Self(id, sequence_id, flags, timeout, parameters, outputs, inputs) = self;
        Ok(read_tensors(inputs, channel)?.and_then(|inputs| {
            let mut request = Request { id, inputs, outputs, ..Request::default() };
            request.sequence.start = flags & SEQUENCE_START != 0;
            request.sequence.end = flags & SEQUENCE_END != 0;
            request.timeout = (timeout > 0).then(|| Duration::from_micros(timeout));
            request.set_parameter("sequence_id", parameter(sequence_id))?;
            // As in Triton, they are all for the other model, whatever their names.
            request.parameters = read_parameters(parameters);
            Ok(request)
        }))
    }
}

impl ResponseEntry {
    /// Adds the outputs' data to `payload`.
    pub fn describe(outcome: Result<Option<Response>>, payload: &mut Vec<Bytes>) -> Self {
        match outcome {
            Ok(Some(Response { outputs, parameters })) => Self(
                describe_tensors(outputs.iter(), payload),
                describe_parameters(&parameters),
                None,
            ),
            Ok(None) => Self::default(),
            Err(Error { code, message }) => {
                let name = CODES.iter().find(|row| row.0 == code).map_or("UNKNOWN", |row| row.1);
                Self(Vec::new(), Map::new(), Some((name.into(), message)))
            }
        }
    }

    pub fn read(self, channel: &mut Reader) -> io::Result<Result<Response>> {
        let Self(outputs, parameters, error) = self;
        let outputs = read_tensors(outputs, channel)?;
        if let Some((name, message)) = error {
            let code = CODES.iter().find(|row| row.1 == name).map_or(Code::Internal, |row| row.0);
            return Ok(Err(Error { code, message }));
        }
        let checked = outputs.and_then(|outputs| {
            outputs.iter().try_for_each(|output| output.check_data("output"))?;
            Ok(Response { outputs, parameters: read_parameters(parameters) })
        });
        Ok(checked.map_err(|error| failure!(Internal, "{error}")))
    }
}

fn describe_tensors<'a>(
    tensors: impl Iterator<Item = &'a NamedTensor>,
    payload: &mut Vec<Bytes>,
) -> Vec<TensorEntry> {
    let describe = |NamedTensor { name, dtype, shape, data }: &NamedTensor| {
        payload.push(data.clone());
        let number = datatype::in_config(*dtype).unwrap_or_default().into();
        TensorEntry(name.clone(), number, shape.clone(), data.len())
    };
    tensors.map(describe).collect()
}

fn read_tensors(
    entries: Vec<TensorEntry>,
    channel: &mut Reader,
) -> io::Result<Result<Vec<NamedTensor>>> {
    let mut tensors = Vec::with_capacity(entries.len());
    for TensorEntry(name, number, shape, size) in entries {
        let data = channel.data(size)?;
        let dtype = datatype::from_config(DataType::try_from(number).unwrap_or_default());
        tensors.push(dtype.map(|dtype| NamedTensor { name, dtype, shape, data }));
    }
    Ok(tensors.into_iter().collect())
}

fn describe_parameters(parameters: &[(String, Parameter)]) -> Parameters {
    let value = |parameter: &Parameter| match parameter {
        Parameter::Bool(flag) => Value::from(*flag),
        Parameter::Signed(number) => Value::from(*number),
        Parameter::Unsigned(number) => Value::from(*number),
        Parameter::Real(number) => Value::from(*number),
        Parameter::Text(text) => Value::from(text.as_str()),
    };
    parameters.iter().map(|(name, parameter)| (name.clone(), value(parameter))).collect()
}

fn read_parameters(parameters: Parameters) -> Vec<(String, Parameter)> {
    parameters.into_iter().map(|(name, value)| (name, parameter(value))).collect()
}

fn parameter(value: Value) -> Parameter {
    match value {
        Value::Bool(flag) => Parameter::Bool(flag),
        Value::String(text) => Parameter::Text(text),
        number => (number.as_i64().map(Parameter::Signed))
            .or(number.as_u64().map(Parameter::Unsigned))
            .unwrap_or(Parameter::Real(number.as_f64().unwrap_or(f64::NAN))),
    }
}
