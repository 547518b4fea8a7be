//! Reads JSON as clients really write it, within limits.

use std::borrow::Cow;
use std::collections::BTreeMap;

use despina_serving::{Error, Parameter, Quoted, Result, failure, require};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::elements::NON_FINITE;
use crate::parameters::Parameters;

const MAX_DEPTH: usize = 100;
/// A member of a few bytes takes ten times as much memory once it is read.
const MAX_MEMBERS: usize = 262_144;
const BINARY_HINT: &str = "; binary tensors need Inference-Header-Content-Length";

/// The text of a request, made strict JSON if all that it lacks is quotes round `NaN`.
pub(super) struct Text<'a>(Cow<'a, str>);

impl<'a> Text<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        // Follows a byte order mark, as in a file that PowerShell or Notepad saved.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        require!(!is_malformed, "the request's JSON is not UTF-8{BINARY_HINT}");
        let is_plain = count(&text, |byte| matches!(byte, b'[' | b'{' | b':')) <= MAX_DEPTH
            && !text.contains("NaN")
            && !text.contains("Inf");
        Ok(Self(if is_plain { text } else { examine(&text)?.map_or(text, Cow::Owned) }))
    }

    pub fn parse<'b, T: Deserialize<'b>>(&'b self) -> Result<T> {
        // Triton lets a C client send its string's terminator along.
        serde_json::from_str(self.0.trim_end_matches('\0')).map_err(|error| self.explain(&error))
    }

    /// For a body that may be left out. Go writes an empty map as `null`.
    pub fn parse_or_default<'b, T: Default + Deserialize<'b>>(&'b self) -> Result<T> {
        if matches!(self.0.trim(), "" | "null") { Ok(T::default()) } else { self.parse() }
    }

    fn explain(&self, error: &serde_json::Error) -> Error {
        // The parser repeats a misplaced string in full.
        let (cause, line, column) = (error.to_string(), error.line(), error.column());
        let cause = match cause.floor_char_boundary(300) {
            end if end < cause.len() => {
                format!("{}... at line {line} column {column}", &cause[..end])
            }
            _ => cause,
        };
        let is_text = !self.0.contains(|c: char| c.is_control() && !c.is_whitespace());
        let hint = if is_text { "" } else { BINARY_HINT };
        failure!(InvalidArgument, "the request is not valid: {cause}{hint}")
    }
}

/// A body that may be left out.
pub(super) fn optional<T: Default + DeserializeOwned>(body: &[u8]) -> Result<T> {
    Text::new(body)?.parse_or_default()
}

/// The `parameters` of a request or a tensor, each left as text until it is needed.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Members<'a>(#[serde(borrow)] pub BTreeMap<String, &'a RawValue>);

impl Parameters for Members<'_> {
    fn find(&self, name: &str) -> Result<Option<Parameter>> {
        self.0.get(name).map_or(Ok(None), |value| parameter(name, value))
    }
}

/// `None` is JSON's `null`, which clients write for what they leave out.
pub(super) fn parameter(name: &str, value: &RawValue) -> Result<Option<Parameter>> {
    use serde_json::Value;
    let wrong = || {
        failure!(InvalidArgument, "parameter {} must be a number, string or boolean", Quoted(name))
    };
    if value.get().starts_with(['{', '[']) {
        return Err(wrong());
    }
    Ok(match serde_json::from_str(value.get()).map_err(|_| wrong())? {
        Value::Bool(flag) => Some(Parameter::Bool(flag)),
        Value::String(text) => Some(Parameter::Text(text)),
        Value::Number(number) => (number.as_i64().map(Parameter::Signed))
            .or(number.as_u64().map(Parameter::Unsigned))
            .or(number.as_f64().map(Parameter::Real)),
        _ => None,
    })
}

fn count(text: &str, is_counted: impl Fn(u8) -> bool) -> usize {
    // Sums of bytes fill a vector, where sums of words would not.
    let count = |part: &[u8]| part.iter().map(|&byte| u8::from(is_counted(byte))).sum::<u8>();
    text.as_bytes().chunks(128).map(|part| usize::from(count(part))).sum()
}

/// Checks the limits. If there are [`NON_FINITE`] words outside strings, gives them quotes.
fn examine(text: &str) -> Result<Option<String>> {
    let mut quoted = String::new();
    let (mut is_in_string, mut is_escaped, mut copied) = (false, false, 0);
    let (mut depth, mut members) = (0usize, 0);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            b'[' | b'{' => {
                depth += 1;
                require!(depth <= MAX_DEPTH, "the request's JSON nests over {MAX_DEPTH} deep");
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            b':' => {
                members += 1;
                require!(members <= MAX_MEMBERS, "the request's JSON has over {MAX_MEMBERS} keys");
            }
            b'N' | b'I' | b'-' if at >= copied => {
                if let Some((word, _)) = NON_FINITE.iter().find(|w| text[at..].starts_with(w.0)) {
                    quoted.extend([&text[copied..at], "\"", word, "\""]);
                    copied = at + word.len();
                }
            }
            _ => {}
        }
    }
    Ok((copied > 0).then(|| quoted + &text[copied..]))
}
