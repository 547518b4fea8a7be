//! A model's configuration: reading `config.pbtxt`, filling its gaps, and checking it.

mod defaults;
mod support;
mod tensors;
mod text;

#[allow(clippy::large_enum_variant, clippy::enum_variant_names)]
mod schema {
    include!(concat!(env!("OUT_DIR"), "/inference.rs"));
}

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};

pub(crate) use defaults::{complete_identity, complete_instances};
pub use schema::*;
pub(crate) use support::{ignored_settings, refuse_unsupported};
pub(crate) use tensors::complete_tensors;
pub(crate) use text::read;

use crate::{Result, failure};

static DESCRIPTOR: LazyLock<MessageDescriptor> = LazyLock::new(|| {
    let encoded = include_bytes!(concat!(env!("OUT_DIR"), "/model_config.bin"));
    let pool = DescriptorPool::decode(&encoded[..]).expect("the build script compiled the schema");
    pool.get_message_by_name("inference.ModelConfig").expect("the schema defines ModelConfig")
});

/// `config` in a form whose fields can be walked by name.
pub fn reflect(config: &ModelConfig) -> Result<DynamicMessage> {
    let mut message = DynamicMessage::new(DESCRIPTOR.clone());
    message.transcode_from(config).map_err(|error| failure!(Internal, "{error}"))?;
    Ok(message)
}
