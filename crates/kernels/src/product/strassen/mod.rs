//! One level of Strassen's algorithm: seven products of half the size in the place of eight.
//!
//! A tile pairs its upper rows with its lower, a strip pairs two panels, and the depth is cut in
//! the middle. The left operand's sums are staged. The weights' sums are made on the way by the
//! first tile that needs them, so the weights are those of the plain product. That one also takes
//! over wherever a sum is not finite, or would lose accuracy.

mod combine;
mod left;
mod strip;
mod survey;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(super) use self::survey::survey;
use super::blocks::{Blocks, Task};
use super::staged::{CHUNK_DEPTH, CHUNK_LEN};
use super::tiling::{Tiling, share};
use super::{
    Convolution, Epilogue, Left, Matrix, MatrixProduct, Packing, Product, Stage, TILE_ROWS,
};
use crate::caches;
use crate::threads::Disjoint;
use crate::{Cpu, Isa};

const PRODUCTS: usize = 7;
/// The tiles that are staged at once, and so share one reading of the weights.
const BLOCK_TILES: usize = 24;
/// The most depth that is summed in one pass.
const PASS_DEPTH: usize = 384;
/// With fewer rows, depth or columns, the extra sums cost about what the eighth product would.
const SMALLEST: [usize; 3] = [60, 512, 256];
/// Staging a block takes about a fiftieth of the time of this many of its columns.
const COLUMNS_PER_STAGING: usize = 512;
/// Bounds a thread's staged operand to 16 MiB.
const MAX_DEPTH: usize = 8192;

/// The rows, depth and columns of a product that gains from this algorithm.
#[derive(Clone, Copy, Debug)]
pub struct Strassen([usize; 3]);

/// The tiles that are staged together.
struct Block<'a> {
    product: &'a Product<'a>,
    /// Of pairs of rows.
    tiling: Tiling,
    tiles: Range<usize>,
    /// The chunks in half the depth, and the passes that sum them.
    chunks: usize,
    passes: usize,
}

impl Strassen {
    pub fn for_matrices(product: &MatrixProduct) -> Option<Self> {
        let MatrixProduct { matrices, rows, depth, columns } = *product;
        Self::suiting([rows, depth, columns], depth).filter(|_| matrices == 1)
    }

    pub fn for_convolution(conv: &Convolution) -> Option<Self> {
        Self::suiting(conv.size(), conv.window.channels).filter(|_| conv.groups == 1)
    }

    /// The form that the weights must have, if enough rows would make their product suit. The plain
    /// product can read it too.
    pub fn packing(plain: Packing) -> Option<Packing> {
        let ([depth, columns], run) = plain.as_one_matrix()?;
        Self::suiting([usize::MAX, depth, columns], run).map(|_| plain.surveyed())
    }

    /// `run` steps of depth are adjacent in the left operand.
    fn suiting(size @ [_, depth, _]: [usize; 3], run: usize) -> Option<Self> {
        let is_large = size.iter().zip(SMALLEST).all(|(&size, smallest)| size >= smallest);
        let is_even = depth.is_multiple_of(2 * CHUNK_DEPTH) && run.is_multiple_of(CHUNK_DEPTH);
        (is_large && is_even && depth <= MAX_DEPTH).then_some(Self(size))
    }

    fn tiling(&self) -> Tiling {
        Tiling::new(0..self.0[0].div_ceil(2))
    }

    fn blocks(&self, isa: Isa, threads: usize) -> Blocks {
        let parts = self.0[2].div_ceil(2 * isa.panel_width());
        let sharers = (self.0[2] / COLUMNS_PER_STAGING).max(1);
        Blocks { tiles: self.tiling().count, parts, threads, limit: BLOCK_TILES, sharers }
    }

    /// The lengths of a thread's staged operand, of its rows' scales, and of the rest.
    fn scratch_parts(&self, isa: Isa, tiles: usize) -> [usize; 3] {
        let sums = PRODUCTS * tiles * TILE_ROWS;
        [sums * self.0[1] / 2, tiles * left::SCALES, (sums + PASS_DEPTH) * isa.panel_width()]
    }

