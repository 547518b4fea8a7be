//! Inference requests and responses, free of any protocol.

use bytes::Bytes;
use despina::DType;

use crate::{Quoted, Result, datatype, failure, require, strings};

/// The engine's own limit, applied first so that no message has to print a longer shape.
const MAX_RANK: usize = 32;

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

    /// The elements that the shape calls for.
    pub fn count(&self) -> Result<usize> {
        Ok(self.byte_size()? / self.element_size())
    }

    fn element_size(&self) -> usize {
        if self.dtype == DType::String { strings::LENGTH_SIZE } else { self.dtype.size() }
    }

    /// The bytes that the type and shape call for, where any strings are empty.
    pub(crate) fn byte_size(&self) -> Result<usize> {
        let size = self.shape.iter().try_fold(self.element_size(), |size, &n| size.checked_mul(n));
        size.ok_or_else(|| {
            let (name, shape) = (Quoted(&self.name), &self.shape);
            failure!(InvalidArgument, "the size of input {name} overflows: its shape is {shape:?}")
        })
    }
}

/// What a client asks of a model.
#[derive(Debug)]
pub struct Request {
    pub inputs: Vec<NamedTensor>,
    /// The outputs wanted. None means all.
    pub outputs: Vec<String>,
}

/// A model's answer.
#[derive(Debug)]
pub struct Response {
    /// In the order in which they were asked for, or else in that of the model's metadata.
    pub outputs: Vec<NamedTensor>,
}
