//! Checks for silent data corruption, the recovery from it, and the faults that test both.

mod alarm;
mod checker;
pub mod inject;
mod journal;
mod ledger;
mod level;
mod rule;
mod scrubber;
pub mod selftest;
mod strikes;
mod verify;
mod watch;

pub use checker::{Attempt, Checker};
pub use journal::{Incident, Journal, Outcome, Symptom};
pub use ledger::WeightMemory;
pub use level::Check;
pub use rule::{
    AverageRule, AverageState, Cause, Finding, JumpRule, JumpState, Limits, Response, Settings,
    Verdict,
};
pub use strikes::{CoreRecord, core_records};
