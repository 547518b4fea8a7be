//! One operator's file: the length of a header, the header, then the inputs' and outputs' bytes.
//!
//! The format has no place for a tensor's name, or for much else that a comparison needs. Those are
//! among the header's free-form attributes, which other readers pass over.

use despina_tensor::DType;
use prost::Message;

use crate::{DumpRecord, DumpTensor};

/// The value of the attribute `despina`. It rises only if old readers would misread a file.
pub const VERSION: &str = "1";
/// The format of a dense row-major tensor. Those before it are NCHW and NHWC.
pub const ND: i32 = 2;

/// The header. Fields that no reader of ours needs are left out.
#[derive(Message)]
pub struct DumpData {
    #[prost(string, tag = "1")]
    pub version: String,
    #[prost(uint64, tag = "2")]
    pub dump_time: u64,
    #[prost(message, repeated, tag = "3")]
    pub output: Vec<OpOutput>,
    #[prost(message, repeated, tag = "4")]
    pub input: Vec<OpInput>,
    #[prost(message, repeated, tag = "5")]
    pub buffer: Vec<Block>,
    #[prost(string, tag = "6")]
    pub op_name: String,
    #[prost(message, repeated, tag = "7")]
    pub attr: Vec<OpAttr>,
    #[prost(message, repeated, tag = "8")]
    pub space: Vec<Block>,
}

#[derive(Message)]
pub struct OpOutput {
    #[prost(int32, tag = "1")]
    pub data_type: i32,
    #[prost(int32, tag = "2")]
    pub format: i32,
    #[prost(message, optional, tag = "3")]
    pub shape: Option<Shape>,
    #[prost(message, optional, tag = "4")]
    pub original_op: Option<OriginalOp>,
    #[prost(uint64, tag = "6")]
    pub size: u64,
    #[prost(message, optional, tag = "7")]
    pub original_shape: Option<Shape>,
}

#[derive(Message)]
pub struct OpInput {
    #[prost(int32, tag = "1")]
    pub data_type: i32,
    #[prost(int32, tag = "2")]
    pub format: i32,
    #[prost(message, optional, tag = "3")]
    pub shape: Option<Shape>,
    #[prost(uint64, tag = "5")]
    pub size: u64,
    #[prost(message, optional, tag = "6")]
    pub original_shape: Option<Shape>,
}

#[derive(Clone, Message)]
pub struct Shape {
    #[prost(uint64, repeated, tag = "1")]
    pub dim: Vec<u64>,
}

#[derive(Message)]
pub struct OriginalOp {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint32, tag = "2")]
    pub output_index: u32,
    #[prost(int32, tag = "3")]
    pub data_type: i32,
    #[prost(int32, tag = "4")]
    pub format: i32,
}

#[derive(Message)]
pub struct OpAttr {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

/// An NPU's buffer or workspace.
#[derive(Message)]
pub struct Block {
    #[prost(uint64, tag = "3")]
    pub size: u64,
}

/// These are not the numbers of `aclDataType`.
const TYPE_CODES: [(DType, i32); 13] = [
    (DType::F32, 1),
    (DType::F16, 2),
    (DType::I8, 3),
    (DType::U8, 4),
    (DType::I16, 5),
    (DType::U16, 6),
    (DType::I32, 7),
    (DType::I64, 8),
    (DType::U32, 9),
    (DType::U64, 10),
    (DType::Bool, 11),
    (DType::F64, 12),
    (DType::BF16, 27),
];

pub fn type_of(code: i32) -> Option<DType> {
    TYPE_CODES.iter().find(|(_, own)| *own == code).map(|(dtype, _)| *dtype)
}

fn code_of(dtype: DType) -> Option<i32> {
    TYPE_CODES.iter().find(|(own, _)| *own == dtype).map(|(_, code)| *code)
}

fn bytes_of(tensor: &DumpTensor) -> &[u8] {
    tensor.values.as_ref().map_or(&[], |values| values.bytes())
}

/// The parts of a record's file, given its [`header`].
pub fn parts<'a>(header: &'a [u8], record: &'a DumpRecord) -> Vec<&'a [u8]> {
    [header].into_iter().chain(record.inputs.iter().chain(&record.outputs).map(bytes_of)).collect()
}

/// With its length before it.
pub fn header(record: &DumpRecord) -> Vec<u8> {
    // The types that the format lacks all take a byte, and an attribute names them.
    let describe = |tensor: &DumpTensor| {
        let shape = Some(Shape { dim: tensor.shape.iter().map(|&size| size as u64).collect() });
        let data_type = code_of(tensor.dtype).or(code_of(DType::U8)).unwrap_or_default();
        (data_type, shape.clone(), shape, bytes_of(tensor).len() as u64)
    };
    let input =
        record.inputs.iter().map(describe).map(|(data_type, shape, original_shape, size)| {
            OpInput { data_type, format: ND, shape, size, original_shape }
        });
    let output = record.outputs.iter().map(|tensor| {
        let (data_type, shape, original_shape, size) = describe(tensor);
        let (name, output_index) = (record.name.clone(), tensor.slot as u32);
        let original_op = Some(OriginalOp { name, output_index, data_type, format: ND });
        OpOutput { data_type, format: ND, shape, original_op, size, original_shape }
    });
    let header = DumpData {
        version: "2.0".into(),
        dump_time: record.timestamp,
        op_name: record.name.clone(),
        input: input.collect(),
        output: output.collect(),
        attr: attributes(record),
        ..DumpData::default()
    };
    let header = header.encode_to_vec();
    [&(header.len() as u64).to_le_bytes()[..], &header].concat()
}

fn attributes(record: &DumpRecord) -> Vec<OpAttr> {
    let mut attributes = Vec::new();
    let mut add = |name: &str, value: &dyn ToString| {
        attributes.push(OpAttr { name: name.into(), value: value.to_string() });
    };
    add("despina", &VERSION);
    add("operator", &record.operator);
    add("device", &record.device);
    add("stream", &record.stream);
    add("task", &record.task);
    add("rounding", &record.rounding.name());
    if let Some(run) = &record.run {
        add("model", &run.model);
        add("model_id", &run.model_id);
        add("run", &run.index);
    }
    record.nodes.iter().for_each(|node| add("node", node));
    record.reads.iter().for_each(|name| add("reads", name));
    record.failure.iter().for_each(|error| add("failure", error));
    for (flag, is_set) in [("unfused", record.unfused), ("overflow", record.overflow)] {
        if is_set {
            add(flag, &true);
        }
    }
    for (side, tensors) in [("input", &record.inputs), ("output", &record.outputs)] {
        for (index, tensor) in tensors.iter().enumerate() {
            add(&format!("{side}.{index}"), &tensor.name);
            if code_of(tensor.dtype).is_none() {
                add(&format!("{side}.{index}.type"), &tensor.dtype);
            }
        }
    }
    attributes
}
