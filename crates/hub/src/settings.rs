//! The environment variables that the Hub's clients share.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};

/// Where the Hub and the cache are, and how the Hub may be used.
pub struct Settings {
    pub(crate) endpoint: String,
    pub(crate) token: Option<String>,
    pub(crate) cache: PathBuf,
    pub(crate) offline: bool,
}

impl Settings {
    /// Reads `HF_ENDPOINT`, `HF_TOKEN`, `HF_HOME`, `HF_HUB_CACHE`, `HF_HUB_OFFLINE` and their kin.
    pub fn from_environment() -> Result<Self> {
        Self::from_variables(|name| env::var(name).ok(), env::home_dir())
    }

    fn from_variables(
        read: impl Fn(&str) -> Option<String>,
        home: Option<PathBuf>,
    ) -> Result<Self> {
        let text = |name| read(name).and_then(trimmed);
        let path = |name| {
            let path = PathBuf::from(text(name)?);
            // A container's environment is not expanded by a shell.
            Some(match (path.strip_prefix("~"), &home) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => path,
            })
        };
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(home.as_ref()?.join(".cache")));
        let hub_home = path("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let in_hub_home = |name| Some(hub_home.as_ref()?.join(name));
        let saved_token = || {
            let file = path("HF_TOKEN_PATH").or_else(|| in_hub_home("token"))?;
            trimmed(fs::read_to_string(file).ok()?)
        };
        let endpoint = text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        Ok(Self {
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: text("HF_TOKEN").or_else(saved_token),
            cache: path("HF_HUB_CACHE")
                .or_else(|| path("HUGGINGFACE_HUB_CACHE"))
                .or_else(|| in_hub_home("hub"))
                .context("there is no home folder for the Hugging Face cache; set HF_HOME")?,
            offline: text("HF_HUB_OFFLINE")
                .is_some_and(|value| matches!(&*value.to_lowercase(), "1" | "on" | "yes" | "true")),
        })
    }
}

fn trimmed(text: String) -> Option<String> {
    Some(text.trim_start_matches('\u{feff}').trim().to_owned()).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn settings(home: &Path, variables: &[(&str, &str)]) -> Settings {
        let read = |name: &str| Some(variables.iter().find(|pair| pair.0 == name)?.1.to_owned());
        Settings::from_variables(read, Some(home.to_owned())).unwrap()
    }

    #[test]
    fn the_most_specific_variable_places_the_cache() {
        let home = tempfile::tempdir().unwrap();
        let all = [("HF_HUB_CACHE", "~/a"), ("HF_HOME", "~/b"), ("XDG_CACHE_HOME", "~/c")];
        let expected = ["a", "b/hub", "c/huggingface/hub", ".cache/huggingface/hub"];
        for (skipped, cache) in expected.into_iter().enumerate() {
            assert_eq!(settings(home.path(), &all[skipped..]).cache, home.path().join(cache));
        }
    }

    #[test]
    fn the_variable_goes_before_the_saved_token() {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join("token"), "\u{feff}saved\r\n").unwrap();
        for (variable, token) in [("given\n", "given"), ("", "saved")] {
            let settings = settings(home.path(), &[("HF_HOME", "~"), ("HF_TOKEN", variable)]);
            assert_eq!(settings.token.as_deref(), Some(token));
        }
    }
}
