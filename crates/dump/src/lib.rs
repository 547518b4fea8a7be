//! Observers that record what a run did, the files that they write, and the comparison of two records.

pub mod compare;
mod config;
mod file;
mod numbers;
mod profile;
mod queue;
mod record;
mod statistics;
mod timeline;
mod watch;

pub use config::{DumpConfig, DumpContent, DumpMode, DumpSelection, DumpSteps};
pub use file::{Disk, DumpFile, Files, Outlet};
pub use numbers::for_each_block;
pub use profile::{Profile, StepProfile};
pub use queue::{Batch, DumpSummary, Queue, Sink};
pub use record::{DumpRecord, DumpRun, DumpTensor, Rounding};
pub use statistics::Statistics;
pub use timeline::{TimedRun, Timeline};
pub use watch::{Choice, Constants, Overflow, Script, Side, Take, Watcher};
