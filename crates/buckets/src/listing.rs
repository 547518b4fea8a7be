//! What a bucket holds, as folders and files.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};

const MAX_OBJECTS: usize = 250_000;

/// By path in the model's folder. No path leads out of it, as `object_store` refuses `..`.
pub(crate) type Files = BTreeMap<String, ObjectMeta>;

/// The contents of one model's folder.
#[derive(Default)]
pub(crate) struct Contents {
    pub files: Files,
    /// Those directly in it.
    pub folders: BTreeSet<String>,
    /// Why they could not be listed.
    pub fault: Option<String>,
}

/// By the model's name.
pub(crate) async fn list(
    store: &dyn ObjectStore,
    prefix: &Path,
) -> Result<BTreeMap<String, Contents>> {
    let mut listing = Listing { store, prefix, count: 0, models: BTreeMap::new() };
    let mut unreadable = Vec::new();
    match listing.add(prefix).await {
        // One key such as `a//b` spoils a whole listing, and should fail only its own model.
        Err(error) if is_odd_key(&error) => {
            (listing.count, listing.models) = (0, BTreeMap::new());
            for folder in store.list_with_delimiter(Some(prefix)).await?.common_prefixes {
                match listing.add(&folder).await {
                    Err(error) if is_odd_key(&error) => {
                        let contents =
                            Contents { fault: Some(error.to_string()), ..<_>::default() };
                        unreadable.push((folder.filename().unwrap_or_default().into(), contents));
                    }
                    listed => listed?,
                }
            }
        }
        listed => listed?,
    }
    // As with a folder that is not there. A mistyped path must not pass for an empty repository.
    let exists = listing.count + unreadable.len() > 0 || prefix.as_ref().is_empty();
    ensure!(exists, "the bucket has nothing under that path");
    let models = listing.models.into_iter().map(|(name, objects)| (name, Contents::of(objects)));
    Ok(models.chain(unreadable).collect())
}

fn is_odd_key(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(object_store::Error::InvalidPath { .. }))
}

struct Listing<'a> {
    store: &'a dyn ObjectStore,
    prefix: &'a Path,
    count: usize,
    models: BTreeMap<String, Files>,
}

impl Listing<'_> {
    async fn add(&mut self, folder: &Path) -> Result<()> {
        let mut objects = self.store.list(Some(folder));
        while let Some(object) = objects.try_next().await? {
            self.count += 1;
            ensure!(self.count <= MAX_OBJECTS, "it has over {MAX_OBJECTS} objects");
            let parts = object.location.prefix_match(self.prefix).into_iter().flatten();
            let path = Vec::from_iter(parts.map(|part| part.as_ref().to_owned())).join("/");
            if let Some((model, file)) = path.split_once('/') {
                self.models.entry(model.to_owned()).or_default().insert(file.to_owned(), object);
            }
        }
        Ok(())
    }
}

impl Contents {
    /// Consoles and FUSE drivers stand an empty object in for each folder.
    fn of(mut files: Files) -> Self {
        let parents =
            files.keys().flat_map(|path| path.match_indices('/').map(|(n, _)| &path[..n]));
        let mut folders: BTreeSet<_> = parents.map(String::from).collect();
        let is_version = |path: &str| path.bytes().all(|byte| byte.is_ascii_digit());
        let bare = files.iter().filter(|(path, object)| object.size == 0 && is_version(path));
        folders.extend(bare.map(|(path, _)| path.clone()));
        files.retain(|path, _| !folders.contains(path));
        folders.retain(|path| !path.contains('/'));
        Self { files, folders, fault: None }
    }
}

/// The entry of the model's folder in which `path` lies.
pub(crate) fn part_of(path: &str) -> &str {
    path.split_once('/').map_or(path, |(part, _)| part)
}
