//! Layer and RMS normalisation.

use crate::Cpu;
use crate::axis::fold::row_sum;
use crate::isa::dispatch;
use crate::simd::Simd;

/// Normalises each row of `len` elements.
#[derive(Clone, Copy, Debug)]
pub struct RowNorm {
    pub len: usize,
    pub epsilon: f32,
    /// Whether the mean is taken away first.
    pub centred: bool,
}

impl RowNorm {
    /// The scale and the bias are as long as a row.
    pub fn run(self, cpu: &Cpu, input: &[f32], affine: [Option<&[f32]>; 2], output: &mut [f32]) {
        let len = self.len;
        cpu.for_each_part(output, len, |first, output| {
            let rows = input[first * len..].chunks_exact(len).zip(output.chunks_exact_mut(len));
            dispatch!(cpu.isa, simd => for (row, output) in rows {
                self.row(simd, row, affine, output);
            })
        });
    }

    /// What to subtract from a row, and then multiply it by.
    #[inline(always)]
    pub(super) fn statistics<S: Simd>(self, simd: S, row: &[f32]) -> (f32, f32) {
        // Both statistics sum differences, which stay accurate when the mean dwarfs the deviation.
        let (mut mean, share) = (0.0, (self.len as f64).recip());
        if self.centred {
            let first = simd.splat(row[0]);
            let excess = row_sum(
                simd,
                (row, row[0]),
                #[inline(always)]
                |x| x - first,
            );
            mean = row[0] + (excess * share) as f32;
        }
        let centre = simd.splat(mean);
        let squares = row_sum(
            simd,
            (row, mean),
            #[inline(always)]
            |x| (x - centre) * (x - centre),
        );
        (mean, ((squares * share) as f32 + self.epsilon).sqrt().recip())
    }

    #[inline(always)]
    fn row<S: Simd>(self, simd: S, row: &[f32], affine: [Option<&[f32]>; 2], output: &mut [f32]) {
        let (mean, factor) = self.statistics(simd, row);
        let (centre, factor, len) = (simd.splat(mean), simd.splat(factor), row.len());
        let ([scale, bias], output) = (affine.map(|own| Some(&own?[..len])), &mut output[..len]);
        simd.each(
            len,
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
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, guarded, random, same_at_any_thread_count};

    #[test]
    fn rows_match_the_reference_with_a_large_mean() {
        let shapes = [[1, 1], [3, 15], [70, 384], [2, 5000], [300, 7], [1, 200_000], [0, 4]];
        for ([rows, len], centred) in shapes.into_iter().flat_map(|s| [(s, true), (s, false)]) {
            let input = Vec::from_iter(random(rows * len).iter().map(|x| x + 100.0));
            let (scale, bias) = (random(len), random(len));
            let want = Vec::from_iter(input.chunks(len).flat_map(|row| {
                let row = Vec::from_iter(row.iter().copied().map(f64::from));
                let mean = if centred { row.iter().sum::<f64>() / len as f64 } else { 0.0 };
                let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / len as f64;
                let normal = |i: usize| (row[i] - mean) / (variance + 1e-5).sqrt();
                Vec::from_iter(
                    (0..len).map(|i| normal(i) * f64::from(scale[i]) + f64::from(bias[i])),
                )
            }));
            same_at_any_thread_count(|cpu| {
                let (norm, affine) =
                    (RowNorm { len, epsilon: 1e-5, centred }, [Some(&scale[..]), Some(&bias)]);
                let got = guarded(want.len(), |out| norm.run(cpu, &input, affine, out));
                // The mean is rounded at the magnitude of the input, 200 deviations.
                assert_close(&got, &want, if centred { 200 } else { 4 }, &(cpu, norm));
                got
            });
        }
    }
}
