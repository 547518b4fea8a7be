//! Products of one row, which use each weight once and so go at the speed of memory.
//!
//! They sum a whole strip of columns at a time, to keep several streams of loads in flight, and
//! can read a right operand that has not been packed.

use super::epilogue::Target;
use super::packing::packed_width;
use super::{Epilogue, Matrix, Stage, Sums, TILE_COLUMNS, Tile};
use crate::isa::dispatch;
use crate::simd::{Simd, Vector, prefetch};
use crate::threads::Disjoint;
use crate::{Cpu, Isa};

/// Below this many multiplications, a hand-over to another thread costs more than it saves.
const SMALL_PRODUCT: usize = 1 << 17;
/// The multiplications that make a task.
const GRAIN: usize = 1 << 14;
/// How many steps of depth before its use a weight is fetched.
const AHEAD: usize = 16;

#[derive(Clone, Copy)]
pub(crate) enum Right<'a> {
    Packed(&'a [f32]),
    /// A row for each step of depth.
    Rows(Matrix<'a>),
    /// A row for each column.
    Columns(Matrix<'a>),
}

impl<'a> Right<'a> {
    /// One of the strides, of depth and of columns, must be 1.
    pub fn strided(data: &'a [f32], strides: [usize; 2]) -> Self {
        match strides {
            [stride, 1] => Self::Rows(Matrix { data, stride }),
            [1, stride] => Self::Columns(Matrix { data, stride }),
            _ => unreachable!("strides of {strides:?}"),
        }
    }
}

/// `output = epilogue(left * right)`.
pub(crate) struct RowProduct<'a> {
    pub left: &'a [f32],
    pub right: Right<'a>,
    pub columns: usize,
    pub epilogue: Epilogue<'a>,
    pub output: Disjoint<'a, f32>,
    /// The stage, matrix and row, as the hook is told them.
    pub origin: (Stage, usize, usize),
}

impl RowProduct<'_> {
    /// Computes `count` products of one size in parallel.
    ///
    /// # Safety
    /// The outputs may not overlap, and nothing else may be using them.
    pub unsafe fn compute_all(
        cpu: &Cpu,
        count: usize,
        [depth, columns]: [usize; 2],
        product: impl Fn(usize) -> Self + Sync,
    ) {
        let across = columns.div_ceil(TILE_COLUMNS);
        let strips = count * across;
        let small = (count * columns).saturating_mul(depth) < SMALL_PRODUCT;
        let each = if small { strips } else { GRAIN / TILE_COLUMNS / depth }.max(1);
        cpu.team.for_each(strips.div_ceil(each), &|task, _| {
            let mut sums = Sums::ZERO;
            for strip in task * each..strips.min((task + 1) * each) {
                let column = strip % across * TILE_COLUMNS;
                // SAFETY: each task has strips of its own.
                unsafe { product(strip / across).strip(cpu, column, &mut sums) };
            }
        });
    }

    /// Computes the product on this thread.
    ///
    /// # Safety
    /// Nothing else may be using the output.
    pub unsafe fn compute(&self, cpu: &Cpu) {
        let mut sums = Sums::ZERO;
        for column in (0..self.columns).step_by(TILE_COLUMNS) {
            // SAFETY: the caller has the whole output.
            unsafe { self.strip(cpu, column, &mut sums) };
        }
    }

    /// # Safety
    /// Nothing else may be using these columns of the output.
    unsafe fn strip(&self, cpu: &Cpu, column: usize, sums: &mut Sums) {
        let columns = column..self.columns.min(column + TILE_COLUMNS);
        sum_strip(cpu.isa, self.left, self.right, column, &mut sums.0[0][..columns.len()]);
        if let Some(hook) = cpu.hook {
            let ((stage, matrix, row), sums) = (self.origin, &mut sums.0[..1]);
            hook.tile(Tile { stage, matrix, rows: row..row + 1, columns: columns.clone(), sums });
        }
        let target = Target { output: self.output, stride: 0, rows: 0..1, columns };
        // SAFETY: the caller has these columns.
        unsafe { self.epilogue.apply(cpu.isa, sums, &target) };
    }
}

