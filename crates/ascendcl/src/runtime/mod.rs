//! `aclrt*`.

mod callbacks;
mod context;
mod device;
mod event;
pub mod exception;
mod memory;
mod stream;

pub use context::Context;
pub use device::{machine, shut_down};
pub use stream::LaunchStream;
