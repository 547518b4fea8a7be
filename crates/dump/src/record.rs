//! What a dump holds of one operator.

use despina_tensor::{DType, Tensor};

use crate::Statistics;

/// One operator in one run, or several that ran as one.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct DumpRecord {
    /// What it computes, such as `Conv+Add+Relu`. An input of the model is a `Data`.
    pub operator: String,
    /// The name of its last node.
    pub name: String,
    /// The names of all the model's nodes that it stands for.
    pub nodes: Vec<String>,
    /// The run of a model, unless it is a single operator.
    pub run: Option<DumpRun>,
    /// AscendCL's number for the device, and otherwise 0.
    pub device: u32,
    /// AscendCL's number for the stream, and otherwise 0.
    pub stream: u32,
    /// Rises along the graph.
    pub task: u64,
    /// In microseconds since 1970. No two records of a dump have the same.
    pub timestamp: u64,
    /// Its inputs, if they were asked for.
    pub inputs: Vec<DumpTensor>,
    /// Its outputs, if they were asked for.
    pub outputs: Vec<DumpTensor>,
    /// Whether it comes from a second run without fusion, and not from the one that gave the answer.
    pub unfused: bool,
    /// Whether it was kept because it turned finite inputs into NaN or infinity.
    pub overflow: bool,
    /// Its error, if it was kept because it failed.
    pub failure: Option<String>,
    /// The names of its inputs that are not constants.
    pub(crate) reads: Vec<String>,
    pub(crate) rounding: Rounding,
}

/// A run of a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DumpRun {
    /// The model's name.
    pub model: String,
    /// Tells apart models of one name.
    pub model_id: u64,
    /// How many runs of the model the dump had seen before.
    pub index: u64,
}

impl DumpRun {
    #[doc(hidden)]
    pub fn new(model: String, model_id: u64, index: u64) -> Self {
        Self { model, model_id, index }
    }
}

/// An input or an output of an operator, in the model's own shape and layout.
#[derive(Debug)]
#[non_exhaustive]
pub struct DumpTensor {
    /// Its name in the model. It is empty in a file from an NPU.
    pub name: String,
    /// Its place among the operator's inputs, or among its node's outputs.
    pub slot: usize,
    /// The type of the elements.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The elements, unless only statistics were asked for.
    pub values: Option<Tensor>,
    /// Only if they were asked for.
    pub statistics: Option<Statistics>,
}

/// The coarsest numbers with which a model computes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rounding {
    #[default]
    F32,
    F16,
    Bf16,
    Quantized,
}

impl Rounding {
    pub const ALL: [Self; 4] = [Self::F32, Self::F16, Self::Bf16, Self::Quantized];

    pub fn name(self) -> &'static str {
        ["f32", "f16", "bf16", "quantized"][self as usize]
    }

    pub(crate) fn of(dtype: DType) -> Self {
        match dtype {
            DType::F16 => Self::F16,
            DType::BF16 => Self::Bf16,
            _ => Self::F32,
        }
    }
}

impl DumpRecord {
    /// Roughly, for the bound on the queue.
    pub(crate) fn bytes(&self) -> usize {
        let tensors = self.inputs.iter().chain(&self.outputs);
        let bytes = |tensor: &DumpTensor| tensor.values.as_ref().map_or(0, |t| t.bytes().len());
        tensors.map(|tensor| bytes(tensor) + 256).sum::<usize>() + 512
    }
}
