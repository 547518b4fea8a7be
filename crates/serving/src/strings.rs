//! The data of a `BYTES` tensor: each element is its length, in four bytes, and then itself.

use std::iter;

use crate::{Result, failure, require};

/// The bytes of an empty element.
pub const LENGTH_SIZE: usize = size_of::<u32>();

/// Appends an element.
pub fn push(data: &mut Vec<u8>, element: &[u8]) -> Result<()> {
    let length = u32::try_from(element.len()).map_err(|_| {
        failure!(InvalidArgument, "a string of {} bytes is too long", element.len())
    })?;
    data.extend(length.to_le_bytes());
    data.extend_from_slice(element);
    Ok(())
}

/// The elements, which may hold any bytes. An error is the last item.
pub fn elements(mut data: &[u8]) -> impl Iterator<Item = Result<&[u8]>> {
    let mut indices = 0usize..;
    iter::from_fn(move || {
        let (rest, index) = (std::mem::take(&mut data), indices.next()?);
        (!rest.is_empty()).then(|| {
            let (element, after) = rest
                .split_first_chunk()
                .and_then(|(length, rest)| {
                    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
                })
                .ok_or_else(|| {
                    failure!(
                        InvalidArgument,
                        "element {index} runs past the end of the data; each must start with its \
                         length, in 4 bytes"
                    )
                })?;
            data = after;
            Ok(element)
        })
    })
}

/// The elements as text, which is all that ONNX and JSON can hold.
pub fn split(data: &[u8]) -> impl Iterator<Item = Result<&str>> {
    elements(data).enumerate().map(|(index, element)| {
        str::from_utf8(element?)
            .map_err(|_| failure!(InvalidArgument, "element {index} is not UTF-8 text"))
    })
}

/// The bytes that the first `count` elements take.
pub(crate) fn size_of_first(data: &[u8], count: usize) -> Result<usize> {
    elements(data).take(count).map(|element| Ok(LENGTH_SIZE + element?.len())).sum()
}

pub(crate) fn check(data: &[u8], needed: usize) -> Result<()> {
    let found = elements(data).try_fold(0, |count, element| element.map(|_| count + 1))?;
    require!(needed == found, "its shape has {needed} elements, but its data has {found}");
    Ok(())
}
