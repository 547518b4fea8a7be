//! Finds the settings that have no effect, for the warning at load.

use std::collections::BTreeSet;
use std::slice;

use prost_reflect::{DynamicMessage, Value};

use super::model_instance_group::Kind as Device;
use super::{ModelConfig, reflect};
use crate::backend::Kind;
use crate::{Quoted, Result, Settings};

/// A setting that no list here honours is named in the warning, so a new one starts there.
const FOR_EVERY_KIND: &[&str] = &[
    "name",
    "platform",
    "backend",
    "version_policy",
    "max_batch_size",
    "input",
    "output",
    "model_transaction_policy",
    "response_cache",
    "model_repository_agents",
    "parameters",
    "metric_tags",
    "model_metrics",
];
const FOR_BACK_ENDS: &[&str] =
    &["instance_group", "dynamic_batching", "sequence_batching", "model_warmup"];
/// Inside settings that are otherwise honoured.
const EXCEPTIONS: &[&str] = &[
    "input.is_shape_tensor",
    "input.is_non_linear_format_io",
    "output.is_shape_tensor",
    "output.is_non_linear_format_io",
    "instance_group.gpus",
    "instance_group.profile",
    "instance_group.passive",
    "instance_group.secondary_devices",
    "instance_group.host_policy",
    "sequence_batching.state.use_same_buffer_for_input_output",
    "sequence_batching.state.use_growable_memory",
];

fn is_honoured(setting: &str, kind: Kind) -> bool {
    let own: &[&str] = match kind {
        Kind::Engine => &["default_model_filename", "batch_input", "batch_output"],
        Kind::Python => &["default_model_filename"],
        Kind::Identity => &[],
        Kind::Ensemble => &["ensemble_scheduling"],
    };
    FOR_EVERY_KIND.contains(&setting)
        || own.contains(&setting)
        || kind != Kind::Ensemble && FOR_BACK_ENDS.contains(&setting)
}

fn is_parameter(name: &str, kind: Kind) -> bool {
    match kind {
        Kind::Engine => matches!(name, "intra_op_thread_count" | "precision" | "check"),
        Kind::Identity => name == "execute_delay_ms",
        // The model itself may read any.
        Kind::Python => true,
        Kind::Ensemble => false,
    }
}

/// `config` is as its author wrote it.
pub(crate) fn ignored_settings(
    config: &ModelConfig,
    kind: Kind,
    server: &Settings,
) -> Result<BTreeSet<String>> {
    let mut ignored = BTreeSet::new();
    for (field, value) in reflect(config)?.fields() {
        if is_honoured(field.name(), kind) {
            collect_exceptions(value, field.name(), &mut ignored);
        } else if value.as_message().is_none_or(|message| message.fields().next().is_some()) {
            ignored.insert(field.name().to_owned());
        }
    }
    let parameters = config.parameters.keys().filter(|name| !is_parameter(name, kind));
    ignored.extend(parameters.map(|name| format!("parameter {}", Quoted(name))));
    let agents = config.model_repository_agents.iter().flat_map(|list| &list.agents);
    let unknown = agents.filter(|agent| agent.name != "checksum");
    ignored.extend(unknown.map(|agent| format!("repository agent {}", Quoted(&agent.name))));

    let groups = || config.instance_group.iter().filter(|_| kind != Kind::Ensemble);
    let wants_cache = config.response_cache.is_some_and(|cache| cache.enable);
    let conditions = [
        (groups().any(|g| g.kind() == Device::Gpu), "KIND_GPU (the model runs on the CPU)"),
        (
            server.rate_limit.is_none() && groups().any(|group| group.rate_limiter.is_some()),
            "instance_group.rate_limiter (it needs --rate-limit=execution_count)",
        ),
        (wants_cache && server.cache_size.is_none(), "response_cache (it needs --cache-config)"),
    ];
    ignored.extend(conditions.iter().filter(|(holds, _)| *holds).map(|(_, text)| (*text).into()));
    Ok(ignored)
}

fn collect_exceptions(value: &Value, path: &str, ignored: &mut BTreeSet<String>) {
    if EXCEPTIONS.contains(&path) {
        ignored.insert(path.to_owned());
        return;
    }
    let items = value.as_list().unwrap_or(slice::from_ref(value));
    for (field, inner) in
        items.iter().filter_map(Value::as_message).flat_map(DynamicMessage::fields)
    {
        collect_exceptions(inner, &format!("{path}.{}", field.name()), ignored);
    }
}
