//! Normalisations with a scale and a bias for each channel, in either layout.

use super::RowNorm;
use crate::axis::fold::{Sum, fold_columns};
use crate::isa::dispatch;
use crate::simd::{Simd, Vector};
use crate::{Cpu, Lanes};

/// The pixels of a channels-last image whose moments are taken together, while they are in cache.
const PIXEL_BLOCK: usize = 128;

/// `(x - mean) * factor + bias`, with one of each for every element of a lane of `channels`.
pub fn scale_channels(
    cpu: &Cpu,
    channels: Lanes,
    input: &[f32],
    [means, factors, biases]: [&[f32]; 3],
    output: &mut [f32],
) {
    let Lanes { len, stride } = channels;
    if stride == 1 {
        let (means, factors, biases) = (&means[..len], &factors[..len], &biases[..len]);
        return cpu.for_each_part(output, len, |first, output| {
            let pixels = input[first * len..].chunks_exact(len).zip(output.chunks_exact_mut(len));
            dispatch!(cpu.isa, simd => for (pixel, output) in pixels {
                simd.each(len, #[inline(always)] |at| {
                    let x = simd.load(&pixel[at.clone()]) - simd.load(&means[at.clone()]);
                    let y = x.mul_add(simd.load(&factors[at.clone()]), simd.load(&biases[at.clone()]));
                    simd.store(&mut output[at], y);
                });
            })
        });
    }
    cpu.for_each_part(output, stride, |first, output| {
        let planes = input[first * stride..].chunks(stride).zip(output.chunks_mut(stride));
        dispatch!(cpu.isa, simd => for (index, (plane, output)) in (first..).zip(planes) {
            let channel = index % len;
            scale_plane(simd, plane, [means[channel], factors[channel], biases[channel]], output);
        })
    });
}

#[inline(always)]
fn scale_plane<S: Simd>(
    simd: S,
    plane: &[f32],
    [mean, factor, bias]: [f32; 3],
    output: &mut [f32],
) {
    let (mean, factor, bias) = (simd.splat(mean), simd.splat(factor), simd.splat(bias));
    let output = &mut output[..plane.len()];
    simd.each(
        plane.len(),
        #[inline(always)]
        |at| {
            let y = (simd.load(&plane[at.clone()]) - mean).mul_add(factor, bias);
            simd.store(&mut output[at], y);
        },
    );
}

/// Normalises each group of adjacent channels of each image. No size is zero.
#[derive(Clone, Copy, Debug)]
pub struct GroupNorm {
    pub channels: usize,
    /// The channels in a group.
    pub group: usize,
    pub pixels: usize,
    pub channels_last: bool,
    pub epsilon: f32,
}

impl GroupNorm {
    /// In elements.
    pub fn scratch(self) -> usize {
        let blocks = self.pixels.div_ceil(PIXEL_BLOCK);
        if self.channels_last { 2 * self.channels * (blocks + 1) } else { 0 }
    }

    pub fn run(
        self,
        cpu: &Cpu,
        input: &[f32],
        [scale, bias]: [&[f32]; 2],
        scratch: &mut [f32],
        output: &mut [f32],
    ) {
        let Self { channels, pixels, .. } = self;
        if !self.channels_last {
            return self.planes(cpu, input, [scale, bias], output);
        }
        let (means, scratch) = scratch[..self.scratch()].split_at_mut(channels);
        let (factors, moments) = scratch.split_at_mut(channels);
        let size = channels * pixels;
        for (image, output) in input.chunks(size).zip(output.chunks_mut(size)) {
            self.block_moments(cpu, image, moments);
            for first in (0..channels).step_by(self.group) {
                let (mean, factor) = self.merge(&image[first..], &moments[first..]);
                for channel in first..first + self.group {
                    (means[channel], factors[channel]) = (mean, factor * scale[channel]);
                }
            }
            let lanes = Lanes { len: channels, stride: 1 };
            scale_channels(cpu, lanes, image, [means, factors, bias], output);
        }
    }

