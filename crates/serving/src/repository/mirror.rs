//! Repositories that lie elsewhere, and are read through a local copy.

use std::path::Path;
use std::sync::Arc;

use super::plan::Plan;
use super::{Id, Repository, layout};
use crate::config::ModelConfig;
use crate::{Model, Result};

/// Keeps a folder like a remote repository. Its calls block.
///
/// A *part* is an entry of a model's folder, such as `config.pbtxt` or `1`.
pub trait Mirror: Send + Sync {
    /// Where the repository is, as its user wrote it.
    fn address(&self) -> &str;

    fn folder(&self) -> &Path;

    /// Lists the repository. The folder then has one for each model, and no others.
    fn refresh(&self) -> Result<()>;

    /// Makes the `chosen` parts of a model what they were when listed: all, or on a failure none.
    /// Every subfolder is there afterwards, though it may be empty.
    fn fetch(&self, model: &str, chosen: &dyn Fn(&str) -> bool) -> Result<()>;

    /// Empties the `chosen` parts.
    fn forget(&self, model: &str, chosen: &dyn Fn(&str) -> bool) -> Result<()>;
}

impl Repository {
    /// Frees the disk of an unloaded model. A Python model may read its files until it has ended.
    pub(super) fn forget(&self, retired: &[Arc<Model>]) {
        let Some(model) = retired.first() else { return };
        let root = model.folder_path().parent();
        if let Some(mirror) = root.and_then(|root| self.context.settings.mirror_in(root))
            && retired.iter().all(|model| model.config().backend != "python")
        {
            // It fails if the model has left the repository, and then its files are gone already.
            drop(mirror.forget(model.name(), &|_| true));
        }
    }

    /// Fetches what a load needs. A bucket may hold years of versions, of which one is served.
    pub(super) fn fetch(
        &self,
        mirror: &dyn Mirror,
        id: &Id,
        given: Option<&ModelConfig>,
    ) -> Result<()> {
        mirror.fetch(&id.name, &|part| layout::version_number(part).is_none())?;
        let (folder, settings) = (mirror.folder().join(&id.name), &self.context.settings);
        // The load will say what is wrong.
        let Ok((config, _, mut versions)) =
            Plan::choose(&id.name, &folder, given.cloned(), settings)
        else {
            return Ok(());
        };
        // A checksum may name a file of any version.
        let needs_all = config.model_repository_agents.is_some();
        let is_spare = |versions: &[u64], part: &str| {
            !needs_all && layout::version_number(part).is_some_and(|n| !versions.contains(&n))
        };
        mirror.fetch(&id.name, &|part| !is_spare(&versions, part))?;
        if let Some(entry) = self.catalog.read().get(id) {
            versions.extend(entry.serving.iter().map(|model| model.version()));
        }
        mirror.forget(&id.name, &|part| is_spare(&versions, part))
    }
}
