//! Brings an ONNX model from the Hugging Face Hub into the cache that the Hub's own clients use.

mod cache;
mod card;
mod client;
mod files;
mod location;
mod settings;
mod snapshot;
#[cfg(test)]
mod tests;
mod text;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

pub use location::{Location, SCHEME};
pub use settings::Settings;
use snapshot::Snapshot;

/// Told a file's name, the bytes received so far, and its size if the Hub gave one.
pub type Progress<'a> = &'a mut dyn FnMut(&str, u64, Option<u64>);

/// A model in the cache.
pub struct Fetched {
    /// The model's file. Its external data and any tokenizer lie as they do in the repository.
    pub path: PathBuf,
    /// Where an export's pooling and truncation are to be read, if not beside it. An error means
    /// that they are unknown, and leaves the model itself usable.
    pub base: Result<Option<Base>>,
}

/// The sentence-transformers model that another was exported from.
pub struct Base {
    /// As `owner/name`.
    pub repository: String,
    /// Holds its settings, and none of the network's weights.
    pub folder: PathBuf,
}

/// Downloads what the cache lacks of a model. When the Hub cannot be reached, the cache serves.
pub fn fetch(location: &Location, settings: &Settings, progress: Progress<'_>) -> Result<Fetched> {
    let snapshot = Snapshot::open(location, settings)?;
    let model = choose_model(&snapshot)?;
    // The model goes last, so that its presence in the cache vouches for its data.
    for file in files::external_data(model, &snapshot.files).chain([model]) {
        snapshot.download(file, progress)?;
    }
    let base = text::download(&snapshot, model, settings, progress);
    snapshot.remember()?;
    Ok(Fetched { path: snapshot.path(model), base })
}

fn choose_model<'a>(snapshot: &'a Snapshot<'_>) -> Result<&'a str> {
    let location = snapshot.location;
    let missing = snapshot.uncached(location);
    let model = match (files::choose_model(location, &snapshot.files), &missing) {
        (chosen, None) => chosen?,
        (chosen, Some(missing)) => chosen.ok().with_context(|| missing.clone())?,
    };
    // The only model in the cache may be one variant of many on the Hub.
    let is_the_hubs_choice = location.file.is_some()
        || files::USUAL_MODELS.contains(&model)
        || files::USUAL_MODELS.iter().all(|usual| snapshot.lacks(usual));
    if let Some(missing) = missing.filter(|_| !is_the_hubs_choice) {
        bail!("{missing}; to use the file that is, name it: {}", location.with_file(model));
    }
    Ok(model)
}
