//! Where a model's bytes stay, so that they can be read when they are needed.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use bytes::Bytes;
use despina_tensor::memory::map_file;
use despina_tensor::{Context, Result, ensure, error};

#[derive(Clone)]
pub(crate) enum Store {
    /// Open but not mapped, so that it takes no memory, and a change to it is no crash.
    File(Arc<OpenFile>),
    Memory(Weak<Bytes>),
}

pub(crate) struct OpenFile {
    file: File,
    path: PathBuf,
    /// Its length and the time of its last change, when it was opened.
    stamp: (u64, SystemTime),
}

/// Keeps the constants that are in memory readable. A loaded model lets go of it.
#[derive(Clone, Default)]
pub struct Retained(Vec<Arc<Bytes>>);

impl Retained {
    pub(crate) fn store(&mut self, bytes: Bytes) -> Store {
        let bytes = Arc::new(bytes);
        self.0.push(bytes.clone());
        Store::Memory(Arc::downgrade(&bytes))
    }
}

fn stamp(file: &File) -> Result<(u64, SystemTime)> {
    let metadata = file.metadata()?;
    Ok((metadata.len(), metadata.modified()?))
}

fn upgrade(bytes: &Weak<Bytes>) -> Result<Arc<Bytes>> {
    bytes.upgrade().ok_or_else(|| {
        error!(
            InvalidInput,
            "a session does not keep the source of its weights; open the model again"
        )
    })
}

impl Store {
    /// Gives the file's length too. Opening a pipe would wait for a writer, so that is checked first.
    pub fn open(path: &Path) -> Result<(Self, u64)> {
        let metadata = path.metadata()?;
        ensure!(!metadata.is_dir(), Io, "this is a folder, not a file");
        ensure!(metadata.is_file(), Io, "this is not a regular file");
        let file = File::open(path)?;
        let stamp = stamp(&file)?;
        Ok((Self::File(Arc::new(OpenFile { file, path: path.into(), stamp })), stamp.0))
    }

    pub fn read(&self, offset: u64, target: &mut [u8]) -> Result<()> {
        match self {
            Self::File(open) => open
                .file
                .read_exact_at(target, offset)
                .context(|| format!("cannot read {:?}", open.path)),
            Self::Memory(bytes) => {
                target.copy_from_slice(&upgrade(bytes)?[offset as usize..][..target.len()]);
                Ok(())
            }
        }
    }

    /// All the bytes. A file is mapped for as long as any part of them lives.
    pub fn whole(&self) -> Result<Bytes> {
        match self {
            Self::File(open) if open.stamp.0 == 0 => Ok(Bytes::new()),
            Self::File(open) => Ok(Bytes::from_owner(map_file(&open.file)?)),
            Self::Memory(bytes) => Ok(Bytes::clone(&*upgrade(bytes)?)),
        }
    }

    pub fn expect_unchanged(&self) -> Result<()> {
        if let Self::File(open) = self {
            ensure!(stamp(&open.file)? == open.stamp, Io, "{:?} was changed while open", open.path);
        }
        Ok(())
    }
}
