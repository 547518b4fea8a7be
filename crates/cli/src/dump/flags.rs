//! The flags that ask `run` and `serve` for a dump.

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::Result;
use despina::{Dump, DumpConfig, DumpContent, DumpMode, DumpSelection, DumpSteps};

#[derive(clap::Args)]
#[command(next_help_heading = "Dump")]
pub struct DumpArgs {
    /// Record each operator in this folder, in the format of Ascend's dumps
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,

    /// tensors; statistics, as CSV; overflow, the first operator to make NaN or infinity; or
    /// failures, the inputs of an operator that fails [default: tensors]
    #[arg(long, value_name = "CONTENT", requires = "dump")]
    dump_content: Option<DumpContent>,

    /// Which tensors of an operator: input, output or all [default: output]
    #[arg(long, value_name = "MODE", requires = "dump")]
    dump_mode: Option<DumpMode>,

    /// Only this node, or the node that makes this tensor, even if it is fused away; may be repeated
    #[arg(long, value_name = "NAME", requires = "dump")]
    dump_layer: Vec<String>,

    /// Every node apart, from a second run without fusion
    #[arg(long, requires = "dump")]
    dump_all_nodes: bool,

    /// Add each tensor's MD5 to the statistics
    #[arg(long, requires = "dump")]
    dump_md5: bool,
}

/// Which of a server's runs are dumped.
#[derive(clap::Args)]
#[command(next_help_heading = "Dump")]
pub struct SamplingArgs {
    /// Only this model; may be repeated
    #[arg(long, value_name = "NAME", requires = "dump")]
    dump_model: Vec<String>,

    /// Only one in this many runs of each model, starting with its first
    #[arg(long, value_name = "COUNT", requires = "dump")]
    dump_every: Option<NonZero<u64>>,

    /// Only these runs of each model, as in 0,10-19
    #[arg(long, value_name = "LIST", requires = "dump")]
    dump_steps: Option<DumpSteps>,
}

impl DumpArgs {
    /// For one run, of which a failure is always worth keeping.
    pub fn start(&self) -> Result<Option<Dump>> {
        let mut config = self.config();
        config.failures = true;
        self.start_with(config)
    }

    pub fn start_sampling(&self, sampling: &SamplingArgs) -> Result<Option<Dump>> {
        let mut config = self.config();
        config.every = sampling.dump_every.unwrap_or(config.every);
        config.steps = sampling.dump_steps.clone().unwrap_or_default();
        if !sampling.dump_model.is_empty() {
            config.selections =
                sampling.dump_model.iter().map(|name| self.layers_of(Some(name))).collect();
        }
        self.start_with(config)
    }

    fn layers_of(&self, model: Option<&String>) -> DumpSelection {
        DumpSelection { model: model.cloned(), layers: self.dump_layer.clone() }
    }

    fn config(&self) -> DumpConfig {
        let mut config = DumpConfig::default();
        config.content = self.dump_content.unwrap_or(config.content);
        config.mode = self.dump_mode.unwrap_or(config.mode);
        config.selections = vec![self.layers_of(None)];
        (config.all_nodes, config.md5) = (self.dump_all_nodes, self.dump_md5);
        config
    }

    fn start_with(&self, config: DumpConfig) -> Result<Option<Dump>> {
        Ok(self.dump.as_ref().map(|folder| Dump::to_folder(folder, config)).transpose()?)
    }
}

/// Ends a dump. Returns its warnings, and a line that says where it is if it has written anything.
pub fn finish(dump: &Dump) -> Result<(Vec<String>, Option<String>)> {
    let summary = dump.finish()?;
    let place =
        |folder: PathBuf| format!("dumped to {} (records: {})", folder.display(), summary.records);
    Ok((summary.warnings.clone(), summary.folder.clone().map(place)))
}
