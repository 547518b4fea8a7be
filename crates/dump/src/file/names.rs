//! The names of a dump's folders and files. No name of a model's can lead out of them.

use std::path::PathBuf;
use std::time::SystemTime;

use crate::DumpRecord;

/// The longest name that common file systems take, in bytes.
pub const MAX_NAME: usize = 255;
pub const MAPPING: &str = "mapping.csv";
pub const STATISTICS: &str = "statistic.csv";
/// The type and the name of the status record beside an operator that has overflowed.
pub const STATUS: [&str; 2] = ["Opdebug", "Node_OpDebug"];

/// A type or a name, as one part of a file's name.
pub fn plain(name: &str) -> String {
    name.replace(
        |c: char| matches!(c, '.' | '/' | '\\') || c.is_whitespace() || c.is_control(),
        "_",
    )
}

/// Such as `20261231235959`, in UTC.
pub fn time_folder(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string().replace(|c: char| !c.is_ascii_digit(), "")
}

/// Under the folder of the time.
pub fn folder(record: &DumpRecord) -> PathBuf {
    let mut folder = PathBuf::from(record.device.to_string());
    if let Some(run) = &record.run {
        let mut model = if run.model.is_empty() { "_".into() } else { plain(&run.model) };
        model.truncate(model.floor_char_boundary(MAX_NAME));
        folder.extend([model, run.model_id.to_string(), run.index.to_string()]);
    }
    folder
}

pub fn file(DumpRecord { operator, name, task, stream, timestamp, .. }: &DumpRecord) -> String {
    let (operator, name) = (plain(operator).replace('+', "_"), plain(name));
    format!("{operator}.{name}.{task}.{stream}.{timestamp}")
}

/// What the name of a file says.
pub struct Parsed<'a> {
    pub operator: &'a str,
    pub name: &'a str,
    pub task: u64,
    pub stream: u32,
    pub timestamp: u64,
}

/// Older NPUs' files name no stream.
pub fn parse(file: &str) -> Option<Parsed<'_>> {
    let (operator, name, task, stream, timestamp) = match file.split('.').collect::<Vec<_>>()[..] {
        [operator, name, task, timestamp] => (operator, name, task, "0", timestamp),
        [operator, name, task, stream, timestamp] => (operator, name, task, stream, timestamp),
        _ => return None,
    };
    let (task, stream, timestamp) =
        (task.parse().ok()?, stream.parse().ok()?, timestamp.parse().ok()?);
    Some(Parsed { operator, name, task, stream, timestamp })
}
