//! Pooling boxes of channels-last images to a fixed size.

use std::ops::Range;

use crate::Cpu;
use crate::isa::dispatch;
use crate::sampling::{blend, corners};
use crate::simd::{Simd, Vector};

#[derive(Clone, Copy, Debug)]
pub struct Regions {
    pub channels: usize,
    /// The height and width of an image.
    pub input: [usize; 2],
    /// The bins down and across a box.
    pub bins: [usize; 2],
    /// From a box's coordinates to pixels.
    pub scale: f32,
}

/// Gives the image of a box, which must exist, and its left, top, right and bottom.
pub type Boxes<'a> = &'a (dyn Fn(usize) -> (usize, [f32; 4]) + Sync);

/// How a bin is sampled between pixels.
#[derive(Clone, Copy, Debug)]
pub struct Alignment {
    /// Along each axis of a bin. With none, one for each pixel.
    pub samples: usize,
    /// Whether coordinates count from the edge of the first pixel, and not from its centre.
    pub half_pixel: bool,
    /// The largest weighted neighbour of any sample, in the place of the mean of the samples.
    pub largest: bool,
}

/// The samples along one axis of a bin.
struct Samples {
    start: f32,
    extent: f32,
    count: f32,
    /// Those that may be on the image, however large the box is.
    near: Range<usize>,
    size: usize,
}

impl Regions {
    pub fn align(
        &self,
        cpu: &Cpu,
        how: Alignment,
        input: &[f32],
        boxes: Boxes,
        output: &mut [f32],
    ) {
        let (channels, width) = (self.channels, self.input[1]);
        self.for_each_bin(cpu, input, boxes, output, &|image, sides, bin, output| {
            let [rows, columns] = [0, 1].map(|axis| self.samples(how, sides, axis, bin[axis]));
            let count = rows.count * columns.count;
            let mut taken = 0usize;
            output.fill(if how.largest { f32::NEG_INFINITY } else { 0.0 });
            dispatch!(cpu.isa, simd => for row in rows.near.clone() {
                let Some((top, down, y)) = rows.at(row) else { continue };
                for column in columns.near.clone() {
                    let Some((left, right, x)) = columns.at(column) else { continue };
                    let steps = [down * width * channels, right * channels];
                    let factor = if how.largest { 1.0 } else { count.recip() };
                    let terms = corners((top * width + left) * channels, steps, [y, x], factor);
                    match how.largest {
                        true => raise(simd, image, &terms, output),
                        false => blend(simd, image, &terms, true, output),
                    }
                    taken += 1;
                }
            });
            // A sample that is off the image is zero.
            if how.largest && (taken == 0 || (taken as f32) < count) {
                output.iter_mut().for_each(|value| *value = value.max(0.0));
            }
        });
    }

    fn samples(&self, how: Alignment, sides: [f32; 4], axis: usize, bin: usize) -> Samples {
        let shift = if how.half_pixel { 0.5 } else { 0.0 };
        let [low, high] = [sides[1 - axis], sides[3 - axis]].map(|side| side * self.scale - shift);
        let whole = if how.half_pixel { high - low } else { (high - low).max(1.0) };
        let (extent, size) = (whole / self.bins[axis] as f32, self.input[axis]);
        let start = low + bin as f32 * extent;
        if how.samples > 0 {
            return Samples {
                start,
                extent,
                count: how.samples as f32,
                near: 0..how.samples,
                size,
            };
        }
        // These are at least half a pixel apart.
        let count = extent.ceil().max(0.0);
        let first = ((-1.0 - start) * count / extent - 1.0) as usize;
        let near = first..(count as usize).min(first.saturating_add(2 * size + 6));
        Samples { start, extent, count, near, size }
    }

    /// The largest element of each bin, or zero if it has none. Boxes are rounded to whole pixels.
    pub fn max_pool(&self, cpu: &Cpu, input: &[f32], boxes: Boxes, output: &mut [f32]) {
        self.for_each_bin(cpu, input, boxes, output, &|image, sides, bin, output| {
            let [rows, columns] = [0, 1].map(|axis| {
                let [low, high] = [sides[1 - axis], sides[3 - axis]].map(|side| (side * self.scale).round());
                let extent = (high - low + 1.0).max(1.0) / self.bins[axis] as f32;
                let pixel = |offset: f32| ((low + offset) as usize).min(self.input[axis]);
                pixel((bin[axis] as f32 * extent).floor())..pixel(((bin[axis] + 1) as f32 * extent).ceil())
            });
            output.fill(if rows.is_empty() || columns.is_empty() { 0.0 } else { f32::NEG_INFINITY });
            dispatch!(cpu.isa, simd => for row in rows {
                for column in columns.clone() {
                    raise(simd, image, &[((row * self.input[1] + column) * self.channels, 1.0)], output);
                }
            });
        });
    }

    fn for_each_bin(
        &self,
        cpu: &Cpu,
        input: &[f32],
        boxes: Boxes,
        output: &mut [f32],
        body: BinBody,
    ) {
        let Self { channels, input: [height, width], bins: [down, across], .. } = *self;
        cpu.for_each_costly_part(output, channels, 4 * channels + 64, |first, output| {
            for (bin, output) in (first..).zip(output.chunks_exact_mut(channels)) {
                let (image, sides) = boxes(bin / (down * across));
                let image = &input[image * height * width * channels..];
                body(image, sides, [bin / across % down, bin % across], output);
            }
        });
    }
}

/// Is given an image, the sides of a box, the row and column of a bin, and its output.
type BinBody<'a> = &'a (dyn Fn(&[f32], [f32; 4], [usize; 2], &mut [f32]) + Sync);

impl Samples {
    /// The pixel before a sample, the step to the one after it, and the way between them.
    #[inline(always)]
    fn at(&self, index: usize) -> Option<(usize, usize, f32)> {
        let place = self.start + (index as f32 + 0.5) * self.extent / self.count;
        let last =
            self.size.checked_sub(1).filter(|_| (-1.0..=self.size as f32).contains(&place))?;
        let before = place as usize;
        Some(if before >= last {
            (last, 0, 0.0)
        } else {
            (before, 1, place.max(0.0) - before as f32)
        })
    }
}

/// Raises the output to each of the weighted pixels.
#[inline(always)]
fn raise<S: Simd>(simd: S, image: &[f32], terms: &[(usize, f32)], output: &mut [f32]) {
    simd.each(
        output.len(),
        #[inline(always)]
        |at| {
            let mut best = simd.load(&output[at.clone()]);
            for &(start, weight) in terms {
                let value = simd.load(&image[start + at.start..][..at.len()]) * simd.splat(weight);
                // The comparison fails for a NaN, which therefore stays.
                best = best.if_below(simd.splat(f32::INFINITY), best.max(value), best);
            }
            simd.store(&mut output[at], best);
        },
    );
}
