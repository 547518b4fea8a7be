//! Connectionist temporal classification: the loss of a target over all its alignments.

mod doubles;
mod floats;
mod lattice;
mod probability;
mod recursion;
mod scratch;
mod storage;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

use despina_tensor::{DType, Result, bail};

use crate::Cpu;
use crate::isa::dispatch;
use crate::movement::Indices;
use crate::threads::Disjoint;
use floats::{Floats, Real, Singles};
use lattice::Lattice;
use storage::{Rows, Storage};

/// A batch, of which each sample is one thread's task.
#[derive(Clone, Debug)]
pub struct CtcLoss {
    /// Of every floating tensor. Those of 16 bits are computed in `f32`.
    pub dtype: DType,
    pub frames: usize,
    pub classes: usize,
    pub samples: Vec<CtcSample>,
    /// Whether log probabilities and gradients are `[sample, frame, class]`, in place of
    /// `[frame, sample, class]`.
    pub batch_first: bool,
    pub blank: usize,
    /// Whether a target that no path gives has a loss and a gradient of zero, in place of infinity
    /// and NaN.
    pub zero_infinity: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct CtcSample {
    pub frames: usize,
    pub labels: usize,
    /// Where its labels start among the targets.
    pub first_label: usize,
}

#[derive(Clone, Copy)]
pub struct CtcInputs<'a> {
    pub log_probs: &'a [u8],
    pub targets: Indices<'a>,
}

impl<'a> CtcInputs<'a> {
    fn labels(self, sample: CtcSample) -> impl Iterator<Item = i64> + 'a {
        (sample.first_label..sample.first_label + sample.labels).map(move |at| match self.targets {
            Indices::I32(labels) => labels[at].into(),
            Indices::I64(labels) => labels[at],
        })
    }
}

/// Evaluates `$body` with `$floats` bound to the vectors that `$storage` is computed in.
macro_rules! with_floats {
    ($storage:expr, $floats:ident => $body:expr) => {
        match ($storage.dtype, $storage.isa.0) {
            #[cfg(target_arch = "x86_64")]
            (DType::F64, crate::isa::Token::Avx512(simd)) => crate::simd::Simd::vectorize(
                simd,
                #[inline(always)]
                || {
                    let $floats = x86::Doubles(simd);
                    $body
                },
            ),
            #[cfg(target_arch = "x86_64")]
            (DType::F64, crate::isa::Token::Avx2(simd)) => crate::simd::Simd::vectorize(
                simd,
                #[inline(always)]
                || {
                    let $floats = x86::Doubles(simd);
                    $body
                },
            ),
            (DType::F64, _) => { let $floats = doubles::Pairs; $body }
            _ => dispatch!($storage.isa, simd => { let $floats = Singles(simd); $body }),
        }
    };
}

impl CtcLoss {
    /// The bytes of scratch for [`loss`](Self::loss).
    pub fn loss_scratch(&self, threads: usize) -> usize {
        self.scratch_per_thread(false).saturating_mul(threads.min(self.samples.len()))
    }

    /// The bytes of scratch for [`gradient`](Self::gradient).
    pub fn gradient_scratch(&self, threads: usize) -> usize {
        self.scratch_per_thread(true).saturating_mul(threads.min(self.samples.len()))
    }

    /// Writes the negative log likelihood of each sample. `log_alpha` is `[sample, frame, state]`
    /// with room for the longest target's states; what a sample does not use is minus infinity.
    /// It is empty if it is not wanted.
    pub fn loss(
        &self,
        cpu: &Cpu,
        inputs: CtcInputs,
        losses: &mut [u8],
        log_alpha: &mut [u8],
        scratch: &mut [u8],
    ) -> Result<()> {
        self.check_labels(inputs)?;
        let (storage, size) = (Storage { isa: cpu.isa, dtype: self.dtype }, self.dtype.size());
        let sheet = log_alpha.len() / self.samples.len().max(1);
        let (losses, log_alpha) = (Disjoint::new(losses), Disjoint::new(log_alpha));
        self.for_each_sample(cpu, scratch, false, &|index, scratch| {
            // SAFETY: each sample is taken once, and this is its own loss.
            let output = unsafe { losses.slice(index * size, size) };
            // SAFETY: likewise.
            let log_alpha = (sheet > 0).then(|| unsafe { log_alpha.slice(index * sheet, sheet) });
            with_floats!(storage, f => {
                let lattice = Lattice::new(f, (self, storage, inputs), index, scratch, false);
                let loss = lattice.loss(log_alpha);
                let zeroed = self.zero_infinity && loss == f64::INFINITY;
                write_one(f, storage, output, if zeroed { 0.0 } else { loss });
            });
        });
        Ok(())
    }

    /// Writes the gradient of the sum of each loss times its weight, for the logits behind the
    /// log probabilities: each class's probability, less the share of the paths that emit it.
    pub fn gradient(
        &self,
        cpu: &Cpu,
        inputs: CtcInputs,
        weights: &[u8],
        gradient: &mut [u8],
        scratch: &mut [u8],
    ) -> Result<()> {
        self.check_labels(inputs)?;
        let (storage, size) = (Storage { isa: cpu.isa, dtype: self.dtype }, self.dtype.size());
        let gradient = Disjoint::new(gradient);
        self.for_each_sample(cpu, scratch, true, &|index, scratch| {
            with_floats!(storage, f => {
                let weight = read_one(f, storage, &weights[index * size..][..size]);
                let lattice = Lattice::new(f, (self, storage, inputs), index, scratch, true);
                // SAFETY: each sample is taken once, and no two share a row.
                unsafe { lattice.gradient(weight, gradient) };
            });
        });
        Ok(())
    }

    fn check_labels(&self, inputs: CtcInputs) -> Result<()> {
        let classes = self.classes;
        for (index, &sample) in self.samples.iter().enumerate() {
            let mut labels = inputs.labels(sample).enumerate();
            if let Some((at, label)) = labels.find(|&(_, label)| label as u64 >= classes as u64) {
                bail!(
                    InvalidInput,
                    "label {at} of target {index} is {label}, and there are {classes} classes"
                );
            }
        }
        Ok(())
    }

    fn scratch_per_thread(&self, for_gradient: bool) -> usize {
        let bytes = |&sample| scratch::scratch_bytes(self, sample, for_gradient);
        self.samples.iter().map(bytes).max().unwrap_or(0)
    }

    fn for_each_sample(
        &self,
        cpu: &Cpu,
        scratch: &mut [u8],
        for_gradient: bool,
        body: &(dyn Fn(usize, &mut [u8]) + Sync),
    ) {
        let (scratch, len) = (Disjoint::new(scratch), self.scratch_per_thread(for_gradient));
        cpu.team.for_each(self.samples.len(), &|index, slot| {
            // SAFETY: tasks that run at the same time have different slots.
            body(index, unsafe { scratch.slice(slot * len, len) });
        });
    }

    fn rows(&self, sample: usize) -> Rows {
        let len = self.classes * self.dtype.size();
        match self.batch_first {
            true => Rows { first: sample * self.frames * len, stride: len, len },
            false => Rows { first: sample * len, stride: self.samples.len() * len, len },
        }
    }
}

#[inline(always)]
fn read_one<F: Floats>(_: F, storage: Storage, bytes: &[u8]) -> f64 {
    storage.read(bytes, &mut [F::Real::of(0.0)])[0].into()
}

#[inline(always)]
fn write_one<F: Floats>(_: F, storage: Storage, bytes: &mut [u8], value: f64) {
    storage.write(bytes, &mut [F::Real::of(0.0)], |one| one[0] = F::Real::of(value));
}
