//! The labels that tell one model's series from another's.

use super::exposition::Labels;
use crate::config::ModelConfig;
use crate::{Model, Quoted, Result, Settings, Source, require};

pub(super) fn of(model: &Model, settings: &Settings) -> Labels {
    let mut labels = Labels::default();
    labels.set("model", model.name());
    labels.set("version", model.version());
    if let Source::Repositories(roots) = &settings.source
        && settings.namespacing
    {
        // An uploaded model is in no repository.
        let root = roots.iter().find(|root| model.folder_path().parent() == Some(root));
        labels.set("namespace", root.map(|root| settings.name_of(root)).unwrap_or_default());
    }
    for (tag, value) in &model.config().metric_tags {
        labels.set(&format!("_{tag}"), value);
    }
    labels
}

/// One bad label would make Prometheus drop the whole page, and so every model's series.
pub(crate) fn check_tags(config: &ModelConfig) -> Result<()> {
    for tag in config.metric_tags.keys() {
        let is_word = tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        require!(
            is_word && !tag.starts_with('_'),
            "the key {} of metric_tags cannot name a label: it may have only ASCII letters, digits \
             and _, and no _ at its start",
            Quoted(tag)
        );
    }
    Ok(())
}
