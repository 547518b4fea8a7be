//! Floats times weights of 2, 4 or 8 bits, with a scale for each block of a column.
//!
//! Each block's words, scale and zero point are first put side by side, so that packing makes one
//! stream of them for each strip.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::block_kernel::{HEIGHT, Tile};
use super::block_panels::Panel;
use super::lanes::{Integers, with_integers};
use super::packing::{QUAD, STRIP, strip_len};
use super::{Sums, TILE_COLUMNS};
use crate::simd::{Simd, Vector};
use crate::threads::Disjoint;
use crate::{Cpu, Packing};

/// The most rows of one task, which share its weights. It is a whole number of tiles.
const BLOCK_ROWS: usize = 96;
/// The most elements that share a scale when the left operand is quantised.
const LONGEST_BLOCK: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BlockWeights {
    pub depth: usize,
    pub columns: usize,
    pub bits: usize,
    /// A power of two, from 16 on.
    pub block: usize,
    /// Without zero points, the middle of the range is zero.
    pub has_zeros: bool,
}

/// One for each block of each column.
#[derive(Clone, Copy)]
pub enum Zeros<'a> {
    Middle,
    /// Like the weights, with each column starting a new byte.
    Packed(&'a [u8]),
    Reals(&'a [f32]),
}

impl BlockWeights {
    pub fn blocks(&self) -> usize {
        self.depth.div_ceil(self.block)
    }

    /// The words that hold a block's weights.
    pub(super) fn words(&self) -> usize {
        self.block * self.bits / 32
    }

    pub(super) fn record_words(&self) -> usize {
        self.words() + 1 + usize::from(self.has_zeros)
    }

    /// The bytes of one column's records.
    pub fn column_size(&self) -> usize {
        self.blocks() * self.record_words() * QUAD
    }

    /// For the records.
    pub fn packing(&self) -> Packing {
        let size = self.column_size();
        Packing::matrices(1, size, self.columns, true).of_bytes(size, true)
    }

    /// Writes a record for each block of each column. `weights` has its low bits first.
    pub fn interleave(&self, weights: &[u8], scales: &[f32], zeros: Zeros, records: &mut [u8]) {
        let (blocks, bytes) = (self.blocks(), self.words() * QUAD);
        for (index, record) in records.chunks_exact_mut(self.record_words() * QUAD).enumerate() {
            let (words, rest) = record.split_at_mut(bytes);
            words.copy_from_slice(&weights[index * bytes..][..bytes]);
            let rest = cast_slice_mut(rest);
            rest[0] = scales[index];
            match zeros {
                Zeros::Middle => {}
                Zeros::Reals(zeros) => rest[1] = zeros[index],
                Zeros::Packed(zeros) => {
                    let column = &zeros[index / blocks * (blocks * self.bits).div_ceil(8)..];
                    rest[1] = packed_field(column, self.bits, index % blocks).into();
                }
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct BlockProduct {
    pub weights: BlockWeights,
    pub rows: usize,
    /// Whether the left operand may be rounded to signed bytes, with a scale for each block.
    pub coarse: bool,
}

impl BlockProduct {
    pub(super) fn is_integer(&self) -> bool {
        self.coarse && self.weights.block <= LONGEST_BLOCK
    }

    /// The words of one staged block of the left operand: its floats, or else its bytes, their
    /// scale, and their scaled sum.
    fn staged_words(&self) -> usize {
        if self.is_integer() { self.weights.block / QUAD + 2 } else { self.weights.block }
    }

    /// In `f32` elements. It saturates.
    pub fn scratch(&self) -> usize {
        self.rows.saturating_mul(self.weights.blocks() * self.staged_words())
    }

    pub fn run(
        &self,
        cpu: &Cpu,
        (left, packed): (&[f32], &[u8]),
        bias: Option<&[f32]>,
        scratch: &mut [f32],
        output: &mut [f32],
    ) {
        let staged = &mut scratch[..self.scratch()];
        self.stage(cpu, left, staged);
        let columns = self.weights.columns;
        let (down, output) = (self.rows.div_ceil(BLOCK_ROWS), Disjoint::new(output));
        let row_len = self.weights.blocks() * self.staged_words();
        let strip_len = strip_len(1, self.weights.column_size());
        cpu.team.for_each(down * columns.div_ceil(TILE_COLUMNS), &|task, _| {
            let (first, column) = (task % down * BLOCK_ROWS, task / down * TILE_COLUMNS);
            let (end, width) =
                (self.rows.min(first + BLOCK_ROWS), TILE_COLUMNS.min(columns - column));
            let strips = &packed[column / STRIP * strip_len..][..width.div_ceil(STRIP) * strip_len];
            let (strips, strip_words) = (cast_slice(strips), strip_len / QUAD);
            let store = |rows: Range<usize>, sums: &[[f32; TILE_COLUMNS]]| {
                for (row, sums) in rows.zip(sums) {
                    // SAFETY: each task has its own rows and columns.
                    let output = unsafe { output.slice(row * columns + column, width) };
                    output.copy_from_slice(&sums[..width]);
                    if let Some(bias) = bias {
                        output.iter_mut().zip(&bias[column..]).for_each(|(sum, bias)| *sum += bias);
                    }
                }
            };
            if !self.is_integer() && end - first > HEIGHT {
                let (left, mut sums) =
                    (&staged[first * row_len..end * row_len], [[0.0; TILE_COLUMNS]; BLOCK_ROWS]);
                Panel { weights: self.weights, left, strips, strip_words, width }
                    .multiply(cpu.isa, &mut sums);
                return store(first..end, &sums);
            }
            for row in (first..end).step_by(HEIGHT) {
                let rows = std::array::from_fn(|at| {
                    &staged[(row + at).min(end - 1) * row_len..][..row_len]
                });
                let (tile, mut sums) =
                    (Tile { product: self, rows, strips, strip_words, width }, Sums::ZERO);
                tile.multiply(cpu.isa, end - row, &mut sums);
                store(row..end.min(row + HEIGHT), sums.reals());
            }
        });
    }

    fn stage(&self, cpu: &Cpu, left: &[f32], staged: &mut [f32]) {
        let (BlockWeights { depth, block, bits, .. }, words) = (self.weights, self.staged_words());
        let row_len = self.weights.blocks() * words;
        cpu.for_each_costly_part(staged, row_len, depth, |first, part| {
            for (row, staged) in (first..).zip(part.chunks_exact_mut(row_len)) {
                let blocks = left[row * depth..][..depth].chunks(block);
                with_integers!(cpu.isa, ints => for (values, staged) in blocks.zip(staged.chunks_exact_mut(words)) {
                    if self.is_integer() {
                        quantize_block(ints, values, bits, staged);
                    } else {
                        staged[..values.len()].copy_from_slice(values);
                        staged[values.len()..].fill(0.0);
                    }
                })
            }
        });
    }
}

/// Writes the bytes in the order in which masks take the weights out of their words.
#[inline(always)]
fn quantize_block<T: Integers>(ints: T, values: &[f32], bits: usize, staged: &mut [f32]) {
    let (simd, (quads, rest)) = (ints.floats(), staged.split_at_mut(staged.len() - 2));
    let mut reach = simd.splat(0.0);
    for values in values.chunks(T::LANES) {
        reach = simd.load(values).abs().max(reach);
    }
    let reach = reach.largest();
    let factor = simd.splat(if reach > 0.0 { 127.0 / reach } else { 0.0 });
    let (mut bytes, mut sum, mut poison) = ([0; LONGEST_BLOCK], simd.splat(0.0), simd.splat(0.0));
    for (values, bytes) in values.chunks(T::LANES).zip(bytes.chunks_exact_mut(T::LANES)) {
        let values = simd.load(values);
        let steps = ints.round(values * factor);
        ints.narrow(bytes, steps);
        (sum, poison) = (sum + ints.to_floats(steps), values.mul_add(simd.splat(0.0), poison));
    }
    // A NaN or an infinity, which no byte can hold, reaches the output through the scale.
    let scale = reach / 127.0 + poison.sum();
    rest.copy_from_slice(&[scale, sum.sum() * scale]);
    let (planes, quads) = (8 / bits, cast_slice_mut::<_, [u8; QUAD]>(quads));
    for (quads, bytes) in quads.chunks_exact_mut(planes).zip(bytes.chunks_exact(planes * QUAD)) {
        for (plane, quad) in quads.iter_mut().enumerate() {
            *quad = std::array::from_fn(|at| bytes[at * planes + plane]);
        }
    }
}

/// Gives each field of `bits` bits a byte, less `zero`. Each row of `row` fields starts a new byte.
pub fn unpack_fields(
    cpu: &Cpu,
    (bits, zero): (usize, u8),
    row: usize,
    input: &[u8],
    output: &mut [u8],
) {
    cpu.for_each_part(output, row, |first, output| {
        for (index, output) in (first..).zip(output.chunks_exact_mut(row)) {
            let input = &input[index * (row * bits).div_ceil(8)..];
            for (at, output) in output.iter_mut().enumerate() {
                *output = packed_field(input, bits, at).wrapping_sub(zero);
            }
        }
    });
}

/// Low bits come first.
fn packed_field(bytes: &[u8], bits: usize, index: usize) -> u8 {
    (bytes[index * bits / 8] >> (index * bits % 8)) & (u8::MAX >> (8 - bits))
}
