//! `aclmdl*`.

mod config;
mod dataset;
mod description;
mod execute;
mod failed_node;
mod gears;
mod load;
mod signature;
mod weights;

pub use load::count;
