//! The seam through which checksums and fault injection see a product's accumulators.

use std::ops::Range;

use super::TILE_COLUMNS;

/// Is shown every finished sum of every product once, before the epilogue, on the thread that
/// computed it.
pub trait TileHook: Sync {
    fn tile(&self, tile: Tile<'_>);
}

/// Which of a step's products a tile belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// A matrix product or a convolution.
    Product,
    /// Attention's queries times its keys.
    Scores,
    /// Attention's weights, which are not yet divided by their sum, times its values.
    Context,
}

pub struct Tile<'a> {
    pub stage: Stage,
    /// The matrix of a batch, the group of a convolution, or the head of attention. A depthwise
    /// convolution, or one with groups nearly as narrow, is one matrix with all the filters.
    pub matrix: usize,
    /// In a convolution, output pixels.
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub(crate) sums: &'a mut [[f32; TILE_COLUMNS]],
}

impl Tile<'_> {
    /// The sums of one of [`rows`](Self::rows). What the hook writes here reaches the output.
    pub fn row(&mut self, row: usize) -> &mut [f32] {
        &mut self.sums[row - self.rows.start][..self.columns.len()]
    }
}
