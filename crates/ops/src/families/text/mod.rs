//! Operators on strings.

use crate::registry::Operator;

pub(crate) const OPERATORS: &[Operator] = &[];
