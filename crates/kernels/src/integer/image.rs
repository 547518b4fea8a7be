//! The left operand, staged so that every row of the product has its runs at the same offsets.

use super::{Quantized, TILE_ROWS};
use crate::{Cpu, WindowAxis};

/// What a microkernel may read after the last run. It meets zeros, or columns that are not stored.
const SLACK: usize = 16;

/// Channels-last volumes with their padding written out. A matrix is one line of pixels.
#[derive(Clone, Debug)]
pub(crate) struct Image {
    batch: usize,
    channels: usize,
    /// Outermost first.
    axes: [WindowAxis; 3],
    /// With the padding.
    sizes: [usize; 3],
    /// In elements, between volumes and then along each axis. They saturate.
    strides: [usize; 4],
}

impl Image {
    pub fn new(batch: usize, channels: usize, axes: [WindowAxis; 3]) -> Self {
        let sizes = axes.map(|axis| {
            let last = axis.output.saturating_sub(1) * axis.stride;
            (last + (axis.taps - 1) * axis.dilation + 1).max(axis.padding + axis.input)
        });
        let mut strides = [channels; 4];
        for axis in (0..3).rev() {
            strides[axis] = strides[axis + 1].saturating_mul(sizes[axis]);
        }
        Self { batch, channels, axes, sizes, strides }
    }

    pub fn is_padded(&self) -> bool {
        self.sizes != self.axes.map(|axis| axis.input)
    }

    /// It saturates, so that a limit refuses an overflow.
    pub fn staged_len(&self) -> usize {
        self.batch.saturating_mul(self.strides[0]).saturating_add(SLACK)
    }

    /// From a window's corner to every `step`-th of its taps. They wrap if the size saturates.
    pub fn tap_offsets(&self, step: usize) -> Vec<usize> {
        let along = |offsets: Vec<usize>, (axis, stride): (&WindowAxis, &usize)| {
            let taps = (0..axis.taps).map(|tap| (tap * axis.dilation).wrapping_mul(*stride));
            offsets
                .iter()
                .flat_map(|&at| taps.clone().map(move |tap| at.wrapping_add(tap)))
                .collect()
        };
        let offsets = self.axes.iter().zip(&self.strides[1..]).fold(vec![0], along);
        offsets.into_iter().step_by(step).collect()
    }

    /// The index of an output pixel along the batch and each axis.
    pub fn locate(&self, mut pixel: usize) -> [usize; 4] {
        let mut place = [0; 4];
        for (index, axis) in place[1..].iter_mut().zip(&self.axes).rev() {
            (*index, pixel) = (pixel % axis.output, pixel / axis.output);
        }
        place[0] = pixel;
        place
    }

    /// The corners of the windows of `count` pixels, and moves `place` past them. Spare rows repeat
    /// the last.
    #[inline]
    pub fn corners(&self, place: &mut [usize; 4], count: usize) -> [usize; TILE_ROWS] {
        let step = |axis: usize| self.axes[axis].stride.wrapping_mul(self.strides[axis + 1]);
        let corner_of = |[volume, z, y, x]: [usize; 4]| {
            volume * self.strides[0] + z * step(0) + y * step(1) + x * step(2)
        };
        if place[3] + count < self.axes[2].output {
            let first = corner_of(*place);
            place[3] += count;
            return std::array::from_fn(|row| first + row.min(count - 1) * step(2));
        }
        let mut corners = [0; TILE_ROWS];
        for corner in &mut corners[..count] {
            *corner = corner_of(*place);
            for axis in (0..4).rev() {
                place[axis] += 1;
                if axis == 0 || place[axis] < self.axes[axis - 1].output {
                    break;
                }
                place[axis] = 0;
            }
        }
        let last = corners[count - 1];
        corners[count..].fill(last);
        corners
    }

    /// Copies the input as unsigned bytes, padded with its zero point.
    pub fn stage(&self, cpu: &Cpu, input: &Quantized, staged: &mut [u8]) {
        let grid = input.grid(0);
        let flip = grid.flip();
        self.stage_with(cpu, staged, grid.unsigned_zero(), |start, target| {
            let source = &input.bytes[start..][..target.len()];
            target.iter_mut().zip(source).for_each(|(target, byte)| *target = byte ^ flip);
        });
    }

    /// Pads with `zero`, and has `copy` fill each slice between from the input's elements at an offset.
    pub fn stage_with<T: Copy + Send + Sync>(
        &self,
        cpu: &Cpu,
        staged: &mut [T],
        zero: T,
        copy: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let staged = &mut staged[..self.staged_len() - SLACK];
        if !self.is_padded() {
            return cpu.for_each_part(staged, 1, copy);
        }
        let ([z, y, x], [planes, lines, _], line_len) = (self.axes, self.sizes, self.strides[2]);
        let inside = |axis: WindowAxis, at: usize| {
            at.checked_sub(axis.padding).filter(|&at| at < axis.input)
        };
        cpu.for_each_part(staged, line_len, |first, part| {
            for (index, line) in (first..).zip(part.chunks_exact_mut(line_len)) {
                let (volume, plane) = (index / lines / planes, index / lines % planes);
                let (Some(plane), Some(row)) = (inside(z, plane), inside(y, index % lines)) else {
                    line.fill(zero);
                    continue;
                };
                let (before, rest) = line.split_at_mut(x.padding * self.channels);
                let (pixels, after) = rest.split_at_mut(x.input * self.channels);
                before.fill(zero);
                copy(((volume * z.input + plane) * y.input + row) * pixels.len(), pixels);
                after.fill(zero);
            }
        });
    }
}
