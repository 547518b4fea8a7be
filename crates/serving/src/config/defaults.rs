//! Fills the settings that do not depend on the model's file, with Triton's defaults.

use super::model_instance_group::Kind;
use super::model_version_policy::{Latest, PolicyChoice};
use super::support::{BACKEND, PLATFORM};
use super::{ModelConfig, ModelInstanceGroup};
use crate::{Quoted, Result, require};

const DEFAULT_INSTANCES: i32 = 2;
const MAX_INSTANCES: usize = 1024;

/// Fills the name, the back end and the version policy.
pub(crate) fn complete_identity(config: &mut ModelConfig, name: &str) -> Result<()> {
    require!(
        config.name.is_empty() || config.name == name,
        "config.pbtxt has the name {}, which must be that of its folder, or be left out",
        Quoted(&config.name)
    );
    config.name = name.to_owned();
    config.platform = PLATFORM.to_owned();
    config.backend = BACKEND.to_owned();
    let policy = &mut config.version_policy.get_or_insert_default().policy_choice;
    policy.get_or_insert(PolicyChoice::Latest(Latest { num_versions: 1 }));
    Ok(())
}

/// Fills the instance groups, and returns how many requests may run at once.
pub(crate) fn complete_instances(config: &mut ModelConfig) -> Result<usize> {
    if config.instance_group.is_empty() {
        let name = config.name.clone();
        config.instance_group.push(ModelInstanceGroup { name, ..Default::default() });
    }
    let mut instances = 0;
    for (index, group) in config.instance_group.iter_mut().enumerate() {
        require!(group.count >= 0, "instance_group has a count of {}", group.count);
        if group.count == 0 {
            group.count = DEFAULT_INSTANCES;
        }
        if group.name.is_empty() {
            group.name = format!("{}_{index}", config.name);
        }
        group.set_kind(Kind::Cpu);
        group.gpus.clear();
        instances += group.count as usize;
    }
    require!(
        instances <= MAX_INSTANCES,
        "instance_group asks for {instances} instances, but the limit is {MAX_INSTANCES}"
    );
    Ok(instances)
}
