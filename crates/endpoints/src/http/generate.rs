//! `generate` and `generate_stream`: inference in flat JSON objects, with no types and no shapes.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use despina_serving::{Error, Model, NamedTensor, Part, Quoted, Response, Result};
use despina_serving::{TensorSpec, failure, require};
use hyper::{HeaderMap, StatusCode};
use serde_json::value::RawValue;

use super::infer_reply::{write_origin, write_parameter};
use super::json::{self, Members, Text};
use super::reply::{self, Body, Reply, unwritable};
use super::{elements, refusal};
use crate::delivery::Delivery;
use crate::door::Door;
use crate::forwarding::Forwarded;
use crate::order::Order;
use crate::stamps::Arrival;
use crate::{call, outbox};

/// One server-sent event.
pub(super) struct Event {
    pub text: Bytes,
    /// That of the whole reply, if this event is its first.
    status: StatusCode,
}

impl Event {
    fn new(json: &[u8], status: StatusCode) -> Self {
        Self { text: [b"data: ", json, b"\n\n"].concat().into(), status }
    }

    pub fn of_error(Error { code, message }: Error) -> Self {
        Self::new(refusal::error_object(&message).as_bytes(), refusal::status_of(code))
    }
}

/// A decoupled model may be asked too, if it gives one response.
pub(super) async fn once(
    door: &Door,
    model: Arc<Model>,
    headers: &HeaderMap,
    body: Bytes,
    arrival: Arrival,
) -> Result<Reply> {
    let (sender, answers) = outbox::open();
    sender.submit(receive(door, model, headers, body, arrival).await?, write)?;
    drop(sender);
    let miscounted = |count: &str| {
        failure!(
            InvalidArgument,
            "generate expects exactly 1 response, but the model gave {count}; use generate_stream"
        )
    };
    let json = answers.next().await.ok_or_else(|| miscounted("none"))???;
    match answers.next().await {
        None => Ok(reply::json_text(json)),
        Some(another) => another?.and_then(|_| Err(miscounted("several"))),
    }
}

pub(super) async fn stream(
    door: &Door,
    model: Arc<Model>,
    headers: &HeaderMap,
    body: Bytes,
    arrival: Arrival,
) -> Result<Reply> {
    let (sender, events) = outbox::open();
    sender.submit(receive(door, model, headers, body, arrival).await?, |delivery, part| {
        let json = write(delivery, part)?;
        Some(json.map_or_else(Event::of_error, |json| Event::new(&json, StatusCode::OK)))
    })?;
    drop(sender);
    let first = events.next().await.transpose()?;
    let (text, status) = first.map(|event| (event.text, event.status)).unwrap_or_default();
    let mut reply = reply::typed("text/event-stream; charset=utf-8", Body::of_events(text, events));
    *reply.status_mut() = status;
    Ok(reply)
}

async fn receive(
    door: &Door,
    model: Arc<Model>,
    headers: &HeaderMap,
    body: Bytes,
    arrival: Arrival,
) -> Result<Order> {
    let forwarded = door.forwarded(headers)?;
    let mut order = call::convert(body.len(), move || read(model, &body, forwarded)).await?;
    order.arrival = Some(arrival);
    Ok(order)
}

fn read(model: Arc<Model>, body: &[u8], forwarded: Forwarded) -> Result<Order> {
    let text = Text::new(body)?;
    let Members(mut members) = text.parse_or_default()?;
    let id = members.get("id").and_then(|id| serde_json::from_str::<String>(id.get()).ok());
    let is_input = |name| model.signature().input(name).is_ok();
    if id.is_some() && !is_input("id") {
        members.remove("id");
    }
    let nested = match is_input("parameters") {
        true => None,
        false => members
            .remove("parameters")
            .map_or(Ok(None), |value| serde_json::from_str(value.get()))
            .map_err(|_| failure!(InvalidArgument, "\"parameters\" must be an object"))?,
    };
    let Members(nested) = nested.unwrap_or_default();
    let mut order = Order::new(model, id.unwrap_or_default(), forwarded);
    for (name, value) in members.into_iter().chain(nested) {
        add_member(&mut order, &name, value).map_err(|error| order.delivery.attribute(error))?;
    }
    Ok(order)
}

/// A member is the input of its name, if the model has one, and otherwise a parameter.
fn add_member(
    Order { model, request, .. }: &mut Order,
    name: &str,
    value: &RawValue,
) -> Result<()> {
    if value.get() == "null" {
        return Ok(());
    }
    if let Some(spec) = model.signature().inputs.iter().find(|spec| spec.name == name) {
        let input =
            read_input(spec, value).map_err(|e| e.at(format_args!("input {}", Quoted(name))));
        request.inputs.push(input?);
    } else if value.get().starts_with('[') {
        // Most likely a misspelt input, and this lists the right names.
        model.signature().input(name)?;
    } else if let Some(value) = json::parameter(name, value)? {
        request.set_parameter(name, value)?;
    }
    Ok(())
}

/// The last open axis takes what the fixed ones leave, and any other has size 1.
fn read_input(spec: &TensorSpec, value: &RawValue) -> Result<NamedTensor> {
    let (data, count) = elements::parse_uncounted(value.get(), spec.dtype)?;
    let mut shape: Vec<_> = spec.shape.iter().map(|size| size.unsigned_abs() as usize).collect();
    let product =
        |shape: &[usize]| shape.iter().fold(1usize, |all, &size| all.saturating_mul(size));
    if let Some(axis) = spec.shape.iter().rposition(|&size| size < 0) {
        shape[axis] = count.checked_div(product(&shape)).unwrap_or(1);
    }
    require!(product(&shape) == count, "{count} elements cannot have the shape {:?}", spec.shape);
    Ok(NamedTensor { name: spec.name.clone(), dtype: spec.dtype, shape, data })
}

/// `None` for the part that only ends the responses.
fn write(delivery: &Delivery, part: Part) -> Option<Result<Vec<u8>>> {
    Some(part.outcome.transpose()?.and_then(|response| write_object(delivery, &response)))
}

fn write_object(
    delivery: &Delivery,
    Response { outputs, parameters }: &Response,
) -> Result<Vec<u8>> {
    let _share = elements::room_to_write(outputs.iter().map(|output| output.data.len()).sum())?;
    let mut out = Vec::new();
    write_origin(&mut out, delivery).map_err(unwritable)?;
    for parameter in parameters {
        out.push(b',');
        write_parameter(&mut out, parameter).map_err(unwritable)?;
    }
    for output in outputs {
        write_output(&mut out, output).map_err(|error| {
            let name = Quoted(&output.name);
            failure!(InvalidArgument, "JSON cannot carry output {name}: {error}; use infer")
        })?;
    }
    out.push(b'}');
    Ok(out)
}

/// One element stands alone, and any other number is a flat array.
fn write_output(out: &mut Vec<u8>, output: &NamedTensor) -> io::Result<()> {
    let is_array = output.shape.iter().any(|&size| size != 1);
    out.push(b',');
    elements::write_plain(out, &output.name)?;
    out.extend_from_slice(if is_array { b":[" } else { b":" });
    elements::write(out, output.dtype, &output.data)?;
    out.extend(is_array.then_some(b']'));
    Ok(())
}
