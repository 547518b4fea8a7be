//! Batches of dense matrix products.

use super::{Epilogue, Left, Packing, Product, Right, RowProduct, Stage};
use crate::Cpu;
use crate::threads::Disjoint;

/// Rows of adjacent elements, `stride` apart. A stride of zero repeats one row.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub data: &'a [f32],
    pub stride: usize,
}

impl<'a> Matrix<'a> {
    #[inline(always)]
    pub(super) fn row(&self, row: usize, column: usize) -> &'a [f32] {
        &self.data[row * self.stride + column..]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct MatrixProduct {
    pub matrices: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
}

impl MatrixProduct {
    /// `operands` gives the left and the right matrix of each product. A residual has the shape of
    /// the whole output.
    pub fn run(
        &self,
        cpu: &Cpu,
        [left, packed]: [&[f32]; 2],
        operands: &(dyn Fn(usize) -> [usize; 2] + Sync),
        epilogue: &Epilogue,
        output: &mut [f32],
    ) {
        let Self { matrices, rows, depth, columns } = *self;
        let packed_len = Packing::matrices(1, depth, columns, false).matrix_len(cpu.isa);
        if rows == 1 {
            let right = |matrix: usize| Right::Packed(&packed[matrix * packed_len..]);
            return self.run_rows(cpu, left, right, operands, epilogue, output);
        }
        let (size, output) = ([rows, depth, columns], Disjoint::new(output));
        let product = |matrix: usize| {
            let [of_left, of_right] = operands(matrix);
            Product {
                left: Left::Dense(Matrix { data: &left[of_left * rows * depth..], stride: depth }),
                packed: &packed[of_right * packed_len..],
                size,
                epilogue: epilogue.skip(0, matrix * rows * columns),
                output: output.skip(matrix * rows * columns),
                output_stride: columns,
                origin: (Stage::Product, matrix, 0),
            }
        };
        // SAFETY: the outputs are dense, and follow each other in a slice that is ours.
        unsafe { Product::compute_all(cpu, matrices, size, product) };
    }

    /// As [`run`](Self::run), for products of one row. The right operand is not packed, but
    /// row-major, or with `transposed` column-major.
    pub fn run_unpacked(
        &self,
        cpu: &Cpu,
        ([left, right], transposed): ([&[f32]; 2], bool),
        operands: &(dyn Fn(usize) -> [usize; 2] + Sync),
        epilogue: &Epilogue,
        output: &mut [f32],
    ) {
        let Self { rows, depth, columns, .. } = *self;
        assert_eq!(rows, 1);
        let strides = if transposed || columns == 1 { [1, depth] } else { [columns, 1] };
        let right = |matrix: usize| Right::strided(&right[matrix * depth * columns..], strides);
        self.run_rows(cpu, left, right, operands, epilogue, output);
    }

