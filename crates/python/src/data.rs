//! Strings, sequences, maps and optionals, in the forms that ONNX Runtime's users know.

use std::sync::Arc;

use despina::{Container, DType, Datum, DatumView, Tensor, TensorInfo};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyList, PyTuple};

use crate::arrays::{DenseArray, into_array};
use crate::errors::{InvalidArgument, to_exception};

pub enum Input<'py> {
    Lent(DenseArray<'py>),
    Copied(Datum),
}

impl<'py> Input<'py> {
    /// `info` is absent for a name that the model lacks, which the run will refuse.
    pub fn new(name: &str, info: Option<&TensorInfo>, value: &Bound<'py, PyAny>) -> PyResult<Self> {
        match info.map(|info| (info.container, info.dtype)) {
            None => Ok(Self::Copied(Datum::None)),
            Some((Container::Tensor, dtype)) if dtype != DType::String => {
                DenseArray::new(name, value).map(Self::Lent)
            }
            Some((container, dtype)) => datum(name, container, dtype, value).map(Self::Copied),
        }
    }

    pub fn view(&self) -> PyResult<DatumView<'_>> {
        Ok(match self {
            Self::Lent(array) => DatumView::Tensor(array.view()?),
            Self::Copied(datum) => DatumView::Datum(datum),
        })
    }
}

fn datum(name: &str, container: Container, dtype: DType, value: &Bound<PyAny>) -> PyResult<Datum> {
    let refusal = |wanted: &str| {
        let found = value.get_type();
        InvalidArgument::new_err(format!(
            "input {name:?} needs a {wanted}, and was given a {found}"
        ))
    };
    let items = |container| {
        if !value.is_instance_of::<PyList>() && !value.is_instance_of::<PyTuple>() {
            return Err(refusal("list"));
        }
        let items = value.try_iter()?.map(|item| datum(name, container, dtype, &item?));
        items.collect::<PyResult<_>>().map(Datum::Sequence)
    };
    match container {
        Container::OptionalTensor | Container::OptionalSequence if value.is_none() => {
            Ok(Datum::None)
        }
        Container::Sequence | Container::OptionalSequence => items(Container::Tensor),
        Container::MapSequence(keys) => items(Container::Map(keys)),
        Container::Map(key_type) => {
            // ONNX Runtime also takes the one map inside a list.
            let only = value.cast::<PyList>().ok().filter(|list| list.len() == 1);
            let map = only.map_or_else(|| Ok(value.clone()), |list| list.get_item(0))?;
            let map = map.cast::<PyDict>().map_err(|_| refusal("dict"))?;
            let column = |list: Bound<PyList>, dtype: DType| {
                let numpy_type = if dtype == DType::String { "object" } else { dtype.name() };
                let array = numpy(value.py())?.call_method1("array", (list, numpy_type))?;
                tensor(name, dtype, &array).map(Arc::new)
            };
            Ok(Datum::Map {
                keys: column(map.keys(), key_type)?,
                values: column(map.values(), dtype)?,
            })
        }
        _ => tensor(name, dtype, value).map(Datum::from),
    }
}

fn numpy(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("numpy")
}

fn tensor(name: &str, dtype: DType, value: &Bound<PyAny>) -> PyResult<Tensor> {
    if dtype != DType::String {
        return DenseArray::new(name, value)?.view()?.to_tensor().map_err(to_exception);
    }
    let array = numpy(value.py())?.call_method1("asarray", (value, "object"))?;
    let text = |item: PyResult<Bound<PyAny>>| {
        let item = item?;
        let text = match item.cast::<PyBytes>() {
            Ok(bytes) => String::from_utf8(bytes.as_bytes().into()).ok(),
            Err(_) => item.extract().ok(),
        };
        let refusal =
            || format!("input {name:?} must hold strings or UTF-8 bytes, and has {item:?}");
        text.ok_or_else(|| InvalidArgument::new_err(refusal()))
    };
    let strings = array.getattr("flat")?.try_iter()?.map(text).collect::<PyResult<_>>()?;
    Tensor::from_strings(&array.getattr("shape")?.extract::<Vec<_>>()?, strings)
        .map_err(to_exception)
}

pub fn into_python(py: Python<'_>, datum: Datum) -> PyResult<Bound<'_, PyAny>> {
    match datum {
        Datum::Sequence(items) => {
            let items = items.into_iter().map(|item| into_python(py, item));
            Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
        }
        Datum::Map { keys, values } => {
            let pairs = elements(py, &keys)?.into_iter().zip(elements(py, &values)?);
            Ok(pairs.into_py_dict(py)?.into_any())
        }
        Datum::Tensor(tensor) if tensor.dtype() == DType::String => {
            let flat = numpy(py)?.call_method1("array", (elements(py, &tensor)?, "object"))?;
            flat.call_method1("reshape", (tensor.shape(),))
        }
        Datum::None => Ok(py.None().into_bound(py)),
        tensor => into_array(py, tensor.into_tensor().map_err(to_exception)?),
    }
}

/// As Python's own numbers or strings. A classifier gives a map for each row, so the usual types
/// do without an array.
fn elements<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Bound<'py, PyList>> {
    match tensor.dtype() {
        DType::String => PyList::new(py, tensor.strings().map_err(to_exception)?),
        DType::I64 => PyList::new(py, tensor.as_slice::<i64>().map_err(to_exception)?),
        DType::F32 => PyList::new(py, tensor.as_slice::<f32>().map_err(to_exception)?),
        _ => {
            let array = into_array(py, tensor.view().to_tensor().map_err(to_exception)?)?;
            Ok(array.call_method0("tolist")?.cast_into()?)
        }
    }
}
