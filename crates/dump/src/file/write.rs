//! Turns records into named files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use despina_tensor::{DType, Result, Tensor};

use super::{csv_rows, format, names, table};
use crate::{Batch, DumpRecord, DumpTensor, Sink};

/// Where files go: to a disk, or to a program's callback. Paths are absolute.
pub trait Outlet: Send {
    /// Takes a folder for one dump alone, unless another has it.
    fn claim(&mut self, _folder: &Path) -> Result<bool> {
        Ok(true)
    }

    /// A new file, whole or not at all.
    fn write(&mut self, path: &Path, parts: &[&[u8]]) -> Result<()>;

    /// More lines for a file that may be new, all or none.
    fn append(&mut self, path: &Path, parts: &[&[u8]]) -> Result<()>;
}

pub struct Files<O> {
    outlet: O,
    root: PathBuf,
    began: SystemTime,
    /// Under the root. It is claimed for the first file.
    folder: Option<PathBuf>,
    /// The tables that have their heading, and may get more rows.
    open_tables: HashSet<PathBuf>,
}

impl<O: Outlet> Files<O> {
    pub fn new(outlet: O, root: &Path) -> Result<Self> {
        let (root, began) = (std::path::absolute(root)?, SystemTime::now());
        Ok(Self { outlet, root, began, folder: None, open_tables: HashSet::new() })
    }

    fn folder_of(&mut self, record: &DumpRecord) -> Result<PathBuf> {
        // Dumps that begin in one second get the seconds after it.
        while self.folder.is_none() {
            let folder = self.root.join(names::time_folder(self.began));
            self.folder = self.outlet.claim(&folder)?.then_some(folder);
            self.began += Duration::from_secs(1);
        }
        Ok(self.folder.as_ref().expect("claimed above").join(names::folder(record)))
    }

    fn write_record(&mut self, record: &DumpRecord) -> Result<()> {
        let (folder, mut name) = (self.folder_of(record)?, names::file(record));
        if name.len() > names::MAX_NAME {
            let digits = record.timestamp.to_string();
            let row = csv_rows([vec![digits.clone(), name]]);
            self.outlet.append(&folder.join(names::MAPPING), &[&row])?;
            name = digits;
        }
        self.outlet.write(&folder.join(name), &format::parts(&format::header(record), record))
    }

    fn write_table(&mut self, Batch { records, is_last }: &Batch) -> Result<()> {
        let path = self.folder_of(&records[0])?.join(names::STATISTICS);
        let (heading, rows) = (table::HEADING.as_bytes(), table::rows(records));
        let is_open = if *is_last {
            self.open_tables.remove(&path)
        } else {
            self.open_tables.contains(&path)
        };
        match (is_open, is_last) {
            (true, _) => self.outlet.append(&path, &[&rows]),
            (false, true) => self.outlet.write(&path, &[heading, &rows]),
            (false, false) => {
                self.outlet.append(&path, &[heading, &rows])?;
                self.open_tables.insert(path);
                Ok(())
            }
        }
    }
}

impl<O: Outlet> Sink for Files<O> {
    fn accept(&mut self, batch: Batch) -> Result<()> {
        let mut tensors = batch.records.iter().flat_map(|r| r.inputs.iter().chain(&r.outputs));
        if tensors.any(|tensor| tensor.statistics.is_some()) {
            return self.write_table(&batch);
        }
        for record in &batch.records {
            self.write_record(record)?;
            if record.overflow {
                self.write_record(&status_of(record)?)?;
            }
        }
        Ok(())
    }

    fn folder(&self) -> Option<PathBuf> {
        self.folder.clone()
    }
}

/// The record of 2,048 bytes with which an NPU says that an AI Core has overflowed.
fn status_of(record: &DumpRecord) -> Result<DumpRecord> {
    /// In words of 8 bytes.
    const CORE_INFO: usize = 32;
    const CORE_STATUS: usize = 128;
    /// Readers take any status but zero for an overflow.
    const OVERFLOW: u64 = 32;
    let mut words = [0u64; 256];
    let model_id = record.run.as_ref().map_or(65535, |run| run.model_id);
    words[CORE_INFO..][..3].copy_from_slice(&[model_id, record.stream.into(), record.task]);
    words[CORE_STATUS + 2] = OVERFLOW;
    let (dtype, shape) = (DType::U8, vec![size_of_val(&words)]);
    let values = Some(Tensor::from_bytes(dtype, &shape, &words.map(u64::to_le_bytes).concat())?);
    let status =
        DumpTensor { name: "status".into(), slot: 0, dtype, shape, values, statistics: None };
    let [operator, name] = names::STATUS.map(String::from);
    let DumpRecord { device, stream, task, timestamp, .. } = *record;
    let (run, outputs) = (record.run.clone(), vec![status]);
    Ok(DumpRecord {
        operator,
        name,
        run,
        device,
        stream,
        task,
        timestamp,
        outputs,
        ..DumpRecord::default()
    })
}
