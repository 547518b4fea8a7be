//! One commit of a repository: as the Hub lists it, or else as far as the cache has it.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::cache::Cache;
use crate::client::{Client, Listing, Unreachable};
use crate::{Location, Progress, Settings};

pub(crate) struct Snapshot<'a> {
    pub location: &'a Location,
    pub files: Vec<String>,
    commit: String,
    cache: Cache,
    /// The Hub, or why it is not asked.
    hub: Result<Client<'a>, String>,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn open(location: &'a Location, settings: &'a Settings) -> Result<Self> {
        let cache = Cache::new(&settings.cache, location);
        let reason = if settings.offline {
            "HF_HUB_OFFLINE is set".to_owned()
        } else {
            let client = Client::new(settings)?;
            match client.list(location) {
                Ok(Listing { commit, files }) => {
                    return Ok(Self { location, files, commit, cache, hub: Ok(client) });
                }
                Err(error) if error.is::<Unreachable>() => format!("{error:#}"),
                Err(error) => return Err(error),
            }
        };
        let cached = cache.commit(&location.revision).map(|commit| {
            // A repository of which nothing was needed has marks of absence and no files.
            (cache.files(&commit).unwrap_or_default(), commit)
        });
        let (files, commit) = cached
            .with_context(|| format!("{reason}: {location} is not in the cache at {cache}"))?;
        if !settings.offline {
            log::warn!("{reason}; looking for {location} in the cache");
        }
        Ok(Self { location, files, commit, cache, hub: Err(reason) })
    }

    /// If `files` is only what the cache holds, the message for a `subject` that it lacks.
    pub(crate) fn uncached(&self, subject: &Location) -> Option<String> {
        let reason = self.hub.as_ref().err()?;
        Some(format!("{reason}: {subject} is not in the cache at {}", self.cache))
    }

    pub(crate) fn has(&self, file: &str) -> bool {
        self.files.iter().any(|listed| listed == file)
    }

    /// Whether the repository is known not to have `file`. The cache remembers the Hub's answer.
    pub(crate) fn lacks(&self, file: &str) -> bool {
        if self.hub.is_err() {
            return self.cache.is_marked_absent(&self.commit, file);
        }
        // A full cache may be mounted read-only.
        if !self.has(file)
            && let Err(error) = self.cache.mark_absent(&self.commit, file)
        {
            log::debug!("{error:#}");
        }
        !self.has(file)
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.cache.path(&self.commit, file)
    }

    /// Brings `file` into the cache, if the repository has it and the cache does not.
    pub(crate) fn download(&self, file: &str, progress: Progress<'_>) -> Result<()> {
        let Self { location, commit, cache, hub: Ok(client), .. } = self else { return Ok(()) };
        if !self.has(file) || self.path(file).exists() {
            return Ok(());
        }
        let open = || client.open(location, commit, file);
        let mut report = |received, size| progress(file, received, size);
        client
            .etag(location, commit, file)
            .and_then(|etag| cache.store(commit, file, &etag, open, &mut report))
            .with_context(|| format!("cannot download {file:?} into {cache}"))
    }

    /// Makes this the commit that the revision stands for when the Hub cannot be asked.
    pub(crate) fn remember(&self) -> Result<()> {
        self.cache.set_commit(&self.location.revision, &self.commit)
    }
}
