//! Pooling of channels-last signals, images and volumes.

use std::ops::Range;

use crate::isa::dispatch;
use crate::simd::{Simd, Vector};
use crate::threads::Disjoint;
use crate::{Cpu, Window, WindowAxis};

/// What the sum under a window is divided by.
#[derive(Clone, Copy, Debug)]
pub enum Divisor {
    One,
    /// The taps on the input.
    Covered,
    /// The taps on the input or its padding, of which there is this much after each axis.
    Padded([usize; 3]),
}

impl Divisor {
    /// The taps that count along each axis, at a plane, row and column of the output.
    #[inline(always)]
    pub fn factors(self, window: &Window, place: [usize; 3]) -> [usize; 3] {
        let axes = [window.z, window.y, window.x];
        std::array::from_fn(|index| match (self, axes[index]) {
            (Self::One, _) => 1,
            (Self::Covered, axis) => axis.live_taps(place[index]).len(),
            (Self::Padded(after), axis) => {
                let input = axis.padding + axis.input + after[index];
                WindowAxis { input, padding: 0, ..axis }.live_taps(place[index]).len()
            }
        })
    }
}

/// The largest element under each window, or NaN if there is one. Padding takes no part.
pub fn max_pool(cpu: &Cpu, window: &Window, input: &[f32], output: &mut [f32]) {
    for_each_part(cpu, window, output, |pixels, output| {
        dispatch!(cpu.isa, simd => for_each_stretch(window, pixels, output, #[inline(always)] |under, output| {
            under.fold::<_, true>(simd, input, 1.0, output);
        }))
    });
}

pub fn sum_pool(cpu: &Cpu, window: &Window, divisor: Divisor, input: &[f32], output: &mut [f32]) {
    for_each_part(cpu, window, output, |pixels, output| {
        dispatch!(cpu.isa, simd => for_each_stretch(window, pixels, output, #[inline(always)] |under, output| {
            under.fold::<_, false>(simd, input, under.divisor(window, divisor), output);
        }))
    });
}

/// As [`max_pool`], on `int8` if `signed` and on `uint8` if not.
pub fn max_pool_integers(
    cpu: &Cpu,
    window: &Window,
    signed: bool,
    input: &[u8],
    output: &mut [u8],
) {
    // With the sign bit flipped, signed bytes are in the order of unsigned ones.
    let flip = if signed { 0x80 } else { 0 };
    for_each_part(cpu, window, output, |pixels, output| {
        dispatch!(cpu.isa, _simd => for_each_stretch(window, pixels, output, #[inline(always)] |under, output| {
            let mut done = under.largest_bytes::<32>(input, flip, output, 0);
            done = under.largest_bytes::<8>(input, flip, output, done);
            under.largest_bytes::<1>(input, flip, output, done);
        }))
    });
}

/// As [`max_pool`], with the place of the first of the largest, or -1 under padding alone. Places
/// count through a channels-first tensor, whose spatial axes may be `column_major`.
pub fn max_pool_with_indices<T: Copy + PartialOrd + Send + Sync>(
    cpu: &Cpu,
    window: &Window,
    (lowest, column_major): (T, bool),
    input: &[T],
    (output, indices): (&mut [T], &mut [i64]),
) {
    let Window { channels, z, y, x, .. } = *window;
    let steps = match column_major {
        true => [1, z.input, z.input * y.input],
        false => [y.input * x.input, x.input, 1],
    };
    let (volume, indices) = (z.input * y.input * x.input, Disjoint::new(indices));
    let is_nan = |value: T| value.partial_cmp(&value).is_none();
    for_each_part(cpu, window, output, |pixels, output| {
        for (pixel, best) in pixels.zip(output.chunks_exact_mut(channels)) {
            // SAFETY: each pixel is in one part.
            let places = unsafe { indices.slice(pixel * channels, channels) };
            best.fill(lowest);
            places.fill(-1);
            let [image, plane, row, column] = window.locate(pixel);
            let lines = z.covered(plane).flat_map(|z| y.covered(row).map(move |y| (z, y)));
            for (z, y, x) in lines.flat_map(|(z, y)| x.covered(column).map(move |x| (z, y, x))) {
                let values = &input[window.offset(image, z, y, x)..][..channels];
                let here = (z * steps[0] + y * steps[1] + x * steps[2]) as i64;
                dispatch!(cpu.isa, _simd => for at in 0..channels {
                    let (value, old) = (values[at], best[at]);
                    let wins = (places[at] < 0) | (value > old) | (is_nan(value) & !is_nan(old));
                    best[at] = if wins { value } else { old };
                    places[at] = if wins { here } else { places[at] };
                });
            }
            for (channel, place) in places.iter_mut().enumerate().filter(|(_, at)| **at >= 0) {
                *place += ((image * channels + channel) * volume) as i64;
            }
        }
    });
}

