//! A configuration as JSON, which is how HTTP clients, load calls and Python models have it.

use prost_reflect::{DynamicMessage, SerializeOptions};

use super::{DESCRIPTOR, ModelConfig, reflect};
use crate::{Result, failure};

/// With Triton's spelling: the schema's own names, plain numbers, and defaults written out.
pub fn to_json(config: &ModelConfig) -> Result<String> {
    let options = SerializeOptions::new()
        .use_proto_field_name(true)
        .stringify_64_bit_integers(false)
        .skip_default_fields(false);
    let value = reflect(config)?.serialize_with_options(serde_json::value::Serializer, &options);
    Ok(value.map_err(|error| failure!(Internal, "{error}"))?.to_string())
}

pub fn from_json(text: &str) -> Result<ModelConfig> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let message = DynamicMessage::deserialize(DESCRIPTOR.clone(), &mut reader)
        .and_then(|message| reader.end().map(|()| message))
        .map_err(|error| failure!(InvalidArgument, "the configuration's JSON: {error}"))?;
    message.transcode_to().map_err(|error| failure!(Internal, "{error}"))
}
