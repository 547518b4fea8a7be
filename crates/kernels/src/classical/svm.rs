//! Weighted sums of the similarities between a row and support vectors.

use std::array;
use std::ops::Range;

use super::{GRAIN, for_each_part_with};
use crate::isa::dispatch;
use crate::simd::{Simd, Vector};
use crate::{Cpu, math};

/// The vectors that are stored together, feature by feature: two registers of the widest kind.
const PANEL: usize = 32;
/// The rows that share one reading of the vectors.
const ROWS: usize = 4;

/// An SVM's kernel function.
#[derive(Clone, Copy, Debug)]
pub enum Similarity {
    /// `(gamma * dot + offset) ^ degree`.
    Polynomial { gamma: f32, offset: f32, degree: f32 },
    /// `tanh(gamma * dot + offset)`.
    Sigmoid { gamma: f32, offset: f32 },
    /// `exp(-gamma * distance ^ 2)`, where gamma is not negative.
    Radial { gamma: f32 },
}

/// A stretch of the vectors, with a coefficient for each, that counts towards one score.
#[derive(Clone, Debug)]
pub struct Term {
    pub vectors: Range<usize>,
    pub first_coefficient: usize,
}

#[derive(Debug)]
pub struct SupportVectors {
    panels: Vec<f32>,
    /// The number of vectors, in whole panels.
    padded: usize,
    features: usize,
    similarity: Similarity,
    coefficients: Vec<f32>,
    /// The constant and the terms of each score.
    scores: Vec<(f32, Vec<Term>)>,
}

impl SupportVectors {
    /// `vectors` has rows of `features`. There is at least one row, feature and score.
    pub fn new(
        (vectors, features): (&[f32], usize),
        similarity: Similarity,
        coefficients: Vec<f32>,
        scores: Vec<(f32, Vec<Term>)>,
    ) -> Self {
        let padded = (vectors.len() / features).next_multiple_of(PANEL);
        let mut panels = vec![0.0; padded * features];
        for (index, vector) in vectors.chunks(features).enumerate() {
            let column = panels[index / PANEL * PANEL * features + index % PANEL..].iter_mut();
            column.step_by(PANEL).zip(vector).for_each(|(slot, &x)| *slot = x);
        }
        Self { panels, padded, features, similarity, coefficients, scores }
    }

    pub fn features(&self) -> usize {
        self.features
    }

    pub fn scores(&self) -> usize {
        self.scores.len()
    }

    /// In elements.
    pub fn scratch(&self, threads: usize) -> usize {
        threads * ROWS * self.padded
    }

    pub fn run(&self, cpu: &Cpu, input: &[f32], output: &mut [f32], scratch: &mut [f32]) {
        let (features, scores) = (self.features, self.scores());
        let part = (GRAIN / self.panels.len()).max(1).next_multiple_of(ROWS) * scores;
        let scratch = (scratch, ROWS * self.padded);
        for_each_part_with(cpu, (output, part), scratch, |start, output, similar| {
            let inputs = input[start / scores * features..].chunks(ROWS * features);
            for (input, output) in inputs.zip(output.chunks_mut(ROWS * scores)) {
                dispatch!(cpu.isa, simd => self.score(simd, input, similar, output));
            }
        });
    }

    #[inline(always)]
    fn score<S: Simd>(&self, simd: S, input: &[f32], similar: &mut [f32], output: &mut [f32]) {
        match self.similarity {
            Similarity::Radial { .. } => self.compare::<S, true>(simd, input, similar),
            _ => self.compare::<S, false>(simd, input, similar),
        }
        for (similar, output) in
            similar.chunks_mut(self.padded).zip(output.chunks_mut(self.scores()))
        {
            self.similarity.apply(simd, similar);
            for (output, (constant, terms)) in output.iter_mut().zip(&self.scores) {
                let mut sum = f64::from(*constant);
                for Term { vectors, first_coefficient } in terms {
                    let coefficients = &self.coefficients[*first_coefficient..][..vectors.len()];
                    sum += wide_dot(coefficients, &similar[vectors.clone()]);
                }
                *output = sum as f32;
            }
        }
    }

    /// Writes the dot products, or squared distances, between up to `ROWS` rows and every vector.
    #[inline(always)]
    fn compare<S: Simd, const DISTANCE: bool>(&self, simd: S, input: &[f32], output: &mut [f32]) {
        if input.len() == ROWS * self.features {
            return self.compare_rows::<S, DISTANCE, ROWS>(simd, input, output);
        }
        for (row, output) in input.chunks(self.features).zip(output.chunks_mut(self.padded)) {
            self.compare_rows::<S, DISTANCE, 1>(simd, row, output);
        }
    }

