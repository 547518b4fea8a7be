//! Triton's layout on disk: `<root>/<model>/config.pbtxt` and `<root>/<model>/<version>/model.onnx`.

use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::config::model_version_policy::PolicyChoice;
use crate::config::{self, ModelConfig};
use crate::{Model, Quoted, Result, failure, require};

/// What Triton gives a model that can batch and whose configuration is silent.
const DEFAULT_MAX_BATCH_SIZE: i32 = 4;
const MODEL_FILES: [&str; 2] = ["model.onnx", "model.om"];

/// Loads every model. Paths are used as given, since the target of a link may be out of reach.
pub(crate) fn load(root: &Path, options: &despina::Options) -> Result<Vec<Model>> {
    let names = folders(root)?;
    require!(
        !names.is_empty(),
        "{root:?} holds no model. The layout is <repository>/<model>/1/model.onnx; \
         to serve one file, run `despina serve FILE`"
    );
    let (mut models, mut failures) = (Vec::new(), String::new());
    for name in &names {
        match load_model(&root.join(name), name, options) {
            Ok(versions) => models.extend(versions),
            Err(error) => failures += &format!("\n  model {}: {error}", Quoted(name)),
        }
    }
    require!(failures.is_empty(), "cannot load the repository {root:?}:{failures}");
    Ok(models)
}

fn load_model(folder: &Path, name: &str, options: &despina::Options) -> Result<Vec<Model>> {
    let mut config = config::read(&folder.join("config.pbtxt"))?;
    config::refuse_unsupported(&config)?;
    let ignored = config::ignored_settings(&config)?;
    config::complete_identity(&mut config, name)?;
    if !ignored.is_empty() {
        log::warn!("model {}: these settings have no effect: {}", Quoted(name), ignored.join(", "));
    }
    let load_version = |version: u64| {
        let mut config = config.clone();
        let file = model_file(&folder.join(version.to_string()), &mut config)?;
        Model::load(config, version, &file, DEFAULT_MAX_BATCH_SIZE, options)
    };
    served_versions(folder, &config)?
        .into_iter()
        .map(|version| load_version(version).map_err(|e| e.at(format_args!("version {version}"))))
        .collect()
}

fn served_versions(folder: &Path, config: &ModelConfig) -> Result<Vec<u64>> {
    let number = |name: &String| name.parse().ok().filter(|n: &u64| n.to_string() == *name);
    let mut found: Vec<u64> = folders(folder)?.iter().filter_map(number).collect();
    require!(!found.is_empty(), "{folder:?} has no version folder, such as 1/ with a model.onnx");
    found.sort_unstable();
    match config.version_policy.as_ref().and_then(|policy| policy.policy_choice.as_ref()) {
        Some(PolicyChoice::Latest(latest)) => {
            found.drain(..found.len().saturating_sub(latest.num_versions as usize));
        }
        Some(PolicyChoice::Specific(specific)) => {
            let is = |found: u64, wanted: i64| u64::try_from(wanted) == Ok(found);
            for &wanted in &specific.versions {
                let exists = found.iter().any(|&version| is(version, wanted));
                require!(exists, "version_policy names version {wanted}, which has no folder");
            }
            found.retain(|&version| specific.versions.iter().any(|&wanted| is(version, wanted)));
        }
        Some(PolicyChoice::All(_)) | None => {}
    }
    require!(!found.is_empty(), "version_policy selects no version");
    Ok(found)
}

/// Finds the file in a version's folder, and records its name in `config`.
fn model_file(folder: &Path, config: &mut ModelConfig) -> Result<PathBuf> {
    let name = &mut config.default_model_filename;
    if name.is_empty() {
        let found = MODEL_FILES.into_iter().find(|file| folder.join(file).exists());
        let missing =
            || failure!(InvalidArgument, "{folder:?} has no {}", MODEL_FILES.join(" or "));
        *name = found.ok_or_else(missing)?.to_owned();
    }
    let mut parts = Path::new(name).components();
    require!(
        parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir)),
        "default_model_filename {} is outside the version's folder",
        Quoted(name)
    );
    let path = folder.join(name);
    // Triton's form for a model with external data is a folder in the file's place.
    Ok(if path.is_dir() { path.join(MODEL_FILES[0]) } else { path })
}

/// The sorted names of the folders in `parent` that are not hidden.
fn folders(parent: &Path) -> Result<Vec<String>> {
    let unreadable =
        |error| failure!(InvalidArgument, "cannot read the folder {parent:?}: {error}");
    let mut names = Vec::new();
    for entry in fs::read_dir(parent).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let (name, path) = (entry.file_name(), entry.path());
        // Unpacking a macOS archive leaves the first, and the root of an ext4 volume has the second.
        let is_clutter = name == "__MACOSX" || name == "lost+found";
        if is_clutter || name.as_encoded_bytes().starts_with(b".") || !path.is_dir() {
            continue;
        }
        let not_text = |_| failure!(InvalidArgument, "the name of {path:?} is not UTF-8");
        names.push(name.into_string().map_err(not_text)?);
    }
    names.sort_unstable();
    Ok(names)
}
