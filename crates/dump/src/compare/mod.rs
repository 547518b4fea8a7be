//! Holds the tensors of one run to those of another, and finds the first operator that goes wrong.

mod html;
mod matching;
mod metrics;
mod quantized;
mod report;
mod trace;
mod walk;

pub use metrics::Metrics;
pub use report::{Report, scientific};
pub use trace::{Node, Trace};
pub use walk::{Comparison, Limits, Row, State, Unmatched, Verdict};
