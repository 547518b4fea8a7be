//! The `curl` command that is printed at start.

use std::time::{Duration, Instant};

use despina_serving::{Model, NamedTensor, Server};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::elements;
use super::infer_reply::{Carriage, write_tensor};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// A tensor of zeros with more elements than this is piped in rather than spelled out.
const MAX_SPELLED_ZEROS: usize = 256;
/// No client is answered during the search for inputs, however many models there are.
const SEARCH_TIME: Duration = Duration::from_secs(5);

/// How the HTTP port is reached.
pub(crate) struct Target {
    /// Such as `http://127.0.0.1:8000`.
    pub origin: String,
    /// `curl`, with any options for access.
    pub program: String,
    pub max_input_size: usize,
}

/// Embeds a text, or infers on the first model for which inputs can be found, or else asks for the
/// server's metadata.
pub(crate) fn example_command(server: &Server, target: &Target) -> String {
    let Target { origin, program, .. } = target;
    if let Some(model) = super::openai::embedding_models(server).next() {
        let body =
            serde_json::json!({ "model": model.name(), "input": "The ferry leaves at seven." });
        return format!("{program} '{origin}/v1/embeddings' -d {}", quote(&body.to_string()));
    }
    let deadline = Instant::now() + SEARCH_TIME;
    let infer = |model: &Model| {
        let latest = server.model(model.name(), "").ok()?;
        (latest.version() == model.version()).then_some(())?;
        infer_command(model, target, deadline)
    };
    server
        .models()
        .iter()
        .find_map(|model| infer(model))
        .unwrap_or_else(|| format!("{program} '{origin}/v2'"))
}

fn infer_command(
    model: &Model,
    &Target { ref origin, ref program, max_input_size }: &Target,
    deadline: Instant,
) -> Option<String> {
    let mut json = br#"{"inputs":["#.to_vec();
    let mut piped_bytes = None;
    for (index, input) in model.example_inputs(max_input_size, deadline)?.iter().enumerate() {
        if index > 0 {
            json.push(b',');
        }
        let carriage = if is_piped(input) { Carriage::Binary } else { Carriage::Json };
        write_tensor(&mut json, input, carriage).ok()?;
        if is_piped(input) {
            *piped_bytes.get_or_insert(0) += input.data.len();
        }
    }
    let is_text = model.signature().outputs.iter().all(|spec| elements::fits_json(spec.dtype));
    let (ending, destination) = match is_text {
        true => ("]}", ""),
        false => (r#"],"parameters":{"binary_data_output":true}}"#, " --output reply.bin"),
    };
    let json = String::from_utf8(json).ok()? + ending;
    let length = json.len();
    if length + piped_bytes.unwrap_or(0) > max_input_size {
        return None;
    }
    let url = format!("{origin}/v2/models/{}/infer", utf8_percent_encode(model.name(), SEGMENT));
    let (url, json) = (quote(&url), quote(&json));
    Some(match piped_bytes {
        None => format!("{program} {url}{destination} -d {json}"),
        Some(zeros) => format!(
            "(printf %s {json}; head -c {zeros} /dev/zero) | {program} {url}{destination} \
             -H 'Inference-Header-Content-Length: {length}' --data-binary @-"
        ),
    })
}

fn is_piped(input: &NamedTensor) -> bool {
    let is_large = input.count().is_ok_and(|count| count > MAX_SPELLED_ZEROS);
    (is_large || !elements::fits_json(input.dtype)) && input.data.iter().all(|&byte| byte == 0)
}

/// Single quotes, within which a shell interprets nothing.
fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
