//! `ModelInfer`: translates between protobuf messages and the core's requests.

use std::fmt::Display;

use bytemuck::NoUninit;
use bytes::Bytes;
use despina::DType;
use despina_serving::{NamedTensor, Quoted, Request, Result, Server};
use despina_serving::{datatype, failure, parameters, require};

use super::bounded::BoundedInferRequest;
use super::messages::{Contents, InferReply, InferRequest, Input, WantedOutput};
use crate::{call, metadata};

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
    let request = Request { inputs: read_inputs(inputs, raw_input_contents)?, outputs };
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
            Some(data) if element_count(&contents) == 0 => Ok(data),
            Some(_) => {
                Err(failure!(InvalidArgument, "it has both contents and raw_input_contents"))
            }
            None => typed_data(contents, tensor.dtype),
        };
        tensor.data = data.map_err(|e| e.at(format_args!("input {}", Quoted(&tensor.name))))?;
        Ok(tensor)
    };
    inputs.into_iter().map(read).collect()
}

fn element_count(contents: &Contents) -> usize {
    contents.bool_contents.len()
        + contents.int_contents.len()
        + contents.int64_contents.len()
        + contents.uint_contents.len()
        + contents.uint64_contents.len()
        + contents.fp32_contents.len()
        + contents.fp64_contents.len()
}

fn typed_data(contents: Contents, dtype: DType) -> Result<Bytes> {
    let count = element_count(&contents);
    let (field, data) = match dtype {
        DType::Bool => ("bool_contents", adopt(contents.bool_contents)),
        DType::I8 => ("int_contents", narrow::<_, i8>(contents.int_contents)?),
        DType::I16 => ("int_contents", narrow::<_, i16>(contents.int_contents)?),
        DType::I32 => ("int_contents", adopt(contents.int_contents)),
        DType::I64 => ("int64_contents", adopt(contents.int64_contents)),
        DType::U8 => ("uint_contents", narrow::<_, u8>(contents.uint_contents)?),
        DType::U16 => ("uint_contents", narrow::<_, u16>(contents.uint_contents)?),
        DType::U32 => ("uint_contents", adopt(contents.uint_contents)),
        DType::U64 => ("uint64_contents", adopt(contents.uint64_contents)),
        DType::F32 => ("fp32_contents", adopt(contents.fp32_contents)),
        DType::F64 => ("fp64_contents", adopt(contents.fp64_contents)),
        _ => ("raw_input_contents", Bytes::new()),
    };
    require!(data.len() == count * dtype.size(), "{} belongs in {field}", datatype::name(dtype));
    Ok(data)
}

/// The bytes of `values`, without a copy.
fn adopt<T: NoUninit + Send>(values: Vec<T>) -> Bytes {
    struct Owner<T>(Vec<T>);

    impl<T: NoUninit> AsRef<[u8]> for Owner<T> {
        fn as_ref(&self) -> &[u8] {
            bytemuck::cast_slice(&self.0)
        }
    }

    Bytes::from_owner(Owner(values))
}

fn narrow<Wide, Narrow>(values: Vec<Wide>) -> Result<Bytes>
where
    Wide: Copy + Display + TryInto<Narrow>,
    Narrow: despina::Element,
{
    let convert = |value: Wide| {
        let name = datatype::name(Narrow::DTYPE);
        value.try_into().map_err(|_| failure!(InvalidArgument, "{value} does not fit in {name}"))
    };
    Ok(adopt(values.into_iter().map(convert).collect::<Result<Vec<Narrow>>>()?))
}
