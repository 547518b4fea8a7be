//! NumPy arrays as tensors and tensors as NumPy arrays, without copies.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr::null_mut;
use std::slice;

use despina::{DType, Tensor, TensorView};
use numpy::npyffi::{
    self, NPY_ARRAY_CARRAY_RO, NPY_ARRAY_NOTSWAPPED, NPY_ARRAY_WRITEABLE, NPY_TYPES, NpyTypes,
    PY_ARRAY_API, npy_intp,
};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;

use crate::errors::{InvalidArgument, to_exception};

/// An array that is row-major, aligned and in the machine's byte order.
pub struct DenseArray<'py> {
    array: Bound<'py, PyUntypedArray>,
    dtype: DType,
    /// A copy, since another thread may assign to the array's `shape` during a run.
    shape: Vec<usize>,
}

impl<'py> DenseArray<'py> {
    /// Takes whatever `numpy.asarray` takes, and copies it only if it is stored in another way.
    pub fn new(name: &str, value: &Bound<'py, PyAny>) -> PyResult<Self> {
        let (py, flags) = (value.py(), NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED);
        // SAFETY: `value` is a live object, the type and the context may be null, and the call
        // returns a new reference or null with an exception set.
        let array = unsafe {
            let array = PY_ARRAY_API.PyArray_CheckFromAny(
                py,
                value.as_ptr(),
                null_mut(),
                0,
                0,
                flags,
                null_mut(),
            );
            Bound::from_owned_ptr_or_err(py, array)
        };
        let array = array?.cast_into::<PyUntypedArray>()?;
        let Some(dtype) = element_type(&array.dtype())? else {
            return Err(InvalidArgument::new_err(format!(
                "input {name:?} must hold numbers or booleans of an ONNX type; it is a {} of {}",
                value.get_type().name()?,
                array.dtype()
            )));
        };
        Ok(Self { shape: array.shape().to_vec(), array, dtype })
    }

    pub fn view(&self) -> PyResult<TensorView<'_>> {
        let bytes = match self.array.len() * self.array.dtype().itemsize() {
            0 => &[],
            // SAFETY: the array is contiguous, so it owns this many bytes, and our reference
            // keeps them from being freed or resized. As with NumPy's own functions, the caller
            // must not write to an input from another thread while it is in use.
            len => unsafe {
                let fields = npyffi::_PyArray_GET_ITEM_DATA(self.array.as_array_ptr());
                slice::from_raw_parts((*fields).data.cast::<u8>(), len)
            },
        };
        TensorView::from_bytes(self.dtype, &self.shape, bytes).map_err(to_exception)
    }
}

fn is_from_ml_dtypes(dtype: DType) -> bool {
    dtype == DType::BF16 || dtype.bits() < 8 || (dtype.bits() == 8 && dtype.is_float())
}

fn element_type(descr: &Bound<'_, PyArrayDescr>) -> PyResult<Option<DType>> {
    if descr.num() >= NPY_TYPES::NPY_USERDEF as c_int {
        let name = descr.typeobj().name()?;
        return Ok(DType::ALL
            .iter()
            .copied()
            .find(|&dtype| is_from_ml_dtypes(dtype) && name == dtype.name()));
    }
    let of_kind: &[DType] = match descr.kind() {
        b'b' => &[DType::Bool],
        b'u' => &[DType::U8, DType::U16, DType::U32, DType::U64],
        b'i' => &[DType::I8, DType::I16, DType::I32, DType::I64],
        b'f' => &[DType::F16, DType::F32, DType::F64],
        _ => &[],
    };
    Ok(of_kind.iter().copied().find(|dtype| dtype.size() == descr.itemsize()))
}

fn descriptor(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    match dtype {
        // Imported on first use, to keep it out of the load time of every other model.
        _ if is_from_ml_dtypes(dtype) => {
            PyArrayDescr::new(py, py.import(intern!(py, "ml_dtypes"))?.getattr(dtype.name())?)
        }
        _ => PyArrayDescr::new(py, dtype.name()),
    }
}

/// The `base` of an output array, which keeps its elements alive.
#[pyclass(frozen, module = "despina._native")]
struct OutputMemory {
    _tensor: Tensor,
}

/// A writable array over the tensor's own memory.
pub fn into_array(py: Python<'_>, mut tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    let descr = descriptor(py, tensor.dtype())?;
    let mut shape: Vec<_> = tensor.shape().iter().map(|&axis| axis as npy_intp).collect();
    let data = tensor.bytes_mut().as_mut_ptr();
    let owner = Bound::new(py, OutputMemory { _tensor: tensor })?;
    // SAFETY: `data` holds `shape` row-major elements of this type. They are on the heap, so they
    // did not move with the tensor, and only the array can reach them now. It keeps `owner` alive
    // as its base. NumPy copies `shape`, and takes over both references even when it fails.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descr.into_dtype_ptr(),
            shape.len() as c_int,
            shape.as_mut_ptr(),
            null_mut(),
            data.cast(),
            NPY_ARRAY_WRITEABLE,
            null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}
