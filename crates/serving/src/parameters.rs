//! The parameters of a request: those that steer its scheduling, and those left for the model.

use std::time::Duration;

use crate::{Error, Quoted, Request, Result, SequenceId, failure, require};

/// A sequence's id is kept for as long as the sequence lives.
const MAX_SEQUENCE_ID: usize = 1024;

/// The value of a parameter of a request or a response.
#[derive(Clone, Debug, PartialEq)]
pub enum Parameter {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Real(f64),
    Text(String),
}

impl Parameter {
    /// The value, if it is a whole number that is not negative.
    pub fn as_count(&self) -> Option<u64> {
        match *self {
            Self::Signed(number) => number.try_into().ok(),
            Self::Unsigned(number) => Some(number),
            _ => None,
        }
    }
}

impl Request {
    /// Takes a parameter as the protocols carry it. A door keeps those about the encoding, such as
    /// `binary_data_output`, to itself.
    pub fn set_parameter(&mut self, name: &str, value: Parameter) -> Result<()> {
        let wrong = |kind: &str| -> Error {
            failure!(InvalidArgument, "parameter {} must be {kind}", Quoted(name))
        };
        let count = || value.as_count().ok_or_else(|| wrong("a whole number, 0 or more"));
        let flag = || match value {
            Parameter::Bool(flag) => Ok(flag),
            _ => Err(wrong("true or false")),
        };
        match name {
            "sequence_id" => {
                self.sequence.id = match &value {
                    Parameter::Text(text) if text.len() > MAX_SEQUENCE_ID => {
                        return Err(wrong(&format!("at most {MAX_SEQUENCE_ID} bytes long")));
                    }
                    Parameter::Text(text) if text.is_empty() => None,
                    Parameter::Text(text) => Some(SequenceId::Text(text.clone())),
                    _ => Some(count()?).filter(|&id| id > 0).map(SequenceId::Number),
                };
            }
            "sequence_start" => self.sequence.start = flag()?,
            "sequence_end" => self.sequence.end = flag()?,
            "priority" => self.priority = count()?,
            "timeout" => {
                self.timeout = Some(count()?).filter(|&n| n > 0).map(Duration::from_micros)
            }
            "triton_enable_empty_final_response" => drop(flag()?),
            _ => {
                require!(
                    !name.starts_with("triton_"),
                    "parameter {}: names that start with 'triton_' are reserved",
                    Quoted(name)
                );
                self.parameters.push((name.to_owned(), value));
            }
        }
        Ok(())
    }
}
