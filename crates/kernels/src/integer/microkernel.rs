//! The loops that sum a tile of bytes in registers.
//!
//! Without VNNI, x86's quickest product of bytes saturates. Few trained weights are large enough for
//! that, so it is used anyway, and the lines that packing has marked are corrected afterwards.

// Constant index loops unroll, which keeps the arrays in registers.
#![allow(clippy::needless_range_loop)]

use super::lanes::{Integers, with_integers};
use super::packing::{LINE, QUAD, STRIP, marks};
use super::{Sums, TILE_COLUMNS, TILE_ROWS};
use crate::Isa;

/// Correcting a line costs about as much as the quick product saves on this many.
const LINES_PER_CORRECTION: usize = 6;

/// Whether so few of the `lines` of each strip are marked that correcting them pays.
pub(super) fn has_few_marks<'a>(strips: impl Iterator<Item = &'a [u8]>, lines: usize) -> bool {
    let (marked, all) = strips.fold((0, 0), |(marked, all), strip| {
        (marked + marks(strip, lines).map(u64::count_ones).sum::<u32>() as usize, all + lines)
    });
    marked * LINES_PER_CORRECTION <= all
}

/// Some rows of the left operand, and the strips of up to a tile's columns.
pub(super) struct Pass<'a> {
    pub left: &'a [u8],
    /// Where each row starts in `left`. Those from `height` on repeat the last.
    pub rows: [usize; TILE_ROWS],
    pub height: usize,
    /// Where each run starts in a row.
    pub runs: &'a [usize],
    pub run: usize,
    pub strips: &'a [u8],
    pub strip_len: usize,
    pub columns: usize,
    pub few_marks: bool,
}

