//! `despina dump show`.

use std::path::PathBuf;

use anyhow::Result;
use despina::{DumpFile, DumpRecord, DumpTensor, Statistics};
use serde_json::{Value, json};

use crate::terminal::{printable, table, tensor_type};

/// List each tensor of a dump, with its range
#[derive(clap::Args)]
pub struct Args {
    /// A dump's folder at any level, or one of its files
    path: PathBuf,

    /// Print a JSON list, with an object for each file
    #[arg(long)]
    json: bool,
}

pub fn execute(args: &Args) -> Result<String> {
    let runs = super::runs(&args.path)?.into_iter();
    if args.json {
        let files = runs.flatten().map(as_json).collect::<Result<Value>>()?;
        return Ok(format!("{files:#}\n"));
    }
    Ok(runs.map(as_text).collect::<Result<Vec<_>>>()?.join("\n"))
}

fn statistics(tensor: &DumpTensor) -> Statistics {
    Statistics::of(tensor.values.as_ref().expect("a file has its values").view())
}

fn as_json(file: DumpFile) -> Result<Value> {
    let (path, record) = (file.path().to_string_lossy().into_owned(), file.read()?);
    let describe = |tensor: &DumpTensor| {
        let Statistics { min, max, mean, l2, nan, negative_infinite, positive_infinite, .. } =
            statistics(tensor);
        json!({
            "name": tensor.name, "type": tensor.dtype.name(), "shape": tensor.shape,
            "min": min, "max": max, "mean": mean, "l2": l2,
            "nan": nan, "infinite": negative_infinite + positive_infinite,
        })
    };
    let run = record.run.as_ref();
    Ok(json!({
        "file": path,
        "model": run.map(|run| &run.model),
        "run": run.map(|run| run.index),
        "task": record.task,
        "operator": record.operator,
        "name": record.name,
        "nodes": record.nodes,
        "unfused": record.unfused,
        "overflow": record.overflow,
        "failure": record.failure,
        "inputs": Vec::from_iter(record.inputs.iter().map(describe)),
        "outputs": Vec::from_iter(record.outputs.iter().map(describe)),
    }))
}

fn as_text(files: Vec<DumpFile>) -> Result<String> {
    let folder = printable(&files[0].folder().to_string_lossy());
    let heading = ["task", "min", "max", "mean", "operator", "node", "tensor", "type", ""];
    let (mut rows, mut remarks) = (vec![heading.map(String::from)], String::new());
    for file in files {
        let record = file.read()?;
        let sides = [("in", &record.inputs), ("out", &record.outputs)].into_iter();
        rows.extend(
            sides
                .flat_map(|(side, tensors)| tensors.iter().map(move |t| (side, t)))
                .map(|(side, t)| row(&record, side, t)),
        );
        let overflow = record
            .overflow
            .then(|| format!("{:?} made NaN or infinity of finite inputs", record.name));
        remarks
            .extend(record.failure.iter().chain(&overflow).map(|remark| printable(remark) + "\n"));
    }
    Ok(format!("{folder}\n{}{remarks}", table(4, rows)))
}

fn row(record: &DumpRecord, side: &str, tensor: &DumpTensor) -> [String; 9] {
    let found = statistics(tensor);
    let [min, max, mean] = [found.min, found.max, found.mean].map(|value| match value {
        Some(value) if value == 0.0 || (1e-3..1e6).contains(&value.abs()) => format!("{value:.4}"),
        Some(value) => format!("{value:.3e}"),
        None => "-".into(),
    });
    let counts = [(found.nan, "NaN"), (found.non_finite() - found.nan, "infinite")].into_iter();
    let counts =
        counts.filter(|(count, _)| *count > 0).map(|(count, kind)| format!("{count} {kind}"));
    let remarks = Vec::from_iter(counts.chain(record.unfused.then(|| "unfused".into()))).join(", ");
    let (name, kind) =
        (format!("{side} {}", tensor.name), tensor_type(tensor.dtype, &tensor.shape));
    [
        record.task.to_string(),
        min,
        max,
        mean,
        record.operator.clone(),
        record.name.clone(),
        name,
        kind,
        remarks,
    ]
}
