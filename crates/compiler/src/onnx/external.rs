//! Tensors whose bytes are outside the protobuf message.

use std::collections::HashMap;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use despina_tensor::{Context, Result, ensure, error};

use super::{Entry, TensorProto};
use crate::constant::Store;
use crate::file::{open_regular, refuse_lfs_pointer};

/// Where a model's external data may be.
pub(crate) enum External {
    Folder(PathBuf),
    /// In an `.om` file.
    SameFile,
    /// The model came from memory.
    Nowhere,
}

impl TensorProto {
    pub(super) fn external<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let Some(entry) = self.external_data.iter().rfind(|entry| entry.key == key) else {
            return Ok(None);
        };
        let text = String::from_utf8_lossy(&entry.value);
        text.parse()
            .map(Some)
            .map_err(|_| error!(InvalidModel, "{text:?} is no {key} for external data"))
    }

    pub(crate) fn point_into_same_file(&mut self, offset: u64, checksum: u32) {
        let entry =
            |(key, value): (&str, u64)| Entry { key: key.into(), value: value.to_string().into() };
        self.external_data = [("offset", offset), ("crc32c", checksum.into())].map(entry).into();
        self.data_location = Self::EXTERNAL;
    }
}

/// The data files opened so far, with their lengths.
#[derive(Default)]
pub(super) struct DataFiles(HashMap<String, (Store, u64)>);

impl DataFiles {
    pub fn get(&mut self, folder: &Path, location: &str) -> Result<(Store, u64)> {
        if !self.0.contains_key(location) {
            let opened =
                open(folder, location).context(|| format!("external data {location:?}"))?;
            self.0.insert(location.into(), opened);
        }
        Ok(self.0[location].clone())
    }
}

/// Symbolic links are followed: they are the doing of whoever owns the folder, and not the model's.
fn open(folder: &Path, location: &str) -> Result<(Store, u64)> {
    let inside = Path::new(location)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(inside, InvalidModel, "it is outside the model's folder");
    let path = folder.join(location);
    let (file, len) = open_regular(&path).context(|| format!("cannot open {path:?}"))?;
    let mut start = [0; 64];
    let read = file.read_at(&mut start, 0)?;
    refuse_lfs_pointer(&start[..read])?;
    Ok((Store::File(Arc::new((file, path))), len))
}
