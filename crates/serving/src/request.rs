//! Inference requests and responses, free of any protocol.

use std::fmt::{self, Display};
use std::time::Duration;

use bytes::Bytes;
use despina::DType;

use crate::trace::{Trace, TraceContext};
use crate::{Parameter, Quoted, Result, datatype, failure, require, strings};

/// The engine's own limit, applied first so that no message has to print a longer shape.
const MAX_RANK: usize = 32;
/// For a tensor whose size a configuration only claims, such as a warm-up sample.
const MAX_MADE_UP_BYTES: usize = 1 << 30;

/// An input or an output.
#[derive(Clone, Debug)]
pub struct NamedTensor {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// Little-endian and row-major, at any alignment. For text, see [`strings`].
    pub data: Bytes,
}

impl NamedTensor {
    /// An input as a client describes it, with no data yet.
    pub fn describe(name: String, datatype: &str, shape: &[i64]) -> Result<Self> {
        let place = format_args!("input {}", Quoted(&name));
        let dtype = datatype::parse(datatype).map_err(|error| error.at(place))?;
        let rank = shape.len();
        require!(rank <= MAX_RANK, "{place} has {rank} dimensions, but the limit is {MAX_RANK}");
        let sizes = shape.iter().map(|&size| usize::try_from(size)).collect::<Result<_, _>>();
        let shape = sizes
            .map_err(|_| failure!(InvalidArgument, "{place} has a negative size in {shape:?}"))?;
        Ok(Self { name, dtype, shape, data: Bytes::new() })
    }

    /// Zeros, or empty strings.
    pub(crate) fn zeros(name: String, dtype: DType, shape: Vec<usize>) -> Result<Self> {
        let mut tensor = Self { name, dtype, shape, data: Bytes::new() };
        let size = tensor.byte_size()?;
        require!(
            size <= MAX_MADE_UP_BYTES,
            "{} would take {size} bytes, but the limit is {MAX_MADE_UP_BYTES}",
            Quoted(&tensor.name)
        );
        tensor.data = vec![0; size].into();
        Ok(tensor)
    }

    /// Checks that the data is as long as the type and shape say. `role` is for the message.
    pub(crate) fn check_data(&self, role: &str) -> Result<()> {
        let (name, shape) = (Quoted(&self.name), &self.shape);
        if self.dtype == DType::String {
            let checked = strings::check(&self.data, self.count()?);
            return checked.map_err(|error| error.at(format_args!("{role} {name}")));
        }
        let (needed, found) = (self.byte_size()?, self.data.len());
        require!(
            needed == found,
            "{role} {name} has {found} bytes of data, but {} {shape:?} takes {needed}",
            datatype::name(self.dtype)
        );
        Ok(())
    }

    /// The elements that the shape calls for.
    pub fn count(&self) -> Result<usize> {
        Ok(self.byte_size()? / self.element_size())
    }

    fn element_size(&self) -> usize {
        if self.dtype == DType::String { strings::LENGTH_SIZE } else { self.dtype.size() }
    }

    /// The bytes that the type and shape call for, where any strings are empty.
    pub fn byte_size(&self) -> Result<usize> {
        let size = self.shape.iter().try_fold(self.element_size(), |size, &n| size.checked_mul(n));
        size.ok_or_else(|| {
            let (name, shape) = (Quoted(&self.name), &self.shape);
            failure!(InvalidArgument, "the size of input {name} overflows: its shape is {shape:?}")
        })
    }
}

/// What a client asks of a model.
#[derive(Default)]
pub struct Request {
    /// The client's name for the request, which may be empty.
    pub id: String,
    pub inputs: Vec<NamedTensor>,
    /// The outputs wanted. None means all.
    pub outputs: Vec<String>,
    pub sequence: Sequence,
    /// 1 goes first. 0, or a level that the model lacks, means the model's default.
    pub priority: u64,
    /// How long it may wait in a queue, where the model's policy lets a request say.
    pub timeout: Option<Duration>,
    /// Those that mean nothing to the server, for the model. See [`Self::set_parameter`].
    pub parameters: Vec<(String, Parameter)>,
    /// Without one, the server's trace settings decide whether the request is traced.
    pub trace: Option<Trace>,
    /// The caller's place in a trace that spans several services.
    pub trace_context: Option<TraceContext>,
    /// It is a later part of a call, whose earlier parts would be wasted if it were refused for a
    /// long queue.
    pub continues_a_call: bool,
    /// Lets a run that is known to take microseconds happen on the caller's thread, before the
    /// call returns, as a move to another thread would cost more than the run.
    pub may_run_inline: bool,
}

/// A request's place in a sequence of requests that share state.
#[derive(Clone, Debug, Default)]
pub struct Sequence {
    pub id: Option<SequenceId>,
    pub start: bool,
    pub end: bool,
}

/// Never 0 or empty, which the protocols use for "no sequence".
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SequenceId {
    Number(u64),
    Text(String),
}

impl Display for SequenceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => Quoted(text).fmt(f),
        }
    }
}

/// A model's answer.
#[derive(Clone, Debug, Default)]
pub struct Response {
    /// In the order in which they were asked for, or else in that of the model's metadata.
    /// A Python model may leave some out.
    pub outputs: Vec<NamedTensor>,
    pub parameters: Vec<(String, Parameter)>,
}

impl From<Vec<NamedTensor>> for Response {
    fn from(outputs: Vec<NamedTensor>) -> Self {
        Self { outputs, parameters: Vec::new() }
    }
}

/// One of the answers to a request. Only a decoupled model gives several, or none.
#[derive(Debug)]
pub struct Part {
    /// `Ok(None)` only says that there will be no more.
    pub outcome: Result<Option<Response>>,
    /// True of the last, and of no other.
    pub is_final: bool,
}
