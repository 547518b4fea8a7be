//! Starting programs, and the folders that they work in.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The top of the checkout.
pub fn root() -> Result<PathBuf> {
    let xtask = env::var_os("CARGO_MANIFEST_DIR").context("start this with `cargo xtask`")?;
    Ok(Path::new(&xtask).parent().context("xtask lies inside the checkout")?.to_owned())
}

pub fn target_folder() -> Result<PathBuf> {
    Ok(path::absolute(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))?)
}

pub fn command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    // `cargo run` describes xtask itself in these. Some build scripts watch them, and would
    // rebuild on every change between plain `cargo` and `cargo xtask`.
    for (name, _) in env::vars_os() {
        if name
            .to_str()
            .is_some_and(|n| n.starts_with("CARGO_PKG_") || n.starts_with("CARGO_MANIFEST_"))
        {
            command.env_remove(name);
        }
    }
    command
}

pub fn cargo(subcommand: &str) -> Command {
    let mut cargo = command("cargo");
    cargo.arg(subcommand);
    cargo
}

/// A value for `PATH` with `folders` first.
pub fn path_with(folders: impl IntoIterator<Item = PathBuf>) -> Result<OsString> {
    let path = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths(folders.into_iter().chain(env::split_paths(&path)))?)
}

pub fn conda_environment(
    prefix: &Path,
    packages: impl IntoIterator<Item: AsRef<OsStr>>,
) -> Result<()> {
    command("micromamba")
        .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages)
        .run()
}

pub trait Run {
    /// Shows the command, runs it, and fails if it does.
    fn run(&mut self) -> Result<()>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let program = self.get_program().display().to_string();
        let arguments: Vec<_> = self.get_args().map(|word| word.to_string_lossy()).collect();
        let line = format!("{program} {}", arguments.join(" "));
        eprintln!("$ {line}");
        let status = self.status().with_context(|| format!("cannot start {program}"))?;
        ensure!(status.success(), "`{}` failed ({status})", line.trim_end());
        Ok(())
    }
}
