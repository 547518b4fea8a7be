//! NumPy's `.npy` files.
//!
//! The format has no name for bfloat16. NumPy stores an `ml_dtypes.bfloat16` array as two-byte
//! opaque elements (`<V2`), and so does this module.

mod text;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use crate::file::write_whole;
use crate::shape::{byte_size, offset, strides};
use crate::{ALIGNMENT, Context, DType, Result, Tensor, TensorView, bail, ensure, error};
use text::Text;

const MAGIC: &[u8] = b"\x93NUMPY";

/// Reads the array in a file, whatever its byte order, axis order and format version.
pub fn read(path: impl AsRef<Path>) -> Result<Tensor> {
    let path = path.as_ref();
    let read = || {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        decode(file, metadata.is_file().then_some(metadata.len()))
    };
    read().context(|| format!("{path:?}"))
}

/// Writes a file, whole or not at all.
pub fn write(path: impl AsRef<Path>, tensor: TensorView<'_>) -> Result<()> {
    write_whole(path.as_ref(), |file| {
        if tensor.dtype() == DType::String {
            let width = text::width(tensor)?;
            file.write_all(&encode_header(tensor, &format!("U{width}")))?;
            return text::write(file, tensor, width);
        }
        let code = type_code(tensor.dtype())
            .ok_or_else(|| error!(Unsupported, "a .npy file cannot hold {}", tensor.dtype()))?;
        file.write_all(&encode_header(tensor, &code))?;
        Ok(file.write_all(tensor.bytes())?)
    })
}

/// The type's code without its byte order, such as `f4`.
fn type_code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::Bool => 'b',
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => 'u',
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => 'i',
        DType::F16 | DType::F32 | DType::F64 => 'f',
        DType::BF16 => 'V',
        _ => return None,
    };
    Some(format!("{kind}{}", dtype.size()))
}

fn encode_header(tensor: TensorView<'_>, code: &str) -> Vec<u8> {
    let order = if tensor.dtype().size() == 1 { '|' } else { '<' };
    let axes: String = tensor.shape().iter().map(|axis| format!("{axis}, ")).collect();
    let text = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({axes})}}");
    let prefix = MAGIC.len() + 4;
    let length = (prefix + text.len() + 1).next_multiple_of(ALIGNMENT) - prefix;
    let text = format!("{text:<width$}\n", width = length - 1);
    // The limit on rank keeps the length within the 16 bits of version 1.0.
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), text.as_bytes()].concat()
}

/// `file_size` is unknown for a pipe.
fn decode(mut file: impl Read, file_size: Option<u64>) -> Result<Tensor> {
    let (header, data_start) = read_header(&mut file)?;
    let Header { dtype, shape, .. } = &header;
    let needed = match header.text {
        Some(text) => byte_size(DType::U8, shape)?.saturating_mul(text.size),
        None => byte_size(*dtype, shape)?,
    };
    let truncated =
        || error!(InvalidInput, "the file is cut short: {dtype}{shape:?} takes {needed} bytes");
    if file_size.is_some_and(|size| size.saturating_sub(data_start) < needed as u64) {
        return Err(truncated());
    }
    let mut tensor = match header.text {
        Some(_) => Tensor::zeros(DType::U8, &[needed])?,
        None => Tensor::zeros(*dtype, shape)?,
    };
    file.read_exact(tensor.bytes_mut()).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => truncated(),
        _ => error.into(),
    })?;
    let ends_here = read_up_to(&mut file, 1)?.is_empty();
    ensure!(ends_here, InvalidInput, "more data follows {dtype}{shape:?}; save one array per file");
    if let Some(text) = header.text {
        tensor = Tensor::from_strings(shape, text.decode(tensor.bytes(), header.big_endian)?)?;
    } else if header.big_endian {
        tensor.bytes_mut().chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
    }
    if header.fortran_order { to_row_major(&tensor) } else { Ok(tensor) }
}

