//! The first stage: a model that is checked and folded, and what it says about itself.

use std::collections::BTreeMap;
use std::fmt;

use despina_tensor::{Container, DType};

use crate::graph::Graph;
use crate::onnx::{NodeProto, count_operators};
use crate::{Constant, Contract, Interface};

pub struct SourceGraph {
    pub(crate) graph: Graph,
    /// The nodes that are left after folding, as the model wrote them. The graph may have several
    /// for each.
    pub(crate) protos: Vec<NodeProto>,
    /// What those nodes read and do not compute.
    pub constants: Vec<(String, Constant)>,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    pub metadata: Metadata,
    pub contract: Contract,
    /// Whether products are to round their operands to bfloat16. An `.om` file records it.
    pub bf16: bool,
}

impl SourceGraph {
    /// How many nodes of each operator there are.
    pub fn operators(&self) -> BTreeMap<String, usize> {
        count_operators(&self.protos)
    }
}

/// What the user chooses when a model is read.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub interface: Interface,
    pub shapes: FixedShapes,
    /// For random operators that have no seed of their own. Without it they differ in each load.
    pub seed: Option<u64>,
    /// Whether open axes of the same name may differ in size.
    pub untied: bool,
}

/// Sizes for the open axes of a model's inputs.
#[derive(Clone, Debug, Default)]
pub struct FixedShapes {
    pub by_input: BTreeMap<String, Vec<usize>>,
    pub by_axis_name: BTreeMap<String, usize>,
}

/// An input or an output of a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorInfo {
    /// The name in the model.
    pub name: String,
    /// The type of the elements.
    pub dtype: DType,
    /// The axes, outermost first.
    pub shape: Vec<Axis>,
    /// Whether it is a tensor with a known number of axes. If not, `shape` is empty.
    pub ranked: bool,
    /// Whether it is one tensor, or a sequence, a map or an optional.
    pub container: Container,
}

/// One axis of an input or an output. It displays as its size, its name, or `?`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Axis {
    /// The same size in every run.
    Fixed(usize),
    /// A size that each run chooses, with the model's name for it if it has one.
    Open(Option<String>),
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Open(name) => f.pad(name.as_deref().unwrap_or("?")),
        }
    }
}

/// What a model's author recorded in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The tool that wrote the model.
    pub producer_name: String,
    /// That tool's version.
    pub producer_version: String,
    /// The model's namespace, such as `org.example`.
    pub domain: String,
    /// The author's version number.
    pub model_version: i64,
    /// The model's documentation.
    pub description: String,
    /// The name of the main graph.
    pub graph_name: String,
    /// The main graph's documentation.
    pub graph_description: String,
    /// Free-form properties.
    pub custom: BTreeMap<String, String>,
    /// The version of each operator set, by domain. The standard one is `""`.
    pub opsets: BTreeMap<String, i64>,
}
