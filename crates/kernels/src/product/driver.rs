//! Cuts a product into tasks, blocks and tiles.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::epilogue::Target;
use super::finish::activate_target;
use super::microkernel::{Pass, Run};
use super::packing::packed_width;
use super::patches::Patches;
use super::sweep::{FEWEST_ROWS, RunPattern, Sweep};
use super::tiling::Tiling;
use super::{DEPTH_BLOCK, Epilogue, LEAD, Matrix, Stage, Sums, TILE_COLUMNS, TILE_ROWS, Tile};
use crate::Cpu;
use crate::caches;
use crate::threads::Disjoint;

/// The tiles of one task, which share each block of weights.
const BLOCK_TILES: usize = 24;
/// Enough for the threads to finish together when one of them is held up.
const TASKS_PER_THREAD: usize = 4;
/// Below this many multiplications, a hand-over to another thread costs more than it saves.
const SMALL_PRODUCT: usize = 1 << 16;

pub(super) type Runs<'a> = ArrayVec<Run<'a>, 16>;

#[derive(Clone, Copy)]
pub(crate) enum Left<'a> {
    Dense(Matrix<'a>),
    Patches(Patches<'a>),
}

impl<'a> Left<'a> {
    /// Lists the runs of `rows` over `depth`, or as many as fit, and returns the depth reached.
    fn runs(&self, rows: Range<usize>, depth: Range<usize>, runs: &mut Runs<'a>) -> usize {
        match self {
            Self::Dense(matrix) => {
                let row =
                    |row: usize| matrix.row((rows.start + row).min(rows.end - 1), depth.start);
                runs.push(Run {
                    rows: std::array::from_fn(row),
                    depth: depth.len(),
                    is_padding: false,
                });
                depth.end
            }
            Self::Patches(patches) => patches.runs(rows, depth, runs),
        }
    }

    /// The first of `steps` of one row, and as many of the others as are adjacent.
    #[inline]
    pub(super) fn run(&self, row: usize, steps: Range<usize>) -> &'a [f32] {
        match self {
            Self::Dense(matrix) => &matrix.row(row, steps.start)[..steps.len()],
            Self::Patches(patches) => patches.run(row, steps),
        }
    }

    /// The runs of the rows that are [evenly spaced](Self::even_rows).
    fn pattern(&self, depth: usize) -> Option<RunPattern> {
        match self {
            Self::Dense(_) => Some(RunPattern { starts: [0].into_iter().collect(), depth }),
            Self::Patches(patches) => patches.pattern(),
        }
    }

    /// The rows from `first` on that are evenly spaced, and at most how many there are.
    fn even_rows(&self, first: usize) -> Option<(Matrix<'a>, usize)> {
        match self {
            Self::Dense(matrix) => {
                Some((Matrix { data: matrix.row(first, 0), ..*matrix }, usize::MAX))
            }
            Self::Patches(patches) => patches.clear_from(first),
        }
    }
}

/// `output = epilogue(left * packed)`, for one matrix.
pub(crate) struct Product<'a> {
    pub left: Left<'a>,
    pub packed: &'a [f32],
    /// Rows, depth and columns.
    pub size: [usize; 3],
    pub epilogue: Epilogue<'a>,
    pub output: Disjoint<'a, f32>,
    pub output_stride: usize,
    /// The stage, matrix and first row, as the hook is told them.
    pub origin: (Stage, usize, usize),
}

