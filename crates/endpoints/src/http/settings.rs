//! `/v2/trace/setting`, a model's `trace/setting`, and `/v2/logging`.

use std::collections::BTreeMap;

use despina_serving::tracing::Change;
use despina_serving::{Parameter, Quoted, Result, Server, failure, logging as log};
use serde_json::Value;
use serde_json::value::RawValue;

use super::json::{self, Members, Text};
use super::reply::{self, Reply};

/// `model` is empty for the whole server. `body` is that of a POST.
pub(super) fn trace(server: &Server, model: &str, body: Option<&[u8]>) -> Result<Reply> {
    let text = Text::new(body.unwrap_or_default())?;
    let Members(members) = text.parse_or_default()?;
    let mut change = Change::default();
    for (name, value) in members {
        change.set(&name, &texts(&name, value)?)?;
    }
    let settings = server.update_tracing(Some(model).filter(|name| !name.is_empty()), change)?;
    let write = |(name, values): (_, Vec<String>)| match name {
        "trace_level" => (name, Value::from(values)),
        _ => (name, Value::from(values.concat())),
    };
    reply::json(&BTreeMap::from(settings.entries().map(write)))
}

/// Triton takes numbers only as strings, and levels only in an array, which surprises people.
fn texts(name: &str, value: &RawValue) -> Result<Vec<String>> {
    let wrong = || failure!(InvalidArgument, "{} must be one or a few strings", Quoted(name));
    // No setting is anywhere near as long, and a long array would take much more memory once read.
    let short = Some(value.get()).filter(|text| text.len() <= 4096).ok_or_else(wrong)?;
    let text = |value| match value {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(wrong()),
    };
    match serde_json::from_str(short).map_err(|_| wrong())? {
        Value::Null => Ok(Vec::new()),
        Value::Array(values) => values.into_iter().map(text).collect(),
        value => Ok(vec![text(value)?]),
    }
}

/// A setting that is `null` stays as it is.
pub(super) fn logging(body: Option<&[u8]>) -> Result<Reply> {
    let text = Text::new(body.unwrap_or_default())?;
    let Members(members) = text.parse_or_default()?;
    let mut changes = Vec::new();
    for (name, value) in members {
        changes.extend(json::parameter(&name, value)?.map(|value| (name, value)));
    }
    let write = |(name, value)| match value {
        Parameter::Bool(flag) => (name, Value::from(flag)),
        Parameter::Text(text) => (name, Value::from(text)),
        number => (name, Value::from(number.as_count())),
    };
    reply::json(&BTreeMap::from(log::change(&changes)?.map(write)))
}
