//! What a dump keeps.

use std::num::NonZero;
use std::ops::RangeInclusive;
use std::str::FromStr;

use despina_tensor::{Error, Result, bail, ensure, error};

/// What a dump keeps. The default is the outputs of every step of every run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DumpConfig {
    /// What is kept of each operator.
    pub content: DumpContent,
    /// Which side of each operator.
    pub mode: DumpMode,
    /// The models, and their layers. With none, all are dumped.
    pub selections: Vec<DumpSelection>,
    /// The runs of each model, counted from 0.
    pub steps: DumpSteps,
    /// Of those, only the runs whose number is a multiple of this.
    pub every: NonZero<u64>,
    /// Whether every node is dumped apart, from a second run without fusion.
    pub all_nodes: bool,
    /// Whether statistics include each tensor's MD5.
    pub md5: bool,
    /// Whether the inputs of an operator that fails are kept beside any other content, in any run.
    pub failures: bool,
}

impl Default for DumpConfig {
    fn default() -> Self {
        Self {
            content: DumpContent::Tensors,
            mode: DumpMode::Output,
            selections: Vec::new(),
            steps: DumpSteps::default(),
            every: NonZero::<u64>::MIN,
            all_nodes: false,
            md5: false,
            failures: false,
        }
    }
}

impl DumpConfig {
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        let names_layers = self.selections.iter().any(|selection| !selection.layers.is_empty());
        ensure!(
            self.content != DumpContent::Overflow || !(names_layers || self.all_nodes),
            InvalidInput,
            "an overflow dump finds its own node, and takes no choice of layers or of all nodes"
        );
        ensure!(
            !self.md5 || self.content == DumpContent::Statistics,
            InvalidInput,
            "MD5 is one of the statistics, and needs a dump of those"
        );
        Ok(())
    }

    /// The layers that are chosen of a model that goes by these names, where none means all.
    #[doc(hidden)]
    pub fn layers_of(&self, names: &[&str]) -> Option<Vec<&str>> {
        let own = Vec::from_iter(self.selections.iter().filter(|entry| entry.is_for(names)));
        if self.selections.is_empty() || own.iter().any(|entry| entry.layers.is_empty()) {
            return Some(Vec::new());
        }
        let layers = own.iter().flat_map(|entry| &entry.layers).map(String::as_str);
        (!own.is_empty()).then(|| layers.collect())
    }

    pub(crate) fn keeps_failures(&self) -> bool {
        self.failures || self.content == DumpContent::Failures
    }

    #[doc(hidden)]
    pub fn takes_run(&self, index: u64) -> bool {
        let DumpSteps(ranges) = &self.steps;
        self.content != DumpContent::Failures
            && index.is_multiple_of(self.every.get())
            && (ranges.is_empty() || ranges.iter().any(|range| range.contains(&index)))
    }
}

/// What a dump keeps of each operator. It parses from its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DumpContent {
    /// Its tensors.
    Tensors,
    /// Only their [`Statistics`](crate::Statistics).
    Statistics,
    /// The inputs and outputs of the first in each run to turn finite inputs into NaN or infinity.
    Overflow,
    /// Only the inputs of one that fails.
    Failures,
}

impl FromStr for DumpContent {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match &*name.trim().to_ascii_lowercase() {
            "tensors" => Self::Tensors,
            "statistics" => Self::Statistics,
            "overflow" => Self::Overflow,
            "failures" => Self::Failures,
            _ => bail!(InvalidInput, "{name:?} is not tensors, statistics, overflow or failures"),
        })
    }
}

/// Which tensors of an operator are dumped. It parses from `input`, `output` or `all`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpMode {
    /// What it reads, weights included.
    Input,
    /// What it writes.
    Output,
    /// Both.
    All,
}

impl FromStr for DumpMode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match &*name.trim().to_ascii_lowercase() {
            "input" => Self::Input,
            "output" => Self::Output,
            "all" => Self::All,
            _ => bail!(InvalidInput, "{name:?} is not input, output or all"),
        })
    }
}

/// A model and some of its layers.
#[derive(Clone, Debug, Default)]
pub struct DumpSelection {
    /// Its file's stem, or its graph's name. `None` is any model.
    pub model: Option<String>,
    /// The names of nodes, of their outputs, or of the model's inputs. None means all.
    pub layers: Vec<String>,
}

impl DumpSelection {
    #[doc(hidden)]
    pub fn is_for(&self, names: &[&str]) -> bool {
        self.model.as_deref().is_none_or(|model| names.contains(&model))
    }
}

/// The numbers of some runs. It parses from a list such as `0|3-5|10` or `0, 3-5`, and the default,
/// like `all`, is every run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DumpSteps(Vec<RangeInclusive<u64>>);

impl FromStr for DumpSteps {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim().eq_ignore_ascii_case("all") {
            return Ok(Self::default());
        }
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
            (!range.is_empty()).then_some(range)
        };
        let parts = text.split(['|', ',']).map(str::trim).filter(|part| !part.is_empty());
        let ranges = parts.map(|part| {
            range(part).ok_or_else(|| {
                error!(InvalidInput, "{part:?} is no number of a run, or range such as 3-5")
            })
        });
        ranges.collect::<Result<_>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_numbers_and_ranges() {
        for text in ["0|3-5", " 0, 3 - 5,", "3|4|0|5"] {
            let config = DumpConfig { steps: text.parse().unwrap(), ..DumpConfig::default() };
            assert!((0..9).filter(|&run| config.takes_run(run)).eq([0, 3, 4, 5]), "{text}");
        }
        for text in ["5-3", "-1", "1.5", "2-", "first"] {
            assert!(text.parse::<DumpSteps>().unwrap_err().to_string().contains(text));
        }
    }
}
