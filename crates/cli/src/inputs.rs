//! Finding and reading the files that hold a model's inputs.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap_lex::OsStrExt;
use despina::{Container, DatumView, Tensor, TensorInfo, npy};

use crate::file_names::file_names;

#[derive(clap::Args)]
pub struct InputArgs {
    /// A folder with a NAME.npy for each input
    #[arg(long, value_name = "DIR")]
    inputs: Option<PathBuf>,

    /// The .npy file of one input, instead of the folder's; FILE alone if the model has one input
    #[arg(long, value_name = "NAME=FILE")]
    input: Vec<OsString>,
}

impl InputArgs {
    /// Reads the inputs in the model's order. One that no flag covers comes from `otherwise`,
    /// unless it is optional.
    pub fn read<'a>(
        &self,
        inputs: &'a [TensorInfo],
        mut otherwise: impl FnMut(&TensorInfo) -> Result<Tensor>,
    ) -> Result<Vec<(&'a str, Tensor)>> {
        if let Some(folder) = &self.inputs {
            let shown = folder.display();
            ensure!(folder.is_dir(), "--inputs {shown} is not a folder; for a file, use --input");
        }
        let mut files = vec![None; inputs.len()];
        for argument in &self.input {
            let (index, file) = split(argument, inputs)?;
            let repeated = files[index].replace(file.to_owned()).is_some();
            ensure!(!repeated, "--input gives {:?} twice", inputs[index].name);
        }
        let mut tensors = Vec::new();
        for ((input, file), file_name) in inputs.iter().zip(files).zip(file_names(inputs)) {
            let TensorInfo { name, container, .. } = input;
            let is_optional =
                matches!(container, Container::OptionalTensor | Container::OptionalSequence);
            let in_folder = self.inputs.as_ref().map(|folder| folder.join(file_name));
            let file = file.or(in_folder.filter(|file| !is_optional || file.exists()));
            if is_optional && file.is_none() {
                continue;
            }
            ensure!(
                matches!(container, Container::Tensor | Container::OptionalTensor),
                "input {name:?} takes a {}, which a .npy file cannot hold; run the model from Python or Rust",
                container.describe(input.dtype).trim_start_matches("optional ")
            );
            let tensor = match file {
                Some(file) => npy::read(file).with_context(|| format!("input {name:?}"))?,
                None => otherwise(input)?,
            };
            tensors.push((name.as_str(), tensor));
        }
        Ok(tensors)
    }
}

/// Both a name and a path may hold `=`, so the model's names decide where the one ends.
fn split<'a>(argument: &'a OsStr, inputs: &[TensorInfo]) -> Result<(usize, &'a Path)> {
    let named = inputs.iter().enumerate().filter_map(|(index, input)| {
        Some((index, argument.strip_prefix(&input.name)?.strip_prefix("=")?))
    });
    match named.min_by_key(|(_, file)| file.len()) {
        Some((index, file)) => Ok((index, Path::new(file))),
        None if inputs.len() == 1 && (!argument.contains("=") || Path::new(argument).exists()) => {
            Ok((0, Path::new(argument)))
        }
        None => {
            let names: Vec<_> = inputs.iter().map(|input| &input.name).collect();
            bail!("--input {argument:?} is not NAME=FILE with one of the model's inputs, {names:?}")
        }
    }
}

pub fn views<'a>(inputs: &'a [(&str, Tensor)]) -> Vec<(&'a str, DatumView<'a>)> {
    inputs.iter().map(|(name, tensor)| (*name, DatumView::Tensor(tensor.view()))).collect()
}
