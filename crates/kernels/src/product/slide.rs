//! The inner loops of [depthwise](super::depthwise) convolution.
//!
//! The window slides along a tile in registers, so an element of the input is loaded once for all
//! the taps of a row that read it.

use std::ops::Range;

use super::Convolution;
use crate::isa::dispatch;
use crate::simd::{MAX_LANES, Simd, Vector};
use crate::{Isa, Window, math};

const MAX_PIXELS: usize = 14;
/// A row of the window with at least this many taps is taken in pieces of this many.
const LONG: usize = 8;

/// Half the registers, near enough, and a divisor of the usual widths of images.
const fn pixels_for(panel_vectors: usize) -> usize {
    if panel_vectors >= 4 { MAX_PIXELS } else { MAX_PIXELS / 2 }
}

pub(super) fn tile_pixels(isa: Isa) -> usize {
    pixels_for(isa.panel_width() / isa.lanes())
}

pub(super) struct Slide<'a> {
    pub conv: &'a Convolution,
    pub input: &'a [f32],
    pub packed: &'a [f32],
    pub bias: Option<&'a [f32]>,
    pub limits: [f32; 2],
    /// Between the pixels of a tile.
    pub spacing: usize,
}

/// The rows of the input under one row of the output.
pub(super) struct Rows {
    /// Where the first starts, and the last.
    starts: [usize; 2],
    /// The tap that the first starts with.
    tap: usize,
    /// Planes, and rows in each.
    counts: [usize; 2],
    steps: [usize; 2],
}

struct Strip<'a> {
    rows: &'a Rows,
    /// The first column of the first window. It may have wrapped around.
    origin: usize,
    /// The columns from here on are padding, or under none of the windows.
    limit: usize,
    pixels: usize,
}

