use std::sync::Mutex;

use crate::Activation::*;
use crate::activation::tests::reference;
use crate::testing::{guarded, packed, random, same_at_any_thread_count, taps};
use crate::{Convolution, Cpu, Epilogue, Matrix, Tile, TileHook, Window, WindowAxis, Winograd};

/// Puts each sum that it is shown in its place, which must be free.
struct Spy(Mutex<Vec<Option<f32>>>, usize);

impl TileHook for Spy {
    fn tile(&self, mut tile: Tile<'_>) {
        let mut seen = self.0.lock().unwrap();
        for row in tile.rows.clone() {
            for (column, &mut sum) in tile.columns.clone().zip(tile.row(row)) {
                assert!(seen[row * self.1 + column].replace(sum).is_none());
            }
        }
    }
}

fn sums(conv: &Convolution, input: &[f32], weights: &[f32]) -> Vec<f64> {
    let (window, channels) = (&conv.window, conv.window.channels);
    let pixel = |pixel: usize| {
        let taps = taps(window, pixel);
        (0..conv.filters).map(move |filter| {
            let terms = taps.iter().flat_map(|&(tap, pixel)| {
                (0..channels).map(move |channel| {
                    let weight = weights[(filter * channels + channel) * 9 + tap];
                    f64::from(input[pixel * channels + channel]) * f64::from(weight)
                })
            });
            terms.sum::<f64>()
        })
    };
    (0..window.output_pixels()).flat_map(pixel).collect()
}

fn assert_near(
    got: impl Iterator<Item = f32>,
    want: &[f64],
    channels: usize,
    case: &dyn std::fmt::Debug,
) {
    // A sum is about as large as the root of its channels.
    let allowed = 2e-5 * (channels as f64).sqrt();
    for (at, (got, want)) in got.zip(want).enumerate() {
        assert!((f64::from(got) - want).abs() <= allowed, "{got} for {want} at {at} of {case:?}");
    }
}

#[test]
fn both_forms_match_the_definition_at_every_edge() {
    let mut rng = fastrand::Rng::with_seed(3);
    for case in 0..40 {
        // The last have enough squares for every thread to take blocks of its own.
        let (longest, [channels, filters]) = match case {
            ..36 => (14, [[1, 16, 21, 48][rng.usize(..4)], [1, 16, 37, 70][rng.usize(..4)]]),
            _ => (90, [3, 9]),
        };
        let mut axis = || {
            let (padding, after) = (rng.usize(..4), rng.usize(..4));
            let input = rng
                .usize(longest / 14 * 12 - 11..longest)
                .max(3usize.saturating_sub(padding + after));
            let output = input + padding + after - 2;
            WindowAxis { input, output, taps: 3, stride: 1, dilation: 1, padding }
        };
        let window =
            Window { z: WindowAxis::FLAT, y: axis(), x: axis(), batch: 1 + case % 3, channels };
        let (conv, form) =
            (Convolution { window, groups: 1, filters }, [Winograd::Two, Winograd::Four][case % 2]);
        let len = window.output_pixels() * filters;
        let [input, weights, bias, residual] =
            [window.input_pixels() * channels, filters * conv.depth(), filters, len].map(random);
        let activation = [Identity, Relu, Swish { slope: 1.0 }][case / 2 % 3];
        let residual = (case % 5 < 2).then_some(Matrix { data: &residual, stride: filters });
        let epilogue = Epilogue { scale: 1.0, bias: Some(&bias), residual, activation };
        let sums = sums(&conv, &input, &weights);
        let want = Vec::from_iter(sums.iter().enumerate().map(|(at, sum)| {
            let term = residual.map_or(0.0, |terms| terms.data[at]);
            reference(activation, sum + f64::from(bias[at % filters]) + f64::from(term))
        }));
        same_at_any_thread_count(|cpu| {
            let weights = packed(cpu, conv.packing().for_winograd(form), &weights);
            let run = |cpu: &Cpu| {
                let mut scratch =
                    vec![f32::NAN; form.scratch_len(&conv, cpu.isa, cpu.team.threads())];
                guarded(len, |out| {
                    form.run(&conv, cpu, [&input, &weights], &epilogue, [&mut scratch, out])
                })
            };
            let got = run(cpu);
            assert_near(got.iter().copied(), &want, channels, &(cpu, form, conv));
            let spy = Spy(Mutex::new(vec![None; len]), filters);
            assert!(run(&Cpu { hook: Some(&spy), ..*cpu }) == got, "{cpu:?} {conv:?}");
            let seen = spy.0.into_inner().unwrap().into_iter().map(Option::unwrap);
            assert_near(seen, &sums, channels, &(cpu, form, conv));
            got
        });
    }
}
