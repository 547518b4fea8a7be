//! Softmax and its logarithm.

use crate::axis::BAND;
use crate::axis::fold::{
    Combine, Peak, SUM_BLOCK, Sum, column_exponentials, fold_columns, fold_row, row_sum,
};
use crate::isa::dispatch;
use crate::math::exp_of_negative;
use crate::simd::{Simd, Vector};
use crate::{Cpu, Lanes};

const NOTHING: f32 = Peak::IDENTITY;

pub fn softmax(cpu: &Cpu, lanes @ Lanes { len, stride }: Lanes, input: &[f32], output: &mut [f32]) {
    if stride != 1 {
        return columns(cpu, lanes, false, input, output);
    }
    cpu.for_each_part(output, len, |first, output| {
        let rows = input[first * len..].chunks_exact(len).zip(output.chunks_exact_mut(len));
        dispatch!(cpu.isa, simd => for (row, output) in rows {
            softmax_row(simd, row, output);
        })
    });
}

pub fn log_softmax(cpu: &Cpu, lanes: Lanes, input: &[f32], output: &mut [f32]) {
    let Lanes { len, stride } = lanes;
    if stride != 1 {
        return columns(cpu, lanes, true, input, output);
    }
    cpu.for_each_part(output, len, |first, output| {
        let rows = input[first * len..].chunks_exact(len).zip(output.chunks_exact_mut(len));
        dispatch!(cpu.isa, simd => for (row, output) in rows {
            let peak = fold_row(simd, Peak, (row, NOTHING), std::convert::identity);
            let (top, row_of) = (simd.splat(peak), (row, NOTHING));
            let rest = row_sum(simd, row_of, #[inline(always)] |x| weight_below_peak(simd, x - top));
            let peaks = row_sum(simd, row_of, #[inline(always)] |x| weight_at_peak(simd, x - top));
            let log = log_of_total(peaks, rest);
            output.iter_mut().zip(row).for_each(|(y, x)| *y = (x - peak) - log);
        })
    });
}

/// The logarithm sums the peak's weight apart from the rest, which a sum with 1 would round away.
#[inline(always)]
fn weight_below_peak<S: Simd>(simd: S, gap: S::V) -> S::V {
    gap.if_below(simd.splat(0.0), exp_of_negative(simd, gap), simd.splat(0.0))
}

/// As accurate as `ln_1p` in `f32`, and a few times faster.
fn log_of_total(peaks: f64, rest: f64) -> f32 {
    let excess = peaks - 1.0 + rest;
    (if excess < 1e-8 { excess } else { (1.0 + excess).ln() }) as f32
}

/// It keeps a NaN.
#[inline(always)]
fn weight_at_peak<S: Simd>(simd: S, gap: S::V) -> S::V {
    gap.if_below(simd.splat(0.0), simd.splat(0.0), gap + simd.splat(1.0))
}

#[inline(always)]
fn softmax_row<S: Simd>(simd: S, row: &[f32], output: &mut [f32]) {
    if row.len() <= S::LANES {
        let x = simd.load_or(row, NOTHING);
        let weight = exp_of_negative(simd, x - simd.splat(x.largest()));
        return simd.store(output, weight / simd.splat(weight.sum()));
    }
    let peak = fold_row(simd, Peak, (row, NOTHING), std::convert::identity);
    let (peak, mut total) = (simd.splat(peak), 0.0);
    for (block, weights) in row.chunks(SUM_BLOCK).zip(output.chunks_mut(SUM_BLOCK)) {
        let (weights, mut sum) = (&mut weights[..block.len()], simd.splat(0.0));
        simd.each(
            block.len(),
            #[inline(always)]
            |at| {
                let weight =
                    exp_of_negative(simd, simd.load_or(&block[at.clone()], NOTHING) - peak);
                simd.store(&mut weights[at], weight);
                sum = sum + weight;
            },
        );
        total += f64::from(sum.sum());
    }
    let scale = simd.splat((total as f32).recip());
    simd.each(
        output.len(),
        #[inline(always)]
        |at| {
            let probability = simd.load(&output[at.clone()]) * scale;
            simd.store(&mut output[at], probability);
        },
    );
}

fn columns(cpu: &Cpu, lanes: Lanes, log: bool, input: &[f32], output: &mut [f32]) {
    lanes.for_each_band(cpu, output, |mut band| {
        let (input, width) = (&input[band.start..], band.width);
        dispatch!(cpu.isa, simd => {
            let [peaks, mut totals] = match log {
                true => column_logarithms(simd, (input, lanes), width),
                false => column_exponentials(simd, (input, lanes), width),
            };
            if !log {
                totals[..width].iter_mut().for_each(|total| *total = total.recip());
            }
            for row in 0..lanes.len {
                let (input, output) = (&input[row * lanes.stride..][..width], band.row(row));
                simd.each(width, #[inline(always)] |at| {
                    let x = simd.load(&input[at.clone()]) - simd.load(&peaks[at.clone()]);
                    let total = simd.load(&totals[at.clone()]);
                    let y = if log { x - total } else { exp_of_negative(simd, x) * total };
                    simd.store(&mut output[at], y);
                });
            }
        })
    });
}

/// The largest of each of `width` columns, and the logarithm of the sum of `e^(x - largest)`.
#[inline(always)]
fn column_logarithms<S: Simd>(simd: S, columns: (&[f32], Lanes), width: usize) -> [[f32; BAND]; 2] {
    let [mut peaks, mut ties, mut logs] = [[0.0; BAND]; 3];
    fold_columns(
        simd,
        Peak,
        columns,
        &mut peaks[..width],
        #[inline(always)]
        |x, _| x,
    );
    fold_columns(
        simd,
        Sum,
        columns,
        &mut ties[..width],
        #[inline(always)]
        |x, at| weight_at_peak(simd, x - simd.load(&peaks[at])),
    );
    fold_columns(
        simd,
        Sum,
        columns,
        &mut logs[..width],
        #[inline(always)]
        |x, at| weight_below_peak(simd, x - simd.load(&peaks[at])),
    );
    logs[..width]
        .iter_mut()
        .zip(ties)
        .for_each(|(rest, ties)| *rest = log_of_total(ties.into(), f64::from(*rest)));
    [peaks, logs]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{each_cpu, guarded, random, same_at_any_thread_count};

    const SHAPES: [[usize; 3]; 9] = [
        [1, 1, 1],
        [3, 15, 1],
        [70, 384, 1],
        [2, 5000, 1],
        [2, 49, 300],
        [300, 7, 3],
        [1, 300, 17],
        [1, 200_000, 2],
        [0, 4, 2],
    ];

    #[test]
    fn softmax_and_its_logarithm_match_the_reference_far_from_zero() {
        for [outer, len, stride] in SHAPES {
            let lanes = Lanes { len, stride };
            let input =
                Vec::from_iter(random(outer * len * stride).iter().map(|x| x * 9.0 - 200.0));
            let total = |lane| {
                (0..len).map(|i| f64::from(input[lanes.start(lane) + i * stride]).exp()).sum()
            };
            let totals: Vec<f64> = (0..outer * stride).map(total).collect();
            same_at_any_thread_count(|cpu| {
                let got = guarded(input.len(), |out| softmax(cpu, lanes, &input, out));
                let logs = guarded(input.len(), |out| log_softmax(cpu, lanes, &input, out));
                for (at, &x) in input.iter().enumerate() {
                    let want =
                        f64::from(x).exp() / totals[at / (len * stride) * stride + at % stride];
                    assert!((f64::from(got[at]) / want - 1.0).abs() < 2e-6, "{cpu:?} {lanes:?}");
                    // That of the sum, and two roundings at magnitudes up to 32.
                    assert!((f64::from(logs[at]) - want.ln()).abs() < 4e-6, "{cpu:?} {lanes:?}");
                }
                [got, logs].concat()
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
}
