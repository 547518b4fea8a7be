//! Pooling of channels-last images.

use crate::isa::dispatch;
use crate::simd::{Simd, Vector};
use crate::{Cpu, Window};

/// The largest element under each window, or NaN if there is one. Padding takes no part.
pub fn max_pool(cpu: &Cpu, window: &Window, input: &[f32], output: &mut [f32]) {
    let cost = window.channels.saturating_mul(window.taps());
    cpu.for_each_costly_part(output, window.channels, cost, |first, output| {
        let pixels = (first..).zip(output.chunks_exact_mut(window.channels));
        dispatch!(cpu.isa, simd => for (pixel, output) in pixels {
            pool_pixel(simd, window, pixel, input, output);
        })
    });
}

#[inline(always)]
fn pool_pixel<S: Simd>(simd: S, window: &Window, pixel: usize, input: &[f32], output: &mut [f32]) {
    let [image, row, column] = window.locate(pixel);
    output.fill(f32::NEG_INFINITY);
    for y in window.y.covered(row) {
        for x in window.x.covered(column) {
            let input = &input[window.offset(image, y, x)..][..output.len()];
            simd.each(
                output.len(),
                #[inline(always)]
                |at| {
                    let best = simd.load(&output[at.clone()]);
                    let larger = best.max(simd.load(&input[at.clone()]));
                    // The comparison fails for a NaN, which therefore stays.
                    simd.store(
                        &mut output[at],
                        best.if_below(simd.splat(f32::INFINITY), larger, best),
                    );
                },
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{each_cpu, guarded, random, random_window, taps};

    #[test]
    fn max_pooling_matches_the_reference() {
        let mut rng = fastrand::Rng::with_seed(2);
        for channels in (0..100).map(|case| [1, 5, 16, 35][case % 4]) {
            let window = random_window(&mut rng, channels);
            let mut input = random(window.batch * window.y.input * window.x.input * channels);
            input[0] = f32::NAN;
            let want = Vec::from_iter((0..window.output_pixels() * channels).map(|at| {
                let under = taps(&window, at / channels).into_iter();
                let values = under.map(|(_, pixel)| input[pixel * channels + at % channels]);
                values.max_by(f32::total_cmp).unwrap_or(f32::NEG_INFINITY).to_bits()
            }));
            each_cpu(|cpu| {
                let got = guarded(want.len(), |out| max_pool(cpu, &window, &input, out));
                assert_eq!(bytemuck::cast_slice::<f32, u32>(&got), want, "{cpu:?} {window:?}");
            });
        }
    }
}
