//! Development tasks, run as `cargo xtask <task>`.

mod cross;
mod dist;
mod fleet;
mod fuzz;
mod packages;
mod python;
mod shell;

use std::env;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};

use crate::python::Environment;
use crate::shell::{Run, cargo, path_with};

const USAGE: &str = "\
Usage: cargo xtask <TASK>

Tasks:
  test             Run every Rust and Python test
  pytest [ARGS]    Build the program and the Python package, then run pytest with ARGS
  mindspore [ARGS] Test the silent check on MindSpore, in an environment of its own
  refusals         Take ONNX's cases that now pass off tests/engine/refused_cases.txt
  lint             Run rustfmt, clippy, ruff and mypy
  dist             Build the install tree in target/dist, and a tarball and a wheel in target/packages
  dist --tree      Build only the tree; with --dev instead, an unoptimised one in target/debug/dist
  fleet [ARGS]     Test replicas, buckets and deploy/ with a real proxy, S3 server, Kubernetes API
                   server and Prometheus, passing ARGS to pytest
  soak [ARGS]      Serve mixed traffic for 20 minutes, or --minutes N, and watch for leaks
  fuzz [--minutes N] [TARGET...]
                   Fuzz each parser, or those named, for ten minutes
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
        ["dist"] => {
            packages::pack(&dist::release()?).map(|folder| println!("{}", folder.display()))
        }
        ["dist", "--tree"] => dist::release().map(|root| println!("{}", root.display())),
        ["fleet", ref rest @ ..] => fleet(rest),
        ["soak", ref rest @ ..] => soak(rest),
        ["fuzz", ref rest @ ..] => fuzz::run(rest),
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
    // By file, since the tests of one share their servers and compiled programs.
    pytest(&["--numprocesses=auto", "--maxprocesses=8", "--dist=loadfile"])?.run()
}

fn fleet(arguments: &[&str]) -> Result<()> {
    let (programs, dist) = (fleet::install()?, dist::dev()?);
    Environment::prepare()?
        .tool("pytest")
        .args(["tests/fleet", "--override-ini=python_files=check_*.py"])
        .args(arguments)
        .env("PATH", path_with(programs)?)
        .env("DESPINA_DIST", dist)
        .run()
}

fn soak(arguments: &[&str]) -> Result<()> {
    let program = dist::release()?.join("bin/despina");
    let mut bench = Environment::prepare()?.script("bench/serving.py");
    bench.args(["soak", "--despina"]).arg(program).args(arguments).run()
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
