//! Kernels that work along an axis: reductions, running totals and selections.
//!
//! They take `float32`, `float64`, `int64` or `uint64`, to which every other number widens.

mod extreme;
pub(crate) mod fold;
mod lanes;
mod number;
mod reduce;
mod scan;
mod top;

pub use extreme::Extreme;
pub use lanes::Lanes;
pub(crate) use lanes::{BAND, for_each_item};
pub(crate) use number::Number;
pub use reduce::{Reducer, Reduction};
pub use scan::{Accumulation, Scan};
pub use top::Top;
