//! Indices that come as data: checking them, and turning them into positions.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::isa::dispatch;
use crate::{Cpu, Walk};

/// A negative index counts from the end.
#[derive(Clone, Copy, Debug)]
pub enum Indices<'a> {
    I32(&'a [i32]),
    I64(&'a [i64]),
}

/// Evaluates `$body` with `$name` bound to the slice of either type.
macro_rules! either {
    ($indices:expr, $name:ident => $body:expr) => {
        match $indices {
            Indices::I32($name) => $body,
            Indices::I64($name) => $body,
        }
    };
}
pub(super) use either;

#[derive(Clone, Copy, Debug)]
pub struct OutOfRange {
    pub index: i64,
    pub size: usize,
}

/// The place of an index. It is below `size` only if the index is in range.
#[inline(always)]
pub(super) fn resolve(index: impl Into<i64>, size: usize) -> u64 {
    let index = index.into();
    (index + (index >> 63 & size as i64)) as u64
}

#[inline(always)]
fn checked(index: impl Into<i64> + Copy, size: usize) -> Result<usize, OutOfRange> {
    match resolve(index, size) {
        place if place < size as u64 => Ok(place as usize),
        _ => Err(OutOfRange { index: index.into(), size }),
    }
}

impl Indices<'_> {
    pub(super) fn check(self, cpu: &Cpu, size: usize) -> Result<(), OutOfRange> {
        either!(self, indices => {
            // With no early exit the loop is vectorised.
            let stray = dispatch!(cpu.isa, _simd => {
                let mut stray = false;
                for &index in indices {
                    stray |= resolve(index, size) >= size as u64;
                }
                stray
            });
            match stray {
                true => indices.iter().try_for_each(|&index| checked(index, size).map(drop)),
                false => Ok(()),
            }
        })
    }
}

/// Maps each index to the position that it names. `walk` goes through the indices, and through a
/// tensor on all axes but the indexed one, which has `size` and `stride`.
#[inline(always)]
pub(super) fn map_elements<T: Send>(
    cpu: &Cpu,
    walk: &Walk<2>,
    (size, stride): (usize, usize),
    indices: Indices,
    output: &mut [T],
    map: impl Fn(usize) -> T + Sync + Copy,
) -> Result<(), OutOfRange> {
    let (step, stray) = (walk.axes[0].strides[1] as usize, AtomicBool::new(false));
    walk.for_each_line(cpu, output, |[first, at], output| {
        let mapped = either!(indices, all => map_line(&all[first..], [at, step], (size, stride), output, map));
        if mapped.is_err() {
            stray.store(true, Relaxed);
        }
    });
    // Which thread meets which index first must not decide the message.
    if stray.into_inner() { indices.check(cpu, size) } else { Ok(()) }
}

#[inline(never)]
fn map_line<T>(
    indices: &[impl Into<i64> + Copy],
    [mut at, step]: [usize; 2],
    (size, stride): (usize, usize),
    output: &mut [T],
    map: impl Fn(usize) -> T,
) -> Result<(), OutOfRange> {
    for (output, &index) in output.iter_mut().zip(indices) {
        *output = map(at + checked(index, size)? * stride);
        at += step;
    }
    Ok(())
}

/// The elements that [`gather_elements`](super::gather_elements) would read.
pub fn element_positions(
    cpu: &Cpu,
    walk: &Walk<2>,
    axis: (usize, usize),
    indices: Indices,
    positions: &mut [usize],
) -> Result<(), OutOfRange> {
    map_elements(cpu, walk, axis, indices, positions, |position| position)
}

/// Tuples of indices, each of which names a row in its own batch of a tensor.
#[derive(Clone, Debug)]
pub struct Tuples {
    /// Of the axes that a tuple indexes.
    pub sizes: Vec<usize>,
    pub per_batch: usize,
}

impl Tuples {
    /// The number of each tuple's row in the whole tensor.
    pub fn rows(&self, indices: Indices, rows: &mut [usize]) -> Result<(), OutOfRange> {
        either!(indices, indices => {
            let mut indices = indices.iter();
            for (batch, rows) in rows.chunks_mut(self.per_batch.max(1)).enumerate() {
                for row in rows {
                    *row = batch;
                    for (&size, &index) in self.sizes.iter().zip(&mut indices) {
                        *row = *row * size + checked(index, size)?;
                    }
                }
            }
        });
        Ok(())
    }
}
