//! Matrix products and convolutions of bytes, cut into tasks and tiles.

use std::ops::Range;

use super::epilogue::{Columns, Target};
use super::image::Image;
use super::lanes::tile_height;
use super::microkernel::{Pass, has_few_marks};
use super::packing::{QUAD, STRIP, strip_len};
use super::{IntegerEpilogue, Quantized, Sums, TILE_COLUMNS};
use crate::threads::Disjoint;
use crate::{Convolution, Cpu, MatrixProduct, Packing, WindowAxis};

/// The most rows of one task, which share its weights.
const BLOCK_ROWS: usize = 384;
/// Enough for the threads to finish together when one of them is held up.
const TASKS_PER_THREAD: usize = 4;
/// Below this many multiplications, a hand-over to another thread costs more than it saves.
const SMALL_PRODUCT: usize = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Matrices,
    /// The matrices are the groups of a convolution, side by side in the input and the output.
    Groups {
        channels: usize,
    },
    /// One matrix, of which each column reads its own channel.
    Depthwise,
}

#[derive(Clone, Debug)]
pub struct IntegerProduct {
    kind: Kind,
    size: MatrixProduct,
    image: Image,
    /// A row is runs of `run` adjacent bytes, at these offsets.
    runs: Vec<usize>,
    run: usize,
}

impl IntegerProduct {
    /// The left operand has `rows` in all its matrices together.
    pub fn matrices(size: MatrixProduct, rows: usize) -> Self {
        let flat = WindowAxis::FLAT;
        let line = WindowAxis { input: rows, output: rows, ..flat };
        let image = Image::new(1, size.depth, [flat, flat, line]);
        Self { kind: Kind::Matrices, size, image, runs: vec![0], run: size.depth }
    }

    /// On channels-last images.
    pub fn convolution(conv: &Convolution) -> Self {
        let Convolution { window, groups, filters } = *conv;
        let image = Image::new(window.batch, window.channels, [window.z, window.y, window.x]);
        let channels = window.channels / groups;
        let taps = taps_per_run(groups, window.x.taps, window.x.dilation);
        let (kind, matrices) = match is_depthwise(groups, channels, filters) {
            true => (Kind::Depthwise, 1),
            false => (Kind::Groups { channels }, groups),
        };
        let (rows, depth) = (window.output_pixels(), channels * window.taps());
        let size = MatrixProduct { matrices, rows, depth, columns: filters / matrices };
        Self { kind, size, runs: image.tap_offsets(taps), image, run: taps * channels }
    }

    /// For weights of the shape `[filters, channels, taps..]`, whose last axis has that dilation.
    pub fn filter_packing(
        shape: &[usize],
        groups: usize,
        dilation: usize,
        signed: bool,
    ) -> Packing {
        let (filters, channels, taps) = (shape[0], shape[1], shape[2..].iter().product());
        let matrices = if is_depthwise(groups, channels, filters) { 1 } else { groups };
        let run = channels * taps_per_run(groups, shape[shape.len() - 1], dilation);
        Packing::filters(matrices, filters / matrices, channels, taps).of_bytes(run, signed)
    }

    /// The bytes of scratch, for a left operand that is `signed` or not. It saturates.
    pub fn scratch(&self, signed: bool) -> usize {
        let overreads = match self.kind {
            Kind::Depthwise => !self.size.columns.is_multiple_of(STRIP),
            _ => !self.run.is_multiple_of(QUAD),
        };
        if signed || overreads || self.image.is_padded() { self.image.staged_len() } else { 0 }
    }

    /// The multiplications, as the number of sums and the depth of each.
    pub fn work(&self) -> (usize, usize) {
        (self.size.matrices * self.size.rows * self.size.columns, self.size.depth)
    }

    /// `right` is packed. For a batch of matrices, `operands` gives the left and the right one of
    /// each product. An image has one zero point.
    pub fn run(
        &self,
        cpu: &Cpu,
        [mut left, right]: [Quantized; 2],
        operands: &(dyn Fn(usize) -> [usize; 2] + Sync),
        epilogue: &IntegerEpilogue,
        scratch: &mut [u8],
        output: &mut [u8],
    ) {
        let MatrixProduct { matrices, rows, depth, columns } = self.size;
        if matrices * rows * columns == 0 {
            return;
        }
        if self.scratch(left.signed) > 0 {
            self.image.stage(cpu, &left, scratch);
            left.bytes = scratch;
        }
        let job = Job { product: self, left, right, epilogue, output: Disjoint::new(output) };
        let small = (matrices * rows * columns).saturating_mul(depth) < SMALL_PRODUCT;
        let threads = if small { 1 } else { cpu.team.threads() };
        let wanted = if threads == 1 { 1 } else { threads * TASKS_PER_THREAD };
        let (height, across) = (tile_height(cpu.isa), columns.div_ceil(TILE_COLUMNS));
        let tiles = rows.div_ceil(height);
        let down = rows.div_ceil(BLOCK_ROWS).max(wanted.div_ceil(matrices * across)).min(tiles);
        let task = |task: usize| {
            let (matrix, task) = (task / (down * across), task % (down * across));
            // Neighbouring tasks share the larger operand, so that it is streamed only once.
            let (block, panel) = match rows > columns {
                true => (task / across, task % across),
                false => (task % down, task / down),
            };
            let [first, end] = [block, block + 1].map(|at| rows.min(tiles * at / down * height));
            let operands = if self.kind == Kind::Matrices { operands(matrix) } else { [0, matrix] };
            // SAFETY: each task has its own rows and columns of its matrix.
            unsafe { job.block(cpu, (matrix, operands), first..end, panel * TILE_COLUMNS) };
        };
        match matrices * down * across {
            tasks if small => cpu.team.for_each(1, &|_, _| (0..tasks).for_each(task)),
            tasks => cpu.team.for_each(tasks, &|index, _| task(index)),
        }
    }
}

