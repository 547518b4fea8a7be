//! `despina compile`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use despina::Model;

use crate::options::{ModelArgs, warn_of_precision};
use crate::progress::Progress;
use crate::terminal::{printable, size};

/// Check a model, fold its constants, and write it as one .om file
///
/// The file holds the graph and all its weights, and runs on every CPU. Axes that are not fixed
/// here stay open.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  despina compile bert.onnx -o bert.om --input-shape 'ids:1,128;mask:1,128'"
)]
pub struct Args {
    /// The .om file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    model: ModelArgs,
}

pub fn execute(args: &Args) -> Result<String> {
    let (source, output) = (&args.model.path, &args.output);
    let same = matches!((source.canonicalize(), output.canonicalize()), (Ok(a), Ok(b)) if a == b);
    ensure!(!same, "{output:?} is the model itself; choose another name for the output");

    let progress = Progress::bytes("Compiling");
    let model = Model::open(source, &args.model.options()?.progress(progress.reporter()))?;
    model.save(output)?;
    drop(progress);
    warn_of_precision(&model);
    let bytes = usize::try_from(output.metadata()?.len())?;
    Ok(format!("wrote {}: {}\n", printable(&output.to_string_lossy()), size(bytes)))
}
