//! Opening a model, whose format is told by its content.

use std::path::Path;

use bytes::Bytes;
use despina_tensor::{Context, Result, bail, ensure, error};
use prost::Message;

use crate::onnx::{self, DataFiles, External, ModelProto, Tensors};
use crate::store::Store;
use crate::{Retained, Settings, SourceGraph, Survey, om};

const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// How other files that get taken for a model begin, and what to say about each.
const FOREIGN: &[(usize, &[u8], &str)] = &[
    (
        0,
        b"IMOD",
        "this .om file holds machine code for an Ascend NPU; compile its ONNX source with Despina",
    ),
    (
        0,
        b"PK\x03\x04",
        "this is a zip archive, as PyTorch and Keras checkpoints are; export the model to ONNX",
    ),
    (0, b"\x89HDF", "this is an HDF5 file; export the model to ONNX"),
    (0, b"GGUF", "this is a GGUF file; export the model to ONNX"),
    (0, b"\x1f\x8b", "this file is compressed with gzip; unpack it first"),
    (0, b"<", "this is an HTML or XML page, not a model; download the raw file"),
    (4, b"TFL3", "this is a TensorFlow Lite model; convert it to ONNX"),
    (4, b"ORTM", "this is ONNX Runtime's own .ort format; use the .onnx file that it came from"),
];

/// A model as it was opened, with its data files.
#[derive(Clone)]
pub struct ModelFile {
    store: Store,
    external: External,
}

/// The graph, with what keeps its constants readable and with what it came from.
pub type Opened = (SourceGraph, Retained, ModelFile);

/// Reads everything but the bulk of the weights.
pub fn open(path: &Path, settings: &Settings) -> Result<Opened> {
    let read = || Ok(ModelFile::open(path)?.read(Retained::default(), settings)??);
    Result::<_>::context(read(), || format!("{path:?}"))
}

pub fn parse(bytes: Bytes, settings: &Settings) -> Result<Opened> {
    let mut retained = Retained::default();
    let file = ModelFile { store: retained.store(bytes), external: External::Nowhere };
    Ok(file.read(retained, settings)??)
}

/// Succeeds for a model that needs something unsupported, too.
pub fn survey(path: &Path, settings: &Settings) -> Result<Survey> {
    let read = ModelFile::open(path).and_then(|file| file.read(Retained::default(), settings));
    Ok(match read.context(|| format!("{path:?}"))? {
        Ok((source, ..)) => Survey { operators: source.operators(), ..Survey::default() },
        Err(survey) => survey,
    })
}

impl ModelFile {
    fn open(path: &Path) -> Result<Self> {
        // Beside the path as given: in a Hugging Face cache, the link's target has no neighbours.
        let external = External::Folder(DataFiles::new(path.parent().unwrap_or(Path::new(""))));
        Ok(Self { store: Store::open(path)?.0, external })
    }

    /// Whether it is an `.om` file, which has its shapes built in.
    pub fn is_compiled(&self) -> bool {
        matches!(self.external, External::SameFile)
    }

    /// Reads the same model anew.
    pub fn read_again(&self, settings: &Settings) -> Result<Opened> {
        self.store.expect_unchanged()?;
        if let External::Folder(files) = &self.external {
            files.expect_unchanged()?;
        }
        Ok(self.clone().read(Retained::default(), settings)??)
    }

    fn read(mut self, retained: Retained, settings: &Settings) -> Result<Result<Opened, Survey>> {
        let bytes = self.store.whole()?;
        let (model, stored, bf16) = if om::is_om(&bytes) {
            ensure!(
                settings.interface.is_empty(),
                InvalidInput,
                "an .om file has its inputs and outputs built in; compile its ONNX source again"
            );
            self.external = External::SameFile;
            om::read(&bytes).map(|(model, contract, bf16)| (model, Some(contract), bf16))?
        } else {
            (decode_onnx(&bytes)?, None, false)
        };
        let mut tensors = Tensors::new(bytes, self.store.clone(), self.external, retained);
        let source = onnx::import(model, stored, &mut tensors, settings)?;
        let file = Self { store: self.store, external: tensors.external };
        Ok(source.map(|source| (SourceGraph { bf16, ..source }, tensors.retained, file)))
    }
}

pub(crate) fn refuse_lfs_pointer(start: &[u8]) -> Result<()> {
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
    ensure!(
        !start.starts_with(LFS_POINTER),
        InvalidModel,
        "this is a Git LFS pointer; fetch the real file with `git lfs pull`"
    );
    Ok(())
}

fn decode_onnx(bytes: &Bytes) -> Result<ModelProto> {
    let cause = match ModelProto::decode(bytes.clone()) {
        Ok(model) if model.graph.is_some() => return Ok(model),
        Ok(_) => "it has no graph".to_owned(),
        Err(error) => error.to_string(),
    };
    ensure!(!bytes.is_empty(), InvalidModel, "the file is empty");
    refuse_lfs_pointer(bytes)?;
    let matches = |(offset, magic, _): &&(usize, &[u8], &str)| {
        bytes.get(*offset..).is_some_and(|rest| rest.starts_with(magic))
    };
    if let Some((.., advice)) = FOREIGN.iter().find(matches) {
        bail!(InvalidModel, "{advice}");
    }
    Err(error!(
        InvalidModel,
        "this is no ONNX or .om model, or it is truncated or damaged ({cause})"
    ))
}
