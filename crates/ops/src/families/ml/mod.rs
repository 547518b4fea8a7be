//! The classical models and transformers of `ai.onnx.ml`.

use crate::registry::Operator;

pub(crate) const OPERATORS: &[Operator] = &[];
