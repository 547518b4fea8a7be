//! The CTC loss and its gradient. ONNX has neither, so they have no row in the registry.

use despina_kernels::movement::Indices;
use despina_kernels::{CtcInputs, CtcLoss as Plan, CtcSample};
use despina_tensor::{DType, Result, bail, ensure, error};

use crate::{Fact, Host, Inputs, Kernel, Op, Operands, Site};

/// What the loss and its gradient both know of a batch.
///
/// Input 0 of each is the log probabilities: `[frames, samples, classes]`, or `[frames, classes]`
/// for one sample. Input 1 is the targets: a padded row for each sample, or all of them end to end.
#[derive(Clone, Debug, Default)]
pub struct CtcBatch {
    pub input_lengths: Vec<i64>,
    pub target_lengths: Vec<i64>,
    pub blank: i64,
    /// Gives zero as the loss and the gradient of a target that no path gives.
    pub zero_infinity: bool,
    /// Whether the log probabilities are `[samples, frames, classes]`.
    pub batch_first: bool,
}

/// Gives each sample's loss. If `states` is set, it also gives the logarithm of alpha, as
/// `[samples, frames, states]`.
#[derive(Debug)]
pub struct CtcLoss {
    pub batch: CtcBatch,
    pub states: Option<usize>,
}

/// Gives the gradient for the logits. Input 2 is the gradient for each sample's loss.
#[derive(Debug)]
pub struct CtcGradient(pub CtcBatch);

fn sizes(fact: &Fact) -> Result<Vec<usize>> {
    fact.known_sizes().ok_or_else(|| error!(Unsupported, "CTC needs fixed sizes, not {fact}"))
}

/// Checks that there is a length for each sample, and that none is outside `0..=limit`.
fn lengths(role: &str, lengths: &[i64], samples: usize, limit: usize) -> Result<Vec<usize>> {
    let found = lengths.len();
    ensure!(found == samples, InvalidInput, "there are {found} {role}s for {samples} samples");
    let checked = |(sample, &length): (usize, &i64)| {
        usize::try_from(length).ok().filter(|&length| length <= limit).ok_or_else(|| {
            error!(InvalidInput, "{role} {sample} is {length}, and must be from 0 to {limit}")
        })
    };
    lengths.iter().enumerate().map(checked).collect()
}

impl CtcBatch {
    fn plan(&self, inputs: Operands) -> Result<Plan> {
        let (log_probs, targets) = (&inputs[0], &inputs[1]);
        ensure!(
            matches!(log_probs.dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64),
            InvalidInput,
            "the log probabilities must be floats of 16, 32 or 64 bits, not {log_probs}"
        );
        let (frames, samples, classes) = match sizes(log_probs)?[..] {
            [frames, classes] => (frames, 1, classes),
            [samples, frames, classes] if self.batch_first => (frames, samples, classes),
            [frames, samples, classes] => (frames, samples, classes),
            _ => {
                bail!(InvalidInput, "the log probabilities must have 2 or 3 axes, not {log_probs}")
            }
        };
        ensure!(
            frames.min(samples).min(classes) > 0,
            InvalidInput,
            "the log probabilities must not be empty, as {log_probs} is"
        );
        let blank = self.blank;
        ensure!(
            usize::try_from(blank).is_ok_and(|blank| blank < classes),
            InvalidInput,
            "the blank is {blank}, which is not one of the {classes} classes"
        );
        let input_lengths = lengths("input length", &self.input_lengths, samples, frames)?;
        let sample = |(frames, (first_label, labels))| CtcSample { frames, labels, first_label };
        Ok(Plan {
            dtype: log_probs.dtype,
            frames,
            classes,
            samples: input_lengths
                .into_iter()
                .zip(self.spans(targets, samples)?)
                .map(sample)
                .collect(),
            batch_first: self.batch_first,
            blank: blank as usize,
            zero_infinity: self.zero_infinity,
        })
    }

    /// Where each sample's labels start among the targets, and how many they are.
    fn spans(&self, targets: &Fact, samples: usize) -> Result<Vec<(usize, usize)>> {
        ensure!(
            matches!(targets.dtype, DType::I32 | DType::I64),
            InvalidInput,
            "the targets must be int32 or int64, not {targets}"
        );
        let lengths = |limit| lengths("target length", &self.target_lengths, samples, limit);
        match sizes(targets)?[..] {
            [rows, width] if rows == samples => {
                Ok((0..rows).map(|row| row * width).zip(lengths(width)?).collect())
            }
            [total] => {
                let mut end = 0usize;
                let spans = Vec::from_iter(lengths(total)?.into_iter().map(|length| {
                    let start = end;
                    end = end.saturating_add(length);
                    (start, length)
                }));
                ensure!(
                    end == total,
                    InvalidInput,
                    "the target lengths add up to {end}, but the targets hold {total} labels"
                );
                Ok(spans)
            }
            _ => bail!(
                InvalidInput,
                "the targets must have one axis, or two and {samples} rows, not {targets}"
            ),
        }
    }
}

fn kernel_inputs(inputs: Inputs<'_>, labels: DType) -> CtcInputs<'_> {
    let targets = if labels == DType::I32 {
        Indices::I32(inputs.get(1))
    } else {
        Indices::I64(inputs.get(1))
    };
    CtcInputs { log_probs: inputs.get(0), targets }
}

impl Op for CtcLoss {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let Plan { dtype, frames, samples, .. } = self.batch.plan(inputs)?;
        let batch_axis = &[samples.len()][..inputs[0].rank() - 2];
        let mut outputs = vec![Fact::sized(dtype, batch_axis)];
        if let Some(states) = self.states {
            let longest = samples.iter().map(|sample| sample.labels).max().unwrap_or(0);
            ensure!(
                states.div_ceil(2) > longest,
                InvalidInput,
                "log alpha has room for {states} states, and a target of {longest} labels has {}",
                2 * longest + 1
            );
            outputs.push(Fact::sized(dtype, &[samples.len(), frames, states]));
        }
        Ok(outputs)
    }

    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        vec![inputs[0].expect("mandatory"); 1 + usize::from(self.states.is_some())]
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let (plan, labels) =
            (self.batch.plan(site.inputs).expect("accepted"), site.inputs[1].dtype);
        let scratch = plan.loss_scratch(host.threads);
        let kernel = Kernel::fallible(move |call| {
            let (losses, rest) = call.outputs.split_first_mut().expect("the losses");
            let log_alpha = rest.first_mut().map_or(&mut [][..], |log_alpha| log_alpha);
            plan.loss(call.cpu, kernel_inputs(call.inputs, labels), losses, log_alpha, call.scratch)
        });
        kernel.with_scratch_bytes(scratch)
    }
}

impl Op for CtcGradient {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let Plan { dtype, samples, .. } = self.0.plan(inputs)?;
        let (weights, samples) = (&inputs[2], samples.len());
        ensure!(
            weights.dtype == dtype && weights.rank() <= 1 && weights.count() == Some(samples),
            InvalidInput,
            "the gradient for the losses must be {dtype}[{samples}], not {weights}"
        );
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let (plan, labels) = (self.0.plan(site.inputs).expect("accepted"), site.inputs[1].dtype);
        let scratch = plan.gradient_scratch(host.threads);
        let kernel = Kernel::fallible(move |call| {
            let (inputs, weights) = (kernel_inputs(call.inputs, labels), call.inputs.get(2));
            plan.gradient(call.cpu, inputs, weights, call.outputs[0], call.scratch)
        });
        kernel.with_scratch_bytes(scratch)
    }
}
