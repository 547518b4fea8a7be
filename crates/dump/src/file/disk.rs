//! A dump's files on a disk.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use despina_tensor::{Context, Result};

use super::Outlet;

/// A file has this name until it is whole. One thread writes a dump, so one name is enough.
const PARTIAL: &str = ".partial";

/// It does not wait for the disk itself, which would take longer than the run. A file that a power
/// cut leaves short contradicts its own header.
pub struct Disk;

impl Outlet for Disk {
    fn claim(&mut self, folder: &Path) -> Result<bool> {
        let claim = || {
            make_parent(folder)?;
            // A dump holds what users have sent.
            match DirBuilder::new().mode(0o750).create(folder) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
                made => made.map(|()| true),
            }
        };
        claim().context(|| format!("cannot make the folder {folder:?}"))
    }

    fn write(&mut self, path: &Path, parts: &[&[u8]]) -> Result<()> {
        let partial = path.with_file_name(PARTIAL);
        let write = || {
            make_parent(path)?;
            write_parts(&File::create(&partial)?, parts)?;
            fs::rename(&partial, path)
        };
        write().inspect_err(|_| drop(fs::remove_file(&partial))).context(|| cannot_write(path))
    }

    fn append(&mut self, path: &Path, parts: &[&[u8]]) -> Result<()> {
        let append = || {
            make_parent(path)?;
            let file = File::options().append(true).create(true).open(path)?;
            let before = file.metadata()?.len();
            write_parts(&file, parts).inspect_err(|_| drop(file.set_len(before)))
        };
        append().context(|| cannot_write(path))
    }
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn write_parts(mut file: &File, parts: &[&[u8]]) -> io::Result<()> {
    parts.iter().try_for_each(|part| file.write_all(part))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {path:?}")
}
