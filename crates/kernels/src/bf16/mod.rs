//! Matrix products and convolutions whose operands are rounded to bfloat16, with sums in `f32`.
//!
//! Weights are packed as those of `f32` are, but each word holds two steps of depth. The left
//! operand is rounded once, into scratch, with a convolution's padding written out. Tiles, the hook
//! and the epilogue are those of the `f32` products.

mod driver;
mod microkernel;
mod packing;
mod pairs;
mod product;
mod row;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use packing::PairedPanel;
pub use product::Bf16Product;

/// The bits of a bfloat16 among those of an `f32`.
const HIGH_HALF: u32 = 0xffff_0000;

/// The nearest bfloat16, with ties to even, as the bits of an `f32`.
#[inline(always)]
pub(crate) fn rounded_bits(value: f32) -> u32 {
    const QUIET: u32 = 1 << 22;
    let bits = value.to_bits();
    let nearest = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    HIGH_HALF & if value.is_nan() { bits | QUIET } else { nearest }
}

#[inline(always)]
fn narrowed(value: f32) -> u16 {
    (rounded_bits(value) >> 16) as u16
}
