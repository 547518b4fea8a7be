//! Brings an ONNX model from the Hugging Face Hub into the cache that the Hub's own clients use.

mod cache;
mod client;
mod files;
mod location;
mod settings;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use cache::Cache;
use client::{Client, Listing, Unreachable};
pub use location::{Location, SCHEME};
pub use settings::Settings;

/// Told a file's name, the bytes received so far, and its size if the Hub gave one.
pub type Progress<'a> = &'a mut dyn FnMut(&str, u64, Option<u64>);

/// The path of the model at `location`, with its external data beside it.
///
/// Only what the cache lacks is downloaded. When the Hub cannot be reached, the cached copy serves.
pub fn fetch(location: &Location, settings: &Settings, progress: Progress<'_>) -> Result<PathBuf> {
    let cache = Cache::new(&settings.cache, location);
    if settings.offline {
        return find_cached(location, &cache).context("HF_HUB_OFFLINE is set");
    }
    let client = Client::new(settings)?;
    match client.list(location) {
        Ok(listing) => download(location, &listing, &client, &cache, progress),
        Err(error) if error.is::<Unreachable>() => {
            let path = find_cached(location, &cache).with_context(|| format!("{error:#}"))?;
            log::warn!("{error:#}; using the cached copy");
            Ok(path)
        }
        Err(error) => Err(error),
    }
}

fn download(
    location: &Location,
    listing: &Listing,
    client: &Client<'_>,
    cache: &Cache,
    progress: Progress<'_>,
) -> Result<PathBuf> {
    let Listing { commit, files } = listing;
    let model = files::choose_model(location, files)?;
    // The model goes last, so that its presence in the cache vouches for its data.
    for file in files::external_data(model, files).chain([model]) {
        if !cache.path(commit, file).exists() {
            let open = || client.open(location, commit, file);
            let mut report = |received, size| progress(file, received, size);
            client
                .etag(location, commit, file)
                .and_then(|etag| cache.store(commit, file, &etag, open, &mut report))
                .with_context(|| format!("cannot download {file:?} into {cache}"))?;
        }
    }
    let chose_the_only_model = location.file.is_none() && !files::USUAL_MODELS.contains(&model);
    if chose_the_only_model {
        files::USUAL_MODELS.iter().try_for_each(|usual| cache.mark_absent(commit, usual))?;
    }
    cache.set_commit(&location.revision, commit)?;
    Ok(cache.path(commit, model))
}

fn find_cached(location: &Location, cache: &Cache) -> Result<PathBuf> {
    let missing = || format!("{location} is not in the cache at {cache}");
    let commit = cache.commit(&location.revision).with_context(missing)?;
    let cached = cache.files(&commit).with_context(missing)?;
    let model = files::choose_model(location, &cached).ok().with_context(missing)?;
    // The only model in the cache may be one variant of many on the Hub.
    let is_the_hubs_choice = location.file.is_some()
        || files::USUAL_MODELS.contains(&model)
        || files::USUAL_MODELS.iter().all(|usual| cache.is_marked_absent(&commit, usual));
    if !is_the_hubs_choice {
        bail!("{}; to use the file that is, name it: {}", missing(), location.with_file(model));
    }
    Ok(cache.path(&commit, model))
}
