//! Kernels that need a statistic of a whole axis: means, softmax and layer normalisation.

use crate::isa::dispatch;
use crate::math::exp_of_negative;
use crate::simd::{Simd, Vector};
use crate::{Cpu, Isa};

/// The axis of a tensor seen as `[outer, len, stride]`.
#[derive(Clone, Copy, Debug)]
pub struct Lanes {
    pub len: usize,
    pub stride: usize,
}

/// The elements that are summed in `f32`; longer sums add up such blocks in `f64`.
const SUM_BLOCK: usize = 1024;

/// The sum of `term` over a row. `term(neutral)` must be zero.
#[inline(always)]
fn row_sum<S: Simd>(simd: S, row: &[f32], neutral: f32, term: impl Fn(S::V) -> S::V) -> f64 {
    let mut total = 0.0;
    for block in row.chunks(SUM_BLOCK) {
        let mut sum = simd.splat(0.0);
        simd.each(
            block.len(),
            #[inline(always)]
            |at| sum = sum + term(simd.load_or(&block[at], neutral)),
        );
        total += f64::from(sum.sum());
    }
    total
}

#[inline(always)]
fn row_mean<S: Simd>(simd: S, row: &[f32]) -> f32 {
    (row_sum(simd, row, 0.0, std::convert::identity) / row.len() as f64) as f32
}

/// The mean along an axis. That of no elements is NaN.
pub fn mean(cpu: &Cpu, Lanes { len, stride }: Lanes, input: &[f32], output: &mut [f32]) {
    if stride == 1 {
        return cpu.for_each_costly_part(output, 1, len, |first, output| {
            dispatch!(cpu.isa, simd => for (row, mean) in (first..).zip(output.iter_mut()) {
                *mean = row_mean(simd, &input[row * len..][..len]);
            })
        });
    }
    const COLUMNS: usize = 64;
    cpu.for_each_costly_part(output, COLUMNS, COLUMNS * len, |first, mut output| {
        let mut at = first * COLUMNS;
        while !output.is_empty() {
            let (outer, column) = (at / stride, at % stride);
            let means;
            (means, output) = output.split_at_mut(output.len().min(stride - column));
            at += means.len();
            let input = input.get(outer * len * stride + column..).unwrap_or_default();
            dispatch!(cpu.isa, simd => column_means(simd, Lanes { len, stride }, input, means));
        }
    });
}

/// Two levels of sums keep the rounding error of a long axis small.
fn rows_per_sum(len: usize) -> usize {
    len.isqrt().max(64)
}

#[inline(always)]
fn column_means<S: Simd>(simd: S, Lanes { len, stride }: Lanes, input: &[f32], means: &mut [f32]) {
    let block = rows_per_sum(len);
    simd.each(
        means.len(),
        #[inline(always)]
        |at| {
            let mut total = simd.splat(0.0);
            for first in (0..len).step_by(block) {
                let mut sum = simd.splat(0.0);
                for row in first..len.min(first + block) {
                    sum = sum + simd.load(&input[row * stride..][at.clone()]);
                }
                total = total + sum;
            }
            simd.store(&mut means[at], total / simd.splat(len as f32));
        },
    );
}

pub fn softmax(cpu: &Cpu, lanes @ Lanes { len, stride }: Lanes, input: &[f32], output: &mut [f32]) {
    cpu.for_each_part(output, len * stride, |first, output| {
        output.copy_from_slice(&input[first * len * stride..][..output.len()]);
        if stride == 1 {
            return softmax_rows(cpu.isa, output, len, len);
        }
        for matrix in output.chunks_exact_mut(len * stride) {
            dispatch!(cpu.isa, simd => softmax_columns(simd, lanes, matrix));
        }
    });
}

/// Softmax of the first `len` elements of each row, in place.
pub(crate) fn softmax_rows(isa: Isa, rows: &mut [f32], stride: usize, len: usize) {
    dispatch!(isa, simd => for row in rows.chunks_exact_mut(stride) {
        softmax_row(simd, &mut row[..len]);
    })
}

