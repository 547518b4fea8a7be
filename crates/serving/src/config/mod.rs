//! A model's configuration: reading `config.pbtxt`, filling its gaps, and checking it.

mod defaults;
mod interface;
mod json;
mod support;
mod tensors;
mod text;

#[allow(clippy::large_enum_variant, clippy::enum_variant_names)]
mod schema {
    include!(concat!(env!("OUT_DIR"), "/inference.rs"));
}

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};

pub(crate) use defaults::{complete_identity, complete_instances, complete_scheduling};
pub(crate) use interface::{Interface, Port, mark_scalars};
pub use json::{from_json, to_json};
pub use schema::*;
pub(crate) use support::ignored_settings;
pub(crate) use tensors::{drop_repeated_outputs, signature};
pub use text::parse;
pub(crate) use text::read;

use self::model_config::SchedulingChoice;
use crate::{Result, failure};

static DESCRIPTOR: LazyLock<MessageDescriptor> = LazyLock::new(|| {
    let encoded = include_bytes!(concat!(env!("OUT_DIR"), "/model_config.bin"));
    let pool = DescriptorPool::decode(&encoded[..]).expect("the build script compiled the schema");
    pool.get_message_by_name("inference.ModelConfig").expect("the schema defines ModelConfig")
});

/// `config` in a form whose fields can be walked by name.
fn reflect(config: &ModelConfig) -> Result<DynamicMessage> {
    let mut message = DynamicMessage::new(DESCRIPTOR.clone());
    message.transcode_from(config).map_err(|error| failure!(Internal, "{error}"))?;
    Ok(message)
}

impl ModelConfig {
    pub fn dynamic_batching(&self) -> Option<&ModelDynamicBatching> {
        match &self.scheduling_choice {
            Some(SchedulingChoice::DynamicBatching(batching)) => Some(batching),
            _ => None,
        }
    }

    pub fn sequence_batching(&self) -> Option<&ModelSequenceBatching> {
        match &self.scheduling_choice {
            Some(SchedulingChoice::SequenceBatching(batching)) => Some(batching),
            _ => None,
        }
    }

    pub fn ensemble(&self) -> Option<&ModelEnsembling> {
        match &self.scheduling_choice {
            Some(SchedulingChoice::EnsembleScheduling(ensemble)) => Some(ensemble),
            _ => None,
        }
    }

    /// Whether a request may get any number of responses.
    pub fn is_decoupled(&self) -> bool {
        self.model_transaction_policy.is_some_and(|policy| policy.decoupled)
    }

    /// Each instance: its group, and its number in that.
    pub(crate) fn instances(&self) -> impl Iterator<Item = (&ModelInstanceGroup, i32)> {
        self.instance_group.iter().flat_map(|group| (0..group.count).map(move |n| (group, n)))
    }

    pub(crate) fn states(&self) -> &[model_sequence_batching::State] {
        self.sequence_batching().map_or(&[], |batching| &batching.state)
    }

    /// The names of a sequence's controls and states.
    pub(crate) fn inputs_of_a_sequence(&self) -> impl Iterator<Item = &str> {
        let controls = self.sequence_batching().into_iter().flat_map(|s| &s.control_input);
        let states = self.states().iter().map(|state| &*state.input_name);
        controls.map(|control| &*control.name).chain(states)
    }

    /// The names of the model's inputs that the server makes.
    pub(crate) fn inputs_of_the_server(&self) -> impl Iterator<Item = &str> {
        let helpers = self.batch_input.iter().flat_map(|input| &input.target_name);
        self.inputs_of_a_sequence().chain(helpers.map(String::as_str))
    }
}
