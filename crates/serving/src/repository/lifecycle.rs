//! Decides which models are loaded and unloaded. Nothing slow happens under the catalogue's lock, so requests
//! and probes never wait for a load.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Instant;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};

use super::catalog::Catalog;
use super::loading::{Order, When, not_in_repository};
use super::plan::Plan;
use super::{Id, IndexEntry, ModelFolder, ModelState, layout};
use crate::config::{self, ModelConfig};
use crate::context::Context;
use crate::scheduler::Closure;
use crate::{Control, Error, Model, Quoted, Result, Source, failure, require};

/// What a load call may send in place of the repository's files.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// As JSON.
    pub config: Option<String>,
    /// By path in the model's folder, such as `1/model.onnx`. They need a `config`.
    pub files: Vec<(String, Bytes)>,
}

pub(crate) struct Repository {
    pub context: Arc<Context>,
    /// Whether the last poll could not read the repositories.
    pub has_poll_failed: AtomicBool,
    pub(super) catalog: RwLock<Catalog>,
    /// One change to a model at a time.
    turns: Mutex<BTreeMap<Id, Arc<Mutex<()>>>>,
    /// One ensemble at a time, or two could each come to contain the other.
    pub(super) ensemble_turn: Mutex<()>,
    /// Every model, served or not, until its back end has ended.
    pub(super) running: Mutex<Vec<(Weak<Model>, Arc<Closure>)>>,
}