fn is_depthwise(groups: usize, group_channels: usize, filters: usize) -> bool {
    groups > 1 && group_channels == 1 && filters == groups
}

/// One row of the window is one run of memory, unless other groups or a dilation interrupt it.
fn taps_per_run(groups: usize, taps: usize, dilation: usize) -> usize {
    if groups == 1 && dilation == 1 { taps } else { 1 }
}

struct Job<'a> {
    product: &'a IntegerProduct,
    /// Its bytes are unsigned, whatever its zero points are.
    left: Quantized<'a>,
    right: Quantized<'a>,
    epilogue: &'a IntegerEpilogue<'a>,
    output: Disjoint<'a, u8>,
}

impl Job<'_> {
    /// # Safety
    /// Nothing else may be using this block of the output.
    unsafe fn block(
        &self,
        cpu: &Cpu,
        (matrix, [of_left, of_right]): (usize, [usize; 2]),
        rows: Range<usize>,
        column: usize,
    ) {
        let (&IntegerProduct { kind, size, ref image, ref runs, run }, isa) =
            (self.product, cpu.isa);
        let (skipped, start, stride) = match kind {
            Kind::Matrices => (0, matrix * size.rows * size.columns, size.columns),
            Kind::Groups { channels } => {
                (matrix * channels, matrix * size.columns, size.matrices * size.columns)
            }
            Kind::Depthwise => (column, 0, size.columns),
        };
        let (strip_len, width) =
            (strip_len(runs.len(), run), TILE_COLUMNS.min(size.columns - column));
        let strip = of_right * size.columns.div_ceil(STRIP) + column / STRIP;
        let right = Quantized { bytes: &self.right.bytes[strip * strip_len..], ..self.right };
        let first = of_right * size.columns + column;
        let columns = Columns::new(&right, strip_len, size.depth, first..first + width);
        let strips = right.bytes.chunks_exact(strip_len).take(width.div_ceil(STRIP));
        let few_marks = has_few_marks(strips, runs.len() * run.div_ceil(QUAD));
        let symmetric = columns.zeros == [0; TILE_COLUMNS];
        let uniform = self.left.scales.len() == 1 && self.left.zeros.len() == 1;
        let terms = self.epilogue.terms(self.left.grid(0), &columns);

        let (mut place, mut sums) = (image.locate(of_left * size.rows + rows.start), Sums::ZERO);
        // Heights differ by one at most, because a last tile of one or two rows would be slow.
        let tiles = rows.len().div_ceil(tile_height(isa));
        let (shortest, taller) = (rows.len() / tiles, rows.len() % tiles);
        for tile in 0..tiles {
            let row = rows.start + tile * shortest + tile.min(taller);
            let height = shortest + usize::from(tile < taller);
            let pass = Pass {
                left: &self.left.bytes[skipped..],
                rows: image.corners(&mut place, height),
                height,
                runs,
                run,
                strips: right.bytes,
                strip_len,
                columns: width,
                few_marks,
            };
            if kind == Kind::Depthwise {
                pass.multiply_channels(isa, &columns.zeros, &mut sums);
            } else {
                pass.multiply(isa, &mut sums);
                if !symmetric {
                    pass.remove_zeros(isa, &columns.zeros, &mut sums);
                }
            }
            let start = start + row * stride + column;
            let mut finish = |terms: &_, rows| {
                let target = Target { output: self.output, start, stride, rows, columns: width };
                // SAFETY: the tile is within the caller's block.
                unsafe { self.epilogue.apply(isa, terms, &mut sums, &target) };
            };
            if uniform {
                finish(&terms, 0..height);
                continue;
            }
            for within in 0..height {
                let grid = self.left.grid(of_left * size.rows + row + within);
                finish(&self.epilogue.terms(grid, &columns), within..within + 1);
            }
        }
    }
}
