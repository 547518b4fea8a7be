//! Output files.

use std::fs::File;
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

use crate::{Context, Result, ensure};

/// Writes a file whole or not at all, by way of a rename.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    // The rename would put a plain file in the place of a device or a pipe.
    let special = path.metadata().is_ok_and(|existing| !existing.is_file());
    ensure!(!special, InvalidInput, "{path:?} exists and is not a regular file");
    let place = || format!("cannot write {path:?}");
    let mut file = AtomicWriteFile::open(path).context(place)?;
    write(file.as_file_mut()).context(place)?;
    file.commit().context(place)
}
