//! Attention and its companions, as ONNX and ONNX Runtime define them.

use crate::registry::Operator;

pub(crate) const OPERATORS: &[Operator] = &[];
