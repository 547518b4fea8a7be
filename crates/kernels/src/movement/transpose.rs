//! Copies that change which axis is innermost, in tiles that stay in the first cache.

use std::array::from_fn;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::isa::dispatch;
use crate::simd::{Simd, Vector};
use crate::threads::Disjoint;
use crate::walk::Axis;
use crate::{Cpu, Isa, Walk};

/// The side of a square tile. A narrow one is longer, so that it has as many elements.
const SIDE: usize = 64;
const AREA: usize = SIDE * SIDE;
/// No vector has more.
const MOST_LANES: usize = 16;
/// With fewer rows or columns, vectors would be mostly empty.
const NARROW: usize = 4;

/// The output as planes, whose rows are adjacent in the output and columns in the input.
pub(super) struct Transposition<'a> {
    /// Axis 0 counts the columns.
    axes: &'a [Axis<1>],
    row_axis: usize,
    start: usize,
}

#[derive(Clone, Copy)]
struct Tile {
    rows: usize,
    columns: usize,
    from: usize,
    to: usize,
    /// In the input.
    column_stride: isize,
    /// In the output.
    row_stride: usize,
}

impl<'a> Transposition<'a> {
    /// `None` where a copy line by line is as fast.
    pub fn of(walk: &'a Walk<1>) -> Option<Self> {
        let (axes, [start]) = (&walk.axes[..], walk.starts());
        let row_axis = axes.iter().position(|axis| axis.strides == [1] && axis.size > 1)?;
        let fills = axes[0].strides == [0] && axes[0].size > NARROW;
        let pays = row_axis > 0 && !fills && axes[0].size * axes[row_axis].size >= SIDE;
        pays.then_some(Self { axes, row_axis, start })
    }

    pub fn copy(&self, cpu: &Cpu, size: usize, input: &[u8], output: &mut [u8]) {
        let wide = self.axes[0].size.min(self.axes[self.row_axis].size) > NARROW;
        match size {
            1 => self.copy_as::<u8, 16>(cpu, input, output),
            2 => self.copy_as::<u16, 8>(cpu, input, output),
            4 if wide => {
                let (input, output) = (cast_slice(input), Disjoint::new(cast_slice_mut(output)));
                self.for_each_tile(cpu, &|tile| {
                    // SAFETY: tiles do not overlap, and each is copied once.
                    dispatch!(cpu.isa, simd => unsafe { tile.copy_vectors(simd, input, &output) })
                });
            }
            4 => self.copy_as::<u32, 4>(cpu, input, output),
            8 => self.copy_as::<u64, 4>(cpu, input, output),
            _ => unreachable!("an element of {size} bytes"),
        }
    }

    /// Goes in squares of `N` by `N`.
    fn copy_as<T: Pod + Send + Sync, const N: usize>(
        &self,
        cpu: &Cpu,
        input: &[u8],
        output: &mut [u8],
    ) {
        let (input, output) = (cast_slice::<_, T>(input), Disjoint::new(cast_slice_mut(output)));
        // SAFETY: tiles do not overlap, and each is copied once.
        self.for_each_tile(cpu, &|tile| unsafe { tile.copy::<T, N>(cpu.isa, input, &output) });
    }

    fn for_each_tile(&self, cpu: &Cpu, copy: &(dyn Fn(Tile) + Sync)) {
        let Self { axes, row_axis, start } = *self;
        let (rows, columns) = (axes[row_axis].size, axes[0].size);
        let side = |other: usize| (AREA / other.min(SIDE)).next_multiple_of(MOST_LANES);
        let (height, width) = (rows.min(side(columns)), columns.min(side(rows)));
        let step = |axis: usize| match axis {
            0 => width,
            _ if axis == row_axis => height,
            _ => 1,
        };
        let tile = |mut index: usize| {
            let column_stride = axes[0].strides[0];
            let mut tile = Tile { rows, columns, from: start, to: 0, column_stride, row_stride: 0 };
            let mut output_stride = 1;
            for (axis, &Axis { size, strides: [stride] }) in axes.iter().enumerate() {
                let count = size.div_ceil(step(axis));
                let at = index % count * step(axis);
                tile.from = tile.from.wrapping_add_signed(stride * at as isize);
                tile.to += output_stride * at;
                if axis == 0 {
                    tile.columns = width.min(size - at);
                } else if axis == row_axis {
                    (tile.rows, tile.row_stride) = (height.min(size - at), output_stride);
                }
                (index, output_stride) = (index / count, output_stride * size);
            }
            tile
        };
        let tiles: usize =
            (0..axes.len()).map(|axis| axes[axis].size.div_ceil(step(axis))).product();
        let share = (2 * AREA).div_ceil(height * width);
        cpu.team.for_each(tiles.div_ceil(share), &|task, _| {
            (task * share..tiles.min((task + 1) * share)).for_each(|index| copy(tile(index)));
        });
    }
}