impl Pass<'_> {
    pub fn multiply(&self, isa: Isa, sums: &mut Sums) {
        match self.height {
            1 => with_integers!(isa, ints => self.by_marks::<_, 1>(ints, sums)),
            2..=4 => with_integers!(isa, ints => self.by_marks::<_, 4>(ints, sums)),
            5 => with_integers!(isa, ints => self.by_marks::<_, 5>(ints, sums)),
            _ => with_integers!(isa, ints => self.by_marks::<_, 6>(ints, sums)),
        }
    }

    #[inline(always)]
    fn by_marks<T: Integers, const ROWS: usize>(&self, ints: T, sums: &mut Sums) {
        // Conditions on constants keep the kernels that never run from being compiled.
        if const { ROWS > T::ROWS } {
            unreachable!("a tile of {ROWS} rows");
        } else if const { !T::SATURATES } {
            self.by_width::<T, ROWS, false>(ints, sums);
        } else if self.few_marks {
            self.by_width::<T, ROWS, true>(ints, sums);
            for column in (0..self.columns).step_by(T::LANES) {
                self.correct::<T, ROWS>(ints, column, sums);
            }
        } else {
            self.by_width::<T, ROWS, false>(ints, sums);
        }
    }

    #[inline(always)]
    fn by_width<T: Integers, const ROWS: usize, const QUICK: bool>(
        &self,
        ints: T,
        sums: &mut Sums,
    ) {
        if const { T::LANES == STRIP } {
            match self.columns.div_ceil(STRIP) {
                1 => self.kernel::<T, ROWS, 1, QUICK>(ints, 0, sums),
                2 => self.kernel::<T, ROWS, 2, QUICK>(ints, 0, sums),
                3 => self.kernel::<T, ROWS, 3, QUICK>(ints, 0, sums),
                _ => self.kernel::<T, ROWS, 4, QUICK>(ints, 0, sums),
            }
        } else {
            for column in (0..self.columns).step_by(2 * T::LANES) {
                self.kernel::<T, ROWS, 2, QUICK>(ints, column, sums);
            }
        }
    }

    /// Adds what saturation took from the marked lines, for a vector of columns.
    #[inline(always)]
    fn correct<T: Integers, const ROWS: usize>(&self, ints: T, column: usize, sums: &mut Sums) {
        let (quads, zero) = (self.run.div_ceil(QUAD), ints.splat(0));
        let (strip, lines) = (self.strip(column - column % STRIP), self.strip(column));
        let (mut lost, mut run, mut first) = ([zero; ROWS], 0, 0);
        for (index, mut word) in marks(strip, self.runs.len() * quads).enumerate() {
            while word != 0 {
                let line = index * 64 + word.trailing_zeros() as usize;
                word &= word - 1;
                while line >= first + quads {
                    (run, first) = (run + 1, first + quads);
                }
                let right = ints.load(bytemuck::cast_slice(&lines[line * LINE..][..LINE]));
                let quad = &self.left[self.runs[run] + (line - first) * QUAD..];
                for row in 0..ROWS {
                    let bytes = *quad[self.rows[row]..].first_chunk().expect("a whole quad");
                    let left = ints.splat(i32::from_ne_bytes(bytes));
                    let exact = ints.dot(lost[row], left, right);
                    lost[row] = ints.sub(exact, ints.quick_dot(zero, left, right));
                }
            }
        }
        for row in 0..ROWS {
            let sums = &mut sums.0[row][column..];
            ints.store(sums, ints.add(ints.load(sums), lost[row]));
        }
    }

    /// The lines of the strip that has `column`, from that column on.
    #[inline(always)]
    fn strip(&self, column: usize) -> &[u8] {
        &self.strips[column / STRIP * self.strip_len..][..self.strip_len][column % STRIP * QUAD..]
    }

    #[inline(always)]
    fn kernel<T: Integers, const ROWS: usize, const VECTORS: usize, const QUICK: bool>(
        &self,
        ints: T,
        column: usize,
        sums: &mut Sums,
    ) {
        let quads = self.run.div_ceil(QUAD);
        assert!(self.runs.len() * quads * LINE < self.strip_len);
        let mut strips = [std::ptr::null(); VECTORS];
        for vector in 0..VECTORS {
            strips[vector] = self.strip(column + vector * T::LANES).as_ptr();
        }
        let mut rows = [std::ptr::null(); ROWS];
        let reach = self.runs.last().map_or(0, |last| last + quads * QUAD);
        for row in 0..ROWS {
            rows[row] = self.left[self.rows[row]..][..reach].as_ptr();
        }
        let (mut tile, mut line) = ([[ints.splat(0); VECTORS]; ROWS], 0);
        for &run in self.runs {
            assert!(run + quads * QUAD <= reach);
            for quad in 0..quads {
                let mut right = [ints.splat(0); VECTORS];
                for vector in 0..VECTORS {
                    // SAFETY: a strip has a line for each quad of each run, as asserted above.
                    right[vector] = unsafe { ints.read(strips[vector].add(line)) };
                }
                for row in 0..ROWS {
                    // SAFETY: the run is within the reach, to which the row was cut.
                    let left =
                        unsafe { rows[row].add(run + quad * QUAD).cast::<i32>().read_unaligned() };
                    for vector in 0..VECTORS {
                        let (sum, left) = (tile[row][vector], ints.splat(left));
                        tile[row][vector] = match QUICK {
                            true => ints.quick_dot(sum, left, right[vector]),
                            false => ints.dot(sum, left, right[vector]),
                        };
                    }
                }
                line += LINE;
            }
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                ints.store(&mut sums.0[row][column + vector * T::LANES..], tile[row][vector]);
            }
        }
    }

    /// For a depthwise convolution: each column reads a channel of its own, at one tap in each run.
    /// The weights' `zeros` are taken out here.
    pub fn multiply_channels(&self, isa: Isa, zeros: &[i32; TILE_COLUMNS], sums: &mut Sums) {
        with_integers!(isa, ints => self.channels(ints, zeros, sums))
    }

    #[inline(always)]
    fn channels<T: Integers>(&self, ints: T, zeros: &[i32; TILE_COLUMNS], sums: &mut Sums) {
        let (rows, sign) = (self.rows, ints.splat(0x80));
        let reach = rows.into_iter().fold(0, usize::max).saturating_add(T::LANES);
        for column in (0..self.columns).step_by(T::LANES) {
            let (mut tile, zero) =
                ([ints.splat(0); TILE_ROWS], ints.add(ints.load(&zeros[column..]), sign));
            let lines = bytemuck::cast_slice(self.strip(column)).chunks_exact(STRIP);
            for (&run, line) in self.runs.iter().zip(lines) {
                let weight = ints.sub(ints.xor(ints.load(line), sign), zero);
                let tap = &self.left[run + column..][..reach];
                for row in 0..T::ROWS {
                    // SAFETY: the tap was cut to a vector past the furthest row.
                    let bytes = unsafe { tap.get_unchecked(rows[row]..rows[row] + T::LANES) };
                    tile[row] = ints.short_mul_add(tile[row], ints.widen(bytes), weight);
                }
            }
            for row in 0..T::ROWS {
                ints.store(&mut sums.0[row][column..], tile[row]);
            }
        }
    }

    /// Takes the right operand's `zeros` out of the sums of [`multiply`](Self::multiply).
    pub fn remove_zeros(&self, isa: Isa, zeros: &[i32; TILE_COLUMNS], sums: &mut Sums) {
        with_integers!(isa, ints => for row in 0..self.height {
            let total = self.row_sum(ints, row);
            for (sum, zero) in sums.0[row].iter_mut().zip(zeros) {
                *sum = sum.wrapping_sub(zero.wrapping_mul(total));
            }
        })
    }

    #[inline(always)]
    fn row_sum<T: Integers>(&self, ints: T, row: usize) -> i32 {
        let (mut sum, mut lanes) = (ints.splat(0), [0; STRIP]);
        for run in self.runs {
            let whole = self.left[self.rows[row] + run..][..self.run].chunks_exact(T::LANES * QUAD);
            for bytes in whole.remainder().chunks(T::LANES) {
                sum = ints.add(sum, ints.widen(bytes));
            }
            for bytes in whole {
                // SAFETY: the chunk is a whole vector.
                sum = ints.dot(sum, unsafe { ints.read(bytes.as_ptr()) }, ints.splat(0x0101_0101));
            }
        }
        ints.store(&mut lanes, sum);
        lanes.into_iter().fold(0, i32::wrapping_add)
    }
}
