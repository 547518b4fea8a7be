//! Reads an inference request: JSON, which binary tensors may follow.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use despina_serving::{NamedTensor, Quoted, Request, Result, Signature};
use despina_serving::{datatype, failure, require};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::reply::Form;
use super::{JSON_LENGTH, elements};
use crate::parameters;

/// How long the rest of a refused body is read and thrown away.
const DISCARD_TIME: Duration = Duration::from_secs(5);

/// The whole body, in memory that grows with what arrives and not with what is claimed.
pub(super) async fn read_body(headers: &HeaderMap, mut body: Body, limit: usize) -> Result<Bytes> {
    let mut bytes = Vec::new();
    while (bytes.len() as u64).saturating_add(body.size_hint().lower()) <= limit as u64 {
        let Some(frame) = body.frame().await else {
            return check_encoding(headers).map(|()| bytes.into());
        };
        let frame = frame.map_err(|e| failure!(InvalidArgument, "cannot read the body: {e}"))?;
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
    }
    // Most clients read no reply until they have sent everything, so the refusal would be lost.
    let is_waiting_to_send = bytes.is_empty() && headers.contains_key(header::EXPECT);
    if !is_waiting_to_send {
        let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
        tokio::spawn(tokio::time::timeout(DISCARD_TIME, discard));
    }
    Err(failure!(InvalidArgument, "the body is over {limit} bytes; see --http-max-input-size"))
}

fn check_encoding(headers: &HeaderMap) -> Result<()> {
    match headers.get(header::CONTENT_ENCODING) {
        Some(encoding) if !encoding.as_bytes().eq_ignore_ascii_case(b"identity") => Err(failure!(
            Unsupported,
            "Content-Encoding {} is not supported; send the body uncompressed",
            Quoted(&String::from_utf8_lossy(encoding.as_bytes()))
        )),
        _ => Ok(()),
    }
}

/// The length that the client gave for the JSON, if it gave one.
pub(super) fn json_length(headers: &HeaderMap, body_length: usize) -> Result<Option<usize>> {
    let Some(value) = headers.get(JSON_LENGTH) else { return Ok(None) };
    let text = String::from_utf8_lossy(value.as_bytes());
    let length = text.parse().ok().filter(|&length| length <= body_length);
    require!(
        length.is_some(),
        "Inference-Header-Content-Length is {}, but must be from 0 to {body_length}",
        Quoted(&text)
    );
    Ok(length)
}

pub(super) fn decode(
    mut body: Bytes,
    json_length: Option<usize>,
    signature: &Signature,
) -> Result<(Request, Form)> {
    if json_length == Some(0) {
        let request = Request { inputs: vec![signature.sole_input(body)?], ..Request::default() };
        return Ok((request, Form { is_binary_by_default: true, ..Form::default() }));
    }
    let json = body.split_to(json_length.unwrap_or(body.len()));
    // Follows a byte order mark, as in a file that PowerShell or Notepad saved.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&json);
    require!(
        !is_malformed,
        "the request's JSON is not UTF-8; binary tensors need Inference-Header-Content-Length"
    );
    let quoted;
    let message = match serde_json::from_str(&text) {
        Err(error) if error.is_syntax() => {
            quoted = elements::quote_non_finite(&text);
            serde_json::from_str::<Message<'_>>(&quoted)
        }
        outcome => outcome,
    };
    let message = message.map_err(|error| {
        // The parser repeats a misplaced string in full.
        let (cause, line, column) = (error.to_string(), error.line(), error.column());
        let cause = match cause.floor_char_boundary(300) {
            end if end < cause.len() => {
                format!("{}... at line {line} column {column}", &cause[..end])
            }
            _ => cause,
        };
        let is_text = !text.contains(|c: char| c.is_control() && !c.is_whitespace());
        let hint =
            if is_text { "" } else { "; binary tensors need Inference-Header-Content-Length" };
        failure!(InvalidArgument, "the request is not valid: {cause}{hint}")
    })?;
    message.translate(body, signature)
}

