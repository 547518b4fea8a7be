//! Writes replies: JSON, which binary tensors may follow.

use std::collections::BTreeMap;
use std::io::{self, Write};

use axum::http::{HeaderName, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use despina_serving::{Error, Model, NamedTensor, Result, datatype, failure};
use serde::Serialize;

use super::{JSON_LENGTH, Refusal, elements};

type ContentType = [(HeaderName, HeaderValue); 1];

pub(super) const JSON: ContentType =
    [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
const BINARY: ContentType =
    [(header::CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"))];

/// How a client wants its reply written.
#[derive(Default)]
pub(super) struct Form {
    pub id: Option<String>,
    pub is_binary_by_default: bool,
    /// For the outputs that say.
    pub is_binary: BTreeMap<String, bool>,
}

impl Form {
    pub fn is_binary(&self, output: &str) -> bool {
        self.is_binary.get(output).copied().unwrap_or(self.is_binary_by_default)
    }
}

pub(super) fn json(value: &impl Serialize) -> Result<Response, Refusal> {
    Ok((JSON, serde_json::to_vec(value).map_err(unwritable)?).into_response())
}

pub(super) fn unwritable(error: impl std::error::Error) -> Error {
    failure!(Internal, "cannot write the reply: {error}")
}

pub(super) fn inference(model: &Model, form: &Form, outputs: &[NamedTensor]) -> Result<Response> {
    let mut body = Vec::with_capacity(512);
    write_json(&mut body, model, form, outputs).map_err(unwritable)?;
    let binary: Vec<_> = outputs.iter().filter(|output| form.is_binary(&output.name)).collect();
    if binary.is_empty() {
        return Ok((JSON, body).into_response());
    }
    let length = [(JSON_LENGTH, HeaderValue::from(body.len()))];
    body.reserve_exact(binary.iter().map(|output| output.data.len()).sum());
    binary.iter().for_each(|output| body.extend_from_slice(&output.data));
    Ok((BINARY, length, body).into_response())
}

/// By hand, because serde cannot write the bare `NaN` and `Infinity` that Triton's clients read.
fn write_json(
    out: &mut Vec<u8>,
    model: &Model,
    form: &Form,
    outputs: &[NamedTensor],
) -> io::Result<()> {
    out.push(b'{');
    if let Some(id) = &form.id {
        write_member(out, "id", id)?;
    }
    write_member(out, "model_name", model.name())?;
    write!(out, r#""model_version":"{}","outputs":["#, model.version())?;
    for (index, output) in outputs.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_tensor(out, output, form.is_binary(&output.name))?;
    }
    out.write_all(b"]}")
}

/// An input or an output. One that `is_binary` has its size in place of its data.
pub(super) fn write_tensor(
    out: &mut Vec<u8>,
    tensor: &NamedTensor,
    is_binary: bool,
) -> io::Result<()> {
    out.push(b'{');
    write_member(out, "name", &tensor.name)?;
    write_member(out, "datatype", datatype::name(tensor.dtype))?;
    write_member(out, "shape", &tensor.shape)?;
    if is_binary {
        write!(out, r#""parameters":{{"binary_data_size":{}}}"#, tensor.data.len())?;
    } else {
        out.write_all(br#""data":"#)?;
        elements::write(out, tensor.dtype, &tensor.data)?;
    }
    out.write_all(b"}")
}

/// A member that another follows.
fn write_member(out: &mut Vec<u8>, key: &str, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
    write!(out, "\"{key}\":")?;
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b",")
}
