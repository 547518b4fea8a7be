//! Matrix products, and convolutions as products.
//!
//! The right operand is packed in panels; the left is read where it lies, as runs of elements. One
//! microkernel sums a tile in registers, always in order of depth, so that no blocking and no
//! split among threads changes a bit. The tile then goes to the hook, and through the epilogue.

mod blocks;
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
mod staged;
mod strassen;
mod sweep;
mod tiling;
mod transposed;
mod winograd;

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
pub use strassen::Strassen;
pub use transposed::TransposedConvolution;
pub use winograd::Winograd;

pub(crate) const TILE_ROWS: usize = 6;
/// A multiple of every instruction set's panel width.
pub(crate) const TILE_COLUMNS: usize = 64;
/// The most depth that is summed in one pass, however large the cache.
const DEPTH_BLOCK: usize = 512;
/// Weights are fetched at least this many elements before their use.
const LEAD: usize = 4096;

/// Stands in for padding, and for a bias that is absent.
pub(crate) static ZEROS: [f32; DEPTH_BLOCK] = [0.0; DEPTH_BLOCK];
/// Stands in for a residual that is absent: adding this zero changes no bit.
static NO_RESIDUAL: [f32; 2 * TILE_COLUMNS] = [-0.0; 2 * TILE_COLUMNS];

/// The accumulators of a tile.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Sums(pub [[f32; TILE_COLUMNS]; TILE_ROWS]);

impl Sums {
    pub const ZERO: Self = Self([[0.0; TILE_COLUMNS]; TILE_ROWS]);
}
