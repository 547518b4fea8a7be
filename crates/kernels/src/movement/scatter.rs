//! Writes whose targets come as data. They run in order, so repeated targets give one answer.

use std::ops::{Add, Mul};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use despina_tensor::DType;

/// The target of an update that is dropped.
pub const NOWHERE: usize = usize::MAX;

/// What an update does to the element that it meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    Replace,
    Add,
    Mul,
    Max,
    Min,
}

impl Merge {
    /// The types that can be merged. All can be replaced.
    pub const TYPES: &[DType] = {
        use DType::*;
        &[F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool]
    };
}

/// Merges each row of `len` elements of `updates` into the output's row that `targets` names.
pub fn scatter(
    merge: Merge,
    dtype: DType,
    (targets, len): (&[usize], usize),
    updates: &[u8],
    output: &mut [u8],
) {
    if updates.is_empty() {
        return;
    }
    let rows = Updates { targets, len, updates, output };
    macro_rules! numbers {
        ($type:ty, $add:ident, $mul:ident) => {
            match merge {
                Merge::Add => rows.merge(<$type>::$add),
                Merge::Mul => rows.merge(<$type>::$mul),
                Merge::Max => rows.merge(|old: $type, new| keep(old >= new, old, new)),
                _ => rows.merge(|old: $type, new| keep(old <= new, old, new)),
            }
        };
    }
    match (merge, dtype) {
        (Merge::Replace, _) => rows.replace(len * dtype.size()),
        (Merge::Add | Merge::Max, DType::Bool) => rows.merge(|a: u8, b| (a != 0 || b != 0).into()),
        (_, DType::Bool) => rows.merge(|a: u8, b| (a != 0 && b != 0).into()),
        (_, DType::F32) => numbers!(f32, add, mul),
        (_, DType::F64) => numbers!(f64, add, mul),
        (_, DType::I8) => numbers!(i8, wrapping_add, wrapping_mul),
        (_, DType::I16) => numbers!(i16, wrapping_add, wrapping_mul),
        (_, DType::I32) => numbers!(i32, wrapping_add, wrapping_mul),
        (_, DType::I64) => numbers!(i64, wrapping_add, wrapping_mul),
        (_, DType::U8) => numbers!(u8, wrapping_add, wrapping_mul),
        (_, DType::U16) => numbers!(u16, wrapping_add, wrapping_mul),
        (_, DType::U32) => numbers!(u32, wrapping_add, wrapping_mul),
        (_, DType::U64) => numbers!(u64, wrapping_add, wrapping_mul),
        _ => unreachable!("{dtype} cannot be merged"),
    }
}

/// As [`scatter`], where a row becomes the mean of itself and all its updates. Integers round
/// down. `order` is scratch, with a place for each target.
pub fn scatter_mean(
    dtype: DType,
    (targets, len): (&[usize], usize),
    order: &mut [usize],
    updates: &[u8],
    output: &mut [u8],
) {
    if updates.is_empty() {
        return;
    }
    (0..).zip(&mut *order).for_each(|(update, slot)| *slot = update);
    order.sort_unstable_by_key(|&update| (targets[update], update));
    let rows = Updates { targets, len, updates, output };
    macro_rules! whole {
        ($type:ty) => {
            rows.average(order, |terms: &mut dyn Iterator<Item = $type>, count| {
                terms.map(i128::from).sum::<i128>().div_euclid(count as i128) as $type
            })
        };
    }
    match dtype {
        DType::F32 => rows.average(order, |terms: &mut dyn Iterator<Item = f32>, count| {
            (terms.map(f64::from).sum::<f64>() / count as f64) as f32
        }),
        DType::F64 => rows.average(order, |terms: &mut dyn Iterator<Item = f64>, count| {
            // The plain sum is the more exact, but it can overflow where the mean does not.
            let (sum, shares) = terms.fold((0.0, 0.0), |(a, b), x| (a + x, b + x / count as f64));
            if f64::is_finite(sum) { sum / count as f64 } else { shares }
        }),
        DType::I8 => whole!(i8),
        DType::I16 => whole!(i16),
        DType::I32 => whole!(i32),
        DType::I64 => whole!(i64),
        DType::U8 => whole!(u8),
        DType::U16 => whole!(u16),
        DType::U32 => whole!(u32),
        DType::U64 => whole!(u64),
        _ => unreachable!("{dtype} has no mean"),
    }
}

/// `old` if it `wins`, and a NaN if either is one.
fn keep<T: PartialOrd>(wins: bool, old: T, new: T) -> T {
    if wins || old.partial_cmp(&old).is_none() { old } else { new }
}

struct Updates<'a> {
    targets: &'a [usize],
    len: usize,
    updates: &'a [u8],
    output: &'a mut [u8],
}

impl Updates<'_> {
    fn replace(self, width: usize) {
        by_width!(width => for (update, &row) in self.updates.chunks_exact(width).zip(self.targets) {
            if row != NOWHERE {
                self.output[row * width..][..width].copy_from_slice(update);
            }
        })
    }

    /// `order` lists the updates so that those of one target are together.
    fn average<T: Pod>(self, order: &[usize], mean: fn(&mut dyn Iterator<Item = T>, usize) -> T) {
        let (updates, output): (&[T], &mut [T]) =
            (cast_slice(self.updates), cast_slice_mut(self.output));
        for group in order.chunk_by(|&a, &b| self.targets[a] == self.targets[b]) {
            let row = &mut output[self.targets[group[0]] * self.len..][..self.len];
            for (column, old) in row.iter_mut().enumerate() {
                let new = group.iter().map(|update| updates[update * self.len + column]);
                *old = mean(&mut std::iter::once(*old).chain(new), group.len() + 1);
            }
        }
    }

    fn merge<T: Pod>(self, merge: impl Fn(T, T) -> T) {
        let (updates, output): (&[T], &mut [T]) =
            (cast_slice(self.updates), cast_slice_mut(self.output));
        let len = self.len;
        by_width!(len => for (update, &row) in updates.chunks_exact(len).zip(self.targets) {
            if row != NOWHERE {
                let pairs = output[row * len..][..len].iter_mut().zip(update);
                pairs.for_each(|(old, &new)| *old = merge(*old, new));
            }
        }, 1)
    }
}
