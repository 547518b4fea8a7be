//! Reading and writing ONNX's messages.

mod export;
mod external;
mod import;
mod order;
mod proto;
mod signature;
mod tensors;
mod unsupported;

pub(crate) use export::export;
pub(crate) use external::External;
pub(crate) use import::import;
pub use proto::*;
pub(crate) use tensors::Tensors;