impl Slide<'_> {
    /// For the row of the output that has `pixel`.
    pub fn row(&self, pixel: usize) -> Rows {
        let window @ Window { z, y, x, .. } = &self.conv.window;
        let [image, plane, row, _] = window.locate(pixel);
        let (planes, rows) = (z.live_taps(plane), y.live_taps(row));
        let start = |tap_z: usize, tap_y: usize| {
            Some(window.offset(
                image,
                z.tap(z.origin(plane), tap_z)?,
                y.tap(y.origin(row), tap_y)?,
                0,
            ))
        };
        let starts = match planes.is_empty() || rows.is_empty() {
            true => [None; 2],
            false => [start(planes.start, rows.start), start(planes.end - 1, rows.end - 1)],
        };
        Rows {
            starts: starts.map(|start| start.unwrap_or(0)),
            tap: (planes.start * y.taps + rows.start) * x.taps,
            counts: [planes.len(), rows.len()],
            steps: [
                window.offset(0, 1, 0, 0).wrapping_mul(z.dilation),
                window.offset(0, 0, 1, 0).wrapping_mul(y.dilation),
            ],
        }
    }

    /// Fills every `spacing`-th pixel of `columns`. The output starts at the first of them.
    pub fn tile(&self, isa: Isa, rows: &Rows, columns: Range<usize>, output: &mut [f32]) {
        let Convolution { window: Window { x, channels, .. }, filters, groups } = *self.conv;
        let pixels =
            if self.spacing == 1 { columns.len() } else { columns.len().div_ceil(self.spacing) };
        let end = (columns.start + (pixels - 1) * self.spacing) * x.stride + x.span();
        let limit = x.input.min(end.saturating_sub(x.padding));
        let strip = &Strip { rows, origin: x.origin(columns.start), limit, pixels };

        // Lanes past the last channel read the next pixel, and are dropped. At the very end of the
        // input there is none, so the last filters there take a path that checks each load.
        let spare = self.input.len().saturating_sub(rows.starts[1] + limit * channels);
        let lanes = isa.lanes();
        let quick = match filters == groups {
            _ if spare >= lanes => filters,
            true => filters & !(lanes - 1),
            false => {
                (channels.saturating_sub(lanes) / (channels / groups) * (filters / groups))
                    & !(lanes - 1)
            }
        };
        macro_rules! by_shape {
            ($($taps:literal, $stride:literal, $shared:literal);+) => {
                match (x.taps, x.stride, filters != groups) {
                    $(($taps, $stride, $shared) if x.dilation == self.spacing => by_shape!(@ $taps, $stride, $shared),)+
                    (LONG.., 1, false) => by_shape!(@ LONG, 1, false),
                    (.., false) => by_shape!(@ 1, 1, false),
                    (.., true) => by_shape!(@ 1, 1, true),
                }
            };
            (@ $taps:tt, $stride:literal, $shared:literal) => {
                // SAFETY: a vector fits at every channel that these filters read.
                dispatch!(isa, simd => unsafe {
                    self.sum::<_, $taps, $stride, $shared, false>(simd, strip, 0..quick, output)
                })
            };
        }
        by_shape! { 7, 1, false; 5, 1, false; 3, 1, false; 5, 2, false; 3, 2, false; 3, 1, true }
        if quick < filters {
            // SAFETY: it is checked.
            dispatch!(isa, simd => unsafe { self.sum::<_, 1, 1, true, true>(simd, strip, quick..filters, output) })
        }
    }

    /// Takes `TAPS` of a row together, and the rest one at a time, with any stride and dilation. Unless
    /// channels are `SHARED` by several filters, each lane reads the one in its place.
    ///
    /// # Safety
    /// Unless it is `CHECKED`, the input must have a whole vector from each channel that the first
    /// filter of a vector reads, in every pixel under the strip.
    #[inline(always)]
    unsafe fn sum<
        S: Simd,
        const TAPS: usize,
        const STRIDE: usize,
        const SHARED: bool,
        const CHECKED: bool,
    >(
        &self,
        simd: S,
        &Strip { rows, origin, limit, pixels }: &Strip,
        range: Range<usize>,
        output: &mut [f32],
    ) {
        let Convolution { window: ref window @ Window { y, x, channels, .. }, filters, groups } =
            *self.conv;
        let (group_channels, group_filters) =
            if SHARED { (channels / groups, filters / groups) } else { (1, 1) };
        let (depth, [low, high]) = (window.taps() * group_channels, self.limits);
        let (padded, panel_width) =
            (filters.next_multiple_of(S::LANES), S::LANES * S::PANEL_VECTORS);
        assert!(self.packed.len() >= padded * depth && range.end <= filters);
        let gap = if TAPS == 1 { x.stride * self.spacing } else { self.spacing };
        let (together, alone) = match TAPS {
            1 => (0, 0..x.taps),
            LONG => (x.taps / TAPS, x.taps - x.taps % TAPS..x.taps),
            _ => (1, 0..0),
        };
        let live = live_columns(origin, gap, limit);
        let (step, pitch) = (gap.wrapping_mul(channels), self.spacing * filters);

        for filter in range.step_by(S::LANES) {
            let panel = filter - filter % panel_width;
            let width = panel_width.min(padded - panel);
            let tap_step = group_channels * width;
            let lanes = &shared_lanes::<S, SHARED>(filter, group_channels, group_filters);
            let corner = rows.starts[0] + filter / group_filters * group_channels;
            let corner = corner.wrapping_add(origin.wrapping_mul(channels));
            let weights = panel * depth + filter - panel + rows.tap * tap_step;

            let load = std::convert::identity(
                #[inline(always)]
                |at: usize| {
                    let value = match CHECKED {
                        true => simd.load(&self.input[at..]),
                        // SAFETY: it is in a pixel under the strip.
                        false => unsafe { simd.read(self.input.as_ptr().add(at)) },
                    };
                    if SHARED { simd.permute(value, lanes) } else { value }
                },
            );

            let mut tile = [simd.splat(0.0); MAX_PIXELS];
            for plane in 0..rows.counts[0] {
                let mut line = corner.wrapping_add(plane.wrapping_mul(rows.steps[0]));
                let mut weights = weights + plane * y.taps * x.taps * tap_step;
                for _ in 0..rows.counts[1] {
                    macro_rules! take {
                        ($taps:tt from $first:expr) => {{
                            let shift = $first * x.dilation;
                            let live = match TAPS {
                                1 | LONG => live_columns(origin.wrapping_add(shift), gap, limit),
                                _ => live,
                            };
                            for channel in 0..group_channels {
                                let mut factors = [simd.splat(0.0); $taps];
                                for (tap, factor) in factors.iter_mut().enumerate() {
                                    let at = weights + tap * tap_step + channel * width;
                                    // SAFETY: the assertion covers every tap of every panel.
                                    *factor = unsafe { simd.read(self.packed.as_ptr().add(at)) };
                                }
                                let start = line.wrapping_add(shift.wrapping_mul(channels));
                                let place = (start.wrapping_add(channel), step);
                                slide::<S, $taps, STRIDE>(&factors, live, place, &mut tile, load);
                            }
                            weights += $taps * tap_step;
                        }};
                    }
                    for piece in 0..together {
                        take!(TAPS from piece * TAPS);
                    }
                    for tap in alone.clone() {
                        take!(1 from tap);
                    }
                    line = line.wrapping_add(rows.steps[1]);
                }
            }

            let len = S::LANES.min(filters - filter);
            let bias = simd.load(self.bias.map_or(&super::ZEROS, |bias| &bias[filter..]));
            let output = &mut output[filter..][..(pixels - 1) * pitch + len];
            macro_rules! store {
                ($($pixel:literal)+) => {'store: {$(
                    if $pixel >= pixels.min(pixels_for(S::PANEL_VECTORS)) {
                        break 'store;
                    }
                    // SAFETY: the output was cut to the last pixel above.
                    let values = unsafe { output.get_unchecked_mut($pixel * pitch..$pixel * pitch + len) };
                    simd.store(values, math::clip(simd, tile[$pixel] + bias, low, high));
                )+}};
            }
            #[allow(clippy::erasing_op, clippy::identity_op)]
            {
                store!(0 1 2 3 4 5 6 7 8 9 10 11 12 13);
            }
        }
    }
}

