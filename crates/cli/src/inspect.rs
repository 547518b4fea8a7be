//! `despina inspect`.

use std::collections::BTreeMap;

use anyhow::Result;
use despina::{Axis, Container, ErrorKind, Missing, Model, Plan, Survey, TensorInfo};
use serde_json::{Value, json};

use crate::options::SessionArgs;
use crate::progress::Progress;
use crate::terminal::{facts, print, size, table, tensor_type};

/// Say whether a model can run, and show its inputs, outputs, operators, memory and arithmetic
///
/// The sizes are exact for the instruction set and thread count shown beside them. The work size
/// and the arithmetic are known once every input has a fixed shape. If the model cannot run, all
/// that is missing is listed, and the exit status is 1.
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
    let (path, options) = (&args.session.model.path, args.session.options()?);
    let progress = Progress::spinner("Reading");
    let model = match Model::open(path, &options) {
        Ok(model) => model,
        Err(error) => {
            let survey =
                (error.kind() == ErrorKind::Unsupported).then(|| Model::survey(path, &options));
            drop(progress);
            if let Some(Ok(survey)) = survey {
                print(&refusal(&survey, args.json))?;
            }
            return Err(error.into());
        }
    };
    let plan = fixed_plan(&model)?;
    Ok(if args.json { format!("{:#}\n", as_json(&model, plan)) } else { as_text(&model, plan) })
}

/// The only plan of a model whose inputs have fixed shapes.
fn fixed_plan(model: &Model) -> despina::Result<Option<Plan>> {
    let size = |axis: &Axis| if let Axis::Fixed(size) = axis { Some(*size) } else { None };
    let shapes = model.inputs().iter().map(|input| input.shape.iter().map(size).collect());
    let shapes =
        shapes.collect::<Option<Vec<Vec<_>>>>().filter(|_| model.obstacle_to_planning().is_none());
    shapes.map(|shapes| model.plan(&Vec::from_iter(shapes.iter().map(Vec::as_slice)))).transpose()
}

/// As text it leaves out what is missing, because the error that follows lists that.
fn refusal(Survey { operators, missing, unchecked, .. }: &Survey, json: bool) -> String {
    if !json {
        return facts([("runs", "no".into()), ("operators", counted(operators))]);
    }
    let missing = missing.iter().map(|Missing { what, reason, names, .. }| {
        json!({ "what": what, "reason": reason, "names": names })
    });
    let missing = Value::from_iter(missing);
    let report = json!({ "runs": false, "missing": missing, "unchecked": unchecked, "operators": operators });
    format!("{report:#}\n")
}

fn as_json(model: &Model, plan: Option<Plan>) -> Value {
    let axis = |axis: &Axis| match axis {
        Axis::Fixed(size) => json!(size),
        Axis::Open(name) => json!(name),
    };
    let tensor = |tensor: &TensorInfo| {
        let shape = tensor.ranked.then(|| Value::from_iter(tensor.shape.iter().map(axis)));
        let mut described =
            json!({ "name": tensor.name, "dtype": tensor.dtype.name(), "shape": shape });
        if tensor.container != Container::Tensor {
            described["container"] = tensor.container.describe("tensor").into();
        }
        described
    };
    let metadata = model.metadata();
    json!({
        "runs": true,
        "missing": [],
        "inputs": model.inputs().iter().map(tensor).collect::<Value>(),
        "outputs": model.outputs().iter().map(tensor).collect::<Value>(),
        "work_size": plan.as_ref().map(Plan::work_size),
        "flops": plan.as_ref().map(Plan::flops),
        "obstacle_to_planning": model.obstacle_to_planning(),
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

fn as_text(model: &Model, plan: Option<Plan>) -> String {
    let row = |role: &str, info: &TensorInfo| {
        let kind = match info.container {
            Container::Tensor if info.ranked => tensor_type(info.dtype, &info.shape),
            Container::Tensor => format!("{} of any shape", info.dtype),
            container => container.describe(info.dtype),
        };
        [role.into(), info.name.clone(), kind]
    };
    let inputs = model.inputs().iter().map(|info| row("input", info));
    let tensors = inputs.chain(model.outputs().iter().map(|info| row("output", info)));
    let work_size = match (&plan, model.obstacle_to_planning()) {
        (Some(plan), _) => size(plan.work_size()),
        (_, Some(obstacle)) => format!("known only during a run: {obstacle}"),
        _ => "depends on the open axes; fix them with --input-shape or --axis".into(),
    };
    let arithmetic = plan.map(|plan| {
        (
            "arithmetic",
            format!("{} operations in products ({:.2} G)", plan.flops(), plan.flops() as f64 / 1e9),
        )
    });
    let sizes = [
        ("runs", "yes".into()),
        ("weight size", size(model.weight_size())),
        ("work size", work_size),
    ];
    let sizes = sizes.into_iter().chain(arithmetic).chain([("engine", describe_engine(model))]);
    [table(0, tensors), facts(sizes), facts(origin(model))].join("\n")
}

fn counted(operators: &BTreeMap<String, usize>) -> String {
    Vec::from_iter(operators.iter().map(|(name, count)| format!("{count} {name}"))).join(", ")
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
    let custom = metadata.custom.iter().map(|(key, value)| ("metadata", format!("{key}: {value}")));
    [
        ("producer", format!("{} {}", metadata.producer_name, metadata.producer_version)),
        ("description", metadata.description.clone()),
        ("opsets", opsets.collect::<Vec<_>>().join(", ")),
        ("operators", counted(&model.operators())),
    ]
    .into_iter()
    .chain(custom)
    .filter(|(_, value)| !value.trim().is_empty())
}
