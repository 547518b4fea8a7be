//! Local response normalisation.

use crate::isa::dispatch;
use crate::{Cpu, Lanes};

/// `x / (bias + alpha * mean(x^2))^beta`, with the mean over `size` neighbouring channels.
#[derive(Clone, Copy, Debug)]
pub struct LocalResponse {
    pub size: usize,
    pub alpha: f32,
    pub beta: f32,
    pub bias: f32,
}

macro_rules! normalize {
    ($name:ident, $type:ty) => {
        pub fn $name(self, cpu: &Cpu, channels: Lanes, input: &[$type], output: &mut [$type]) {
            let [alpha, beta, bias] = [self.alpha, self.beta, self.bias].map(<$type>::from);
            let alpha = alpha / self.size as $type;
            let matrix = channels.len * channels.stride;
            let unit = if channels.stride == 1 { matrix } else { channels.stride };
            cpu.for_each_part(output, unit, |first, output| {
                dispatch!(cpu.isa, _simd => {
                    output.fill(0.0);
                    for (index, sums) in (first..).zip(output.chunks_mut(unit)) {
                        let start = index * unit % matrix;
                        let image = &input[index * unit - start..][..matrix];
                        for (skipped, from) in self.neighbours(channels, start) {
                            let pairs = sums.iter_mut().skip(skipped).zip(image.iter().skip(from));
                            pairs.for_each(|(sum, x)| *sum += x * x);
                        }
                    }
                    let pairs = output.iter_mut().zip(&input[first * unit..]);
                    // The usual power is two square roots, which vectorise.
                    if beta == 0.75 {
                        for (y, x) in pairs {
                            let root = (bias + alpha * *y).sqrt();
                            *y = x / (root * root.sqrt());
                        }
                    } else {
                        pairs.for_each(|(y, x)| *y = x * (bias + alpha * *y).powf(-beta));
                    }
                })
            });
        }
    };
}

impl LocalResponse {
    normalize!(run_f32, f32);
    normalize!(run_f64, f64);

    /// For each offset in the window of the elements from `start` on: how many of them have no such
    /// neighbour, and the position of the first neighbour.
    #[inline(always)]
    fn neighbours(self, channels: Lanes, start: usize) -> impl Iterator<Item = (usize, usize)> {
        let [before, after] = [(self.size - 1) / 2, self.size / 2].map(|n| n.min(channels.len));
        let behind = before * channels.stride;
        (0..before + after + 1).map(move |tap| {
            let shifted = start + tap * channels.stride;
            (behind.saturating_sub(shifted), shifted.saturating_sub(behind))
        })
    }
}
