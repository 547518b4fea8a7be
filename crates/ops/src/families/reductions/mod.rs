//! Operators that work along axes: reductions, normalisations and losses.

mod mean;
mod normalization;

use crate::registry::{Operator, kernel};
pub use mean::Mean;
pub use normalization::{BatchNorm, LayerNorm, Softmax};

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("BatchNormalization", 5..=5, |a| kernel(BatchNorm::read(a)?)),
    Operator::new("GlobalAveragePool", 1..=1, |_| kernel(Mean::Spatial)),
    Operator::new("LayerNormalization", 2..=3, |a| kernel(LayerNorm::read(a)?)),
    Operator::new("ReduceMean", 1..=2, |a| kernel(Mean::read(a)?)),
    Operator::new("Softmax", 1..=1, |a| kernel(Softmax::read(a)?)),
];
