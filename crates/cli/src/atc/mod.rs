//! `atc`: the compiler, behind the flags of Ascend's model converter.

mod flags;
mod npu_flags;
mod values;
mod words;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use despina::{Model, Options};
use serde_json::{Value, json};

use crate::inspect;
use crate::options::warn_of_precision;
use crate::progress::Progress;
use crate::terminal::{note, print, printable, size};
use flags::{Flags, Mode};

/// Scripts look for the last line as often as for the exit status.
pub fn main(arguments: impl Iterator<Item = OsString>) -> ExitCode {
    let Err(error) = execute(arguments).and_then(|report| print(&(report + "ATC run success\n")))
    else {
        return ExitCode::SUCCESS;
    };
    let status = match error.downcast::<clap::Error>() {
        Ok(help) if !help.use_stderr() => help.exit(),
        Ok(usage) => {
            note(usage.to_string().trim_end());
            ExitCode::from(2)
        }
        Err(error) => {
            note(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    };
    // The status tells of the failure, if this cannot.
    let _ = print("ATC run failed\n");
    status
}

fn execute(arguments: impl Iterator<Item = OsString>) -> Result<String> {
    let (npu, ours): (Vec<_>, Vec<_>) =
        words::flags(arguments).into_iter().partition(npu_flags::includes);
    let flags = Flags::try_parse_from(["atc".into()].into_iter().chain(words::spell(ours)))?;
    flags.refuse_other_frameworks()?;
    npu_flags::review(&npu)?;
    match flags.mode {
        Mode::Compile => compile(&flags),
        Mode::Check => {
            let report = flags.check_report.as_deref().unwrap_or(Path::new("check_result.json"));
            Ok(summary(&open(&flags, flags.options()?, Some(report))?, &flags)? + &wrote(report)?)
        }
        Mode::Json => {
            let file = flags.json.as_ref().context("--mode=1 needs --json, the file to write")?;
            let model = open_om(&flags)?;
            refuse_to_overwrite(&flags, file)?;
            write_json(file, &inspect::as_json(&model)?)?;
            wrote(file)
        }
        Mode::Show => inspect::as_text(&open_om(&flags)?),
    }
}

fn compile(flags: &Flags) -> Result<String> {
    let stem = flags.output.as_ref().context("--output is missing: the file to write, less .om")?;
    ensure!(
        stem.file_name().is_some() && !stem.as_os_str().as_encoded_bytes().ends_with(b"/"),
        "--output {stem:?} is a folder; add the name of the file, less .om"
    );
    let named = |ending: &str| {
        let mut name = stem.clone().into_os_string();
        name.push(ending);
        PathBuf::from(name)
    };
    let progress = Progress::bytes("Compiling");
    let options = flags.options()?.progress(progress.reporter());
    let model = open(flags, options, flags.check_report.as_deref())?;
    let mut report = summary(&model, flags)?;
    let mut files = vec![(named(".om"), model)];
    if flags.save_original_model {
        let original = Model::open(flags.model()?, &Options::new());
        files.push((named("_original.om"), original.context("--save_original_model")?));
    }
    for (file, model) in files {
        refuse_to_overwrite(flags, &file)?;
        make_folder_of(&file)?;
        model.save(&file)?;
        report += &wrote(&file)?;
    }
    Ok(report)
}

/// Opens the source model and plans it, and writes the outcome to `report` either way.
fn open(flags: &Flags, options: Options, report: Option<&Path>) -> Result<Model> {
    let path = flags.model()?;
    let opened = Model::open(path, &options).and_then(|model| {
        inspect::largest_plan(&model)?;
        Ok(model)
    });
    if let Some(report) = report {
        let mut outcome =
            inspect::survey_as_json(&Model::survey(path, &options).unwrap_or_default());
        outcome["runs"] = opened.is_ok().into();
        outcome["error"] = json!(opened.as_ref().err().map(ToString::to_string));
        refuse_to_overwrite(flags, report)?;
        write_json(report, &outcome)?;
    }
    Ok(opened?)
}

fn open_om(flags: &Flags) -> Result<Model> {
    let path = flags.om.as_ref().context("--om is missing: the model to describe")?;
    Ok(Model::open(path, &Options::new())?)
}

fn summary(model: &Model, flags: &Flags) -> Result<String> {
    if let Some(obstacle) = model.obstacle_to_planning() {
        note(&format!("note: aclmdlQuerySize cannot size this model, because {obstacle}"));
    }
    warn_of_precision(model);
    let text =
        if flags.is_verbose() { inspect::as_text(model)? } else { inspect::signature(model) };
    let mut precision = format!("{} for products and convolutions", model.precision());
    if let Some(mode) = flags.precision_asked_for() {
        precision += &format!("; no tensor's type is changed for {mode}");
    }
    Ok(format!("{text}\nprecision: {precision}\n"))
}

fn refuse_to_overwrite(flags: &Flags, file: &Path) -> Result<()> {
    let Ok(written) = file.canonicalize() else { return Ok(()) };
    let mut read = [&flags.model, &flags.om].into_iter().flatten();
    if read.any(|path| path.canonicalize().is_ok_and(|path| path == written)) {
        bail!("{file:?} is the model itself; choose another name for the output");
    }
    Ok(())
}

fn make_folder_of(file: &Path) -> Result<()> {
    let folder = file.parent().unwrap_or(Path::new(""));
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {folder:?}"))
}

fn write_json(file: &Path, value: &Value) -> Result<()> {
    make_folder_of(file)?;
    fs::write(file, format!("{value:#}\n")).with_context(|| format!("cannot write {file:?}"))
}

fn wrote(file: &Path) -> Result<String> {
    let bytes = size(usize::try_from(file.metadata()?.len())?);
    Ok(format!("wrote {}: {bytes}\n", printable(&file.to_string_lossy())))
}
