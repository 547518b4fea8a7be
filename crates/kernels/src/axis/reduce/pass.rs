//! One pass of a reduction: it folds each block of an axis into one element.
//!
//! Blocks keep long sums accurate, and give every thread work when the results are few.

use bytemuck::{cast_slice, cast_slice_mut};
use despina_tensor::DType;

use crate::axis::fold::{
    Combine, Largest, Product, SUM_BLOCK, Sum, column_exponentials, fold_columns, fold_row,
    row_exponentials,
};
use crate::axis::lanes::{SHORT_ROW, as_columns};
use crate::axis::number::{Number, log_add_exp, with_number};
use crate::axis::{BAND, Lanes};
use crate::isa::dispatch;
use crate::simd::{Simd, Vector};
use crate::{Cpu, Isa};

/// The rows in a block of columns.
const COLUMN_BLOCK: usize = 128;

#[derive(Clone, Copy, Debug)]
pub(super) enum Fold {
    Sum,
    Magnitudes,
    Squares,
    Product,
    Max,
    Min,
    LogSumExp,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Pass {
    fold: Fold,
    lanes: Lanes,
    block: usize,
    pub results: usize,
}

/// The blocks behind consecutive results: the start and length of each, and its band of results.
struct Blocks<'a, T> {
    pass: Pass,
    /// The start of the current matrix, and the place in it.
    matrix: usize,
    row: usize,
    column: usize,
    results: &'a mut [T],
}

impl<'a, T> Iterator for Blocks<'a, T> {
    type Item = (usize, usize, &'a mut [T]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let Pass { lanes: Lanes { len, stride }, block, .. } = self.pass;
        let width = self.results.len().min(BAND).min(stride - self.column);
        let results = self.results.split_off_mut(..width).filter(|_| width > 0)?;
        let (start, rows) =
            (self.matrix + self.row * stride + self.column, block.min(len - self.row));
        self.column += width;
        if self.column == stride {
            (self.row, self.column) = (self.row + rows, 0);
            if self.row == len {
                (self.matrix, self.row) = (self.matrix + len * stride, 0);
            }
        }
        Some((start, rows, results))
    }
}

impl Pass {
    pub fn new(fold: Fold, lanes: Lanes, elements: usize) -> Self {
        let block = lanes.len.min(if lanes.stride == 1 { SUM_BLOCK } else { COLUMN_BLOCK });
        Self { fold, lanes, block, results: elements / lanes.len * lanes.len.div_ceil(block) }
    }

    /// The length that the axis has afterwards.
    pub fn blocks(&self) -> usize {
        self.lanes.len.div_ceil(self.block)
    }

    pub fn run(&self, cpu: &Cpu, dtype: DType, input: &[u8], output: &mut [u8]) {
        let unit = self.lanes.stride.min(BAND);
        cpu.for_each_costly_part(output, unit * dtype.size(), unit * self.block, |first, part| {
            let first = first * unit;
            match dtype {
                DType::F32 if self.lanes.stride == 1 && self.lanes.len <= SHORT_ROW => {
                    let rows = &cast_slice(input)[first * self.lanes.len..];
                    as_columns(
                        rows,
                        self.lanes.len,
                        cast_slice_mut::<_, f32>(part),
                        |(tile, lanes), results| {
                            let turned = Self { lanes, ..*self };
                            turned.vectors(
                                cpu.isa,
                                tile,
                                turned.blocks_from(0, cast_slice_mut(results)),
                            );
                        },
                    );
                }
                DType::F32 => {
                    self.vectors(cpu.isa, cast_slice(input), self.blocks_from(first, part))
                }
                _ => with_number!(dtype, T => {
                    self.scalars::<T>(cast_slice(input), self.blocks_from(first, part))
                }; F64 f64, I64 i64, U64 u64),
            }
        });
    }

