//! An image seen as a matrix with one row for each position of a window, without copying it.

use std::ops::Range;

use super::driver::Runs;
use super::microkernel::Run;
use super::{TILE_ROWS, ZEROS};
use crate::Window;

/// Depth runs over the window's rows, then its columns, then the group's channels.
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
        let window @ Window { y, x, .. } = self.window;
        let origins = self.origins(pixels);
        // Away from the side edges, one row of the window is one run of memory.
        let adjacent = x.dilation == 1 && self.group_channels == window.channels;
        let inside =
            |&[_, _, left]: &[usize; 3]| x.tap(left, 0).and(x.tap(left, x.taps - 1)).is_some();
        let taps_per_run = if adjacent && origins.iter().all(inside) { x.taps } else { 1 };
        let (run_depth, row_depth) =
            (taps_per_run * self.group_channels, x.taps * self.group_channels);

        let mut at = depth.start;
        let mut tap_y = at / row_depth;
        let mut tap_x = at % row_depth / run_depth;
        let mut skipped = at % run_depth;
        while at < depth.end && !runs.is_full() {
            let mut run =
                Run { rows: [&ZEROS; TILE_ROWS], depth: (run_depth - skipped).min(depth.end - at) };
            for (row, &[image, top, left]) in run.rows.iter_mut().zip(&origins) {
                if let (Some(y), Some(x)) = (y.tap(top, tap_y), x.tap(left, tap_x)) {
                    *row = &self.input[window.offset(image, y, x) + skipped..];
                }
            }
            (at, skipped, tap_x) = (at + run.depth, 0, tap_x + taps_per_run);
            if tap_x == x.taps {
                (tap_y, tap_x) = (tap_y + 1, 0);
            }
            runs.push(run);
        }
        at
    }

    /// The image and the window's corner for each row of a tile. Spare rows repeat the last.
    fn origins(&self, pixels: Range<usize>) -> [[usize; 3]; TILE_ROWS] {
        let Window { y, x, .. } = self.window;
        let [mut image, mut row, mut column] = self.window.locate(pixels.start);
        std::array::from_fn(|index| {
            if (1..pixels.len()).contains(&index) {
                column += 1;
                if column == x.output {
                    (row, column) = (row + 1, 0);
                    if row == y.output {
                        (image, row) = (image + 1, 0);
                    }
                }
            }
            [image, y.origin(row), x.origin(column)]
        })
    }
}