    fn run_rows<'a>(
        &self,
        cpu: &Cpu,
        left: &[f32],
        right: impl Fn(usize) -> Right<'a> + Sync,
        operands: &(dyn Fn(usize) -> [usize; 2] + Sync),
        epilogue: &Epilogue,
        output: &mut [f32],
    ) {
        let (Self { matrices, depth, columns, .. }, output) = (*self, Disjoint::new(output));
        let product = |matrix: usize| {
            let [of_left, of_right] = operands(matrix);
            RowProduct {
                left: &left[of_left * depth..][..depth],
                right: right(of_right),
                columns,
                epilogue: epilogue.skip(0, matrix * columns),
                output: output.skip(matrix * columns),
                origin: (Stage::Product, matrix, 0),
            }
        };
        // SAFETY: the outputs follow each other in a slice that is ours.
        unsafe { RowProduct::compute_all(cpu, matrices, [depth, columns], product) };
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::activation::tests::reference;
    use crate::testing::{
        assert_close, each_cpu, guarded, packed, random, same_at_any_thread_count,
    };
    use crate::{Activation, Tile, TileHook};

    fn sums(size: &MatrixProduct, left: &[f32], right: &[f32], transposed: bool) -> Vec<f64> {
        let MatrixProduct { matrices, rows, depth, columns } = *size;
        let sum = |at: usize| {
            let (row, column) = (at / columns, at % columns);
            let right = &right[row / rows * depth * columns..];
            let right =
                |k| right[if transposed { column * depth + k } else { k * columns + column }];
            (0..depth).map(|k| f64::from(left[row * depth + k]) * f64::from(right(k))).sum()
        };
        (0..matrices * rows * columns).map(sum).collect()
    }

    #[test]
    fn products_match_the_reference_at_every_edge() {
        let edges =
            (1..=13).flat_map(|rows| [1, 7, 16, 23, 33, 49, 64, 81].map(|n| [1, rows, 5, n]));
        let large = [[3, 7, 19, 70], [1, 301, 40, 65], [1, 20, 513, 130], [2, 151, 1100, 17]];
        let empty = [[1, 8, 0, 5], [1, 0, 4, 5], [1, 3, 4, 0], [0, 3, 4, 5]];
        for (case, [matrices, rows, depth, columns]) in edges.chain(large).chain(empty).enumerate()
        {
            let size = MatrixProduct { matrices, rows, depth, columns };
            let (transposed, len) = (case % 3 == 0, matrices * rows * columns);
            let [left, right, bias, residual] =
                [matrices * rows * depth, matrices * depth * columns, columns, len].map(random);
            let activation =
                [Activation::Identity, Activation::Relu, Activation::Gelu][case / 3 % 3];
            let epilogue = Epilogue {
                scale: 0.5,
                bias: Some(&bias),
                residual: Some(Matrix { data: &residual, stride: columns }),
                activation,
            };
            let mut want = sums(&size, &left, &right, transposed);
            for (at, sum) in want.iter_mut().enumerate() {
                let offset = f64::from(bias[at % columns]) + f64::from(residual[at]);
                *sum = reference(activation, *sum * 0.5 + offset);
            }
            same_at_any_thread_count(|cpu| {
                let right =
                    packed(cpu, Packing::matrices(matrices, depth, columns, transposed), &right);
                let got = guarded(len, |out| {
                    size.run(cpu, [&left, &right], &|at| [at; 2], &epilogue, out)
                });
                assert_close(&got, &want, depth, &(cpu, size));
                got
            });
        }
    }

    #[test]
    fn one_row_matches_the_reference_packed_or_not() {
        let sizes = [[1, 0, 5], [3, 1, 1], [2, 37, 1], [2, 9, 59], [1, 64, 128], [2, 700, 211]];
        for ([matrices, depth, columns], transposed) in
            sizes.into_iter().flat_map(|size| [(size, false), (size, true)])
        {
            let size = MatrixProduct { matrices, rows: 1, depth, columns };
            let [left, right] = [matrices * depth, matrices * depth * columns].map(random);
            let (want, epilogue) = (sums(&size, &left, &right, transposed), Epilogue::default());
            same_at_any_thread_count(|cpu| {
                let weights =
                    packed(cpu, Packing::matrices(matrices, depth, columns, transposed), &right);
                let from_packed = guarded(want.len(), |out| {
                    size.run(cpu, [&left, &weights], &|at| [at; 2], &epilogue, out)
                });
                let in_place = guarded(want.len(), |out| {
                    let inputs = ([&left[..], &right], transposed);
                    size.run_unpacked(cpu, inputs, &|at| [at; 2], &epilogue, out)
                });
                assert_close(&from_packed, &want, depth, &(cpu, size));
                assert_close(&in_place, &want, depth, &(cpu, size));
                [from_packed, in_place].concat()
            });
        }
    }

    /// Records each sum, then corrupts one.
    struct Spy(Mutex<Vec<(usize, usize, usize, f32)>>);

    impl TileHook for Spy {
        fn tile(&self, mut tile: Tile<'_>) {
            for row in tile.rows.clone() {
                let matrix = tile.matrix;
                for (column, sum) in tile.columns.clone().zip(tile.row(row)) {
                    self.0.lock().unwrap().push((matrix, row, column, *sum));
                    if (matrix, row, column) == (1, 8, 66) {
                        *sum = 1000.0;
                    }
                }
            }
        }
    }

    #[test]
    fn the_hook_sees_each_sum_once_before_the_epilogue_and_can_change_it() {
        let size = MatrixProduct { matrices: 2, rows: 11, depth: 600, columns: 70 };
        let (left, right) = (random(2 * 11 * 600), random(2 * 600 * 70));
        let epilogue = Epilogue { scale: 2.0, activation: Activation::Relu, ..Epilogue::default() };
        each_cpu(|cpu| {
            let spy = Spy(Mutex::default());
            let cpu = &Cpu { hook: Some(&spy), ..*cpu };
            let weights = packed(cpu, Packing::matrices(2, 600, 70, false), &right);
            let got = guarded(2 * 11 * 70, |out| {
                size.run(cpu, [&left, &weights], &|at| [at; 2], &epilogue, out)
            });
            assert_eq!(got[(11 + 8) * 70 + 66], 2000.0);
            let mut seen = spy.0.lock().unwrap();
            seen.sort_by_key(|&(matrix, row, column, _)| (matrix, row, column));
            let seen = Vec::from_iter(seen.iter().map(|sum| sum.3));
            assert_close(&seen, &sums(&size, &left, &right, false), 600, cpu);
        });
    }
}
