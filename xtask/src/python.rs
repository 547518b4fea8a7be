//! The virtual environment that holds the Python clients, the linters and our own package.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::dist::remove;
use crate::packages::only_entry;
use crate::shell::{Run, command, path_with, target_folder};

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

    pub fn for_packaging() -> Result<Self> {
        Self::named("venv-packaging", "xtask/requirements-packaging.txt")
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

    pub fn script(&self, path: &str) -> Command {
        let mut python = command(self.folder.join("bin/python"));
        python.arg(path);
        python
    }

    /// `PATH`, with the environment's own programs.
    pub fn path(&self) -> Result<OsString> {
        path_with([self.folder.join("bin")])
    }

    pub fn build_wheel(&self, profile: &str, folder: &Path) -> Result<()> {
        remove(folder)?;
        self.tool("maturin")
            .args(["build", "--profile", profile, "--compatibility", "linux", "--out"])
            .arg(folder)
            .run()
    }

    /// Installs a debug build as a wheel, so that the tests see what is really packaged.
    pub fn install_package(&self) -> Result<()> {
        let wheels = self.folder.join("wheels");
        self.build_wheel("dev", &wheels)?;
        self.tool("pip")
            .args(["install", "--quiet", "--force-reinstall", "--no-deps"])
            .arg(only_entry(&wheels)?)
            .run()
    }
}
