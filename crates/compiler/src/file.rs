//! Opening a model, whose format is told by its content.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use despina_tensor::memory::map_file;
use despina_tensor::{Context, Result, bail, ensure, error};
use prost::Message;

use crate::constant::Store;
use crate::onnx::{self, External, ModelProto, Tensors};
use crate::{Retained, Settings, SourceGraph, om};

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

/// Reads everything but the bulk of the weights.
pub fn open(path: &Path, settings: &Settings) -> Result<(SourceGraph, Retained)> {
    let read = || {
        let (file, len) = open_regular(path)?;
        let bytes = if len == 0 { Bytes::new() } else { Bytes::from_owner(map_file(&file)?) };
        // Beside the path as given: in a Hugging Face cache, the link's target has no neighbours.
        let external = External::Folder(path.parent().unwrap_or(Path::new("")).into());
        read_model(
            bytes,
            Store::File(Arc::new((file, path.into()))),
            external,
            Retained::default(),
            settings,
        )
    };
    read().context(|| format!("{path:?}"))
}

pub fn parse(bytes: Bytes, settings: &Settings) -> Result<(SourceGraph, Retained)> {
    let mut retained = Retained::default();
    read_model(bytes.clone(), retained.store(bytes), External::Nowhere, retained, settings)
}

/// The file and its length. Opening a pipe would wait for a writer, so that is checked first.
pub(crate) fn open_regular(path: &Path) -> Result<(File, u64)> {
    let metadata = path.metadata()?;
    ensure!(!metadata.is_dir(), Io, "this is a folder, not a file");
    ensure!(metadata.is_file(), Io, "this is not a regular file");
    let file = File::open(path)?;
    let len = file.metadata()?.len();
    Ok((file, len))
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

fn read_model(
    bytes: Bytes,
    store: Store,
    mut external: External,
    retained: Retained,
    settings: &Settings,
) -> Result<(SourceGraph, Retained)> {
    let model = if om::is_om(&bytes) {
        external = External::SameFile;
        om::read(&bytes)?
    } else {
        decode_onnx(&bytes)?
    };
    let mut tensors = Tensors::new(bytes, store, external, retained);
    Ok((onnx::import(model, &mut tensors, settings)?, tensors.retained))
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