fn for_each_part<T: Send>(
    cpu: &Cpu,
    window: &Window,
    output: &mut [T],
    body: impl Fn(Range<usize>, &mut [T]) + Sync,
) {
    // Most taps find their element in the cache.
    let cost = window.channels.saturating_mul(window.taps().div_ceil(4));
    cpu.for_each_costly_part(output, window.channels, cost, |first, output| {
        body(first..first + output.len() / window.channels, output);
    });
}

/// The part of the input under a window.
#[derive(Clone, Copy)]
struct Under {
    /// Of the output: plane, row and column.
    place: [usize; 3],
    start: usize,
    counts: [usize; 3],
    steps: [usize; 3],
}

/// Calls `body` on stretches of the output whose elements have adjacent windows of one shape: a
/// pixel, or at a stride of 1 the inside of a row, which fills vectors however few the channels.
#[inline(always)]
fn for_each_stretch<T>(
    window: &Window,
    pixels: Range<usize>,
    mut output: &mut [T],
    mut body: impl FnMut(Under, &mut [T]),
) {
    let Window { z, y, x, .. } = window;
    let step = |at: [usize; 3], axis: &WindowAxis| {
        window.offset(0, at[0], at[1], at[2]).wrapping_mul(axis.dilation)
    };
    let steps = [step([1, 0, 0], z), step([0, 1, 0], y), step([0, 0, 1], x)];
    let live = |axis: &WindowAxis, output: usize| {
        let taps = axis.live_taps(output);
        (axis.tap(axis.origin(output), taps.start).unwrap_or(0), taps.len())
    };
    let interior = x.interior();
    for ([image, plane, row], mut columns) in window.lines(pixels) {
        let ((front, planes), (top, rows)) = (live(z, plane), live(y, row));
        let line = window.offset(image, front, top, 0);
        while !columns.is_empty() {
            let column = columns.start;
            let inside = interior.contains(&column);
            let (left, count) = if inside { (x.origin(column), x.taps) } else { live(x, column) };
            let joined = inside && x.stride == 1;
            columns.start = if joined { columns.end.min(interior.end) } else { column + 1 };
            let stretch;
            (stretch, output) = output.split_at_mut((columns.start - column) * window.channels);
            let (start, counts) = (line + left * window.channels, [planes, rows, count]);
            body(Under { place: [plane, row, column], start, counts, steps }, stretch);
        }
    }
}

impl Under {
    #[inline(always)]
    fn for_each_tap(&self, mut body: impl FnMut(usize)) {
        for z in 0..self.counts[0] {
            for y in 0..self.counts[1] {
                let line = self.start + z * self.steps[0] + y * self.steps[1];
                for x in 0..self.counts[2] {
                    body(line + x * self.steps[2]);
                }
            }
        }
    }

    #[inline(always)]
    fn divisor(&self, window: &Window, divisor: Divisor) -> f32 {
        let [planes, rows, columns] = match divisor {
            Divisor::Covered => self.counts,
            _ => divisor.factors(window, self.place),
        };
        (planes as f32 * rows as f32 * columns as f32).max(1.0)
    }

    /// The maximum, or the sum over `divisor`.
    #[inline(always)]
    fn fold<S: Simd, const MAX: bool>(
        &self,
        simd: S,
        input: &[f32],
        divisor: f32,
        output: &mut [f32],
    ) {
        let wide = output.len() - output.len() % (4 * S::LANES);
        let (wide_part, rest) = output.split_at_mut(wide);
        for (block, output) in wide_part.chunks_exact_mut(4 * S::LANES).enumerate() {
            self.fold_vectors::<S, MAX, 4>(simd, (input, block * 4 * S::LANES), divisor, output);
        }
        simd.each(
            rest.len(),
            #[inline(always)]
            |at| {
                let input = (input, wide + at.start);
                self.fold_vectors::<S, MAX, 1>(simd, input, divisor, &mut rest[at]);
            },
        );
    }

