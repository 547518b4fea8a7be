//! Operators on images, volumes and signals.

mod conv;
mod pool;
mod window;

use crate::registry::{Operator, kernel};
pub use conv::{Conv, FoldedNorm};
pub use pool::MaxPool;

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("Conv", 2..=3, |a| kernel(Conv::read(a)?)),
    Operator::new("MaxPool", 1..=1, |a| kernel(MaxPool::read(a)?)),
];
