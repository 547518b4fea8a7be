//! What runs a model's batches, and the choice among those.

mod engine;
mod graph;
mod identity;
mod joining;
mod onnxruntime;
mod python;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use crate::config::{self, ModelConfig};
use crate::context::Context;
use crate::job::{Batch, Job};
use crate::repository::{ModelFolder, Peers};
use crate::{Code, Fallback, Quoted, Result, Signature, failure};
pub(crate) use engine::{Views, options};
pub(crate) use onnxruntime::{Library, Session};

/// One version of one model, with all its instances.
pub(crate) trait Backend: Send + Sync {
    /// Holds the batch's instance until it returns. Each job is answered through its responder,
    /// now or later, or else is returned, to be scheduled again.
    fn execute(&self, batch: Batch) -> Vec<Job>;

    /// May refuse a job before it is queued.
    fn admit(&self, _job: &Job) -> Result<()> {
        Ok(())
    }

    /// Called once, after the last batch.
    fn finalize(&self) {}

    /// Whether a run never blocks, and takes a time that the size of its inputs decides.
    fn has_steady_cost(&self) -> bool {
        false
    }

    /// Whether it can run a batch. This is asked by probes, so it must not wait for one.
    fn is_healthy(&self) -> bool {
        true
    }

    fn incidents(&self) -> IncidentCounts {
        IncidentCounts::new()
    }
}

/// The alarms of integrity checks, by the values of [`INCIDENT_LABELS`].
pub(crate) type IncidentCounts = BTreeMap<[String; 4], u64>;
pub(crate) const INCIDENT_LABELS: [&str; 4] = ["operator", "core", "symptom", "outcome"];

/// How closely a model's outputs are held to its configuration.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Strictness {
    Exact,
    /// Triton passes on whatever shape a Python model gives, and existing models rely on that.
    NoExtraRows,
    /// An ensemble's outputs were checked where they were made.
    Unchecked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Engine,
    Identity,
    Python,
    Ensemble,
}

impl Kind {
    /// The kind that `config` names, if it names one.
    pub fn named_in(config: &ModelConfig) -> Result<Option<Self>> {
        let is_ensemble = config.ensemble().is_some();
        let (setting, name) = match (&*config.backend, &*config.platform) {
            ("" | "ensemble", "" | "ensemble") if is_ensemble => return Ok(Some(Self::Ensemble)),
            _ if is_ensemble => {
                return Err(failure!(
                    InvalidArgument,
                    "a model with ensemble_scheduling has the platform 'ensemble', and no backend"
                ));
            }
            (_, "ensemble") | ("ensemble", _) => {
                return Err(failure!(InvalidArgument, "an ensemble needs ensemble_scheduling"));
            }
            ("", "") => return Ok(None),
            ("onnxruntime", "" | "onnxruntime_onnx") | ("", "onnxruntime_onnx") => {
                return Ok(Some(Self::Engine));
            }
            ("identity", _) => return Ok(Some(Self::Identity)),
            ("python", _) | ("", "python") => return Ok(Some(Self::Python)),
            ("" | "onnxruntime", platform) => ("platform", platform),
            (backend, _) => ("backend", backend),
        };
        Err(failure!(Unsupported, "{setting} {} is not supported; {}", Quoted(name), advice(name)))
    }

    /// The names that its model file has by default.
    pub fn files(self) -> &'static [&'static str] {
        match self {
            Self::Engine => &["model.onnx", "model.om"],
            Self::Python => &["model.py"],
            Self::Identity | Self::Ensemble => &[],
        }
    }

    /// Writes the kind into `config`, as Triton spells it.
    pub fn record_in(self, config: &mut ModelConfig) {
        let (platform, backend) = match self {
            Self::Engine => ("onnxruntime_onnx", "onnxruntime"),
            Self::Identity => (&*config.platform, "identity"),
            Self::Python => (&*config.platform, "python"),
            Self::Ensemble => ("ensemble", ""),
        };
        (config.platform, config.backend) = (platform.to_owned(), backend.to_owned());
    }

    fn default_instances(self) -> i32 {
        if self == Self::Engine { 2 } else { 1 }
    }
}

