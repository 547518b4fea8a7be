//! The flags that say how a model loads and runs, whichever command loads it.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;
use despina_serving::{Fallback, Settings, Source};

use super::values::{Assignment, Switch, number};

#[derive(Clone, Copy, clap::ValueEnum)]
enum FallbackName {
    None,
    Onnxruntime,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum RateLimit {
    Off,
    ExecutionCount,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Models")]
pub struct ModelArgs {
    /// Do not fill the gaps in config.pbtxt from the model's file
    #[arg(switch = "disable-auto-complete-config", require_equals = true)]
    disable_auto_complete_config: Option<bool>,

    // Triton's older name for the same.
    #[arg(switch = "strict-model-config", hide = true)]
    strict_model_config: Option<bool>,

    /// Read configs/NAME.pbtxt in place of config.pbtxt, where a model has it
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    model_config_name: Option<String>,

    /// Whether different repositories may hold models of one name
    #[arg(switch = "model-namespacing", default_value = "false")]
    model_namespacing: bool,

    /// How many models load at once
    #[arg(long, value_name = "COUNT", default_value = "4")]
    model_load_thread_count: NonZero<usize>,

    /// default-max-batch-size=4, or onnxruntime,intra_op_thread_count=N; may be repeated
    #[arg(long, value_name = "[BACKEND,]KEY=VALUE")]
    backend_config: Vec<Assignment>,

    /// The interpreter for Python models that name no environment [default: DESPINA_PYTHON, or
    /// python3]
    #[arg(long, value_name = "PROGRAM")]
    python: Option<PathBuf>,

    /// What serves an ONNX model that the engine refuses
    #[arg(long, value_name = "RUNTIME", default_value = "none", ignore_case = true)]
    fallback: FallbackName,

    /// ONNX Runtime's shared library [default: it is looked for]
    #[arg(long, value_name = "FILE")]
    pub onnxruntime_library: Option<PathBuf>,

    /// Check for silent data corruption: off, watch or verify [default: DESPINA_CHECK, or off]
    #[arg(long, value_name = "LEVEL")]
    check: Option<despina::Check>,

    /// Switch the response cache on, as in local,size=64MiB
    #[arg(long, value_name = "local,size=SIZE")]
    cache_config: Vec<Assignment>,

    // Triton's older flag for the same.
    #[arg(long, hide = true, value_parser = despina::parse_size)]
    response_cache_byte_size: Option<usize>,

    /// Whether instances wait for the resources that their configuration names
    #[arg(long, value_name = "MODE", default_value = "off", ignore_case = true)]
    rate_limit: RateLimit,

    /// The size of one resource's pool; may be repeated [default: the largest single need]
    #[arg(long, value_name = "NAME:COUNT")]
    rate_limit_resource: Vec<Resource>,

    /// Refuse weights, or a run, that need more memory than this, as in 512MiB
    #[arg(long, value_name = "SIZE", value_parser = despina::parse_size, help_heading = "Limits")]
    memory_limit: Option<usize>,

    /// Threads for one run [default: the CPUs that the process may use]
    #[arg(long, value_name = "COUNT", help_heading = "Limits")]
    threads: Option<usize>,
}

impl ModelArgs {
    /// Logs a warning for each value that has no effect.
    pub fn settings(&self, source: Source) -> Result<Settings> {
        let mut settings = Settings {
            auto_complete: ![self.disable_auto_complete_config, self.strict_model_config]
                .contains(&Some(true)),
            config_name: self.model_config_name.clone(),
            namespacing: self.model_namespacing,
            load_threads: self.model_load_thread_count.get(),
            cache_size: self.cache_size()?,
            rate_limit: self.rate_limit(),
            fallback: self.fallback(),
            ..Settings::new(source)
        };
        self.configure_back_ends(&mut settings)?;
        if let Some(python) = &self.python {
            settings.python.clone_from(python);
        }
        if let Some(threads) = self.threads {
            settings.engine = settings.engine.threads(threads);
        }
        if let Some(check) = self.check {
            settings.engine = settings.engine.check(check);
        }
        if let Some(bytes) = self.memory_limit {
            settings.engine = settings.engine.memory_limit(bytes);
        }
        Ok(settings)
    }

    fn configure_back_ends(&self, settings: &mut Settings) -> Result<()> {
        const FLAG: &str = "backend-config";
        // One back end's own value wins over that for all.
        let mut assignments: Vec<_> = self.backend_config.iter().collect();
        assignments.sort_by_key(|assignment| !assignment.scope.is_empty());
        for assignment in assignments {
            match (&*assignment.scope, &*assignment.key) {
                ("" | "onnxruntime", "default-max-batch-size") => {
                    let size: u32 = assignment.read(FLAG, number)?;
                    settings.default_max_batch_size = size.try_into().unwrap_or(i32::MAX);
                }
                ("onnxruntime", "intra_op_thread_count") => {
                    let threads = assignment.read(FLAG, number)?;
                    settings.engine = settings.engine.clone().threads(threads);
                }
                _ => assignment.warn_unused(FLAG),
            }
        }
        Ok(())
    }

    fn cache_size(&self) -> Result<Option<usize>> {
        const FLAG: &str = "cache-config";
        let mut size = self.response_cache_byte_size;
        for assignment in &self.cache_config {
            match (&*assignment.scope, &*assignment.key) {
                ("" | "local", "size") => {
                    size = Some(assignment.read(FLAG, |text| Ok(despina::parse_size(text)?))?);
                }
                _ => log::warn!("--{FLAG} {assignment} has no effect: only local,size has"),
            }
        }
        Ok(size.filter(|&bytes| bytes > 0))
    }

    fn rate_limit(&self) -> Option<BTreeMap<String, u32>> {
        let is_on = self.rate_limit == RateLimit::ExecutionCount;
        let mut pools = BTreeMap::new();
        for Resource { name, count, device } in &self.rate_limit_resource {
            let unused = |why| log::warn!("--rate-limit-resource {name} has no effect: {why}");
            match device {
                _ if !is_on => unused("it needs --rate-limit=execution_count"),
                0 => drop(pools.insert(name.clone(), *count)),
                _ => unused("the only device is 0"),
            }
        }
        is_on.then_some(pools)
    }

    fn fallback(&self) -> Option<Fallback> {
        let library = self.onnxruntime_library.clone();
        match self.fallback {
            FallbackName::None => None,
            FallbackName::Onnxruntime => Some(Fallback::OnnxRuntime { library }),
        }
    }
}

#[derive(Clone)]
struct Resource {
    name: String,
    count: u32,
    device: u32,
}

impl FromStr for Resource {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, count, device) = match text.split(':').collect::<Vec<_>>()[..] {
            [name, count] => (name, count, "0"),
            [name, count, device] => (name, count, device),
            _ => bail!("the form is NAME:COUNT[:DEVICE]"),
        };
        Ok(Self { name: name.into(), count: number(count)?, device: number(device)? })
    }
}
