//! `despina selftest`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use despina_integrity::selftest::{isa, test_cores, test_memory};
use serde_json::json;

use crate::bench::parse_seconds;
use crate::check::DIFFERS;
use crate::terminal;

/// Run kernels with known answers on every core, and patterns over memory
///
/// It prints one JSON object. The exit status is 3 if anything was wrong.
#[derive(clap::Args)]
pub struct Args {
    /// How long to test each core
    #[arg(long, default_value = "0.25", value_parser = parse_seconds)]
    seconds: Duration,

    /// How much memory to test
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = despina::parse_size)]
    memory: usize,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let isa = isa()?;
    let (cores, memory) = (test_cores(isa, args.seconds), test_memory(args.memory)?);
    let is_sound = memory.wrong_words == 0 && cores.iter().all(|core| core.failures.is_empty());
    let cores = cores
        .iter()
        .map(|core| json!({ "core": core.core, "rounds": core.rounds, "failures": core.failures }));
    let report = json!({
        "sound": is_sound,
        "isa": isa.name(),
        "cores": Vec::from_iter(cores),
        "memory": { "bytes": memory.bytes, "wrong_words": memory.wrong_words },
    });
    terminal::print(&format!("{report:#}\n"))?;
    Ok(if is_sound { ExitCode::SUCCESS } else { DIFFERS.into() })
}