/// A bit for each of the columns from `first` on, `gap` apart, that is from zero up to `limit`.
#[inline(always)]
fn live_columns(first: usize, gap: usize, limit: usize) -> u32 {
    let before = |bound: usize| {
        let room = (bound as isize - first as isize).max(0) as usize;
        let count = if gap == 1 { room } else { room.div_ceil(gap) };
        ((1u64 << count.min(32)) - 1) as u32
    };
    before(limit) & !before(0)
}

/// For each filter of a vector, where its group's channels start, from those of the first.
#[inline(always)]
fn shared_lanes<S: Simd, const SHARED: bool>(
    first: usize,
    channels: usize,
    filters: usize,
) -> [u32; MAX_LANES] {
    let mut lanes = [0; MAX_LANES];
    if SHARED {
        let (mut channel, mut within) = (0, first % filters);
        for lane in &mut lanes[..S::LANES] {
            (*lane, within) = (channel, within + 1);
            if within == filters {
                (channel, within) = (channel + channels as u32, 0);
            }
        }
    }
    lanes
}

/// Adds the products of the `live` columns to the pixels that read them.
#[inline(always)]
fn slide<S: Simd, const TAPS: usize, const STRIDE: usize>(
    factors: &[S::V; TAPS],
    live: u32,
    (mut at, step): (usize, usize),
    tile: &mut [S::V; MAX_PIXELS],
    load: impl Fn(usize) -> S::V,
) {
    #[cold]
    fn unlikely() {}

    let pixels = const { pixels_for(S::PANEL_VECTORS) };
    // Written out, because only constant indices keep the tile in registers.
    macro_rules! columns {
        ($($index:literal)+) => {$(
            if $index < (pixels - 1) * STRIDE + TAPS {
                if live & 1 << $index != 0 {
                    let value = load(at);
                    for (tap, &factor) in factors.iter().enumerate() {
                        let travel = usize::wrapping_sub($index, tap);
                        if travel % STRIDE == 0 && travel / STRIDE < pixels {
                            tile[travel / STRIDE] = value.mul_add(factor, tile[travel / STRIDE]);
                        }
                    }
                } else {
                    unlikely();
                    if live >> $index == 0 {
                        return;
                    }
                }
                at = at.wrapping_add(step);
            }
        )+};
    }
    const { assert!((MAX_PIXELS - 1) * STRIDE + TAPS <= 31) };
    columns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30);
    let _ = at;
}
