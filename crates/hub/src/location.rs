//! `hf://owner/name[@revision][/file]`, the form that the Hub's own tools use.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use percent_encoding::percent_decode_str;

/// What a [`Location`] starts with.
pub const SCHEME: &str = "hf://";
const DEFAULT_REVISION: &str = "main";

/// A model repository on the Hub, at one revision, and perhaps one file in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub(crate) owner: String,
    pub(crate) name: String,
    pub(crate) revision: String,
    pub(crate) file: Option<String>,
}

impl Location {
    /// The repository's name without its owner.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// As `owner/name`.
    pub fn repository(&self) -> String {
        format!("{}/{}", self.owner, self.name)
    }

    pub(crate) fn with_file(&self, file: &str) -> Self {
        Self { file: Some(file.to_owned()), ..self.clone() }
    }

    fn parse(text: &str) -> Result<Self> {
        let path = text.strip_prefix(SCHEME).context("it does not start with hf://")?;
        let (owner, rest) = path.trim_end_matches('/').split_once('/').context("it has no name")?;
        let (name, rest) = rest.split_at(rest.find(['@', '/']).unwrap_or(rest.len()));
        for part in [owner, name] {
            let is_plain = part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            // The cache joins owner and name with `--`.
            let is_valid = is_plain && stays_inside(part) && !part.contains("--");
            ensure!(is_valid, "{part:?} is not a valid owner or name");
        }
        let (revision, file) = match rest.strip_prefix('@') {
            Some(rest) => split_revision(rest),
            None => (DEFAULT_REVISION, rest.strip_prefix('/')),
        };
        let revision = percent_decode_str(revision).decode_utf8()?.into_owned();
        ensure!(stays_inside(&revision), "{revision:?} is not a valid revision");
        ensure!(file.is_none_or(stays_inside), "the file is not a path inside the repository");
        Ok(Self { owner: owner.into(), name: name.into(), revision, file: file.map(Into::into) })
    }
}

/// A revision ends at the first slash, but for the Hub's own `refs/pr/1` and `refs/convert/onnx`.
fn split_revision(text: &str) -> (&str, Option<&str>) {
    let is_special = text.starts_with("refs/pr/") || text.starts_with("refs/convert/");
    match text.match_indices('/').nth(if is_special { 2 } else { 0 }) {
        Some((end, _)) => (&text[..end], Some(&text[end + 1..])),
        None => (text, None),
    }
}

/// Whether `path`, joined to a folder, names something within that folder.
pub(crate) fn stays_inside(path: &str) -> bool {
    !path.contains(char::is_control) && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).with_context(|| {
            format!("{text:?} is not of the form hf://owner/name[@revision][/file]")
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}", self.repository())?;
        if self.revision != DEFAULT_REVISION {
            write!(f, "@{}", self.revision.replace('/', "%2F"))?;
        }
        self.file.iter().try_for_each(|file| write!(f, "/{file}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn revisions_and_files_are_told_apart() {
        for (text, revision, file) in [
            ("hf://a/b", "main", None),
            ("hf://a/b/", "main", None),
            ("hf://a/b/onnx/modèle@2.onnx", "main", Some("onnx/modèle@2.onnx")),
            ("hf://a/b@v1.0", "v1.0", None),
            ("hf://a/b@v1/x/y.onnx", "v1", Some("x/y.onnx")),
            ("hf://a/b@refs/pr/7", "refs/pr/7", None),
            ("hf://a/b@refs/pr/7/y.onnx", "refs/pr/7", Some("y.onnx")),
            ("hf://a/b@feature%2Fonnx/y.onnx", "feature/onnx", Some("y.onnx")),
        ] {
            let location: Location = text.parse().unwrap();
            assert_eq!(location.repository(), "a/b", "{text}");
            assert_eq!((&*location.revision, location.file.as_deref()), (revision, file), "{text}");
            assert_eq!(location.to_string().parse::<Location>().unwrap(), location);
        }
    }

    #[test]
    fn malformed_locations_are_refused_with_the_cause() {
        for (text, cause) in [
            ("hf://gpt2", "no name"),
            ("hf://../b", "\"..\" is not a valid owner"),
            ("hf://a/b c", "\"b c\" is not a valid owner or name"),
            ("hf://a--b/c", "\"a--b\""),
            ("hf://a/b@", "not a valid revision"),
            ("hf://a/b@..%2Fx", "not a valid revision"),
            ("hf://a/b/../x.onnx", "inside the repository"),
            ("hf://a/b//x.onnx", "inside the repository"),
        ] {
            let message = format!("{:#}", text.parse::<Location>().unwrap_err());
            assert!(message.contains(cause), "{message}");
        }
    }
}
