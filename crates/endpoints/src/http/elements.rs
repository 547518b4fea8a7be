//! A tensor's elements as a JSON array, to and from their bytes with no tree in between.

use std::io::{self, Write};

use bytemuck::{NoUninit, Pod};
use bytes::Bytes;
use despina::DType;
use despina_serving::{Quoted, Result, datatype, failure, memory, require, strings};
use serde::Serialize;

/// JSON has no such numbers, but Triton reads these words. Each comes before any that starts it.
pub(super) const NON_FINITE: [(&str, f32); 6] = [
    ("NaN", f32::NAN),
    ("-NaN", f32::NAN),
    ("Infinity", f32::INFINITY),
    ("-Infinity", f32::NEG_INFINITY),
    ("Inf", f32::INFINITY),
    ("-Inf", f32::NEG_INFINITY),
];

/// As in Triton, 16-bit floats travel only in binary.
pub(super) fn fits_json(dtype: DType) -> bool {
    !matches!(dtype, DType::F16 | DType::BF16)
}

/// Holds the memory in which `bytes` of tensors become text, of which `false,` is the longest.
pub(super) fn room_to_write(bytes: usize) -> Result<memory::Share> {
    Ok(memory::Share::of(if bytes < memory::LEAST_COUNTED { 0 } else { 6 * bytes })?)
}

/// The bytes of the `count` elements in `array`, which is valid JSON, nested in any way.
pub(super) fn parse(array: &str, dtype: DType, count: usize) -> Result<Bytes> {
    require!(array.starts_with('['), "\"data\" must be an array, not {}", Quoted(array));
    parse_elements(Array { text: array, dtype, count })
}

/// As [`parse`], for a lone value or an array of any length. Gives the count too.
pub(super) fn parse_uncounted(text: &str, dtype: DType) -> Result<(Bytes, usize)> {
    if dtype == DType::String {
        let bytes = parse_elements(Array { text, dtype, count: 0 })?;
        let count = strings::elements(&bytes).count();
        return Ok((bytes, count));
    }
    let count = words(text).count();
    Ok((parse_elements(Array { text, dtype, count })?, count))
}

fn parse_elements(array: Array<'_>) -> Result<Bytes> {
    // An element takes at least two characters, and an empty string's three become four bytes.
    let most = match array.dtype {
        DType::String => 2 * array.text.len(),
        dtype => array.count.min(array.text.len() / 2 + 1) * dtype.size(),
    };
    memory::for_request(most, || parse_by_type(&array))
}

fn parse_by_type(array: &Array<'_>) -> Result<Vec<u8>> {
    match array.dtype {
        DType::Bool => array.parse(|text| text.parse::<bool>().ok()),
        DType::U8 => array.parse(|text| text.parse::<u8>().ok()),
        DType::U16 => array.parse(|text| text.parse::<u16>().ok()),
        DType::U32 => array.parse(|text| text.parse::<u32>().ok()),
        DType::U64 => array.parse(|text| text.parse::<u64>().ok()),
        DType::I8 => array.parse(|text| text.parse::<i8>().ok()),
        DType::I16 => array.parse(|text| text.parse::<i16>().ok()),
        DType::I32 => array.parse(|text| text.parse::<i32>().ok()),
        DType::I64 => array.parse(|text| text.parse::<i64>().ok()),
        DType::F32 => array.parse(|text| float(text, f32::is_finite)),
        DType::F64 => array.parse(|text| float(text, f64::is_finite)),
        DType::String => array.parse_strings(),
        _ => {
            let name = datatype::name(array.dtype);
            Err(failure!(InvalidArgument, "JSON cannot carry {name}; send it as binary data"))
        }
    }
}

/// A number that overflows the type is refused, where the parser would make it infinite.
fn float<T: Copy + From<f32> + std::str::FromStr>(
    text: &str,
    is_finite: fn(T) -> bool,
) -> Option<T> {
    match text.strip_prefix('"') {
        None => text.parse().ok().filter(|&value| is_finite(value)),
        Some(rest) => {
            let word = rest.strip_suffix('"')?;
            Some(NON_FINITE.iter().find(|known| known.0 == word)?.1.into())
        }
    }
}

struct Array<'a> {
    text: &'a str,
    dtype: DType,
    count: usize,
}

fn is_between(character: char) -> bool {
    matches!(character, '[' | ']' | ',' | ' ' | '\t' | '\r' | '\n')
}

