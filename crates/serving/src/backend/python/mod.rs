//! Runs a `model.py` in worker processes.

use super::{Loaded, Loading};
use crate::{Result, failure};

pub(super) fn load(_loading: &mut Loading) -> Result<Loaded> {
    Err(failure!(Unsupported, "backend 'python' is not supported"))
}
