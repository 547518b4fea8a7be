//! What became of each model that was ever to be loaded. Requests look their model up here.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::fingerprint::Fingerprint;
use super::{Id, ModelFolder};
use crate::{Error, Model, Quoted, Result, failure, require};

/// Clients match on this reason.
const UNLOADED: &str = "unloaded";
/// With a new version at every deployment, the list of old ones would grow without end.
const MAX_REMEMBERED_VERSIONS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelState {
    Ready,
    Unavailable,
    Loading,
}

impl ModelState {
    /// As the protocols spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ready => "READY",
            Self::Unavailable => "UNAVAILABLE",
            Self::Loading => "LOADING",
        }
    }
}

/// One version of a model, or a model of which no version is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexEntry {
    pub name: String,
    pub version: Option<u64>,
    /// None for a model that was never loaded.
    pub state: Option<ModelState>,
    /// Why it is unavailable.
    pub reason: String,
}

/// By name, and then by namespace.
#[derive(Default)]
pub(super) struct Catalog(BTreeMap<String, BTreeMap<usize, Entry>>);

#[derive(Default)]
pub(super) struct Entry {
    /// Ascending.
    pub serving: Vec<Arc<Model>>,
    /// The versions that are not served, each with the reason.
    unavailable: BTreeMap<u64, String>,
    /// Of the last load.
    pub failure: Option<Error>,
    pub is_loading: bool,
    /// Whether it was loaded for its own sake, and not only for an ensemble's.
    pub is_wanted: bool,
    /// The files at the last load. None if a call gave the configuration.
    pub tried: Option<Fingerprint>,
    /// The same for the load that `serving` comes from.
    pub loaded: Option<Fingerprint>,
    pub upload: Option<Arc<ModelFolder>>,
}

impl Entry {
    /// Returns the models that are no longer served.
    pub fn serve(&mut self, models: Vec<Arc<Model>>) -> Vec<Arc<Model>> {
        let mut retired = std::mem::replace(&mut self.serving, models);
        retired.retain(|old| !self.serving.iter().any(|new| Arc::ptr_eq(old, new)));
        self.unavailable.values_mut().for_each(|reason| UNLOADED.clone_into(reason));
        self.unavailable.extend(retired.iter().map(|old| (old.version(), UNLOADED.to_owned())));
        self.failure = None;
        self.tidy();
        retired
    }

    /// What was being served stays.
    pub fn fail(&mut self, versions: &[u64], error: &Error) {
        self.unavailable.extend(versions.iter().map(|&version| (version, error.message.clone())));
        self.failure = Some(error.clone());
        self.tidy();
    }

    fn tidy(&mut self) {
        for model in &self.serving {
            self.unavailable.remove(&model.version());
        }
        while self.unavailable.len() > MAX_REMEMBERED_VERSIONS {
            self.unavailable.pop_first();
        }
    }

    pub fn has_failed(&self) -> bool {
        self.serving.is_empty() && self.failure.is_some()
    }

    /// That version, or all of them.
    pub fn versions(&self, name: &str, version: Option<u64>) -> Result<&[Arc<Model>]> {
        let unknown = unknown(name);
        let Some(version) = version else {
            return Some(&self.serving[..])
                .filter(|all| !all.is_empty())
                .ok_or_else(|| failure!(NotFound, "{unknown} has no available versions"));
        };
        match self.serving.iter().position(|model| model.version() == version) {
            Some(index) => Ok(&self.serving[index..=index]),
            None if self.unavailable.contains_key(&version) => {
                Err(failure!(Unavailable, "{unknown} version {version} is not at ready state"))
            }
            None => Err(failure!(NotFound, "{unknown} version {version} is not found")),
        }
    }

    /// The rows of the index, each with its model if that is served.
    pub fn rows(&self, name: &str) -> Vec<(IndexEntry, Option<Arc<Model>>)> {
        let row = |version, state, reason: &str| {
            let is_loading = self.is_loading && self.serving.is_empty();
            let (state, reason) =
                if is_loading { (ModelState::Loading, "") } else { (state, reason) };
            IndexEntry { name: name.to_owned(), version, state: Some(state), reason: reason.into() }
        };
        let ready = |model: &Arc<Model>| {
            (row(Some(model.version()), ModelState::Ready, ""), Some(Arc::clone(model)))
        };
        let mut rows: Vec<_> = self.serving.iter().map(ready).collect();
        let failure = self.failure.as_ref().filter(|_| self.serving.is_empty());
        for (&version, reason) in &self.unavailable {
            let reason = failure.map_or(reason, |error| &error.message);
            rows.push((row(Some(version), ModelState::Unavailable, reason), None));
        }
        if rows.is_empty() && (self.is_loading || failure.is_some()) {
            let reason = failure.map_or("", |error| &error.message);
            rows.push((row(None, ModelState::Unavailable, reason), None));
        }
        rows
    }
}

impl Catalog {
    pub fn get(&self, id: &Id) -> Option<&Entry> {
        self.0.get(&id.name)?.get(&id.namespace)
    }

    pub fn entry(&mut self, id: &Id) -> &mut Entry {
        self.0.entry(id.name.clone()).or_default().entry(id.namespace).or_default()
    }

    /// By name.
    pub fn entries(&self) -> impl Iterator<Item = (Id, &Entry)> {
        self.0.iter().flat_map(|(name, entries)| {
            entries.iter().map(|(&namespace, entry)| (Id { name: name.clone(), namespace }, entry))
        })
    }

    pub fn namespaces_of(&self, name: &str) -> Vec<usize> {
        self.0.get(name).into_iter().flat_map(BTreeMap::keys).copied().collect()
    }

    /// The model that `name` means to a client, or to a model that lives in `namespace`.
    pub fn find(&self, name: &str, namespace: Option<usize>) -> Result<&Entry> {
        let entries = self.0.get(name);
        if let Some(own) = namespace.and_then(|namespace| entries?.get(&namespace)) {
            return Ok(own);
        }
        let entries = || entries.into_iter().flat_map(BTreeMap::values);
        let mut serving = entries().filter(|entry| !entry.serving.is_empty());
        let found = serving.next().or_else(|| entries().next());
        require!(
            serving.next().is_none(),
            "several repositories have a model {}, so only their ensembles can reach it",
            Quoted(name)
        );
        found.ok_or_else(|| failure!(NotFound, "{} is not found", unknown(name)))
    }
}

/// Clients match on this start of a message.
fn unknown(name: &str) -> impl std::fmt::Display {
    std::fmt::from_fn(move |f| write!(f, "Request for unknown model: {}", Quoted(name)))
}
