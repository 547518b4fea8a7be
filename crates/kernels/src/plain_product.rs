//! Matrix products of `f64` and of integers, in loops that the compiler vectorises.

use crate::isa::dispatch;
use crate::simd::Simd;
use crate::threads::Disjoint;
use crate::{Cpu, MatrixProduct};

const TILE_ROWS: usize = 6;
const TILE_COLUMNS: usize = 8;
/// The rows, depth and columns of a block. That depth of a tile's columns is copied to the stack.
const BLOCK: [usize; 3] = [96, 256, 64];
/// The columns of a block of a product of one row: long enough a run for the CPU to prefetch.
const ROW_BLOCK: usize = 512;

/// Signed integers are multiplied as unsigned ones, which wrap to the same bits.
pub trait Ring: bytemuck::Pod + Send + Sync {
    /// `self * factor + term`, rounded once if `fused`.
    fn product_plus(self, factor: Self, term: Self, fused: bool) -> Self;
}

impl Ring for f64 {
    #[inline(always)]
    fn product_plus(self, factor: Self, term: Self, fused: bool) -> Self {
        if fused { self.mul_add(factor, term) } else { self * factor + term }
    }
}

macro_rules! wrapping {
    ($($type:ty),+) => {$(
        impl Ring for $type {
            #[inline(always)]
            fn product_plus(self, factor: Self, term: Self, _: bool) -> Self {
                self.wrapping_mul(factor).wrapping_add(term)
            }
        }
    )+};
}
wrapping!(u32, u64);

/// The operands and the output of a product, all row-major.
pub enum PlainOperands<'a> {
    F64([&'a [f64]; 2], &'a mut [f64]),
    U32([&'a [u32]; 2], &'a mut [u32]),
    U64([&'a [u64]; 2], &'a mut [u64]),
}

type Pairing<'a> = &'a (dyn Fn(usize) -> [usize; 2] + Sync);

impl MatrixProduct {
    /// `pairing` gives the left and the right matrix of each product.
    pub fn run_plain(&self, cpu: &Cpu, operands: PlainOperands, pairing: Pairing) {
        match operands {
            PlainOperands::F64(inputs, output) => multiply(self, cpu, inputs, pairing, output),
            PlainOperands::U32(inputs, output) => multiply(self, cpu, inputs, pairing, output),
            PlainOperands::U64(inputs, output) => multiply(self, cpu, inputs, pairing, output),
        }
    }
}

fn multiply<T: Ring>(
    size: &MatrixProduct,
    cpu: &Cpu,
    [left, right]: [&[T]; 2],
    pairing: Pairing,
    output: &mut [T],
) {
    let MatrixProduct { matrices, rows, depth, columns } = *size;
    if depth == 0 {
        return output.fill(T::zeroed());
    }
    let width = if rows == 1 { ROW_BLOCK } else { BLOCK[2] };
    let (down, across) = (rows.div_ceil(BLOCK[0]), columns.div_ceil(width));
    let output = Disjoint::new(output);
    cpu.team.for_each(matrices * down * across, &|task, _| {
        let matrix = task / (down * across);
        let (row, column) = (task / across % down * BLOCK[0], task % across * width);
        let [of_left, of_right] = pairing(matrix);
        let block = Block {
            left: &left[(of_left * rows + row) * depth..],
            right: &right[of_right * depth * columns + column..],
            output: output.skip((matrix * rows + row) * columns + column),
            size: [BLOCK[0].min(rows - row), depth, width.min(columns - column)],
            stride: columns,
        };
        // SAFETY: each task has a block of its own.
        dispatch!(cpu.isa, simd => unsafe { block.compute(simd) });
    });
}

struct Block<'a, T> {
    left: &'a [T],
    right: &'a [T],
    output: Disjoint<'a, T>,
    size: [usize; 3],
    /// Of the right operand and of the output.
    stride: usize,
}

impl<T: Ring> Block<'_, T> {
    /// # Safety
    /// Nothing else may be using the block's part of the output.
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, _: S) {
        let [rows, depth, columns] = self.size;
        let fused = !S::NAME.starts_with("portable");
        if rows == 1 {
            // SAFETY: the caller has this row.
            return self.one_row(unsafe { self.output.slice(0, columns) }, fused);
        }
        let mut panel = [[T::zeroed(); TILE_COLUMNS]; BLOCK[1]];
        for first in (0..depth).step_by(BLOCK[1]) {
            let panel = &mut panel[..BLOCK[1].min(depth - first)];
            for column in (0..columns).step_by(TILE_COLUMNS) {
                let width = TILE_COLUMNS.min(columns - column);
                for (step, copy) in (first..).zip(panel.iter_mut()) {
                    copy_row(&self.right[step * self.stride + column..], copy, width);
                }
                for row in (0..rows).step_by(TILE_ROWS) {
                    let height = TILE_ROWS.min(rows - row);
                    let output = |index: usize| {
                        // SAFETY: the row is within the caller's block.
                        unsafe { self.output.slice((row + index) * self.stride + column, width) }
                    };
                    let mut tile = [[T::zeroed(); TILE_COLUMNS]; TILE_ROWS];
                    if first > 0 {
                        (0..height).for_each(|at| copy_row(output(at), &mut tile[at], width));
                    }
                    let left = &self.left[row * depth + first..];
                    let left = std::array::from_fn(|at| &left[at.min(height - 1) * depth..]);
                    tile = accumulate(left, panel, tile, fused);
                    (0..height).for_each(|at| copy_row(&tile[at], output(at), width));
                }
            }
        }
    }

    /// It uses each element of the right operand once, and so reads it where it lies.
    #[inline(always)]
    fn one_row(&self, output: &mut [T], fused: bool) {
        output.fill(T::zeroed());
        for (factor, row) in self.left[..self.size[1]].iter().zip(self.right.chunks(self.stride)) {
            for (sum, &element) in output.iter_mut().zip(row) {
                *sum = factor.product_plus(element, *sum, fused);
            }
        }
    }
}

