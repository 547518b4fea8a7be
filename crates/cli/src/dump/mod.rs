//! `despina dump`.

mod convert;
mod flags;
mod show;

use std::path::Path;

use anyhow::{Result, ensure};
use despina::DumpFile;

use crate::terminal::note;
pub use flags::{DumpArgs, SamplingArgs, finish};

/// List a dump, or write its tensors as .npy files
///
/// `despina run --dump DIR` makes one. An NPU's dump files are read too.
#[derive(clap::Subcommand)]
pub enum Command {
    Show(show::Args),
    Convert(convert::Args),
}

pub fn execute(command: &Command) -> Result<String> {
    match command {
        Command::Show(args) => show::execute(args),
        Command::Convert(args) => convert::execute(args),
    }
}

/// The files of each run.
fn runs(path: &Path) -> Result<Vec<Vec<DumpFile>>> {
    let mut runs: Vec<Vec<DumpFile>> = Vec::new();
    for file in DumpFile::list(path)? {
        for cause in file.unreadable() {
            note(&format!("warning: {:?} is left out in part: {cause}", file.path()));
        }
        match runs.last_mut().filter(|run| run[0].folder() == file.folder()) {
            Some(run) => run.push(file),
            None => runs.push(vec![file]),
        }
    }
    ensure!(
        !runs.is_empty(),
        "{path:?} holds no dump files. A dump of statistics has only statistic.csv"
    );
    Ok(runs)
}
