//! Operators on quantised tensors.

use crate::registry::Operator;

pub(crate) const OPERATORS: &[Operator] = &[];
