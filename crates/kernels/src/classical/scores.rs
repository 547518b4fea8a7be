//! What becomes of a model's raw scores: a class, and probabilities. Their rows are short.

use std::f64::consts::{PI, SQRT_2};

use bytemuck::{cast_slice, cast_slice_mut};

use super::trees::Real;
use super::{GRAIN, for_each_part_with};
use crate::Cpu;

/// An exponential takes about as long as reading this many elements.
const EXP_COST: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    None,
    Softmax,
    Logistic,
    /// A softmax of the scores that are not zero.
    SoftmaxZero,
    Probit,
}

/// How the score of the first of two classes follows from that of the second.
#[derive(Clone, Copy, Debug)]
pub enum Opposite {
    Negative,
    Complement,
}

#[derive(Clone, Copy, Debug)]
pub struct PostTransform {
    pub transform: Transform,
    /// If there is one, rows of one score become rows of two.
    pub opposite: Option<Opposite>,
}

impl PostTransform {
    /// On rows of `width` outputs, which are `float64` if `double` and otherwise `float32`.
    pub fn run(self, cpu: &Cpu, double: bool, width: usize, input: &[u8], output: &mut [u8]) {
        match double {
            true => self.rows::<f64>(cpu, width, cast_slice(input), cast_slice_mut(output)),
            false => self.rows::<f32>(cpu, width, cast_slice(input), cast_slice_mut(output)),
        }
    }

    fn rows<T: Real>(self, cpu: &Cpu, width: usize, input: &[T], output: &mut [T]) {
        cpu.for_each_costly_part(output, width, width * EXP_COST, |first, output| {
            if let Some(opposite) = self.opposite {
                let whole = if let Opposite::Complement = opposite { 1.0 } else { -0.0 };
                for (pair, &score) in output.chunks_exact_mut(2).zip(&input[first..]) {
                    pair.copy_from_slice(&[T::nearest(whole - score.wide()), score]);
                }
            } else {
                output.copy_from_slice(&input[first * width..][..output.len()]);
            }
            match self.transform {
                Transform::None => {}
                Transform::Logistic => update(output, logistic),
                Transform::Probit => update(output, probit),
                Transform::Softmax => output.chunks_mut(width).for_each(|row| softmax(row, -1.0)),
                Transform::SoftmaxZero => {
                    output.chunks_mut(width).for_each(|row| softmax(row, 1e-7))
                }
            }
        });
    }
}

