//! Tensors whose bytes are outside the protobuf message.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use despina_tensor::{Context, Result, ensure, error};

use super::{Entry, TensorProto};
use crate::file::refuse_lfs_pointer;
use crate::store::Store;

/// Where a model's external data may be.
#[derive(Clone)]
pub(crate) enum External {
    Folder(DataFiles),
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

#[derive(Clone)]
pub(crate) struct DataFiles {
    folder: PathBuf,
    /// Those that have been opened, with their lengths.
    opened: HashMap<String, (Store, u64)>,
}

impl DataFiles {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), opened: HashMap::new() }
    }

    pub fn get(&mut self, location: &str) -> Result<(Store, u64)> {
        if !self.opened.contains_key(location) {
            let opened =
                open(&self.folder, location).context(|| format!("external data {location:?}"))?;
            self.opened.insert(location.into(), opened);
        }
        Ok(self.opened[location].clone())
    }

    pub fn expect_unchanged(&self) -> Result<()> {
        self.opened.values().try_for_each(|(store, _)| store.expect_unchanged())
    }
}

/// Symbolic links are followed: they are the doing of whoever owns the folder, and not the model's.
fn open(folder: &Path, location: &str) -> Result<(Store, u64)> {
    let inside = Path::new(location)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(inside, InvalidModel, "it is outside the model's folder");
    let path = folder.join(location);
    let (store, len) = Store::open(&path).context(|| format!("cannot open {path:?}"))?;
    let start = &mut [0; 64][..len.min(64) as usize];
    store.read(0, start)?;
    refuse_lfs_pointer(start)?;
    Ok((store, len))
}