#[derive(Deserialize)]
#[serde(expecting = "an object with \"inputs\"")]
struct Message<'a> {
    id: Option<String>,
    #[serde(borrow)]
    parameters: Option<Parameters<'a>>,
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
    parameters: Option<Parameters<'a>>,
    /// Left as text, since the datatype may come after it.
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with \"name\"")]
struct Output<'a> {
    name: String,
    #[serde(borrow)]
    parameters: Option<Parameters<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Parameters<'a>(#[serde(borrow)] BTreeMap<String, &'a RawValue>);

impl Parameters<'_> {
    fn check(&self, check_name: impl Fn(&str) -> Result<()>) -> Result<()> {
        for (name, value) in &self.0 {
            let is_scalar = !value.get().starts_with(['{', '[']);
            require!(is_scalar, "parameter {} must be a number, string or boolean", Quoted(name));
            check_name(name)?;
        }
        Ok(())
    }

    fn get<T: DeserializeOwned>(&self, name: &str, expected: &str) -> Result<Option<T>> {
        let Some(value) = self.0.get(name) else { return Ok(None) };
        serde_json::from_str(value.get()).map_err(|_| {
            failure!(InvalidArgument, "{name} must be {expected}, not {}", Quoted(value.get()))
        })
    }
}

impl Message<'_> {
    /// `binary` is the part of the body after the JSON.
    fn translate(self, mut binary: Bytes, signature: &Signature) -> Result<(Request, Form)> {
        let parameters = self.parameters.unwrap_or_default();
        parameters.check(parameters::check_on_request)?;
        let is_binary_by_default = parameters.get("binary_data_output", "a boolean")? == Some(true);
        let mut form = Form { id: self.id, is_binary_by_default, is_binary: BTreeMap::new() };

        let inputs = self.inputs.into_iter().map(|input| input.read(&mut binary));
        let mut request = Request { inputs: inputs.collect::<Result<_>>()?, ..Request::default() };
        let surplus = binary.len();
        require!(
            surplus == 0,
            "the body has {surplus} bytes that no binary_data_size accounts for"
        );

        for Output { name, parameters } in self.outputs.unwrap_or_default() {
            let parameters = parameters.unwrap_or_default();
            parameters.check(|key| parameters::check_on_tensor(&name, key))?;
            if let Some(is_binary) = parameters.get("binary_data", "a boolean")? {
                form.is_binary.insert(name.clone(), is_binary);
            }
            request.outputs.push(name);
        }
        // Checked now, so that the model does not run for a reply that cannot be written.
        for spec in signature.outputs.iter().filter(|spec| !elements::fits_json(spec.dtype)) {
            let is_wanted = request.outputs.is_empty() || request.outputs.contains(&spec.name);
            require!(
                !is_wanted || form.is_binary(&spec.name),
                "output {} is {}, which JSON cannot carry; ask for it with binary_data",
                Quoted(&spec.name),
                datatype::name(spec.dtype)
            );
        }
        Ok((request, form))
    }
}

impl Input<'_> {
    fn read(self, binary: &mut Bytes) -> Result<NamedTensor> {
        let parameters = self.parameters.unwrap_or_default();
        parameters.check(|key| parameters::check_on_tensor(&self.name, key))?;
        let mut tensor = NamedTensor::describe(self.name, &self.datatype, &self.shape)?;
        let count = tensor.count()?;
        let data = match (self.data, parameters.get("binary_data_size", "a count of bytes")?) {
            (Some(data), None) => elements::parse(data.get(), tensor.dtype, count).map(Bytes::from),
            (None, Some(size)) if size <= binary.len() => Ok(binary.split_to(size)),
            (None, Some(size)) => Err(failure!(
                InvalidArgument,
                "binary_data_size is {size}, but only {} bytes are left after the JSON, \
                 whose length is in Inference-Header-Content-Length",
                binary.len()
            )),
            _ => Err(failure!(InvalidArgument, "it needs either \"data\" or a binary_data_size")),
        };
        tensor.data = data.map_err(|e| e.at(format_args!("input {}", Quoted(&tensor.name))))?;
        Ok(tensor)
    }
}