/// What lies between the separators. They are ASCII, so there is no need to decode the text.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = &text[text.bytes().position(|byte| !is_between(byte.into()))?..];
        let len = text.bytes().position(|byte| is_between(byte.into())).unwrap_or(text.len());
        let word;
        (word, text) = text.split_at(len);
        Some(word)
    })
}

impl Array<'_> {
    /// Their number is checked with that of strings from the other doors.
    fn parse_strings(&self) -> Result<Vec<u8>> {
        let (mut bytes, mut rest) = (Vec::new(), self.text);
        for index in 0usize.. {
            rest = rest.trim_start_matches(is_between);
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            let Some(value) = values.next() else { break };
            let value = value.map_err(|_| {
                let text = Quoted(rest.split(is_between).next().unwrap_or_default());
                failure!(InvalidArgument, "element {index}, {text}, is not a valid string")
            })?;
            strings::push(&mut bytes, value.as_bytes())?;
            rest = &rest[values.byte_offset()..];
        }
        Ok(bytes)
    }

    fn parse<T: NoUninit>(&self, parse_element: impl Fn(&str) -> Option<T>) -> Result<Vec<u8>> {
        let mut elements = words(self.text);
        // The shape is only a claim; an element takes at least two characters.
        let mut bytes = Vec::with_capacity(self.count.min(self.text.len() / 2) * size_of::<T>());
        for (index, text) in elements.by_ref().take(self.count).enumerate() {
            let value = parse_element(text).ok_or_else(|| {
                let (text, name) = (Quoted(text), datatype::name(self.dtype));
                failure!(InvalidArgument, "element {index}, {text}, is not a valid {name}")
            })?;
            bytes.extend_from_slice(bytemuck::bytes_of(&value));
        }
        let (needed, found) = (self.count, bytes.len() / size_of::<T>() + elements.count());
        require!(needed == found, "its shape has {needed} elements, but its data has {found}");
        Ok(bytes)
    }
}

/// Appends `data` as the members of a flat array, without its brackets.
pub(super) fn write(out: &mut Vec<u8>, dtype: DType, data: &[u8]) -> io::Result<()> {
    match dtype {
        DType::Bool => write_array(out, data, |out, byte: u8| write_plain(out, byte != 0)),
        DType::U8 => write_array(out, data, write_plain::<u8>),
        DType::U16 => write_array(out, data, write_plain::<u16>),
        DType::U32 => write_array(out, data, write_plain::<u32>),
        DType::U64 => write_array(out, data, write_plain::<u64>),
        DType::I8 => write_array(out, data, write_plain::<i8>),
        DType::I16 => write_array(out, data, write_plain::<i16>),
        DType::I32 => write_array(out, data, write_plain::<i32>),
        DType::I64 => write_array(out, data, write_plain::<i64>),
        // As doubles, so that a client that reads doubles gets the exact values.
        DType::F32 => write_array(out, data, |out, value: f32| write_float(out, value.into())),
        DType::F64 => write_array(out, data, write_float),
        DType::String => write_list(out, strings::split(data), |out, text| {
            write_plain(out, text.map_err(io::Error::other)?)
        }),
        _ => Err(io::Error::other(format!("it is {}", datatype::name(dtype)))),
    }
}

fn write_array<T: Pod>(
    out: &mut Vec<u8>,
    data: &[u8],
    write_element: impl Fn(&mut Vec<u8>, T) -> io::Result<()>,
) -> io::Result<()> {
    let elements = data.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned);
    write_list(out, elements, write_element)
}

fn write_list<T>(
    out: &mut Vec<u8>,
    elements: impl Iterator<Item = T>,
    write_element: impl Fn(&mut Vec<u8>, T) -> io::Result<()>,
) -> io::Result<()> {
    for (index, element) in elements.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_element(out, element)?;
    }
    Ok(())
}

pub(super) fn write_plain<T: Serialize>(out: &mut Vec<u8>, value: T) -> io::Result<()> {
    Ok(serde_json::to_writer(out, &value)?)
}

pub(super) fn write_float(out: &mut Vec<u8>, value: f64) -> io::Result<()> {
    match value {
        f64::INFINITY => out.write_all(b"Infinity"),
        f64::NEG_INFINITY => out.write_all(b"-Infinity"),
        _ if value.is_nan() => out.write_all(b"NaN"),
        _ => write_plain(out, value),
    }
}
