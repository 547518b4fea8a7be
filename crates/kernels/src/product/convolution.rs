//! Direct convolution of channels-last images.

use super::depthwise;
use super::patches::Patches;
use super::{Epilogue, Left, Matrix, Packing, Product, Stage};
use crate::threads::Disjoint;
use crate::{Cpu, Window};

#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    pub window: Window,
    pub groups: usize,
    /// Output channels, of all the groups together.
    pub filters: usize,
}

impl Convolution {
    /// The multiplications for one element of the output.
    pub fn depth(&self) -> usize {
        self.window.channels / self.groups * self.window.taps()
    }

    pub fn packing(&self) -> Packing {
        let Self { window, groups, filters } = self;
        Self::packing_of(*groups, [*filters, window.channels / groups, window.taps()])
    }

    /// The packing of weights of this shape.
    pub fn packing_of(groups: usize, [filters, channels, taps]: [usize; 3]) -> Packing {
        let matrices =
            if depthwise::suits(groups, channels, filters / groups) { 1 } else { groups };
        Packing::filters(matrices, filters / matrices, channels, taps)
    }

    pub fn run(
        &self,
        cpu: &Cpu,
        [input, packed]: [&[f32]; 2],
        epilogue: &Epilogue,
        output: &mut [f32],
    ) {
        let Self { window, groups, filters } = self;
        if depthwise::suits(*groups, window.channels / groups, filters / groups) {
            return depthwise::run(self, cpu, [input, packed], epilogue, output);
        }
        let (packed_len, output) = (self.packing().matrix_len(cpu.isa), Disjoint::new(output));
        let product = |group: usize| {
            self.product(group, [input, &packed[group * packed_len..]], epilogue, output)
        };
        // SAFETY: each group has its own columns of a slice that is ours.
        unsafe { Product::compute_all(cpu, *groups, self.size(), product) };
    }

    /// The rows, depth and columns of each group's product.
    pub(super) fn size(&self) -> [usize; 3] {
        [self.window.output_pixels(), self.depth(), self.filters / self.groups]
    }

    /// `packed` is the group's own matrix.
    pub(super) fn product<'a>(
        &'a self,
        group: usize,
        [input, packed]: [&'a [f32]; 2],
        epilogue: &Epilogue<'a>,
        output: Disjoint<'a, f32>,
    ) -> Product<'a> {
        let Self { window, groups, filters } = self;
        let (group_channels, skipped) = (window.channels / groups, group * (filters / groups));
        // An empty image that is all padding has no channel to skip.
        let input = input.get(group * group_channels..).unwrap_or_default();
        Product {
            left: if window.is_pointwise() {
                Left::Dense(Matrix { data: input, stride: window.channels })
            } else {
                Left::Patches(Patches { input, window, group_channels })
            },
            packed,
            size: self.size(),
            epilogue: epilogue.skip(skipped, skipped),
            output: output.skip(skipped),
            output_stride: *filters,
            origin: (Stage::Product, group, 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;
    use crate::Activation::*;
    use crate::activation::tests::reference;
    use crate::testing::{
        assert_close, guarded, packed, random, random_volume, same_at_any_thread_count, taps,
    };
    use crate::{Tile, TileHook};

    /// Counts the sums that it is shown.
    impl TileHook for AtomicUsize {
        fn tile(&self, tile: Tile<'_>) {
            self.fetch_add(tile.rows.len() * tile.columns.len(), Relaxed);
        }
    }

    #[test]
    fn convolutions_match_the_reference() {
        let mut rng = fastrand::Rng::with_seed(1);
        for case in 0..300 {
            let [groups, group_channels, group_filters] = match case % 4 {
                0 => [[2, 16, 19, 70][rng.usize(..4)], 1, 1],
                1 => [
                    [3, 1, 2],
                    [23, 1, 3],
                    [7, 1, 15],
                    [9, 2, 2],
                    [18, 4, 4],
                    [5, 3, 8],
                    [3, 16, 16],
                ][rng.usize(..7)],
                _ => [&[1, 1, 1, 2, 5][..], &[1, 3, 8, 70], &[1, 9, 67]]
                    .map(|sizes| sizes[rng.usize(..sizes.len())]),
            };
            let filters = groups * group_filters;
            let mut window = random_volume(&mut rng, groups * group_channels);
            if case % 20 == 0 {
                let longer = rng.usize(4..16);
                window.x.taps += longer;
                window.x.padding += longer / 2 * window.x.dilation;
            }
            let conv = Convolution { window, groups, filters };
            let pixels = window.input_pixels();
            let len = window.output_pixels() * filters;
            let [input, weights, bias, residual] =
                [pixels * window.channels, filters * conv.depth(), filters, len].map(random);

            let residual = (case % 3 == 0).then_some(&residual[..]);
            let activation = [Relu, Identity, Clip { low: -0.5, high: 0.25 }, Swish { slope: 1.0 }]
                [rng.usize(..4)];
            let want = Vec::from_iter((0..len).map(|at| {
                let filter = at % filters;
                let mut sum =
                    f64::from(bias[filter]) + f64::from(residual.map_or(0.0, |terms| terms[at]));
                for (tap, pixel) in taps(&window, at / filters) {
                    for channel in 0..group_channels {
                        let first = filter / (filters / groups) * group_channels;
                        let value = input[pixel * window.channels + first + channel];
                        let weight =
                            weights[(filter * group_channels + channel) * window.taps() + tap];
                        sum += f64::from(value) * f64::from(weight);
                    }
                }
                reference(activation, sum)
            }));
            let epilogue = Epilogue {
                scale: 1.0,
                bias: Some(&bias),
                residual: residual.map(|data| Matrix { data, stride: filters }),
                activation,
            };
            same_at_any_thread_count(|cpu| {
                let weights = packed(cpu, conv.packing(), &weights);
                let got = guarded(len, |out| conv.run(cpu, [&input, &weights], &epilogue, out));
                assert_close(&got, &want, conv.depth(), &(cpu, conv));
                if cpu.team.threads() == 1 {
                    let seen = AtomicUsize::new(0);
                    let cpu = &Cpu { hook: Some(&seen), ..*cpu };
                    let watched =
                        guarded(len, |out| conv.run(cpu, [&input, &weights], &epilogue, out));
                    assert!(watched == got && seen.load(Relaxed) == len, "{cpu:?} {conv:?}");
                }
                got
            });
        }
    }
}
