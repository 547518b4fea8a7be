//! Kernels that rescale elements by a statistic of their neighbours.

mod channels;
mod layer;
mod local;
mod softmax;

pub use channels::{GroupNorm, scale_channels};
pub use layer::RowNorm;
pub use local::LocalResponse;
pub use softmax::{log_softmax, softmax};
