//! Passes a request's headers on to its model, as parameters.

use std::str::FromStr;

use despina_serving::{Parameter, Result, require};
use hyper::HeaderMap;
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
    /// The headers that the pattern chooses, but for those that open a restricted API.
    pub fn forwarded(&self, headers: &HeaderMap) -> Result<Vec<(String, Parameter)>> {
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
