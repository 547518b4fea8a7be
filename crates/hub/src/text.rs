//! The files that go with a model of text: its tokenizer, and how sentence-transformers uses it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::location::stays_inside;
use crate::snapshot::Snapshot;
use crate::{Base, Progress, Settings, card};

const TOKENIZER: &str = "tokenizer.json";
const MODULES: &str = "modules.json";
const CARD: &str = "README.md";
const SETTINGS: [&str; 5] = [
    "config.json",
    "tokenizer_config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
];

/// Downloads what lies beside `model`, and what its base model has in the place of an export.
pub(crate) fn download(
    snapshot: &Snapshot<'_>,
    model: &str,
    settings: &Settings,
    progress: Progress<'_>,
) -> Result<Option<Base>> {
    let folders = folders_of(model);
    let paths = |name: &str| folders.iter().map(|folder| format!("{folder}{name}")).collect();
    let [tokenizers, modules]: [Vec<_>; 2] = [TOKENIZER, MODULES].map(paths);
    let Some(tokenizer) = tokenizers.iter().find(|file| snapshot.has(file)) else {
        return Ok(None);
    };
    folders.iter().try_for_each(|folder| download_settings(snapshot, folder, progress))?;
    let has_modules = modules.iter().any(|file| snapshot.has(file));
    if !has_modules {
        snapshot.download(CARD, progress)?;
    }
    // The tokenizer goes last, so that its presence in the cache vouches for the rest.
    snapshot.download(tokenizer, progress)?;
    if has_modules {
        return Ok(None);
    }
    if !snapshot.has(CARD) {
        // Another program may have cached the tokenizer alone.
        return require_absent(snapshot, CARD).map(|()| None);
    }
    let readme = fs::read(snapshot.path(CARD))?;
    let Some(base) = card::exported_model(&String::from_utf8_lossy(&readme)) else {
        return Ok(None);
    };
    let mut download_base = || {
        let snapshot = Snapshot::open(&base, settings)?;
        let found = if snapshot.has(MODULES) {
            download_settings(&snapshot, "", progress)?;
            Some(Base { repository: base.repository(), folder: snapshot.path("") })
        } else {
            require_absent(&snapshot, MODULES)?;
            None
        };
        snapshot.remember().map(|()| found)
    };
    download_base().with_context(|| format!("its settings are in its base model, {base}"))
}

/// The model's folder, and the one above if that is `onnx/`. Each is empty or ends with a slash.
fn folders_of(model: &str) -> Vec<&str> {
    let folder = &model[..model.rfind('/').map_or(0, |slash| slash + 1)];
    let above = folder.strip_suffix("onnx/").filter(|_| Path::new(folder).ends_with("onnx"));
    [folder].into_iter().chain(above).collect()
}

fn download_settings(snapshot: &Snapshot<'_>, folder: &str, progress: Progress<'_>) -> Result<()> {
    #[derive(Deserialize)]
    struct Module {
        path: String,
        r#type: String,
    }

    for name in SETTINGS.into_iter().chain([MODULES]) {
        snapshot.download(&format!("{folder}{name}"), progress)?;
    }
    // Whoever reads the settings reports a list that is malformed.
    let list = fs::read_to_string(snapshot.path(&format!("{folder}{MODULES}"))).unwrap_or_default();
    let modules: Vec<Module> =
        serde_json::from_str(list.trim_start_matches('\u{feff}')).unwrap_or_default();
    for Module { path, r#type } in modules.iter().filter(|module| stays_inside(&module.path)) {
        // The weights of any other module are in the ONNX file, or cannot be used.
        let weights = r#type.ends_with(".Dense").then_some("model.safetensors");
        for name in ["config.json", "sentence_bert_config.json"].into_iter().chain(weights) {
            snapshot.download(&format!("{folder}{path}/{name}"), progress)?;
        }
    }
    Ok(())
}

/// Fails if `file` may be on the Hub and only missing from the cache.
fn require_absent(snapshot: &Snapshot<'_>, file: &str) -> Result<()> {
    let uncached = snapshot.uncached(&snapshot.location.with_file(file));
    match (snapshot.lacks(file), uncached) {
        (false, Some(message)) => bail!(message),
        _ => Ok(()),
    }
}
