//! One repository's folder in the shared cache.
//!
//! `blobs/<etag>` holds contents, `snapshots/<commit>/<file>` links to them, `refs/<revision>` names
//! a commit, and `.no_exist/<commit>/<file>` records that a commit lacks a file.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use atomic_write_file::AtomicWriteFile;
use aws_lc_rs::digest;
use ureq::Body;

use crate::Location;
use crate::client::{is_commit, is_hex};

pub(crate) struct Cache {
    folder: PathBuf,
    locks: PathBuf,
}

impl Cache {
    pub(crate) fn new(root: &Path, location: &Location) -> Self {
        let name = format!("models--{}--{}", location.owner, location.name);
        Self { folder: root.join(&name), locks: root.join(".locks").join(name) }
    }

    pub(crate) fn path(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit).join(file)
    }

    /// The commit that `revision` stood for when it was last downloaded.
    pub(crate) fn commit(&self, revision: &str) -> Option<String> {
        if is_commit(revision) {
            return Some(revision.to_owned());
        }
        let text = fs::read_to_string(self.folder.join("refs").join(revision)).ok()?;
        Some(text.trim().to_owned()).filter(|commit| is_commit(commit))
    }

    pub(crate) fn set_commit(&self, revision: &str, commit: &str) -> Result<()> {
        // A full cache may be mounted read-only.
        if self.commit(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        write_small_file(&self.folder.join("refs").join(revision), commit)
    }

    pub(crate) fn is_marked_absent(&self, commit: &str, file: &str) -> bool {
        self.absence_mark(commit, file).exists()
    }

    pub(crate) fn mark_absent(&self, commit: &str, file: &str) -> Result<()> {
        if self.is_marked_absent(commit, file) {
            return Ok(());
        }
        write_small_file(&self.absence_mark(commit, file), "")
    }

    fn absence_mark(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(file)
    }

    /// The files of `commit` that are here, as paths within the repository.
    pub(crate) fn files(&self, commit: &str) -> io::Result<Vec<String>> {
        let (mut files, mut folders) = (Vec::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(self.path(commit, &folder))? {
                let entry = entry?;
                let name = format!("{folder}{}", entry.file_name().to_string_lossy());
                if entry.file_type()?.is_dir() {
                    folders.push(name + "/");
                } else if entry.path().exists() {
                    files.push(name);
                }
            }
        }
        Ok(files)
    }

    /// Saves `file`, whole or not at all. It is opened only if no blob has its `etag` yet.
    pub(crate) fn store(
        &self,
        commit: &str,
        file: &str,
        etag: &str,
        open: impl FnOnce() -> Result<Body>,
        progress: &mut dyn FnMut(u64, Option<u64>),
    ) -> Result<()> {
        let blob = self.folder.join("blobs").join(etag);
        // The Hub's Python client takes the same lock.
        let lock = File::create(with_parent(&self.locks.join(format!("{etag}.lock")))?)?;
        lock.lock()?;
        if !blob.exists() {
            let partial = blob.with_added_extension("incomplete");
            let received = receive(open()?, with_parent(&partial)?, etag, progress);
            if received.is_err() {
                let _ = fs::remove_file(&partial);
            }
            received?;
            fs::rename(partial, &blob)?;
        }
        let link = self.path(commit, file);
        if !link.exists() {
            // A link outlives its blob when someone clears space by hand.
            if link.is_symlink() {
                fs::remove_file(&link)?;
            }
            let up = "../".repeat(file.split('/').count() + 1);
            symlink(format!("{up}blobs/{etag}"), with_parent(&link)?)?;
        }
        Ok(())
    }
}

impl fmt::Display for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folder.display().fmt(f)
    }
}

fn receive(
    body: Body,
    path: &Path,
    etag: &str,
    progress: &mut dyn FnMut(u64, Option<u64>),
) -> Result<()> {
    let (size, mut body) = (body.content_length(), body.into_reader());
    let mut file = File::create(path)?;
    let mut hash = digest::Context::new(&digest::SHA256);
    let (mut chunk, mut received) = (vec![0; 1 << 18], 0);
    loop {
        progress(received, size);
        let length = body.read(&mut chunk).context("the transfer broke off")?;
        if length == 0 {
            break;
        }
        hash.update(&chunk[..length]);
        file.write_all(&chunk[..length])?;
        received += length as u64;
    }
    // Large files are tagged with their SHA-256; small ones with Git's shorter object name.
    if is_hex(etag, 64) {
        let found: String = hash.finish().as_ref().iter().map(|b| format!("{b:02x}")).collect();
        ensure!(found == etag, "its SHA-256 is {found}, but the Hub announced {etag}");
    }
    Ok(file.sync_all()?)
}

fn write_small_file(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let mut file = AtomicWriteFile::open(with_parent(path)?)?;
        file.write_all(text.as_bytes())?;
        file.commit()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn with_parent(path: &Path) -> io::Result<&Path> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(path)
}
