//! Sorts a command line into flags and their values, as loosely as people's scripts write them.

use std::ffi::{OsStr, OsString};

use clap_lex::OsStrExt;

pub enum Word {
    Flag { name: String, value: Option<OsString> },
    Other(OsString),
}

/// A flag has one dash or two. `-1,3` is a value.
fn flag_text(word: &OsStr) -> Option<&OsStr> {
    let text = word.strip_prefix("--").or_else(|| word.strip_prefix("-"))?;
    text.as_encoded_bytes().first()?.is_ascii_alphabetic().then_some(text)
}

fn trimmed(word: &OsStr) -> OsString {
    word.to_str().map_or(word, |text| text.trim().as_ref()).to_owned()
}

/// A value follows `=`, a space or both. A flag whose value is empty counts as left out, as when a
/// script's variable is unset.
pub fn flags(arguments: impl Iterator<Item = OsString>) -> Vec<Word> {
    let (mut arguments, mut words) = (arguments.map(|word| trimmed(&word)).peekable(), Vec::new());
    while let Some(word) = arguments.next() {
        let Some(text) = flag_text(&word) else {
            words.extend((!word.is_empty()).then_some(Word::Other(word)));
            continue;
        };
        let (name, mut value) = match text.split_once("=") {
            Some((name, value)) => (name, Some(trimmed(value))),
            None => {
                let apart = arguments.next_if(|next| next.starts_with("="));
                (text, apart.and_then(|next| next.strip_prefix("=").map(trimmed)))
            }
        };
        if value.as_ref().is_none_or(|value| value.is_empty()) {
            value = arguments.next_if(|next| flag_text(next).is_none()).or(value);
        }
        if value.as_ref().is_none_or(|value| !value.is_empty()) {
            words.push(Word::Flag { name: name.to_string_lossy().trim().into(), value });
        }
    }
    words
}

/// In the one spelling that needs no guessing.
pub fn spell(words: Vec<Word>) -> impl Iterator<Item = OsString> {
    words.into_iter().map(|word| match word {
        Word::Flag { name, value } => {
            let mut word = OsString::from(if name.len() == 1 { "-" } else { "--" });
            word.push(name);
            word.extend(value.iter().flat_map(|value| [OsStr::new("="), value]));
            word
        }
        Word::Other(word) => word,
    })
}
