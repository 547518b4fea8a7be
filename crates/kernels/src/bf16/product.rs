//! Matrix products and convolutions, both as runs of an image times packed weights.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;

use super::PairedPanel;
use super::driver::{OneMatrix, for_each_block};
use super::pairs::{Pairs, with_pairs};
use crate::integer::Image;
use crate::product::is_depthwise;
use crate::threads::Disjoint;
use crate::{Convolution, Cpu, Epilogue, Isa, MatrixProduct, Packing, WindowAxis};

/// Shallower products stay in `f32`. They go at the speed of their output anyway, and they often
/// multiply positions or coordinates, which eight bits would not hold.
const LEAST_DEPTH: usize = 8;
/// The depth summed in one pass. That much of a strip's weights, and as much again that is being
/// fetched, stay in the second-level cache.
const PASS_DEPTH: usize = 1152;

#[derive(Clone, Debug)]
pub struct Bf16Product {
    pub(super) size: MatrixProduct,
    pub(super) image: Image,
    /// The channels of each group, if the matrices are the groups of a convolution.
    group_channels: Option<usize>,
    /// The elements of a row, from its origin in the image.
    pub(super) runs: Arc<[Range<usize>]>,
    pub(super) runs_per_pass: usize,
    /// The packed words of a column.
    pub(super) words: usize,
}

impl Bf16Product {
    /// As [`Packing::matrices`], unless such products are better left in `f32`.
    pub fn matrix_packing(
        matrices: usize,
        depth: usize,
        columns: usize,
        transposed: bool,
    ) -> Option<Packing> {
        let floats = Packing::matrices(matrices, depth, columns, transposed);
        (depth >= LEAST_DEPTH).then(|| floats.of_bf16(depth))
    }

    /// For weights of the shape `[filters, channels, taps..]` whose last axis has that dilation,
    /// unless the convolution is better left in `f32`.
    pub fn filter_packing(shape: &[usize], groups: usize, dilation: usize) -> Option<Packing> {
        let (filters, channels, taps) = (shape[0] / groups, shape[1], shape[2..].iter().product());
        let run = channels * taps_per_run(groups, shape[shape.len() - 1], dilation);
        let suits = channels * taps >= LEAST_DEPTH && !is_depthwise(groups, channels, filters);
        suits.then(|| Packing::filters(groups, filters, channels, taps).of_bf16(run))
    }

    /// For a [`matrix_packing`](Self::matrix_packing), and a left operand of `left_len` elements.
    pub fn matrices(size: MatrixProduct, left_len: usize) -> Self {
        Self::new(size, image_of_rows(left_len / size.depth, size.depth), &[0], size.depth)
    }

    /// The product of only the first rows of one matrix. It allocates nothing.
    pub fn first_rows(&self, rows: usize) -> Self {
        let size = MatrixProduct { rows, ..self.size };
        Self { size, image: image_of_rows(rows, size.depth), ..self.clone() }
    }

    /// For a [`filter_packing`](Self::filter_packing), on channels-last images.
    pub fn convolution(conv: &Convolution) -> Self {
        let Convolution { window, groups, filters } = *conv;
        let image = Image::new(window.batch, window.channels, [window.z, window.y, window.x]);
        let taps = taps_per_run(groups, window.x.taps, window.x.dilation);
        let (channels, starts) = (window.channels / groups, image.tap_offsets(taps));
        let (rows, depth) = (window.output_pixels(), conv.depth());
        let size = MatrixProduct { matrices: groups, rows, depth, columns: filters / groups };
        Self { group_channels: Some(channels), ..Self::new(size, image, &starts, taps * channels) }
    }

    fn new(size: MatrixProduct, image: Image, starts: &[usize], run: usize) -> Self {
        // A run that is too long for one pass is cut between pairs.
        let piece = run.div_ceil(run.div_ceil(PASS_DEPTH)).next_multiple_of(2);
        // The starts have wrapped if the image is too large for any memory.
        let pieces = |&start: &usize| {
            let at = move |step: usize| start.wrapping_add(step.min(run));
            (0..run).step_by(piece).map(move |step| at(step)..at(step + piece))
        };
        Self {
            size,
            image,
            group_channels: None,
            runs: starts.iter().flat_map(pieces).collect(),
            runs_per_pass: PASS_DEPTH / piece,
            words: PairedPanel::words(size.depth, run),
        }
    }

    /// In elements of `f32`. It saturates.
    pub fn scratch_len(&self, isa: Isa) -> usize {
        fn per_float<P: Pairs>(_: P) -> usize {
            size_of::<f32>() / size_of::<P::Left>()
        }
        self.image.staged_len().div_ceil(with_pairs!(isa, pairs => per_float(pairs)))
    }

    /// `operands` gives the left and the right matrix of each product; a convolution does not ask it.
    /// A residual has the shape of the whole output.
    pub fn run(
        &self,
        cpu: &Cpu,
        inputs: [&[f32]; 2],
        operands: &(dyn Fn(usize) -> [usize; 2] + Sync),
        epilogue: &Epilogue,
        buffers: [&mut [f32]; 2],
    ) {
        if self.size.matrices * self.size.rows * self.size.columns > 0 {
            with_pairs!(cpu.isa, pairs => self.run_on(pairs, cpu, inputs, operands, epilogue, buffers))
        }
    }

    fn run_on<P: Pairs>(
        &self,
        pairs: P,
        cpu: &Cpu,
        [input, packed]: [&[f32]; 2],
        operands: &(dyn Fn(usize) -> [usize; 2] + Sync),
        epilogue: &Epilogue,
        [scratch, output]: [&mut [f32]; 2],
    ) {
        let rounded = bytemuck::cast_slice_mut::<_, P::Left>(scratch);
        self.image.stage_with(cpu, rounded, Zeroable::zeroed(), |start, target| {
            pairs.round(&input[start..][..target.len()], target);
        });
        let MatrixProduct { matrices, rows, columns, .. } = self.size;
        let (rounded, output) = (&*rounded, Disjoint::new(output));
        let packed_len = self.words * columns.next_multiple_of(cpu.isa.lanes());
        for_each_block(cpu, self.size, &|index, tiles, column| {
            // Groups lie side by side, and the matrices of a batch one after the other.
            let ([of_left, of_right], channel, filter, start, output_stride) =
                match self.group_channels {
                    Some(channels) => {
                        let filter = index * columns;
                        ([0, index], index * channels, filter, filter, matrices * columns)
                    }
                    None => (operands(index), 0, 0, index * rows * columns, columns),
                };
            let matrix = OneMatrix {
                product: self,
                pairs,
                index,
                left: &rounded[channel..],
                first_pixel: of_left * rows,
                packed: &packed[of_right * packed_len..],
                epilogue: epilogue.skip(filter, start),
                output: output.skip(start),
                output_stride,
            };
            // SAFETY: each block has its own tiles and columns of its matrix, in a slice that is ours.
            unsafe { matrix.block(cpu, tiles, column) };
        });
    }
}

fn image_of_rows(rows: usize, depth: usize) -> Image {
    let flat = WindowAxis::FLAT;
    Image::new(1, depth, [flat, flat, WindowAxis { input: rows, output: rows, ..flat }])
}

/// The taps of a window's row that are adjacent in memory.
fn taps_per_run(groups: usize, taps: usize, dilation: usize) -> usize {
    if groups == 1 && dilation == 1 { taps } else { 1 }
}
