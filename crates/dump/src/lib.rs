//! Observers that record what a run did.

mod profile;

pub use profile::{Profile, StepProfile};
