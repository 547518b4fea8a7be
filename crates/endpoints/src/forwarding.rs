//! Passes a request's headers on: to its model as parameters, and to its trace.

use std::str::FromStr;

use despina_serving::trace::TraceContext;
use despina_serving::{Parameter, Result, require};
use hyper::header::{HeaderMap, HeaderName};
use regex::{Regex, RegexBuilder};

use crate::door::Door;

/// A model must be able to tell these from what a proxy added.
const RESERVED: [&str; 7] = [
    "sequence_id",
    "sequence_start",
    "sequence_end",
    "priority",
    "timeout",
    "headers",
    "binary_data_output",
];

static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

/// What a request's headers add to it.
#[derive(Clone)]
pub(crate) struct Forwarded {
    pub parameters: Vec<(String, Parameter)>,
    pub trace_context: Option<TraceContext>,
}

pub(crate) fn trace_context(headers: &HeaderMap) -> Option<TraceContext> {
    let traceparent = headers.get(&TRACEPARENT)?.to_str().ok()?.to_owned();
    let states = headers.get_all("tracestate").iter().filter_map(|value| value.to_str().ok());
    Some(TraceContext { traceparent, tracestate: Vec::from_iter(states).join(",") })
}

/// A regular expression that is sought anywhere in a header's name, in either case.
#[derive(Clone, Debug)]
pub struct HeaderPattern(Regex);

impl FromStr for HeaderPattern {
    type Err = regex::Error;

    fn from_str(pattern: &str) -> Result<Self, regex::Error> {
        RegexBuilder::new(pattern).case_insensitive(true).build().map(Self)
    }
}

impl Door {
    pub fn forwarded(&self, headers: &HeaderMap) -> Result<Forwarded> {
        Ok(Forwarded {
            parameters: self.parameters(headers)?,
            trace_context: trace_context(headers),
        })
    }

    /// The headers that the pattern chooses, but for those that carry a secret.
    fn parameters(&self, headers: &HeaderMap) -> Result<Vec<(String, Parameter)>> {
        let Some(HeaderPattern(pattern)) = &self.forwarded_headers else { return Ok(Vec::new()) };
        let mut parameters = Vec::new();
        for (header, value) in headers {
            let name = header.as_str();
            if pattern.is_match(name) && !self.access.is_credential(header) {
                require!(
                    !RESERVED.contains(&name) && !name.starts_with("triton_"),
                    "the header '{name}' cannot be forwarded: its name is a reserved parameter's"
                );
                let text = String::from_utf8_lossy(value.as_bytes());
                parameters.push((name.into(), Parameter::Text(text.into())));
            }
        }
        Ok(parameters)
    }
}
