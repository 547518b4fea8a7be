//! Makes one vector of the vectors of a text's tokens.

use std::fmt::{self, Display};

use serde_json::{Map, Value};

use super::files::Files;
use crate::{Quoted, Result, failure, require};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    First,
    Max,
    Mean,
    MeanOverRoot,
    WeightedMean,
    Last,
}

/// Each mode's name, and the switch that older files have for it, in the order in which they join.
const MODES: [(Mode, &str, &str); 6] = [
    (Mode::First, "cls", "pooling_mode_cls_token"),
    (Mode::Max, "max", "pooling_mode_max_tokens"),
    (Mode::Mean, "mean", "pooling_mode_mean_tokens"),
    (Mode::MeanOverRoot, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"),
    (Mode::WeightedMean, "weightedmean", "pooling_mode_weightedmean_tokens"),
    (Mode::Last, "lasttoken", "pooling_mode_lasttoken"),
];
const OTHER_KEYS: [&str; 4] =
    ["pooling_mode", "include_prompt", "embedding_dimension", "word_embedding_dimension"];

pub(super) struct Pooling {
    /// Their vectors are joined end to end.
    modes: Vec<Mode>,
    includes_prompt: bool,
}

impl Pooling {
    pub fn only(mode: Mode) -> Self {
        Self { modes: vec![mode], includes_prompt: true }
    }

    pub fn read(files: &Files, name: &str) -> Result<Self> {
        Self::parse(&files.json(name)?).map_err(|error| error.at(name))
    }

    fn parse(config: &Map<String, Value>) -> Result<Self> {
        // A misspelt switch would otherwise mean the default, and wrong vectors that look right.
        for key in config.keys() {
            let is_known = OTHER_KEYS.contains(&&**key) || MODES.iter().any(|row| row.2 == key);
            require!(is_known, "{} is not a setting of a Pooling module", Quoted(key));
        }
        let switch = |key: &str| match config.get(key) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::Bool(is_on)) => Ok(Some(*is_on)),
            Some(other) => Err(failure!(InvalidArgument, "{key} is {other}, not true or false")),
        };
        let mut modes = Vec::new();
        match config.get("pooling_mode") {
            None | Some(Value::Null) => {
                for (mode, _, key) in MODES {
                    modes.extend(switch(key)?.unwrap_or(false).then_some(mode));
                }
            }
            Some(Value::Array(names)) => modes = names.iter().map(named).collect::<Result<_>>()?,
            Some(name) => modes.push(named(name)?),
        }
        if modes.is_empty() {
            modes.push(Mode::Mean);
        }
        Ok(Self { modes, includes_prompt: switch("include_prompt")?.unwrap_or(true) })
    }

    /// The size of the result, for tokens of `width` numbers.
    pub fn width(&self, width: usize) -> usize {
        self.modes.len() * width
    }

    /// `tokens` has `width` numbers for each token, of which the first `prompt` are the prompt's.
    pub fn apply(&self, tokens: &[f32], width: usize, prompt: usize) -> Vec<f32> {
        let skipped = if self.includes_prompt { 0 } else { prompt };
        let rows = || tokens.chunks_exact(width).enumerate().skip(skipped);
        let count = rows().len() as f64;
        if count == 0.0 {
            return vec![0.0; self.width(width)];
        }
        let sum = |weight: &dyn Fn(usize) -> f64| {
            let mut sums = vec![0.0; width];
            for (weight, row) in rows().map(|(position, row)| (weight(position), row)) {
                sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += weight * value as f64);
            }
            sums.into_iter().map(|sum| sum as f32).collect()
        };
        let pool = |mode: &Mode| match mode {
            Mode::First => tokens[skipped * width..][..width].to_vec(),
            Mode::Last => tokens[tokens.len() - width..].to_vec(),
            Mode::Max => rows().fold(vec![f32::NEG_INFINITY; width], |mut most, (_, row)| {
                most.iter_mut().zip(row).for_each(|(most, &value)| *most = most.max(value));
                most
            }),
            Mode::Mean => sum(&|_| 1.0 / count),
            Mode::MeanOverRoot => sum(&|_| 1.0 / count.sqrt()),
            Mode::WeightedMean => {
                let total: usize = rows().map(|(position, _)| position + 1).sum();
                sum(&|position| (position + 1) as f64 / total as f64)
            }
        };
        self.modes.iter().flat_map(pool).collect()
    }
}

fn named(name: &Value) -> Result<Mode> {
    MODES.iter().find(|row| *name == row.1).map(|row| row.0).ok_or_else(|| {
        let known = MODES.map(|row| row.1).join(", ");
        failure!(InvalidArgument, "the pooling_mode {name} is not one of {known}")
    })
}

impl Display for Pooling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |mode: &Mode| MODES.iter().find(|row| row.0 == *mode).map(|row| row.1);
        write!(f, "{} pooling", self.modes.iter().filter_map(name).collect::<Vec<_>>().join(" + "))
    }
}
