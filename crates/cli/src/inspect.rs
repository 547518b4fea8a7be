//! `despina inspect`.

use anyhow::Result;
use despina::{Axis, Model, TensorInfo};
use serde_json::{Value, json};

use crate::options::SessionArgs;
use crate::progress::Progress;
use crate::terminal::{facts, size, table, tensor_type};

/// Show a model's inputs, outputs and operators, and the memory that it needs
///
/// The sizes are exact for the instruction set and thread count shown beside them. The work size
/// is known once every input has a fixed shape.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  despina inspect bert.onnx --axis batch=1 --axis sequence=128")]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    session: SessionArgs,
}

pub fn execute(args: &Args) -> Result<String> {
    let _progress = Progress::spinner("Reading");
    let model = Model::open(&args.session.model.path, &args.session.options()?)?;
    let mut axes = model.inputs().iter().flat_map(|input| &input.shape);
    let fixed = axes.all(|axis| matches!(axis, Axis::Fixed(_)));
    let work_size = fixed.then(|| model.work_size()).transpose()?;
    Ok(if args.json {
        format!("{:#}\n", as_json(&model, work_size))
    } else {
        as_text(&model, work_size)
    })
}

fn as_json(model: &Model, work_size: Option<usize>) -> Value {
    let axis = |axis: &Axis| match axis {
        Axis::Fixed(size) => json!(size),
        Axis::Open(name) => json!(name),
    };
    let tensor = |tensor: &TensorInfo| {
        let shape: Value = tensor.shape.iter().map(axis).collect();
        json!({ "name": tensor.name, "dtype": tensor.dtype.name(), "shape": shape })
    };
    let metadata = model.metadata();
    json!({
        "inputs": model.inputs().iter().map(tensor).collect::<Value>(),
        "outputs": model.outputs().iter().map(tensor).collect::<Value>(),
        "work_size": work_size,
        "weight_size": model.weight_size(),
        "version": despina::VERSION,
        "isa": model.isa(),
        "threads": model.threads(),
        "precision": model.precision().to_string(),
        "operators": model.operators(),
        "opsets": metadata.opsets,
        "producer_name": metadata.producer_name,
        "producer_version": metadata.producer_version,
        "description": metadata.description,
        "metadata": metadata.custom,
    })
}

fn as_text(model: &Model, work_size: Option<usize>) -> String {
    let tensors = [("input", model.inputs()), ("output", model.outputs())].into_iter().flat_map(
        |(role, tensors)| {
            tensors
                .iter()
                .map(move |t| [role.into(), t.name.clone(), tensor_type(t.dtype, &t.shape)])
        },
    );
    let work_size = work_size
        .map_or("depends on the open axes; fix them with --input-shape or --axis".into(), size);
    let sizes = [
        ("weight size", size(model.weight_size())),
        ("work size", work_size),
        ("engine", describe_engine(model)),
    ];
    [table(0, tensors), facts(sizes), facts(origin(model))].join("\n")
}

/// What sizes and timings depend on, besides the model.
pub fn describe_engine(model: &Model) -> String {
    let (isa, precision, threads) = (model.isa(), model.precision(), model.threads());
    let plural = if threads == 1 { "" } else { "s" };
    format!("Despina {}, {isa}, {precision}, {threads} thread{plural}", despina::VERSION)
}

fn origin(model: &Model) -> impl Iterator<Item = (&'static str, String)> {
    let metadata = model.metadata();
    let opsets = metadata.opsets.iter().map(|(domain, version)| match domain.as_str() {
        "" => format!("ai.onnx {version}"),
        domain => format!("{domain} {version}"),
    });
    let operators = model.operators().into_iter().map(|(name, count)| format!("{count} {name}"));
    let custom = metadata.custom.iter().map(|(key, value)| ("metadata", format!("{key}: {value}")));
    [
        ("producer", format!("{} {}", metadata.producer_name, metadata.producer_version)),
        ("description", metadata.description.clone()),
        ("opsets", opsets.collect::<Vec<_>>().join(", ")),
        ("operators", operators.collect::<Vec<_>>().join(", ")),
    ]
    .into_iter()
    .chain(custom)
    .filter(|(_, value)| !value.trim().is_empty())
}
