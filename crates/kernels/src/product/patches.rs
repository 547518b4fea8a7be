//! An image seen as a matrix with one row for each position of a window, without copying it.

use std::ops::Range;

use super::driver::Runs;
use super::microkernel::Run;
use super::sweep::RunPattern;
use super::{Matrix, TILE_ROWS, ZEROS};
use crate::{Window, WindowAxis};

/// Depth runs over the window's planes, rows and columns, and then the group's channels.
#[derive(Clone, Copy)]
pub(crate) struct Patches<'a> {
    /// From the group's first channel on.
    pub input: &'a [f32],
    pub window: &'a Window,
    pub group_channels: usize,
}

impl<'a> Patches<'a> {
    pub(super) fn runs(
        &self,
        pixels: Range<usize>,
        depth: Range<usize>,
        runs: &mut Runs<'a>,
    ) -> usize {
        let window @ Window { z, y, x, .. } = self.window;
        let corners = self.corners(pixels);
        let fits = |axis: &WindowAxis, origin: usize| {
            origin < axis.input && origin + axis.span() <= axis.input
        };
        let clear_of_sides = corners.iter().all(|corner| fits(x, corner[3]));
        let clear =
            clear_of_sides && corners.iter().all(|corner| fits(z, corner[1]) && fits(y, corner[2]));
        let starts = match clear {
            true => corners.map(|[image, z, y, x]| window.offset(image, z, y, x)),
            false => [0; TILE_ROWS],
        };
        // Away from the side edges, one row of the window is one run of memory.
        let adjacent = x.dilation == 1 && self.group_channels == window.channels;
        let taps_per_run = if adjacent && clear_of_sides { x.taps } else { 1 };
        let run_depth = taps_per_run * self.group_channels;

        let mut at = depth.start;
        let [mut tap_z, mut tap_y, mut tap_x, mut skipped] = [0; 4];
        if at > 0 {
            let tap = at / run_depth * taps_per_run;
            (tap_z, tap_y, tap_x) = (tap / x.taps / y.taps, tap / x.taps % y.taps, tap % x.taps);
            skipped = at % run_depth;
        }
        while at < depth.end && !runs.is_full() {
            let mut run = Run {
                rows: [&ZEROS; TILE_ROWS],
                depth: (run_depth - skipped).min(depth.end - at),
                is_padding: !clear,
            };
            if clear {
                let shift =
                    window.offset(0, tap_z * z.dilation, tap_y * y.dilation, tap_x * x.dilation);
                for (row, start) in run.rows.iter_mut().zip(starts) {
                    *row = &self.input[start + shift + skipped..];
                }
            } else {
                for (row, &[image, front, top, left]) in run.rows.iter_mut().zip(&corners) {
                    if let (Some(z), Some(y), Some(x)) =
                        (z.tap(front, tap_z), y.tap(top, tap_y), x.tap(left, tap_x))
                    {
                        *row = &self.input[window.offset(image, z, y, x) + skipped..];
                        run.is_padding = false;
                    }
                }
            }
            (at, skipped, tap_x) = (at + run.depth, 0, tap_x + taps_per_run);
            if tap_x == x.taps {
                (tap_y, tap_x) = (tap_y + 1, 0);
                if tap_y == y.taps {
                    (tap_z, tap_y) = (tap_z + 1, 0);
                }
            }
            runs.push(run);
        }
        at
    }

    /// The first of `steps` of one window, and the others that are of the same tap.
    pub(super) fn run(&self, pixel: usize, steps: Range<usize>) -> &'a [f32] {
        let window @ Window { z, y, x, .. } = self.window;
        let [image, plane, row, column] = window.locate(pixel);
        let (tap, skipped) = (steps.start / self.group_channels, steps.start % self.group_channels);
        let len = steps.len().min(self.group_channels - skipped);
        let (line, tap_x) = (tap / x.taps, tap % x.taps);
        match [(z, plane, line / y.taps), (y, row, line % y.taps), (x, column, tap_x)]
            .map(|(axis, output, tap)| axis.tap(axis.origin(output), tap))
        {
            [Some(z), Some(y), Some(x)] => {
                &self.input[window.offset(image, z, y, x) + skipped..][..len]
            }
            _ => &ZEROS[..len.min(ZEROS.len())],
        }
    }

    /// The runs of a window that meets no padding, unless they are too many.
    pub(super) fn pattern(&self) -> Option<RunPattern> {
        let window @ Window { z, y, x, .. } = self.window;
        if [z, y, x].iter().any(|axis| axis.span() > axis.input) {
            return None;
        }
        let adjacent = x.dilation == 1 && self.group_channels == window.channels;
        let (per_row, taps_per_run) = if adjacent { (1, x.taps) } else { (x.taps, 1) };
        let mut pattern =
            RunPattern { starts: Default::default(), depth: taps_per_run * self.group_channels };
        for (tap_z, tap_y) in (0..z.taps).flat_map(|z| (0..y.taps).map(move |y| (z, y))) {
            for tap_x in 0..per_row {
                let start =
                    window.offset(0, tap_z * z.dilation, tap_y * y.dilation, tap_x * x.dilation);
                pattern.starts.try_push(start).ok()?;
            }
        }
        Some(pattern)
    }

    /// The windows from `pixel` on that are in one row and meet no padding, and their number.
    pub(super) fn clear_from(&self, pixel: usize) -> Option<(Matrix<'a>, usize)> {
        let window @ Window { z, y, x, .. } = self.window;
        let [image, plane, row, column] = window.locate(pixel);
        let corner = |axis: &WindowAxis, output: usize| {
            axis.tap(axis.origin(output), axis.taps - 1).and(axis.tap(axis.origin(output), 0))
        };
        let start = window.offset(image, corner(z, plane)?, corner(y, row)?, corner(x, column)?);
        let matrix = Matrix { data: &self.input[start..], stride: x.stride * window.channels };
        Some((matrix, x.interior().end.min(x.output) - column))
    }

    /// The image and the window's corner for each row of a tile. Spare rows repeat the last.
    #[inline(always)]
    fn corners(&self, pixels: Range<usize>) -> [[usize; 4]; TILE_ROWS] {
        let Window { z, y, x, .. } = self.window;
        let [mut image, mut plane, mut row, mut column] = self.window.locate(pixels.start);
        let mut corners = [[0; 4]; TILE_ROWS];
        for (index, corner) in corners.iter_mut().enumerate() {
            if (1..pixels.len()).contains(&index) {
                column += 1;
                if column == x.output {
                    (row, column) = (row + 1, 0);
                    if row == y.output {
                        (plane, row) = (plane + 1, 0);
                        if plane == z.output {
                            (image, plane) = (image + 1, 0);
                        }
                    }
                }
            }
            *corner = [image, z.origin(plane), y.origin(row), x.origin(column)];
        }
        corners
    }
}
