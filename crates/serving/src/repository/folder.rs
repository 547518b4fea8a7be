//! A model's folder, and the files in it that its configuration names.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use despina::DType;
use despina::doors::read_at_most;

use crate::config::ModelConfig;
use crate::{NamedTensor, Quoted, Result, Scratch, failure, require, strings};

const MAX_LABELS_SIZE: usize = 256 << 20;
/// A short label takes many times the room that it does in its file.
const MAX_LABELS: usize = 4 << 20;
const MAX_DATA_SIZE: usize = 1 << 30;

pub(crate) struct ModelFolder {
    pub path: PathBuf,
    /// Holds the folder, if a load call sent its files.
    upload: Option<Scratch>,
}

impl ModelFolder {
    pub fn at(path: PathBuf) -> Self {
        Self { path, upload: None }
    }

    /// Writes `files`, by their paths in the folder, where only this user can reach them.
    pub(super) fn upload(name: &str, files: &[(String, Bytes)]) -> Result<Self> {
        let unwritable = |error| failure!(Internal, "cannot store the model's files: {error}");
        let upload = Scratch::new().map_err(unwritable)?;
        let path = upload.path().join(name);
        for (file, content) in files {
            require!(is_downward(file), "the file {} is outside the model's folder", Quoted(file));
            let target = path.join(file);
            let written = fs::create_dir_all(target.parent().unwrap_or(&path))
                .and_then(|()| fs::write(&target, content));
            written.map_err(|error| {
                failure!(InvalidArgument, "cannot store {}: {error}", Quoted(file))
            })?;
        }
        Ok(Self { path, upload: Some(upload) })
    }

    pub(super) fn is_uploaded(&self) -> bool {
        self.upload.is_some()
    }

    /// The path of `file` in `subfolder`, unless that leads out of the repository.
    ///
    /// A client may send the configuration, and must not be able to read other files through it.
    pub fn confine(&self, subfolder: &str, file: &str) -> Result<PathBuf> {
        let base = self.path.join(subfolder);
        require!(is_downward(file), "{} is outside {base:?}", Quoted(file));
        let path = base.join(file);
        if path.ancestors().take_while(|part| *part != base).all(|part| !part.is_symlink()) {
            return Ok(path);
        }
        let target = fs::canonicalize(&path).map_err(|error| unreadable(&path, &error))?;
        // In the Hugging Face cache, every file is a link into one folder of blobs.
        let beside_config = fs::canonicalize(self.path.join("config.pbtxt")).ok();
        let beside_config = beside_config.as_deref().and_then(Path::parent);
        let homes = [Some(&*base), Some(&*self.path), self.path.parent(), beside_config];
        let mut homes = homes.into_iter().flatten().flat_map(fs::canonicalize);
        require!(
            homes.any(|home| target.starts_with(home)),
            "{path:?} is a link that leads outside the repository"
        );
        Ok(path)
    }

    /// Replaces the data of `tensor` with the start of a file.
    pub fn fill_from_file(
        &self,
        tensor: &mut NamedTensor,
        subfolder: &str,
        file: &str,
    ) -> Result<()> {
        let mut data = read(&self.confine(subfolder, file)?, MAX_DATA_SIZE)?;
        let place = format_args!("{subfolder} file {}", Quoted(file));
        data.truncate(match tensor.dtype {
            DType::String => {
                strings::size_of_first(&data, tensor.count()?).map_err(|e| e.at(place))?
            }
            _ => tensor.byte_size()?,
        });
        tensor.data = data.into();
        tensor.check_data("tensor").map_err(|error| error.at(place))
    }

    /// For each output that has a `label_filename`, the lines of that file.
    pub fn labels(&self, config: &ModelConfig) -> Result<BTreeMap<String, Arc<[String]>>> {
        let mut labels = BTreeMap::new();
        for output in config.output.iter().filter(|output| !output.label_filename.is_empty()) {
            let lines = self.confine("", &output.label_filename).and_then(|path| lines(&path));
            labels.insert(output.name.clone(), lines.map_err(|error| error.at("label_filename"))?);
        }
        Ok(labels)
    }
}

fn is_downward(file: &str) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    !file.is_empty() && Path::new(file).components().all(is_plain)
}

fn lines(path: &Path) -> Result<Arc<[String]>> {
    let bytes = read(path, MAX_LABELS_SIZE)?;
    // Follows a byte order mark.
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    require!(
        !is_damaged && !text.contains('\0'),
        "{path:?} is not UTF-8, and its encoding cannot be told; save it as UTF-8"
    );
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    require!(text.lines().nth(MAX_LABELS).is_none(), "{path:?} has over {MAX_LABELS} lines");
    // A label that is nothing but space is meant so, as in the alphabet of a text recogniser.
    let trim =
        |line: &str| Some(line.trim_end()).filter(|rest| !rest.is_empty()).unwrap_or(line).into();
    Ok(text.lines().map(trim).collect())
}

fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    read_at_most(path, limit).map_err(|error| unreadable(path, &error))
}

pub(super) fn unreadable(path: &Path, error: &std::io::Error) -> crate::Error {
    failure!(InvalidArgument, "cannot read {path:?}: {error}")
}
