//! Winograd's convolution of 3 by 3 windows, with up to a quarter of the multiplications.
//!
//! The output is cut into squares. The pixels under a square are transformed into points, each point
//! has a matrix product of its own with a row for each square, and those are transformed back.

mod squares;
#[cfg(test)]
mod tests;
mod transforms;
mod weights;

use std::ops::Range;

use self::squares::Squares;
use self::transforms::{Four, Transforms, Two};
pub(super) use self::weights::WinogradWeights;
use super::blocks::{Blocks, Task};
use super::finish::Finish;
use super::packing::packed_width;
use super::staged::{CHUNK_DEPTH, CHUNK_LEN, Right, Stack};
use super::tiling::Tiling;
use super::{Convolution, Epilogue, LEAD, TILE_COLUMNS, TILE_ROWS};
use crate::caches;
use crate::isa::dispatch;
use crate::simd::MAX_LANES;
use crate::threads::Disjoint;
use crate::{Cpu, Isa};

/// The most tiles that share one reading of the weights.
const BLOCK_TILES: usize = 9;
/// Weights take at most this many times their own memory.
const MAX_GROWTH: usize = 4;

/// The side of the squares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Winograd {
    Two = 2,
    Four = 4,
}

impl Winograd {
    /// The form for a convolution of one group with 3 by 3 windows, and no stride or dilation, if
    /// one is faster than the direct. `pixels` are those of one output image, if they are known.
    pub fn suiting(channels: usize, filters: usize, pixels: Option<[usize; 2]>) -> Option<Self> {
        // With few squares the time goes to reading the weights, which a larger square has more of.
        // Networks have their most channels where their images are smallest.
        let has_few_squares = match pixels {
            Some([rows, columns]) => rows.div_ceil(4).saturating_mul(columns.div_ceil(4)) < 9,
            None => channels * filters > 384 * 384,
        };
        let padded = channels.next_multiple_of(CHUNK_DEPTH) * filters.next_multiple_of(MAX_LANES);
        let fits = |form: &Self| form.points() * padded <= MAX_GROWTH * 9 * channels * filters;
        let mut forms = [Self::Four, Self::Two].into_iter().skip(usize::from(has_few_squares));
        forms.find(fits).filter(|_| channels.min(filters) >= 16 && channels * filters >= 512)
    }

    fn points(self) -> usize {
        (self as usize + 2).pow(2)
    }

    pub fn scratch_len(self, conv: &Convolution, isa: Isa, threads: usize) -> usize {
        let layout = Layout::new(self, conv, threads);
        layout.blocks.slots().saturating_mul(layout.staged_len() + layout.sums_len(isa))
    }

    /// `packed` has the form of [`Packing::for_winograd`](super::Packing::for_winograd).
    pub fn run(
        self,
        conv: &Convolution,
        cpu: &Cpu,
        operands: [&[f32]; 2],
        epilogue: &Epilogue,
        [scratch, output]: [&mut [f32]; 2],
    ) {
        let layout = Layout::new(self, conv, cpu.team.threads());
        let squares = Squares { conv, input: operands[0], output: Disjoint::new(output) };
        let work =
            Work { cpu, layout, squares, packed: operands[1], finish: Finish::new(cpu, epilogue) };
        match self {
            Self::Two => work.run::<Two, 4, 2>(scratch),
            Self::Four => work.run::<Four, 6, 4>(scratch),
        }
    }
}

/// How the squares are grouped, and where their points lie in scratch.
#[derive(Clone, Copy)]
struct Layout {
    points: usize,
    chunks: usize,
    tiling: Tiling,
    blocks: Blocks,
}

impl Layout {
    fn new(form: Winograd, conv: &Convolution, threads: usize) -> Self {
        let (window, side) = (&conv.window, form as usize);
        let squares =
            window.batch * window.y.output.div_ceil(side) * window.x.output.div_ceil(side);
        let (tiling, parts) = (Tiling::new(0..squares), conv.filters.div_ceil(TILE_COLUMNS));
        let blocks = Blocks { tiles: tiling.count, parts, threads, limit: BLOCK_TILES, sharers: 1 };
        Self {
            points: form.points(),
            chunks: window.channels.div_ceil(CHUNK_DEPTH),
            tiling,
            blocks,
        }
    }

    /// From one point of a block to the next. The extra line spreads them over the cache's sets.
    fn point_stride(&self, tiles: usize) -> usize {
        (tiles * self.chunks * CHUNK_LEN) | CHUNK_DEPTH
    }

