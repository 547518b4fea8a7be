//! The `dump` section of a configuration file.

use std::num::NonZero;
use std::path::PathBuf;

use despina::{DumpConfig, DumpContent, DumpSelection};
use serde_json::{Map, Value};

use crate::failure::{Failure, Result, failure, require};

const KEYS: [&str; 12] = [
    "dump_path",
    "dump_mode",
    "dump_list",
    "dump_op_switch",
    "dump_debug",
    "dump_step",
    "dump_scene",
    "dump_data",
    "dump_level",
    "dump_every",
    "dump_all_nodes",
    "dump_md5",
];
/// An NPU keeps more or less of its own state with each.
const SCENES: [&str; 4] =
    ["lite_exception", "aic_err_brief_dump", "aic_err_norm_dump", "aic_err_detail_dump"];

#[derive(Clone)]
pub struct Settings {
    /// Absolute.
    pub path: Option<PathBuf>,
    pub config: DumpConfig,
    pub models: bool,
    pub single_operators: bool,
    /// Whether it has an empty list, and switches nothing on.
    pub is_template: bool,
}

/// All that runs is dumped.
impl Default for Settings {
    fn default() -> Self {
        let config = DumpConfig::default();
        Self { path: None, config, models: true, single_operators: true, is_template: false }
    }
}

fn wrong(key: &str, cause: impl std::fmt::Display) -> Failure {
    failure!(InvalidDumpConfig, "{key}: {cause}")
}

struct Section<'a>(&'a Map<String, Value>);

impl<'a> Section<'a> {
    fn new(key: &str, value: &'a Value, known: &[&str]) -> Result<Self> {
        let entries = value.as_object().ok_or_else(|| wrong(key, "it must be an object"))?;
        match entries.keys().find(|own| !known.contains(&own.as_str())) {
            Some(unknown) => {
                Err(wrong(key, format!("the key {unknown:?} is not among {}", known.join(", "))))
            }
            None => Ok(Self(entries)),
        }
    }

    fn get(&self, key: &str) -> Option<&'a Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    fn text(&self, key: &str) -> Result<Option<String>> {
        self.get(key).map(|value| text(key, value)).transpose()
    }

    fn word(&self, key: &str, known: &[&'static str]) -> Result<Option<&'static str>> {
        let find = |text: String| {
            let found = known.iter().copied().find(|word| word.eq_ignore_ascii_case(text.trim()));
            found.ok_or_else(|| wrong(key, format!("{text:?} is not among {}", known.join(", "))))
        };
        self.text(key)?.map(find).transpose()
    }

    fn switch(&self, key: &str) -> Result<Option<bool>> {
        Ok(self
            .word(key, &["on", "off", "true", "false"])?
            .map(|word| matches!(word, "on" | "true")))
    }

    fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(&self, key: &str) -> Result<Option<T>> {
        self.text(key)?
            .map(|text| text.trim().parse().map_err(|cause| wrong(key, cause)))
            .transpose()
    }

    fn list(&self, key: &str) -> Result<Option<&'a [Value]>> {
        let list =
            |value: &'a Value| value.as_array().ok_or_else(|| wrong(key, "it must be a list"));
        Ok(self.get(key).map(list).transpose()?.map(Vec::as_slice))
    }
}

/// People leave the quotes off numbers and switches.
fn text(key: &str, value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(wrong(key, "it must be a string")),
    }
}

fn selection(entry: &Value) -> Result<DumpSelection> {
    let entry = Section::new("an entry of dump_list", entry, &["model_name", "layer"])?;
    let layers =
        entry.list("layer")?.unwrap_or_default().iter().map(|name| text("an entry of layer", name));
    let model = entry.text("model_name")?.filter(|name| !name.is_empty());
    Ok(DumpSelection { model, layers: layers.collect::<Result<_>>()? })
}

impl Settings {
    pub fn read(section: &Value) -> Result<Self> {
        let dump = Section::new("dump", section, &KEYS)?;
        let (list, operators) = (dump.list("dump_list")?, dump.switch("dump_op_switch")?);
        let overflow = dump.switch("dump_debug")? == Some(true);
        let statistics = dump.word("dump_data", &["tensor", "stats"])? == Some("stats");
        // An NPU runs an operator as several kernels. Here the two are one.
        dump.word("dump_level", &["op", "kernel", "all"])?;

        let mut config = DumpConfig::default();
        config.selections =
            list.unwrap_or_default().iter().map(selection).collect::<Result<_>>()?;
        config.mode = dump.parsed("dump_mode")?.unwrap_or(config.mode);
        config.steps = dump.parsed("dump_step")?.unwrap_or_default();
        config.every = dump.parsed::<NonZero<u64>>("dump_every")?.unwrap_or(config.every);
        config.all_nodes = dump.switch("dump_all_nodes")? == Some(true);
        config.md5 = dump.switch("dump_md5")? == Some(true);
        config.failures = dump.word("dump_scene", &SCENES)?.is_some();

        let (has_models, has_operators) = (!config.selections.is_empty(), operators == Some(true));
        let is_chosen = has_models || has_operators;
        require!(
            !(overflow && (is_chosen || statistics || config.all_nodes)),
            InvalidDumpConfig,
            "dump_debug: an overflow dump cannot be combined with dump_list, dump_op_switch, dump_data or dump_all_nodes"
        );
        require!(
            is_chosen || overflow || config.failures || operators.is_none(),
            InvalidDumpConfig,
            "dump_list: it is empty and dump_op_switch is off, which leaves nothing to dump"
        );
        config.content = match (overflow, config.failures && !is_chosen, statistics) {
            (true, ..) => DumpContent::Overflow,
            (_, true, _) => DumpContent::Failures,
            (.., true) => DumpContent::Statistics,
            _ => DumpContent::Tensors,
        };
        config.check().map_err(|cause| wrong("dump_md5", cause))?;

        let absolute = |path| std::path::absolute(path).map_err(|cause| wrong("dump_path", cause));
        let watches_all = overflow || config.content == DumpContent::Failures;
        Ok(Self {
            path: dump.text("dump_path")?.map(absolute).transpose()?,
            models: has_models || !has_operators,
            single_operators: has_operators || watches_all,
            is_template: list.is_some() && !is_chosen && !watches_all,
            config,
        })
    }

    /// Whether it asks for more than the inputs of an operator that fails.
    pub fn is_full(&self) -> bool {
        self.config.content != DumpContent::Failures
    }
}
