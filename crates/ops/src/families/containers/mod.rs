//! Sequences and optionals.

use crate::registry::Operator;

pub(crate) const OPERATORS: &[Operator] = &[];
