//! The file of one operator in a dump.

use std::fs;
use std::sync::LazyLock;

use despina::{DumpFile, Statistics};
use tempfile::NamedTempFile;

pub fn run(input: &[u8]) -> bool {
    static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());
    fs::write(FILE.path(), input).unwrap();
    let Ok(record) = DumpFile::open(FILE.path()).and_then(DumpFile::read) else { return false };
    for tensor in record.inputs.iter().chain(&record.outputs) {
        let values = tensor.values.as_ref().unwrap();
        assert!(values.shape() == tensor.shape && values.bytes().len() <= input.len());
        Statistics::of(values.view());
    }
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::fixtures("crates/despina/tests/models/convnet.v1.dump", "")
}
