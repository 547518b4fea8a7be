//! From a model's folder to its loaded versions.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{ModelFolder, Peers, checksum, layout};
use crate::backend::{Kind, Loading};
use crate::config::model_version_policy::PolicyChoice;
use crate::config::{self, ModelConfig};
use crate::context::Context;
use crate::statistics::Statistics;
use crate::{Model, Quoted, Result, Settings, failure};

/// What a model's folder and configuration say is to be loaded.
pub(super) struct Plan {
    pub folder: Arc<ModelFolder>,
    pub config: ModelConfig,
    /// Ascending.
    pub versions: Vec<u64>,
    kind: Option<Kind>,
    /// A file outside any repository.
    sole_file: Option<PathBuf>,
}

impl Plan {
    /// `given` takes the place of the folder's own configuration.
    pub fn read(
        name: &str,
        folder: Arc<ModelFolder>,
        given: Option<ModelConfig>,
        settings: &Settings,
    ) -> Result<Self> {
        let (config, kind, versions) = Self::choose(name, &folder.path, given, settings)?;
        checksum::verify(&config, &folder)?;
        Ok(Self { folder, config, versions, kind, sole_file: None })
    }

    /// The configuration, kind and versions, for which no file of a version is read.
    pub fn choose(
        name: &str,
        folder: &Path,
        given: Option<ModelConfig>,
        settings: &Settings,
    ) -> Result<(ModelConfig, Option<Kind>, Vec<u64>)> {
        let mut config = match given {
            Some(config) => config,
            None => config::read(&config_path(folder, settings))?,
        };
        let kind = Kind::named_in(&config)?;
        config::complete_identity(&mut config, name)?;
        let versions = layout::served_versions(folder, &config, kind)?;
        Ok((config, kind, versions))
    }

    pub fn for_file(name: &str, file: &Path) -> Result<Self> {
        let mut config = ModelConfig::default();
        config::complete_identity(&mut config, name)?;
        config.default_model_filename = file.file_name().unwrap_or_default().display().to_string();
        let folder = Arc::new(ModelFolder::at(file.parent().unwrap_or(file).to_owned()));
        Ok(Self { folder, config, versions: vec![1], kind: None, sole_file: Some(file.to_owned()) })
    }

    /// Adds the settings that have no effect to `ignored`.
    pub fn load(
        &self,
        version: u64,
        context: &Arc<Context>,
        peers: &Peers,
        statistics: &Arc<Statistics>,
        ignored: &mut BTreeSet<String>,
    ) -> Result<Model> {
        let mut attempt = || {
            let mut config = self.config.clone();
            let (kind, file) = self.locate(version, &mut config)?;
            kind.record_in(&mut config);
            let mut loading = Loading {
                kind,
                config,
                version,
                folder: Arc::clone(&self.folder),
                file,
                context: Arc::clone(context),
                peers: peers.clone(),
                warnings: Vec::new(),
                ignored: config::ignored_settings(&self.config, kind, &context.settings)?,
            };
            loading.ignored.extend(self.absent_versions());
            let loaded = catch_unwind(AssertUnwindSafe(|| {
                Model::load(&mut loading, Arc::clone(statistics))
            }));
            let model = loaded
                .map_err(|_| failure!(Internal, "the load panicked; see the server's log"))??;
            ignored.append(&mut loading.ignored);
            log::info!(
                "loaded model {} version {version} from {:?}",
                Quoted(model.name()),
                loading.file
            );
            Ok(model)
        };
        (0..context.settings.load_retries)
            .fold(attempt(), |outcome, _| outcome.or_else(|_| attempt()))
    }

    /// As in Triton, the others are served without them.
    fn absent_versions(&self) -> impl Iterator<Item = String> {
        let named = match self.config.version_policy.as_ref().and_then(|p| p.policy_choice.as_ref())
        {
            Some(PolicyChoice::Specific(specific)) => &specific.versions[..],
            _ => &[],
        };
        let absent =
            named.iter().filter(|&&n| self.versions.iter().all(|&found| found as i64 != n));
        absent.map(|version| format!("version {version} of version_policy (it has no folder)"))
    }

    /// Finds the version's file, and records its name in `config`.
    fn locate(&self, version: u64, config: &mut ModelConfig) -> Result<(Kind, PathBuf)> {
        if let Some(file) = &self.sole_file {
            return Ok((Kind::Engine, file.clone()));
        }
        let subfolder = version.to_string();
        let folder = self.folder.path.join(&subfolder);
        let (kind, Some(name)) = layout::identify(&folder, config, self.kind)? else {
            return Ok((self.kind.unwrap_or(Kind::Identity), folder));
        };
        // The usual names are the operator's choice, not a client's, so they may link anywhere.
        let path = match kind.files().contains(&&*name) {
            true => folder.join(&name),
            false => self
                .folder
                .confine(&subfolder, &name)
                .map_err(|e| e.at("default_model_filename"))?,
        };
        config.default_model_filename = name;
        // Triton's form for a model with external data is a folder in the file's place.
        Ok((kind, if path.is_dir() { path.join(kind.files()[0]) } else { path }))
    }
}

fn config_path(folder: &Path, settings: &Settings) -> PathBuf {
    let named =
        settings.config_name.as_ref().map(|name| folder.join(format!("configs/{name}.pbtxt")));
    named.filter(|path| path.exists()).unwrap_or_else(|| folder.join("config.pbtxt"))
}
