//! `despina dump convert`.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use despina::{DType, DumpFile, DumpRecord, ErrorKind, Tensor, TensorView, npy};

use crate::file_names::{encode_all, with_suffix};
use crate::terminal::{note, printable};

/// Write each tensor of a dump as NAME.npy
///
/// Names are encoded as for `despina run`, which takes the folder as its --inputs. Later turns of a
/// loop are NAME%turn1.npy and so on. A tensor with no name in a model is NODE.OUTPUT.TIMESTAMP.npy.
/// Several runs keep their folders.
#[derive(clap::Args)]
pub struct Args {
    /// A dump's folder at any level, or one of its files
    path: PathBuf,

    /// The folder for the .npy files
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

pub fn execute(args: &Args) -> Result<String> {
    let runs = super::runs(&args.path)?;
    let is_alone = runs.len() == 1;
    let convert = |files: Vec<DumpFile>| {
        let within = files[0].folder().strip_prefix(&args.path).ok().filter(|_| !is_alone);
        let folder = within.map_or(args.output.clone(), |within| args.output.join(within));
        let count = convert_run(files, &folder)?;
        Ok(printable(&format!("{}: {count} files", folder.display())) + "\n")
    };
    runs.into_iter().map(convert).collect()
}

/// Those of the inputs, and then of the outputs.
fn names(record: &DumpRecord) -> impl Iterator<Item = String> {
    let sides = [("input", &record.inputs), ("", &record.outputs)].into_iter();
    sides.flat_map(move |(side, tensors)| {
        tensors.iter().map(move |tensor| match record.run {
            Some(_) => tensor.name.clone(),
            None => format!("{}.{side}{}.{}", record.name, tensor.slot, record.timestamp),
        })
    })
}

fn convert_run(files: Vec<DumpFile>, folder: &Path) -> Result<usize> {
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot make the folder {}", folder.display()))?;
    let mut all = Vec::from_iter(files.iter().flat_map(|file| names(file.record())));
    all.sort_unstable();
    all.dedup();
    let file_names = encode_all(&Vec::from_iter(all.iter().map(String::as_str)));
    let file_names = HashMap::<_, _>::from_iter(all.iter().zip(file_names));

    let (mut turns, mut written) = (HashMap::new(), HashSet::new());
    for file in files {
        let record = file.read()?;
        let place =
            (record.task, record.name.clone(), record.run.is_none().then_some(record.timestamp));
        let turn = *turns.entry(place).and_modify(|turn| *turn += 1).or_insert(0);
        let suffix = if turn == 0 { String::new() } else { format!("%turn{turn}") };
        for (name, tensor) in names(&record).zip(record.inputs.iter().chain(&record.outputs)) {
            let file_name = with_suffix(&file_names[&name], &suffix);
            if let (Some(values), true) = (&tensor.values, written.insert(file_name.clone())) {
                write(&folder.join(file_name), values)?;
            }
        }
    }
    Ok(written.len())
}

fn write(path: &Path, tensor: &Tensor) -> Result<()> {
    match npy::write(path, tensor.view()) {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            note(&format!("note: {path:?} holds the bits of {} as uint8", tensor.dtype()));
            Ok(npy::write(
                path,
                TensorView::from_bytes(DType::U8, tensor.shape(), tensor.bytes())?,
            )?)
        }
        written => Ok(written?),
    }
}
