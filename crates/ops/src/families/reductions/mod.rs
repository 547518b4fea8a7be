//! Operators that work along axes: reductions, normalisations and losses.

mod batch_norm;
mod ctc;
mod cumulative;
mod determinant;
mod group_norm;
mod layer_norm;
mod loss;
mod moments;
mod plain_norms;
mod reduce;
mod select;
mod skip_norm;
mod softmax;
pub(crate) mod widen;

use despina_kernels::Accumulation;
use despina_kernels::Reduction::*;
use despina_tensor::{Result, error};

use crate::builder::{Builder, Wire};
use crate::registry::{MICROSOFT, Operator};
pub use batch_norm::BatchNorm;
pub use ctc::{CtcBatch, CtcGradient, CtcLoss};
pub use group_norm::GroupNorm;
pub use layer_norm::LayerNorm;
use plain_norms::Lrn;
pub use reduce::Reduce;
use select::{ArgExtreme, TopK};
use softmax::Hardmax;
pub use softmax::Softmax;

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("ArgMax", 1..=1, |a| ArgExtreme::read(a, true)),
    Operator::new("ArgMin", 1..=1, |a| ArgExtreme::read(a, false)),
    Operator::new("BatchNormalization", 5..=5, BatchNorm::read)
        .limits("No `spatial = 0`, `saved_mean` or `saved_var` in training before opset 14"),
    Operator::new("CumProd", 2..=2, |a| cumulative::read(a, "CumProd", Accumulation::Product)),
    Operator::new("CumSum", 2..=2, |a| cumulative::read(a, "CumSum", Accumulation::Sum)),
    Operator::new("Det", 1..=1, |_| determinant::form()),
    Operator::new("GlobalAveragePool", 1..=1, |_| reduce::global_pool("GlobalAveragePool", Mean)),
    Operator::new("GlobalLpPool", 1..=1, reduce::global_lp_pool),
    Operator::new("GlobalMaxPool", 1..=1, |_| reduce::global_pool("GlobalMaxPool", Max)),
    Operator::new("GroupNormalization", 3..=3, GroupNorm::groups),
    Operator::new("Hardmax", 1..=1, Hardmax::read),
    Operator::new("InstanceNormalization", 3..=3, GroupNorm::instances),
    Operator::new("LRN", 1..=1, Lrn::read),
    Operator::new("LayerNormalization", 2..=3, |a| LayerNorm::read(a, true)),
    Operator::new("LogCumSumExp", 1..=1, cumulative::log_sum_exp),
    Operator::new("LogSoftmax", 1..=1, |a| Softmax::read(a, true)),
    Operator::new("LpNormalization", 1..=1, plain_norms::lp),
    Operator::new("MeanVarianceNormalization", 1..=1, plain_norms::mean_variance),
    Operator::new("NegativeLogLikelihoodLoss", 2..=3, |a| loss::read(a, false)),
    Operator::new("RMSNormalization", 2..=2, |a| LayerNorm::read(a, false)),
    Operator::new("ReduceL1", 1..=2, |a| reduce::read(a, L1)),
    Operator::new("ReduceL2", 1..=2, |a| reduce::read(a, L2)),
    Operator::new("ReduceLogSum", 1..=2, |a| reduce::read(a, LogSum)),
    Operator::new("ReduceLogSumExp", 1..=2, |a| reduce::read(a, LogSumExp)),
    Operator::new("ReduceMax", 1..=2, |a| reduce::read(a, Max)),
    Operator::new("ReduceMean", 1..=2, |a| reduce::read(a, Mean)),
    Operator::new("ReduceMin", 1..=2, |a| reduce::read(a, Min)),
    Operator::new("ReduceProd", 1..=2, |a| reduce::read(a, Product)),
    Operator::new("ReduceSum", 1..=2, |a| reduce::read(a, Sum)),
    Operator::new("ReduceSumSquare", 1..=2, |a| reduce::read(a, SumSquare)),
    // ONNX Runtime's own, which it writes in the standard domain.
    Operator::new("SimplifiedLayerNormalization", 2..=2, |a| LayerNorm::read(a, false)),
    Operator::new("Softmax", 1..=1, |a| Softmax::read(a, false)),
    Operator::new("SoftmaxCrossEntropyLoss", 2..=3, |a| loss::read(a, true)),
    Operator::new("TopK", 2..=2, TopK::read),
    Operator::new("EmbedLayerNormalization", 1..=9, skip_norm::embed).of(MICROSOFT),
    Operator::new("SkipLayerNormalization", 3..=5, |a| skip_norm::skip(a, true)).of(MICROSOFT),
    Operator::new("SkipSimplifiedLayerNormalization", 3..=4, |a| skip_norm::skip(a, false))
        .of(MICROSOFT),
];

/// The element of an input that must have just one.
pub(crate) fn single<T>(role: &str, values: Vec<T>) -> Result<T> {
    let count = values.len();
    let only = values.into_iter().next().filter(|_| count == 1);
    only.ok_or_else(|| error!(InvalidModel, "the {role} must be one number, not {count}"))
}

/// Adds a reduction that keeps its axes.
fn reduced(g: &Builder, operator: &str, x: Wire, axes: &[i64]) -> Result<Wire> {
    g.op(operator, [x, g.ints(axes)?])
}

/// The axes of `x` from `first` on.
fn axes_from(g: &Builder, x: Wire, first: i64) -> Result<Vec<i64>> {
    if first == -1 {
        return Ok(vec![first]);
    }
    let rank = g.rank(x)?;
    Ok((g.fact(x).axis(first)? as i64..rank as i64).collect())
}
