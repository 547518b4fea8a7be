//! The small languages of ATC's values: shapes, gears, names and types.

use anyhow::{Context, Result, anyhow, bail};
use despina::{AxisRange, DType};

const TYPES: [(&str, DType); 13] = [
    ("FP32", DType::F32),
    ("FP16", DType::F16),
    ("BF16", DType::BF16),
    ("DOUBLE", DType::F64),
    ("UINT8", DType::U8),
    ("INT8", DType::I8),
    ("UINT16", DType::U16),
    ("INT16", DType::I16),
    ("UINT32", DType::U32),
    ("INT32", DType::I32),
    ("UINT64", DType::U64),
    ("INT64", DType::I64),
    ("BOOL", DType::Bool),
];

/// What stands between semicolons.
pub fn entries(text: &Option<String>) -> impl Iterator<Item = &str> {
    text.iter().flat_map(|text| text.split(';')).map(str::trim).filter(|entry| !entry.is_empty())
}

/// Such as `input:0:1,3,-1,8~20`, with or without brackets around the sizes.
pub fn shape(entry: &str) -> Result<(String, Vec<AxisRange>)> {
    let (name, sizes) = entry.rsplit_once(':').context("expected NAME:SIZES, as in ids:1,128")?;
    let sizes = sizes.trim().trim_start_matches('[').trim_end_matches(']').trim();
    Ok((name.trim().into(), sizes.split_terminator(',').map(range).collect::<Result<_>>()?))
}

fn range(text: &str) -> Result<AxisRange> {
    Ok(match text.trim().split_once('~').map(|(least, most)| (least, most.trim())) {
        Some((least, "" | "-1")) => AxisRange { least: size(least)?, most: None },
        Some((least, most)) => AxisRange { least: size(least)?, most: Some(size(most)?) },
        None if text.trim() == "-1" => AxisRange::ANY,
        None if text.trim() == "-2" => bail!("an unknown number of axes (-2) is not supported"),
        None => AxisRange::exactly(size(text)?),
    })
}

fn size(text: &str) -> Result<usize> {
    text.trim().parse().map_err(|_| anyhow!("{:?} is not the size of an axis", text.trim()))
}

/// Such as `416, 416`.
pub fn sizes(text: &str) -> Result<Vec<usize>> {
    text.split_terminator(',').map(size).collect()
}

pub fn dtype(text: &str) -> Result<DType> {
    let found = TYPES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    let names = TYPES.map(|(name, _)| name).join(", ");
    found.map(|(_, dtype)| *dtype).with_context(|| format!("{text:?} is none of the types {names}"))
}

/// Such as `Conv_434 : 0`, less the spaces around its last colon.
pub fn output(text: &str) -> String {
    match text.rsplit_once(':') {
        Some((node, index)) if size(index).is_ok() => format!("{}:{}", node.trim(), index.trim()),
        _ => text.trim().into(),
    }
}
