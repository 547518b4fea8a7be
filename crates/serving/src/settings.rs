//! What a server is started with. The defaults are Triton's, where it has one.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::{Mirror, NAME, metrics, tracing};

/// Where the models come from.
#[derive(Clone, Debug)]
pub enum Source {
    /// Folders laid out as Triton's model repository.
    Repositories(Vec<PathBuf>),
    /// One file, as version 1 of `name`. Having no configuration, it has no batch limit.
    File { name: String, path: PathBuf },
}

/// What decides which of a repository's models are loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Control {
    /// All are loaded at the start, and never change.
    #[default]
    None,
    /// As `None`, but [`Server::poll`](crate::Server::poll) follows changes.
    Poll,
    /// Calls load and unload them.
    Explicit,
}

/// What serves an ONNX model that the engine refuses.
#[derive(Clone, Debug)]
pub enum Fallback {
    /// Without a `library`, it is looked for.
    OnnxRuntime { library: Option<PathBuf> },
}

/// Bounds on what waits for one version of one model. Past one, a request is refused at once.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub queued_requests: usize,
    /// Of input data. An empty queue takes a request of any size, which could otherwise never run.
    pub queued_bytes: usize,
    /// The longest wait that a new request may face, going by how long the last ones ran.
    pub queue_time: Option<Duration>,
    /// Those that hold a slot and those that wait for one.
    pub sequences: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let queue_time = Some(Duration::from_secs(30));
        Self { queued_requests: 10_000, queued_bytes: 1 << 30, queue_time, sequences: 100_000 }
    }
}

#[derive(Clone)]
pub struct Settings {
    /// The server's name in its metadata.
    pub id: String,
    pub source: Source,
    /// What fills those of the repositories that are copies.
    pub mirrors: Vec<Arc<dyn Mirror>>,
    pub control: Control,
    /// What [`Control::Explicit`] loads at the start. `*` is every model.
    pub startup_models: Vec<String>,
    /// Whether a model's file may fill the gaps of its configuration.
    pub auto_complete: bool,
    /// `configs/<name>.pbtxt` is read in place of `config.pbtxt` where a model has it.
    pub config_name: Option<String>,
    /// For a model that can batch and whose configuration is silent.
    pub default_max_batch_size: i32,
    /// Whether a model that fails to load stops the start.
    pub exit_on_error: bool,
    /// Whether the server is ready only while all its models are.
    pub strict_readiness: bool,
    /// How many models load at once at the start, or in a poll.
    pub load_threads: usize,
    pub load_retries: u32,
    /// Lets repositories hold models of one name. An ensemble's steps then prefer its own.
    pub namespacing: bool,
    /// The bytes of the response cache. Without them there is none.
    pub cache_size: Option<usize>,
    /// Switches the rate limiter on, and gives the sizes of any pools that are not to be deduced.
    pub rate_limit: Option<BTreeMap<String, u32>>,
    pub limits: Limits,
    pub engine: despina::Options,
    /// The place for a dump, which once set is shown every run on the engine. Whoever sets it ends it.
    pub dump: Option<Arc<OnceLock<despina::Dump>>>,
    /// The interpreter for Python models that name no environment.
    pub python: PathBuf,
    pub fallback: Option<Fallback>,
    /// For a [`Source::File`] that is an export, the folder with its original's pooling and
    /// truncation. An error says why those are unknown, and leaves it without embeddings.
    pub exported_from: crate::Result<Option<PathBuf>>,
    pub metrics: metrics::Settings,
    pub tracing: tracing::Settings,
}

impl Settings {
    pub fn new(source: Source) -> Self {
        Self {
            id: NAME.to_owned(),
            source,
            mirrors: Vec::new(),
            control: Control::None,
            startup_models: Vec::new(),
            auto_complete: true,
            config_name: None,
            default_max_batch_size: 4,
            exit_on_error: true,
            strict_readiness: true,
            load_threads: 4,
            load_retries: 0,
            namespacing: false,
            cache_size: None,
            rate_limit: None,
            limits: Limits::default(),
            engine: despina::Options::new(),
            dump: None,
            python: default_python(),
            fallback: None,
            exported_from: Ok(None),
            metrics: metrics::Settings::default(),
            tracing: tracing::Settings::default(),
        }
    }

    pub(crate) fn mirror_in(&self, root: &Path) -> Option<&dyn Mirror> {
        self.mirrors.iter().map(|mirror| &**mirror).find(|mirror| mirror.folder() == root)
    }

    /// A repository as its user named it.
    pub(crate) fn name_of<'a>(&'a self, root: &'a Path) -> Cow<'a, str> {
        self.mirror_in(root)
            .map_or_else(|| root.to_string_lossy(), |mirror| mirror.address().into())
    }
}

pub fn default_python() -> PathBuf {
    std::env::var_os("DESPINA_PYTHON").unwrap_or("python3".into()).into()
}
