//! From the steps of a run to the records of a dump.

mod choice;
mod script;
mod take;
mod watcher;

pub use choice::Choice;
pub use script::Script;
pub use take::{Side, Take};
pub use watcher::{Constants, Overflow, Watcher};