#[inline(always)]
fn softmax_row<S: Simd>(simd: S, row: &mut [f32]) {
    const NOTHING: f32 = f32::NEG_INFINITY;
    let mut peak = simd.splat(NOTHING);
    simd.each(
        row.len(),
        #[inline(always)]
        |at| peak = peak.max(simd.load_or(&row[at], NOTHING)),
    );
    let (peak, mut total) = (simd.splat(peak.largest()), 0.0);
    for block in row.chunks_mut(SUM_BLOCK) {
        let mut sum = simd.splat(0.0);
        simd.each(
            block.len(),
            #[inline(always)]
            |at| {
                let weight =
                    exp_of_negative(simd, simd.load_or(&block[at.clone()], NOTHING) - peak);
                simd.store(&mut block[at], weight);
                sum = sum + weight;
            },
        );
        total += sum.sum();
    }
    let scale = simd.splat(total.recip());
    simd.each(
        row.len(),
        #[inline(always)]
        |at| {
            let probability = simd.load(&row[at.clone()]) * scale;
            simd.store(&mut row[at], probability);
        },
    );
}

#[inline(always)]
fn softmax_columns<S: Simd>(simd: S, Lanes { len, stride }: Lanes, matrix: &mut [f32]) {
    simd.each(
        stride,
        #[inline(always)]
        |at| {
            let (mut peak, mut total) = (simd.splat(f32::NEG_INFINITY), simd.splat(0.0));
            for row in matrix.chunks_exact(stride) {
                peak = peak.max(simd.load(&row[at.clone()]));
            }
            for block in matrix.chunks_mut(rows_per_sum(len) * stride) {
                let mut sum = simd.splat(0.0);
                for row in block.chunks_exact_mut(stride) {
                    let weight = exp_of_negative(simd, simd.load(&row[at.clone()]) - peak);
                    simd.store(&mut row[at.clone()], weight);
                    sum = sum + weight;
                }
                total = total + sum;
            }
            for row in matrix.chunks_exact_mut(stride) {
                let probability = simd.load(&row[at.clone()]) / total;
                simd.store(&mut row[at.clone()], probability);
            }
        },
    );
}

/// Normalises each row of `len` elements, then applies a scale and a bias of that length.
pub fn layer_norm(
    cpu: &Cpu,
    (len, epsilon): (usize, f32),
    input: &[f32],
    [scale, bias]: [Option<&[f32]>; 2],
    output: &mut [f32],
) {
    cpu.for_each_part(output, len, |first, output| {
        let rows = input[first * len..].chunks_exact(len).zip(output.chunks_exact_mut(len));
        dispatch!(cpu.isa, simd => for (row, output) in rows {
            normalize_row(simd, row, epsilon, [scale, bias], output);
        })
    });
}

