//! `ModelInfer`: translates between protobuf messages and the core's requests.

use std::collections::BTreeMap;

use bytes::Bytes;
use despina_serving::memory::for_request;
use despina_serving::{NamedTensor, Parameter, Quoted, Response, Result, failure, require};

use super::bounded::BoundedInferRequest;
use super::detour::Warning;
use super::messages::parameter::Value;
use super::messages::{self, InferReply, InferRequest, Input, WantedOutput};
use crate::door::Door;
use crate::forwarding::Forwarded;
use crate::order::Order;
use crate::parameters::Parameters;
use crate::shared_memory::SharedMemory;
use crate::stamps::Arrival;
use crate::{call, metadata};

/// Compressing a byte takes about as long as copying so many.
const COST_OF_COMPRESSING: usize = 64;

pub(super) async fn answer(
    door: &Door,
    message: BoundedInferRequest,
    forwarded: Forwarded,
) -> Result<InferReply> {
    let (mut response, mut delivery) =
        read(door, message.into_request()?, forwarded)?.run().await?;
    if !delivery.treatments.is_empty() {
        let cost = call::size_of_outputs(&response);
        let treat = move || Ok((delivery.treat(response)?, delivery));
        (response, delivery) = call::convert(cost, treat).await?;
    }
    Ok(write(delivery.model_name, delivery.model_version, delivery.id, response))
}

pub(super) fn read(door: &Door, message: InferRequest, forwarded: Forwarded) -> Result<Order> {
    let model = door.server.model(&message.model_name, &message.model_version)?;
    let mut order = Order::new(model, message.id, forwarded);
    order.arrival = Some(Arrival::by_grpc());
    let fill = || {
        for (name, parameter) in message.parameters {
            order.request.set_parameter(&name, from_wire(&name, parameter)?)?;
        }
        add_inputs(&mut order, message.inputs, message.raw_input_contents, &door.shared_memory)?;
        message.outputs.into_iter().try_for_each(|WantedOutput { name, parameters }| {
            order.add_output(name, &parameters, &door.shared_memory)
        })
    };
    fill().map_err(|error| order.delivery.attribute(error))?;
    Ok(order)
}

fn add_inputs(
    order: &mut Order,
    inputs: Vec<Input>,
    raw: Vec<Bytes>,
    memory: &SharedMemory,
) -> Result<()> {
    let is_in_message = |input: &&Input| !input.parameters.contains_key("shared_memory_region");
    let (expected, found) = (inputs.iter().filter(is_in_message).count(), raw.len());
    require!(
        found == 0 || raw.get(expected..).is_some_and(|spare| spare.iter().all(Bytes::is_empty)),
        "raw_input_contents has {found} entries for {expected} inputs; give it all or none"
    );
    let mut raw = raw.into_iter();
    for Input { name, datatype, shape, parameters, contents } in inputs {
        let contents = contents.unwrap_or_default();
        let data = |tensor: &NamedTensor, is_shared: bool| {
            let raw = if is_shared { None } else { raw.next() };
            let data = if contents.count() == 0 && (is_shared || raw.is_some()) {
                raw
            } else {
                require!(raw.is_none(), "it has both contents and raw_input_contents");
                Some(contents.into_data(tensor.dtype)?)
            };
            data.map(|data| for_request(data.len(), || Ok(data))).transpose()
        };
        order.add_input(
            NamedTensor::describe(name, &datatype, &shape)?,
            &parameters,
            memory,
            data,
        )?;
    }
    Ok(())
}

/// An output that went to shared memory keeps an empty entry, so that the positions agree.
pub(super) fn write(
    model_name: String,
    version: u64,
    id: String,
    response: Response,
) -> InferReply {
    let split = |NamedTensor { name, dtype, shape, data }| {
        (metadata::head(name, dtype, shape.into_iter().map(|size| size as i64).collect()), data)
    };
    let (outputs, raw_output_contents) = response.outputs.into_iter().map(split).unzip();
    let parameters = response.parameters.into_iter().map(|(name, value)| (name, to_wire(value)));
    InferReply {
        model_name,
        model_version: version.to_string(),
        id,
        parameters: parameters.collect(),
        outputs,
        raw_output_contents,
    }
}

pub(super) fn size_of_outputs(reply: &InferReply) -> usize {
    reply.raw_output_contents.iter().map(Bytes::len).sum()
}

/// Whether the sending of `reply` needs a [`Warning`].
pub(super) fn is_costly(reply: &InferReply, is_compressed: bool) -> bool {
    let bytes = size_of_outputs(reply);
    Warning::is_due(bytes.saturating_mul(if is_compressed { COST_OF_COMPRESSING } else { 1 }))
}

impl Parameters for BTreeMap<String, messages::Parameter> {
    fn find(&self, name: &str) -> Result<Option<Parameter>> {
        self.get(name).map(|parameter| from_wire(name, parameter.clone())).transpose()
    }
}

fn from_wire(name: &str, parameter: messages::Parameter) -> Result<Parameter> {
    let empty = || failure!(InvalidArgument, "parameter {} has no value", Quoted(name));
    Ok(match parameter.value.ok_or_else(empty)? {
        Value::Flag(flag) => Parameter::Bool(flag),
        Value::Integer(number) => Parameter::Signed(number),
        Value::Unsigned(number) => Parameter::Unsigned(number),
        Value::Real(number) => Parameter::Real(number),
        Value::Text(text) => Parameter::Text(text),
    })
}

pub(super) fn to_wire(parameter: Parameter) -> messages::Parameter {
    let value = match parameter {
        Parameter::Bool(flag) => Value::Flag(flag),
        Parameter::Signed(number) => Value::Integer(number),
        Parameter::Unsigned(number) => Value::Unsigned(number),
        Parameter::Real(number) => Value::Real(number),
        Parameter::Text(text) => Value::Text(text),
    };
    messages::Parameter { value: Some(value) }
}
