//! Model repositories in object storage, each read through a copy in a temporary folder.

mod address;
mod copy;
mod listing;

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, Result};
use despina_serving::{Mirror, Scratch};

use crate::address::Address;
use crate::copy::BucketCopy;

/// Whether `text` is meant as `s3://`, `gs://` or `as://`.
pub fn is_address(text: &str) -> bool {
    address::SCHEMES.iter().any(|(scheme, _)| text.starts_with(scheme))
}

/// Asks nothing of the network yet. The copy is removed when its folder is dropped.
pub fn open(text: &str) -> Result<(Arc<dyn Mirror>, Scratch)> {
    let address = Address::parse(text)?;
    if env::var_os("TRITON_CLOUD_CREDENTIAL_PATH").is_some() {
        log::warn!("TRITON_CLOUD_CREDENTIAL_PATH has no effect: credentials come from variables");
    }
    let store = address.connect().with_context(|| format!("cannot use {text:?}"))?;
    let parent = env::var_os(address.cloud.folder_variable()).filter(|path| !path.is_empty());
    let parent = parent.map_or_else(env::temp_dir, PathBuf::from);
    let scratch = Scratch::new_in(&parent)
        .with_context(|| format!("cannot keep a copy of {text:?} in {parent:?}"))?;
    let folder = scratch.path().join("models");
    fs::create_dir(&folder)?;
    log::info!("{text} is read through a copy in {folder:?}");
    Ok((Arc::new(BucketCopy::new(text, store, address.prefix, folder)?), scratch))
}
