//! NumPy's strings, which all take the same room and are padded with zeros.

use std::io::{BufWriter, Write};

use crate::{Result, TensorView, ensure, error};

#[derive(Clone, Copy)]
pub struct Text {
    /// The bytes of each string, never zero.
    pub size: usize,
    /// Four bytes for each character (`U`), or else UTF-8 (`S`).
    is_wide: bool,
}

impl Text {
    /// From a type's code, such as `U12`.
    pub fn parse(code: &str) -> Option<Self> {
        let length = code.strip_prefix(['U', 'S'])?.parse::<usize>().ok()?;
        let is_wide = code.starts_with('U');
        let size = length.checked_mul(if is_wide { 4 } else { 1 }).filter(|&size| size > 0)?;
        Some(Self { size, is_wide })
    }

    pub fn decode(self, bytes: &[u8], big_endian: bool) -> Result<Vec<String>> {
        let code_point = if big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let string = |(index, bytes): (usize, &[u8])| {
            let padded: Option<String> = match self.is_wide {
                true => {
                    bytes.as_chunks().0.iter().map(|&x| char::from_u32(code_point(x))).collect()
                }
                false => String::from_utf8(bytes.into()).ok(),
            };
            let padded =
                padded.ok_or_else(|| error!(InvalidInput, "string {index} is not Unicode"))?;
            Ok(padded.trim_end_matches('\0').into())
        };
        bytes.chunks_exact(self.size).enumerate().map(string).collect()
    }
}

/// The characters that each string takes in a file.
pub fn width(tensor: TensorView<'_>) -> Result<usize> {
    tensor.strings()?.enumerate().try_fold(1, |width, (index, text)| {
        let is_kept = !text.ends_with('\0');
        ensure!(
            is_kept,
            Unsupported,
            "string {index} ends in a zero, which a .npy file would lose"
        );
        Ok(width.max(text.chars().count()))
    })
}

pub fn write(file: impl Write, tensor: TensorView<'_>, width: usize) -> Result<()> {
    let mut file = BufWriter::new(file);
    for text in tensor.strings()? {
        let mut padded = text.chars().map(u32::from).chain(std::iter::repeat(0)).take(width);
        padded.try_for_each(|code_point| file.write_all(&code_point.to_le_bytes()))?;
    }
    Ok(file.flush()?)
}
