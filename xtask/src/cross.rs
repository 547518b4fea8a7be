//! The engine on 64-bit Arm, from an x86-64 Linux machine.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{Run, cargo, command, conda_environment, path_with, target_folder};

const LINUX: &str = "aarch64-unknown-linux-gnu";
const APPLE: &str = "aarch64-apple-darwin";
const LINKER: &str = "aarch64-linux-gnu-gcc";
const EMULATOR: &str = "qemu-aarch64";
const ENGINE: [&str; 6] = [
    "despina-tensor",
    "despina-kernels",
    "despina-ops",
    "despina-compiler",
    "despina-runtime",
    "despina",
];

pub fn run(test_arguments: &[&str]) -> Result<()> {
    for program in [LINKER, EMULATOR] {
        command(program).arg("--version").output().with_context(|| {
            format!(
                "cannot start {program}; on Debian or Ubuntu, install \
                 gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user"
            )
        })?;
    }
    let toolchain =
        if has_target(LINUX)? && has_target(APPLE)? { None } else { Some(conda_rust()?) };
    engine_cargo(toolchain.as_deref(), "check", APPLE)?.arg("--all-targets").run()?;
    engine_cargo(toolchain.as_deref(), "test", LINUX)?
        .args(test_arguments)
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", LINKER)
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", EMULATOR)
        .env("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu")
        .run()
}

fn has_target(target: &str) -> Result<bool> {
    let output =
        command("rustc").args(["--print", "target-libdir", "--target", target]).output()?;
    Ok(Path::new(String::from_utf8(output.stdout)?.trim_end()).is_dir())
}

/// Installs the oldest Rust that we support, with both targets, and returns its `bin` folder.
fn conda_rust() -> Result<PathBuf> {
    let prefix = target_folder()?.join("cross/toolchain");
    if ![LINUX, APPLE].iter().all(|target| prefix.join("lib/rustlib").join(target).is_dir()) {
        let packages = ["rust".into(), format!("rust-std-{LINUX}"), format!("rust-std-{APPLE}")];
        let packages = packages.map(|name| format!("{name}={}", env!("CARGO_PKG_RUST_VERSION")));
        conda_environment(&prefix, packages).with_context(|| {
            format!("run `rustup target add {LINUX} {APPLE}`, or install micromamba")
        })?;
    }
    Ok(prefix.join("bin"))
}

fn engine_cargo(toolchain: Option<&Path>, subcommand: &str, target: &str) -> Result<Command> {
    let mut cargo = cargo(subcommand);
    if let Some(bin) = toolchain {
        cargo.env("PATH", path_with([bin.to_owned()])?);
        // The outer Cargo points this at the libraries of its own compiler.
        cargo.env_remove("LD_LIBRARY_PATH");
    }
    // A folder apart, since another compiler would rebuild the macros of the native build.
    cargo.env("CARGO_TARGET_DIR", target_folder()?.join("cross"));
    cargo.args(["--target", target]).args(ENGINE.iter().flat_map(|name| ["--package", name]));
    Ok(cargo)
}
