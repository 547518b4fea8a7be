//! The real programs that `tests/fleet` puts around the server.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::shell::{Run, command, conda_environment, target_folder};

const PROGRAMS: [&str; 8] = [
    "actionlint",
    "etcd",
    "kubernetes-client",
    "kubernetes-helm",
    "kubernetes-server",
    "minio-server",
    "prometheus",
    "traefik",
];

/// Installs them, and returns the folders that they are in.
pub fn install() -> Result<[PathBuf; 2]> {
    let prefix = target_folder()?.join("fleet");
    let stamp = prefix.join("made-from.txt");
    if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == PROGRAMS.join(" ")) {
        conda_environment(&prefix, PROGRAMS).context("the fleet's programs need micromamba")?;
        // Microsoft's emulator of Azure Storage.
        command("npm")
            .args(["install", "--silent", "--ignore-scripts", "--no-audit", "--prefix"])
            .arg(prefix.join("npm"))
            .arg("azurite@3")
            .run()?;
        fs::write(stamp, PROGRAMS.join(" "))?;
    }
    Ok([prefix.join("bin"), prefix.join("npm/node_modules/.bin")])
}
