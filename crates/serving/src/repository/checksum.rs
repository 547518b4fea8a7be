//! Triton's `checksum` repository agent: a model loads only if its files have the listed digests.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use md5::{Digest, Md5};

use super::ModelFolder;
use super::folder::unreadable;
use crate::config::ModelConfig;
use crate::{Quoted, Result, failure, require};

pub(super) fn verify(config: &ModelConfig, folder: &ModelFolder) -> Result<()> {
    let agents = config.model_repository_agents.iter().flat_map(|list| &list.agents);
    for (key, expected) in agents.filter(|a| a.name == "checksum").flat_map(|a| &a.parameters) {
        let file = key.split_once(':').filter(|(kind, _)| kind.eq_ignore_ascii_case("MD5"));
        let (_, file) = file.ok_or_else(|| {
            failure!(InvalidArgument, "the checksum agent's key {} is not MD5:<file>", Quoted(key))
        })?;
        let path = folder.confine("", file)?;
        let found = digest(&path).map_err(|error| unreadable(&path, &error))?;
        // The true digest stays out of the message, which may go to a client.
        require!(
            found.eq_ignore_ascii_case(expected.trim()),
            "the MD5 checksum of {} is not {}",
            Quoted(file),
            Quoted(expected)
        );
    }
    Ok(())
}

fn digest(path: &Path) -> io::Result<String> {
    let (mut reader, mut hasher) =
        (BufReader::with_capacity(1 << 20, File::open(path)?), Md5::new());
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let used = chunk.len();
        reader.consume(used);
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
