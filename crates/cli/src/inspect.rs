//! `despina inspect`.

use std::collections::BTreeMap;

use anyhow::Result;
use despina::{Axis, Container, ErrorKind, Format, Missing, Model, Plan, Survey, TensorInfo};
use serde_json::{Value, json};

use crate::options::SessionArgs;
use crate::progress::Progress;
use crate::terminal::{facts, print, size, table, tensor_type};

/// Say whether a model can run, and show its inputs, outputs, operators, memory and arithmetic
///
/// The sizes are exact for the instruction set and thread count shown beside them. The work size
/// and the arithmetic are known once every input has a fixed shape or gears. If the model cannot
/// run, all that is missing is listed, and the exit status is 1.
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
    if args.json { Ok(format!("{:#}\n", as_json(&model)?)) } else { as_text(&model) }
}

/// The only plan of a model whose inputs have fixed shapes, or that of the gear that needs the most
/// work memory.
pub fn largest_plan(model: &Model) -> despina::Result<Option<Plan>> {
    if model.obstacle_to_planning().is_some() {
        return Ok(None);
    }
    if let Some(gears) = model.gears() {
        let plans = (0..gears.values().len()).map(|gear| model.plan(&gears.shapes(gear)));
        let plans = plans.collect::<despina::Result<Vec<_>>>()?;
        return Ok(plans.into_iter().max_by_key(|plan| (plan.work_size(), plan.flops())));
    }
    let size = |axis: &Axis| if let Axis::Fixed(size) = axis { Some(*size) } else { None };
    let shapes = model.inputs().iter().map(|input| input.shape.iter().map(size).collect());
    let shapes = shapes.collect::<Option<Vec<Vec<_>>>>();
    shapes.map(|shapes| model.plan(&Vec::from_iter(shapes.iter().map(Vec::as_slice)))).transpose()
}

/// As text it leaves out what is missing, because the error that follows lists that.
fn refusal(survey: &Survey, json: bool) -> String {
    if json {
        return format!("{:#}\n", survey_as_json(survey));
    }
    facts([("runs", "no".into()), ("operators", counted(&survey.operators))])
}

pub fn survey_as_json(Survey { operators, missing, unchecked, .. }: &Survey) -> Value {
    let missing = missing.iter().map(|Missing { what, reason, names, .. }| {
        json!({ "what": what, "reason": reason, "names": names })
    });
    let missing = Value::from_iter(missing);
    json!({ "runs": false, "missing": missing, "unchecked": unchecked, "operators": operators })
}

pub fn as_json(model: &Model) -> Result<Value> {
    let plan = largest_plan(model)?;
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
    let input = |(index, info)| {
        let mut described = tensor(info);
        if let Some(range) = model.input_range(index) {
            described["range"] = range.iter().map(|axis| json!([axis.least, axis.most])).collect();
        }
        if model.input_format(index) != Format::Nd {
            described["format"] = model.input_format(index).to_string().into();
        }
        described
    };
    let gears = model.gears().map(|gears| {
        let shapes = Vec::from_iter((0..gears.values().len()).map(|gear| gears.shapes(gear)));
        json!({ "kind": gears.kind().to_string(), "values": gears.values(), "shapes": shapes })
    });
    let metadata = model.metadata();
    Ok(json!({
        "runs": true,
        "missing": [],
        "inputs": model.inputs().iter().enumerate().map(input).collect::<Value>(),
        "outputs": model.outputs().iter().map(tensor).collect::<Value>(),
        "gears": gears,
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
    }))
}

/// The inputs and outputs, with gears and ranges.
pub fn signature(model: &Model) -> String {
    let row = |role: &str, info: &TensorInfo| {
        let kind = match info.container {
            Container::Tensor if info.ranked => tensor_type(info.dtype, &info.shape),
            Container::Tensor => format!("{} of any shape", info.dtype),
            container => container.describe(info.dtype),
        };
        [role.into(), info.name.clone(), kind]
    };
    let inputs = model.inputs().iter().enumerate().map(|(index, info)| {
        let [role, name, mut kind] = row("input", info);
        if let Some(range) = model.input_range(index) {
            kind = tensor_type(info.dtype, range);
        }
        if model.input_format(index) != Format::Nd {
            kind += &format!(" {}", model.input_format(index));
        }
        [role, name, kind]
    });
    let outputs = model.outputs().iter().map(|info| row("output", info));
    let gears = model.gears().map(|all| ["gears".into(), all.kind().to_string(), all.to_string()]);
    table(0, inputs.chain(outputs).chain(gears))
}

pub fn as_text(model: &Model) -> Result<String> {
    let plan = largest_plan(model)?;
    let scope = if model.gears().is_some() { ", in the largest gear" } else { "" };
    let work_size = match (&plan, model.obstacle_to_planning()) {
        (Some(plan), _) => size(plan.work_size()) + scope,
        (_, Some(obstacle)) => format!("known only during a run: {obstacle}"),
        _ => "depends on the open axes; fix them with --input-shape or --axis".into(),
    };
    let arithmetic = plan.map(|plan| {
        (
            "arithmetic",
            format!(
                "{} operations in products ({:.2} G){scope}",
                plan.flops(),
                plan.flops() as f64 / 1e9
            ),
        )
    });
    let sizes = [
        ("runs", "yes".into()),
        ("weight size", size(model.weight_size())),
        ("work size", work_size),
    ];
    let sizes = sizes.into_iter().chain(arithmetic).chain([("engine", describe_engine(model))]);
    Ok([signature(model), facts(sizes), facts(origin(model))].join("\n"))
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