/// Fills `rows` by `columns` of `output`, on this thread, from the adjacent rows of `input`'s columns.
pub(crate) fn transpose_block(
    isa: Isa,
    [rows, columns]: [usize; 2],
    (input, column_stride): (&[f32], usize),
    (output, row_stride): (&mut [f32], usize),
) {
    let column_stride = column_stride as isize;
    let tile = Tile { rows, columns, from: 0, to: 0, column_stride, row_stride };
    let output = Disjoint::new(output);
    // SAFETY: the output is borrowed exclusively.
    dispatch!(isa, simd => unsafe { tile.copy_vectors(simd, input, &output) })
}

impl Tile {
    #[inline(always)]
    fn source(&self, row: usize, column: usize) -> usize {
        (self.from + row).wrapping_add_signed(self.column_stride * column as isize)
    }

    /// The part from `row` and `column` on.
    #[inline(always)]
    fn skip(self, row: usize, column: usize) -> Self {
        let (from, to) = (self.source(row, column), self.to + row * self.row_stride + column);
        Self { rows: self.rows - row, columns: self.columns - column, from, to, ..self }
    }

    /// # Safety
    /// Nothing else may use the tile's part of the output.
    unsafe fn copy<T: Pod, const N: usize>(self, isa: Isa, input: &[T], output: &Disjoint<T>) {
        let Self { rows, columns, row_stride, column_stride, .. } = self;
        // SAFETY: each call is given the tile, or one of the parts into which it is divided.
        unsafe {
            match (rows, columns) {
                (_, 2) if row_stride == 2 => self.interleave::<T, 2>(isa, input, output),
                (_, 3) if row_stride == 3 => self.interleave::<T, 3>(isa, input, output),
                (_, 4) if row_stride == 4 => self.interleave::<T, 4>(isa, input, output),
                (2, _) if column_stride == 2 => self.separate::<T, 2>(isa, input, output),
                (3, _) if column_stride == 3 => self.separate::<T, 3>(isa, input, output),
                (4, _) if column_stride == 4 => self.separate::<T, 4>(isa, input, output),
                _ => {
                    let (rows, columns) = (rows - rows % N, columns - columns % N);
                    for row in (0..rows).step_by(N) {
                        for column in (0..columns).step_by(N) {
                            self.skip(row, column).copy_array::<T, N>(input, output);
                        }
                    }
                    Self { rows, ..self }.skip(0, columns).copy_elements(input, output);
                    self.skip(rows, 0).copy_elements(input, output);
                }
            }
        }
    }

    /// # Safety
    /// Nothing else may use the tile's part of the output.
    unsafe fn copy_elements<T: Copy>(self, input: &[T], output: &Disjoint<T>) {
        if self.columns == 0 {
            return;
        }
        for row in 0..self.rows {
            // SAFETY: this is a row of the tile.
            let output = unsafe { self.row(output, row) };
            (0..).zip(output).for_each(|(column, out)| *out = input[self.source(row, column)]);
        }
    }

