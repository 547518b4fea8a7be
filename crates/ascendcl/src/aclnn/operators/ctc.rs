//! The CTC loss and its gradient.

use despina_nn::ctc::{CtcBatch, ctc_loss, ctc_loss_backward, like_losses};

use crate::aclnn::prelude::*;

fn batch(input_lengths: Ints, target_lengths: Ints, blank: i64, zero_infinity: bool) -> CtcBatch {
    CtcBatch { input_lengths, target_lengths, blank, zero_infinity, batch_first: false }
}

operators! { |g|
    /// `aten._ctc_loss`, but `zeroInfinity` turns an infinite loss into zero
    "ctc_loss" CtcLoss(
        logProbs: Tensor, targets: Tensor, inputLengths: Ints, targetLengths: Ints, blank: i64,
        zeroInfinity: bool, negLogLikelihoodOut: Output, logAlphaOut: Output
    ) => {
        let batch = batch(inputLengths, targetLengths, blank, zeroInfinity);
        let alpha_shape = g.output_shape(logAlphaOut);
        let [losses, log_alpha] = ctc_loss(g, [logProbs, targets], batch, &alpha_shape)?;
        let losses = like_losses(g, losses, &g.output_shape(negLogLikelihoodOut))?;
        g.expect_output_type(negLogLikelihoodOut, g.dtype(logProbs))?;
        g.expect_output_type(logAlphaOut, g.dtype(logProbs))?;
        g.write(negLogLikelihoodOut, losses)?;
        g.write(logAlphaOut, log_alpha)
    };
    /// `aten._ctc_loss_backward`. It checks the types and shapes of `negLogLikelihood` and
    /// `logAlpha`, and computes their values again
    "ctc_loss_backward" CtcLossBackward(
        gradOut: Tensor, logProbs: Tensor, targets: Tensor, inputLengths: Ints, targetLengths: Ints,
        negLogLikelihood: Tensor, logAlpha: Tensor, blank: i64, zeroInfinity: bool, out: Output
    ) => {
        let batch = batch(inputLengths, targetLengths, blank, zeroInfinity);
        let forward = [negLogLikelihood, logAlpha];
        let gradient = ctc_loss_backward(g, gradOut, [logProbs, targets], batch, forward)?;
        g.expect_output_type(out, g.dtype(logProbs))?;
        g.write(out, gradient)
    };
}
