//! Element types, concrete and symbolic shapes, tensors, and the memory under them.

pub mod allocator;
pub mod budget;
mod datum;
mod dim;
mod dtype;
mod error;
pub mod file;
pub mod memory;
pub mod npy;
pub mod shape;
mod strided;
mod tensor;

pub use datum::{Container, Datum, DatumView};
pub use dim::{Bindings, Dim};
pub use dtype::{DType, Element};
pub use error::{Context, Error, ErrorKind, Result, contain};
pub use memory::{ALIGNMENT, Buffer};
pub use strided::{Layout, StridedView};
pub use tensor::{Tensor, TensorView};
