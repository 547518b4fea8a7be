//! Private temporary folders, which do not pile up when servers are killed.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::{env, io};

use tempfile::TempDir;

const PREFIX: &str = "despina-";
/// Written once the folder is locked, so that one being made is not taken for abandoned.
const MARKER: &str = ".locked";

/// Removed when it is dropped, or else by the next server that makes one.
pub struct Scratch {
    folder: TempDir,
    /// The lock also keeps `systemd-tmpfiles` from ageing the files out.
    _lock: File,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        Self::new_in(&env::temp_dir())
    }

    pub fn new_in(parent: &Path) -> io::Result<Self> {
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()) {
                let _ = remove_if_abandoned(&entry.path());
            }
        }
        let mut builder = tempfile::Builder::new();
        let folder =
            builder.prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
        let lock = File::open(folder.path())?;
        // On a file system without locks, the folder is never taken for abandoned.
        if lock.lock().is_ok() {
            File::create(folder.path().join(MARKER))?;
        }
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    let is_ours = metadata.is_dir() && metadata.uid() == rustix::process::geteuid().as_raw();
    if is_ours && path.join(MARKER).exists() && File::open(path)?.try_lock().is_ok() {
        fs::remove_dir_all(path)?;
    }
    Ok(())
}
