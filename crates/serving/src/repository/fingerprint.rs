//! Tells whether a model's files have changed, without reading them.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::layout;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Fingerprint {
    /// Of everything outside the versions' folders.
    common: u64,
    versions: BTreeMap<u64, u64>,
}

impl Fingerprint {
    pub fn of(folder: &Path) -> Self {
        let (mut common, mut versions) = (DefaultHasher::new(), BTreeMap::new());
        folder.hash(&mut common);
        for path in entries(folder) {
            match path.file_name().and_then(|name| layout::version_number(name.to_str()?)) {
                Some(version) => {
                    let mut own = DefaultHasher::new();
                    walk(path, &mut own);
                    versions.insert(version, own.finish());
                }
                None => walk(path, &mut common),
            }
        }
        Self { common: common.finish(), versions }
    }

    /// Whether that version would load the same from both.
    pub fn agrees_on(&self, other: &Self, version: u64) -> bool {
        self.common == other.common && self.versions.get(&version) == other.versions.get(&version)
    }
}

/// Follows links, since swapping one is how Kubernetes and many a deployment change a file.
fn walk(start: PathBuf, hasher: &mut DefaultHasher) {
    let (mut pending, mut visited) = (vec![start], HashSet::new());
    while let Some(path) = pending.pop() {
        path.hash(hasher);
        match fs::metadata(&path) {
            Ok(found) if found.is_dir() => {
                if visited.insert((found.dev(), found.ino())) {
                    pending.extend(entries(&path));
                }
            }
            // A copy may keep the size and the time of writing, but not the time of change.
            Ok(found) => {
                let times = [found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()];
                (found.len(), times).hash(hasher);
            }
            Err(_) => {}
        }
    }
}

/// What cannot be read counts as absent here. The load that follows says why.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let kept = entries.filter(|entry| !layout::is_clutter(&entry.file_name()));
    let mut paths: Vec<_> = kept.map(|entry| entry.path()).collect();
    paths.sort_unstable();
    paths
}
