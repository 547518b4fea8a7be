//! Matrix products, and what is made of them.

mod attention;
mod einsum;
mod forms;
mod grouped;
mod live_product;
mod live_tokens;
mod matmul;
mod plain;
pub(crate) mod weights;

use crate::registry::{ANY, MICROSOFT, Operator};
pub use attention::{Attention, CONDITION, Fit, MASK};
pub(crate) use forms::multiply;
pub use live_product::{LIVE, LiveProduct};
pub use live_tokens::LiveTokens;
pub use matmul::{Batch, MatMul, MatMulGeometry};
pub use weights::{BIAS, RESIDUAL, WEIGHTS};

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("Einsum", 1..=ANY, einsum::read)
        .limits("An open axis that is summed over does not broadcast"),
    Operator::new("Gemm", 2..=3, forms::gemm),
    Operator::new("GroupedMatMul", 3..=4, grouped::read),
    Operator::new("MatMul", 2..=2, forms::matmul),
    Operator::new("FusedGemm", 2..=3, forms::fused_gemm)
        .of(MICROSOFT)
        .limits("No ScaledTanh or ParametricSoftplus"),
    Operator::new("FusedMatMul", 2..=2, forms::fused_matmul).of(MICROSOFT),
];
