//! Which of a repository's files make up the model.

use anyhow::{Result, bail};

use crate::Location;

/// Where exporters put the model at full precision, the likeliest first.
pub(crate) const USUAL_MODELS: [&str; 2] = ["onnx/model.onnx", "model.onnx"];

/// The file that `location` names, else one of a usual name, else the only ONNX file.
pub(crate) fn choose_model<'a>(location: &Location, files: &'a [String]) -> Result<&'a str> {
    let find = |wanted: &str| files.iter().find(|file| *file == wanted).map(String::as_str);
    let models: Vec<_> = files.iter().filter(|file| file.ends_with(".onnx")).collect();
    let chosen = match (&location.file, &models[..]) {
        (Some(file), _) => find(file),
        (None, [only]) => Some(only.as_str()),
        (None, _) => USUAL_MODELS.into_iter().find_map(find),
    };
    if let Some(chosen) = chosen {
        return Ok(chosen);
    }
    let (repository, name) = (location.repository(), &location.name);
    if models.is_empty() {
        bail!(
            "{repository} has no ONNX file. Export one, and serve that:\n  \
             pip install 'optimum-onnx[onnxruntime]'\n  \
             optimum-cli export onnx --model {repository} ./{name}-onnx\n  \
             despina serve ./{name}-onnx/model.onnx"
        );
    }
    let choices: String =
        models.iter().map(|model| format!("\n  {}", location.with_file(model))).collect();
    match &location.file {
        Some(file) => bail!("{repository} has no file {file:?}. Its models are:{choices}"),
        None => bail!("{repository} has several ONNX files. Name one:{choices}"),
    }
}

/// The files that hold `model`'s weights, going by the names that exporters give them.
pub(crate) fn external_data<'a>(model: &str, files: &'a [String]) -> impl Iterator<Item = &'a str> {
    let stem = model.strip_suffix(".onnx").unwrap_or(model);
    files.iter().map(String::as_str).filter(move |file| {
        file.strip_prefix(stem).is_some_and(|ending| {
            [".onnx_data", ".onnx.data", ".data"].iter().any(|usual| ending.starts_with(usual))
        })
    })
}
