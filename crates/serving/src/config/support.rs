//! Which settings are honoured, which are only warned about, and which stop a model from loading.

use std::collections::BTreeSet;

use prost_reflect::{DynamicMessage, Value};

use super::model_config::SchedulingChoice;
use super::model_instance_group::Kind;
use super::{ModelConfig, reflect};
use crate::{Quoted, Result, failure};

pub(super) const PLATFORM: &str = "onnxruntime_onnx";
pub(super) const BACKEND: &str = "onnxruntime";

/// Any setting not listed here is named in the warning, so a new one in the schema starts there.
const HONOURED: &[&str] = &[
    "name",
    "platform",
    "backend",
    "version_policy",
    "max_batch_size",
    "default_model_filename",
    "input.name",
    "input.data_type",
    "input.format",
    "input.dims",
    "input.reshape",
    "output.name",
    "output.data_type",
    "output.dims",
    "output.reshape",
    "instance_group.name",
    "instance_group.count",
    "instance_group.kind",
];

/// Refuses what would change the model's answers if it were ignored.
pub(crate) fn refuse_unsupported(config: &ModelConfig) -> Result<()> {
    for (setting, value, ours) in
        [("platform", &config.platform, PLATFORM), ("backend", &config.backend, BACKEND)]
    {
        if !value.is_empty() && value != ours {
            let value = Quoted(value);
            return Err(failure!(Unsupported, "{setting} {value} is not supported, only '{ours}'"));
        }
    }
    let setting = match &config.scheduling_choice {
        Some(SchedulingChoice::EnsembleScheduling(_)) => "ensemble_scheduling",
        Some(SchedulingChoice::SequenceBatching(batching))
            if !batching.control_input.is_empty() || !batching.state.is_empty() =>
        {
            "sequence_batching with control inputs or state"
        }
        _ if !config.batch_input.is_empty() => "batch_input",
        _ if !config.batch_output.is_empty() => "batch_output",
        _ if config.input.iter().any(|input| input.allow_ragged_batch) => "allow_ragged_batch",
        _ => return Ok(()),
    };
    Err(failure!(Unsupported, "{setting} is not supported"))
}

/// The settings in `config` that have no effect, sorted.
pub(crate) fn ignored_settings(config: &ModelConfig) -> Result<Vec<String>> {
    let mut ignored = BTreeSet::new();
    collect_ignored(&reflect(config)?, "", &mut ignored);
    if ignored.remove("parameters") {
        ignored.extend(config.parameters.keys().map(|key| format!("parameter {}", Quoted(key))));
    }
    if config.instance_group.iter().any(|group| group.kind() == Kind::Gpu) {
        ignored.insert("KIND_GPU (the model runs on the CPU)".into());
    }
    Ok(ignored.into_iter().collect())
}

fn collect_ignored(message: &DynamicMessage, prefix: &str, ignored: &mut BTreeSet<String>) {
    for (field, value) in message.fields() {
        let path = format!("{prefix}{}", field.name());
        let inner = format!("{path}.");
        if HONOURED.iter().any(|honoured| honoured.starts_with(&inner)) {
            for item in value.as_list().unwrap_or_default().iter().filter_map(Value::as_message) {
                collect_ignored(item, &inner, ignored);
            }
        } else if !HONOURED.contains(&&*path) {
            ignored.insert(path);
        }
    }
}
