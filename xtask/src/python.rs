//! The virtual environment that holds the Python clients, the linters and our own package.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::shell::{Run, command, target_folder};

pub struct Environment {
    folder: PathBuf,
}

impl Environment {
    pub fn prepare() -> Result<Self> {
        Self::named("venv", "tests/requirements.txt")
    }

    /// MindSpore's pins of NumPy and protobuf clash with those of the other clients.
    pub fn for_mindspore() -> Result<Self> {
        Self::named("venv-mindspore", "tests/training/requirements-mindspore.txt")
    }

    /// Makes the environment anew when the requirements or the checkout's place have changed.
    fn named(name: &str, requirements: &str) -> Result<Self> {
        let this = Self { folder: target_folder()?.join(name) };
        let python = env::var_os("PYTHON").unwrap_or("python3".into());
        let wanted = format!("{python:?} {:?}\n{}", this.folder, fs::read_to_string(requirements)?);
        let stamp = this.folder.join("made-from.txt");
        if fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
            return Ok(this);
        }
        command(python)
            .args(["-m", "venv", "--clear"])
            .arg(&this.folder)
            .run()
            .context("the tests need Python 3.10 or later with its venv module")?;
        // Compiling all of PyTorch's modules ahead would take minutes.
        this.tool("pip")
            .args(["install", "--quiet", "--no-compile", "--requirement", requirements])
            .run()?;
        fs::write(stamp, wanted)?;
        Ok(this)
    }

    /// Runs a module of the environment.
    pub fn tool(&self, module: &str) -> Command {
        let mut python = command(self.folder.join("bin/python"));
        python.args(["-m", module]);
        python
    }

    /// Installs a debug build as a wheel, so that the tests see what is really packaged.
    pub fn install_package(&self) -> Result<()> {
        let wheels = self.folder.join("wheels");
        if wheels.exists() {
            fs::remove_dir_all(&wheels)?;
        }
        self.tool("maturin")
            .args(["build", "--profile", "dev", "--compatibility", "linux", "--out"])
            .arg(&wheels)
            .run()?;
        let wheel = wheels.read_dir()?.next().context("maturin built no wheel")??.path();
        self.tool("pip")
            .args(["install", "--quiet", "--force-reinstall", "--no-deps"])
            .arg(wheel)
            .run()
    }
}