/// A whole row has a constant length, and so needs no call.
#[inline(always)]
fn copy_row<T: Copy>(source: &[T], target: &mut [T], width: usize) {
    match width {
        TILE_COLUMNS => target[..TILE_COLUMNS].copy_from_slice(&source[..TILE_COLUMNS]),
        _ => target.iter_mut().zip(source).take(width).for_each(|(to, from)| *to = *from),
    }
}

// Constant index loops unroll, which keeps the tile in registers.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
fn accumulate<T: Ring>(
    mut left: [&[T]; TILE_ROWS],
    panel: &[[T; TILE_COLUMNS]],
    mut tile: [[T; TILE_COLUMNS]; TILE_ROWS],
    fused: bool,
) -> [[T; TILE_COLUMNS]; TILE_ROWS] {
    for row in 0..TILE_ROWS {
        left[row] = &left[row][..panel.len()];
    }
    for step in 0..panel.len() {
        for row in 0..TILE_ROWS {
            // SAFETY: the row was cut to the panel's depth above.
            let factor = unsafe { *left[row].get_unchecked(step) };
            for column in 0..TILE_COLUMNS {
                tile[row][column] =
                    factor.product_plus(panel[step][column], tile[row][column], fused);
            }
        }
    }
    tile
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::each_cpu;

    #[test]
    fn integer_products_wrap_and_match_the_reference() {
        for [matrices, rows, depth, columns] in [[2, 1, 3, 600], [2, 7, 300, 9], [1, 103, 5, 70]] {
            let size = MatrixProduct { matrices, rows, depth, columns };
            let mut rng = fastrand::Rng::with_seed(1);
            let [left, right] = [rows * depth, depth * columns]
                .map(|len| Vec::from_iter((0..matrices * len).map(|_| rng.u32(..))));
            let want = Vec::from_iter((0..matrices * rows * columns).map(|at| {
                let (row, column) = (at / columns, at % columns);
                let right = |step| right[(row / rows * depth + step) * columns + column];
                let terms =
                    (0..depth).map(|step| left[row * depth + step].wrapping_mul(right(step)));
                terms.fold(0, u32::wrapping_add)
            }));
            each_cpu(|cpu| {
                let mut got = vec![7; want.len()];
                size.run_plain(cpu, PlainOperands::U32([&left, &right], &mut got), &|at| [at; 2]);
                assert_eq!(got, want, "{cpu:?} {size:?}");
            });
        }
    }
}
