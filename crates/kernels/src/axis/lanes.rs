//! An axis in memory, and its division among threads.

use crate::Cpu;
use crate::threads::Disjoint;

/// The most columns that are worked on together. A value for each fits on the stack.
pub(crate) const BAND: usize = 256;

/// The axis of a tensor seen as `[outer, len, stride]`. With a stride of 1 its lanes are called
/// rows, and otherwise columns.
#[derive(Clone, Copy, Debug)]
pub struct Lanes {
    pub len: usize,
    pub stride: usize,
}

/// Adjacent columns of an output.
pub(crate) struct Band<'a, T> {
    output: Disjoint<'a, T>,
    lanes: Lanes,
    /// The position of its first element.
    pub start: usize,
    pub width: usize,
}

impl<T> Band<'_, T> {
    #[inline(always)]
    pub fn row(&mut self, index: usize) -> &mut [T] {
        assert!(index < self.lanes.len);
        // SAFETY: no other band has these columns, and the result borrows this one.
        unsafe { self.output.slice(index * self.lanes.stride, self.width) }
    }
}

impl Lanes {
    pub fn along(shape: &[usize], axis: usize) -> Self {
        Self { len: shape[axis], stride: shape[axis + 1..].iter().product() }
    }

    /// The position of the first element of a lane.
    #[inline(always)]
    pub fn start(self, lane: usize) -> usize {
        lane / self.stride * self.len * self.stride + lane % self.stride
    }

    /// Calls `body` in parallel on bands that cover `output`.
    pub(crate) fn for_each_band<T: Send>(
        self,
        cpu: &Cpu,
        output: &mut [T],
        body: impl Fn(Band<T>) + Sync,
    ) {
        let Self { len, stride } = self;
        let across = stride.div_ceil(BAND);
        let bands = output.len().checked_div(len * stride).unwrap_or(0) * across;
        let output = Disjoint::new(output);
        for_each_item(cpu, bands, len * stride.min(BAND), &|band, _| {
            let (outer, column) = (band / across, band % across * BAND);
            let (start, width) = (outer * len * stride + column, BAND.min(stride - column));
            body(Band { output: output.skip(start), lanes: self, start, width });
        });
    }

    /// Divides results, one for each lane from `first` on, into bands, each with its start.
    #[inline(always)]
    pub(crate) fn bands_of<T>(
        self,
        mut first: usize,
        mut results: &mut [T],
    ) -> impl Iterator<Item = (usize, &mut [T])> {
        std::iter::from_fn(move || {
            let width = results.len().min(BAND).min(self.stride - first % self.stride);
            let (start, band) = (self.start(first), results.split_off_mut(..width)?);
            first += width;
            (width > 0).then_some((start, band))
        })
    }
}

/// Rows up to this long waste most of a vector, and are better turned into columns.
pub(super) const SHORT_ROW: usize = 12;

/// Calls `body` with a few short rows at a time, as columns, and with their part of `results`.
pub(super) fn as_columns<T>(
    rows: &[f32],
    len: usize,
    results: &mut [T],
    mut body: impl FnMut((&[f32], Lanes), &mut [T]),
) {
    let mut tile = [[0.0; BAND]; SHORT_ROW];
    for (rows, results) in rows.chunks(len * BAND).zip(results.chunks_mut(BAND)) {
        for (at, turned) in tile[..len].iter_mut().enumerate() {
            turned.iter_mut().zip(rows.chunks_exact(len)).for_each(|(x, row)| *x = row[at]);
        }
        body((tile.as_flattened(), Lanes { len, stride: BAND }), results);
    }
}

/// Calls `body` in parallel with each of `count` items of `cost` elements, and a thread's number.
pub(crate) fn for_each_item(
    cpu: &Cpu,
    count: usize,
    cost: usize,
    body: &(dyn Fn(usize, usize) + Sync),
) {
    let per_task = (crate::cpu::GRAIN / cost.max(1)).max(1);
    cpu.team.for_each(count.div_ceil(per_task), &|task, thread| {
        (task * per_task..count.min((task + 1) * per_task)).for_each(|item| body(item, thread));
    });
}
