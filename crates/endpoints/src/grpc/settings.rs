//! `TraceSetting` and `LogSettings`.

use despina_serving::{Result, Server, failure};

use super::messages::{LogSettings, TraceRequest, TraceSettings};

pub(super) fn trace(_: &Server, _: TraceRequest) -> Result<TraceSettings> {
    Err(failure!(Unsupported, "the trace settings are not served"))
}

pub(super) fn logging(_: LogSettings) -> Result<LogSettings> {
    Err(failure!(Unsupported, "the log settings are not served"))
}
