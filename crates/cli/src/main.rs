//! The `despina` command. Results go to standard output; progress and errors to standard error.
//! Started under the name `atc` or `tritonserver`, it takes that tool's flags.

mod atc;
mod bench;
mod check;
mod compare;
mod compile;
mod dump;
mod elements;
mod file_names;
mod inject;
mod inputs;
mod inspect;
mod made_up;
mod options;
mod outputs;
mod profile;
mod progress;
mod run;
mod selftest;
mod serve;
mod terminal;

use std::env;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Compile, inspect, run, time, debug and serve ONNX models on the CPU.
#[derive(Parser)]
#[command(name = "despina", version, max_term_width = 100, after_help = ENVIRONMENT)]
enum Command {
    Compile(compile::Args),
    Inspect(inspect::Args),
    Run(run::Args),
    Bench(bench::Args),
    #[command(subcommand)]
    Dump(dump::Command),
    Compare(Box<compare::Args>),
    Inject(inject::Args),
    Selftest(selftest::Args),
    Serve(Box<serve::ServeArgs>),
    Check(Box<check::Args>),
}

const ENVIRONMENT: &str = "\
Environment:
  DESPINA_THREADS       Threads for one run, unless --threads is given
  DESPINA_MEMORY_LIMIT  Memory limit, unless --memory-limit is given
  DESPINA_CHECK         off, watch or verify, unless --check is given
  DESPINA_ISA           A lower instruction set than the CPU's best, such as avx2
  DESPINA_DISABLE       Shortcuts that change rounding, to do without: winograd,strassen";

fn main() -> ExitCode {
    forbid_telemetry();
    let mut arguments = env::args_os();
    let program = arguments.next().unwrap_or_default();
    let command = match Path::new(&program).file_stem().and_then(|name| name.to_str()) {
        Some("atc") => return atc::main(arguments),
        Some("tritonserver") => Command::Serve(serve::parse_as_tritonserver().into()),
        _ => Command::parse(),
    };
    match execute(command) {
        Ok(status) => status,
        Err(error) => {
            terminal::note(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// ONNX Runtime reports to its maker unless it finds this variable as its library loads.
#[allow(unsafe_code)]
fn forbid_telemetry() {
    // SAFETY: `main` calls this first, so no other thread can be reading the environment.
    unsafe { env::set_var("ORT_DISABLE_TELEMETRY", "1") };
}

fn execute(command: Command) -> Result<ExitCode> {
    let report = match command {
        Command::Compile(args) => compile::execute(&args)?,
        Command::Inspect(args) => inspect::execute(&args)?,
        Command::Run(args) => return run::execute(&args).map(|()| ExitCode::SUCCESS),
        Command::Bench(args) => bench::execute(&args)?,
        Command::Dump(command) => dump::execute(&command)?,
        Command::Compare(args) => return compare::run(&args),
        Command::Inject(args) => return inject::run(&args),
        Command::Selftest(args) => return selftest::run(&args),
        Command::Serve(args) => return serve::run(*args),
        Command::Check(args) => return check::run(&args),
    };
    terminal::print(&report).map(|()| ExitCode::SUCCESS)
}
