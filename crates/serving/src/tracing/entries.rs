//! The JSON objects of Triton's trace files.

use std::fmt::{self, Display};
use std::time::Instant;

use bytemuck::{Pod, pod_read_unaligned};
use despina::DType;
use half::{bf16, f16};
use serde::{Serialize, Serializer};

use crate::{NamedTensor, datatype, strings};

pub(super) struct Entry {
    /// Of the trace that it belongs to.
    pub id: u64,
    pub event: Event,
}

pub(super) enum Event {
    Request { model: String, version: u64, request_id: String, parent: Option<u64> },
    Stamp(&'static str, Instant),
    Tensor(&'static str, NamedTensor),
}

impl Entry {
    /// About how much memory it holds.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + match &self.event {
                Event::Request { request_id, .. } => request_id.len(),
                Event::Stamp(..) => 0,
                Event::Tensor(_, tensor) => tensor.data.len(),
            }
    }

    /// Times count from `epoch`.
    pub fn object(&self, epoch: Instant) -> impl Serialize {
        let id = self.id;
        match &self.event {
            Event::Request { model, version, request_id, parent } => Object::Request {
                id,
                model_name: model,
                model_version: *version,
                request_id,
                parent_id: *parent,
            },
            Event::Stamp(name, time) => {
                let ns = (*time - epoch).as_nanos() as u64;
                Object::Stamps { id, timestamps: [Stamp { name, ns }] }
            }
            Event::Tensor(activity, tensor) => {
                let sizes: Vec<_> = tensor.shape.iter().map(usize::to_string).collect();
                let (name, dtype) = (&tensor.name, datatype::name(tensor.dtype));
                let tensor = Tensor { name, data: Elements(tensor), shape: sizes.join(","), dtype };
                Object::Tensor { id, activity, tensor }
            }
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Object<'a> {
    Request {
        id: u64,
        model_name: &'a str,
        model_version: u64,
        #[serde(skip_serializing_if = "str::is_empty")]
        request_id: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        parent_id: Option<u64>,
    },
    Stamps {
        id: u64,
        timestamps: [Stamp<'a>; 1],
    },
    Tensor {
        id: u64,
        activity: &'a str,
        tensor: Tensor<'a>,
    },
}

#[derive(Serialize)]
struct Stamp<'a> {
    name: &'a str,
    ns: u64,
}

#[derive(Serialize)]
struct Tensor<'a> {
    name: &'a str,
    data: Elements<'a>,
    shape: String,
    dtype: &'a str,
}

/// One string, with commas between the elements.
struct Elements<'a>(&'a NamedTensor);

impl Serialize for Elements<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Display for Elements<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let data = &self.0.data[..];
        match self.0.dtype {
            DType::Bool => join(f, data.iter().map(|&byte| u8::from(byte != 0))),
            DType::U8 => join(f, data.iter()),
            DType::U16 => join(f, numbers::<u16>(data)),
            DType::U32 => join(f, numbers::<u32>(data)),
            DType::U64 => join(f, numbers::<u64>(data)),
            DType::I8 => join(f, numbers::<i8>(data)),
            DType::I16 => join(f, numbers::<i16>(data)),
            DType::I32 => join(f, numbers::<i32>(data)),
            DType::I64 => join(f, numbers::<i64>(data)),
            DType::F16 => join(f, numbers(data).map(f16::from_bits)),
            DType::BF16 => join(f, numbers(data).map(bf16::from_bits)),
            DType::F32 => join(f, numbers::<f32>(data)),
            DType::F64 => join(f, numbers::<f64>(data)),
            DType::String => {
                let texts = strings::elements(data).flatten().map(String::from_utf8_lossy);
                join(f, texts.map(serde_json::Value::from))
            }
            // The protocol has no other type.
            _ => Ok(()),
        }
    }
}

fn numbers<T: Pod>(data: &[u8]) -> impl Iterator<Item = T> {
    data.chunks_exact(size_of::<T>()).map(pod_read_unaligned)
}

fn join(f: &mut fmt::Formatter<'_>, items: impl Iterator<Item: Display>) -> fmt::Result {
    let comma = |index| if index == 0 { "" } else { "," };
    items.enumerate().try_for_each(|(index, item)| write!(f, "{}{item}", comma(index)))
}
