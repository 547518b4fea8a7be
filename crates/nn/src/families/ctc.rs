//! The CTC loss and its gradient.

pub use despina_ops::CtcBatch;
use despina_ops::{CtcGradient, CtcLoss, Wire};
use despina_tensor::{Result, bail};

use crate::Graph;

/// Each sample's loss, and the logarithm of alpha, which is to have the shape `alpha_shape`.
pub fn ctc_loss(
    g: &Graph,
    [log_probs, targets]: [Wire; 2],
    batch: CtcBatch,
    alpha_shape: &[usize],
) -> Result<[Wire; 2]> {
    let &[_, _, states] = alpha_shape else {
        bail!(InvalidInput, "log alpha must have 3 axes, not the shape {alpha_shape:?}")
    };
    let op = CtcLoss { batch, states: Some(states) };
    let outputs = g.apply("CtcLoss", op, &[Some(log_probs), Some(targets)])?;
    Ok([outputs[0], outputs[1]])
}

/// The gradient for the logits. `forward` must have the types and shapes of what [`ctc_loss`]
/// gives, but is not read: rounded to 16 bits, or from another batch, it would ruin the answer.
pub fn ctc_loss_backward(
    g: &Graph,
    weights: Wire,
    [log_probs, targets]: [Wire; 2],
    batch: CtcBatch,
    forward: [Wire; 2],
) -> Result<Wire> {
    let [losses, log_alpha] = forward;
    // Only its shape rule is wanted. Nothing reads its outputs, so it never runs.
    let model = ctc_loss(g, [log_probs, targets], batch.clone(), &g.shape(log_alpha))?;
    for tensor in [weights, losses, log_alpha] {
        g.expect_type(tensor, &[g.dtype(log_probs)])?;
    }
    for tensor in [weights, losses] {
        g.expect_shape(tensor, &g.shape(like_losses(g, model[0], &g.shape(tensor))?))?;
    }
    g.expect_shape(log_alpha, &g.shape(model[1]))?;
    Ok(g.apply("CtcGradient", CtcGradient(batch), &[log_probs, targets, weights].map(Some))?[0])
}

/// The loss of a sample without a batch axis may be kept as a batch of one.
pub fn like_losses(g: &Graph, losses: Wire, kept_as: &[usize]) -> Result<Wire> {
    if kept_as == [1] { g.with_an_axis(losses) } else { Ok(losses) }
}
