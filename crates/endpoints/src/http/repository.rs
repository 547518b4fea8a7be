//! The routes under `/v2/repository`.

use std::sync::Arc;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use bytes::Bytes;
use despina_serving::{LoadOptions, Quoted, Result, Server, failure};
use serde::Deserialize;

use super::json::{self, Members, Text};
use super::reply::{self, Reply};
use crate::call;
use crate::parameters::Parameters;
use crate::repository::{self, FILE_PREFIX};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct IndexRequest {
    ready: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct ControlRequest<'a> {
    #[serde(borrow)]
    parameters: Option<Members<'a>>,
}

pub(super) async fn index(server: Arc<Server>, body: &[u8]) -> Result<Reply> {
    let IndexRequest { ready } = json::optional(body)?;
    reply::json(&repository::index(server, ready.unwrap_or(false)).await?)
}

pub(super) async fn load(server: Arc<Server>, name: String, body: Bytes) -> Result<Reply> {
    let options = call::convert(body.len(), move || load_options(&body)).await?;
    repository::load(server, name, options).await.map(|()| reply::empty())
}

pub(super) async fn unload(server: Arc<Server>, name: String, body: &[u8]) -> Result<Reply> {
    let dependents = parameters(&Text::new(body)?)?.flag("unload_dependents")?.unwrap_or(false);
    repository::unload(server, name, dependents).await.map(|()| reply::empty())
}

fn parameters<'a>(text: &'a Text<'_>) -> Result<Members<'a>> {
    Ok(text.parse_or_default::<ControlRequest<'_>>()?.parameters.unwrap_or_default())
}

fn load_options(body: &[u8]) -> Result<LoadOptions> {
    let text = Text::new(body)?;
    let parameters = parameters(&text)?;
    let mut options = LoadOptions { config: parameters.text("config")?, files: Vec::new() };
    for name in parameters.0.keys() {
        let Some(path) = name.strip_prefix(FILE_PREFIX) else { continue };
        let mut encoded = parameters.text(name)?.unwrap_or_default().into_bytes();
        // The `base64` command and Triton's C++ client break their lines.
        encoded.retain(|byte| !byte.is_ascii_whitespace());
        let data = BASE64.decode(encoded).map_err(|error| {
            failure!(InvalidArgument, "parameter {} is not base64: {error}", Quoted(name))
        })?;
        options.files.push((path.into(), data.into()));
    }
    Ok(options)
}
