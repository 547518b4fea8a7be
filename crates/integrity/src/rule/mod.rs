//! The feature-value rule: one number stands for a tensor, and is compared with its own past.
//!
//! Each form has a `judge`, which changes nothing, and a `check`, which also updates the state.
//! Neither allocates.

mod average;
mod finding;
mod jump;
mod settings;

pub use average::{AverageRule, AverageState};
pub use finding::{Cause, Finding, Verdict};
pub use jump::{JumpRule, JumpState};
pub use settings::{Limits, Response, Settings};