    #[inline(always)]
    fn fold_vectors<S: Simd, const MAX: bool, const VECTORS: usize>(
        &self,
        simd: S,
        (input, skipped): (&[f32], usize),
        divisor: f32,
        output: &mut [f32],
    ) {
        let mut totals = [simd.splat(if MAX { f32::NEG_INFINITY } else { 0.0 }); VECTORS];
        self.for_each_tap(
            #[inline(always)]
            |at| {
                let input = &input[at + skipped..][..output.len()];
                for (vector, total) in totals.iter_mut().enumerate() {
                    let value = simd.load(&input[vector * S::LANES..]);
                    *total = match MAX {
                        // The comparison fails for a NaN, which therefore stays.
                        true => total.if_below(simd.splat(f32::INFINITY), total.max(value), *total),
                        false => *total + value,
                    };
                }
            },
        );
        for (vector, &total) in totals.iter().enumerate() {
            let result = if MAX { total } else { total / simd.splat(divisor) };
            simd.store(&mut output[vector * S::LANES..], result);
        }
    }

    /// Fills blocks of `N` from `done` on, and returns how far they reach.
    #[inline(always)]
    fn largest_bytes<const N: usize>(
        &self,
        input: &[u8],
        flip: u8,
        output: &mut [u8],
        mut done: usize,
    ) -> usize {
        while done + N <= output.len() {
            let mut best = [0; N];
            self.for_each_tap(
                #[inline(always)]
                |at| {
                    for (best, value) in best.iter_mut().zip(&input[at + done..][..N]) {
                        *best = (value ^ flip).max(*best);
                    }
                },
            );
            for (output, best) in output[done..][..N].iter_mut().zip(best) {
                *output = best ^ flip;
            }
            done += N;
        }
        done
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{
        assert_close, each_cpu, guarded, random, random_volume, same_at_any_thread_count, taps,
    };

    /// Calls `test` with windows, their inputs, and the elements under each output element.
    fn cases(test: impl Fn(&Window, Vec<f32>, &[Vec<usize>])) {
        let mut rng = fastrand::Rng::with_seed(2);
        for channels in (0..60).map(|case| [1, 5, 16, 75][case % 4]) {
            let window = random_volume(&mut rng, channels);
            let under = (0..window.output_pixels()).flat_map(|pixel| {
                let taps = taps(&window, pixel);
                (0..channels).map(move |at| taps.iter().map(|tap| tap.1 * channels + at).collect())
            });
            test(&window, random(window.input_pixels() * channels), &Vec::from_iter(under));
        }
    }

    #[test]
    fn max_pooling_matches_the_reference() {
        cases(|window, mut input, under| {
            input[0] = f32::NAN;
            let want = Vec::from_iter(under.iter().map(|under| {
                let values = under.iter().map(|&at| input[at]);
                values.max_by(f32::total_cmp).unwrap_or(f32::NEG_INFINITY).to_bits()
            }));
            let bytes = Vec::from_iter(input.iter().map(|x| (x * 128.0) as i8));
            let want_bytes = Vec::from_iter(
                under.iter().map(|under| under.iter().map(|&at| bytes[at]).max().unwrap_or(-128)),
            );
            each_cpu(|cpu| {
                let got = guarded(want.len(), |out| max_pool(cpu, window, &input, out));
                assert_eq!(bytemuck::cast_slice::<f32, u32>(&got), want, "{cpu:?} {window:?}");
                let got = guarded(want.len(), |out| {
                    let outputs = (out, &mut vec![0; want.len()][..]);
                    max_pool_with_indices(cpu, window, (f32::NEG_INFINITY, false), &input, outputs);
                });
                assert_eq!(bytemuck::cast_slice::<f32, u32>(&got), want, "{cpu:?} {window:?}");
                let mut got = vec![0; want.len()];
                max_pool_integers(cpu, window, true, bytemuck::cast_slice(&bytes), &mut got);
                assert_eq!(bytemuck::cast_slice::<u8, i8>(&got), want_bytes, "{cpu:?} {window:?}");
            });
        });
    }

    #[test]
    fn averages_match_the_reference() {
        cases(|window, input, under| {
            let want = Vec::from_iter(under.iter().map(|under| {
                let sum = under.iter().map(|&at| f64::from(input[at])).sum::<f64>();
                sum / under.len().max(1) as f64
            }));
            same_at_any_thread_count(|cpu| {
                let got =
                    guarded(want.len(), |out| sum_pool(cpu, window, Divisor::Covered, &input, out));
                assert_close(&got, &want, 1, &(cpu, window));
                got
            });
        });
    }
}
