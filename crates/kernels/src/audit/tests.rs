use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;
use crate::testing::{each_cpu, packed, random, random_volume, taps};
use crate::{Activation, Convolution, Cpu, Epilogue, Isa, Matrix, Tile, TileHook};

/// Adds to the first sum of one tile.
struct Nudge(AtomicUsize, f32);

impl TileHook for Nudge {
    fn tile(&self, mut tile: Tile<'_>) {
        if self.0.fetch_sub(1, Relaxed) == 0 {
            let row = tile.rows.start;
            tile.row(row)[0] += self.1;
        }
    }
}

#[test]
fn a_digest_is_the_sum_of_the_words() {
    let bytes = Vec::from_iter((0..200_003).map(|_| fastrand::u8(..)));
    for bytes in [&bytes[..0], &bytes[1..6], &bytes[3..]] {
        let word = |part: &[u8]| {
            part.iter().zip(0..).map(|(&b, at)| u64::from(b) << (8 * at)).sum::<u64>()
        };
        let expected = bytes.chunks(4).map(word).sum::<u64>();
        assert_eq!(digest(Isa::best(), bytes), expected);
        each_cpu(|cpu| assert_eq!(cpu.digest(bytes), expected));
    }
}

#[test]
fn a_checked_convolution_keeps_its_bits_and_notices_a_wrong_sum_or_weight() {
    let mut rng = fastrand::Rng::with_seed(1);
    for case in 0..60 {
        let (groups, [channels, filters]) = match case % 4 {
            0 => (rng.usize(2..40), [1, 1]),
            1 => (3, [rng.usize(1..9), rng.usize(1..20)]),
            _ => (1, [rng.usize(1..40), rng.usize(1..90)]),
        };
        let (channels, filters) = (groups * channels, groups * filters);
        let conv = Convolution { window: random_volume(&mut rng, channels), groups, filters };
        let (len, size) = (conv.window.output_pixels() * filters, [1.0, 1e-25, 1e25][case % 3]);
        let scaled = |len| Vec::from_iter(random(len).into_iter().map(|x| x * size));
        let (image, weights) =
            (scaled(conv.window.input_pixels() * channels), random(conv.depth() * filters));
        let (bias, residual) = (scaled(filters), scaled(len));
        let residual = Some(Matrix { data: &residual, stride: filters }).filter(|_| case % 2 == 0);
        let epilogue =
            Epilogue { scale: 0.5, bias: Some(&bias), residual, activation: Activation::Relu };
        let checksums = Checksums::new(&conv.packing(), groups, &weights).unwrap();
        // There the bias dwarfs the product, and the step is to be run twice.
        let reads_only_padding =
            (0..conv.window.output_pixels()).any(|pixel| taps(&conv.window, pixel).is_empty());
        each_cpu(|cpu| {
            let run = |weights: &[f32], hook: Option<&dyn TileHook>, is_audited: bool| {
                let (audit, mut output) = (Audit::new(Some(&checksums)), vec![0.0; len]);
                let cpu = &Cpu { hook, audit: is_audited.then_some(&audit), ..*cpu };
                let operands = [&image[..], &packed(cpu, conv.packing(), weights)];
                let left = (Factor::Windows(&image, &conv.window), Shortcut::None);
                cpu.checked(left, &epilogue, &mut output, |epilogue, output| {
                    conv.run(cpu, operands, epilogue, output)
                });
                let bytes = bytemuck::cast_slice(&output);
                assert_eq!(audit.digest_of(bytes), is_audited.then(|| cpu.digest(bytes)));
                (bytes.to_vec(), audit.judgement())
            };
            let (output, judgement) = run(&weights, None, true);
            assert!(output == run(&weights, None, false).0, "{conv:?}");
            let is_excused = reads_only_padding && judgement == Judgement::Unknown;
            assert!(judgement == Judgement::Sound || is_excused, "{judgement:?}: {conv:?}");
            let nudge = Nudge(0.into(), 0.05 * size);
            assert_eq!(run(&weights, Some(&nudge), true).1, Judgement::Wrong, "{conv:?}");
            let mut damaged = weights.clone();
            damaged[..conv.depth()].iter_mut().for_each(|weight| *weight += 1.0);
            let (output, judgement) = run(&damaged, None, true);
            assert!(
                judgement == Judgement::Wrong || output == run(&weights, None, false).0,
                "{conv:?}"
            );
        });
    }
}
