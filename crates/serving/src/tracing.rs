//! The server's trace settings: which requests are traced, and to which file.

use crate::Result;
use crate::trace::Trace;

#[derive(Clone, Debug, Default)]
pub struct Settings {}

pub struct Tracing {}

impl Tracing {
    pub(crate) fn new(_settings: &Settings) -> Result<Self> {
        Ok(Self {})
    }

    /// A trace for the next request that a client sends to `model`, if it is to have one.
    pub(crate) fn sample(&self, _model: &str) -> Option<Trace> {
        None
    }

    /// Called when the server has stopped.
    pub(crate) fn flush(&self) {}
}
