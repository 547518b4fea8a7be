//! Matrix products, and convolutions as products.
//!
//! The right operand is packed in panels; the left is read where it lies, as runs of elements. One
//! microkernel sums a tile in registers, always in order of depth, so that no blocking and no
//! split among threads changes a bit. The tile then goes to the hook, and through the epilogue.

mod convolution;
mod depthwise;
mod driver;
mod epilogue;
mod finish;
mod hook;
mod matrix;
pub(crate) mod microkernel;
mod packing;
mod patches;
mod row;
mod slide;
mod sweep;
mod transposed;

pub use convolution::Convolution;
pub(crate) use depthwise::suits as is_depthwise;
pub(crate) use driver::{Left, Product};
pub use epilogue::Epilogue;
pub(crate) use epilogue::Target;
pub use hook::{Stage, Tile, TileHook};
pub use matrix::{Matrix, MatrixProduct};
pub use packing::Packing;
pub(crate) use packing::packed_width;
pub(crate) use row::{Right, RowProduct};
pub use transposed::TransposedConvolution;

pub(crate) const TILE_ROWS: usize = 6;
/// A multiple of every instruction set's panel width.
pub(crate) const TILE_COLUMNS: usize = 64;
/// The depth summed in one pass. That much of a tile's weights stays in the second-level cache.
const DEPTH_BLOCK: usize = 512;

/// Stands in for padding, and for a bias or residual that is absent.
pub(crate) static ZEROS: [f32; DEPTH_BLOCK] = [0.0; DEPTH_BLOCK];

/// The accumulators of a tile.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Sums(pub [[f32; TILE_COLUMNS]; TILE_ROWS]);

impl Sums {
    pub const ZERO: Self = Self([[0.0; TILE_COLUMNS]; TILE_ROWS]);
}