    /// It never falls as the rows grow.
    pub fn scratch_len(&self, isa: Isa, threads: usize) -> usize {
        let blocks = self.blocks(isa, threads);
        blocks.slots() * self.scratch_parts(isa, blocks.most_tiles()).iter().sum::<usize>()
    }

    /// As [`MatrixProduct::run`].
    pub fn multiply(
        &self,
        cpu: &Cpu,
        [data, packed]: [&[f32]; 2],
        epilogue: &Epilogue,
        [scratch, output]: [&mut [f32]; 2],
    ) {
        let size @ [_, depth, output_stride] = self.0;
        let (left, output) = (Left::Dense(Matrix { data, stride: depth }), Disjoint::new(output));
        let (epilogue, origin) = (*epilogue, (Stage::Product, 0, 0));
        let product = Product { left, packed, size, epilogue, output, output_stride, origin };
        // SAFETY: the output is ours.
        unsafe { self.compute(cpu, &product, scratch) }
    }

    /// As [`Convolution::run`].
    pub fn convolve(
        &self,
        conv: &Convolution,
        cpu: &Cpu,
        operands: [&[f32]; 2],
        epilogue: &Epilogue,
        [scratch, output]: [&mut [f32]; 2],
    ) {
        assert_eq!((conv.size(), conv.groups), (self.0, 1));
        let product = conv.product(0, operands, epilogue, Disjoint::new(output));
        // SAFETY: the output is ours.
        unsafe { self.compute(cpu, &product, scratch) }
    }

    /// # Safety
    /// Nothing else may be using the rows of the product's output.
    unsafe fn compute(&self, cpu: &Cpu, product: &Product, scratch: &mut [f32]) {
        let (width, blocks) = (cpu.isa.panel_width(), self.blocks(cpu.isa, cpu.team.threads()));
        let (tiling, chunks) = (self.tiling(), self.0[1] / 2 / CHUNK_DEPTH);
        let passes = chunks.div_ceil(pass_depth(width) / CHUNK_DEPTH);
        let lens = self.scratch_parts(cpu.isa, blocks.most_tiles());
        blocks.for_each(
            cpu,
            scratch,
            lens.iter().sum(),
            &|Task { tiles, part, own, is_staged }| {
                let (staged, rest) = own.split_at_mut(lens[0]);
                let (scales, rest) = rest.split_at_mut(lens[1]);
                let block = Block { product, tiling, tiles, chunks, passes };
                if !is_staged {
                    block.stage(cpu.isa, staged, scales);
                }
                // SAFETY: each task has its own tiles and columns.
                unsafe { block.strip(cpu, [staged, scales], part * 2 * width, rest) };
            },
        );
    }
}

/// A pass's weights, and the next pass's, leave most of the second-level cache to the left operand.
fn pass_depth(width: usize) -> usize {
    (caches::second_level() / 8 / (width * size_of::<f32>())).clamp(PASS_DEPTH / 3, PASS_DEPTH)
}

impl Block<'_> {
    /// The rows of the product that a tile has. The first half pairs with the second.
    fn rows(&self, tile: usize) -> Range<usize> {
        let pairs = self.tiling.rows(tile);
        2 * pairs.start..self.product.size[0].min(2 * pairs.end)
    }

    /// The chunks of each pass.
    #[inline(always)]
    fn passes(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.passes).map(|pass| share(&(0..self.chunks), pass, self.passes))
    }

    /// Where a tile's operand for one pass of one product is staged: in the order of use.
    #[inline(always)]
    fn place(&self, pass: &Range<usize>, product: usize, tile: usize) -> usize {
        let (tiles, tile) = (self.tiles.len(), tile - self.tiles.start);
        (PRODUCTS * tiles * pass.start + (product * tiles + tile) * pass.len()) * CHUNK_LEN
    }
}
