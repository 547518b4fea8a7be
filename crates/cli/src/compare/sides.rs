//! Reads or runs the two sides of a comparison.

use std::path::Path;
use std::sync::mpsc;

use anyhow::{Context, Result, bail, ensure};
use despina::{Dump, DumpConfig, DumpFile, Model, Options, Precision, RunOptions};
use despina::{Session, Tensor, TensorInfo};
use despina_dump::compare::{Comparison, Limits, Report, Trace};
use despina_serving::check::trace_in_onnxruntime;
use despina_serving::default_python;

use super::{Against, Args};
use crate::inputs::views;
use crate::made_up::make_up;
use crate::options::warn_of_precision;
use crate::progress::Progress;
use crate::terminal::tensor_type;

type Inputs<'a> = Vec<(&'a str, Tensor)>;

enum Side<'a> {
    Stored(Trace),
    Engine(Model),
    /// The engine reads the model too, for its inputs.
    OnnxRuntime(&'a Path, Model),
}

fn is_stored(path: &Path) -> bool {
    path.is_dir() || DumpFile::open(path).is_ok()
}

impl<'a> Side<'a> {
    fn open(path: &'a Path, options: Options, against: Option<Against>) -> Result<(Self, String)> {
        let shown = path.display().to_string();
        if is_stored(path) {
            ensure!(against.is_none(), "--against says how a model runs, and {path:?} is no model");
            return Ok((Self::Stored(Trace::open(path)?), shown));
        }
        let f32_options = || options.clone().precision(Precision::F32);
        let (options, manner) = match against {
            Some(Against::Onnxruntime) => {
                let is_compiled = path.extension().is_some_and(|extension| extension == "om");
                ensure!(
                    !is_compiled,
                    "ONNX Runtime does not read .om files; give the ONNX source as the reference, or use --against plain"
                );
                let side = Self::OnnxRuntime(path, Model::open(path, &f32_options())?);
                return Ok((side, format!("{shown} on ONNX Runtime")));
            }
            Some(Against::Plain) => {
                (f32_options().fusion(false).winograd(false).strassen(false), ", plain")
            }
            Some(Against::F32) => (f32_options(), ""),
            Some(Against::Bf16) => (options.precision(Precision::Bf16), ""),
            None => (options, ""),
        };
        let model = Model::open(path, &options)?;
        warn_of_precision(&model);
        let title = format!("{shown} on Despina ({}{manner})", model.precision());
        Ok((Self::Engine(model), title))
    }

    fn model(&self) -> Option<&Model> {
        match self {
            Self::Stored(_) => None,
            Self::Engine(model) | Self::OnnxRuntime(_, model) => Some(model),
        }
    }

    fn trace(self, inputs: &Inputs, args: &Args, other: Option<&Trace>) -> Result<Trace> {
        match self {
            Self::Stored(trace) => Ok(trace),
            Self::Engine(model) => record(&model.load()?, inputs),
            Self::OnnxRuntime(path, model) => {
                let python = args.python.clone().unwrap_or_else(default_python);
                let library = (args.onnxruntime_library.as_deref(), &*python);
                let inputs =
                    Vec::from_iter(inputs.iter().map(|(name, tensor)| (*name, tensor.view())));
                Ok(trace_in_onnxruntime(library, path, model.threads(), &inputs, other)?)
            }
        }
    }
}

pub fn compare(args: &Args, limits: Limits) -> Result<Report> {
    let subject_path = &*args.session.model.path;
    let (reference_path, against) = match &args.reference {
        Some(path) => (&**path, args.against),
        None if is_stored(subject_path) => {
            bail!("{subject_path:?} needs a reference to be compared with")
        }
        None => (subject_path, args.against.or(Some(Against::Onnxruntime))),
    };
    let mut options = args.session.options()?.seed(args.session.seed.unwrap_or(0));
    // What is in question is then the model, and each of its nodes must be seen.
    if args.reference.is_some() {
        options = options.fusion(false);
    }
    let _progress = Progress::spinner("Comparing");
    let (subject, subject_title) = Side::open(subject_path, options.clone(), None)?;
    let (reference, reference_title) = Side::open(reference_path, options, against)?;
    let models = [&subject, &reference].map(|side| side.model().cloned());

    let stored = [&subject, &reference].into_iter().find_map(|side| match side {
        Side::Stored(trace) => Some(trace),
        _ => None,
    });
    let found = models.iter().flatten().next().map(|model| find_inputs(args, model, stored));
    let (inputs, description) = found.transpose()?.unzip();
    let inputs = inputs.unwrap_or_default();
    let mut subject = subject.trace(&inputs, args, None).context("the subject")?;
    let mut reference = reference.trace(&inputs, args, Some(&subject)).context("the reference")?;

    let constants = |side: usize| {
        let model = models[side].as_ref();
        move |name: &str| model?.constant(name).ok()
    };
    subject.dequantize(&reference, &constants(0))?;
    reference.dequantize(&subject, &constants(1))?;
    let comparison = Comparison::new(subject, reference, limits)?;
    Ok(Report {
        subject: subject_title,
        reference: reference_title,
        inputs: description,
        comparison,
    })
}

fn record(session: &Session, inputs: &Inputs) -> Result<Trace> {
    let (sender, records) = mpsc::channel();
    let keep = move |record| {
        sender.send(record).expect("the receiver outlives the dump");
        Ok(())
    };
    let dump = Dump::to_callback(keep, DumpConfig::default())?;
    let result = session.run_data(&views(inputs), RunOptions::new().dump(&dump));
    dump.finish()?;
    result?;
    Ok(Trace::of_records(records.try_iter().collect()))
}

/// With a description of them.
fn find_inputs<'a>(
    args: &Args,
    model: &'a Model,
    stored: Option<&Trace>,
) -> Result<(Inputs<'a>, String)> {
    let describe = |inputs: Inputs<'a>, origin: &str| {
        let each =
            inputs.iter().map(|(name, t)| format!("{name} {}", tensor_type(t.dtype(), t.shape())));
        let description = Vec::from_iter(each).join(", ") + origin;
        (inputs, description)
    };
    let Some(stored) = stored else {
        let (inputs, is_made_up) = make_up(&args.inputs, model)?;
        return Ok(describe(inputs, if is_made_up { "; made up where not given" } else { "" }));
    };
    let given = args.inputs.read(model.inputs(), |TensorInfo { name, .. }| {
        stored.input(name)?.with_context(|| {
            format!("the other side lacks input {name:?}; use --inputs DIR or --input NAME=FILE")
        })
    });
    Ok(describe(given?, ""))
}