#[inline(always)]
fn normalize_row<S: Simd>(
    simd: S,
    row: &[f32],
    epsilon: f32,
    [scale, bias]: [Option<&[f32]>; 2],
    output: &mut [f32],
) {
    // Both statistics sum differences, which stay accurate when the mean dwarfs the deviation.
    let first = simd.splat(row[0]);
    let excess = row_sum(
        simd,
        row,
        row[0],
        #[inline(always)]
        |x| x - first,
    );
    let mean = row[0] + (excess / row.len() as f64) as f32;
    let centre = simd.splat(mean);
    let squares = row_sum(
        simd,
        row,
        mean,
        #[inline(always)]
        |x| (x - centre) * (x - centre),
    );
    let factor = simd.splat(((squares / row.len() as f64) as f32 + epsilon).sqrt().recip());
    simd.each(
        row.len(),
        #[inline(always)]
        |at| {
            let mut value = (simd.load(&row[at.clone()]) - centre) * factor;
            if let Some(scale) = scale {
                value = value * simd.load(&scale[at.clone()]);
            }
            if let Some(bias) = bias {
                value = value + simd.load(&bias[at.clone()]);
            }
            simd.store(&mut output[at], value);
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, each_cpu, guarded, random, same_at_any_thread_count};

    const SHAPES: [[usize; 3]; 9] = [
        [1, 1, 1],
        [3, 15, 1],
        [70, 384, 1],
        [2, 5000, 1],
        [2, 49, 100],
        [300, 7, 3],
        [1, 300, 17],
        [1, 200_000, 2],
        [0, 4, 2],
    ];

    /// The elements along the axis through position `at` of `[outer, stride]`.
    fn lane(input: &[f32], Lanes { len, stride }: Lanes, at: usize) -> Vec<f64> {
        (0..len).map(|i| input[(at / stride * len + i) * stride + at % stride].into()).collect()
    }

    #[test]
    fn means_match_the_reference() {
        for [outer, len, stride] in SHAPES {
            let (lanes, input) = (Lanes { len, stride }, random(outer * len * stride));
            let sum = |at| lane(&input, lanes, at).iter().sum::<f64>();
            let want = Vec::from_iter((0..outer * stride).map(|at| sum(at) / len as f64));
            same_at_any_thread_count(|cpu| {
                let got = guarded(want.len(), |out| mean(cpu, lanes, &input, out));
                assert_close(&got, &want, 1, &(cpu, lanes));
                got
            });
        }
    }

    #[test]
    fn softmax_matches_the_reference_far_from_zero() {
        for [outer, len, stride] in SHAPES {
            let lanes = Lanes { len, stride };
            let input =
                Vec::from_iter(random(outer * len * stride).iter().map(|x| x * 9.0 - 200.0));
            let total = |at| lane(&input, lanes, at).iter().map(|x| x.exp()).sum::<f64>();
            let totals = Vec::from_iter((0..outer * stride).map(total));
            same_at_any_thread_count(|cpu| {
                let got = guarded(input.len(), |out| softmax(cpu, lanes, &input, out));
                for (at, (&x, &got)) in input.iter().zip(&got).enumerate() {
                    let want =
                        f64::from(x).exp() / totals[at / (len * stride) * stride + at % stride];
                    assert!((f64::from(got) / want - 1.0).abs() < 2e-6, "{cpu:?} {lanes:?}");
                }
                got
            });
        }
    }

    #[test]
    fn softmax_drops_masked_elements_and_spreads_nan() {
        let input = [f32::NEG_INFINITY, 3.0, f32::MIN, f32::NAN, 1.0, 2.0];
        each_cpu(|cpu| {
            let got = guarded(6, |out| softmax(cpu, Lanes { len: 3, stride: 1 }, &input, out));
            assert!(got[..3] == [0.0, 1.0, 0.0] && got[3..].iter().all(|x| x.is_nan()), "{got:?}");
        });
    }

    #[test]
    fn layer_norm_matches_the_reference_with_a_large_mean() {
        for [rows, len, _] in SHAPES {
            let input = Vec::from_iter(random(rows * len).iter().map(|x| x + 100.0));
            let (scale, bias) = (random(len), random(len));
            let want = Vec::from_iter((0..rows).flat_map(|row| {
                let row = lane(&input, Lanes { len, stride: 1 }, row);
                let mean = row.iter().sum::<f64>() / len as f64;
                let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / len as f64;
                let normal = |i: usize| (row[i] - mean) / (variance + 1e-5).sqrt();
                Vec::from_iter(
                    (0..len).map(|i| normal(i) * f64::from(scale[i]) + f64::from(bias[i])),
                )
            }));
            same_at_any_thread_count(|cpu| {
                let affine = [Some(&scale[..]), Some(&bias)];
                let got =
                    guarded(want.len(), |out| layer_norm(cpu, (len, 1e-5), &input, affine, out));
                // The mean is rounded at the magnitude of the input, 200 deviations.
                assert_close(&got, &want, 200, &(cpu, len));
                got
            });
        }
    }
}