/// What to do about a back end that Triton has and Despina lacks.
pub(crate) fn advice(backend: &str) -> &'static str {
    match backend.split('_').next().unwrap_or_default() {
        "pytorch" => "export the model with torch.onnx.export, or wrap it in a Python model",
        "tensorflow" => "convert the model with tf2onnx, or wrap it in a Python model",
        "tensorrt" | "openvino" => "serve the ONNX file that it was built from, as model.onnx",
        "fil" => "convert the model with onnxmltools or skl2onnx, or wrap it in a Python model",
        _ => {
            "the back ends are onnxruntime, python and identity, so export the model to ONNX, \
              or wrap it in a Python model"
        }
    }
}

/// A model on its way to being served. Its back end completes the configuration.
pub(crate) struct Loading {
    pub kind: Kind,
    pub config: ModelConfig,
    pub version: u64,
    pub folder: Arc<ModelFolder>,
    /// The model file, or the version's folder for a kind that has none.
    pub file: PathBuf,
    pub context: Arc<Context>,
    pub peers: Peers,
    /// The settings that have no effect, for the warning.
    pub ignored: BTreeSet<String>,
    /// See [`Self::warn`].
    pub warnings: Vec<String>,
}

pub(crate) struct Loaded {
    pub backend: Box<dyn Backend>,
    pub signature: Signature,
    pub strictness: Strictness,
    pub is_fallback: bool,
}

impl Loading {
    /// Fills the defaults and checks the whole, once the tensors and the batch size are known.
    pub fn settle(&mut self) -> Result<Signature> {
        if self.kind != Kind::Ensemble {
            config::complete_instances(&mut self.config, self.kind.default_instances())?;
        }
        config::complete_scheduling(&mut self.config)?;
        config::drop_repeated_outputs(&mut self.config);
        config::signature(&self.config)
    }

    /// Logs what the model's owner should know, and keeps it for `despina check`.
    pub fn warn(&mut self, warning: String) {
        log::warn!("model {}: {warning}", Quoted(&self.config.name));
        self.warnings.push(warning);
    }

    /// With that of the ignored settings, which the log gets once for all versions.
    pub fn all_warnings(&self) -> Vec<String> {
        self.warnings.iter().cloned().chain(no_effect(&self.ignored)).collect()
    }

    /// One of the configuration's `parameters`, as a whole number.
    pub fn count_parameter(&self, name: &str) -> Result<Option<usize>> {
        count_parameter(&self.config, name)
    }
}

/// The warning about the `ignored` settings, if there are any.
pub(crate) fn no_effect(ignored: &BTreeSet<String>) -> Option<String> {
    let list = Vec::from_iter(ignored.iter().map(String::as_str)).join(", ");
    (!ignored.is_empty()).then(|| format!("these settings have no effect: {list}"))
}

fn count_parameter(config: &ModelConfig, name: &str) -> Result<Option<usize>> {
    let text = config.parameters.get(name).map(|value| value.string_value.trim());
    let parse = |text: &str| {
        // Triton reads a negative one as 0, which asks for the default.
        text.parse().map(|count: isize| count.max(0) as usize).map_err(|_| {
            failure!(InvalidArgument, "the parameter {name} is {}, not a count", Quoted(text))
        })
    };
    text.map(parse).transpose()
}

/// Loads any kind but an ensemble, which has no back end.
pub(crate) fn load(loading: &mut Loading) -> Result<Loaded> {
    match loading.kind {
        Kind::Engine => load_graph(loading),
        Kind::Identity => identity::load(loading),
        Kind::Python => python::load(loading),
        Kind::Ensemble => Err(failure!(Internal, "an ensemble has no back end")),
    }
}

fn load_graph(loading: &mut Loading) -> Result<Loaded> {
    let mut refusal = match engine::open(loading) {
        Ok(model) => return engine::load(&model, loading),
        Err(error) if error.code == Code::Unsupported => error,
        Err(error) => return Err(error),
    };
    match loading.context.settings.fallback.clone() {
        Some(Fallback::OnnxRuntime { library }) => {
            onnxruntime::load(loading, library.as_deref(), &refusal)
        }
        None => {
            refusal.message += "; with --fallback onnxruntime, ONNX Runtime serves such a model";
            Err(refusal)
        }
    }
}
