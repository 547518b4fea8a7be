//! API keys, of which a caller shows one as a bearer token.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use hyper::header::{AUTHORIZATION, HeaderMap};

use crate::secrets::{self, Renewed};

/// Only hashes are kept and compared, so the time of a refusal says nothing of any key.
pub(crate) struct Keys(Renewed<HashSet<blake3::Hash>>);

impl Keys {
    pub fn follow(file: &Path) -> io::Result<Self> {
        let path = file.to_owned();
        let read = move || {
            let keys = secrets::read_text(&path).and_then(|text| parse(&text));
            keys.map_err(|error| io::Error::other(format!("cannot use {path:?} for keys: {error}")))
        };
        let keys = Renewed::follow("the API keys", vec![file.to_owned()], read)?;
        // Later on, an empty file takes the last key back.
        if keys.with(HashSet::is_empty) {
            return Err(io::Error::other(format!("cannot use {file:?} for keys: it has no key")));
        }
        Ok(Self(keys))
    }

    pub fn admit(&self, headers: &HeaderMap) -> bool {
        let token = || {
            let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then(|| blake3::hash(token.trim().as_bytes()))
        };
        token().is_some_and(|token| self.0.with(|keys| keys.contains(&token)))
    }
}

/// No message quotes the text.
fn parse(text: &str) -> io::Result<HashSet<blake3::Hash>> {
    let mut keys = HashSet::new();
    for (index, line) in text.replace("\r\n", "\n").split(['\r', '\n']).enumerate() {
        // Files that were joined have a byte order mark in the middle.
        let key = line.trim_start_matches('\u{feff}').trim();
        if key.is_empty() || key.starts_with('#') {
            continue;
        }
        if !key.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"'".contains(&byte)) {
            return Err(io::Error::other(format!(
                "line {} is no key: a key is ASCII with no spaces or quotes, and a comment has a \
                 line of its own",
                index + 1
            )));
        }
        keys.insert(blake3::hash(key.as_bytes()));
    }
    Ok(keys)
}
