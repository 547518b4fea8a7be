//! Writes the reply to an inference request: JSON, which binary tensors may follow.
//!
//! The JSON is written by hand, because serde cannot write the bare `NaN` and `Infinity` that
//! Triton's clients read.

use std::collections::BTreeMap;
use std::io::{self, Write};

use despina_serving::{NamedTensor, Parameter, Quoted, Response, Result, datatype, failure};
use hyper::header::{self, HeaderValue};
use serde::Serialize;

use super::compression::Coding;
use super::elements::{self, write_float, write_plain};
use super::infer::JSON_LENGTH;
use super::reply::{self, Body, Reply, unwritable};
use crate::delivery::Delivery;

/// Up to this many bytes of binary tensors are cheaper to copy than to send as pieces.
const MAX_COPIED: usize = 16 << 10;

/// Which outputs a client wants in binary.
#[derive(Default)]
pub(super) struct Form {
    pub is_binary_by_default: bool,
    /// For the outputs that say.
    pub is_binary: BTreeMap<String, bool>,
}

/// Where a tensor's data travels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Carriage {
    Json,
    Binary,
    SharedMemory,
}

impl Form {
    pub fn is_binary(&self, output: &str) -> bool {
        self.is_binary.get(output).copied().unwrap_or(self.is_binary_by_default)
    }
}

pub(super) fn write(
    delivery: &Delivery,
    form: &Form,
    response: Response,
    coding: Option<Coding>,
) -> Result<Reply> {
    let carriage = |output: &NamedTensor| match &output.name {
        name if delivery.is_shared(name) => Carriage::SharedMemory,
        name if form.is_binary(name) => Carriage::Binary,
        _ => Carriage::Json,
    };
    let mut start = Vec::with_capacity(1000);
    write_opening(&mut start, delivery, &response.parameters).map_err(unwritable)?;
    for (index, output) in response.outputs.iter().enumerate() {
        if index > 0 {
            start.push(b',');
        }
        write_tensor(&mut start, output, carriage(output)).map_err(|error| {
            let name = Quoted(&output.name);
            failure!(
                InvalidArgument,
                "JSON cannot carry output {name}: {error}; ask for it with binary_data"
            )
        })?;
    }
    start.extend_from_slice(b"]}");

    let json_length = start.len();
    let binary = || response.outputs.iter().filter(|output| carriage(output) == Carriage::Binary);
    let binary_length: usize = binary().map(|output| output.data.len()).sum();
    let body = if coding.is_none() && binary_length > MAX_COPIED {
        Body::in_pieces(start.into(), binary().map(|output| output.data.clone()).collect())
    } else {
        start.reserve_exact(binary_length);
        binary().for_each(|output| start.extend_from_slice(&output.data));
        let compressed = coding.map(|coding| coding.compress(&start)).transpose();
        Body::whole(compressed.map_err(unwritable)?.unwrap_or(start))
    };
    let has_binary = binary().next().is_some();
    let content_type = if has_binary { "application/octet-stream" } else { reply::JSON };
    let mut reply = reply::typed(content_type, body);
    if has_binary {
        reply.headers_mut().insert(&JSON_LENGTH, json_length.into());
    }
    if let Some(coding) = coding {
        reply
            .headers_mut()
            .insert(header::CONTENT_ENCODING, HeaderValue::from_static(coding.name()));
    }
    Ok(reply)
}

/// All that comes before the first output.
fn write_opening(
    out: &mut Vec<u8>,
    delivery: &Delivery,
    parameters: &[(String, Parameter)],
) -> io::Result<()> {
    write_origin(out, delivery)?;
    if let Some((first, others)) = parameters.split_first() {
        out.write_all(br#","parameters":{"#)?;
        write_parameter(out, first)?;
        for parameter in others {
            out.push(b',');
            write_parameter(out, parameter)?;
        }
        out.push(b'}');
    }
    out.write_all(br#","outputs":["#)
}

/// Opens an object, with the members that say whose reply it is.
pub(super) fn write_origin(out: &mut Vec<u8>, delivery: &Delivery) -> io::Result<()> {
    out.push(b'{');
    if !delivery.id.is_empty() {
        write_member(out, br#""id":"#, &delivery.id)?;
        out.push(b',');
    }
    write_member(out, br#""model_name":"#, &delivery.model_name)?;
    write_member(out, br#","model_version":""#, delivery.model_version)?;
    out.write_all(b"\"")
}

pub(super) fn write_parameter(
    out: &mut Vec<u8>,
    (name, value): &(String, Parameter),
) -> io::Result<()> {
    write_plain(out, name)?;
    out.push(b':');
    match value {
        Parameter::Bool(flag) => write_plain(out, flag),
        Parameter::Signed(number) => write_plain(out, number),
        Parameter::Unsigned(number) => write_plain(out, number),
        Parameter::Real(number) => write_float(out, *number),
        Parameter::Text(text) => write_plain(out, text),
    }
}

/// An input or an output.
pub(super) fn write_tensor(
    out: &mut Vec<u8>,
    tensor: &NamedTensor,
    carriage: Carriage,
) -> io::Result<()> {
    write_member(out, br#"{"name":"#, &tensor.name)?;
    write_member(out, br#","datatype":"#, datatype::name(tensor.dtype))?;
    write_member(out, br#","shape":"#, &tensor.shape)?;
    match carriage {
        Carriage::Json => {
            out.write_all(br#","data":["#)?;
            elements::write(out, tensor.dtype, &tensor.data)?;
            out.write_all(b"]}")
        }
        Carriage::Binary => {
            write_member(out, br#","parameters":{"binary_data_size":"#, tensor.data.len())?;
            out.write_all(b"}}")
        }
        Carriage::SharedMemory => out.write_all(b"}"),
    }
}

fn write_member(out: &mut Vec<u8>, opening: &[u8], value: impl Serialize) -> io::Result<()> {
    out.extend_from_slice(opening);
    write_plain(out, value)
}
