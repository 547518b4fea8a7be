//! Matrix products, and what is made of them.

mod attention;
mod matmul;
pub(crate) mod weights;

use crate::registry::{Operator, kernel};
pub use attention::{Attention, MASK};
pub use matmul::{Batch, MatMul, MatMulGeometry};
pub use weights::{BIAS, RESIDUAL, WEIGHTS};

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("Gemm", 2..=3, |a| kernel(MatMul::gemm(a)?)),
    Operator::new("MatMul", 2..=2, |_| kernel(MatMul::PLAIN)),
];
