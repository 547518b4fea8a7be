//! Finding the elements that are not zero.

use despina_tensor::DType;
use despina_tensor::shape::MAX_RANK;

/// The bits that make an element other than zero: a float's sign does not.
fn significant(dtype: DType) -> u64 {
    u64::MAX >> (64 - dtype.bits() + usize::from(dtype.is_float()))
}

#[inline(always)]
fn is_set(element: &[u8], significant: u64) -> bool {
    let mut bytes = [0; 8];
    bytes[..element.len()].copy_from_slice(element);
    u64::from_le_bytes(bytes) & significant != 0
}

pub fn count_nonzero(dtype: DType, input: &[u8]) -> usize {
    let (width, bits) = (dtype.size(), significant(dtype));
    by_width!(width => input.chunks_exact(width).filter(|x| is_set(x, bits)).count(), 1 2 4 8)
}

/// Writes a row for each axis of `shape`, with a column for each element that is not zero.
pub fn locate_nonzero(dtype: DType, shape: &[usize], input: &[u8], output: &mut [i64]) {
    let Some((&columns, outer)) = shape.split_last().filter(|_| !output.is_empty()) else { return };
    let (width, bits, count) = (dtype.size(), significant(dtype), output.len() / shape.len());
    let (leading, last) = output.split_at_mut(outer.len() * count);
    let (mut index, mut found) = ([0; MAX_RANK], 0);
    for line in input.chunks_exact(columns * width) {
        let before = found;
        // Every column is written, and only the right ones kept, because a branch on a mask is
        // hard to predict.
        by_width!(width => for (column, element) in (0..).zip(line.chunks_exact(width)) {
            let Some(slot) = last.get_mut(found) else { break };
            *slot = column;
            found += usize::from(is_set(element, bits));
        }, 1 2 4 8);
        for (axis, &index) in index[..outer.len()].iter().enumerate() {
            leading[axis * count..][before..found].fill(index as i64);
        }
        for (index, &size) in index.iter_mut().zip(outer).rev() {
            *index = if *index + 1 < size { *index + 1 } else { 0 };
            if *index > 0 {
                break;
            }
        }
    }
}
