//! Files of keys and certificates, which are read again when they change.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;
use std::{fs, io};

use parking_lot::RwLock;

const MAX_SIZE: usize = 4 << 20;
const INTERVAL: Duration = Duration::from_secs(1);

/// Follows a byte order mark.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let bytes = despina::doors::read_at_most(path, MAX_SIZE)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// What was last made of some files without an error.
pub(crate) struct Renewed<T>(Arc<RwLock<T>>);

impl<T: Send + Sync + 'static> Renewed<T> {
    /// Calls `read` now, and again after each change to one of `files`. `subject` is for the log.
    pub fn follow(
        subject: &'static str,
        files: Vec<PathBuf>,
        read: impl Fn() -> io::Result<T> + Send + 'static,
    ) -> io::Result<Self> {
        let editions = move || Vec::from_iter(files.iter().map(|file| edition(file)));
        let mut known = editions();
        let current = Arc::new(RwLock::new(read()?));
        let watched = Arc::downgrade(&current);
        thread::Builder::new().name("despina-secrets".into()).spawn(move || {
            let (mut seen, mut failed) = (known.clone(), None);
            while let Some(current) = watched.upgrade() {
                thread::sleep(INTERVAL);
                // Only once the files have stood still, since half of a key would be a key too.
                let is_steady = std::mem::replace(&mut seen, editions()) == seen;
                if !is_steady || seen == known {
                    continue;
                }
                match read() {
                    Ok(renewed) => {
                        known.clone_from(&seen);
                        *current.write() = renewed;
                        log::info!("{subject} have been read again");
                    }
                    Err(error) if failed.replace(seen.clone()).as_ref() != Some(&seen) => {
                        log::error!("{subject} stay as they were: {error}");
                    }
                    Err(_) => {}
                }
            }
        })?;
        Ok(Self(current))
    }

    pub fn with<R>(&self, apply: impl FnOnce(&T) -> R) -> R {
        apply(&self.0.read())
    }
}

/// It follows links, since swapping one is how Kubernetes changes a secret. A pipe is read once.
fn edition(file: &Path) -> Option<(u64, u64, i64, i64)> {
    let found = fs::metadata(file).ok().filter(fs::Metadata::is_file)?;
    Some((found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
}