    fn blocks_from<'a, T: Number>(&self, first: usize, results: &'a mut [u8]) -> Blocks<'a, T> {
        let Lanes { len, stride } = self.lanes;
        let (slab, column) = (first / stride, first % stride);
        let (matrix, row) =
            (slab / self.blocks() * len * stride, slab % self.blocks() * self.block);
        Blocks { pass: *self, matrix, row, column, results: cast_slice_mut(results) }
    }

    fn scalars<T: Number>(&self, input: &[T], blocks: Blocks<T>) {
        let same = std::convert::identity;
        match self.fold {
            Fold::Sum => scalars(input, blocks, same, T::plus),
            Fold::Magnitudes => scalars(input, blocks, T::magnitude, T::plus),
            Fold::Squares => scalars(input, blocks, |x| x.times(x), T::plus),
            Fold::Product => scalars(input, blocks, same, T::times),
            Fold::Max => {
                scalars(input, blocks, same, |a, b| if b > a || b.is_nan() { b } else { a })
            }
            Fold::Min => {
                scalars(input, blocks, same, |a, b| if b < a || b.is_nan() { b } else { a })
            }
            Fold::LogSumExp => scalars(input, blocks, same, log_add_exp),
        }
    }

    fn vectors(&self, isa: Isa, input: &[f32], blocks: Blocks<f32>) {
        macro_rules! fold {
            ($combine:ident, $sign:expr, |$simd:ident, $x:ident| $term:expr) => {
                dispatch!(isa, $simd => {
                    vectors($simd, ($combine, $sign), input, blocks, #[inline(always)] |$x| $term)
                })
            };
        }
        match self.fold {
            Fold::Sum => fold!(Sum, 1.0, |simd, x| x),
            Fold::Magnitudes => fold!(Sum, 1.0, |simd, x| x.abs()),
            Fold::Squares => fold!(Sum, 1.0, |simd, x| x * x),
            Fold::Product => fold!(Product, 1.0, |simd, x| x),
            Fold::Max | Fold::Min => {
                let sign = if matches!(self.fold, Fold::Max) { 1.0 } else { -1.0 };
                fold!(Largest, sign, |simd, x| x * simd.splat(sign))
            }
            Fold::LogSumExp => dispatch!(isa, simd => log_sum_exp(simd, input, blocks)),
        }
    }
}

fn scalars<T: Number>(
    input: &[T],
    blocks: Blocks<T>,
    term: impl Fn(T) -> T,
    combine: impl Fn(T, T) -> T,
) {
    let stride = blocks.pass.lanes.stride;
    for (start, rows, results) in blocks {
        results.iter_mut().zip(&input[start..]).for_each(|(total, &x)| *total = term(x));
        if stride == 1 {
            let rest = input[start..][1..rows].iter();
            results[0] = rest.fold(results[0], |total, &x| combine(total, term(x)));
            continue;
        }
        for row in 1..rows {
            let pairs = results.iter_mut().zip(&input[start + row * stride..]);
            pairs.for_each(|(total, &x)| *total = combine(*total, term(x)));
        }
    }
}

/// `sign` is that by which `term` multiplies, and is undone on the results.
#[inline(always)]
fn vectors<S: Simd, C: Combine + Copy>(
    simd: S,
    (combine, sign): (C, f32),
    input: &[f32],
    blocks: Blocks<f32>,
    term: impl Fn(S::V) -> S::V + Copy,
) {
    let Pass { lanes: Lanes { len, stride }, block, .. } = blocks.pass;
    let neutral = C::IDENTITY * sign;
    if stride == 1 && len == block {
        for (row, result) in input[blocks.matrix..].chunks_exact(len).zip(blocks.results) {
            *result = fold_row(simd, combine, (row, neutral), term) * sign;
        }
        return;
    }
    for (start, len, results) in blocks {
        if stride == 1 {
            results[0] = fold_row(simd, combine, (&input[start..][..len], neutral), term) * sign;
            continue;
        }
        fold_columns(
            simd,
            combine,
            (&input[start..], Lanes { len, stride }),
            results,
            #[inline(always)]
            |x, _| term(x),
        );
        if sign < 0.0 {
            results.iter_mut().for_each(|x| *x = -*x);
        }
    }
}

#[inline(always)]
fn log_sum_exp<S: Simd>(simd: S, input: &[f32], blocks: Blocks<f32>) {
    let result = |peak: f32, total: f32| if peak.is_finite() { peak + total.ln() } else { peak };
    let stride = blocks.pass.lanes.stride;
    for (start, len, results) in blocks {
        if stride == 1 {
            let row = &input[start..][..len];
            let peak = fold_row(simd, Largest, (row, Largest::IDENTITY), std::convert::identity);
            results[0] = result(peak, row_exponentials(simd, row, peak));
        } else {
            let columns = (&input[start..], Lanes { len, stride });
            let [peaks, totals] = column_exponentials(simd, columns, results.len());
            (0..).zip(results).for_each(|(at, out)| *out = result(peaks[at], totals[at]));
        }
    }
}
