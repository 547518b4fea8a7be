//! Transposed convolution of channels-last images.
//!
//! One product gives what each pixel of the input adds under each tap, so no multiplication is
//! spent on the zeros between strides. Each part of the output then collects its terms.

use std::ops::Range;

use super::packing::packed_width;
use super::{Epilogue, Left, Matrix, Packing, Product, Stage};
use crate::isa::dispatch;
use crate::simd::{Simd, Vector};
use crate::threads::Disjoint;
use crate::{Cpu, Window, WindowAxis};

#[derive(Clone, Copy, Debug)]
pub struct TransposedConvolution {
    /// It slides over the output, a stride for each element of the input. Padding is cut off.
    pub window: Window,
    pub groups: usize,
    /// Output channels, of all the groups together.
    pub filters: usize,
}

impl TransposedConvolution {
    /// The packing of weights of this shape.
    pub fn packing_of(groups: usize, [channels, filters, taps]: [usize; 3]) -> Packing {
        match groups > 1 && channels == groups && filters == 1 {
            true => Packing::filters(1, groups, 1, taps),
            false => Packing::transposed_filters([groups, channels / groups, filters, taps]),
        }
    }

    pub fn packing(&self) -> Packing {
        let Self { window, groups, filters } = self;
        Self::packing_of(*groups, [window.channels, filters / groups, window.taps()])
    }

