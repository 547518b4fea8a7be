//! Operators that work on each element by itself.

mod binary;
mod cast;
mod unary;

use despina_kernels::Activation;

use crate::registry::{Operator, kernel};
pub use binary::Binary;
pub use cast::Cast;
pub use unary::Unary;

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("Add", 2..=2, |_| kernel(Binary::Add)),
    Operator::new("Cast", 1..=1, |a| kernel(Cast::read(a)?)),
    Operator::new("Div", 2..=2, |_| kernel(Binary::Div)),
    Operator::new("Erf", 1..=1, |_| kernel(Unary(Activation::Erf))),
    Operator::new("Gelu", 1..=1, |a| kernel(Unary::gelu(a)?)),
    Operator::new("Mul", 2..=2, |_| kernel(Binary::Mul)),
    Operator::new("Pow", 2..=2, |_| kernel(Binary::Pow)),
    Operator::new("Relu", 1..=1, |_| kernel(Unary(Activation::Relu))),
    Operator::new("Sigmoid", 1..=1, |_| kernel(Unary(Activation::Sigmoid))),
    Operator::new("Sqrt", 1..=1, |_| kernel(Unary(Activation::Sqrt))),
    Operator::new("Sub", 2..=2, |_| kernel(Binary::Sub)),
    Operator::new("Tanh", 1..=1, |_| kernel(Unary(Activation::Tanh))),
];
