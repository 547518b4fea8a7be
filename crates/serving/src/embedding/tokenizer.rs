//! From a text to the tokens that the network sees.

use std::fmt::{self, Display};
use std::panic;

use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use tokenizers::{EncodeOptions, Encoding, TruncationDirection, TruncationParams};

use super::files::{Files, TOKENIZER};
use crate::{Quoted, Result, failure, require};

const DEFAULT_LENGTH: Length = Length { tokens: 512, source: "the default" };
/// Of a text, only this much for each token that can be kept is read, and at least `MIN_WINDOW`.
/// Prose has about four bytes to a token.
const BYTES_PER_TOKEN: usize = 64;
const MIN_WINDOW: usize = 64 << 10;

/// What the model's settings say is to be done to a text.
pub(super) struct Preparation {
    pub prompt: String,
    pub is_lowercased: bool,
    pub length: Option<Length>,
    pub side: Option<TruncationDirection>,
}

/// The most tokens that a text keeps, the special ones among them.
#[derive(Clone, Copy)]
pub(super) struct Length {
    pub tokens: usize,
    /// The setting that says so.
    pub source: &'static str,
}

pub(super) struct Tokenizer {
    inner: tokenizers::Tokenizer,
    options: EncodeOptions,
    length: Length,
    side: TruncationDirection,
    prompt: String,
    prompt_tokens: usize,
}

impl Tokenizer {
    /// `fixed_length` is that of the network's inputs, if they have one.
    pub fn read(files: &Files, text: Preparation, fixed_length: Option<usize>) -> Result<Self> {
        let inner = parse(files, text.is_lowercased)?;
        let saved = inner.get_truncation();
        let own = saved.map(|saved| Length { tokens: saved.max_length, source: TOKENIZER });
        let fixed = fixed_length.map(|tokens| Length { tokens, source: "the input's shape" });
        let lengths = text.length.or(own).into_iter().chain(fixed);
        let length = lengths.min_by_key(|length| length.tokens).unwrap_or(DEFAULT_LENGTH);
        let Length { tokens, source } = length;
        require!(
            tokens > inner.get_post_processor().single().n_special(),
            "a limit of {tokens} tokens ({source}) leaves no room for text"
        );
        let side = text.side.or(saved.map(|saved| saved.direction)).unwrap_or_default();
        let truncation = TruncationParams::new(tokens).with_direction(side);
        let options = EncodeOptions::default().without_padding().with_truncation(truncation);
        let mut tokenizer =
            Self { inner, options, length, side, prompt: text.prompt, prompt_tokens: 0 };
        tokenizer.prompt_tokens = tokenizer.count_prompt()?;
        Ok(tokenizer)
    }

    /// A special token that closes every text is not the prompt's.
    fn count_prompt(&self) -> Result<usize> {
        if self.prompt.is_empty() {
            return Ok(0);
        }
        let bare = self.options.clone().with_add_special_tokens(false);
        let (whole, bare) = (self.encode("")?, self.run(self.prompt.clone(), &bare)?);
        Ok(whole.len() - usize::from(whole.ids().last() != bare.ids().last()))
    }

    /// How many of a text's first tokens are the prompt's.
    pub fn prompt_tokens(&self) -> usize {
        self.prompt_tokens
    }

    pub fn max_tokens(&self) -> usize {
        self.length.tokens
    }

    pub fn padding_id(&self) -> u32 {
        self.inner.get_padding().map_or(0, |padding| padding.pad_id)
    }

    pub fn encode(&self, text: &str) -> Result<Encoding> {
        let window = self.length.tokens.saturating_mul(BYTES_PER_TOKEN).max(MIN_WINDOW);
        let read = match self.side {
            TruncationDirection::Right => &text[..text.floor_char_boundary(window)],
            TruncationDirection::Left => {
                &text[text.ceil_char_boundary(text.len().saturating_sub(window))..]
            }
        };
        self.run([&*self.prompt, read].concat(), &self.options)
    }

    fn run(&self, text: String, options: &EncodeOptions) -> Result<Encoding> {
        let encoded = self.inner.encode(text, options).wait();
        let mut all = encoded.map_err(|e| failure!(InvalidArgument, "cannot tokenise: {e}"))?;
        all.pop().ok_or_else(|| failure!(Internal, "the tokenizer gave no answer"))
    }
}

fn parse(files: &Files, is_lowercased: bool) -> Result<tokenizers::Tokenizer> {
    // Calls already run side by side, and a pool of the library's would compete with the engine's.
    tokenizers::parallelism::set_max_threads(1);
    let invalid = |error: &dyn Display| failure!(InvalidArgument, "{TOKENIZER}: {error}");
    let mut text = files.text(TOKENIZER)?;
    serde_json::from_str::<IgnoredAny>(&text).map_err(|error| invalid(&error))?;
    if is_lowercased {
        // As a normaliser, it leaves alone any special token that the text spells out.
        let mut whole: Map<_, _> = serde_json::from_str(&text).map_err(|error| invalid(&error))?;
        let own = whole.remove("normalizer").filter(|own| !own.is_null());
        let steps = Vec::from_iter([json!({"type": "Lowercase"})].into_iter().chain(own));
        whole.insert("normalizer".into(), json!({"type": "Sequence", "normalizers": steps}));
        text = Value::Object(whole).to_string();
    }
    let parsed = panic::catch_unwind(|| tokenizers::from_str(&text));
    parsed.map_err(|_| invalid(&"it is malformed"))?.map_err(|error| invalid(&error))
}

impl Display for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = if self.side == TruncationDirection::Left { "last" } else { "first" };
        write!(f, "a text's {end} {} tokens ({})", self.length.tokens, self.length.source)?;
        if !self.prompt.is_empty() {
            write!(f, "; the prompt {}", Quoted(&self.prompt))?;
        }
        Ok(())
    }
}
