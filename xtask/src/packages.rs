//! What a release consists of: a tarball of the install tree, and a wheel.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::dist::remove;
use crate::python::Environment;
use crate::shell::{Run, command, target_folder};

const RELEASE: &str = concat!("despina-", env!("CARGO_PKG_VERSION"));

/// Returns the folder that has both.
pub fn pack(tree: &Path) -> Result<PathBuf> {
    let target = target_folder()?;
    let (packages, work) = (target.join("packages"), target.join("packing"));
    for folder in [&packages, &work] {
        remove(folder)?;
        fs::create_dir_all(folder)?;
    }
    let name = format!("{RELEASE}-{ARCH}-{OS}");
    command("cp").arg("-RP").arg(tree).arg(work.join(&name)).run()?;
    let tarball = packages.join(format!("{name}.tar.gz"));
    command("tar").arg("-czf").arg(tarball).arg("-C").arg(&work).arg(&name).run()?;
    wheel(&tree.join("bin/despina"), &work, &packages)?;
    remove(&work)?;
    Ok(packages)
}

/// The Python package with `program` added, which pip puts on the path.
fn wheel(program: &Path, work: &Path, packages: &Path) -> Result<()> {
    let tools = Environment::for_packaging()?;
    let [built, unpacked, packed] = ["built", "unpacked", "packed"].map(|name| work.join(name));
    tools.build_wheel("release", &built)?;
    tools.tool("wheel").arg("unpack").arg(only_entry(&built)?).arg("-d").arg(&unpacked).run()?;
    let contents = only_entry(&unpacked)?;
    let scripts = contents.join(format!("{RELEASE}.data/scripts"));
    fs::create_dir_all(&scripts)?;
    fs::copy(program, scripts.join("despina"))?;
    fs::create_dir(&packed)?;
    let is_linux = OS == "linux";
    let destination = if is_linux { &packed } else { packages };
    tools.tool("wheel").arg("pack").arg(contents).arg("-d").arg(destination).run()?;
    if is_linux {
        // It gives the oldest manylinux tag that both the module and the program can keep.
        tools
            .tool("auditwheel")
            .env("PATH", tools.path()?)
            .arg("repair")
            .arg(only_entry(&packed)?)
            .arg("-w")
            .arg(packages)
            .run()?;
    }
    Ok(())
}

pub fn only_entry(folder: &Path) -> Result<PathBuf> {
    let entry = folder.read_dir()?.next().with_context(|| format!("{folder:?} is empty"))?;
    Ok(entry?.path())
}
