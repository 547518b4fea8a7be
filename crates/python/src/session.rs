//! A loaded model. Loading and running happen detached from the interpreter.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use despina::{Axis, Container, Model, Options, Outcome, RunOptions, TensorInfo};
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::PyDict;

use crate::data::{Input, into_python};
use crate::dump::{Dump, Timeline};
use crate::errors::to_exception;

/// A boolean that a run can watch without the interpreter.
#[pyclass(frozen, module = "despina._native")]
#[derive(Default)]
pub struct Flag(AtomicBool);

#[pymethods]
impl Flag {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn get(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    fn set(&self, value: bool) {
        self.0.store(value, Ordering::Relaxed);
    }
}

#[derive(FromPyObject)]
enum Source {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

#[derive(IntoPyObject)]
enum PyAxis<'a> {
    Fixed(usize),
    Open(Option<&'a str>),
}

/// A name, what holds the elements, their NumPy type, and the shape.
type Description<'a> = (&'a str, String, &'static str, Vec<PyAxis<'a>>);

/// As ONNX writes it, with `{}` for the type of a tensor.
fn holder(container: Container) -> String {
    match container {
        Container::Sequence => "seq({})".into(),
        Container::OptionalTensor => "optional({})".into(),
        Container::OptionalSequence => "optional(seq({}))".into(),
        Container::Map(keys) => format!("map({keys},{{}})"),
        Container::MapSequence(keys) => format!("seq(map({keys},{{}}))"),
        _ => "{}".into(),
    }
}

fn describe(tensor: &TensorInfo) -> Description<'_> {
    let shape = tensor.shape.iter().map(|axis| match axis {
        Axis::Fixed(size) => PyAxis::Fixed(*size),
        Axis::Open(name) => PyAxis::Open(name.as_deref()),
    });
    (&tensor.name, holder(tensor.container), tensor.dtype.name(), shape.collect())
}

#[pyclass(frozen, module = "despina._native")]
pub struct Session(
    despina::Session,
    /// It keeps the bytes of a model from memory, which the session or a dump may read again.
    #[expect(dead_code)]
    Option<Model>,
);

impl Session {
    fn log_incidents(&self, py: Python<'_>) -> PyResult<()> {
        for incident in self.0.take_incidents() {
            let logger = py.import("logging")?.call_method1("getLogger", ("despina.check",))?;
            let level = if incident.outcome == Outcome::FalseAlarm { "info" } else { "warning" };
            logger
                .call_method1(level, (format!("model {:?}: {incident}", self.0.model().name()),))?;
        }
        Ok(())
    }
}

#[pymethods]
impl Session {
    #[new]
    #[pyo3(signature = (source, *, threads, precision, check, fusion, skip_padding, axis_sizes, seed))]
    #[expect(clippy::too_many_arguments)]
    fn new(
        py: Python<'_>,
        source: Source,
        threads: usize,
        precision: Option<&str>,
        check: Option<&str>,
        fusion: bool,
        skip_padding: bool,
        axis_sizes: BTreeMap<String, usize>,
        seed: Option<u64>,
    ) -> PyResult<Self> {
        let load = || {
            let options = Options::new().threads(threads).fusion(fusion).skip_padding(skip_padding);
            let precision = precision.map(str::parse).transpose()?;
            let options = precision.into_iter().fold(options, Options::precision);
            let options =
                check.map(str::parse).transpose()?.into_iter().fold(options, Options::check);
            let options = axis_sizes
                .iter()
                .fold(options, |options, (name, &size)| options.axis_size(name, size));
            let options = seed.into_iter().fold(options, Options::seed);
            let from_memory = matches!(source, Source::Bytes(_));
            let model = match source {
                Source::Bytes(bytes) => Model::from_bytes(bytes, &options)?,
                Source::Path(path) => Model::open(path, &options)?,
            };
            Ok(Self(model.load()?, from_memory.then_some(model)))
        };
        py.detach(load).map_err(to_exception)
    }

    fn precision_warning(&self) -> Option<String> {
        self.0.model().precision_warning()
    }

    fn inputs(&self) -> Vec<Description<'_>> {
        self.0.model().inputs().iter().map(describe).collect()
    }

    fn outputs(&self) -> Vec<Description<'_>> {
        self.0.model().outputs().iter().map(describe).collect()
    }

    /// The fields of ONNX Runtime's `ModelMetadata`.
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (metadata, fields) = (self.0.model().metadata(), PyDict::new(py));
        fields.set_item("producer_name", &metadata.producer_name)?;
        fields.set_item("graph_name", &metadata.graph_name)?;
        fields.set_item("graph_description", &metadata.graph_description)?;
        fields.set_item("domain", &metadata.domain)?;
        fields.set_item("description", &metadata.description)?;
        fields.set_item("version", metadata.model_version)?;
        fields.set_item("custom_metadata_map", &metadata.custom)?;
        Ok(fields)
    }

    /// No output names means every output.
    fn run<'py>(
        &self,
        py: Python<'py>,
        output_names: Vec<PyBackedStr>,
        inputs: Vec<(PyBackedStr, Bound<'py, PyAny>)>,
        terminate: Option<&Flag>,
        dumps: Vec<Py<Dump>>,
        timeline: Option<&Timeline>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let info = |name: &str| self.0.model().inputs().iter().find(|info| info.name == name);
        let arrays =
            inputs.iter().map(|(name, value)| Ok((&**name, Input::new(name, info(name), value)?)));
        let arrays = arrays.collect::<PyResult<Vec<_>>>()?;
        let views = arrays.iter().map(|(name, array)| Ok((*name, array.view()?)));
        let views = views.collect::<PyResult<Vec<_>>>()?;
        let output_names: Vec<&str> = output_names.iter().map(|name| &**name).collect();
        let outputs = py.detach(|| {
            let mut timed = timeline.map(|timeline| timeline.0.run());
            let mut options =
                dumps.iter().fold(RunOptions::new(), |all, one| all.dump(&one.get().0));
            if let Some(timed) = &mut timed {
                options = options.observer(timed);
            }
            if !output_names.is_empty() {
                options = options.outputs(&output_names);
            }
            if let Some(Flag(terminate)) = terminate {
                options = options.cancel(terminate);
            }
            self.0.run_data(&views, options)
        });
        self.log_incidents(py)?;
        outputs.map_err(to_exception)?.into_iter().map(|datum| into_python(py, datum)).collect()
    }
}