impl Repository {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self {
            context,
            has_poll_failed: <_>::default(),
            catalog: <_>::default(),
            turns: <_>::default(),
            ensemble_turn: <_>::default(),
            running: <_>::default(),
        })
    }

    /// That version of a model, or its highest.
    pub fn model(
        &self,
        name: &str,
        version: Option<u64>,
        namespace: Option<usize>,
    ) -> Result<Arc<Model>> {
        let catalog = self.catalog.read();
        let versions = catalog.find(name, namespace)?.versions(name, version)?;
        Ok(Arc::clone(&versions[versions.len() - 1]))
    }

    pub fn versions(&self, name: &str, version: Option<u64>) -> Result<Vec<Arc<Model>>> {
        Ok(self.catalog.read().find(name, None)?.versions(name, version)?.to_vec())
    }

    pub fn models(&self) -> Vec<Arc<Model>> {
        self.catalog.read().entries().flat_map(|(_, entry)| entry.serving.clone()).collect()
    }

    /// Whether a model that was to be served has no version to serve.
    pub fn has_failures(&self) -> bool {
        self.catalog.read().entries().any(|(_, entry)| entry.has_failed())
    }

    /// Each model that is to be served, and whether its last load failed.
    pub fn last_loads(&self) -> BTreeMap<String, bool> {
        let mut outcomes = BTreeMap::new();
        for (id, entry) in self.catalog.read().entries() {
            if entry.failure.is_some() || !entry.serving.is_empty() {
                *outcomes.entry(id.name).or_default() |= entry.failure.is_some();
            }
        }
        outcomes
    }

    pub fn model_folders(&self) -> Result<Vec<String>> {
        let found = layout::scan(&self.context.settings)?.into_iter();
        Ok(found.filter(|(_, roots)| roots.len() == 1).map(|(id, _)| id.name).collect())
    }

    pub fn states(&self) -> Vec<IndexEntry> {
        let rows = {
            let catalog = self.catalog.read();
            catalog.entries().flat_map(|(id, entry)| entry.rows(&id.name)).collect::<Vec<_>>()
        };
        let mut index = Vec::new();
        for (mut row, model) in rows {
            if let Some(Err(error)) = model.map(|model| model.check_health()) {
                (row.state, row.reason) = (Some(ModelState::Unavailable), error.message);
            }
            index.push(row);
        }
        index
    }

    pub fn index(&self) -> Result<Vec<IndexEntry>> {
        let (found, mut index) = (layout::scan(&self.context.settings)?, self.states());
        let listed: BTreeSet<_> = index.iter().map(|row| row.name.clone()).collect();
        for Id { name, .. } in found.into_keys().filter(|id| !listed.contains(&id.name)) {
            index.push(IndexEntry { name, version: None, state: None, reason: String::new() });
        }
        index.sort_by(|a, b| (&a.name, a.version).cmp(&(&b.name, b.version)));
        Ok(index)
    }

    /// Loads what the settings call for, and returns the models that failed.
    pub fn start(self: &Arc<Self>) -> Result<Vec<(String, Error)>> {
        let settings = &self.context.settings;
        if let Source::File { name, path } = &settings.source {
            let id = Id { name: name.clone(), namespace: 0 };
            let model = self.load_versions(&id, &Plan::for_file(name, path)?, |_| false);
            let models = model.map_err(|(_, error)| error)?;
            self.catalog.write().entry(&id).serve(models);
            return Ok(Vec::new());
        }
        require!(!layout::roots(settings).is_empty(), "no model repository was given");
        let (found, wanted) = (layout::scan(settings)?, &settings.startup_models);
        let wants_all = wanted.iter().any(|name| name == "*");
        require!(!wants_all || wanted.len() == 1, "the startup model '*' must be the only one");
        let is_explicit = settings.control == Control::Explicit && !wants_all;
        let ids = found.keys().filter(|id| !is_explicit || wanted.contains(&id.name));
        let mut failures = self.load_all(ids.collect(), &found);
        let absent =
            wanted.iter().filter(|name| is_explicit && found.keys().all(|id| id.name != **name));
        failures.extend(absent.map(|name| (name.clone(), not_in_repository(name))));
        Ok(failures)
    }

    /// Follows the changes to the folders. A model that fails is reported in the log and the index.
    pub fn poll(self: &Arc<Self>) -> Result<()> {
        self.context.check_running()?;
        if self.context.settings.control != Control::Poll {
            return Err(failure!(Unavailable, "polling needs --model-control-mode=poll"));
        }
        let found = layout::scan(&self.context.settings);
        self.has_poll_failed.store(found.is_err(), Ordering::Relaxed);
        let found = found?;
        self.load_all(found.keys().collect(), &found);
        let known: Vec<_> = self.catalog.read().entries().map(|(id, _)| id).collect();
        known.iter().filter(|id| !found.contains_key(id)).for_each(|id| drop(self.retire(id)));
        Ok(())
    }

    pub fn load(self: &Arc<Self>, name: &str, options: &LoadOptions) -> Result<()> {
        self.check_explicit()?;
        layout::check_name(name)?;
        let config = options.config.as_deref().filter(|text| !text.is_empty());
        let config = config.map(config::from_json).transpose()?;
        require!(options.files.is_empty() || config.is_some(), "a load with files needs a config");
        let found = layout::scan(&self.context.settings)?;
        let mut ids: Vec<_> = found.keys().filter(|id| id.name == name).cloned().collect();
        let first = ids.first().cloned().unwrap_or(Id { name: name.to_owned(), namespace: 0 });
        let upload = match &options.files[..] {
            [] if config.is_none() => None,
            // A new configuration applies to the files that are being served.
            [] => self.catalog.read().get(&first).and_then(|entry| entry.upload.clone()),
            files => Some(Arc::new(ModelFolder::upload(name, files)?)),
        };
        if upload.is_some() {
            ids = vec![first];
        }
        require!(!ids.is_empty(), "{}", not_in_repository(name));
        ids.iter().try_for_each(|id| {
            let (config, upload) = (config.clone(), upload.clone());
            let loaded =
                self.carry_out(Order { config, upload, ..Order::new(id, When::Always) }, &found);
            loaded.map_err(|error| {
                failure!(InvalidArgument, "cannot load model {}: {error}", Quoted(name))
            })
        })
    }

    /// With `dependents`, also the models that were loaded only for this one's sake.
    pub fn unload(&self, name: &str, dependents: bool) -> Result<()> {
        self.check_explicit()?;
        let namespaces = self.catalog.read().namespaces_of(name);
        let id = |namespace| Id { name: name.to_owned(), namespace };
        let mut pending: Vec<_> = namespaces.into_iter().map(id).collect();
        while let Some(id) = pending.pop() {
            let retired = self.retire(&id);
            let steps: Vec<_> =
                retired.iter().filter(|_| dependents).flat_map(|m| steps(m.config())).collect();
            let catalog = self.catalog.read();
            let served = || catalog.entries().flat_map(|(_, entry)| &entry.serving);
            let is_spare = |id: &Id| {
                steps.contains(&&*id.name)
                    && served().all(|m| self::steps(m.config()).all(|s| s != id.name))
            };
            let spare = catalog.entries().filter(|(id, entry)| !entry.is_wanted && is_spare(id));
            pending.extend(spare.map(|(id, _)| id));
        }
        Ok(())
    }

    fn check_explicit(&self) -> Result<()> {
        self.context.check_running()?;
        if self.context.settings.control != Control::Explicit {
            return Err(failure!(
                Unavailable,
                "loading and unloading need --model-control-mode=explicit"
            ));
        }
        Ok(())
    }

    fn retire(&self, id: &Id) -> Vec<Arc<Model>> {
        let turn = self.turn(id);
        let _turn = turn.lock();
        let mut catalog = self.catalog.write();
        let entry = catalog.entry(id);
        let (retired, upload) = (entry.serve(Vec::new()), entry.upload.take());
        (entry.is_wanted, entry.tried, entry.loaded) = (false, None, None);
        drop((catalog, upload));
        for model in &retired {
            model.hurry();
            log::info!("unloaded model {} version {}", Quoted(&id.name), model.version());
        }
        self.forget(&retired);
        retired
    }

    pub(super) fn turn(&self, id: &Id) -> Arc<Mutex<()>> {
        Arc::clone(self.turns.lock().entry(id.clone()).or_default())
    }

    /// Ends every back end, those of replaced models too, and waits for that until `deadline`.
    pub fn close(&self, deadline: Instant) {
        let watched = std::mem::take(&mut *self.running.lock());
        watched.iter().filter_map(|(model, _)| model.upgrade()).for_each(|model| model.close());
        watched.iter().for_each(|(_, closure)| closure.wait_until(deadline));
    }
}

/// The names of the models that an ensemble calls.
fn steps(config: &ModelConfig) -> impl Iterator<Item = &str> {
    config.ensemble().into_iter().flat_map(|ensemble| &ensemble.step).map(|step| &*step.model_name)
}