    fn staged_len(&self) -> usize {
        self.points * self.point_stride(self.blocks.most_tiles())
    }

    fn sums_len(&self, isa: Isa) -> usize {
        self.blocks.most_tiles() * self.points * TILE_ROWS * isa.panel_width()
    }

    /// As many tiles as the second-level cache holds, and enough to hide the reading of the weights.
    fn block_tiles(&self) -> usize {
        let tile = self.points * self.chunks * CHUNK_LEN * size_of::<f32>();
        let cached = caches::second_level() / 2 / tile;
        if cached >= 3 { cached.min(BLOCK_TILES) } else { BLOCK_TILES }
    }
}

struct Work<'a> {
    cpu: &'a Cpu<'a>,
    layout: Layout,
    squares: Squares<'a>,
    packed: &'a [f32],
    finish: Finish<'a>,
}

impl Work<'_> {
    fn run<T: Transforms<IN, OUT>, const IN: usize, const OUT: usize>(&self, scratch: &mut [f32]) {
        let Self { cpu, layout, squares, finish, .. } = self;
        let (blocks, staged_len) =
            (Blocks { limit: layout.block_tiles(), ..layout.blocks }, layout.staged_len());
        let own_len = staged_len + layout.sums_len(cpu.isa);
        blocks.for_each(cpu, scratch, own_len, &|Task { tiles, part, own, is_staged }| {
            let (staged, sums) = own.split_at_mut(staged_len);
            if !is_staged {
                self.stage::<T, IN, OUT>(&tiles, staged);
            }
            let columns = part * TILE_COLUMNS..squares.conv.filters.min((part + 1) * TILE_COLUMNS);
            // SAFETY: each task has its own squares and columns.
            unsafe {
                for first in columns.clone().step_by(cpu.isa.panel_width()) {
                    self.panel::<T, IN, OUT>(&tiles, first, staged, sums);
                }
                if !finish.is_complete() {
                    for square in layout.tiling.span(&tiles) {
                        squares.complete(cpu, square, OUT, &columns, finish);
                    }
                }
            }
        });
    }

    /// Transforms the input of a block.
    fn stage<T: Transforms<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        block: &Range<usize>,
        staged: &mut [f32],
    ) {
        let (layout, stride) = (&self.layout, self.layout.point_stride(block.len()));
        dispatch!(self.cpu.isa, simd => for (index, tile) in block.clone().enumerate() {
            for (row, square) in layout.tiling.rows(tile).enumerate() {
                let points = &mut staged[index * layout.chunks * CHUNK_LEN + row * CHUNK_DEPTH..];
                self.squares.read::<_, T, IN, OUT>(simd, square, points, stride);
            }
        })
    }

    /// Computes the panel that starts at the filter `first`.
    ///
    /// # Safety
    /// Nothing else may be using that panel of the block's output.
    unsafe fn panel<T: Transforms<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        block: &Range<usize>,
        first: usize,
        staged: &[f32],
        sums: &mut [f32],
    ) {
        let (Self { cpu, layout, .. }, filters) = (self, self.squares.conv.filters);
        let (columns, width) = (
            first..filters.min(first + cpu.isa.panel_width()),
            packed_width(cpu.isa, filters - first),
        );
        let weights = &self.packed[first * layout.points * layout.chunks * CHUNK_DEPTH..];
        let stack = Stack {
            tiling: &layout.tiling,
            tiles: block,
            chunks: layout.chunks,
            width,
            repeats: (layout.points, layout.point_stride(block.len())),
            left: staged,
            right: Right::Ready(weights),
            sums,
            first: true,
            ahead: weights.as_ptr().wrapping_add(LEAD.max(layout.chunks * CHUNK_DEPTH * width)),
        };
        stack.multiply(cpu.isa);
        let stride = block.len() * TILE_ROWS * width;
        dispatch!(cpu.isa, simd => for (tile, sums) in block.clone().zip((0..).map(|at| &sums[at * TILE_ROWS * width..])) {
            for (row, square) in layout.tiling.rows(tile).enumerate() {
                let points = (&sums[row * width..], stride);
                // SAFETY: the square and the columns are the caller's.
                unsafe {
                    self.squares.write::<_, T, IN, OUT>(simd, square, points, &columns, &self.finish)
                };
            }
        })
    }
}