fn to_row_major(stored: &Tensor) -> Result<Tensor> {
    let (shape, size) = (stored.shape(), stored.dtype().size());
    let mut stored_strides = strides(&shape.iter().rev().copied().collect::<Vec<_>>());
    stored_strides.reverse();
    let mut tensor = stored.view().to_tensor()?;
    for (index, element) in tensor.bytes_mut().chunks_exact_mut(size).enumerate() {
        let start = offset(index, shape, &stored_strides) * size;
        element.copy_from_slice(&stored.bytes()[start..][..size]);
    }
    Ok(tensor)
}

fn read_up_to(file: &mut impl Read, count: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(count).read_to_end(&mut bytes)?;
    Ok(bytes)
}

struct Header {
    dtype: DType,
    text: Option<Text>,
    big_endian: bool,
    fortran_order: bool,
    shape: Vec<usize>,
}

/// Returns the header and its size in the file.
fn read_header(file: &mut impl Read) -> Result<(Header, u64)> {
    let magic = read_up_to(file, MAGIC.len() as u64)?;
    ensure!(magic == MAGIC, InvalidInput, "not a .npy file: {}", describe_foreign(&magic));
    let mut size = MAGIC.len() as u64;
    let mut next = |count| {
        size += count;
        let bytes = read_up_to(file, count)?;
        ensure!(bytes.len() as u64 == count, InvalidInput, "the file is cut short in its header");
        Ok(bytes)
    };
    let version = next(2)?;
    let length = match (version[0], version[1]) {
        (1, 0) => next(2)?,
        (2 | 3, 0) => next(4)?,
        (major, minor) => bail!(InvalidInput, "unknown .npy format version {major}.{minor}"),
    };
    let length = length.iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte));
    ensure!(length <= 1 << 20, InvalidInput, "the header is damaged: it claims {length} bytes");
    let header = parse_header(&String::from_utf8_lossy(&next(length)?))?;
    Ok((header, size))
}

fn describe_foreign(start: &[u8]) -> &'static str {
    match start {
        [] => "it is empty",
        [b'P', b'K', ..] => {
            "it is a zip archive, as numpy.savez and torch.save write; use numpy.save"
        }
        [0x1f, 0x8b, ..] => "it is compressed with gzip; unpack it first",
        [0x80, 2..=5, ..] => "it is a pickle; use numpy.save",
        b"versio" => "it looks like a Git LFS pointer; run `git lfs pull`",
        _ => "it lacks the signature that numpy.save writes",
    }
}

/// The header is a Python dictionary of three fixed keys. Their values are flat for every array
/// that a tensor can hold.
fn parse_header(text: &str) -> Result<Header> {
    let text: String = text.replace('"', "'").split_whitespace().collect();
    let value = |key: &str| text.split_once(&format!("'{key}':")).map(|(_, rest)| rest);
    let between = |key, open, close| Some(value(key)?.strip_prefix(open)?.split_once(close)?.0);
    let damaged = |key| error!(InvalidInput, "the header has no valid '{key}'");

    let structured = value("descr").is_some_and(|value| value.starts_with('['));
    ensure!(!structured, InvalidInput, "the array has named fields; save each on its own");
    let descr = between("descr", '\'', '\'').ok_or_else(|| damaged("descr"))?;
    let fortran_order = match value("fortran_order") {
        Some(value) if value.starts_with("True") => true,
        Some(value) if value.starts_with("False") => false,
        _ => return Err(damaged("fortran_order")),
    };
    // Python 2 wrote long integers with a suffix.
    let axis = |axis: &str| axis.trim_end_matches('L').parse().ok();
    let shape = between("shape", '(', ')')
        .and_then(|axes| axes.split_terminator(',').map(axis).collect())
        .ok_or_else(|| damaged("shape"))?;
    let big_endian = descr.starts_with('>');
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    let text = Text::parse(code);
    let dtype = if text.is_some() { DType::String } else { parse_type(descr, code)? };
    Ok(Header { dtype, text, big_endian, fortran_order, shape })
}

