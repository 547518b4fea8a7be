//! `despina compare`.

mod sides;
mod text;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use despina_dump::compare::{Limits, Verdict};
use despina_tensor::file::write_whole;

use crate::check::{DIFFERS, share};
use crate::inputs::InputArgs;
use crate::options::SessionArgs;
use crate::terminal;

const AFTER_HELP: &str = "\
Examples:
  despina compare model.onnx                        # against ONNX Runtime
  despina compare model.onnx --against plain        # against no fusion and no shortcuts
  despina compare model.onnx --precision bf16 --against f32 --html report.html
  despina compare model.int8.onnx model.onnx --inputs in
  despina compare dump-today dump-yesterday
  despina compare dump golden-npy-files

Exit status:
  0  They agree
  1  The comparison could not be made
  2  The command line is wrong
  3  They differ, or their results were not matched";

/// Compare two runs operator by operator, and name the first that goes wrong
///
/// A model's inputs come from the flags, or else from the other side, or else are made up.
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, mut_arg("path", |subject| subject.index(1).value_name("SUBJECT").help(
    "A model, the dump of one run, or a folder of .npy files"
)))]
pub struct Args {
    #[command(flatten)]
    session: SessionArgs,

    /// Another of those, which is taken to be right [default: the same model]
    #[arg(index = 2, help_heading = None)]
    reference: Option<PathBuf>,

    #[command(flatten)]
    inputs: InputArgs,

    /// How the reference model runs [default: onnxruntime, if there is no other model]
    #[arg(long, value_name = "SETTING", ignore_case = true)]
    against: Option<Against>,

    /// The greatest relative error with which two tensors agree
    #[arg(long, value_name = "ERROR", default_value = "1e-4", value_parser = share)]
    tolerance: f64,

    /// The least error that can be a jump [default: the tolerance, or what the rounding of 16-bit or
    /// quantised numbers calls for]
    #[arg(long, value_name = "ERROR", value_parser = share)]
    jump: Option<f64>,

    /// ONNX Runtime's shared library [default: it is looked for]
    #[arg(long, value_name = "FILE")]
    onnxruntime_library: Option<PathBuf>,

    /// The interpreter that has the onnxruntime package [default: DESPINA_PYTHON, or python3]
    #[arg(long, value_name = "PROGRAM")]
    python: Option<PathBuf>,

    /// Print every tensor, and not only those that matter
    #[arg(long, help_heading = "Reports")]
    all: bool,

    /// Write everything as JSON
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    json: Option<PathBuf>,

    /// Write a row for each tensor as CSV
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    csv: Option<PathBuf>,

    /// Write one page, with the error plotted along the graph
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Against {
    /// On ONNX Runtime, without its optimisations
    Onnxruntime,
    /// In f32, without fusion, Winograd's method or Strassen's
    Plain,
    /// In that precision
    F32,
    /// In that precision
    Bf16,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let report = sides::compare(args, Limits { tolerance: args.tolerance, jump: args.jump })?;
    terminal::print(&text::describe(&report, args.all))?;
    let formats: [(_, &dyn Fn() -> Vec<u8>); 3] = [
        (&args.json, &|| report.as_json().into()),
        (&args.csv, &|| report.as_csv()),
        (&args.html, &|| report.as_html().into()),
    ];
    for (path, bytes) in formats {
        path.iter().try_for_each(|path| write_whole(path, |file| Ok(file.write_all(&bytes())?)))?;
    }
    Ok(if report.comparison.verdict == Verdict::Agree { ExitCode::SUCCESS } else { DIFFERS.into() })
}
