//! The softmaxes and the normalisations.

use despina_nn::Graph;
use despina_nn::arithmetic::add;
use despina_nn::normalization::*;
use despina_nn::softmax::*;

use crate::aclnn::prelude::*;

fn write(g: &Graph, out: Output, [mean, rstd]: [Option<Output>; 2], of: Normalized) -> Result<()> {
    g.write(out, of.output)?;
    g.write_elements(mean, of.mean)?;
    g.write_elements(rstd, of.rstd)
}

operators! { |g|
    /// `torch.softmax`
    "softmax" Softmax(self_: Tensor, dim: i64, out: Output) => g.write(out, softmax(g, self_, dim)?);

    /// `torch.log_softmax`
    "logsoftmax" LogSoftmax(self_: Tensor, dim: i64, out: Output)
        => g.write(out, log_softmax(g, self_, dim)?);

    /// The gradient of `torch.softmax`, from its `output`
    "softmax_backward" SoftmaxBackward(gradOutput: Tensor, output: Tensor, dim: i64, out: Output)
        => g.write(out, softmax_backward(g, gradOutput, output, dim)?);

    /// The gradient of `torch.log_softmax`, from its `output`
    "logsoftmax_backward" LogSoftmaxBackward(
        gradOutput: Tensor, output: Tensor, dim: i64, out: Output
    ) => g.write(out, log_softmax_backward(g, gradOutput, output, dim)?);

    /// `F.cross_entropy` of each row against probabilities; and `softmax(features) - labels`
    "softmax_cross_entropy_with_logits" SoftmaxCrossEntropyWithLogits(
        features: Tensor, labels: Tensor, loss: Output, backprop: Output
    ) => {
        let [losses, gradient] = cross_entropy(g, features, labels)?;
        g.write(loss, losses)?;
        g.write(backprop, gradient)
    };

    /// `torch.native_layer_norm`
    "layer_norm" LayerNorm(
        input: Tensor, normalizedShape: Ints, weight: Option<Tensor>, bias: Option<Tensor>,
        eps: f64, out: Output, meanOut: Option<Output>, rstdOut: Option<Output>
    ) => write(g, out, [meanOut, rstdOut], layer_norm(g, input, &normalizedShape, [weight, bias], eps)?);

    /// `F.rms_norm` over the axes of `gamma`
    "rms_norm" RmsNorm(x: Tensor, gamma: Tensor, epsilon: f64, yOut: Output, rstdOut: Option<Output>)
        => write(g, yOut, [None, rstdOut], rms_norm(g, x, gamma, epsilon)?);

    /// `F.rms_norm` of `x1 + x2`; `xOut` takes that sum
    "add_rms_norm" AddRmsNorm(
        x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: f64,
        yOut: Output, rstdOut: Option<Output>, xOut: Output
    ) => {
        let sum = add(g, x1, x2, 1.into())?;
        write(g, yOut, [None, rstdOut], rms_norm(g, sum, gamma, epsilon)?)?;
        g.write(xOut, sum)
    };

    /// `torch.native_group_norm`
    "group_norm" GroupNorm(
        self_: Tensor, gamma: Option<Tensor>, beta: Option<Tensor>, N: i64, C: i64, HxW: i64,
        group: i64, eps: f64, out: Output, meanOut: Option<Output>, rstdOut: Option<Output>
    ) => write(g, out, [meanOut, rstdOut], group_norm(g, self_, [gamma, beta], [N, C, HxW], group, eps)?);

    /// `torch.native_batch_norm`. Only training writes the running and the saved statistics
    "batch_norm" BatchNorm(
        input: Tensor, weight: Option<Tensor>, bias: Option<Tensor>,
        runningMeanRef: Option<InPlace>, runningVarRef: Option<InPlace>,
        training: bool, momentum: f64, eps: f64,
        output: Output, saveMean: Option<Output>, saveInvstd: Option<Output>
    ) => {
        let (running, momentum) = ([runningMeanRef, runningVarRef], training.then_some(momentum));
        let saved = if training { [saveMean, saveInvstd] } else { [None; 2] };
        write(g, output, saved, batch_norm(g, input, [weight, bias], running, momentum, eps)?)
    };
}
