//! Where the models come from: repositories, one file, or the Hugging Face Hub.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use despina_hub::{Base, Fetched, Location};
use despina_serving as serving;

use crate::progress::Progress;

/// See [`serving::Settings::exported_from`].
type Original = serving::Result<Option<PathBuf>>;

const BUCKETS: [&str; 3] = ["s3://", "gs://", "as://"];

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct SourceArgs {
    /// An .onnx or .om file, or hf://owner/name[@revision][/file]
    model: Option<PathBuf>,

    /// A Triton model repository, laid out as DIR/NAME/1/model.onnx; may be repeated
    #[arg(long, alias = "model-store", value_name = "DIR")]
    model_repository: Vec<PathBuf>,
}

impl SourceArgs {
    /// Downloads the model, if it is on the Hub.
    pub fn fetch(&self) -> Result<(serving::Source, Original)> {
        if let Some(model) = &self.model {
            return one_file(model);
        }
        // A repository that is named twice does not hold each of its models twice.
        let mut roots = Vec::new();
        for root in &self.model_repository {
            ensure!(
                !BUCKETS.iter().any(|scheme| root.to_string_lossy().starts_with(scheme)),
                "{root:?} is in cloud storage, which is not read; mount it or copy it to a folder, \
                 and name that"
            );
            if !roots.contains(root) {
                roots.push(root.clone());
            }
        }
        Ok((serving::Source::Repositories(roots), Ok(None)))
    }
}

fn one_file(model: &Path) -> Result<(serving::Source, Original)> {
    if let Some(text) = model.to_str().filter(|text| text.starts_with(despina_hub::SCHEME)) {
        let location: Location = text.parse()?;
        let Fetched { path, base } = download(&location)?;
        let base = base.map_err(|error| serving::failure!(InvalidArgument, "{error:#}"));
        if let Ok(Some(Base { repository, .. })) = &base {
            log::info!("{location} was exported from {repository}, whose settings apply");
        }
        let original = base.map(|base| base.map(|base| base.folder));
        return Ok((serving::Source::File { name: location.name().into(), path }, original));
    }
    ensure!(
        !model.is_dir(),
        "{model:?} is a folder; if it is a repository, use --model-repository"
    );
    let name = model.file_stem().unwrap_or_default().to_string_lossy();
    Ok((serving::Source::File { name: name.into(), path: model.into() }, Ok(None)))
}

fn download(location: &Location) -> Result<Fetched> {
    let mut bar = None;
    let mut show = |file: &str, received, size: Option<u64>| {
        if received == 0 {
            bar = None;
            log::info!("downloading {file:?}");
        }
        let bar = bar.get_or_insert_with(|| Progress::bytes("Downloading"));
        bar.reporter()(received, size.unwrap_or(received));
    };
    despina_hub::fetch(location, &despina_hub::Settings::from_environment()?, &mut show)
}
