//! Reads a model's settings, with the meanings and the defaults that sentence-transformers gives them.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::{Component, Path};

use serde::Deserialize;
use tokenizers::TruncationDirection;

use super::files::Files;
use super::head::{Dense, Head, Layer};
use super::network::Network;
use super::pooling::{Mode, Pooling};
use super::tokenizer::{Length, Preparation};
use crate::{Quoted, Result, failure, require};

const MODULES: &str = "modules.json";
const USUAL_POOLING: &str = "1_Pooling/config.json";
const WHOLE: &str = "config_sentence_transformers.json";
/// Transformers writes 10^30 where a tokenizer has no limit.
const NO_LIMIT: f64 = 1e9;
/// These count positions from 2, so the first two rows of their table hold no token.
const OFFSET_POSITIONS: [&str; 4] = ["roberta", "xlm-roberta", "camembert", "mpnet"];

#[derive(Deserialize)]
struct Module {
    path: String,
    r#type: String,
}

#[derive(Default, Deserialize)]
struct WholeConfig {
    prompts: Option<BTreeMap<String, Option<String>>>,
    default_prompt_name: Option<String>,
    truncate_dim: Option<NonZero<usize>>,
}

#[derive(Default, Deserialize)]
struct ModuleConfig {
    max_seq_length: Option<usize>,
    do_lower_case: Option<bool>,
}

#[derive(Default, Deserialize)]
struct TokenizerConfig {
    model_max_length: Option<f64>,
    truncation_side: Option<Side>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Side {
    Left,
    Right,
}

#[derive(Default, Deserialize)]
struct NetworkConfig {
    architectures: Option<Vec<String>>,
    model_type: Option<String>,
    is_causal: Option<bool>,
    max_position_embeddings: Option<f64>,
}

pub(super) fn read(files: &Files, network: &Network) -> Result<(Preparation, Head)> {
    let modules: Option<Vec<Module>> =
        files.has(MODULES)?.then(|| files.json(MODULES)).transpose()?;
    for Module { path, .. } in modules.iter().flatten() {
        let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        let stays = Path::new(path).components().all(is_plain);
        require!(stays, "{MODULES}: the path {} leaves its folder", Quoted(path));
    }
    let whole: WholeConfig = files.json_or_default(WHOLE)?;
    let config: NetworkConfig = files.json_or_default("config.json")?;
    let mut head = match &modules {
        Some(modules) if network.pools_itself() => {
            let is_normalised = modules.last().is_some_and(|last| last.class() == "Normalize");
            Head::new(None, Vec::from_iter(is_normalised.then_some(Layer::Normalize)), MODULES)
        }
        Some(modules) => listed_head(files, modules)?,
        None if network.pools_itself() => Head::new(None, Vec::new(), "the default"),
        None if files.has(USUAL_POOLING)? => {
            Head::new(Some(Pooling::read(files, USUAL_POOLING)?), Vec::new(), USUAL_POOLING)
        }
        None => Head::new(Some(Pooling::only(config.default_mode())), Vec::new(), "the default"),
    };
    head.kept = whole.truncate_dim.map(NonZero::get);
    if let Some(width) = network.width() {
        head.check(width)?;
    }

    let first =
        modules.iter().flatten().next().map(|first| first.file("sentence_bert_config.json"));
    let own: ModuleConfig =
        files.json_or_default(first.as_deref().unwrap_or("sentence_bert_config.json"))?;
    let tokenizer: TokenizerConfig = files.json_or_default("tokenizer_config.json")?;
    let limits = [
        length(tokenizer.model_max_length, "model_max_length"),
        length(config.positions(), "max_position_embeddings"),
    ];
    let stated = own.max_seq_length.map(|tokens| Length { tokens, source: "max_seq_length" });
    let preparation = Preparation {
        prompt: whole.default_prompt()?,
        is_lowercased: own.do_lower_case.unwrap_or(false),
        length: stated.or(limits.into_iter().flatten().min_by_key(|length| length.tokens)),
        side: tokenizer.truncation_side.map(|side| match side {
            Side::Left => TruncationDirection::Left,
            Side::Right => TruncationDirection::Right,
        }),
    };
    Ok((preparation, head))
}

fn length(tokens: Option<f64>, source: &'static str) -> Option<Length> {
    let tokens = tokens.filter(|tokens| (0.0..NO_LIMIT).contains(tokens))?;
    Some(Length { tokens: tokens as usize, source })
}

/// The first module is the network.
fn listed_head(files: &Files, modules: &[Module]) -> Result<Head> {
    let (mut pooling, mut layers) = (None, Vec::new());
    for (index, module) in modules.iter().enumerate() {
        match (module.class(), &pooling) {
            ("Transformer", _) if index == 0 => {}
            ("Dropout", _) => {}
            ("Pooling", None) => pooling = Some(Pooling::read(files, &module.file("config.json"))?),
            ("Normalize", Some(_)) => layers.push(Layer::Normalize),
            ("Dense", Some(_)) => layers.push(Layer::Dense(Dense::read(files, &module.path)?)),
            _ => {
                return Err(failure!(
                    Unsupported,
                    "{MODULES}: module {index}, {}, cannot be applied; after the network come \
                     Pooling, and then any of Dense and Normalize. Export the whole model, with an \
                     output named sentence_embedding",
                    Quoted(&module.r#type)
                ));
            }
        }
    }
    require!(pooling.is_some(), "{MODULES} lists no Pooling module");
    Ok(Head::new(pooling, layers, MODULES))
}

impl Module {
    /// The library has moved its classes between packages, and kept their names.
    fn class(&self) -> &str {
        self.r#type.rsplit('.').next().unwrap_or_default()
    }

    fn file(&self, name: &str) -> String {
        Path::new(&self.path).join(name).display().to_string()
    }
}

impl WholeConfig {
    fn default_prompt(&self) -> Result<String> {
        let Some(name) = &self.default_prompt_name else { return Ok(String::new()) };
        let prompt = self.prompts.as_ref().and_then(|prompts| prompts.get(name));
        let missing = || failure!(InvalidArgument, "{WHOLE} has no prompt {}", Quoted(name));
        Ok(prompt.ok_or_else(missing)?.clone().unwrap_or_default())
    }
}

impl NetworkConfig {
    /// In a decoder, only the last token has seen the whole text.
    fn default_mode(&self) -> Mode {
        let architecture = self.architectures.iter().flatten().next();
        let is_decoder = architecture.is_some_and(|name| name.ends_with("ForCausalLM"));
        if is_decoder && self.is_causal != Some(false) { Mode::Last } else { Mode::Mean }
    }

    fn positions(&self) -> Option<f64> {
        let is_offset = self.model_type.as_deref().is_some_and(|t| OFFSET_POSITIONS.contains(&t));
        self.max_position_embeddings.map(|rows| if is_offset { rows - 2.0 } else { rows })
    }
}
