//! Loads or reloads a model, after any that it calls. What it replaces serves until it is ready.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use super::fingerprint::Fingerprint;
use super::plan::Plan;
use super::{Id, ModelFolder, Peers, Repository};
use crate::config::ModelConfig;
use crate::{Code, Control, Error, Model, Quoted, Result, failure, require};

/// Of ensembles within ensembles.
const MAX_NESTING: usize = 32;

/// The model folders, with the roots that hold each.
type Found<'a> = BTreeMap<Id, Vec<&'a Path>>;

/// The versions and their folder, or an error and the version that it concerns, if any.
type Outcome = Result<(Vec<Arc<Model>>, Arc<ModelFolder>), (Option<u64>, Error)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum When {
    /// Its files differ from those of the last attempt.
    Changed,
    ChangedOrFailed,
    Always,
}

/// One model to load.
pub(super) struct Order<'a> {
    pub id: &'a Id,
    pub when: When,
    /// The ensembles for which it is loaded, the outermost first.
    pub parents: &'a [&'a Id],
    pub config: Option<ModelConfig>,
    pub upload: Option<Arc<ModelFolder>>,
}

impl<'a> Order<'a> {
    pub fn new(id: &'a Id, when: When) -> Self {
        Self { id, when, parents: &[], config: None, upload: None }
    }
}