    /// Such terms are single products, and are made as they are collected.
    fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.window.channels == self.groups && self.filters == self.groups
    }

    /// It saturates, so that a limit refuses an overflow.
    pub fn terms(&self) -> usize {
        self.window.input_pixels().saturating_mul(self.window.taps()).saturating_mul(self.filters)
    }

    /// In elements.
    pub fn scratch(&self) -> usize {
        if self.is_depthwise() { 0 } else { self.terms() }
    }

    pub fn run(
        &self,
        cpu: &Cpu,
        [input, packed]: [&[f32]; 2],
        bias: Option<&[f32]>,
        scratch: &mut [f32],
        output: &mut [f32],
    ) {
        let Self { window, filters, .. } = self;
        if !self.is_depthwise() {
            self.multiply(cpu, input, packed, scratch);
        }
        let terms = &*scratch;
        cpu.for_each_part(output, *filters, |first, output| {
            dispatch!(cpu.isa, simd => {
                match bias {
                    Some(&[bias]) => output.fill(bias),
                    Some(bias) => for pixel in output.chunks_exact_mut(*filters) {
                        simd.each(*filters, #[inline(always)] |at| {
                            simd.store(&mut pixel[at.clone()], simd.load(&bias[at]));
                        });
                    },
                    None => output.fill(0.0),
                }
                let mut done = 0;
                for (line, columns) in window.lines(first..first + output.len() / filters) {
                    let stretch = &mut output[done..][..columns.len() * filters];
                    done += stretch.len();
                    self.for_each_source(line, columns, #[inline(always)] |pixel, taps, column| {
                        let output = &mut stretch[column * filters..];
                        if self.is_depthwise() {
                            let input = &input[pixel * filters..][..*filters];
                            self.add_products(simd, cpu, [input, packed], taps, output);
                        } else {
                            let len = window.taps() * filters;
                            self.add_terms(simd, &terms[pixel * len..][..len], taps, output);
                        }
                    });
                }
            })
        });
    }

    /// Gives terms of the shape `[pixels, groups, taps, filters]`.
    fn multiply(&self, cpu: &Cpu, input: &[f32], packed: &[f32], terms: &mut [f32]) {
        let Self { window, groups, filters } = self;
        let (depth, columns) = (window.channels / groups, window.taps() * (filters / groups));
        let size = [window.input_pixels(), depth, columns];
        let (packed_len, terms) = (self.packing().matrix_len(cpu.isa), Disjoint::new(terms));
        let product = |group: usize| Product {
            left: Left::Dense(Matrix { data: &input[group * depth..], stride: window.channels }),
            packed: &packed[group * packed_len..],
            size,
            epilogue: Epilogue::default(),
            output: terms.skip(group * columns),
            output_stride: groups * columns,
            origin: (Stage::Product, group, 0),
        };
        // SAFETY: each group has its own columns of a slice that is ours.
        unsafe { Product::compute_all(cpu, *groups, size, product) };
    }

    /// Calls `body` with each input pixel that reaches these columns of a line of the output, the
    /// taps by which it does, and the place among the columns where the first of them falls.
    #[inline(always)]
    fn for_each_source(
        &self,
        [image, plane, row]: [usize; 3],
        columns: Range<usize>,
        mut body: impl FnMut(usize, Range<usize>, usize),
    ) {
        let Window { z, y, x, .. } = &self.window;
        let source = |axis: &WindowAxis, output: usize, tap: usize| {
            let start = (output + axis.padding).checked_sub(tap * axis.dilation)?;
            Some(start / axis.stride).filter(|&at| start % axis.stride == 0 && at < axis.input)
        };
        // Seen from the input, these columns are all that an ordinary window has to slide over.
        let view = WindowAxis { input: columns.len(), padding: x.padding + columns.start, ..*x };
        let first = (view.padding + 1).saturating_sub(x.span()).div_ceil(x.stride);
        let end = x.input.min((view.padding + view.input).div_ceil(x.stride));
        for tap_z in 0..z.taps {
            let Some(plane) = source(z, plane, tap_z) else { continue };
            for tap_y in 0..y.taps {
                let Some(row) = source(y, row, tap_y) else { continue };
                let line = ((image * z.input + plane) * y.input + row) * x.input;
                let skipped = (tap_z * y.taps + tap_y) * x.taps;
                for column in first..end {
                    let taps = view.live_taps(column);
                    if !taps.is_empty() {
                        let place = view.origin(column).wrapping_add(taps.start * x.dilation);
                        body(line + column, skipped + taps.start..skipped + taps.end, place);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn add_terms<S: Simd>(&self, simd: S, terms: &[f32], taps: Range<usize>, output: &mut [f32]) {
        let Self { window, groups, filters } = *self;
        if groups == 1 && window.x.dilation == 1 {
            return add(simd, &terms[taps.start * filters..taps.end * filters], output);
        }
        let width = filters / groups;
        for (tap, output) in taps.zip(output.chunks_mut(window.x.dilation * filters)) {
            for group in 0..groups {
                let terms = &terms[(group * window.taps() + tap) * width..][..width];
                add(simd, terms, &mut output[group * width..]);
            }
        }
    }

    #[inline(always)]
    fn add_products<S: Simd>(
        &self,
        simd: S,
        cpu: &Cpu,
        [input, packed]: [&[f32]; 2],
        taps: Range<usize>,
        output: &mut [f32],
    ) {
        let Self { window, filters, .. } = self;
        let panel_width = S::LANES * S::PANEL_VECTORS;
        for (panel, input) in input.chunks(panel_width).enumerate() {
            let (first, width) = (panel * panel_width, packed_width(cpu.isa, input.len()));
            for (index, tap) in taps.clone().enumerate() {
                let weights = &packed[first * window.taps() + tap * width..][..input.len()];
                let start = index * window.x.dilation * filters + first;
                let output = &mut output[start..][..input.len()];
                simd.each(
                    input.len(),
                    #[inline(always)]
                    |at| {
                        let (weights, sum) =
                            (simd.load(&weights[at.clone()]), simd.load(&output[at.clone()]));
                        let sum = simd.load(&input[at.clone()]).mul_add(weights, sum);
                        simd.store(&mut output[at], sum);
                    },
                );
            }
        }
    }
}

#[inline(always)]
fn add<S: Simd>(simd: S, terms: &[f32], output: &mut [f32]) {
    let output = &mut output[..terms.len()];
    simd.each(
        terms.len(),
        #[inline(always)]
        |at| {
            let sum = simd.load(&output[at.clone()]) + simd.load(&terms[at.clone()]);
            simd.store(&mut output[at], sum);
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{
        assert_close, guarded, packed, random, random_volume, same_at_any_thread_count, taps,
    };

    #[test]
    fn a_transposed_convolution_spreads_what_a_convolution_would_collect() {
        let mut rng = fastrand::Rng::with_seed(3);
        let shapes = [[1, 5, 1], [1, 20, 35], [3, 2, 5], [2, 1, 1], [70, 1, 1], [1, 3, 150]];
        for [groups, group_channels, group_filters] in shapes.repeat(12) {
            let forward = random_volume(&mut rng, groups * group_channels);
            let [z, y, x] = [forward.z, forward.y, forward.x].map(|axis| WindowAxis {
                input: axis.output,
                output: axis.input,
                ..axis
            });
            let (window, filters) = (Window { z, y, x, ..forward }, groups * group_filters);
            let conv = TransposedConvolution { window, groups, filters };
            let per_channel = group_filters * window.taps();
            let [input, weights, bias] =
                [window.input_pixels() * window.channels, window.channels * per_channel, filters]
                    .map(random);

            let len = window.output_pixels() * filters;
            let mut want = Vec::from_iter((0..len).map(|at| f64::from(bias[at % filters])));
            for (at, &value) in input.iter().enumerate() {
                let (pixel, channel) = (at / window.channels, at % window.channels);
                for (tap, target) in taps(&forward, pixel) {
                    for filter in 0..group_filters {
                        let weight = weights[channel * per_channel + filter * window.taps() + tap];
                        let filter = channel / group_channels * group_filters + filter;
                        want[target * filters + filter] += f64::from(value) * f64::from(weight);
                    }
                }
            }
            same_at_any_thread_count(|cpu| {
                let weights = packed(cpu, conv.packing(), &weights);
                let scratch = &mut vec![f32::NAN; conv.scratch()];
                let got = guarded(len, |out| {
                    conv.run(cpu, [&input, &weights], Some(&bias), scratch, out)
                });
                assert_close(&got, &want, group_channels * window.taps(), &(cpu, conv));
                got
            });
        }
    }
}
