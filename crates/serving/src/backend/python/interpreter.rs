//! Which Python runs a model: that of its `EXECUTION_ENV_PATH`, or else the server's.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Weak};
use std::time::SystemTime;
use std::{env, fmt};

use flate2::bufread::MultiGzDecoder;
use parking_lot::Mutex;

use crate::backend::Loading;
use crate::{Quoted, Result, Scratch, failure};

const PARAMETER: &str = "EXECUTION_ENV_PATH";
const MODEL_FOLDER: &str = "$$TRITON_MODEL_DIRECTORY";
/// Where conda's packages put the scripts that set their variables.
const SCRIPTS: &str = "etc/conda/activate.d";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(super) struct Interpreter {
    program: PathBuf,
    /// The root of the model's own environment.
    environment: Option<PathBuf>,
    _unpacked: Option<Arc<Scratch>>,
}

impl Interpreter {
    pub fn of(loading: &mut Loading) -> Result<Self> {
        let named = loading.config.parameters.get(PARAMETER).map(|value| &*value.string_value);
        let Some(named) = named.filter(|text| !text.is_empty()) else {
            let program = loading.context.settings.python.clone();
            return Ok(Self { program, environment: None, _unpacked: None });
        };
        let path = match named.strip_prefix(MODEL_FOLDER) {
            Some(rest) => loading.folder.path.join(rest.trim_start_matches('/')),
            None => named.into(),
        };
        let found = Self::in_environment(&path)
            .map_err(|error| failure!(InvalidArgument, "{PARAMETER} {path:?}: {error}"))?;
        let scripts = found.activation_scripts().join(", ");
        if !scripts.is_empty() {
            loading.warn(format!(
                "the scripts in its environment's {SCRIPTS} are not run ({scripts}); give the \
                 server any variable of theirs that the model needs"
            ));
        }
        Ok(found)
    }

    /// Their quoted names, in order.
    fn activation_scripts(&self) -> Vec<String> {
        let folder = self.environment.iter().flat_map(|root| fs::read_dir(root.join(SCRIPTS)));
        let names = folder.flatten().flatten().flat_map(|entry| entry.file_name().into_string());
        let scripts: BTreeSet<_> = names.filter(|name| name.ends_with(".sh")).collect();
        scripts.iter().map(|name| Quoted(name).to_string()).collect()
    }

    fn in_environment(path: &Path) -> io::Result<Self> {
        let unpacked = (!fs::metadata(path)?.is_dir()).then(|| unpack_once(path)).transpose()?;
        let root = match &unpacked {
            Some(scratch) => scratch.path().join("env"),
            None => path::absolute(path)?,
        };
        let mut programs = ["bin/python3", "bin/python"].into_iter().map(|name| root.join(name));
        let program = programs.find(|program| program.is_file()).ok_or_else(|| {
            io::Error::other(
                "it has no bin/python3 or bin/python, or those link to a Python that is not here",
            )
        })?;
        Ok(Self { program, environment: Some(root), _unpacked: unpacked })
    }

    /// With the variables that activating the environment would set. No shell is involved.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        // It would keep the worker's own folder off the module path.
        command.env_remove("PYTHONSAFEPATH");
        if let Some(root) = &self.environment {
            let is_conda = root.join("conda-meta").is_dir();
            command
                .env(if is_conda { "CONDA_PREFIX" } else { "VIRTUAL_ENV" }, root)
                .env("PATH", prepend(root.join("bin"), "PATH"))
                .env("LD_LIBRARY_PATH", prepend(root.join("lib"), "LD_LIBRARY_PATH"))
                .env("DESPINA_LD_LIBRARY_PATH", env::var_os("LD_LIBRARY_PATH").unwrap_or_default())
                .env_remove("PYTHONHOME");
        }
        command
    }
}

impl fmt::Display for Interpreter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.program)
    }
}

fn prepend(folder: PathBuf, variable: &str) -> OsString {
    let mut joined = folder.into_os_string();
    if let Some(rest) = env::var_os(variable).filter(|rest| !rest.is_empty()) {
        joined.extend([":".into(), rest]);
    }
    joined
}

/// Models that name one archive share its files, until the archive changes.
fn unpack_once(archive: &Path) -> io::Result<Arc<Scratch>> {
    type Identity = (PathBuf, u64, SystemTime);
    type Slot = Arc<Mutex<Weak<Scratch>>>;
    static UNPACKED: Mutex<BTreeMap<Identity, Slot>> = Mutex::new(BTreeMap::new());

    let file = File::open(archive)?;
    let metadata = file.metadata()?;
    let path = fs::canonicalize(archive).unwrap_or_else(|_| archive.to_owned());
    let identity = (path, metadata.len(), metadata.modified()?);
    let slot = {
        let mut all = UNPACKED.lock();
        all.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.lock().strong_count() > 0);
        Arc::clone(all.entry(identity).or_default())
    };
    let mut slot = slot.lock();
    if let Some(scratch) = slot.upgrade() {
        return Ok(scratch);
    }
    let scratch = Arc::new(Scratch::new()?);
    log::info!("unpacking {archive:?} into {:?}", scratch.path());
    unpack(file, &scratch.path().join("env")).map_err(|error| {
        let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}"));
        let cause = cause.unwrap_or_default();
        io::Error::other(format!("cannot unpack it as a .tar.gz or .tar file: {error}{cause}"))
    })?;
    *slot = Arc::downgrade(&scratch);
    Ok(scratch)
}

fn unpack(file: File, target: &Path) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 16, file);
    if reader.fill_buf()?.starts_with(&GZIP_MAGIC) {
        tar::Archive::new(MultiGzDecoder::new(reader)).unpack(target)
    } else {
        tar::Archive::new(reader).unpack(target)
    }
}