    #[inline(always)]
    fn compare_rows<S: Simd, const DISTANCE: bool, const N: usize>(
        &self,
        simd: S,
        input: &[f32],
        output: &mut [f32],
    ) {
        let features = self.features;
        let rows: [&[f32]; N] = array::from_fn(|row| &input[row * features..][..features]);
        for first in (0..self.padded).step_by(2 * S::LANES) {
            let panel = &self.panels[first / PANEL * PANEL * features..];
            let panel = &panel.as_chunks::<PANEL>().0[..features];
            let mut sums = [[simd.splat(0.0); 2]; N];
            for (feature, line) in panel.iter().enumerate() {
                let line = &line[first % PANEL..][..2 * S::LANES];
                let vectors = [simd.load(line), simd.load(&line[S::LANES..])];
                for (sums, row) in sums.iter_mut().zip(rows) {
                    let x = simd.splat(row[feature]);
                    for (sum, vector) in sums.iter_mut().zip(vectors) {
                        let (a, b) = if DISTANCE { (x - vector, x - vector) } else { (x, vector) };
                        *sum = a.mul_add(b, *sum);
                    }
                }
            }
            for (row, sums) in sums.into_iter().enumerate() {
                let output = &mut output[row * self.padded + first..][..2 * S::LANES];
                simd.store(output, sums[0]);
                simd.store(&mut output[S::LANES..], sums[1]);
            }
        }
    }
}

impl Similarity {
    /// `values` are whole vectors.
    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, values: &mut [f32]) {
        for values in values.chunks_exact_mut(S::LANES) {
            let x = simd.load(values);
            let result = match self {
                Self::Radial { gamma } => math::exp_of_negative(simd, x * simd.splat(-gamma)),
                Self::Sigmoid { gamma, offset } => {
                    math::tanh(simd, x.mul_add(simd.splat(gamma), simd.splat(offset)))
                }
                Self::Polynomial { gamma, offset, degree } => {
                    let base = x.mul_add(simd.splat(gamma), simd.splat(offset));
                    if f32::from(degree as u8) != degree {
                        simd.store(values, base);
                        values.iter_mut().for_each(|x| *x = x.powf(degree));
                        continue;
                    }
                    let mut power = simd.splat(1.0);
                    for _ in 0..degree as u8 {
                        power = power * base;
                    }
                    power
                }
            };
            simd.store(values, result);
        }
    }
}

/// In `f64`, since the two classes' terms are large and nearly cancel.
#[inline(always)]
fn wide_dot(a: &[f32], b: &[f32]) -> f64 {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            sums[lane] += f64::from(a[lane] * b[lane]);
        }
    }
    let tail = a_tail.iter().zip(b_tail).map(|(a, b)| f64::from(a * b));
    sums.into_iter().chain(tail).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, guarded, random, same_at_any_thread_count};

    fn reference(similarity: Similarity, a: &[f32], b: &[f32]) -> f64 {
        let pairs = a.iter().zip(b).map(|(&a, &b)| (f64::from(a), f64::from(b)));
        let dot = pairs.clone().map(|(a, b)| a * b).sum::<f64>();
        let line = |gamma: f32, offset: f32| f64::from(gamma) * dot + f64::from(offset);
        match similarity {
            Similarity::Polynomial { gamma, offset, degree } => {
                line(gamma, offset).powf(degree.into())
            }
            Similarity::Sigmoid { gamma, offset } => line(gamma, offset).tanh(),
            Similarity::Radial { gamma } => {
                (-f64::from(gamma) * pairs.map(|(a, b)| (a - b).powi(2)).sum::<f64>()).exp()
            }
        }
    }

    #[test]
    fn scores_agree_with_a_plain_sum() {
        let similarities = [
            Similarity::Polynomial { gamma: 0.1, offset: 0.5, degree: 3.0 },
            Similarity::Polynomial { gamma: 0.05, offset: 1.0, degree: 1.5 },
            Similarity::Sigmoid { gamma: 0.3, offset: -0.2 },
            Similarity::Radial { gamma: 0.4 },
        ];
        for similarity in similarities {
            for (rows, count, features) in [(1, 1, 1), (7, 45, 9), (203, 64, 5)] {
                let (input, vectors) = (random(rows * features), random(count * features));
                let coefficients = random(count);
                let want = Vec::from_iter(input.chunks(features).map(|row| {
                    let terms = vectors.chunks(features).zip(&coefficients);
                    terms.fold(0.25, |sum, (vector, &factor)| {
                        sum + f64::from(factor) * reference(similarity, row, vector)
                    })
                }));
                let terms = [0..count / 2, count / 2..count]
                    .map(|vectors| Term { first_coefficient: vectors.start, vectors });
                let scores = vec![(0.25, terms.to_vec())];
                let svm =
                    SupportVectors::new((&vectors, features), similarity, coefficients, scores);
                same_at_any_thread_count(|cpu| {
                    let mut scratch = vec![f32::NAN; svm.scratch(cpu.team.threads())];
                    let got = guarded(rows, |output| svm.run(cpu, &input, output, &mut scratch));
                    assert_close(&got, &want, count, &(similarity, rows));
                    got
                });
            }
        }
    }
}