fn parse_type(descr: &str, code: &str) -> Result<DType> {
    DType::ALL
        .iter()
        .copied()
        .find(|&dtype| type_code(dtype).is_some_and(|own| own == code))
        .ok_or_else(|| {
            let elements = match code.chars().next() {
                Some('O') => "pickled Python objects",
                Some('c') => "complex numbers",
                Some('M' | 'm') => "dates or durations",
                _ => "elements of an unsupported type",
            };
            error!(
                InvalidInput,
                "the array holds {elements} ({descr:?}); save it with a numeric type, or as str"
            )
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(version: u8, descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let text =
            format!("{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n");
        let length = (text.len() as u32).to_le_bytes();
        let length = &length[..if version == 1 { 2 } else { 4 }];
        [MAGIC, &[version, 0], length, text.as_bytes(), data].concat()
    }

    #[test]
    fn every_stored_form_gives_the_same_tensor() {
        let rows = [0, 0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0];
        for bytes in [
            file(1, "'<i2'", "False", "(2, 3)", &rows),
            file(2, "\"=i2\"", "False", "(2L, 3L)", &rows),
            file(3, "'<i2'", "False", "( 2,3, )", &rows),
            file(1, "'>i2'", "False", "(2, 3)", &[0, 0, 0, 1, 0, 2, 0, 3, 0, 4, 0, 5]),
            file(1, "'<i2'", "True", "(2, 3)", &[0, 0, 3, 0, 1, 0, 4, 0, 2, 0, 5, 0]),
        ] {
            let tensor = decode(&bytes[..], Some(bytes.len() as u64)).unwrap();
            assert_eq!(tensor.shape(), [2, 3]);
            assert_eq!(tensor.as_slice::<i16>().unwrap(), [0, 1, 2, 3, 4, 5]);
        }
    }

    #[test]
    fn each_refusal_names_its_cause() {
        let floats = |shape, data| file(1, "'<f4'", "False", shape, data);
        for (bytes, expected) in [
            (vec![], "empty"),
            (b"PK\x03\x04....".to_vec(), "zip archive"),
            (b"version https://git-lfs".to_vec(), "Git LFS"),
            (b"1.0,2.0\n".to_vec(), "not a .npy file"),
            (file(4, "'<f4'", "False", "()", &[0; 4]), "version 4.0"),
            ([MAGIC, &[2, 0, 255, 255, 255, 255]].concat(), "claims 4294967295 bytes"),
            (file(1, "'|O'", "False", "(1,)", &[0; 8]), "pickled Python objects"),
            (file(1, "'<U1'", "False", "(1,)", &[0, 0xd8, 0, 0]), "string 0 is not Unicode"),
            (file(1, "'|S1'", "False", "(2,)", &[0, 0xff]), "string 1 is not Unicode"),
            (file(1, "'<U0'", "False", "(1000000000,)", &[]), "unsupported type"),
            (file(1, "'<U1000000000000'", "False", "(1000000000,)", &[]), "cut short"),
            (file(1, "[('a', '<f4')]", "False", "(1,)", &[0; 4]), "named fields"),
            (file(1, "'<f4'", "0", "(1,)", &[0; 4]), "no valid 'fortran_order'"),
            (floats("(-1,)", &[]), "no valid 'shape'"),
            (floats("(1000000, 1000000, 1000)", &[]), "cut short"),
            (floats("(4294967296, 4294967296)", &[]), "overflows"),
            (floats("(1,)", &[0; 5]), "more data follows"),
        ] {
            let error = decode(&bytes[..], Some(bytes.len() as u64)).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }

    #[test]
    fn a_stream_that_ends_anywhere_is_cut_short() {
        let bytes = file(1, "'<f4'", "False", "(2,)", &[0; 8]);
        for end in MAGIC.len()..bytes.len() {
            let error = decode(&bytes[..end], None).unwrap_err();
            assert!(error.to_string().contains("cut short"), "{error}");
        }
    }

    #[test]
    fn every_type_and_rank_survives_a_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tensor.npy");
        for &dtype in DType::ALL.iter().filter(|&&dtype| type_code(dtype).is_some()) {
            for shape in [&[][..], &[0], &[3], &[2, 1, 3]] {
                let mut tensor = Tensor::zeros(dtype, shape).unwrap();
                fastrand::fill(tensor.bytes_mut());
                write(&path, tensor.view()).unwrap();
                let back = read(&path).unwrap();
                assert_eq!(
                    (back.dtype(), back.shape(), back.bytes()),
                    (dtype, shape, tensor.bytes())
                );
            }
        }
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
