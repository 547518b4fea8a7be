//! Convolution whose groups are too narrow for a product, as when each has one channel.
//!
//! A vector holds neighbouring filters, whatever their groups, and a tile is part of a row of
//! pixels. The window slides along the tile in registers, so each element is loaded once for all
//! the taps of a row that read it.

use std::hint::black_box;
use std::ops::Range;

use super::epilogue::Target;
use super::packing::packed_width;
use super::{Convolution, Epilogue, Stage, Sums, TILE_COLUMNS, TILE_ROWS, Tile};
use crate::isa::dispatch;
use crate::simd::{MAX_LANES, Simd, Vector};
use crate::threads::Disjoint;
use crate::{Cpu, Window};

const PIXELS: usize = 2 * TILE_ROWS;
/// The multiplications that make a task worth handing to another thread.
const GRAIN: usize = 1 << 16;

/// Whether groups of this many channels and filters are for this kernel. The channels that one
/// vector of filters reads must fit in a vector, of any length.
pub(super) fn suits(groups: usize, channels: usize, filters: usize) -> bool {
    let fits = channels == 1 || (1..=filters).contains(&channels) && filters.is_power_of_two();
    groups > 1 && fits && filters < MAX_LANES
}

pub(super) struct Depthwise<'a> {
    pub conv: &'a Convolution,
    pub input: &'a [f32],
    /// One matrix, with a column for each filter.
    pub packed: &'a [f32],
    pub epilogue: &'a Epilogue<'a>,
}

/// Up to [`PIXELS`] of one row of the output, and up to [`TILE_COLUMNS`] filters.
struct Patch {
    image: usize,
    /// The corner of the first window.
    origin: [usize; 3],
    /// The planes and rows of the window that are not in the padding.
    live: [Range<usize>; 2],
    /// The columns of the input from here on are padding, or under none of the windows.
    limit: usize,
    filters: Range<usize>,
}

/// One row of the input, at the channels of one vector of filters.
#[derive(Clone, Copy)]
struct Line<'a> {
    input: &'a [f32],
    channels: usize,
    limit: usize,
    /// The channel that each filter reads.
    lanes: &'a [u32; MAX_LANES],
}

impl Depthwise<'_> {
    pub fn run(&self, cpu: &Cpu, output: &mut [f32]) {
        let Convolution { window, filters, .. } = self.conv;
        if output.is_empty() {
            return;
        }
        let across = window.x.output.div_ceil(PIXELS);
        let (tiles, output) =
            (window.output_pixels() / window.x.output * across, Disjoint::new(output));
        let share = GRAIN.div_ceil(PIXELS * filters * self.conv.depth());
        cpu.team.for_each(tiles.div_ceil(share), &|task, _| {
            let mut sums = [Sums::ZERO; 2];
            for tile in task * share..tiles.min((task + 1) * share) {
                let column = tile % across * PIXELS;
                let first = tile / across * window.x.output + column;
                let pixels = first..first + PIXELS.min(window.x.output - column);
                // SAFETY: each tile is in one task.
                unsafe { self.tile(cpu, pixels, &mut sums, output) };
            }
        });
    }

    /// # Safety
    /// Nothing else may be using these pixels of the output.
    unsafe fn tile(
        &self,
        cpu: &Cpu,
        pixels: Range<usize>,
        sums: &mut [Sums; 2],
        output: Disjoint<f32>,
    ) {
        let Convolution { window: window @ Window { z, y, x, .. }, filters, groups } = self.conv;
        let [image, plane, row, column] = window.locate(pixels.start);
        let end = (column + pixels.len() - 1) * x.stride + x.span();
        let mut patch = Patch {
            image,
            origin: [z.origin(plane), y.origin(row), x.origin(column)],
            live: [z.live_taps(plane), y.live_taps(row)],
            limit: x.input.min(end.saturating_sub(x.padding)),
            filters: 0..0,
        };
        for first in (0..*filters).step_by(TILE_COLUMNS) {
            patch.filters = first..(*filters).min(first + TILE_COLUMNS);
            macro_rules! by_shape {
                ($($taps:literal, $stride:literal, $shared:literal);+) => {
                    match (x.dilation, x.stride, filters != groups) {
                        $((1, $stride, $shared) if x.taps % $taps == 0 => dispatch!(cpu.isa, simd =>
                            self.sum::<_, $taps, $stride, $shared>(simd, cpu, &patch, sums)),)+
                        (.., false) => dispatch!(cpu.isa, simd =>
                            self.sum::<_, 1, 1, false>(simd, cpu, &patch, sums)),
                        (.., true) => dispatch!(cpu.isa, simd =>
                            self.sum::<_, 1, 1, true>(simd, cpu, &patch, sums)),
                    }
                };
            }
            by_shape! { 7, 1, false; 5, 1, false; 3, 1, false; 5, 2, false; 3, 2, false; 3, 1, true }

            for (start, sums) in pixels.clone().step_by(TILE_ROWS).zip(&mut *sums) {
                let (rows, columns) = (start..pixels.end.min(start + TILE_ROWS), &patch.filters);
                if let Some(hook) = cpu.hook {
                    let (sums, rows, columns) =
                        (&mut sums.0[..rows.len()], rows.clone(), columns.clone());
                    hook.tile(Tile { stage: Stage::Product, matrix: 0, rows, columns, sums });
                }
                let target = Target { output, stride: *filters, rows, columns: columns.clone() };
                // SAFETY: these are among the caller's pixels.
                unsafe { self.epilogue.apply(cpu.isa, sums, &target) };
            }
        }
    }

    /// Takes `TAPS` of a row at a time. One at a time, they may have any stride and dilation.
    /// Unless channels are `SHARED` by several filters, each lane reads the one in its place.
    #[inline(always)]
    fn sum<S: Simd, const TAPS: usize, const STRIDE: usize, const SHARED: bool>(
        &self,
        simd: S,
        cpu: &Cpu,
        patch: &Patch,
        sums: &mut [Sums; 2],
    ) {
        let Convolution { window: window @ Window { z, y, x, .. }, filters, groups } = self.conv;
        let (group_channels, group_filters) =
            if SHARED { (window.channels / groups, filters / groups) } else { (1, 1) };
        let depth = window.taps() * group_channels;
        let gap = if TAPS == 1 { x.stride } else { 1 };
        for filter in patch.filters.clone().step_by(S::LANES) {
            let panel = filter - filter % (S::LANES * S::PANEL_VECTORS);
            let width = packed_width(cpu.isa, filters - panel);
            let weights = &self.packed[panel * depth + filter - panel..];
            let mut lanes = [0; MAX_LANES];
            if SHARED {
                let (mut channel, mut within) = (0, filter % group_filters);
                for lane in &mut lanes[..S::LANES] {
                    (*lane, within) = (channel, within + 1);
                    if within == group_filters {
                        (channel, within) = (channel + group_channels as u32, 0);
                    }
                }
            }
            let first_channel = filter / group_filters * group_channels;
            let mut tile = [simd.splat(0.0); PIXELS];
            for tap_z in patch.live[0].clone().filter(|_| patch.limit > 0) {
                for tap_y in patch.live[1].clone() {
                    let plane = patch.origin[0].wrapping_add(tap_z * z.dilation);
                    let row = patch.origin[1].wrapping_add(tap_y * y.dilation);
                    let start = window.offset(patch.image, plane, row, 0) + first_channel;
                    for channel in 0..group_channels {
                        let line = Line {
                            input: &self.input[start + channel..],
                            channels: window.channels,
                            limit: patch.limit,
                            lanes: &lanes,
                        };
                        for chunk in 0..x.taps / TAPS {
                            let first = (tap_z * y.taps + tap_y) * x.taps + chunk * TAPS;
                            let mut factors = [simd.splat(0.0); TAPS];
                            for (tap, factor) in factors.iter_mut().enumerate() {
                                let at = ((first + tap) * group_channels + channel) * width;
                                *factor = simd.load(&weights[at..at + S::LANES]);
                            }
                            let column = patch.origin[2].wrapping_add(chunk * TAPS * x.dilation);
                            line.slide::<S, TAPS, STRIDE, SHARED>(
                                simd,
                                (column, gap),
                                &factors,
                                &mut tile,
                            );
                        }
                    }
                }
            }
            let at = filter - patch.filters.start;
            for (pixel, &sum) in tile.iter().enumerate() {
                let row = &mut sums[pixel / TILE_ROWS].0[pixel % TILE_ROWS];
                simd.store(&mut row[at..at + S::LANES], sum);
            }
        }
    }
}

