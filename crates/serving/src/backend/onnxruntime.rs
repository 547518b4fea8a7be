//! Serves a model that the engine refuses, with ONNX Runtime.

use std::path::Path;

use super::{Loaded, Loading};
use crate::{Error, Result};

pub(super) fn load(_: &mut Loading, _library: Option<&Path>, refusal: &Error) -> Result<Loaded> {
    Err(refusal.clone())
}
