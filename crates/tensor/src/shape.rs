//! Arithmetic on concrete shapes.

use std::fmt::{self, Display};

use crate::{DType, Result, ensure, error};

/// The most axes that a tensor may have. NumPy 1 has the same limit.
pub const MAX_RANK: usize = 32;

/// The bytes that a tensor takes. Once this has passed, no product of its axes overflows.
pub fn byte_size(dtype: DType, shape: &[usize]) -> Result<usize> {
    let rank = shape.len();
    ensure!(rank <= MAX_RANK, InvalidInput, "a tensor has {rank} axes; the limit is {MAX_RANK}");
    let bytes = shape
        .iter()
        .try_fold(dtype.size(), |bytes, &axis| bytes.checked_mul(axis.max(1)))
        .filter(|&bytes| isize::try_from(bytes).is_ok())
        .ok_or_else(|| error!(OutOfMemory, "the size of {dtype}{shape:?} overflows"))?;
    Ok(if shape.contains(&0) { 0 } else { bytes })
}

/// The distance between neighbours along each axis of a row-major tensor, in elements.
pub fn strides(shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    strides
}

/// The strides that read a row-major `shape` as if broadcast to `rank` axes.
pub fn broadcast_strides(shape: &[usize], rank: usize) -> Vec<usize> {
    let own = strides(shape).into_iter().zip(shape);
    let own = own.map(|(stride, &size)| if size == 1 { 0 } else { stride });
    std::iter::repeat_n(0, rank - shape.len()).chain(own).collect()
}

/// The position of the element that is `index`-th in row-major order.
pub fn offset(mut index: usize, shape: &[usize], strides: &[usize]) -> usize {
    let mut offset = 0;
    for (size, stride) in shape.iter().zip(strides).rev() {
        offset += index % size * stride;
        index /= size;
    }
    offset
}

/// Displays as `[a, b, c]`.
pub struct List<'a, T>(pub &'a [T]);

impl<T: Display> Display for List<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<_> = self.0.iter().map(T::to_string).collect();
        write!(f, "[{}]", items.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_axis_does_not_hide_an_overflow() {
        assert_eq!(byte_size(DType::F32, &[3, 0, 5]).unwrap(), 0);
        assert!(byte_size(DType::F32, &[0, 1 << 40, 1 << 40]).is_err());
        assert!(byte_size(DType::F32, &[1 << 61]).is_err());
    }

    #[test]
    fn broadcast_axes_stand_still() {
        assert_eq!(broadcast_strides(&[3, 1, 5], 4), [0, 5, 0, 1]);
        assert_eq!(offset(7, &[2, 2, 3], &[0, 100, 1]), 1);
    }
}
