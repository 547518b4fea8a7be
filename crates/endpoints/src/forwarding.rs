//! Passes a request's headers on to its model, as parameters.

use std::str::FromStr;

use regex::{Regex, RegexBuilder};

/// A regular expression that is sought anywhere in a header's name, in either case.
#[derive(Clone, Debug)]
pub struct HeaderPattern(pub(crate) Regex);

impl FromStr for HeaderPattern {
    type Err = regex::Error;

    fn from_str(pattern: &str) -> Result<Self, regex::Error> {
        RegexBuilder::new(pattern).case_insensitive(true).build().map(Self)
    }
}
