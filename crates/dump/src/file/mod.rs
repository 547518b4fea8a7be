//! Dumps as files, in the format and the folder layout of Ascend's.

mod disk;
mod format;
mod names;
mod read;
mod table;
mod write;

pub use disk::Disk;
pub(crate) use names::plain;
pub use read::DumpFile;
pub(crate) use read::in_order;
pub(crate) use table::{csv_rows, inert, number};
pub use write::{Files, Outlet};