    fn planes(self, cpu: &Cpu, input: &[f32], [scale, bias]: [&[f32]; 2], output: &mut [f32]) {
        let Self { channels, group, pixels, epsilon, .. } = self;
        let norm @ RowNorm { len, .. } = RowNorm { len: group * pixels, epsilon, centred: true };
        cpu.for_each_part(output, len, |first, output| {
            let rows = input[first * len..].chunks(len).zip(output.chunks_mut(len));
            dispatch!(cpu.isa, simd => for (index, (row, output)) in (first..).zip(rows) {
                let (mean, factor) = norm.statistics(simd, row);
                let planes = row.chunks(pixels).zip(output.chunks_mut(pixels));
                for (channel, (plane, output)) in (index * group % channels..).zip(planes) {
                    scale_plane(simd, plane, [mean, factor * scale[channel], bias[channel]], output);
                }
            })
        });
    }

    /// For each block: every channel's mean excess over the image's first pixel, and then its sum of
    /// squared deviations. Excesses stay accurate when the mean dwarfs the deviation.
    fn block_moments(self, cpu: &Cpu, image: &[f32], moments: &mut [f32]) {
        let (channels, size) = (self.channels, PIXEL_BLOCK * self.channels);
        cpu.for_each_costly_part(moments, 2 * channels, size, |first, moments| {
            let blocks = image[first * size..].chunks(size).zip(moments.chunks_mut(2 * channels));
            dispatch!(cpu.isa, simd => for (block, moments) in blocks {
                let (means, squares) = moments.split_at_mut(channels);
                let lanes = Lanes { len: block.len() / channels, stride: channels };
                fold_columns(simd, Sum, (block, lanes), means, #[inline(always)] |x, at| {
                    x - simd.load(&image[at])
                });
                means.iter_mut().for_each(|sum| *sum /= lanes.len as f32);
                fold_columns(simd, Sum, (block, lanes), squares, #[inline(always)] |x, at| {
                    let deviation = x - simd.load(&image[at.clone()]) - simd.load(&means[at]);
                    deviation * deviation
                });
            })
        });
    }

    /// The mean and the factor of the group at which both slices begin.
    fn merge(self, image: &[f32], moments: &[f32]) -> (f32, f32) {
        let (origin, mut sum, mut squares) = (f64::from(image[0]), 0.0, 0.0);
        for (block, moments) in moments.chunks(2 * self.channels).enumerate() {
            let weight = PIXEL_BLOCK.min(self.pixels - block * PIXEL_BLOCK) as f64;
            for channel in 0..self.group {
                let excess = f64::from(image[channel]) - origin + f64::from(moments[channel]);
                sum += weight * excess;
                squares += weight * excess * excess + f64::from(moments[self.channels + channel]);
            }
        }
        let count = (self.group * self.pixels) as f64;
        let variance = (squares / count - (sum / count).powi(2)).abs() as f32;
        ((origin + sum / count) as f32, (variance + self.epsilon).sqrt().recip())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, guarded, random, same_at_any_thread_count};

    #[test]
    fn groups_match_the_reference_in_both_layouts_with_a_large_mean() {
        let shapes = [[1, 1, 1], [6, 3, 49], [35, 1, 300], [80, 10, 517], [4, 4, 1]];
        for ([channels, group, pixels], channels_last) in
            shapes.into_iter().flat_map(|shape| [(shape, false), (shape, true)])
        {
            let norm = GroupNorm { channels, group, pixels, channels_last, epsilon: 1e-5 };
            let size = channels * pixels;
            let input = Vec::from_iter(random(2 * size).iter().map(|x| x + 100.0));
            let (scale, bias) = (random(channels), random(channels));
            let channel =
                |at: usize| if channels_last { at % channels } else { at % size / pixels };
            let set = |at: usize| (at / size * channels + channel(at)) / group;
            let mut sums = vec![[0.0; 2]; 2 * channels / group];
            for (at, x) in input.iter().copied().map(f64::from).enumerate() {
                sums[set(at)] = [sums[set(at)][0] + x, sums[set(at)][1] + x * x];
            }
            let want = Vec::from_iter(input.iter().enumerate().map(|(at, &x)| {
                let [mean, square] = sums[set(at)].map(|sum| sum / (group * pixels) as f64);
                let normal = (f64::from(x) - mean) / (square - mean * mean + 1e-5).sqrt();
                normal * f64::from(scale[channel(at)]) + f64::from(bias[channel(at)])
            }));
            same_at_any_thread_count(|cpu| {
                let scratch = &mut vec![f32::NAN; norm.scratch()];
                let got =
                    guarded(want.len(), |out| norm.run(cpu, &input, [&scale, &bias], scratch, out));
                // The mean is rounded at the magnitude of the input, 200 deviations.
                assert_close(&got, &want, 200, &(cpu, norm));
                got
            });
        }
    }
}