fn sum_strip(isa: Isa, left: &[f32], right: Right, column: usize, sums: &mut [f32]) {
    let (depth, panel_width) = (left.len(), isa.panel_width());
    match right {
        _ if depth == 0 => sums.fill(0.0),
        Right::Packed(packed) if sums.len() == TILE_COLUMNS => dispatch!(isa, simd => {
            across_panels(simd, left, &packed[column * depth..], sums)
        }),
        Right::Packed(packed) => {
            for (column, sums) in (column..).step_by(panel_width).zip(sums.chunks_mut(panel_width))
            {
                let stride = packed_width(isa, sums.len());
                along_rows(isa, left, Matrix { data: &packed[column * depth..], stride }, sums);
            }
        }
        Right::Rows(rows) => {
            along_rows(isa, left, Matrix { data: rows.row(0, column), ..rows }, sums)
        }
        Right::Columns(rows) => dispatch!(isa, simd => {
            along_columns(simd, left, Matrix { data: rows.row(column, 0), ..rows }, sums)
        }),
    }
}

#[inline(always)]
fn across_panels<S: Simd>(simd: S, left: &[f32], packed: &[f32], sums: &mut [f32]) {
    let (width, depth) = (S::PANEL_VECTORS * S::LANES, left.len());
    let place = |column: usize| column / width * width * depth + column % width;
    weighted_rows::<S, TILE_COLUMNS>(
        simd,
        left,
        Matrix { data: packed, stride: width },
        place,
        sums,
    )
}

fn along_rows(isa: Isa, left: &[f32], right: Matrix, sums: &mut [f32]) {
    dispatch!(isa, simd => {
        let mut done = 0;
        macro_rules! widths {
            ($($width:literal)+) => {$(
                if sums.len() - done >= $width {
                    let sums = &mut sums[done..];
                    weighted_rows::<_, $width>(simd, left, right, |column| done + column, sums);
                    done += $width;
                }
            )+};
        }
        widths!(64 32 16);
        let sums = &mut sums[done..];
        simd.each(sums.len(), #[inline(always)] |at| {
            let mut sum = simd.splat(0.0);
            for (step, &factor) in left.iter().enumerate() {
                sum = simd.splat(factor).mul_add(simd.load(&right.row(step, done)[at.clone()]), sum);
            }
            simd.store(&mut sums[at], sum);
        });
    })
}

/// Sums `WIDTH` columns in order of depth, as the microkernel does. `place` gives where a column
/// starts, and rises with it.
// Constant index loops unroll, which keeps the array in registers.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
fn weighted_rows<S: Simd, const WIDTH: usize>(
    simd: S,
    left: &[f32],
    right: Matrix,
    place: impl Fn(usize) -> usize,
    sums: &mut [f32],
) {
    const LINE: usize = 16;
    assert!((left.len() - 1) * right.stride + place(WIDTH - 1) < right.data.len());
    let mut tile = [simd.splat(0.0); TILE_COLUMNS / 4];
    for (step, &factor) in left.iter().enumerate() {
        let row = right.data.as_ptr().wrapping_add(step * right.stride);
        for line in 0..WIDTH / LINE {
            prefetch(row.wrapping_add(place(line * LINE) + AHEAD * right.stride));
        }
        for vector in 0..WIDTH / S::LANES {
            // SAFETY: the assertion covers the last column of the last row.
            let weights = unsafe { simd.read(row.add(place(vector * S::LANES))) };
            tile[vector] = simd.splat(factor).mul_add(weights, tile[vector]);
        }
    }
    for vector in 0..WIDTH / S::LANES {
        simd.store(&mut sums[vector * S::LANES..][..S::LANES], tile[vector]);
    }
}

#[inline(always)]
fn along_columns<S: Simd>(simd: S, left: &[f32], right: Matrix, sums: &mut [f32]) {
    const AT_ONCE: usize = 4;
    for (group, sums) in sums.chunks_mut(AT_ONCE).enumerate() {
        let mut columns = [left; AT_ONCE];
        for (index, column) in columns.iter_mut().enumerate() {
            *column = &right.row(group * AT_ONCE + index.min(sums.len() - 1), 0)[..left.len()];
        }
        let mut dots = [simd.splat(0.0); AT_ONCE];
        simd.each(
            left.len(),
            #[inline(always)]
            |at| {
                let factors = simd.load(&left[at.clone()]);
                for (dot, column) in dots.iter_mut().zip(columns) {
                    *dot = factors.mul_add(simd.load(&column[at.clone()]), *dot);
                }
            },
        );
        for (sum, dot) in sums.iter_mut().zip(dots) {
            *sum = dot.sum();
        }
    }
}