fn update<T: Real>(values: &mut [T], mut function: impl FnMut(f64) -> f64) {
    values.iter_mut().for_each(|x| *x = T::nearest(function(x.wide())));
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// With Winitzki's approximation of the inverse error function, by which ONNX's reference and
/// ONNX Runtime define it. It is within 0.2 % of the true probit.
fn probit(p: f64) -> f64 {
    const A: f64 = 0.147;
    let x = 2.0 * p - 1.0;
    let log = ((1.0 - x) * (1.0 + x)).ln();
    let middle = 2.0 / (PI * A) + log / 2.0;
    SQRT_2 * ((middle * middle - log / A).sqrt() - middle).sqrt().copysign(x)
}

/// Scores of a magnitude up to `ignored` become zero. If they all do, they share equally.
fn softmax<T: Real>(row: &mut [T], ignored: f64) {
    let counted = row.iter().map(|x| x.wide()).filter(|x| x.abs() > ignored || x.is_nan());
    let Some(largest) = counted.reduce(f64::max) else {
        return row.fill(T::nearest(1.0 / row.len() as f64));
    };
    update(row, |x| if x.abs() <= ignored { 0.0 } else { (x - largest).exp() });
    let scale = 1.0 / row.iter().map(|x| x.wide()).sum::<f64>();
    update(row, |x| x * scale);
}

/// How a row of scores chooses a class.
#[derive(Clone, Copy, Debug)]
pub enum Decision {
    /// The first of the largest.
    Largest,
    /// The second class if a score is above the threshold, and otherwise the first.
    Above { column: usize, threshold: f32 },
}

impl Decision {
    pub fn run(self, cpu: &Cpu, width: usize, scores: &[f32], classes: &mut [i64]) {
        cpu.for_each_costly_part(classes, 1, width, |first, classes| {
            for (class, row) in classes.iter_mut().zip(scores[first * width..].chunks(width)) {
                *class = match self {
                    Self::Largest => first_largest(row.iter().copied()) as i64,
                    Self::Above { column, threshold } => (row[column] > threshold).into(),
                };
            }
        });
    }
}

fn first_largest<T: PartialOrd>(values: impl Iterator<Item = T>) -> usize {
    let best = values.enumerate().reduce(|best, next| if next.1 > best.1 { next } else { best });
    best.map_or(0, |(index, _)| index)
}

/// What each row is divided by, unless that is zero.
#[derive(Clone, Copy, Debug)]
pub enum Norm {
    /// The largest element, which need not have the largest magnitude.
    Max,
    L1,
    L2,
}

impl Norm {
    pub fn run(self, cpu: &Cpu, width: usize, input: &[f32], output: &mut [f32]) {
        cpu.for_each_part(output, width, |first, output| {
            for (output, row) in output.chunks_mut(width).zip(input[first * width..].chunks(width))
            {
                let norm = match self {
                    Self::Max => row.iter().copied().fold(f32::NEG_INFINITY, f32::max),
                    Self::L1 => wide_sum(row, f64::abs) as f32,
                    Self::L2 => wide_sum(row, |x| x * x).sqrt() as f32,
                };
                let divisor = if norm == 0.0 { 1.0 } else { norm };
                output.iter_mut().zip(row).for_each(|(output, x)| *output = x / divisor);
            }
        });
    }
}

fn wide_sum(values: &[f32], term: impl Fn(f64) -> f64) -> f64 {
    let ((chunks, tail), mut sums) = (values.as_chunks::<4>(), [0.0; 4]);
    for chunk in chunks {
        sums.iter_mut().zip(chunk).for_each(|(sum, &x)| *sum += term(x.into()));
    }
    tail.iter().map(|&x| term(x.into())).chain(sums).sum()
}

/// Scores for each pair of two classes or more, in the order (0, 1), (0, 2) … (1, 2) …, where a
/// positive one favours the first of the pair.
#[derive(Clone, Copy, Debug)]
pub struct PairwiseVote {
    pub classes: usize,
}

impl PairwiseVote {
    pub fn pairs(self) -> usize {
        self.classes * (self.classes - 1) / 2
    }

    fn pair(self, low: usize, high: usize) -> usize {
        low * self.classes - low * (low + 1) / 2 + high - low - 1
    }

    /// The first class among those that win most pairs.
    pub fn winners(self, cpu: &Cpu, scores: &[f32], winners: &mut [i64]) {
        let pairs = self.pairs();
        cpu.for_each_costly_part(winners, 1, 2 * pairs, |first, winners| {
            for (winner, row) in winners.iter_mut().zip(scores[first * pairs..].chunks(pairs)) {
                let first_wins = |low, high| row[self.pair(low, high)] > 0.0;
                *winner = first_largest((0..self.classes).map(|own| {
                    (0..own).filter(|&other| !first_wins(other, own)).count()
                        + (own + 1..self.classes).filter(|&other| first_wins(own, other)).count()
                })) as i64;
            }
        });
    }

    /// In elements, for each thread.
    pub fn scratch(self) -> usize {
        self.classes * (self.classes + 1)
    }

    /// Platt's sigmoid, with a slope and an offset for each pair, and then pairwise coupling.
    pub fn probabilities(
        self,
        cpu: &Cpu,
        platt: &[[f32; 2]],
        scores: &[f32],
        output: &mut [f32],
        scratch: &mut [f32],
    ) {
        let (n, pairs) = (self.classes, self.pairs());
        let part = (GRAIN / (2 * pairs * EXP_COST)).max(1) * n;
        for_each_part_with(
            cpu,
            (output, part),
            (scratch, self.scratch()),
            |start, output, room| {
                let (matrix, gradient) = room.split_at_mut(n * n);
                for (output, row) in
                    output.chunks_mut(n).zip(scores[start / n * pairs..].chunks(pairs))
                {
                    matrix.fill(0.0);
                    let members = (0..n).flat_map(|low| (low + 1..n).map(move |high| (low, high)));
                    for ((low, high), (score, [slope, offset])) in
                        members.zip(row.iter().zip(platt))
                    {
                        let wins = logistic(-f64::from(score * slope + offset)) as f32;
                        let wins = wins.clamp(1e-7, 1.0 - 1e-7);
                        let loses = 1.0 - wins;
                        matrix[low * n + low] += loses * loses;
                        matrix[high * n + high] += wins * wins;
                        matrix[low * n + high] = -wins * loses;
                        matrix[high * n + low] = -wins * loses;
                    }
                    couple(matrix, gradient, output);
                }
            },
        );
    }
}

/// Finds the probabilities `p` that minimise `p' matrix p`, by the second method of Wu, Lin and
/// Weng (2004). It stops where LIBSVM does, which is early enough to show in the answer.
fn couple(matrix: &[f32], gradient: &mut [f32], p: &mut [f32]) {
    let n = p.len();
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    p.fill(1.0 / n as f32);
    for _ in 0..100 {
        gradient.iter_mut().zip(matrix.chunks(n)).for_each(|(slope, row)| *slope = dot(row, p));
        let mut value = dot(gradient, p);
        if gradient.iter().all(|slope| (slope - value).abs() < 0.005 / n as f32) {
            return;
        }
        for (class, row) in matrix.chunks(n).enumerate() {
            let step = (value - gradient[class]) / row[class];
            let shrink = 1.0 / (1.0 + step);
            value = (value + step * (step * row[class] + 2.0 * gradient[class])) * shrink * shrink;
            p[class] += step;
            p.iter_mut().for_each(|p| *p *= shrink);
            gradient
                .iter_mut()
                .zip(row)
                .for_each(|(slope, q)| *slope = (*slope + step * q) * shrink);
        }
    }
}
