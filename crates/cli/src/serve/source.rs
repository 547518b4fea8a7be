//! Where the models come from: repositories, one file, or the Hugging Face Hub.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use despina_hub::{Base, Fetched, Location};
use despina_serving::{self as serving, Mirror, Scratch};

use super::ModelArgs;
use crate::progress::Progress;

/// See [`serving::Settings::exported_from`].
type Original = serving::Result<Option<PathBuf>>;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct SourceArgs {
    /// An .onnx or .om file, or hf://owner/name[@revision][/file]
    model: Option<PathBuf>,

    /// A Triton model repository, laid out as DIR/NAME/1/model.onnx, in a folder or under s3://,
    /// gs:// or as://; may be repeated
    #[arg(long, alias = "model-store", value_name = "DIR")]
    model_repository: Vec<PathBuf>,
}

/// Where the models are. The copies of buckets last as long as this does.
pub struct Origin {
    source: serving::Source,
    original: Original,
    copies: Vec<(Arc<dyn Mirror>, Scratch)>,
}

impl SourceArgs {
    /// Downloads the model, if it is on the Hub.
    pub fn fetch(&self) -> Result<Origin> {
        let Some(model) = &self.model else { return Origin::repositories(&self.model_repository) };
        let (source, original) = one_file(model)?;
        Ok(Origin { source, original, copies: Vec::new() })
    }
}

impl Origin {
    pub fn repositories(named: &[PathBuf]) -> Result<Self> {
        let (mut roots, mut copies) = (Vec::new(), Vec::new());
        // A repository that is named twice does not hold each of its models twice.
        for (_, name) in named.iter().enumerate().filter(|&(n, name)| !named[..n].contains(name)) {
            let copy = bucket_address(name).map(despina_buckets::open).transpose()?;
            roots.push(copy.as_ref().map_or(&**name, |(mirror, _)| mirror.folder()).to_owned());
            copies.extend(copy);
        }
        Ok(Self { source: serving::Source::Repositories(roots), original: Ok(None), copies })
    }

    pub fn settings(&self, flags: &ModelArgs) -> Result<serving::Settings> {
        Ok(serving::Settings {
            exported_from: self.original.clone(),
            mirrors: self.copies.iter().map(|(mirror, _)| Arc::clone(mirror)).collect(),
            ..flags.settings(self.source.clone())?
        })
    }
}

fn bucket_address(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| despina_buckets::is_address(text))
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
    ensure!(bucket_address(model).is_none(), "a bucket is served with --model-repository");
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
