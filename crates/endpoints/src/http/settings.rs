//! `/v2/trace/setting`, a model's `trace/setting`, and `/v2/logging`.

use despina_serving::{Result, Server, failure};

use super::reply::Reply;

/// `model` is empty for the whole server. `change` is the body of a POST.
pub(super) fn trace(_: &Server, _model: &str, _change: Option<&[u8]>) -> Result<Reply> {
    Err(failure!(Unsupported, "the trace settings are not served"))
}

pub(super) fn logging(_change: Option<&[u8]>) -> Result<Reply> {
    Err(failure!(Unsupported, "the log settings are not served"))
}
