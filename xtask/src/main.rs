//! Development tasks, run as `cargo xtask <task>`.

mod cross;
mod python;
mod shell;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, bail};

use crate::python::Environment;
use crate::shell::{Run, cargo, target_folder};

const USAGE: &str = "\
Usage: cargo xtask <TASK>

Tasks:
  test             Run every Rust and Python test
  pytest [ARGS]    Build the program and the Python package, then run pytest with ARGS
  refusals         Take ONNX's cases that now pass off tests/engine/refused_cases.txt
  lint             Run rustfmt, clippy, ruff and mypy
  dist             Build the install tree in target/dist
  cross [ARGS]     Run the engine's tests for 64-bit Arm under qemu-user, passing ARGS to
                   cargo test, and check that it compiles for Apple silicon

The Python tools live in target/venv, made with $PYTHON or else python3.";

fn main() -> ExitCode {
    match run(&env::args().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[String]) -> Result<()> {
    env::set_current_dir(shell::root()?)?;
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["test"] => test(),
        ["pytest", ref rest @ ..] => pytest(rest)?.run(),
        ["refusals"] => refusals(),
        ["lint"] => lint(),
        ["dist"] => dist(),
        ["cross", ref rest @ ..] => cross::run(rest),
        [] | ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("unknown task {:?}\n\n{USAGE}", arguments.join(" ")),
    }
}

fn test() -> Result<()> {
    cargo("test").args(["--workspace", "--exclude", "despina-python"]).run()?;
    pytest(&[])?.run()
}

fn refusals() -> Result<()> {
    pytest(&["tests/engine/test_onnx_cases.py"])?.env("DESPINA_REWRITE_REFUSALS", "1").run()
}

/// Builds what the Python tests use, and returns the command that runs them.
fn pytest(arguments: &[&str]) -> Result<Command> {
    let environment = Environment::prepare()?;
    // The same packages as in `test`, so that Cargo picks the same features and reuses its work.
    cargo("build")
        .args(["--workspace", "--exclude", "despina-python", "--exclude", "xtask"])
        .run()?;
    environment.install_package()?;
    let program = target_folder()?.join("debug/despina");
    let mut pytest = environment.tool("pytest");
    pytest.args(arguments).env("DESPINA_BIN", program);
    Ok(pytest)
}

fn lint() -> Result<()> {
    cargo("fmt").args(["--all", "--check"]).run()?;
    cargo("clippy").args(["--workspace", "--all-targets", "--", "-D", "warnings"]).run()?;
    let environment = Environment::prepare()?;
    environment.tool("ruff").args(["format", "--check"]).run()?;
    environment.tool("ruff").arg("check").run()?;
    environment.tool("mypy").run()
}

fn dist() -> Result<()> {
    cargo("build").args(["--release", "--package", "despina-cli"]).run()?;
    let target = target_folder()?;
    install(&target.join("release/despina"), &target.join("dist/bin"))
}

/// Copies by way of a rename, which is whole or not at all and works while the old file runs.
fn install(file: &Path, folder: &Path) -> Result<()> {
    let installed = folder.join(file.file_name().context("a file has a name")?);
    let partial = installed.with_added_extension("partial");
    fs::create_dir_all(folder)
        .and_then(|()| fs::copy(file, &partial))
        .and_then(|_| fs::rename(&partial, &installed))
        .with_context(|| format!("cannot install {}", installed.display()))?;
    println!("{}", installed.display());
    Ok(())
}
