//! The worker's Python files, which the binary carries and writes out when it needs them.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::{fs, io};

use parking_lot::Mutex;

use crate::Scratch;

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../worker/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "run_worker.py",
    "triton_python_backend_utils.py",
    "despina_worker/__init__.py",
    "despina_worker/calls.py",
    "despina_worker/channel.py",
    "despina_worker/config.py",
    "despina_worker/datatypes.py",
    "despina_worker/dlpack.py",
    "despina_worker/errors.py",
    "despina_worker/forks.py",
    "despina_worker/importing.py",
    "despina_worker/instance.py",
    "despina_worker/link.py",
    "despina_worker/logger.py",
    "despina_worker/main.py",
    "despina_worker/metrics.py",
    "despina_worker/process.py",
    "despina_worker/request.py",
    "despina_worker/response.py",
    "despina_worker/sender.py",
    "despina_worker/tensor.py",
];

pub(super) struct Program(Scratch);

impl Program {
    /// The one copy that all Python models use.
    pub fn shared() -> io::Result<Arc<Self>> {
        static SHARED: Mutex<Weak<Program>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        // Something may have cleaned the temporary folder since.
        if let Some(program) = shared.upgrade().filter(|program| program.is_whole()) {
            return Ok(program);
        }
        let scratch = Scratch::new()?;
        fs::create_dir(scratch.path().join("despina_worker"))?;
        FILES.iter().try_for_each(|(name, text)| fs::write(scratch.path().join(name), text))?;
        let program = Arc::new(Self(scratch));
        *shared = Arc::downgrade(&program);
        Ok(program)
    }

    pub fn script(&self) -> PathBuf {
        self.0.path().join("run_worker.py")
    }

    fn is_whole(&self) -> bool {
        FILES.iter().all(|(name, _)| self.0.path().join(name).exists())
    }
}
