//! Fills and checks the settings that do not depend on the model's file, with Triton's defaults.

use super::model_config::SchedulingChoice;
use super::model_instance_group::Kind;
use super::model_queue_policy::TimeoutAction;
use super::model_sequence_batching::StrategyChoice;
use super::model_version_policy::{Latest, PolicyChoice};
use super::{ModelConfig, ModelDynamicBatching, ModelInstanceGroup, ModelSequenceBatching};
use crate::{Quoted, Result, require};

const MAX_INSTANCES: usize = 1024;
const SEQUENCE_IDLE_MICROSECONDS: u64 = 1_000_000;

/// Fills the name and the version policy.
pub(crate) fn complete_identity(config: &mut ModelConfig, name: &str) -> Result<()> {
    require!(
        config.name.is_empty() || config.name == name,
        "config.pbtxt has the name {}, which must be that of its folder, or be left out",
        Quoted(&config.name)
    );
    config.name = name.to_owned();
    let policy = &mut config.version_policy.get_or_insert_default().policy_choice;
    policy.get_or_insert(PolicyChoice::Latest(Latest { num_versions: 1 }));
    Ok(())
}

/// A group that gives no count has `default_count` instances.
pub(crate) fn complete_instances(config: &mut ModelConfig, default_count: i32) -> Result<()> {
    config.optimization.get_or_insert_default();
    if config.instance_group.is_empty() {
        let name = config.name.clone();
        config.instance_group.push(ModelInstanceGroup { name, ..Default::default() });
    }
    let mut instances = 0;
    for (index, group) in config.instance_group.iter_mut().enumerate() {
        require!(group.count >= 0, "instance_group has a count of {}", group.count);
        if group.count == 0 {
            group.count = default_count;
        }
        if group.name.is_empty() {
            group.name = format!("{}_{index}", config.name);
        }
        if group.kind() != Kind::Model {
            group.set_kind(Kind::Cpu);
        }
        group.gpus.clear();
        instances += group.count as usize;
    }
    require!(
        instances <= MAX_INSTANCES,
        "instance_group asks for {instances} instances, but the limit is {MAX_INSTANCES}"
    );
    Ok(())
}

pub(crate) fn complete_scheduling(config: &mut ModelConfig) -> Result<()> {
    let limit = config.max_batch_size;
    match &mut config.scheduling_choice {
        Some(SchedulingChoice::DynamicBatching(batching)) => {
            complete_dynamic(batching, limit).map_err(|error| error.at("dynamic_batching"))
        }
        Some(SchedulingChoice::SequenceBatching(batching)) => {
            complete_sequences(batching, limit).map_err(|error| error.at("sequence_batching"))
        }
        Some(SchedulingChoice::EnsembleScheduling(_)) | None => Ok(()),
    }
}

fn complete_dynamic(batching: &mut ModelDynamicBatching, max_batch_size: i32) -> Result<()> {
    complete_preferred(&mut batching.preferred_batch_size, max_batch_size)?;
    let (levels, default) = (batching.priority_levels, batching.default_priority_level);
    require!(
        levels == 0 || (1..=levels).contains(&default),
        "default_priority_level is {default}, but the levels are 1 to {levels}"
    );
    for level in batching.priority_queue_policy.keys() {
        require!(
            levels == 0 || (1..=levels).contains(level),
            "priority_queue_policy has the level {level}, but the levels are 1 to {levels}"
        );
    }
    let mut policies =
        batching.priority_queue_policy.values().chain(&batching.default_queue_policy);
    let delays = policies.any(|policy| {
        policy.timeout_action() == TimeoutAction::Delay && policy.default_timeout_microseconds > 0
    });
    require!(
        !batching.preserve_ordering || levels <= 1 && !delays,
        "preserve_ordering cannot go with several priority_levels, or with a timeout_action of DELAY"
    );
    Ok(())
}

fn complete_sequences(batching: &mut ModelSequenceBatching, max_batch_size: i32) -> Result<()> {
    if batching.max_sequence_idle_microseconds == 0 {
        batching.max_sequence_idle_microseconds = SEQUENCE_IDLE_MICROSECONDS;
    }
    match &mut batching.strategy_choice {
        Some(StrategyChoice::Oldest(oldest)) => {
            let candidates = oldest.max_candidate_sequences;
            require!(candidates >= 0, "max_candidate_sequences is {candidates}");
            complete_preferred(&mut oldest.preferred_batch_size, max_batch_size)
        }
        Some(StrategyChoice::Direct(direct)) => {
            let share = direct.minimum_slot_utilization;
            require!(
                (0.0..=1.0).contains(&share),
                "minimum_slot_utilization is {share}, not 0 to 1"
            );
            Ok(())
        }
        None => Ok(()),
    }
}

fn complete_preferred(sizes: &mut Vec<i32>, max_batch_size: i32) -> Result<()> {
    for size in &*sizes {
        require!(
            (1..=max_batch_size).contains(size),
            "preferred_batch_size has {size}, but max_batch_size is {max_batch_size}"
        );
    }
    if sizes.is_empty() && max_batch_size > 0 {
        sizes.push(max_batch_size);
    }
    Ok(())
}
