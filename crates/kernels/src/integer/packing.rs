//! The form in which the integer microkernels read the right operand, on every instruction set.
//!
//! A packed matrix is a sequence of strips of 16 columns. A strip is a sequence of lines, with a
//! quad of four signed bytes along the depth for each column. Spare columns, and the end of each
//! run's last quad, are zero. Then come the marks, a bit for each line that could saturate a
//! `quick_dot`, and a last line with the sum of each column.

use super::lanes::{Integers, with_integers};
use crate::Cpu;

pub(super) const STRIP: usize = 16;
pub(super) const QUAD: usize = 4;
pub(super) const LINE: usize = STRIP * QUAD;

/// Where the bytes of some matrices lie before packing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Quads {
    pub matrices: usize,
    /// Depth is two nested axes, each a size and a stride.
    pub depth: [(usize, usize); 2],
    pub columns: (usize, usize),
    /// The steps of depth that are adjacent in the left operand. Each run starts a new quad.
    pub run: usize,
    pub signed: bool,
}

/// The bytes of a strip of `runs` runs. It saturates.
pub(super) fn strip_len(runs: usize, run: usize) -> usize {
    let lines = runs * run.div_ceil(QUAD);
    (lines + lines.div_ceil(8 * LINE) + 1).saturating_mul(LINE)
}

/// The marks of a strip of that many lines.
#[inline(always)]
pub(super) fn marks(strip: &[u8], lines: usize) -> impl Iterator<Item = u64> {
    strip[lines * LINE..].as_chunks().0[..lines.div_ceil(64)]
        .iter()
        .copied()
        .map(u64::from_le_bytes)
}

impl Quads {
    fn depth(&self) -> usize {
        self.depth[0].0 * self.depth[1].0
    }

    fn lines(&self) -> usize {
        self.depth() / self.run.max(1) * self.run.div_ceil(QUAD)
    }

    fn strip_len(&self) -> usize {
        strip_len(self.depth() / self.run.max(1), self.run)
    }

    /// In bytes. It saturates, so that a limit refuses an overflow.
    pub fn packed_size(&self) -> usize {
        (self.matrices * self.columns.0.div_ceil(STRIP)).saturating_mul(self.strip_len())
    }

    pub fn pack(&self, cpu: &Cpu, source: &[u8], packed: &mut [u8]) {
        let ((columns, column_stride), strip_len) = (self.columns, self.strip_len());
        let strips = columns.div_ceil(STRIP);
        cpu.for_each_part(&mut packed[..self.packed_size()], strip_len, |first, part| {
            for (index, strip) in (first..).zip(part.chunks_exact_mut(strip_len)) {
                let (matrix, column) = (index / strips, index % strips * STRIP);
                let start = matrix * self.depth() * columns + column * column_stride;
                let (lines, rest) = strip.split_at_mut(self.lines() * LINE);
                let (marks, sums) = rest.split_at_mut(rest.len() - LINE);
                if self.depth() > 0 {
                    self.fill(&source[start..], STRIP.min(columns - column), lines);
                }
                let sums = bytemuck::cast_slice_mut(sums);
                with_integers!(cpu.isa, ints => {
                    mark_lines(lines, marks);
                    sum_columns(ints, lines, sums)
                });
            }
        });
    }

    fn fill(&self, source: &[u8], used: usize, lines: &mut [u8]) {
        let ([(_, outer_stride), (inner, inner_stride)], stride) = (self.depth, self.columns.1);
        let flip = if self.signed { 0 } else { 0x80 };
        let mut offsets = (0..self.depth[0].0)
            .flat_map(|outer| (0..inner).map(move |at| outer * outer_stride + at * inner_stride));
        let steps = (0..self.run).step_by(QUAD).map(|done| QUAD.min(self.run - done)).cycle();
        for (line, steps) in lines.as_chunks_mut::<LINE>().0.iter_mut().zip(steps) {
            let mut at = [0; QUAD];
            at[..steps].fill_with(|| offsets.next().expect("the runs divide the depth"));
            let (quads, whole) = (line.as_chunks_mut::<QUAD>().0, (steps, used) == (QUAD, STRIP));
            if whole && stride == 1 {
                let rows: [[u8; STRIP]; QUAD] =
                    at.map(|at| *source[at..].first_chunk().expect("a whole strip"));
                for (column, quad) in quads.iter_mut().enumerate() {
                    *quad = rows.map(|row| row[column] ^ flip);
                }
            } else if whole && at == [0, 1, 2, 3].map(|step| at[0] + step) {
                for (column, quad) in quads.iter_mut().enumerate() {
                    let bytes = source[at[0] + column * stride..].first_chunk().expect("a quad");
                    *quad = (u32::from_ne_bytes(*bytes) ^ u32::from_ne_bytes([flip; QUAD]))
                        .to_ne_bytes();
                }
            } else {
                quads.fill([0; QUAD]);
                for (step, at) in at[..steps].iter().enumerate() {
                    for (column, quad) in quads[..used].iter_mut().enumerate() {
                        quad[step] = source[at + column * stride] ^ flip;
                    }
                }
            }
        }
    }
}

/// Two weights whose sum is at most 128 in magnitude keep within 16 bits, times any unsigned bytes.
#[inline(always)]
fn mark_lines(lines: &[u8], marks: &mut [u8]) {
    marks.fill(0);
    for (index, line) in lines.as_chunks::<LINE>().0.iter().enumerate() {
        let pairs: [i16; LINE / 2] = bytemuck::cast(*line);
        let mut large = false;
        for pair in pairs {
            large |= ((pair << 8 >> 8) + (pair >> 8)).abs() > 128;
        }
        marks[index / 8] |= u8::from(large) << (index % 8);
    }
}

#[inline(always)]
fn sum_columns<T: Integers>(ints: T, lines: &[u8], sums: &mut [i32]) {
    for column in (0..STRIP).step_by(T::LANES) {
        let mut sum = ints.splat(0);
        for line in bytemuck::cast_slice(lines).chunks_exact(STRIP) {
            sum = ints.quick_dot(sum, ints.splat(0x0101_0101), ints.load(&line[column..]));
        }
        ints.store(&mut sums[column..], sum);
    }
}
