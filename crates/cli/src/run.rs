//! `despina run`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use despina::{Dump, RunOptions, npy};

use crate::dump::{self, DumpArgs};
use crate::elements::preview;
use crate::file_names::{file_names, with_suffix};
use crate::inputs::{InputArgs, views};
use crate::options::{SessionArgs, warn_of_incidents};
use crate::outputs::{Part, parts};
use crate::progress::Progress;
use crate::terminal::{note, print, table, tensor_type};

/// Run a model once on .npy files
///
/// In a folder, each tensor is NAME.npy, with any '/', '\' or '%' in its name written as %2F, %5C
/// or %25. A sequence is written as NAME%item0.npy and so on, and maps as NAME%keys.npy and
/// NAME%values.npy.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  despina run bert.om --inputs in --outputs out
  despina run bert.onnx --input ids=ids.npy --input mask=mask.npy
  despina run bert.onnx --inputs in --dump dumps --dump-content overflow")]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,

    /// Write each output as NAME.npy in this folder, instead of showing its first values
    #[arg(long, value_name = "DIR")]
    outputs: Option<PathBuf>,

    #[command(flatten)]
    session: SessionArgs,

    #[command(flatten)]
    dump: DumpArgs,
}

pub fn execute(args: &Args) -> Result<()> {
    let dump = args.dump.start()?;
    // Neither failure may cost what the other half has made.
    let answered = answer(args, dump.as_ref()).and_then(|report| print(&report));
    match dump.as_ref().map(dump::finish) {
        Some(Ok((warnings, place))) if answered.is_ok() || place.is_some() => {
            warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
            note(place.as_deref().unwrap_or("there was nothing to dump"));
        }
        Some(Err(error)) if answered.is_ok() => return Err(error),
        Some(Err(error)) => note(&format!("error: {error}")),
        _ => {}
    }
    answered
}

fn answer(args: &Args, dump: Option<&Dump>) -> Result<String> {
    let session = args.session.load()?;
    let model = session.model();
    let _progress = Progress::spinner("Running");
    let inputs = args.inputs.read(model.inputs(), |input| {
        let (name, dtype) = (&input.name, input.dtype);
        let wanted =
            if input.ranked { tensor_type(dtype, &input.shape) } else { dtype.to_string() };
        bail!("input {name:?} ({wanted}) has no file; use --inputs DIR or --input NAME=FILE")
    })?;
    let data = session
        .run_data(&views(&inputs), dump.into_iter().fold(RunOptions::new(), RunOptions::dump));
    warn_of_incidents(&session);
    let data = data?;

    if let Some(folder) = &args.outputs {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot make the folder {}", folder.display()))?;
    }
    let mut rows = Vec::new();
    let outputs = model.outputs().iter().zip(file_names(model.outputs()));
    for ((output, file_name), datum) in outputs.zip(&data) {
        let (name, container) = (&output.name, output.container);
        let parts = parts(container, datum).with_context(|| format!("output {name:?}"))?;
        if parts.is_empty() {
            rows.push([name.clone(), container.describe(output.dtype), "empty".into()]);
        }
        for Part { suffix, tensor } in parts {
            let result = match &args.outputs {
                Some(folder) => {
                    let file = folder.join(with_suffix(&file_name, &suffix));
                    npy::write(&file, tensor.view())?;
                    file.display().to_string()
                }
                None => preview(&tensor)?,
            };
            rows.push([
                format!("{name}{suffix}"),
                tensor_type(tensor.dtype(), tensor.shape()),
                result,
            ]);
        }
    }
    Ok(table(0, rows))
}
