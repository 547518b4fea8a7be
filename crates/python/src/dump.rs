//! Dumps, their files, and timelines.

use std::num::NonZero;
use std::path::PathBuf;

use despina::{DumpConfig, DumpRecord, DumpSelection, DumpTensor, Error, ErrorKind, Statistics};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::into_array;
use crate::errors::to_exception;

#[pyclass(frozen, module = "despina._native")]
pub struct Dump(pub despina::Dump);

#[derive(FromPyObject)]
enum Target {
    Folder(PathBuf),
    Callback(Py<PyAny>),
}

#[pymethods]
impl Dump {
    #[new]
    #[pyo3(signature = (target, *, content, mode, layers, steps, every, all_nodes, md5))]
    #[expect(clippy::too_many_arguments)]
    fn new(
        target: Target,
        content: &str,
        mode: &str,
        layers: Vec<String>,
        steps: &str,
        every: NonZero<u64>,
        all_nodes: bool,
        md5: bool,
    ) -> PyResult<Self> {
        let start = || {
            let mut config = DumpConfig::default();
            config.content = parse("content", content)?;
            config.mode = parse("mode", mode)?;
            config.steps = parse("steps", steps)?;
            config.selections = vec![DumpSelection { model: None, layers }];
            (config.every, config.all_nodes, config.md5, config.failures) =
                (every, all_nodes, md5, true);
            match target {
                Target::Folder(folder) => despina::Dump::to_folder(folder, config),
                Target::Callback(callback) => {
                    despina::Dump::to_callback(move |record| deliver(&callback, record), config)
                }
            }
        };
        start().map(Self).map_err(to_exception)
    }

    /// The number of records, their folder, and the warnings.
    fn finish(&self, py: Python<'_>) -> PyResult<(u64, Option<PathBuf>, Vec<String>)> {
        let summary = py.detach(|| self.0.finish()).map_err(to_exception)?;
        Ok((summary.records, summary.folder, summary.warnings))
    }
}

fn parse<T: std::str::FromStr<Err = Error>>(argument: &str, text: &str) -> despina::Result<T> {
    text.parse().map_err(|error: Error| Error::new(error.kind(), format!("{argument}: {error}")))
}

fn deliver(callback: &Py<PyAny>, record: DumpRecord) -> despina::Result<()> {
    Python::attach(|py| {
        let called = fields(py, record).and_then(|fields| callback.call1(py, (fields,)));
        called
            .map(drop)
            .map_err(|error| Error::new(ErrorKind::Io, format!("the callback raised {error}")))
    })
}

/// Those of the package's `DumpRecord`.
fn fields(py: Python<'_>, record: DumpRecord) -> PyResult<Bound<'_, PyDict>> {
    let (fields, statistics) = (PyDict::new(py), PyDict::new(py));
    for (side, tensors) in [("inputs", record.inputs), ("outputs", record.outputs)] {
        let arrays = PyDict::new(py);
        for DumpTensor { name, slot, values, statistics: found, .. } in tensors {
            let name = if name.is_empty() { slot.to_string() } else { name };
            if let Some(values) = values {
                arrays.set_item(&name, into_array(py, values)?)?;
            }
            if let Some(found) = found {
                statistics.set_item(&name, statistics_fields(py, found)?)?;
            }
        }
        fields.set_item(side, arrays)?;
    }
    fields.set_item("statistics", statistics)?;
    fields.set_item("operator", record.operator)?;
    fields.set_item("name", record.name)?;
    fields.set_item("nodes", record.nodes)?;
    fields.set_item("model", record.run.as_ref().map(|run| &run.model))?;
    fields.set_item("run", record.run.as_ref().map(|run| run.index))?;
    fields.set_item("unfused", record.unfused)?;
    fields.set_item("overflow", record.overflow)?;
    fields.set_item("failure", record.failure)?;
    Ok(fields)
}

fn statistics_fields(py: Python<'_>, found: Statistics) -> PyResult<Bound<'_, PyDict>> {
    let fields = PyDict::new(py);
    for (name, value) in
        [("max", found.max), ("min", found.min), ("mean", found.mean), ("l2", Some(found.l2))]
    {
        fields.set_item(name, value)?;
    }
    for (name, count) in [
        ("count", found.count),
        ("negative", found.negative),
        ("positive", found.positive),
        ("zero", found.zero),
        ("nan", found.nan),
        ("negative_infinite", found.negative_infinite),
        ("positive_infinite", found.positive_infinite),
    ] {
        fields.set_item(name, count)?;
    }
    fields.set_item("md5", found.md5)?;
    Ok(fields)
}

/// Each file, with why any of its tensors cannot be read.
#[pyfunction]
pub fn list_dump(py: Python<'_>, path: PathBuf) -> PyResult<Vec<(PathBuf, Vec<String>)>> {
    let files = py.detach(|| despina::DumpFile::list(path)).map_err(to_exception)?;
    Ok(files.iter().map(|file| (file.path().into(), file.unreadable().into())).collect())
}

#[pyfunction]
pub fn read_dump_file(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyDict>> {
    fields(py, py.detach(|| despina::DumpFile::open(path)?.read()).map_err(to_exception)?)
}

#[pyclass(frozen, module = "despina._native")]
pub struct Timeline(pub despina::Timeline);

#[pymethods]
impl Timeline {
    #[new]
    fn new() -> Self {
        Self(despina::Timeline::new())
    }

    /// Returns how many runs it had no room for.
    fn write(&self, py: Python<'_>, path: PathBuf) -> PyResult<usize> {
        py.detach(|| self.0.write(path)).map_err(to_exception)?;
        Ok(self.0.dropped_runs())
    }
}
