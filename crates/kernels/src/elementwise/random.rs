//! Random numbers that are a function of their position, so that threads cannot change them.

use std::array::from_fn;
use std::f64::consts::TAU;

use bytemuck::cast_slice_mut;
use despina_tensor::DType;

use super::{Function, map};
use crate::{Cpu, Isa};

/// The pairs of normal numbers that are made at once.
const PAIRS: usize = 64;

/// A sequence of the SplitMix64 generator.
#[derive(Clone, Copy, Debug)]
pub struct Stream(u64);

#[derive(Clone, Copy, Debug)]
pub enum Distribution {
    /// From `low`, up to but without `high`.
    Uniform {
        low: f32,
        high: f32,
    },
    Normal {
        mean: f32,
        deviation: f32,
    },
}

impl Stream {
    /// Unrelated to that of any other seed or run.
    pub fn new(seed: u64, run: u64) -> Self {
        Self(Self(Self(seed).bits(0)).bits(run))
    }

    fn bits(self, position: u64) -> u64 {
        let z = self.0.wrapping_add(position.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    }

    /// In `0..1`.
    fn uniform(self, position: usize) -> f64 {
        (self.bits(position as u64) >> 11) as i64 as f64 / (1u64 << 53) as f64
    }

    /// Two normal numbers, by the Box-Muller transform.
    fn normal_pair(self, pair: usize) -> [f64; 2] {
        let radius = (-2.0 * (1.0 - self.uniform(2 * pair)).ln()).sqrt();
        let (sin, cos) = (TAU * self.uniform(2 * pair + 1)).sin_cos();
        [radius * cos, radius * sin]
    }

    /// The same transform on vectors of `f32`.
    fn normal_block(self, isa: Isa, block: usize) -> [[f32; PAIRS]; 2] {
        let draw = |at: usize, which: usize| self.uniform(2 * (block * PAIRS + at) + which);
        let tails: [_; PAIRS] = from_fn(|at| (1.0 - draw(at, 0)) as f32);
        let angles: [_; PAIRS] = from_fn(|at| (TAU * draw(at, 1)) as f32);
        let (mut logarithms, mut sides) = ([0.0; PAIRS], [[0.0; PAIRS]; 2]);
        Function::Log.singles(isa, &tails, &mut logarithms);
        Function::Cos.singles(isa, &angles, &mut sides[0]);
        Function::Sin.singles(isa, &angles, &mut sides[1]);
        let radii = logarithms.map(|x| (-2.0 * x).sqrt());
        sides.map(|side| from_fn(|at| radii[at] * side[at]))
    }

    /// Fills an output of `f32` or `f64`.
    pub fn fill(self, cpu: &Cpu, distribution: Distribution, dtype: DType, output: &mut [u8]) {
        match (dtype, distribution) {
            (DType::F32, Distribution::Normal { mean, deviation }) => cpu.for_each_costly_part(
                cast_slice_mut(output),
                2 * PAIRS,
                8 * PAIRS,
                |first, output| {
                    for (block, output) in (first..).zip(output.chunks_mut(2 * PAIRS)) {
                        let normals = self.normal_block(cpu.isa, block);
                        map(normals.as_flattened(), output, |x| mean + deviation * x);
                    }
                },
            ),
            (DType::F32, _) => {
                self.fill_as(cpu, distribution, cast_slice_mut(output), |x| x as f32)
            }
            _ => self.fill_as(cpu, distribution, cast_slice_mut(output), |x| x),
        }
    }

    fn fill_as<T: Copy + PartialEq + Send>(
        self,
        cpu: &Cpu,
        distribution: Distribution,
        output: &mut [T],
        round: impl Fn(f64) -> T + Sync,
    ) {
        cpu.for_each_costly_part(output, 2, 8, |first, output| match distribution {
            Distribution::Uniform { low, high } => {
                let (low, high) = (f64::from(low), f64::from(high));
                for (position, output) in (2 * first..).zip(output) {
                    let x = round(low + (high - low) * self.uniform(position));
                    *output = if x == round(high) { round(low) } else { x };
                }
            }
            Distribution::Normal { mean, deviation } => {
                for (pair, output) in (first..).zip(output.chunks_mut(2)) {
                    for (output, x) in output.iter_mut().zip(self.normal_pair(pair)) {
                        *output = round(f64::from(mean) + f64::from(deviation) * x);
                    }
                }
            }
        });
    }

    /// Makes each boolean false with the given probability.
    pub fn mask(self, cpu: &Cpu, probability: f64, mask: &mut [u8]) {
        cpu.for_each_part(mask, 1, |first, mask| {
            for (position, kept) in (first..).zip(mask) {
                *kept = u8::from(self.uniform(position) >= probability);
            }
        });
    }

    /// Draws the classes of `output`, as many for each row of `logits`, which are logarithms of
    /// weights. `sums` is scratch of one row. Fails with the first row that has no distribution.
    pub fn draw_classes(
        self,
        logits: &[f64],
        sums: &mut [f64],
        output: &mut [i64],
    ) -> Result<(), usize> {
        let samples = output.len() / (logits.len() / sums.len());
        let rows = logits.chunks(sums.len()).zip(output.chunks_mut(samples));
        for (row, (logits, output)) in rows.enumerate() {
            let largest = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let mut total = 0.0;
            for (sum, logit) in sums.iter_mut().zip(logits) {
                total += (logit - largest).exp();
                *sum = total;
            }
            if total.is_nan() {
                return Err(row);
            }
            for (position, class) in (row * samples..).zip(output) {
                let drawn = (self.uniform(position) * total).min(total.next_down());
                *class = sums.partition_point(|&sum| sum <= drawn) as i64;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{guarded, same_at_any_thread_count};

    #[test]
    fn threads_do_not_change_the_numbers() {
        let uniform = Distribution::Uniform { low: 0.0, high: 1.0 };
        for distribution in [uniform, Distribution::Normal { mean: 0.0, deviation: 1.0 }] {
            same_at_any_thread_count(|cpu| {
                guarded(9001, |output| {
                    Stream::new(1, 2).fill(cpu, distribution, DType::F32, cast_slice_mut(output))
                })
            });
        }
    }
}
