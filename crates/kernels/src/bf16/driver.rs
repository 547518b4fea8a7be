//! Cuts a product into tasks, passes and tiles.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::Bf16Product;
use super::microkernel::{LINE, Pass};
use super::pairs::Pairs;
use super::row::sum_strip;
use crate::product::{Sums, TILE_COLUMNS, TILE_ROWS, Target, packed_width};
use crate::threads::Disjoint;
use crate::{Activation, Cpu, Epilogue, MatrixProduct, Stage, Tile};

/// The tiles of one task, which share each pass's weights.
const BLOCK_TILES: usize = 24;
/// Enough for the threads to finish together when one of them is held up.
const TASKS_PER_THREAD: usize = 4;
/// Below this many multiplications, a hand-over to another thread costs more than it saves.
const SMALL_PRODUCT: usize = 1 << 17;
/// How many words before its use a weight is fetched, where it has only one use.
const STREAMING_DISTANCE: usize = 64 * LINE;

/// Calls `block` in parallel with a matrix, some of its tiles, and the first of a strip's columns.
pub(super) fn for_each_block(
    cpu: &Cpu,
    MatrixProduct { matrices, rows, depth, columns }: MatrixProduct,
    block: &(dyn Fn(usize, Range<usize>, usize) + Sync),
) {
    let (tiles, across) = (rows.div_ceil(TILE_ROWS), columns.div_ceil(TILE_COLUMNS));
    let small = (matrices * rows * columns).saturating_mul(depth) < SMALL_PRODUCT;
    let threads = if small { 1 } else { cpu.team.threads() };
    let wanted = if threads == 1 { 1 } else { threads * TASKS_PER_THREAD };
    let down = tiles.div_ceil(BLOCK_TILES).max(wanted.div_ceil(matrices * across)).min(tiles);
    let task = |task: usize| {
        let (matrix, task) = (task / (down * across), task % (down * across));
        // Neighbouring tasks share the larger operand, so that it is streamed only once.
        let (part, strip) = if rows > columns {
            (task / across, task % across)
        } else {
            (task % down, task / down)
        };
        block(matrix, tiles * part / down..tiles * (part + 1) / down, strip * TILE_COLUMNS);
    };
    let tasks = matrices * down * across;
    if small {
        cpu.team.for_each(1, &|_, _| (0..tasks).for_each(task));
    } else {
        cpu.team.for_each(tasks, &|index, _| task(index));
    }
}

/// The operands and the output of one of a product's matrices.
pub(super) struct OneMatrix<'a, P: Pairs> {
    pub product: &'a Bf16Product,
    pub pairs: P,
    /// As the hook is told it.
    pub index: usize,
    /// The rounded image, from the group's first channel on.
    pub left: &'a [P::Left],
    /// The output pixel of the image that is the first row.
    pub first_pixel: usize,
    pub packed: &'a [f32],
    pub epilogue: Epilogue<'a>,
    pub output: Disjoint<'a, f32>,
    pub output_stride: usize,
}

