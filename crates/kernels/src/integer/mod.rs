//! Kernels on quantised tensors.
//!
//! Every product is one of unsigned bytes on the left by signed bytes on the right, summed exactly
//! in 32 bits, so all instruction sets give the same sums. An operand of the other sign has its top
//! bit flipped, and so has its zero point. Zero points are taken out of the finished sums.

mod block_kernel;
mod block_panels;
mod blocks;
mod elementwise;
mod epilogue;
mod gguf;
mod grid;
mod image;
mod lanes;
mod linear;
mod microkernel;
mod packing;
mod product;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use blocks::{BlockProduct, BlockWeights, Zeros, unpack_fields};
pub use elementwise::{Combination, combine_quantized};
pub use epilogue::{Bias, IntegerEpilogue, Outcome};
pub use gguf::GgufFormat;
pub use grid::{Grid, Quantized, quantize_dynamically};
pub(crate) use image::Image;
pub use linear::{Granularity, Linear};
pub(crate) use packing::Quads;
pub use product::IntegerProduct;

const TILE_ROWS: usize = 6;
const TILE_COLUMNS: usize = 64;

/// The accumulators of a tile, as `i32` or `f32`.
#[repr(C, align(64))]
struct Sums([[i32; TILE_COLUMNS]; TILE_ROWS]);

impl Sums {
    const ZERO: Self = Self([[0; TILE_COLUMNS]; TILE_ROWS]);

    #[inline(always)]
    fn reals(&mut self) -> &mut [[f32; TILE_COLUMNS]] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
