//! Checks for silent data corruption.

mod rule;

pub use rule::{
    AverageRule, AverageState, Cause, Finding, JumpRule, JumpState, Limits, Response, Settings,
    Verdict,
};