impl Product<'_> {
    /// Computes `count` products of one size in parallel.
    ///
    /// # Safety
    /// No two rows of the outputs may overlap, and nothing else may be using them.
    pub unsafe fn compute_all(
        cpu: &Cpu,
        count: usize,
        [rows, depth, columns]: [usize; 3],
        product: impl Fn(usize) -> Self + Sync,
    ) {
        if count * rows * columns == 0 {
            return;
        }
        let (tiles, across) = (rows.div_ceil(TILE_ROWS), columns.div_ceil(TILE_COLUMNS));
        let small = (count * rows * columns).saturating_mul(depth) < SMALL_PRODUCT;
        let threads = if small { 1 } else { cpu.team.threads() };
        let wanted = if threads == 1 { 1 } else { threads * TASKS_PER_THREAD };
        let down = tiles.div_ceil(BLOCK_TILES).max(wanted.div_ceil(count * across)).min(tiles);
        let task = |task: usize| {
            let (matrix, task) = (task / (down * across), task % (down * across));
            // Neighbouring tasks share the larger operand, so that it is streamed only once.
            let (block, strip) = if rows > columns {
                (task / across, task % across)
            } else {
                (task % down, task / down)
            };
            let tiles = tiles * block / down..tiles * (block + 1) / down;
            let columns = strip * TILE_COLUMNS..columns.min((strip + 1) * TILE_COLUMNS);
            // SAFETY: each task has its own tiles and columns of its matrix.
            unsafe { product(matrix).block(cpu, &Tiling::new(0..rows), tiles, columns) };
        };
        let tasks = count * down * across;
        if small {
            cpu.team.for_each(1, &|_, _| (0..tasks).for_each(task));
        } else {
            cpu.team.for_each(tasks, &|index, _| task(index));
        }
    }

    /// Computes the product on this thread.
    ///
    /// # Safety
    /// Nothing else may be using the rows of the output.
    pub unsafe fn compute(&self, cpu: &Cpu) {
        // SAFETY: the caller has the whole output.
        unsafe { self.compute_part(cpu, 0..self.size[0], 0..self.size[2]) }
    }

    /// Computes some of the product on this thread. The columns start at a panel.
    ///
    /// # Safety
    /// Nothing else may be using that part of the output.
    pub(super) unsafe fn compute_part(&self, cpu: &Cpu, rows: Range<usize>, columns: Range<usize>) {
        let tiling = Tiling::new(rows);
        for first in (0..tiling.count).step_by(BLOCK_TILES) {
            for column in columns.clone().step_by(TILE_COLUMNS) {
                let tiles = first..tiling.count.min(first + BLOCK_TILES);
                // SAFETY: the block is within the caller's part.
                unsafe {
                    self.block(cpu, &tiling, tiles, column..columns.end.min(column + TILE_COLUMNS))
                };
            }
        }
    }

    /// # Safety
    /// Nothing else may be using this block of the output.
    unsafe fn block(&self, cpu: &Cpu, tiling: &Tiling, tiles: Range<usize>, columns: Range<usize>) {
        let depth = self.size[1];
        // SAFETY: the block is the caller's.
        let swept = unsafe { self.sweep(cpu, tiling, &tiles, &columns) };
        if swept.count_ones() as usize == tiles.len() {
            return;
        }

        let cached = caches::second_level() / 4 / (TILE_COLUMNS * size_of::<f32>());
        let passes = depth.div_ceil(cached.clamp(DEPTH_BLOCK / 4, DEPTH_BLOCK)).max(1);
        let pass_depth = depth.div_ceil(passes).next_multiple_of(16);
        let (mut one, mut all);
        let sums: &mut [Sums] = if passes == 1 {
            one = [Sums::ZERO];
            &mut one
        } else {
            all = [Sums::ZERO; BLOCK_TILES];
            &mut all
        };

        for pass in 0..passes {
            let steps = depth.min(pass * pass_depth)..depth.min((pass + 1) * pass_depth);
            let last = pass + 1 == passes;
            for (index, tile) in tiles.clone().enumerate().filter(|(at, _)| swept >> at & 1 == 0) {
                let sums = &mut sums[if passes == 1 { 0 } else { index }];
                let (rows, columns) = (tiling.rows(tile), columns.clone());
                let target =
                    Target { output: self.output, stride: self.output_stride, rows, columns };
                if last {
                    self.epilogue.prefetch(&target);
                }
                self.accumulate(cpu, &target, steps.clone(), (index, tiles.len()), sums);
                if last {
                    self.show(cpu, &target, sums);
                    // SAFETY: the tile is within the caller's block.
                    unsafe { self.epilogue.apply(cpu.isa, sums, &target) };
                }
            }
        }
    }

    /// Computes those of a block's `tiles` that a [`Sweep`] can, and returns a bit for each.
    ///
    /// # Safety
    /// Nothing else may be using this block of the output.
    unsafe fn sweep(
        &self,
        cpu: &Cpu,
        tiling: &Tiling,
        tiles: &Range<usize>,
        columns: &Range<usize>,
    ) -> u32 {
        let (depth, panel_width) = (self.size[1], cpu.isa.panel_width());
        let panel_bytes = depth * packed_width(cpu.isa, columns.len()) * size_of::<f32>();
        // Every tile reads the whole panel, and a wide one so fast that none of it may spill.
        let room = caches::second_level() / if panel_width < TILE_COLUMNS { 2 } else { 4 };
        let cached = (1..=room).contains(&panel_bytes);
        let suits = cached && cpu.hook.is_none() && tiling.heights(tiles).1 >= FEWEST_ROWS;
        let Some(runs) = &suits.then(|| self.left.pattern(depth)).flatten() else { return 0 };
        let (mut tile, mut swept) = (tiles.start, 0);
        while tile < tiles.end {
            let first = tiling.rows(tile).start;
            let even = self.left.even_rows(first).map(|(left, rows)| {
                let fits = |&tile: &usize| tiling.rows(tile).end - first <= rows;
                (left, tile..tile + (tile..tiles.end).take_while(fits).count())
            });
            let Some((left, even)) = even.filter(|(_, even)| !even.is_empty()) else {
                tile += 1;
                continue;
            };
            let (index, output, stride) = (tile - tiles.start, self.output, self.output_stride);
            let target = |columns| Target { output, stride, rows: tiling.span(&even), columns };
            for column in columns.clone().step_by(panel_width) {
                let (panel, width) =
                    (&self.packed[column * depth..], packed_width(cpu.isa, columns.end - column));
                let fetched = fetched(width, tiles.len());
                let ahead = LEAD.max(width * depth) + index * fetched * depth;
                let sweep = Sweep {
                    left,
                    runs,
                    panel,
                    epilogue: &self.epilogue,
                    tiling,
                    tiles: even.clone(),
                    target: target(column..columns.end.min(column + panel_width)),
                    ahead: (panel.as_ptr().wrapping_add(ahead), fetched),
                };
                // SAFETY: the target is within the caller's block.
                unsafe { sweep.compute(cpu.isa) };
            }
            let activation = self.epilogue.split_activation().1;
            // SAFETY: so is this.
            unsafe { activate_target(cpu.isa, activation, &target(columns.clone())) };
            swept |= ((1 << even.len()) - 1) << index;
            tile = even.end;
        }
        swept
    }

    /// Adds `steps` of depth to the sums of the `index`-th of a block's `tiles`.
    #[inline]
    fn accumulate(
        &self,
        cpu: &Cpu,
        target: &Target,
        steps: Range<usize>,
        (index, tiles): (usize, usize),
        sums: &mut Sums,
    ) {
        let (depth, panel_width) = (self.size[1], cpu.isa.panel_width());
        if depth == 0 {
            *sums = Sums::ZERO;
        }
        let mut at = steps.start;
        while at < steps.end {
            let mut runs = Runs::new();
            let reached = self.left.runs(target.rows.clone(), at..steps.end, &mut runs);
            let mut column = target.columns.start;
            while column < target.columns.end {
                let width = packed_width(cpu.isa, target.columns.end - column);
                let panel = &self.packed[column * depth..];
                // While this block of weights is in use, each tile fetches its part of the next:
                // the same panel further down, or else the top of the next task's.
                let next = if steps.end < depth { steps.end * width } else { TILE_COLUMNS * depth };
                let fetched = fetched(width, tiles);
                let ahead = next + (index * steps.len() + at - steps.start) * fetched;
                let pass = Pass {
                    runs: &runs,
                    rows: target.rows.len(),
                    panel: &panel[at * width..],
                    column: column - target.columns.start,
                    width,
                    first: at == 0,
                    ahead: (panel.as_ptr().wrapping_add(ahead), fetched),
                };
                pass.accumulate(cpu.isa, sums);
                column += panel_width;
            }
            at = reached;
        }
    }

    #[inline]
    fn show(&self, cpu: &Cpu, target: &Target, sums: &mut Sums) {
        if let Some(hook) = cpu.hook {
            let (stage, matrix, first) = self.origin;
            let rows = first + target.rows.start..first + target.rows.end;
            let sums = &mut sums.0[..rows.len()];
            hook.tile(Tile { stage, matrix, rows, columns: target.columns.clone(), sums });
        }
    }
}

/// The weights that each of a block's tiles asks for at each step: at most a cache line.
fn fetched(width: usize, tiles: usize) -> usize {
    (width as u32).div_ceil(tiles as u32).min(16) as usize
}
