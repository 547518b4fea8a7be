//! Reading and writing ONNX's messages.

mod attributes;
mod branch;
mod control;
mod export;
mod external;
mod flatten;
mod import;
mod node;
mod order;
mod proto;
mod signature;
mod tensors;
mod types;
mod unsupported;

pub(crate) use export::export;
pub(crate) use external::{DataFiles, External};
pub use import::STRUCTURAL;
pub(crate) use import::import;
pub(crate) use node::{canonical, count_operators};
pub use proto::*;
pub(crate) use tensors::{Tensors, stored_form};
pub use unsupported::{Missing, Survey};
