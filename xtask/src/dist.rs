//! The install tree, laid out as the builds of AscendCL and Triton programs expect.

use std::env::consts::{ARCH, DLL_SUFFIX};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::shell::{Run, cargo, command, target_folder};

/// Folders of the checkout, and where each goes.
const COPIED: [(&str, &str); 6] = [
    ("include", "include"),
    ("crates/ascendcl/install", ""),
    ("crates/trtserver/install", ""),
    ("crates/trtserver/proto", "share/trtserver"),
    ("crates/serving/proto", "share/trtserver"),
    ("python/acl", "python/site-packages/acl"),
];
/// Builds link these too. As links to one library, they share one runtime.
const LIBRARY_NAMES: [&str; 5] = ["nnopbase", "opapi", "acl_op_compiler", "acl_cblas", "acl_dvpp"];

pub fn release() -> Result<PathBuf> {
    let packages = ["cli", "ascendcl", "trtserver"].map(|name| format!("--package=despina-{name}"));
    cargo("build").arg("--release").args(packages).run()?;
    let target = target_folder()?;
    let root = assemble(&target.join("release"), target.join("dist"))?;
    // The one in target/release keeps its symbols, for profiles and backtraces.
    command("strip").arg(root.join("bin/despina")).run()?;
    Ok(root)
}

pub fn dev() -> Result<PathBuf> {
    // The same packages as the tests', so that Cargo picks the same features and reuses its work.
    cargo("build")
        .args(["--workspace", "--exclude", "despina-python", "--exclude", "xtask"])
        .run()?;
    let built = target_folder()?.join("debug");
    assemble(&built, built.join("dist"))
}

/// The tree is made anew, so that nothing stale stays and programs that run keep their files.
fn assemble(built: &Path, root: PathBuf) -> Result<PathBuf> {
    let partial = root.with_extension("partial");
    let replace = || -> Result<()> {
        remove(&partial)?;
        fill(built, &partial)?;
        remove(&root)?;
        Ok(fs::rename(&partial, &root)?)
    };
    replace().with_context(|| format!("cannot write {}", root.display()))?;
    Ok(root)
}

pub fn remove(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}

fn fill(built: &Path, root: &Path) -> Result<()> {
    let link = |name: &str, target: &str| {
        let path = root.join(name);
        fs::create_dir_all(path.parent().expect("under the root"))?;
        symlink(target, path)
    };
    for (source, target) in COPIED {
        copy_folder(Path::new(source), &root.join(target))?;
    }
    fs::copy("LICENSE", root.join("LICENSE"))?;
    let library = format!("libascendcl{DLL_SUFFIX}");
    link("bin/atc", "despina")?;
    link("bin/tritonserver", "despina")?;
    fs::copy(built.join("despina"), root.join("bin/despina"))?;
    for name in [&library, &format!("libtrtserver{DLL_SUFFIX}")] {
        fs::copy(built.join(name), root.join("lib64").join(name))?;
    }
    // As Triton's own programs include it.
    link("include/src/core/trtserver.h", "../../trtserver.h")?;
    link(&format!("lib64/stub/{library}"), &format!("../{library}"))?;
    for name in LIBRARY_NAMES {
        link(&format!("lib64/lib{name}{DLL_SUFFIX}"), &library)?;
        link(&format!("lib64/stub/lib{name}{DLL_SUFFIX}"), &library)?;
    }
    // Builds look for the same two folders under each of these.
    let platform = format!("{ARCH}-linux");
    for folder in ["runtime", "acllib", &platform] {
        link(&format!("{folder}/include"), "../include")?;
        link(&format!("{folder}/lib64"), "../lib64")?;
    }
    link(&format!("{platform}/runtime"), "../runtime")?;
    link(&format!("{platform}/acllib"), "../acllib")?;
    Ok(link("driver", "lib64")?)
}

fn copy_folder(source: &Path, target: &Path) -> Result<()> {
    fs::create_dir_all(target)?;
    for entry in source.read_dir().with_context(|| format!("cannot list {}", source.display()))? {
        let entry = entry?;
        let (source, target) = (entry.path(), target.join(entry.file_name()));
        if !source.is_dir() {
            fs::copy(source, target)?;
        } else if entry.file_name() != "__pycache__" {
            copy_folder(&source, &target)?;
        }
    }
    Ok(())
}
