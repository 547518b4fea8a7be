//! Operators on images, volumes and signals.

mod conv;
mod pool;
pub(crate) mod window;

use crate::registry::{Operator, kernel};
pub use conv::{Conv, FoldedNorm};
pub use pool::{MaxPool, SumPool};

const FLOAT_VOLUMES: &str = "no float64; at most 3 spatial axes";

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("AveragePool", 1..=1, |a| kernel(SumPool::average(a)?)).limits(FLOAT_VOLUMES),
    Operator::new("Conv", 2..=3, |a| kernel(Conv::read(a)?)).limits(FLOAT_VOLUMES),
    Operator::new("LpPool", 1..=1, pool::lp_pool).limits(FLOAT_VOLUMES),
    Operator::new("MaxPool", 1..=1, |a| kernel(MaxPool::read(a)?)).limits("at most 3 spatial axes"),
];