    /// # Safety
    /// Nothing else may use that row of the tile.
    #[inline(always)]
    unsafe fn row<'a, T>(self, output: &Disjoint<'a, T>, row: usize) -> &'a mut [T] {
        // SAFETY: the caller has the row alone.
        unsafe { output.slice(self.to + row * self.row_stride, self.columns) }
    }

    /// Copies the first square of `N` by `N`.
    ///
    /// # Safety
    /// Nothing else may use that part of the output.
    #[inline(always)]
    unsafe fn copy_array<T: Pod, const N: usize>(self, input: &[T], output: &Disjoint<T>) {
        let mut square = [[T::zeroed(); N]; N];
        for (column, line) in square.iter_mut().enumerate() {
            line.copy_from_slice(&input[self.source(0, column)..][..N]);
        }
        // As in `copy_square`. The compiler makes shuffles of a round.
        for _ in 0..N.ilog2() {
            let before = square;
            let (low, high) = before.as_flattened().split_at(N * N / 2);
            zip(low, high, square.as_flattened_mut().as_chunks_mut().0);
        }
        for (row, line) in square.iter().enumerate() {
            // SAFETY: this is a row of the square.
            unsafe { Self { columns: N, ..self }.row(output, row) }.copy_from_slice(line);
        }
    }

    /// Copies a tile of `N` columns, whose rows are adjacent in the output.
    ///
    /// # Safety
    /// Nothing else may use the tile's part of the output.
    unsafe fn interleave<T: Copy, const N: usize>(
        self,
        isa: Isa,
        input: &[T],
        output: &Disjoint<T>,
    ) {
        // SAFETY: this is the tile.
        let output = unsafe { output.slice(self.to, self.rows * N) }.as_chunks_mut::<N>().0;
        dispatch!(isa, _simd => {
            let len = output.len();
            let columns: [&[T]; N] = from_fn(|column| &input[self.source(0, column)..][..len]);
            for (row, output) in output.iter_mut().enumerate() {
                *output = from_fn(|column| columns[column][row]);
            }
        })
    }

    /// Copies a tile of `N` rows, whose columns are adjacent in the input.
    ///
    /// # Safety
    /// Nothing else may use the tile's part of the output.
    unsafe fn separate<T: Copy, const N: usize>(self, isa: Isa, input: &[T], output: &Disjoint<T>) {
        let input = &input[self.from..].as_chunks::<N>().0[..self.columns];
        dispatch!(isa, _simd => {
            let len = input.len();
            // SAFETY: these are the rows of the tile.
            let mut rows: [&mut [T]; N] = from_fn(|row| &mut unsafe { self.row(output, row) }[..len]);
            for (column, input) in input.iter().enumerate() {
                (0..N).for_each(|row| rows[row][column] = input[row]);
            }
        })
    }

    /// # Safety
    /// Nothing else may use the tile's part of the output.
    #[inline(always)]
    unsafe fn copy_vectors<S: Simd>(self, simd: S, input: &[f32], output: &Disjoint<f32>) {
        for row in (0..self.rows).step_by(S::LANES) {
            for column in (0..self.columns).step_by(S::LANES) {
                let rest = self.skip(row, column);
                let (rows, columns) = (rest.rows.min(S::LANES), rest.columns.min(S::LANES));
                // SAFETY: it is a part of the tile. A whole square gets code of its own.
                unsafe {
                    if rows.min(columns) == S::LANES {
                        Self { rows: S::LANES, columns: S::LANES, ..rest }
                            .copy_square(simd, input, output);
                    } else {
                        Self { rows, columns, ..rest }.copy_square(simd, input, output);
                    }
                }
            }
        }
    }

    /// Copies a tile that is at most a vector long and wide.
    ///
    /// # Safety
    /// Nothing else may use the tile's part of the output.
    #[inline(always)]
    unsafe fn copy_square<S: Simd>(self, simd: S, input: &[f32], output: &Disjoint<f32>) {
        let mut vectors = [simd.splat(0.0); MOST_LANES];
        for (column, vector) in vectors[..S::LANES].iter_mut().enumerate() {
            // Columns past the end are never stored, so they may repeat the last.
            let at = self.source(0, column.min(self.columns - 1));
            *vector = simd.load(&input[at..][..self.rows]);
        }
        // Each round of zips moves one bit of the vector's index into the lane's.
        for _ in 0..S::LANES.ilog2() {
            let before = vectors;
            for pair in 0..S::LANES / 2 {
                [vectors[2 * pair], vectors[2 * pair + 1]] =
                    before[pair].zip(before[pair + S::LANES / 2]);
            }
        }
        for (row, &vector) in vectors[..self.rows].iter().enumerate() {
            // SAFETY: this is a row of the tile.
            simd.store(unsafe { self.row(output, row) }, vector);
        }
    }
}

#[inline(always)]
fn zip<T: Copy>(low: &[T], high: &[T], output: &mut [[T; 2]]) {
    for (output, (&low, &high)) in output.iter_mut().zip(low.iter().zip(high)) {
        *output = [low, high];
    }
}