impl Line<'_> {
    /// Adds the products of the columns from `first` on, `gap` apart, to the pixels that read them.
    #[inline(always)]
    fn slide<S: Simd, const TAPS: usize, const STRIDE: usize, const SHARED: bool>(
        self,
        simd: S,
        (first, gap): (usize, usize),
        factors: &[S::V; TAPS],
        tile: &mut [S::V; PIXELS],
    ) {
        // Lanes past the last channel read the next pixel, and their sums are dropped. At the very
        // end of the input there is none to read.
        if self.input.len() < (self.limit - 1) * self.channels + S::LANES {
            *tile =
                self.slide_at_end::<S, TAPS, SHARED>(simd, [first, gap, STRIDE], *factors, *tile);
            return;
        }
        let (mut column, step) = (first, gap.wrapping_mul(self.channels));
        let mut source = self.input.as_ptr().wrapping_add(first.wrapping_mul(self.channels));
        // Written out, because only constant indices keep the tile in registers.
        macro_rules! columns {
            ($($index:literal)+) => {$(
                if $index < (PIXELS - 1) * STRIDE + TAPS {
                    if column < self.limit {
                        // SAFETY: a vector fits at the last column before the limit, as checked above.
                        let value = unsafe { simd.read(source) };
                        let value = if SHARED { simd.permute(value, self.lanes) } else { value };
                        for (tap, &factor) in factors.iter().enumerate() {
                            let travel = usize::wrapping_sub($index, tap);
                            if travel % STRIDE == 0 && travel / STRIDE < PIXELS {
                                let sum = &mut tile[travel / STRIDE];
                                *sum = value.mul_add(factor, *sum);
                            }
                        }
                    }
                    (column, source) = (column.wrapping_add(gap), source.wrapping_add(step));
                }
            )+};
        }
        const { assert!((PIXELS - 1) * STRIDE + TAPS <= 27) };
        columns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26);
        let _ = (column, source);
    }

    #[inline(always)]
    fn slide_at_end<S: Simd, const TAPS: usize, const SHARED: bool>(
        self,
        simd: S,
        [first, gap, stride]: [usize; 3],
        factors: [S::V; TAPS],
        mut tile: [S::V; PIXELS],
    ) -> [S::V; PIXELS] {
        // Hidden from the optimiser, which would unroll this rare case too.
        for (pixel, sum) in black_box(&mut tile[..]).iter_mut().enumerate() {
            for (tap, &factor) in black_box(&factors[..]).iter().enumerate() {
                let column = first.wrapping_add((pixel * stride + tap) * gap);
                if column < self.limit {
                    let value = simd.load(&self.input[column * self.channels..]);
                    let value = if SHARED { simd.permute(value, self.lanes) } else { value };
                    *sum = value.mul_add(factor, *sum);
                }
            }
        }
        tile
    }
}