impl Repository {
    pub(super) fn load_all(
        self: &Arc<Self>,
        ids: Vec<&Id>,
        found: &Found<'_>,
    ) -> Vec<(String, Error)> {
        let threads = self.context.settings.load_threads.min(ids.len());
        let (pending, failures) = (Mutex::new(ids.into_iter()), Mutex::new(Vec::new()));
        let work = || {
            while let Some(id) = { pending.lock().next() } {
                if let Err(error) = self.carry_out(Order::new(id, When::Changed), found) {
                    failures.lock().push((id.name.clone(), error));
                }
            }
        };
        thread::scope(|scope| {
            // A thread that cannot start leaves its share to this one.
            (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
            work();
        });
        let mut failures = failures.into_inner();
        failures.sort_by(|a, b| a.0.cmp(&b.0));
        failures
    }

    pub(super) fn carry_out(
        self: &Arc<Self>,
        mut order: Order<'_>,
        found: &Found<'_>,
    ) -> Result<()> {
        let (id, settings) = (order.id, &self.context.settings);
        let folder = order.upload.take().map_or_else(|| self.locate(&order, found), Ok);
        let fingerprint = order.config.is_none().then(|| match &folder {
            Ok(folder) if settings.control != Control::None => Fingerprint::of(&folder.path),
            _ => Fingerprint::default(),
        });
        if let Some(outcome) = self.earlier_outcome(&order, fingerprint.as_ref()) {
            return outcome;
        }
        let plan =
            folder.and_then(|folder| Plan::read(&id.name, folder, order.config.take(), settings));
        let is_ensemble = plan.as_ref().is_ok_and(|plan| plan.config.ensemble().is_some());
        // Before taking this model's turn, so that no thread ever holds two.
        let plan =
            plan.and_then(|plan| self.load_steps(&order, &plan.config, found).map(|()| plan));

        let turn = self.turn(id);
        let _turns = (turn.lock(), is_ensemble.then(|| self.ensemble_turn.lock()));
        if let Some(outcome) = self.earlier_outcome(&order, fingerprint.as_ref()) {
            return outcome;
        }
        let loaded = {
            let mut catalog = self.catalog.write();
            let entry = catalog.entry(id);
            entry.is_loading = true;
            entry.is_wanted |= order.parents.is_empty();
            // Asking for a model that has not changed is asking for a fresh start.
            entry
                .loaded
                .clone()
                .filter(|_| order.when != When::Always || entry.loaded != fingerprint)
        };
        let is_unchanged = |version| {
            loaded.as_ref().zip(fingerprint.as_ref()).is_some_and(|(a, b)| a.agrees_on(b, version))
        };
        let outcome = plan.map_err(|error| (None, error)).and_then(|plan| {
            let models =
                self.load_versions(id, &plan, is_unchanged).map_err(|(version, error)| {
                    (Some(version), error.at(format_args!("version {version}")))
                })?;
            Ok((models, plan.folder))
        });
        // The same files are worth another try if the failure may lie with an ensemble's steps, or
        // may pass, as a lack of memory does.
        let is_final = |(_, error): &(_, Error)| !is_ensemble && error.code != Code::Unavailable;
        let files = fingerprint.filter(|_| outcome.as_ref().err().is_none_or(is_final));
        self.record(id, outcome, files)
    }

    fn locate(&self, order: &Order<'_>, found: &Found<'_>) -> Result<Arc<ModelFolder>> {
        let (id, settings) = (order.id, &self.context.settings);
        match found.get(id).map(Vec::as_slice) {
            Some([root]) => {
                if let Some(mirror) = settings.mirror_in(root) {
                    self.fetch(mirror, id, order.config.as_ref())?;
                }
                Ok(Arc::new(ModelFolder::at(root.join(&id.name))))
            }
            Some(roots) => Err(failure!(
                InvalidArgument,
                "it is in several repositories, {:?}; remove one, or use --model-namespacing",
                Vec::from_iter(roots.iter().map(|root| settings.name_of(root)))
            )),
            None => Err(not_in_repository(&id.name)),
        }
    }

    /// The outcome of the last load, if that stands.
    fn earlier_outcome(
        &self,
        order: &Order<'_>,
        files: Option<&Fingerprint>,
    ) -> Option<Result<()>> {
        let mut catalog = self.catalog.write();
        catalog.get(order.id).filter(|_| order.when != When::Always)?;
        let entry = catalog.entry(order.id);
        entry.is_wanted |= order.parents.is_empty();
        let is_same = entry.tried.is_some() && entry.tried.as_ref() == files;
        match &entry.failure {
            // An ensemble takes a model as a call has configured it.
            _ if entry.loaded.is_none() && !entry.serving.is_empty() => Some(Ok(())),
            None => is_same.then_some(Ok(())),
            Some(error) => (is_same && order.when == When::Changed).then(|| Err(error.clone())),
        }
    }

    fn load_steps(
        self: &Arc<Self>,
        order: &Order<'_>,
        config: &ModelConfig,
        found: &Found<'_>,
    ) -> Result<()> {
        let parents = [order.parents, &[order.id]].concat();
        require!(parents.len() <= MAX_NESTING, "ensembles are nested more than {MAX_NESTING} deep");
        let when = if order.when == When::Changed { When::Changed } else { When::ChangedOrFailed };
        for step in config.ensemble().iter().flat_map(|ensemble| &ensemble.step) {
            let (name, peers) =
                (&step.model_name, self.peers(order.id).within(&step.model_namespace)?);
            let own = Id { name: name.clone(), namespace: peers.namespace };
            let candidates = || found.keys().filter(|id| id.name == *name);
            let id = candidates().find(|id| **id == own).or_else(|| candidates().next());
            require!(
                id.is_none_or(|id| !parents.contains(&id)),
                "the ensemble contains itself, through {}",
                Quoted(name)
            );
            let loaded = id.map_or_else(
                || Err(not_in_repository(name)),
                |id| self.carry_out(Order { parents: &parents, ..Order::new(id, when) }, found),
            );
            // It may have been uploaded, or be serving still after a failed reload.
            if peers.model(name, step.model_version).is_err() {
                loaded.map_err(|error| error.at(format_args!("its step {}", Quoted(name))))?;
            }
        }
        Ok(())
    }

    /// Every version or none. The error comes with the version that failed.
    pub(super) fn load_versions(
        self: &Arc<Self>,
        id: &Id,
        plan: &Plan,
        is_unchanged: impl Fn(u64) -> bool,
    ) -> Result<Vec<Arc<Model>>, (u64, Error)> {
        let serving =
            self.catalog.read().get(id).map(|entry| entry.serving.clone()).unwrap_or_default();
        let (mut models, mut ignored) = (Vec::new(), BTreeSet::new());
        for &version in &plan.versions {
            let old = serving.iter().find(|model| model.version() == version);
            if let Some(old) = old.filter(|_| is_unchanged(version)) {
                models.push(Arc::clone(old));
                continue;
            }
            let statistics = old.map(|old| old.shared_statistics()).unwrap_or_default();
            let loaded = self.context.check_running().and_then(|()| {
                plan.load(version, &self.context, &self.peers(id), &statistics, &mut ignored)
            });
            let model = Arc::new(loaded.map_err(|error| (version, error))?);
            self.watch(&model);
            models.push(model);
        }
        if let Some(warning) = crate::backend::no_effect(&ignored) {
            log::warn!("model {}: {warning}", Quoted(&id.name));
        }
        Ok(models)
    }

    fn record(&self, id: &Id, outcome: Outcome, files: Option<Fingerprint>) -> Result<()> {
        let mut catalog = self.catalog.write();
        let entry = catalog.entry(id);
        entry.is_loading = false;
        entry.tried.clone_from(&files);
        let (models, folder) = match outcome {
            Ok(loaded) => loaded,
            Err((version, error)) => {
                let is_news = entry.failure.as_ref().is_none_or(|old| old.message != error.message);
                entry.fail(version.as_slice(), &error);
                drop(catalog);
                if is_news {
                    log::error!("cannot load model {}: {error}", Quoted(&id.name));
                }
                return Err(error);
            }
        };
        let retired = entry.serve(models);
        for old in &retired {
            let same = entry.serving.iter().find(|new| new.version() == old.version());
            same.or(entry.serving.last()).inspect(|new| new.succeed(old));
        }
        entry.loaded = files;
        let old_upload =
            std::mem::replace(&mut entry.upload, Some(folder).filter(|f| f.is_uploaded()));
        drop((catalog, old_upload));
        retired.iter().for_each(|old| old.hurry());
        Ok(())
    }

    fn peers(self: &Arc<Self>, id: &Id) -> Peers {
        Peers { repository: Arc::downgrade(self), namespace: id.namespace }
    }

    fn watch(&self, model: &Arc<Model>) {
        let mut watched = self.running.lock();
        watched.retain(|(_, closure)| !closure.is_done());
        watched.extend(model.closure().map(|closure| (Arc::downgrade(model), closure)));
    }
}

pub(super) fn not_in_repository(name: &str) -> Error {
    failure!(InvalidArgument, "no repository has a model {}", Quoted(name))
}
