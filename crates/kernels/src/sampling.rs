//! Reading channels-last images between their pixels, at places that data decide.

use arrayvec::ArrayVec;

use crate::isa::dispatch;
use crate::resample::cubic_weight;
use crate::simd::{Simd, Vector};
use crate::{Cpu, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    Nearest,
    Linear,
    Cubic,
}

/// What lies beyond the edge of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Border {
    Zeros,
    Repeated,
    /// About the outer edge of the last pixel, or with `centres`, about its centre.
    Mirrored {
        centres: bool,
    },
}

/// Positions along an axis, with their weights.
type Taps = ArrayVec<(usize, f32), 4>;

/// An image, and the way to read it.
#[derive(Clone, Copy)]
struct Sampler {
    /// Of the last `rank` axes; the others are 1.
    sizes: [usize; 3],
    rank: usize,
    channels: usize,
    filter: Filter,
    border: Border,
}

impl Sampler {
    /// Writes `factor` times the value at `place`, in pixels, for as many channels as `output` has.
    #[inline(always)]
    fn sample<S: Simd>(
        &self,
        simd: S,
        image: &[f32],
        place: [f32; 3],
        factor: f32,
        output: &mut [f32],
    ) {
        if (self.rank, self.filter) == (2, Filter::Linear) {
            let ([_, height, width], [_, y, x]) = (self.sizes, place);
            // The common case, with all four neighbours inside.
            if y >= 0.0
                && x >= 0.0
                && (y as u32 as usize) < height.saturating_sub(1)
                && (x as u32 as usize) < width.saturating_sub(1)
            {
                let (top, left) = (y as u32, x as u32);
                let at = (top as usize * width + left as usize) * self.channels;
                let steps = [width * self.channels, self.channels];
                let corners = corners(at, steps, [y - top as f32, x - left as f32], factor);
                return blend(simd, image, &corners, false, output);
            }
        }
        let mut axes = [const { Taps::new_const() }; 3];
        for (axis, taps) in axes.iter_mut().enumerate() {
            match axis + self.rank < 3 {
                true => taps.push((0, 1.0)),
                false => self.taps(place[axis], self.sizes[axis], taps),
            }
        }
        let mut terms = ArrayVec::<_, 64>::new();
        for &(z, z_weight) in &axes[0] {
            for &(y, y_weight) in &axes[1] {
                let line = (z * self.sizes[1] + y) * self.sizes[2];
                let weight = factor * z_weight * y_weight;
                for &(x, x_weight) in &axes[2] {
                    terms.push(((line + x) * self.channels, weight * x_weight));
                }
            }
        }
        blend(simd, image, &terms, false, output);
    }

    #[inline(always)]
    fn taps(&self, place: f32, size: usize, taps: &mut Taps) {
        // Far enough to be outside any image, and near enough for integers.
        let place = place.clamp(-1e15, 1e15);
        let (floor, fraction) = (place.floor() as i64, place - place.floor());
        let mut add = |at: i64, weight: f32| {
            if let Some(at) = self.border.resolve(at, size as i64) {
                taps.push((at as usize, weight));
            }
        };
        match self.filter {
            Filter::Nearest => add(place.round_ties_even() as i64, 1.0),
            Filter::Linear => {
                add(floor, 1.0 - fraction);
                add(floor + 1, fraction);
            }
            Filter::Cubic => (-1..3).for_each(|tap| {
                add(floor + tap, cubic_weight(tap as f64 - f64::from(fraction), -0.75) as f32)
            }),
        }
    }
}

impl Border {
    #[inline(always)]
    fn resolve(self, at: i64, size: i64) -> Option<i64> {
        match self {
            _ if (0..size).contains(&at) => Some(at),
            Self::Repeated if size > 0 => Some(at.clamp(0, size - 1)),
            Self::Mirrored { centres } if size > 0 => {
                let period = (2 * (size - i64::from(centres))).max(1);
                let at = at.rem_euclid(period);
                Some(if at < size { at } else { period - at - i64::from(!centres) })
            }
            _ => None,
        }
    }
}

/// The terms of a bilinear interpolation, from the top left neighbour at `at`.
#[inline(always)]
pub(crate) fn corners(
    at: usize,
    [down, right]: [usize; 2],
    [y, x]: [f32; 2],
    factor: f32,
) -> [(usize, f32); 4] {
    let (upper, lower) = ((1.0 - y) * factor, y * factor);
    [
        (at, upper * (1.0 - x)),
        (at + right, upper * x),
        (at + down, lower * (1.0 - x)),
        (at + down + right, lower * x),
    ]
}

/// Sums the pixels that start at these offsets, with these weights.
#[inline(always)]
pub(crate) fn blend<S: Simd>(
    simd: S,
    image: &[f32],
    terms: &[(usize, f32)],
    onto_output: bool,
    output: &mut [f32],
) {
    if let [output] = output {
        let sum = terms.iter().map(|&(start, weight)| image[start] * weight);
        *output = sum.fold(if onto_output { *output } else { 0.0 }, |sum, term| sum + term);
        return;
    }
    simd.each(
        output.len(),
        #[inline(always)]
        |at| {
            let mut sum =
                if onto_output { simd.load(&output[at.clone()]) } else { simd.splat(0.0) };
            for &(start, weight) in terms {
                let values = &image[start + at.start..][..at.len()];
                sum = simd.load(values).mul_add(simd.splat(weight), sum);
            }
            simd.store(&mut output[at], sum);
        },
    );
}

