//! `TraceSetting` and `LogSettings`.

use despina_serving::tracing::Change;
use despina_serving::{Parameter, Result, Server, logging as log};

use super::messages::log_value::Value;
use super::messages::{LogSettings, LogValue, TraceRequest, TraceSettings, TraceValue};

pub(super) fn trace(server: &Server, request: TraceRequest) -> Result<TraceSettings> {
    let mut change = Change::default();
    for (name, TraceValue { value }) in &request.settings {
        change.set(name, value)?;
    }
    let model = Some(&*request.model_name).filter(|name| !name.is_empty());
    let entries = server.update_tracing(model, change)?.entries();
    let write = |(name, value): (&str, _)| (name.to_owned(), TraceValue { value });
    Ok(TraceSettings { settings: entries.map(write).into() })
}

/// A setting without a value stays as it is.
pub(super) fn logging(request: LogSettings) -> Result<LogSettings> {
    let read = |(name, LogValue { value })| {
        let value = match value? {
            Value::Flag(flag) => Parameter::Bool(flag),
            Value::Number(number) => Parameter::Unsigned(number.into()),
            Value::Text(text) => Parameter::Text(text),
        };
        Some((name, value))
    };
    let write = |(name, value): (&str, _)| {
        let value = match value {
            Parameter::Bool(flag) => Some(Value::Flag(flag)),
            Parameter::Text(text) => Some(Value::Text(text)),
            number => number.as_count().and_then(|n| n.try_into().ok()).map(Value::Number),
        };
        (name.to_owned(), LogValue { value })
    };
    let changes: Vec<_> = request.settings.into_iter().filter_map(read).collect();
    Ok(LogSettings { settings: log::change(&changes)?.map(write).into() })
}
