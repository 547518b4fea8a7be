//! Reads the body of `POST /v1/embeddings`.

use std::fmt;
use std::num::NonZero;

use despina_serving::embedding::MAX_TEXTS;
use despina_serving::{Error, Result, failure, require};
use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::json::{Members, Text};

const TEXTS: &str = "a string or an array of strings";

pub(super) struct Call {
    pub model: Option<String>,
    pub texts: Vec<String>,
    pub format: Format,
    pub dimensions: Option<usize>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    #[default]
    Float,
    Base64,
}

/// A failure, with the member of the request that is at fault, if one is.
pub(super) struct Mistake {
    pub error: Error,
    pub param: Option<&'static str>,
}

impl Mistake {
    pub fn of(param: &'static str) -> impl Fn(Error) -> Self {
        move |error| Self { error, param: Some(param) }
    }
}

impl From<Error> for Mistake {
    fn from(error: Error) -> Self {
        Self { error, param: None }
    }
}

impl Call {
    /// Other members, such as `user`, are passed over.
    pub fn parse(body: &[u8]) -> Result<Self, Mistake> {
        let text = Text::new(body)?;
        let members: Members<'_> = text.parse()?;
        let dimensions = member::<NonZero<usize>>(&members, "dimensions", "a positive integer")?;
        Ok(Self {
            model: member(&members, "model", "a string")?,
            texts: texts(members.0.get("input").copied()).map_err(Mistake::of("input"))?,
            format: member(&members, "encoding_format", "float or base64")?.unwrap_or_default(),
            dimensions: dimensions.map(NonZero::get),
        })
    }
}

fn member<T: DeserializeOwned>(
    members: &Members<'_>,
    name: &'static str,
    expected: &str,
) -> Result<Option<T>, Mistake> {
    let value = members.0.get(name).map_or(Ok(None), |value| serde_json::from_str(value.get()));
    value.map_err(|_| Mistake::of(name)(failure!(InvalidArgument, "{name} must be {expected}")))
}

fn texts(input: Option<&RawValue>) -> Result<Vec<String>> {
    let json = input.map_or("null", RawValue::get);
    let first = json.trim_start_matches(|c: char| c == '[' || c.is_ascii_whitespace());
    require!(
        !(json.starts_with('[') && first.starts_with(|c: char| c.is_ascii_digit())),
        "input holds token ids, which come from another tokeniser than the model's; send the text \
         itself. In LangChain, that is OpenAIEmbeddings(check_embedding_ctx_length=False)"
    );
    let texts = serde_json::Deserializer::from_str(json).deserialize_any(Texts);
    texts.map_err(|error| failure!(InvalidArgument, "input: {error}"))
}

/// Stops at the limit, where a `Vec` would first take in millions of empty strings.
struct Texts;

impl<'de> Visitor<'de> for Texts {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(TEXTS)
    }

    fn visit_str<E>(self, text: &str) -> Result<Vec<String>, E> {
        Ok(vec![text.to_owned()])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<String>, A::Error> {
        let refuse = |why: String| Err(de::Error::custom(why));
        let mut texts = Vec::new();
        while let Some(item) = items.next_element::<&RawValue>()? {
            let index = texts.len();
            if index == MAX_TEXTS {
                return refuse(format!("a call may have at most {MAX_TEXTS} texts"));
            }
            match serde_json::from_str(item.get()) {
                Ok(text) => texts.push(text),
                Err(error) if error.is_data() => {
                    return refuse(format!("item {index} is no string, and it must be {TEXTS}"));
                }
                Err(error) => return refuse(format!("item {index} is not Unicode: {error}")),
            }
        }
        if texts.is_empty() { refuse("the array is empty".into()) } else { Ok(texts) }
    }
}
