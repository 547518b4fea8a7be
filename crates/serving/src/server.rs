//! The set of models being served, and its life cycle.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::config::{self, ModelConfig};
use crate::{Model, Quoted, Result, failure, repository, require};

/// The name in the server's metadata.
pub const NAME: &str = "despina";
/// The protocol's extensions that are implemented.
pub const EXTENSIONS: [&str; 2] = ["model_configuration", "binary_tensor_data"];

/// Every loaded model.
pub struct Server {
    /// Each model has at least one version, and they ascend.
    models: BTreeMap<String, Vec<Arc<Model>>>,
    is_stopping: AtomicBool,
}

impl Server {
    /// Loads a Triton model repository. The error names every model that failed, and why.
    pub fn from_repository(root: &Path, options: &despina::Options) -> Result<Self> {
        Ok(Self::new(repository::load(root, options)?))
    }

    /// Loads one file as version 1 of `name`. Having no configuration, it has no batch limit.
    pub fn from_file(name: &str, file: &Path, options: &despina::Options) -> Result<Self> {
        let mut config = ModelConfig::default();
        config::complete_identity(&mut config, name)?;
        config.default_model_filename = file.file_name().unwrap_or_default().display().to_string();
        Ok(Self::new(vec![Model::load(config, 1, file, 0, options)?]))
    }

    fn new(mut loaded: Vec<Model>) -> Self {
        loaded.sort_by_key(Model::version);
        let mut models = BTreeMap::<_, Vec<_>>::new();
        for model in loaded {
            models.entry(model.name().to_owned()).or_default().push(Arc::new(model));
        }
        Self { models, is_stopping: AtomicBool::new(false) }
    }

    /// Every version of every model, by name and then by version.
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        self.models.values().flatten().map(Arc::as_ref)
    }

    /// The version of a model that answers a request. An empty `version` means the highest.
    pub fn model(&self, name: &str, version: &str) -> Result<Arc<Model>> {
        let mut versions = self.versions(name, version)?;
        versions.pop().ok_or_else(|| failure!(NotFound, "model {} has no version", Quoted(name)))
    }

    /// That version of a model, or all of them, ascending, if `version` is empty.
    pub fn versions(&self, name: &str, version: &str) -> Result<Vec<Arc<Model>>> {
        // Clients match on how these messages start.
        let unknown = format_args!("Request for unknown model: {}", Quoted(name));
        let all =
            self.models.get(name).ok_or_else(|| failure!(NotFound, "{unknown} is not found"))?;
        if version.is_empty() {
            return Ok(all.clone());
        }
        let is_number = version.bytes().all(|byte| byte.is_ascii_digit());
        require!(is_number, "the model version {} is not a number", Quoted(version));
        match all.iter().find(|model| version.parse() == Ok(model.version())) {
            Some(model) => Ok(vec![Arc::clone(model)]),
            None => Err(failure!(NotFound, "{unknown} version {} is not found", Quoted(version))),
        }
    }

    /// Whether requests are accepted: true from the start until [`Self::stop`].
    pub fn is_ready(&self) -> bool {
        !self.is_stopping.load(Ordering::Relaxed)
    }

    /// Refuses new requests as unavailable, and blocks until the accepted ones have been answered.
    pub fn stop(&self) {
        self.models().for_each(|model| model.scheduler().close());
        self.is_stopping.store(true, Ordering::Relaxed);
        self.models().for_each(|model| model.scheduler().join());
    }
}
