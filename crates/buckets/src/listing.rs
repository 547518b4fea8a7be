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
}

/// By the model's name.
pub(crate) async fn list(
    store: &dyn ObjectStore,
    prefix: &Path,
) -> Result<BTreeMap<String, Contents>> {
    let (mut objects, mut count) = (store.list(Some(prefix)), 0);
    let mut models = BTreeMap::<_, Files>::new();
    while let Some(object) = objects.try_next().await? {
        count += 1;
        ensure!(count <= MAX_OBJECTS, "it has over {MAX_OBJECTS} objects");
        let parts = object.location.prefix_match(prefix).into_iter().flatten();
        let path = Vec::from_iter(parts.map(|part| part.as_ref().to_owned())).join("/");
        if let Some((model, file)) = path.split_once('/') {
            models.entry(model.to_owned()).or_default().insert(file.to_owned(), object);
        }
    }
    Ok(models.into_iter().map(|(name, objects)| (name, Contents::of(objects))).collect())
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
        Self { files, folders }
    }
}

/// The entry of the model's folder in which `path` lies.
pub(crate) fn part_of(path: &str) -> &str {
    path.split_once('/').map_or(path, |(part, _)| part)
}
