//! `statistic.csv`, with MindSpore's columns and then the tensor's name.

use crate::{DumpRecord, DumpTensor, Statistics};

pub const HEADING: &str = "Op Type,Op Name,Task ID,Stream ID,Timestamp,IO,Slot,Data Size,Data Type,\
Shape,Max Value,Min Value,Avg Value,Count,Negative Zero Count,Positive Zero Count,NaN Count,\
Negative Inf Count,Positive Inf Count,Zero Count,L2 Value,MD5,Tensor Name\n";

/// A user's text as a cell that no spreadsheet takes for a formula.
pub fn inert(text: &str) -> String {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text.into() }
}

/// The shortest text that reads back as the same number, in `f32` if that holds it.
pub fn number(value: f64) -> String {
    if f64::from(value as f32) == value {
        format!("{:?}", value as f32)
    } else {
        format!("{value:?}")
    }
}

pub fn csv_rows(rows: impl IntoIterator<Item = Vec<String>>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.into_iter()
        .for_each(|row| writer.write_record(row).expect("rows of one length, to memory"));
    writer.into_inner().expect("memory takes any write")
}

pub fn rows(records: &[DumpRecord]) -> Vec<u8> {
    csv_rows(records.iter().flat_map(|record| {
        let sides = [("input", &record.inputs), ("output", &record.outputs)].into_iter();
        sides.flat_map(move |(side, tensors)| {
            tensors.iter().filter_map(move |t| Some(row(record, side, t, t.statistics.as_ref()?)))
        })
    }))
}

fn row(record: &DumpRecord, side: &str, tensor: &DumpTensor, found: &Statistics) -> Vec<String> {
    let or_null = |value: Option<f64>| value.map_or("null".into(), number);
    // Further digits of a sum would be noise.
    let rounded =
        |value: f64| Some(f64::from(value as f32)).filter(|v| v.is_normal()).unwrap_or(value);
    let sizes = Vec::from_iter(tensor.shape.iter().map(usize::to_string));
    let mut row = vec![inert(&record.operator), inert(&record.name)];
    row.extend([record.task, record.stream.into(), record.timestamp].map(|id| id.to_string()));
    row.extend([
        side.into(),
        tensor.slot.to_string(),
        (found.count * tensor.dtype.size() as u64).to_string(),
        tensor.dtype.to_string(),
        format!("({})", sizes.join(",")),
        or_null(found.max),
        or_null(found.min),
        or_null(found.mean.map(rounded)),
    ]);
    let Statistics {
        count,
        negative,
        positive,
        nan,
        negative_infinite,
        positive_infinite,
        zero,
        ..
    } = found;
    row.extend(
        [count, negative, positive, nan, negative_infinite, positive_infinite, zero]
            .map(u64::to_string),
    );
    row.extend([
        number(rounded(found.l2)),
        found.md5.clone().unwrap_or_default(),
        inert(&tensor.name),
    ]);
    row
}
