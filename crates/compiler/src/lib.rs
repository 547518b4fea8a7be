//! From a model file to a plan, in four stages that each have a type.
//!
//! A [`SourceGraph`] is checked and folded, and is what an `.om` file holds. A [`FusedGraph`] is
//! still free of layouts and algorithms. A [`Program`] has the steps and the packed weights for one
//! device. A [`Plan`] has the kernels and the offsets for one set of input shapes.

mod bits;
mod constant;
mod construction;
mod contract;
mod control;
mod file;
mod fusion;
mod gears;
mod graph;
mod inference;
mod interface;
mod lower;
mod om;
pub mod onnx;
mod plan;
mod program;
mod sketch;
mod source;
mod store;
mod target;

pub use constant::Constant;
pub use contract::{AxisRange, Contract, Format};
pub use control::{Along, Control, Repeat};
pub use file::{ModelFile, Opened, open, parse, survey};
pub use fusion::FusedGraph;
pub use gears::{GearKind, Gears};
pub use graph::Origin;
pub use interface::{Aipp, Interface};
pub use onnx::{Missing, Survey};
pub use plan::{Location, Plan, PlannedStep, PlannedTensor, SingleStep};
pub use program::{Block, Program, Slot, SlotId, Step, Weight};
pub use sketch::Sketch;
pub use source::{Axis, FixedShapes, Metadata, Settings, SourceGraph, TensorInfo};
pub use store::Retained;
pub use target::Target;
