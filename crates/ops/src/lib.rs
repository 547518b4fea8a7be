//! Operators: one module for each family, with its attributes, shape rule and kernel.

mod attributes;
mod builder;
mod call;
mod eager;
mod evaluate;
mod fact;
mod failure;
mod families;
mod op;
mod registry;
mod type_codes;
mod upgrade;

pub use attributes::{Attribute, Attributes};
pub use builder::{Builder, Sink, Wire};
pub use call::{Call, Host, HostRun, Inputs, Kernel, elements, elements_mut};
pub use eager::{Eager, EagerCall};
pub use evaluate::{evaluate, evaluate_on, infer_with_values};
pub use fact::{Fact, Operands, SMALL_CONSTANT, Value};
pub use failure::failure;
pub use families::*;
pub use op::{Layouts, Op, Operand, Site};
pub use registry::{Definition, MAX_OUTPUTS, OPSETS, Operator, check_opset, operators, read};
pub use type_codes::{onnx_dtype, onnx_type_code};
