//! Reads an inference request: JSON, which binary tensors may follow.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use despina_serving::{Model, NamedTensor, Quoted, Result, datatype, require};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::elements;
use super::infer_reply::Form;
use super::json::{self, Members, Text};
use crate::forwarding::Forwarded;
use crate::order::Order;
use crate::parameters::Parameters;
use crate::shared_memory::SharedMemory;

const ALL_OUTPUTS_BINARY: &str = "binary_data_output";

pub(super) fn read(
    model: Arc<Model>,
    mut body: Bytes,
    json_length: Option<usize>,
    forwarded: Forwarded,
    memory: &SharedMemory,
) -> Result<(Order, Form)> {
    if json_length == Some(0) {
        let mut order = Order::new(model, String::new(), forwarded);
        order.request.inputs.push(order.model.signature().sole_input(body)?);
        return Ok((order, Form { is_binary_by_default: true, ..Form::default() }));
    }
    let binary = json_length.map_or_else(Bytes::new, |length| body.split_off(length));
    let text = Text::new(&body)?;
    let mut message: Message<'_> = text.parse()?;
    let mut order = Order::new(model, message.id.take().unwrap_or_default(), forwarded);
    let form = message.fill(&mut order, binary, memory).map_err(|e| order.delivery.attribute(e))?;
    Ok((order, form))
}

#[derive(Deserialize)]
#[serde(expecting = "an object with \"inputs\"")]
struct Message<'a> {
    id: Option<String>,
    #[serde(borrow)]
    parameters: Option<Members<'a>>,
    #[serde(borrow)]
    inputs: Vec<Input<'a>>,
    #[serde(borrow)]
    outputs: Option<Vec<Output<'a>>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with \"name\", \"datatype\" and \"shape\"")]
struct Input<'a> {
    name: String,
    #[serde(borrow)]
    datatype: Cow<'a, str>,
    shape: Vec<i64>,
    #[serde(borrow)]
    parameters: Option<Members<'a>>,
    /// Left as text, since the datatype may come after it.
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with \"name\"")]
struct Output<'a> {
    name: String,
    #[serde(borrow)]
    parameters: Option<Members<'a>>,
}

impl Message<'_> {
    /// `binary` is the part of the body after the JSON.
    fn fill(self, order: &mut Order, mut binary: Bytes, memory: &SharedMemory) -> Result<Form> {
        let parameters = self.parameters.unwrap_or_default();
        let is_binary_by_default = parameters.flag(ALL_OUTPUTS_BINARY)?.unwrap_or(false);
        let mut form = Form { is_binary_by_default, ..Form::default() };
        for (name, value) in parameters.0.iter().filter(|(name, _)| *name != ALL_OUTPUTS_BINARY) {
            if let Some(value) = json::parameter(name, value)? {
                order.request.set_parameter(name, value)?;
            }
        }

        self.inputs.into_iter().try_for_each(|input| input.add_to(order, &mut binary, memory))?;
        let surplus = binary.len();
        require!(
            surplus == 0,
            "the body has {surplus} bytes that no binary_data_size accounts for"
        );

        for Output { name, parameters } in self.outputs.unwrap_or_default() {
            let parameters = parameters.unwrap_or_default();
            if let Some(is_binary) = parameters.flag("binary_data")? {
                form.is_binary.insert(name.clone(), is_binary);
            }
            order.add_output(name, &parameters, memory)?;
        }
        check_writable(order, &form).map(|()| form)
    }
}

/// Spares the model a run for a reply that cannot be written.
fn check_writable(Order { model, request, delivery, .. }: &Order, form: &Form) -> Result<()> {
    for spec in model.signature().outputs.iter().filter(|spec| !elements::fits_json(spec.dtype)) {
        let is_wanted = request.outputs.is_empty() || request.outputs.contains(&spec.name);
        require!(
            !is_wanted
                || form.is_binary(&spec.name)
                || delivery.treatments.contains_key(&spec.name),
            "output {} is {}, which JSON cannot carry; ask for it with binary_data",
            Quoted(&spec.name),
            datatype::name(spec.dtype)
        );
    }
    Ok(())
}

impl Input<'_> {
    fn add_to(self, order: &mut Order, binary: &mut Bytes, memory: &SharedMemory) -> Result<()> {
        let parameters = self.parameters.unwrap_or_default();
        let data = |tensor: &NamedTensor, _| {
            let Some(size) = parameters.count("binary_data_size")? else {
                let parse =
                    |data: &RawValue| elements::parse(data.get(), tensor.dtype, tensor.count()?);
                return self.data.map(parse).transpose();
            };
            require!(self.data.is_none(), "it has both \"data\" and a binary_data_size");
            require!(
                size <= binary.len() as u64,
                "binary_data_size is {size}, but only {} bytes are left after the JSON, \
                 whose length is in Inference-Header-Content-Length",
                binary.len()
            );
            Ok(Some(binary.split_to(size as usize)))
        };
        let tensor = NamedTensor::describe(self.name, &self.datatype, &self.shape)?;
        order.add_input(tensor, &parameters, memory, data)
    }
}
