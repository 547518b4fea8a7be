//! Filters, transformed once into points.
//!
//! They are packed as one matrix whose depth runs over the points, and within each over the
//! channels, which are padded to whole chunks.

use super::Winograd;
use super::transforms::{Four, Transforms, Two};
use crate::isa::dispatch;
use crate::product::packing::packed_width;
use crate::product::staged::CHUNK_DEPTH;
use crate::simd::{MAX_LANES, Simd, Vector};
use crate::threads::Disjoint;
use crate::{Cpu, Isa};

const TAPS: usize = 9;

/// Of the shape `[filters, channels, 3, 3]`.
#[derive(Clone, Copy)]
pub(in crate::product) struct WinogradWeights {
    pub form: Winograd,
    pub filters: usize,
    pub channels: usize,
}

impl WinogradWeights {
    fn depth(&self) -> usize {
        self.form.points().saturating_mul(self.channels.next_multiple_of(CHUNK_DEPTH))
    }

    /// It saturates.
    pub fn packed_len(&self, isa: Isa) -> usize {
        self.depth().saturating_mul(self.filters.next_multiple_of(isa.lanes()))
    }

    pub fn pack(&self, cpu: &Cpu, source: &[f32], packed: &mut [f32]) {
        let (isa, packed) = (cpu.isa, Disjoint::new(packed));
        cpu.team.for_each(self.filters.div_ceil(isa.panel_width()), &|panel, _| {
            let first = panel * isa.panel_width();
            let width = packed_width(isa, self.filters - first);
            // SAFETY: each task has a panel of its own.
            let panel = unsafe { packed.slice(first * self.depth(), width * self.depth()) };
            let source = &source[first * self.channels * TAPS..self.filters * self.channels * TAPS];
            dispatch!(isa, simd => match self.form {
                Winograd::Two => self.transform(simd, &Two::WEIGHTS, source, panel),
                Winograd::Four => self.transform(simd, &Four::WEIGHTS, source, panel),
            })
        });
    }

    #[inline(always)]
    fn transform<S: Simd>(&self, simd: S, factors: &[[f32; 3]], source: &[f32], panel: &mut [f32]) {
        let (width, padded) = (panel.len() / self.depth(), self.depth() / self.form.points());
        for (channel, first) in
            (0..padded).flat_map(|c| (0..width).step_by(S::LANES).map(move |f| (c, f)))
        {
            let mut taps = [[0.0; MAX_LANES]; TAPS];
            let filters = source.chunks_exact(self.channels * TAPS).skip(first).take(S::LANES);
            for (lane, filter) in filters.enumerate().filter(|_| channel < self.channels) {
                for (lanes, &tap) in taps.iter_mut().zip(&filter[channel * TAPS..]) {
                    lanes[lane] = tap;
                }
            }
            for (column, across) in factors.iter().enumerate() {
                let mut rows = [simd.splat(0.0); 3];
                for (row, taps) in rows.iter_mut().zip(taps.as_chunks::<3>().0) {
                    *row = weighted(
                        simd,
                        across,
                        [simd.load(&taps[0]), simd.load(&taps[1]), simd.load(&taps[2])],
                    );
                }
                for (row, down) in factors.iter().enumerate() {
                    let step = (column * factors.len() + row) * padded + channel;
                    simd.store(&mut panel[step * width + first..], weighted(simd, down, rows));
                }
            }
        }
    }
}

#[inline(always)]
fn weighted<S: Simd>(simd: S, factors: &[f32; 3], [a, b, c]: [S::V; 3]) -> S::V {
    let sum = b.mul_add(simd.splat(factors[1]), a * simd.splat(factors[0]));
    c.mul_add(simd.splat(factors[2]), sum)
}
