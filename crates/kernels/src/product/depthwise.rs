//! Convolution whose groups are too narrow for a product, as when each has one channel.
//!
//! A vector holds neighbouring filters, whatever their groups, and a tile is part of a row of
//! pixels. This file cuts the output into tiles, and [`Slide`] sums them.

use super::epilogue::Target;
use super::finish::{UNCLAMPED, activate_target, finish_stored};
use super::slide::{Slide, tile_pixels};
use super::{Convolution, Epilogue, Stage};
use crate::Cpu;
use crate::simd::MAX_LANES;
use crate::threads::Disjoint;

/// The multiplications that make a task worth handing to another thread.
const GRAIN: usize = 1 << 16;

/// Whether groups of this many channels and filters are for this kernel. The channels that one
/// vector of filters reads must fit in a vector, of any length.
pub(crate) fn suits(groups: usize, channels: usize, filters: usize) -> bool {
    let fits = channels == 1 || (1..=filters).contains(&channels) && filters.is_power_of_two();
    groups > 1 && fits && filters <= MAX_LANES
}

/// `packed` is one matrix, with a column for each filter.
pub(super) fn run(
    conv: &Convolution,
    cpu: &Cpu,
    [input, packed]: [&[f32]; 2],
    epilogue: &Epilogue,
    output: &mut [f32],
) {
    let Convolution { window, filters, .. } = *conv;
    if output.is_empty() {
        return;
    }
    // Pixels that are a dilation apart read the same columns, so they go in one tile.
    let spacing = if window.x.stride == 1 { window.x.dilation } else { 1 };
    let span = (tile_pixels(cpu.isa) * spacing).min(window.x.output);
    let share = span * GRAIN.div_ceil(span * filters * conv.depth());

    let Epilogue { scale, bias, residual, activation: _ } = *epilogue;
    let direct = cpu.hook.is_none() && residual.is_none() && scale == 1.0;
    let (limits, activation) = epilogue.split_activation();
    let (bias, limits) = if direct { (bias, limits) } else { (None, UNCLAMPED) };
    let slide = Slide { conv, input, packed, bias, limits, spacing };

    // Tasks have whole rows, or else whole spans of one row.
    let (lines, width) = (window.output_pixels() / window.x.output, window.x.output);
    let (down, across) = ((share / width).max(1), width.div_ceil(share));
    let output = Disjoint::new(output);
    cpu.team.for_each(lines.div_ceil(down) * across, &|task, _| {
        let (top, left) = (task / across * down, task % across * share);
        for line in top..lines.min(top + down) {
            let row = slide.row(line * width);
            for column in (left..width.min(left + share)).step_by(span) {
                let (first, len) = (line * width + column, span.min(width - column));
                // SAFETY: each pixel is in one task, which drops this before it asks again.
                let values = || unsafe { output.slice(first * filters, len * filters) };
                for phase in 0..spacing.min(len) {
                    slide.tile(
                        cpu.isa,
                        &row,
                        column + phase..column + len,
                        &mut values()[phase * filters..],
                    );
                }
                let (rows, columns) = (first..first + len, 0..filters);
                let target = Target { output, stride: filters, rows, columns };
                // SAFETY: as above.
                unsafe {
                    match direct {
                        true => activate_target(cpu.isa, activation, &target),
                        false => finish_stored(cpu, epilogue, &target, (Stage::Product, 0, 0)),
                    }
                }
            }
        }
    });
}
