//! Operators that make, move or pick elements, and compute nothing with them.

mod indexing;
mod shape;
mod transpose;
mod view;

use crate::registry::{ANY, Operator, kernel};
pub use indexing::{Concat, Gather, Slice};
pub use shape::{Materialize, Shape};
pub use transpose::{Relayout, Transpose};
pub use view::View;

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("Concat", 1..=ANY, |a| kernel(Concat::read(a)?)),
    Operator::new("Flatten", 1..=1, |a| kernel(View::flatten(a)?)),
    Operator::new("Gather", 2..=2, |a| kernel(Gather::read(a)?)),
    Operator::new("Identity", 1..=1, |_| kernel(View::Identity)),
    Operator::new("Reshape", 2..=2, |a| kernel(View::reshape(a)?)),
    Operator::new("Shape", 1..=1, |a| kernel(Shape::read(a)?)),
    Operator::new("Slice", 3..=5, |_| kernel(Slice)),
    Operator::new("Squeeze", 1..=2, |_| kernel(View::Squeeze { axes: None })),
    Operator::new("Transpose", 1..=1, |a| kernel(Transpose::read(a)?)),
    Operator::new("Unsqueeze", 2..=2, |_| kernel(View::Unsqueeze)),
];