impl<P: Pairs> OneMatrix<'_, P> {
    /// # Safety
    /// Nothing else may be using this block of the output.
    pub unsafe fn block(&self, cpu: &Cpu, tiles: Range<usize>, column: usize) {
        let Bf16Product { size, runs, runs_per_pass, words, .. } = self.product;
        let (tiles, strip) = (self.locate(tiles), column..size.columns.min(column + TILE_COLUMNS));
        if size.rows == 1 && strip.len() == TILE_COLUMNS {
            let ((rows, corners), mut sums) = (&tiles[0], Sums::ZERO);
            let weights = &self.packed[column * words..][..TILE_COLUMNS * words];
            sum_strip(self.pairs, (&self.left[corners[0]..], runs), weights, &mut sums.0[0]);
            // SAFETY: this is the caller's block.
            return unsafe { self.finish(cpu, &self.target(rows, strip), &mut sums) };
        }
        let (panel_width, passes) = (cpu.isa.panel_width(), runs.len().div_ceil(*runs_per_pass));
        let in_registers = cpu.hook.is_none()
            && self.epilogue.split_activation().1 == Activation::Identity
            && strip.len().is_multiple_of(cpu.isa.lanes());
        let mut sums = ArrayVec::<_, BLOCK_TILES>::new();
        sums.extend((0..if passes == 1 { 1 } else { tiles.len() }).map(|_| Sums::ZERO));

        let mut done = 0;
        for runs in runs.chunks(*runs_per_pass) {
            let steps = runs.iter().map(|run| run.len().div_ceil(2)).sum::<usize>();
            let last = done + steps == *words;
            for (index, (rows, corners)) in tiles.iter().enumerate() {
                let sums = &mut sums[if passes == 1 { 0 } else { index }];
                let whole = self.target(rows, strip.clone());
                if last {
                    self.epilogue.prefetch(&whole);
                }
                for column in strip.clone().step_by(panel_width) {
                    let width = packed_width(cpu.isa, strip.end - column);
                    let panel = &self.packed[column * words + done * width..];
                    // While a pass's weights are in use, each tile fetches its part of the next:
                    // the same panel further down, or else the top of the next task's.
                    let fetched = (width as u32).div_ceil(tiles.len() as u32) as usize;
                    let ahead = match (tiles.len(), last) {
                        (1, _) => STREAMING_DISTANCE,
                        (_, false) => steps * width,
                        (_, true) => TILE_COLUMNS * words - done * width,
                    } + index * steps * fetched;
                    let pass = Pass::<P> {
                        left: self.left,
                        corners,
                        runs,
                        panel,
                        target: self.target(rows, column..strip.end.min(column + width)),
                        column: column - strip.start,
                        first: done == 0,
                        epilogue: (last && in_registers).then_some(&self.epilogue),
                        ahead: (panel.as_ptr().wrapping_add(ahead), fetched),
                    };
                    // SAFETY: the tile is within the caller's block.
                    unsafe { pass.compute(self.pairs, sums) };
                }
                if last && !in_registers {
                    // SAFETY: as above.
                    unsafe { self.finish(cpu, &whole, sums) };
                }
            }
            done += steps;
        }
    }

    /// The rows of each tile, and their origins in the image.
    fn locate(
        &self,
        tiles: Range<usize>,
    ) -> ArrayVec<(Range<usize>, [usize; TILE_ROWS]), BLOCK_TILES> {
        let Bf16Product { size, image, .. } = self.product;
        // Heights differ by one at most, because a last tile of one or two rows would be slow.
        let all_tiles = size.rows.div_ceil(TILE_ROWS);
        let (height, taller) = (size.rows / all_tiles, size.rows % all_tiles);
        let first_row = |tile: usize| tile * height + tile.min(taller);
        let mut place = image.locate(self.first_pixel + first_row(tiles.start));
        let rows = tiles.map(|tile| first_row(tile)..first_row(tile + 1));
        rows.map(|rows| (rows.clone(), image.corners(&mut place, rows.len()))).collect()
    }

    fn target(&self, rows: &Range<usize>, columns: Range<usize>) -> Target<'_> {
        Target { output: self.output, stride: self.output_stride, rows: rows.clone(), columns }
    }

    /// Takes a tile's sums through the hook and the epilogue.
    ///
    /// # Safety
    /// Nothing else may be using the target's elements.
    unsafe fn finish(&self, cpu: &Cpu, target: &Target, sums: &mut Sums) {
        if let Some(hook) = cpu.hook {
            let (rows, columns) = (target.rows.clone(), target.columns.clone());
            let sums = &mut sums.0[..rows.len()];
            hook.tile(Tile { stage: Stage::Product, matrix: self.index, rows, columns, sums });
        }
        // SAFETY: the caller has the target.
        unsafe { self.epilogue.apply(cpu.isa, sums, target) };
    }
}
