//! Says what a server would make of its models, without serving them.

mod comparison;
mod intermediates;
mod samples;

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::backend::Library;
use crate::config::ModelConfig;
use crate::{Control, Model, Result, Server, Settings, Signature};
pub use comparison::{Comparison, Difference};
pub use intermediates::trace_in_onnxruntime;
pub use samples::made_up_inputs;

/// For Python models to finalise in.
const CLOSING_TIME: Duration = Duration::from_secs(30);

/// What became of one version of a model, or of a model that did not load.
pub struct Finding {
    pub name: String,
    pub outcome: Result<Loadable>,
}

/// A version that loaded.
pub struct Loadable {
    pub version: u64,
    /// What runs it: `despina`, `onnxruntime`, `python`, `identity` or `ensemble`.
    pub runner: String,
    pub warnings: Vec<String>,
    /// How it makes embeddings, if it does.
    pub embeddings: Option<String>,
    /// Only of a model that the engine runs.
    graph: Option<Graph>,
}

struct Graph {
    file: PathBuf,
    config: ModelConfig,
    signature: Signature,
}

/// Loads the `startup_models`, or else every model, as a server would, warm-up and all, and unloads
/// them again. The findings are by name.
pub fn load_all(mut settings: Settings) -> Result<Vec<Finding>> {
    let is_all = settings.startup_models.is_empty();
    settings.control = if is_all { Control::None } else { Control::Explicit };
    let server = Server::new(settings)?;
    let failures = server.repository().start()?;
    let loaded =
        |model: &Model| Finding { name: model.name().into(), outcome: Ok(describe(model)) };
    let mut findings: Vec<_> = server.models().iter().map(|model| loaded(model)).collect();
    findings.extend(failures.into_iter().map(|(name, e)| Finding { name, outcome: Err(e) }));
    findings.sort_by(|a, b| a.name.cmp(&b.name));
    server.stop(CLOSING_TIME)?;
    Ok(findings)
}

fn describe(model: &Model) -> Loadable {
    let config = model.config();
    let runner = match &*config.backend {
        "onnxruntime" if !model.is_fallback() => crate::NAME,
        "" => model.platform(),
        backend => backend,
    };
    let graph = (runner == crate::NAME).then(|| Graph {
        file: model.file().to_owned(),
        config: config.clone(),
        signature: model.signature().clone(),
    });
    Loadable {
        version: model.version(),
        runner: runner.to_owned(),
        warnings: model.warnings().to_vec(),
        embeddings: model.embedder().ok().map(|embedder| embedder.describe()),
        graph,
    }
}

/// ONNX Runtime, as the reference that the engine is held to.
pub struct Reference<'a> {
    library: &'static Library,
    settings: &'a Settings,
}

impl<'a> Reference<'a> {
    /// Without a `library`, it is looked for.
    pub fn load(library: Option<&Path>, settings: &'a Settings) -> Result<Self> {
        Ok(Self { library: Library::get(library, &settings.python)?, settings })
    }

    /// Runs the model on both, with made-up inputs. None unless the engine runs the model, and an
    /// error if ONNX Runtime does not.
    pub fn compare(&self, model: &Loadable) -> Option<Result<Comparison>> {
        model.graph.as_ref().map(|graph| comparison::compare(graph, self.library, self.settings))
    }
}
