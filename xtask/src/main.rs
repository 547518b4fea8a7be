//! Development tasks, run as `cargo xtask <task>`.

mod cross;
mod dist;
mod python;
mod shell;

use std::env;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};

use crate::python::Environment;
use crate::shell::{Run, cargo};

const USAGE: &str = "\
Usage: cargo xtask <TASK>

Tasks:
  test             Run every Rust and Python test
  pytest [ARGS]    Build the program and the Python package, then run pytest with ARGS
  mindspore [ARGS] Test the silent check on MindSpore, in an environment of its own
  refusals         Take ONNX's cases that now pass off tests/engine/refused_cases.txt
  lint             Run rustfmt, clippy, ruff and mypy
  dist [--dev]     Build the install tree in target/dist, or an unoptimised one in target/debug/dist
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
        ["mindspore", ref rest @ ..] => mindspore(rest),
        ["refusals"] => refusals(),
        ["lint"] => lint(),
        ["dist"] => dist::release().map(|root| println!("{}", root.display())),
        ["dist", "--dev"] => dist::dev().map(|root| println!("{}", root.display())),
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

fn mindspore(arguments: &[&str]) -> Result<()> {
    let environment = Environment::for_mindspore()?;
    environment.install_package()?;
    environment.tool("pytest").arg("tests/training/mindspore_checks.py").args(arguments).run()
}

fn refusals() -> Result<()> {
    pytest(&["tests/engine/test_onnx_cases.py"])?.env("DESPINA_REWRITE_REFUSALS", "1").run()
}

/// Builds what the Python tests use, and returns the command that runs them.
fn pytest(arguments: &[&str]) -> Result<Command> {
    let environment = Environment::prepare()?;
    let dist = dist::dev()?;
    environment.install_package()?;
    let mut pytest = environment.tool("pytest");
    pytest.args(arguments).env("DESPINA_DIST", dist);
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
