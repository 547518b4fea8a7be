//! What all the workers of one version of a model share.

use std::fmt;
use std::path::{self, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::interpreter::Interpreter;
use crate::backend::Loading;
use crate::context::Context;
use crate::repository::{ModelFolder, Peers};
use crate::{Quoted, Result, failure};

pub(super) struct Source {
    pub name: String,
    pub version: u64,
    /// Both absolute, since a model may change its working folder.
    pub file: PathBuf,
    pub folder: PathBuf,
    /// None once the model is finalised.
    interpreter: Mutex<Option<Arc<Interpreter>>>,
    pub context: Arc<Context>,
    pub peers: Peers,
    /// Until every instance has been initialised once.
    pub is_loading: AtomicBool,
    /// Uploaded files are needed for as long as a worker runs.
    _files: Arc<ModelFolder>,
}

impl Source {
    pub fn new(loading: &mut Loading) -> Result<Self> {
        let absolute = |path: &PathBuf| {
            let text = path.to_str();
            let text = text.ok_or_else(|| failure!(InvalidArgument, "{path:?} is not UTF-8"))?;
            path::absolute(text).map_err(|error| failure!(Internal, "{path:?}: {error}"))
        };
        let interpreter = Interpreter::of(loading)?;
        Ok(Self {
            name: loading.config.name.clone(),
            version: loading.version,
            file: absolute(&loading.file)?,
            folder: absolute(&loading.folder.path)?,
            interpreter: Mutex::new(Some(interpreter.into())),
            context: Arc::clone(&loading.context),
            peers: loading.peers.clone(),
            is_loading: AtomicBool::new(true),
            _files: Arc::clone(&loading.folder),
        })
    }

    pub fn interpreter(&self) -> Result<Arc<Interpreter>> {
        let interpreter = self.interpreter.lock().clone();
        interpreter.ok_or_else(|| failure!(Unavailable, "the model is no longer served"))
    }

    /// Removes an unpacked environment now, since the server may exit before this is dropped.
    pub fn release_interpreter(&self) {
        self.interpreter.lock().take();
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "model {} version {}", Quoted(&self.name), self.version)
    }
}
