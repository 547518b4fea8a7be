//! `ModelInfer`: translates between protobuf messages and the core's requests.

use bytes::Bytes;
use despina_serving::{NamedTensor, Quoted, Request, Result, Server};
use despina_serving::{failure, require};

use super::bounded::BoundedInferRequest;
use super::messages::{InferReply, InferRequest, Input, WantedOutput};
use crate::{call, metadata, parameters};

pub(super) async fn answer(server: &Server, message: BoundedInferRequest) -> Result<InferReply> {
    let InferRequest {
        model_name,
        model_version,
        id,
        parameters,
        inputs,
        outputs,
        raw_input_contents,
    } = message.into_request()?;
    let model = server.model(&model_name, &model_version)?;
    parameters.keys().try_for_each(|name| parameters::check_on_request(name))?;
    let outputs = outputs.into_iter().map(output_name).collect::<Result<_>>()?;
    let request =
        Request { inputs: read_inputs(inputs, raw_input_contents)?, outputs, ..Request::default() };
    let response = call::infer(&model, request).await?;

    let split = |NamedTensor { name, dtype, shape, data }| {
        (metadata::head(name, dtype, shape.iter().map(|&size| size as i64).collect()), data)
    };
    let (outputs, raw_output_contents) = response.outputs.into_iter().map(split).unzip();
    let model_version = model.version().to_string();
    Ok(InferReply { model_name, model_version, id, outputs, raw_output_contents })
}

fn output_name(WantedOutput { name, parameters }: WantedOutput) -> Result<String> {
    parameters.keys().try_for_each(|key| parameters::check_on_tensor(&name, key))?;
    Ok(name)
}

fn read_inputs(inputs: Vec<Input>, raw: Vec<Bytes>) -> Result<Vec<NamedTensor>> {
    for Input { name, parameters, .. } in &inputs {
        parameters.keys().try_for_each(|key| parameters::check_on_tensor(name, key))?;
    }
    let (expected, found) = (inputs.len(), raw.len());
    require!(
        found == 0 || found == expected,
        "raw_input_contents has {found} entries for {expected} inputs; give it all or none"
    );
    let mut raw = raw.into_iter();
    let read = |input: Input| {
        let mut tensor = NamedTensor::describe(input.name, &input.datatype, &input.shape)?;
        let contents = input.contents.unwrap_or_default();
        let data = match raw.next() {
            Some(data) if contents.count() == 0 => Ok(data),
            Some(_) => {
                Err(failure!(InvalidArgument, "it has both contents and raw_input_contents"))
            }
            None => contents.into_data(tensor.dtype),
        };
        tensor.data = data.map_err(|e| e.at(format_args!("input {}", Quoted(&tensor.name))))?;
        Ok(tensor)
    };
    inputs.into_iter().map(read).collect()
}
