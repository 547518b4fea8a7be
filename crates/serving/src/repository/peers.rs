//! How one model reaches the others.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use super::{Repository, layout};
use crate::{Model, Result, failure};

/// The server, as seen from one model. It does not keep the server alive.
#[derive(Clone)]
pub(crate) struct Peers {
    pub(super) repository: Weak<Repository>,
    /// Where names are sought first.
    pub(super) namespace: usize,
}

impl Peers {
    pub fn repository(&self) -> Result<Arc<Repository>> {
        self.repository.upgrade().ok_or_else(|| failure!(Unavailable, "the server has stopped"))
    }

    /// As seen from the repository whose path is `namespace`, if there is one.
    pub fn within(&self, namespace: &str) -> Result<Self> {
        let repository = self.repository()?;
        let settings = &repository.context.settings;
        let is_named = |root: &PathBuf| Path::new(&*settings.name_of(root)) == namespace;
        let named = layout::roots(settings).iter().position(is_named);
        let namespace = named.filter(|_| settings.namespacing).unwrap_or(self.namespace);
        Ok(Self { namespace, ..self.clone() })
    }

    /// A negative `version` is the highest.
    pub fn model(&self, name: &str, version: i64) -> Result<Arc<Model>> {
        self.repository()?.model(name, u64::try_from(version).ok(), Some(self.namespace))
    }
}
