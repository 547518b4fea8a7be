//! Keeps a folder like a bucket.
//!
//! A file is replaced by renaming, so a model that is being served keeps the one that it opened.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use despina_serving::{Error, Mirror, failure};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use tempfile::{NamedTempFile, TempPath};
use tokio::runtime::{self, Runtime};

use crate::listing::{self, Contents, Files, part_of};

const PARALLEL_DOWNLOADS: usize = 8;

type Choice<'a> = &'a dyn Fn(&str) -> bool;

pub(crate) struct BucketCopy {
    address: String,
    store: Box<dyn ObjectStore>,
    prefix: object_store::path::Path,
    folder: PathBuf,
    runtime: &'static Runtime,
    /// One listing at a time, so that an older one never replaces a newer.
    listing: Mutex<()>,
    models: Mutex<BTreeMap<String, Arc<Model>>>,
}

#[derive(Default)]
struct Model {
    listed: Mutex<Arc<Contents>>,
    /// Locked for as long as the model's folder is being changed.
    copied: Mutex<Contents>,
}

impl BucketCopy {
    /// Downloads are gathered beside `folder`.
    pub fn new(
        address: &str,
        store: Box<dyn ObjectStore>,
        prefix: object_store::path::Path,
        folder: PathBuf,
    ) -> Result<Self> {
        // Never dropped, since the last to hold a server may be a thread that must not wait.
        static RUNTIME: OnceLock<io::Result<Runtime>> = OnceLock::new();
        let mut builder = runtime::Builder::new_multi_thread();
        builder.worker_threads(1).thread_name("despina-buckets").enable_all();
        let runtime = RUNTIME.get_or_init(|| builder.build()).as_ref()?;
        let (address, (listing, models)) = (address.to_owned(), Default::default());
        Ok(Self { address, store, prefix, folder, runtime, listing, models })
    }

    fn list(&self) -> Result<()> {
        let _turn = self.listing.lock();
        let listed = self.runtime.block_on(listing::list(&*self.store, &self.prefix))?;
        let gone =
            Vec::from_iter(self.models.lock().extract_if(.., |name, _| !listed.contains_key(name)));
        for (name, model) in gone {
            let _turn = model.copied.lock();
            unless_absent(fs::remove_dir_all(self.folder.join(name)))?;
        }
        for (name, contents) in listed {
            fs::create_dir_all(self.folder.join(&name))?;
            *self.models.lock().entry(name).or_default().listed.lock() = Arc::new(contents);
        }
        Ok(())
    }

    fn model(&self, name: &str) -> Result<Arc<Model>> {
        self.models.lock().get(name).cloned().context("the model is no longer there")
    }

    fn update(&self, name: &str, chosen: Choice<'_>) -> Result<()> {
        let (model, folder) = (self.model(name)?, self.folder.join(name));
        let mut copied = model.copied.lock();
        let listed = Arc::clone(&model.listed.lock());
        if let Some(fault) = &listed.fault {
            bail!("{fault}");
        }
        let is_due = |&(path, object): &(&String, &ObjectMeta)| {
            chosen(part_of(path)) && copied.files.get(path) != Some(object)
        };
        let downloads = stream::iter(listed.files.iter().filter(is_due))
            .map(|(path, object)| async move {
                let file = self.download(object).await.with_context(|| format!("{path:?}"))?;
                anyhow::Ok((path, object, file))
            })
            .buffer_unordered(PARALLEL_DOWNLOADS);
        let downloads: Vec<_> = self.runtime.block_on(downloads.try_collect())?;

        remove(&folder, &mut copied.files, |path| !listed.files.contains_key(path))?;
        for gone in copied.folders.difference(&listed.folders) {
            unless_absent(fs::remove_dir_all(folder.join(gone)))?;
        }
        listed.folders.iter().try_for_each(|name| fs::create_dir_all(folder.join(name)))?;
        copied.folders.clone_from(&listed.folders);
        for (path, object, file) in downloads {
            let target = folder.join(path);
            fs::create_dir_all(target.parent().unwrap_or(&folder))?;
            file.persist(target)?;
            copied.files.insert(path.clone(), object.clone());
        }
        Ok(())
    }

    async fn download(&self, object: &ObjectMeta) -> Result<TempPath> {
        let mut file = NamedTempFile::new_in(self.folder.parent().unwrap_or(&self.folder))?;
        // It may stand for an empty folder, whose key `object_store` cannot spell.
        if object.size == 0 {
            return Ok(file.into_temp_path());
        }
        let reply = self.store.get(&object.location).await?;
        ensure!(reply.meta.size == object.size, "it has changed since it was listed");
        let mut pieces = reply.into_stream();
        while let Some(piece) = pieces.try_next().await? {
            file.write_all(&piece)?;
        }
        Ok(file.into_temp_path())
    }

    fn failure(&self, error: &anyhow::Error) -> Error {
        // The library's errors repeat some of their causes, and leave out others.
        let mut causes = Vec::<String>::new();
        for cause in error.chain().map(|cause| without_body(&cause.to_string())) {
            if !causes.iter().any(|earlier| earlier.contains(&cause)) {
                causes.push(cause);
            }
        }
        failure!(Unavailable, "cannot read {}: {}", self.address, causes.join(": "))
    }
}

impl Mirror for BucketCopy {
    fn address(&self) -> &str {
        &self.address
    }

    fn folder(&self) -> &Path {
        &self.folder
    }

    fn refresh(&self) -> Result<(), Error> {
        self.list().map_err(|error| self.failure(&error))
    }

    fn fetch(&self, model: &str, chosen: Choice<'_>) -> Result<(), Error> {
        self.update(model, chosen).map_err(|error| self.failure(&error))
    }

    fn forget(&self, name: &str, chosen: Choice<'_>) -> Result<(), Error> {
        let empty = |model: Arc<Model>| {
            let files = &mut model.copied.lock().files;
            Ok(remove(&self.folder.join(name), files, |path| chosen(part_of(path)))?)
        };
        self.model(name).and_then(empty).map_err(|error| self.failure(&error))
    }
}

/// Keeps only the code of a store's XML, in which S3 repeats the request and its session token.
fn without_body(message: &str) -> String {
    let Some(start) = ["<?xml", "<Error"].iter().find_map(|mark| message.find(mark)) else {
        return message.to_owned();
    };
    let code = message.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
    format!("{}{}", &message[..start], code.map_or("", |(code, _)| code))
}

fn remove(folder: &Path, files: &mut Files, is_gone: impl Fn(&str) -> bool) -> io::Result<()> {
    for (path, _) in files.extract_if(.., |path, _| is_gone(path)) {
        unless_absent(fs::remove_file(folder.join(&path)))?;
        // Emptied folders go too, as a file may take the name of one. Those at the top stay.
        for (end, _) in path.rmatch_indices('/').filter(|&(end, _)| end > part_of(&path).len()) {
            drop(fs::remove_dir(folder.join(&path[..end])));
        }
    }
    Ok(())
}

fn unless_absent(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
