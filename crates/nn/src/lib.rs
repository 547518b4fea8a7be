//! Single operators with PyTorch's meaning, on strided tensors in the caller's memory.
//!
//! An operator is a function that adds the engine's own operators to a [`Graph`]. That is fused,
//! lowered and planned as a model is, which gives an [`Operation`] that runs without allocating.

mod families;
mod graph;
mod operation;
mod promotion;
mod results;
mod scalar;
mod shapes;
mod view;

pub use despina_ops::{Host, Wire};
pub use despina_runtime::host;
pub use families::*;
pub use graph::{Graph, InPlace, MAX_TENSORS, Output};
pub use operation::{Memory, Operation};
pub use promotion::Term;
pub use scalar::Scalar;
pub use view::View;
