//! Finds and reads the files that come with a model of text.

use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::backend::Loading;
use crate::{Result, Source, failure, require};

pub(super) const TOKENIZER: &str = "tokenizer.json";
const MAX_SIZE: usize = 256 << 20;

pub(super) struct Files {
    /// The first that has a file supplies it.
    folders: Vec<PathBuf>,
    /// That of the model which this one was exported from.
    base: Result<Option<PathBuf>>,
}

impl Files {
    /// Fails if the model has no tokenizer.
    pub fn of(loading: &Loading) -> Result<Self> {
        let (settings, folder) = (&loading.context.settings, &loading.folder.path);
        let folders = match settings.source {
            Source::Repositories(_) => {
                vec![folder.join(loading.version.to_string()), folder.clone()]
            }
            Source::File { .. } => {
                let folder = std::path::absolute(folder.join(".")).unwrap_or(folder.clone());
                let above = folder.parent().filter(|_| folder.ends_with("onnx"));
                [&*folder].into_iter().chain(above).map(Path::to_owned).collect()
            }
        };
        require!(first_with(&folders, TOKENIZER).is_some(), "it has no {TOKENIZER}");
        Ok(Self { folders, base: settings.exported_from.clone() })
    }

    fn locate(&self, name: &str) -> Result<Option<PathBuf>> {
        // An exporter writes a tokenizer's settings afresh, and may lose the model's own limit.
        let base = self.base.clone()?.filter(|_| name != TOKENIZER);
        Ok(first_with(base.as_slice(), name).or_else(|| first_with(&self.folders, name)))
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        Ok(self.locate(name)?.is_some())
    }

    pub fn bytes(&self, name: &str) -> Result<Vec<u8>> {
        let unreadable = |why: String| failure!(InvalidArgument, "cannot read {name}: {why}");
        let path = self.locate(name)?.ok_or_else(|| unreadable("there is no such file".into()))?;
        let bytes = despina::doors::read_at_most(&path, MAX_SIZE);
        let bytes = bytes.map_err(|error| unreadable(error.to_string()))?;
        require!(
            !bytes.starts_with(b"version https://git-lfs"),
            "{name} is only a pointer to the file; run `git lfs pull`"
        );
        Ok(bytes)
    }

    pub fn text(&self, name: &str) -> Result<String> {
        let bytes = self.bytes(name)?;
        // Follows a byte order mark.
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
        require!(!is_damaged, "{name} is not UTF-8; save it as UTF-8");
        Ok(text.into_owned())
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_str(&self.text(name)?)
            .map_err(|error| failure!(InvalidArgument, "{name}: {error}"))
    }

    pub fn json_or_default<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        if self.has(name)? { self.json(name) } else { Ok(T::default()) }
    }
}

/// A link that leads nowhere counts, so that it is reported and not passed over.
fn first_with(folders: &[PathBuf], name: &str) -> Option<PathBuf> {
    folders.iter().map(|folder| folder.join(name)).find(|path| fs::symlink_metadata(path).is_ok())
}
