//! How rows are cut into tiles, and tiles shared among tasks.

use std::ops::Range;

use super::TILE_ROWS;

/// Rows cut into tiles. Heights differ by one at most, because a tile of one or two rows is slow.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub count: usize,
    start: usize,
    height: usize,
    taller: usize,
}

impl Tiling {
    pub fn new(rows: Range<usize>) -> Self {
        let count = rows.len().div_ceil(TILE_ROWS);
        let (height, taller) = (rows.len() / count.max(1), rows.len() % count.max(1));
        Self { count, start: rows.start, height, taller }
    }

    #[inline(always)]
    pub fn rows(&self, tile: usize) -> Range<usize> {
        let first = |tile: usize| self.start + tile * self.height + tile.min(self.taller);
        first(tile)..first(tile + 1)
    }

    /// How many of `tiles` are the taller ones, which come first, and the height of the others.
    pub fn heights(&self, tiles: &Range<usize>) -> (usize, usize) {
        (self.taller.clamp(tiles.start, tiles.end) - tiles.start, self.height)
    }

    /// The rows of some tiles, of which there is at least one.
    #[inline]
    pub fn span(&self, tiles: &Range<usize>) -> Range<usize> {
        self.rows(tiles.start).start..self.rows(tiles.end - 1).end
    }
}

/// One of `parts` nearly equal pieces of a range.
pub(super) fn share(whole: &Range<usize>, part: usize, parts: usize) -> Range<usize> {
    let boundary = |part: usize| whole.start + whole.len() * part / parts;
    boundary(part)..boundary(part + 1)
}
