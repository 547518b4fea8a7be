//! Discrete Fourier transforms of many signals. They are computed in `f64`.

mod fft;

use bytemuck::{Zeroable, cast_slice_mut};

use crate::axis::{Number, for_each_item};
use crate::threads::Disjoint;
use crate::{Cpu, Lanes};
use fft::{BATCH, Batch, Complex, Fft};

/// Where signals lie in an input, counted in samples.
#[derive(Clone, Copy, Debug)]
pub struct Signals {
    /// The numbers in a sample: 1 if it is real, and 2 if it is complex.
    pub parts: usize,
    /// The samples that each signal has, and the distance between them.
    pub samples: Lanes,
    /// Signals come in groups of this many, each `step` after the last.
    pub per_group: usize,
    pub step: usize,
    pub group_step: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Fourier {
    /// Signals are cut or padded with zeros to this length, which is positive.
    pub len: usize,
    pub inverse: bool,
    /// Whether the input is the first half of a real signal's spectrum. The output is then real.
    pub mirrored: bool,
    pub input: Signals,
    /// The first results of each transform, counted in samples.
    pub output: Lanes,
}

impl Fourier {
    /// In bytes, for `signals` transforms.
    pub fn scratch(&self, signals: usize, threads: usize) -> usize {
        let (tables, work) = Fft::needs(self.len);
        let work = work.saturating_mul(size_of::<Batch>() * threads.min(signals.div_ceil(BATCH)));
        tables.saturating_mul(size_of::<Complex>()).saturating_add(work)
    }

    /// The window has a weight for each sample of a signal.
    pub fn run_f32(
        &self,
        cpu: &Cpu,
        data: (&[f32], Option<&[f32]>),
        scratch: &mut [u8],
        output: &mut [f32],
    ) {
        self.run(cpu, data, scratch, output);
    }

    pub fn run_f64(
        &self,
        cpu: &Cpu,
        data: (&[f64], Option<&[f64]>),
        scratch: &mut [u8],
        output: &mut [f64],
    ) {
        self.run(cpu, data, scratch, output);
    }

    fn run<T: Number>(
        &self,
        cpu: &Cpu,
        data: (&[T], Option<&[T]>),
        scratch: &mut [u8],
        output: &mut [T],
    ) {
        let parts = if self.mirrored { 1 } else { 2 };
        let (signals, (tables, size)) =
            (output.len() / parts / self.output.len, Fft::needs(self.len));
        let (tables, work) = scratch.split_at_mut(tables * size_of::<Complex>());
        let work: &mut [Batch] = cast_slice_mut(work);
        let fft = Fft::new(self.len, cast_slice_mut(tables), &mut work[..size]);
        let (work, output) = (Disjoint::new(work), Disjoint::new(output));
        let scale = if self.inverse { (self.len as f64).recip() } else { 1.0 };
        for_each_item(cpu, signals.div_ceil(BATCH), size * BATCH, &|batch, thread| {
            // SAFETY: a thread runs one item at a time, in scratch of its own.
            let work = unsafe { work.slice(thread * size, size) };
            let signals = batch * BATCH..signals.min((batch + 1) * BATCH);
            work[..size / 2].fill(Batch::zeroed());
            signals.clone().for_each(|signal| self.gather(signal, data, work));
            let results = &fft.transform(work)[..self.output.len];
            for (lane, start) in signals.map(|signal| self.output.start(signal)).enumerate() {
                for (at, result) in results.iter().enumerate() {
                    // SAFETY: each signal is in one item, and no two signals share a result.
                    let sample =
                        unsafe { output.slice((start + at * self.output.stride) * parts, parts) };
                    sample[0] = T::from_f64(result.re[lane] * scale);
                    if let Some(im) = sample.get_mut(1) {
                        *im = T::from_f64(result.im[lane] * scale * self.sign());
                    }
                }
            }
        });
    }

    /// Of imaginary parts: the inverse transform is the forward one between two conjugations.
    fn sign(&self) -> f64 {
        if self.inverse { -1.0 } else { 1.0 }
    }

    fn gather<T: Number>(
        &self,
        signal: usize,
        (input, window): (&[T], Option<&[T]>),
        work: &mut [Batch],
    ) {
        let Signals { parts, samples, per_group, step, group_step } = self.input;
        let (start, lane) =
            (signal / per_group * group_step + signal % per_group * step, signal % BATCH);
        let wanted = if self.mirrored { self.len / 2 + 1 } else { self.len };
        for at in 0..samples.len.min(wanted) {
            let sample = &input[(start + at * samples.stride) * parts..][..parts];
            let weight = window.map_or(1.0, |window| window[at].to_f64());
            let re = sample[0].to_f64() * weight;
            let im = sample.get(1).map_or(0.0, |im| im.to_f64() * weight * self.sign());
            (work[at].re[lane], work[at].im[lane]) = (re, im);
            if self.mirrored && at > 0 {
                (work[self.len - at].re[lane], work[self.len - at].im[lane]) = (re, -im);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, guarded, random, same_at_any_thread_count};

    #[test]
    fn transforms_match_the_definition() {
        const SIGNALS: usize = 9;
        for len in (1..48).chain([400, 512, 509, 19 * 17]) {
            let (samples, input) = (Lanes { len, stride: 1 }, random(SIGNALS * len * 2));
            let signals = Signals { parts: 2, samples, per_group: 1, step: 0, group_step: len };
            let fourier =
                Fourier { len, inverse: true, mirrored: false, input: signals, output: samples };
            let want = Vec::from_iter((0..SIGNALS * len).flat_map(|bin| {
                let signal = input[bin / len * len * 2..].chunks(2).take(len).enumerate();
                let sum = signal.fold([0.0; 2], |[re, im], (at, x)| {
                    let angle = std::f64::consts::TAU * (at * bin % len) as f64 / len as f64;
                    let ((sin, cos), a, b) = (angle.sin_cos(), f64::from(x[0]), f64::from(x[1]));
                    [re + a * cos - b * sin, im + a * sin + b * cos]
                });
                sum.map(|part| part / len as f64)
            }));
            same_at_any_thread_count(|cpu| {
                let mut scratch = vec![f64::NAN; fourier.scratch(SIGNALS, cpu.team.threads()) / 8];
                let scratch = cast_slice_mut(&mut scratch);
                let got =
                    guarded(want.len(), |out| fourier.run_f32(cpu, (&input, None), scratch, out));
                assert_close(&got, &want, 0, &len);
                got
            });
        }
    }
}
