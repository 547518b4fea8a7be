//! Finds and loads ONNX Runtime's shared library, which Despina does not ship.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use ort::environment::Environment;
use parking_lot::Mutex;

use crate::{Result, failure};

/// Prints the library's path without importing the package, which would load it.
const ASK_PYTHON: &str = "\
import glob, importlib.util, os, sys
folder = importlib.util.find_spec('onnxruntime').submodule_search_locations[0]
found = glob.glob(os.path.join(glob.escape(folder), 'capi', 'libonnxruntime.*'))
sys.stdout.buffer.write(os.fsencode(found[0]))";

/// A process has one, and keeps it to its end.
pub(crate) struct Library {
    pub(super) environment: Environment,
}

impl Library {
    /// Loads `given`, or else the system's library, or else that of the package that `python` has.
    /// A failure is not remembered, so a load after the library was installed succeeds.
    pub fn get(given: Option<&Path>, python: &Path) -> Result<&'static Self> {
        static LOADED: OnceLock<Library> = OnceLock::new();
        static LOADING: Mutex<()> = Mutex::new(());
        let _turn = LOADING.lock();
        if let Some(library) = LOADED.get() {
            return Ok(library);
        }
        let library = match given {
            // A bare name would be sought on the library path, and not here.
            Some(path) if path.is_file() => Self::open(&path.canonicalize().unwrap_or(path.into())),
            Some(path) => Self::open(path),
            None => Self::search(python),
        }?;
        Ok(LOADED.get_or_init(|| library))
    }

    fn search(python: &Path) -> Result<Self> {
        let name = format!("{DLL_PREFIX}onnxruntime{DLL_SUFFIX}");
        // Without a development package, only the name with the version exists.
        let system =
            Self::open(name.as_ref()).or_else(|_| Self::open(format!("{name}.1").as_ref()));
        system.or_else(|_| match in_package(python) {
            Some(path) => Self::open(&path),
            None => Err(failure!(
                Unsupported,
                "ONNX Runtime 1.{} or later was not found: there is no {name} on the library path, \
                 and {python:?} has no onnxruntime package. Run `pip install onnxruntime`, or give \
                 --onnxruntime-library or --python",
                ort::MINOR_VERSION
            )),
        })
    }

    fn open(path: &Path) -> Result<Self> {
        let unusable = |error: &dyn std::error::Error| {
            failure!(Unsupported, "ONNX Runtime's library cannot be used: {error}")
        };
        let builder = ort::init_from(path).map_err(|error| unusable(&error))?;
        let environment = builder.with_telemetry(false).build().map_err(|e| unusable(&e))?;
        // Its errors are returned as well, and it would print them in a form of its own.
        environment.set_log_level(ort::logging::LogLevel::Fatal);
        log::info!("loaded ONNX Runtime from {path:?}");
        Ok(Self { environment })
    }
}

fn in_package(python: &Path) -> Option<PathBuf> {
    // With -c, the current folder comes first on the module path, and may hold anything.
    let script = format!("import sys\nsys.path[:] = filter(None, sys.path)\n{ASK_PYTHON}");
    let answer = Command::new(python).args(["-c", &script]).stdin(Stdio::null()).output().ok()?;
    answer.status.success().then(|| OsStr::from_bytes(&answer.stdout).into())
}
