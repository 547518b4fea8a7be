//! A model's `infer` route.

use std::sync::Arc;

use bytes::Bytes;
use despina_serving::{Model, Quoted, Result, require};
use hyper::header::{HeaderMap, HeaderName};

use super::compression::Coding;
use super::reply::Reply;
use super::{elements, infer_reply, infer_request};
use crate::call;
use crate::door::Door;
use crate::stamps::Arrival;

/// Gives the length of the JSON at the start of a body that goes on with binary tensors.
pub(super) static JSON_LENGTH: HeaderName =
    HeaderName::from_static("inference-header-content-length");

pub(super) async fn answer(
    door: &Door,
    model: Arc<Model>,
    headers: &HeaderMap,
    body: Bytes,
    arrival: Arrival,
) -> Result<Reply> {
    let (json_length, forwarded) = (json_length(headers, body.len())?, door.forwarded(headers)?);
    let (cost, memory) = (json_length.unwrap_or(body.len()), door.shared_memory.clone());
    let read = move || infer_request::read(model, body, json_length, forwarded, &memory);
    let (mut order, form) = call::convert(cost, read).await?;
    order.arrival = Some(arrival);
    let (response, delivery) = order.run().await?;

    let coding = Coding::for_reply(headers);
    let is_sent_as_it_is =
        |name: &str| coding.is_none() && delivery.treatments.is_empty() && form.is_binary(name);
    let worked_on = response.outputs.iter().filter(|output| !is_sent_as_it_is(&output.name));
    let cost = worked_on.map(|output| output.data.len()).sum();
    let write = move || {
        let response = delivery.treat(response)?;
        let as_text = response.outputs.iter().filter(|output| !form.is_binary(&output.name));
        let _share = elements::room_to_write(as_text.map(|output| output.data.len()).sum())?;
        infer_reply::write(&delivery, &form, response, coding)
    };
    call::convert(cost, write).await
}

/// The length that the client gave for the JSON, if it gave one.
fn json_length(headers: &HeaderMap, body_length: usize) -> Result<Option<usize>> {
    let Some(value) = headers.get(&JSON_LENGTH) else { return Ok(None) };
    let text = String::from_utf8_lossy(value.as_bytes());
    let length = text.parse().ok().filter(|&length| length <= body_length);
    require!(
        length.is_some(),
        "Inference-Header-Content-Length is {}, but must be from 0 to {body_length}",
        Quoted(&text)
    );
    Ok(length)
}