/// Samples each image at the points of its grid, whose coordinates go from -1 to 1, `x` first.
#[derive(Clone, Copy, Debug)]
pub struct GridSampling {
    /// Of the input. Those before the last `rank` are 1.
    pub sizes: [usize; 3],
    pub rank: usize,
    pub channels: usize,
    /// Of one image.
    pub points: usize,
    pub filter: Filter,
    pub border: Border,
    /// Whether -1 and 1 are the centres of the outer pixels, and not their edges.
    pub centres: bool,
}

impl GridSampling {
    pub fn run(&self, cpu: &Cpu, input: &[f32], grid: &[f32], output: &mut [f32]) {
        let Self { sizes, rank, channels, points, filter, border, centres } = *self;
        let sampler = Sampler { sizes, rank, channels, filter, border };
        let (len, extents) = (sizes.iter().product::<usize>() * channels, sizes.map(|n| n as f32));
        cpu.for_each_costly_part(output, channels, channels + 16, |first, output| {
            let (mut image, mut point) = (first / points, first % points);
            let pixels = output.chunks_exact_mut(channels).zip(grid[first * rank..].chunks_exact(rank));
            dispatch!(cpu.isa, simd => for (output, coordinates) in pixels {
                let place = std::array::from_fn(|axis| match coordinates.get(2 - axis) {
                    Some(at) if centres => (at + 1.0) / 2.0 * (extents[axis] - 1.0),
                    Some(at) => ((at + 1.0) * extents[axis] - 1.0) / 2.0,
                    None => 0.0,
                });
                sampler.sample(simd, &input[image * len..], place, 1.0, output);
                (image, point) = if point + 1 == points { (image + 1, 0) } else { (image, point + 1) };
            })
        });
    }
}

/// Lays the windows of a deformable convolution side by side, each with its taps moved and masked.
#[derive(Clone, Copy, Debug)]
pub struct DeformedWindows {
    pub window: Window,
    /// The axes that are not flat.
    pub rank: usize,
    /// The parts of the channels that have offsets of their own.
    pub groups: usize,
}

impl DeformedWindows {
    /// For each pixel, group and tap there are `rank` offsets, and one factor in the mask.
    pub fn run(
        &self,
        cpu: &Cpu,
        [input, offsets]: [&[f32]; 2],
        mask: Option<&[f32]>,
        output: &mut [f32],
    ) {
        let Self { window: window @ Window { channels, z, y, x, .. }, rank, groups } = *self;
        let (axes, width) = ([z, y, x], channels / groups);
        let sizes = axes.map(|axis| axis.input);
        let sampler =
            Sampler { sizes, rank, channels, filter: Filter::Linear, border: Border::Zeros };
        // A unit is one row of one window.
        cpu.for_each_part(output, x.taps * channels, |first, output| {
            dispatch!(cpu.isa, simd => for (unit, output) in (first..).zip(output.chunks_exact_mut(x.taps * channels)) {
                let (line, column) = (unit / x.output, unit % x.output);
                let (line, tap_y) = (line / y.taps, line % y.taps);
                let (sheet, row) = (line / y.output, line % y.output);
                let (sheet, tap_z) = (sheet / z.taps, sheet % z.taps);
                let (pixel, at) = ((sheet * y.output + row) * x.output + column, [sheet % z.output, row, column]);
                let image = window.offset(sheet / z.output, 0, 0, 0);
                for (tap_x, output) in output.chunks_exact_mut(channels).enumerate() {
                    let (taps, tap) = ([tap_z, tap_y, tap_x], (tap_z * y.taps + tap_y) * x.taps + tap_x);
                    for (group, output) in output.chunks_exact_mut(width).enumerate() {
                        let index = (pixel * groups + group) * window.taps() + tap;
                        let mut place = [0.0; 3];
                        for (axis, offset) in (3 - rank..3).zip(&offsets[index * rank..]) {
                            let unmoved = axes[axis].origin(at[axis]).wrapping_add(taps[axis] * axes[axis].dilation);
                            place[axis] = unmoved as isize as f32 + offset;
                        }
                        let image = input.get(image + group * width..).unwrap_or_default();
                        sampler.sample(simd, image, place, mask.map_or(1.0, |mask| mask[index]), output);
                    }
                }
            })
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, guarded, random, same_at_any_thread_count};

    #[test]
    fn bilinear_sampling_matches_a_sum_of_tents() {
        for channels in [1, 5, 16, 35] {
            let (height, width, points) = (5, 9, 700);
            let input = random(2 * height * width * channels);
            // On a lattice, so that the places are exact.
            let grid =
                Vec::from_iter(random(2 * points * 2).iter().map(|x| (x * 48.0).round() / 32.0));
            let want = Vec::from_iter((0..2 * points * channels).map(|at| {
                let (point, image) = (at / channels, at / channels / points);
                let tent = |axis: usize, size: usize, pixel: usize| {
                    let place = (f64::from(grid[point * 2 + axis]) + 1.0) / 2.0 * (size - 1) as f64;
                    (1.0 - (place - pixel as f64).abs()).max(0.0)
                };
                let term = |pixel: usize| {
                    let value = input[(image * height * width + pixel) * channels + at % channels];
                    f64::from(value)
                        * tent(0, width, pixel % width)
                        * tent(1, height, pixel / width)
                };
                (0..height * width).map(term).sum()
            }));
            let (sizes, filter, border) = ([1, height, width], Filter::Linear, Border::Zeros);
            let sampling =
                GridSampling { sizes, rank: 2, channels, points, filter, border, centres: true };
            same_at_any_thread_count(|cpu| {
                let got = guarded(want.len(), |out| sampling.run(cpu, &input, &grid, out));
                assert_close(&got, &want, 4, &(cpu, channels));
                got
            });
        }
    }
}
