//! Operators: one module for each family, with its attributes, shape rule and kernel.

mod attributes;
mod call;
mod evaluate;
mod fact;
mod families;
mod op;
mod registry;

pub use attributes::{Attribute, Attributes};
pub use call::{Call, Host, HostRun, Inputs, Kernel, elements, elements_mut};
pub use evaluate::{evaluate, infer_with_values};
pub use fact::{Fact, Operands, SMALL_CONSTANT, Value};
pub use families::*;
pub use op::{Layouts, Op, Operand, Site};
pub use registry::{MAX_OUTPUTS, OPSETS, build, onnx_dtype, onnx_type_code};
