//! The exception for each kind of error.

use despina::{Error, ErrorKind};
use pyo3::{PyErr, import_exception};

import_exception!(despina._errors, Corrupted);
import_exception!(despina._errors, Fail);
import_exception!(despina._errors, InvalidArgument);
import_exception!(despina._errors, InvalidGraph);
import_exception!(despina._errors, OutOfMemory);
import_exception!(despina._errors, Unsupported);

pub fn to_exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::InvalidModel => InvalidGraph::new_err(message),
        ErrorKind::Unsupported => Unsupported::new_err(message),
        ErrorKind::InvalidInput => InvalidArgument::new_err(message),
        ErrorKind::OutOfMemory => OutOfMemory::new_err(message),
        ErrorKind::Corrupted => Corrupted::new_err(message),
        _ => Fail::new_err(message),
    }
}
