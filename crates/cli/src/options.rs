//! The flags that say how to open a model, which the commands share.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use despina::{Axis, Check, Model, Options, Precision, Session};

use crate::progress::Progress;
use crate::terminal::note;

/// What an `.om` file records.
#[derive(clap::Args)]
pub struct ModelArgs {
    /// An .onnx or .om file
    #[arg(value_name = "MODEL")]
    pub path: PathBuf,

    /// Fix the shapes of inputs, as in 'ids:1,128;mask:1,128'
    #[arg(long, value_name = "NAME:SIZES;...", help_heading = "Model")]
    input_shape: Vec<String>,

    /// Fix every input axis that the model calls NAME, as in batch=1
    #[arg(long, value_name = "NAME=SIZE", help_heading = "Model")]
    axis: Vec<String>,

    /// The precision of products and convolutions: f32 or bf16 [default: an .om file's own, or f32]
    #[arg(long, help_heading = "Model")]
    precision: Option<Precision>,
}

impl ModelArgs {
    pub fn options(&self) -> Result<Options> {
        let mut options = Options::new();
        for (name, shape) in parse_each("--input-shape", &self.input_shape, parse_input_shape)? {
            options = options.input_shape(name, &shape);
        }
        let axes = parse_each("--axis", &self.axis, parse_axis)?;
        if !axes.is_empty() {
            self.check_axis_names(&axes)?;
        }
        for (name, size) in axes {
            options = options.axis_size(name, size);
        }
        if let Some(precision) = self.precision {
            options = options.precision(precision);
        }
        Ok(options)
    }

    /// The engine passes over an unknown name, as ONNX Runtime does. Here it is a typing error.
    fn check_axis_names(&self, axes: &[(&str, usize)]) -> Result<()> {
        // A model that does not open as it is may yet open with the options; if not, that says why.
        let Ok(model) = Model::open(&self.path, &Options::new()) else { return Ok(()) };
        let known: BTreeSet<_> = (model.inputs().iter().flat_map(|input| &input.shape))
            .filter_map(|axis| if let Axis::Open(name) = axis { name.as_deref() } else { None })
            .collect();
        for (name, _) in axes {
            ensure!(known.contains(name), "--axis {name:?} is not among the open axes, {known:?}");
        }
        Ok(())
    }
}

/// A model, and how this machine is to run it.
#[derive(clap::Args)]
pub struct SessionArgs {
    #[command(flatten)]
    pub model: ModelArgs,

    /// Threads for one run [default: the CPUs that the process may use]
    #[arg(long, value_name = "COUNT", help_heading = "Engine")]
    threads: Option<usize>,

    /// Refuse weights, or a run, that need more memory than this, as in 512MiB
    #[arg(long, value_name = "SIZE", value_parser = despina::parse_size, help_heading = "Engine")]
    memory_limit: Option<usize>,

    /// Check for silent data corruption: off, watch or verify [default: DESPINA_CHECK, or off]
    #[arg(long, value_name = "LEVEL", help_heading = "Engine")]
    pub check: Option<Check>,

    /// Run each operator on its own
    #[arg(long, help_heading = "Engine")]
    no_fusion: bool,

    /// Leave out padded tokens, whose rows in the outputs then mean nothing
    #[arg(long, conflicts_with = "no_fusion", help_heading = "Engine")]
    skip_padding: bool,

    /// Make random operators give the same numbers each time
    #[arg(long, value_name = "NUMBER", help_heading = "Engine")]
    pub seed: Option<u64>,
}

impl SessionArgs {
    pub fn options(&self) -> Result<Options> {
        let mut options =
            self.model.options()?.threads(self.threads.unwrap_or(0)).fusion(!self.no_fusion);
        options = options.skip_padding(self.skip_padding);
        options = self.check.into_iter().fold(options, Options::check);
        if let Some(seed) = self.seed {
            options = options.seed(seed);
        }
        Ok(match self.memory_limit {
            Some(bytes) => options.memory_limit(bytes),
            None => options,
        })
    }

    pub fn load(&self) -> Result<Session> {
        let progress = Progress::bytes("Loading");
        let options = self.options()?.progress(progress.reporter());
        let session = Session::open(&self.model.path, &options)?;
        drop(progress);
        warn_of_precision(session.model());
        Ok(session)
    }
}

pub fn warn_of_incidents(session: &Session) {
    session.take_incidents().iter().for_each(|incident| note(&format!("warning: {incident}")));
}

pub fn warn_of_precision(model: &Model) {
    if let Some(warning) = model.precision_warning() {
        note(&format!("warning: {warning}"));
    }
}

/// Parses the entries of a flag that may be repeated, and may hold several between semicolons.
fn parse_each<'a, T>(
    flag: &str,
    values: &'a [String],
    parse: fn(&str) -> Result<(&str, T)>,
) -> Result<Vec<(&'a str, T)>> {
    let mut parsed: Vec<(&str, T)> = Vec::new();
    let entries = values.iter().flat_map(|value| value.split([';', '\n'])).map(str::trim);
    for entry in entries.filter(|entry| !entry.is_empty()) {
        let (name, value) = parse(entry).with_context(|| format!("{flag} {entry:?}"))?;
        ensure!(parsed.iter().all(|(seen, _)| *seen != name), "{flag} gives {name:?} twice");
        parsed.push((name, value));
    }
    Ok(parsed)
}

fn parse_input_shape(entry: &str) -> Result<(&str, Vec<usize>)> {
    // Names from TensorFlow hold a colon themselves, as in `input:0`.
    let (name, sizes) = entry.rsplit_once(':').context("expected NAME:SIZES, as in ids:1,128")?;
    let sizes = sizes.trim().trim_start_matches(['[', '(']).trim_end_matches([']', ')']).trim();
    Ok((name.trim(), sizes.split_terminator([',', 'x']).map(parse_size).collect::<Result<_>>()?))
}

fn parse_axis(entry: &str) -> Result<(&str, usize)> {
    let (name, size) = entry.rsplit_once('=').context("expected NAME=SIZE, as in batch=1")?;
    Ok((name.trim(), parse_size(size)?))
}

fn parse_size(text: &str) -> Result<usize> {
    match text.trim() {
        "-1" | "?" => Err(anyhow!("to leave some axes open, fix the others by name with --axis")),
        size => size.parse().map_err(|_| anyhow!("{size:?} is not the size of an axis")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shapes(text: &str) -> Result<String> {
        Ok(format!("{:?}", parse_each("--input-shape", &[text.into()], parse_input_shape)?))
    }

    #[test]
    fn shapes_are_read_as_people_type_them() {
        for text in ["a:1,8;b:0:2", " a : 1, 8 ; b:0: 2; ", "a:1x8;b:0:2", "a:[1, 8];b:0:(2,)"] {
            assert_eq!(shapes(text).unwrap(), r#"[("a", [1, 8]), ("b:0", [2])]"#, "{text}");
        }
        assert_eq!(shapes("scalar:").unwrap(), r#"[("scalar", [])]"#);
    }

    #[test]
    fn a_wrong_shape_names_its_fault() {
        for (text, expected) in [
            ("1,128", "expected NAME:SIZES"),
            ("a:1,,2", r#""" is not the size"#),
            ("a:1.5", r#""1.5" is not the size"#),
            ("a:-1,3", "--axis"),
            ("a:1;a:2", r#"gives "a" twice"#),
        ] {
            let message = format!("{:#}", shapes(text).unwrap_err());
            assert!(message.contains(expected), "{message}");
        }
    }
}
