//! Reading and writing ONNX's messages.

mod attributes;
mod control;
mod export;
mod external;
mod flatten;
mod import;
mod order;
mod proto;
mod signature;
mod tensors;
mod types;
mod unsupported;

pub(crate) use export::export;
pub(crate) use external::External;
pub use import::STRUCTURAL;
pub(crate) use import::import;
pub use proto::*;
pub(crate) use tensors::{Tensors, stored_form};
