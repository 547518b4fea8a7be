//! Triton's model repository: what lies on disk, and which of it is being served.

mod catalog;
mod checksum;
mod fingerprint;
mod folder;
mod layout;
mod lifecycle;
mod loading;
mod mirror;
mod peers;
mod plan;

pub use catalog::{IndexEntry, ModelState};
pub(crate) use folder::ModelFolder;
pub use lifecycle::LoadOptions;
pub(crate) use lifecycle::Repository;
pub use mirror::Mirror;
pub(crate) use peers::Peers;

/// A model's place in the server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Id {
    name: String,
    /// With namespacing, the position of its repository. Otherwise 0.
    namespace: usize,
}
