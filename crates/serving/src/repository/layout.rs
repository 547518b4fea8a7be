//! The layout on disk: `<root>/<model>/config.pbtxt` and `<root>/<model>/<version>/model.onnx`.
//!
//! Paths are used as given, since the target of a link may be out of reach.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Id, Mirror};
use crate::backend::{self, Kind};
use crate::config::ModelConfig;
use crate::config::model_version_policy::PolicyChoice;
use crate::{Quoted, Result, Settings, Source, failure, require};

/// The model files of Triton's other back ends.
const FOREIGN_FILES: [(&str, &str); 5] = [
    ("model.pt", "pytorch"),
    ("model.plan", "tensorrt"),
    ("model.savedmodel", "tensorflow"),
    ("model.graphdef", "tensorflow"),
    ("model.xml", "openvino"),
];

pub(super) fn roots(settings: &Settings) -> &[PathBuf] {
    match &settings.source {
        Source::Repositories(roots) => roots,
        Source::File { .. } => &[],
    }
}

/// Every model folder, with the roots that hold it.
pub(super) fn scan(settings: &Settings) -> Result<BTreeMap<Id, Vec<&Path>>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    let roots = roots(settings);
    for (index, root) in roots.iter().enumerate().filter(|(n, root)| !roots[..*n].contains(root)) {
        let namespace = if settings.namespacing { index } else { 0 };
        settings.mirror_in(root).map(Mirror::refresh).transpose()?;
        for name in folders(root)? {
            found.entry(Id { name, namespace }).or_default().push(&**root);
        }
    }
    Ok(found)
}

/// A name from a client must be one that a scan could have found.
pub(super) fn check_name(name: &str) -> Result<()> {
    require!(
        !name.is_empty()
            && name.len() <= 255
            && !name.contains(['/', '\0'])
            && !is_clutter(name.as_ref()),
        "{} is not a model's name, which is that of a folder that is not hidden",
        Quoted(name)
    );
    Ok(())
}

pub(super) fn is_clutter(name: &OsStr) -> bool {
    // Left by unpacking a macOS archive, by formatting an ext4 volume, and by Python.
    ["__MACOSX", "lost+found", "__pycache__"].iter().any(|clutter| name == *clutter)
        || name.as_encoded_bytes().starts_with(b".")
}

/// The version that a folder's name stands for. One with a leading zero stands for none.
pub(super) fn version_number(name: &str) -> Option<u64> {
    name.parse()
        .ok()
        .filter(|&number: &u64| number.to_string() == name && number <= i64::MAX as u64)
}

/// Ascending. A kind that has no model file needs no folder for it either.
pub(super) fn served_versions(
    folder: &Path,
    config: &ModelConfig,
    kind: Option<Kind>,
) -> Result<Vec<u64>> {
    let mut found: Vec<u64> = folders(folder)?.iter().filter_map(|n| version_number(n)).collect();
    if found.is_empty() && kind.is_some_and(|kind| kind.files().is_empty()) {
        found.push(1);
    }
    require!(!found.is_empty(), "{folder:?} has no version folder, such as 1/ with a model.onnx");
    found.sort_unstable();
    match config.version_policy.as_ref().and_then(|policy| policy.policy_choice.as_ref()) {
        Some(PolicyChoice::Latest(latest)) => {
            found.drain(..found.len().saturating_sub(latest.num_versions as usize));
        }
        Some(PolicyChoice::Specific(specific)) => {
            found.retain(|&version| specific.versions.contains(&(version as i64)));
            if let ([], [wanted, ..]) = (&found[..], &specific.versions[..]) {
                return Err(failure!(
                    InvalidArgument,
                    "version_policy names version {wanted}, which has no folder"
                ));
            }
        }
        Some(PolicyChoice::All(_)) | None => {}
    }
    require!(!found.is_empty(), "version_policy selects no version");
    Ok(found)
}

/// The kind of the model in a version's folder, and the name of its file if it has one.
pub(super) fn identify(
    folder: &Path,
    config: &ModelConfig,
    kind: Option<Kind>,
) -> Result<(Kind, Option<String>)> {
    let named = &config.default_model_filename;
    match kind {
        Some(kind) if kind.files().is_empty() => return Ok((kind, None)),
        _ if !named.is_empty() => {
            let guess = if named.ends_with(".py") { Kind::Python } else { Kind::Engine };
            return Ok((kind.unwrap_or(guess), Some(named.clone())));
        }
        _ => {}
    }
    let kinds = kind.map_or(vec![Kind::Engine, Kind::Python], |kind| vec![kind]);
    let files =
        || kinds.iter().flat_map(|&kind| kind.files().iter().map(move |&file| (kind, file)));
    if let Some((kind, file)) = files().find(|(_, file)| folder.join(file).exists()) {
        return Ok((kind, Some(file.to_owned())));
    }
    if let Some((file, backend)) = FOREIGN_FILES.iter().find(|(file, _)| folder.join(file).exists())
    {
        let advice = backend::advice(backend);
        return Err(failure!(Unsupported, "{file} needs Triton's {backend} back end; {advice}"));
    }
    let expected = files().map(|(_, file)| file).collect::<Vec<_>>().join(" or ");
    Err(failure!(
        InvalidArgument,
        "{folder:?} has no {expected}; default_model_filename can name another file"
    ))
}

/// The names of the folders in `parent` that are not hidden.
fn folders(parent: &Path) -> Result<Vec<String>> {
    let unreadable =
        |error| failure!(InvalidArgument, "cannot read the folder {parent:?}: {error}");
    let mut names = Vec::new();
    for entry in fs::read_dir(parent).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let (name, path) = (entry.file_name(), entry.path());
        if !is_clutter(&name) && path.is_dir() {
            let not_text = |_| failure!(InvalidArgument, "the name of {path:?} is not UTF-8");
            names.push(name.into_string().map_err(not_text)?);
        }
    }
    Ok(names)
}
