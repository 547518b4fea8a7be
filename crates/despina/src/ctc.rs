//! The CTC loss, for training.

use despina_ops::{CtcBatch, CtcGradient, Fact, Inputs, Op, Operands, evaluate_on};
use despina_tensor::{Result, Tensor, TensorView, contain};

/// The connectionist temporal classification loss of a batch, as PyTorch defines it.
///
/// Log probabilities are `[frames, samples, classes]`, or `[frames, classes]` for one sample, in a
/// floating type of 16, 32 or 64 bits. Targets are `int32` or `int64`: a padded row for each
/// sample, or all of them end to end.
#[derive(Clone, Debug)]
pub struct CtcLoss {
    batch: CtcBatch,
    threads: usize,
}

impl CtcLoss {
    /// A batch whose samples have these numbers of frames and of labels. Class 0 is the blank.
    pub fn new(input_lengths: Vec<i64>, target_lengths: Vec<i64>) -> Self {
        Self {
            batch: CtcBatch { input_lengths, target_lengths, ..CtcBatch::default() },
            threads: 0,
        }
    }

    /// The class that stands for no label.
    #[must_use]
    pub fn blank(mut self, class: i64) -> Self {
        self.batch.blank = class;
        self
    }

    /// Gives a target that no alignment can produce a loss and a gradient of zero, in place of
    /// infinity and NaN.
    #[must_use]
    pub fn zero_infinity(mut self, enabled: bool) -> Self {
        self.batch.zero_infinity = enabled;
        self
    }

    /// Takes log probabilities, and gives gradients, as `[samples, frames, classes]`.
    #[must_use]
    pub fn batch_first(mut self, enabled: bool) -> Self {
        self.batch.batch_first = enabled;
        self
    }

    /// As [`Options::threads`](crate::Options::threads).
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// The negative log likelihood of each sample's target.
    pub fn losses(&self, log_probs: TensorView, targets: TensorView) -> Result<Tensor> {
        let op = despina_ops::CtcLoss { batch: self.batch.clone(), states: None };
        self.run(&op, &[log_probs, targets])
    }

    /// The gradient of the sum of each loss times its weight, for the logits that gave the log
    /// probabilities.
    pub fn gradient(
        &self,
        log_probs: TensorView,
        targets: TensorView,
        weights: TensorView,
    ) -> Result<Tensor> {
        self.run(&CtcGradient(self.batch.clone()), &[log_probs, targets, weights])
    }

    fn run(&self, op: &dyn Op, inputs: &[TensorView]) -> Result<Tensor> {
        let facts = Vec::from_iter(inputs.iter().map(|x| Fact::sized(x.dtype(), x.shape())));
        let facts = Vec::from_iter(facts.iter().map(Some));
        let bytes = |index: usize| Some(inputs.get(index)?.bytes());
        let host = despina_runtime::host(self.threads)?;
        contain(|| Ok(evaluate_on(host, op, Operands(&facts), Inputs(&bytes))?.remove(0)))
    }
}
