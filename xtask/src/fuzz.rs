//! Coverage-guided fuzzing with libFuzzer, on stable Rust.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::python::Environment;
use crate::shell::{Run, cargo, command, target_folder};

const TARGETS: [&str; 5] = ["onnx", "om", "config", "request", "dump"];
const COVERAGE: [&str; 5] = [
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=4",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
];
/// An input that needs more than these seconds or mebibytes is a finding too.
const CAPS: [&str; 3] = ["-timeout=20", "-rss_limit_mb=2048", "-max_len=40000"];

pub fn run(arguments: &[&str]) -> Result<()> {
    let (minutes, named) = match arguments {
        ["--minutes", minutes, named @ ..] => (minutes.parse().context("--minutes")?, named),
        named => (10.0, named),
    };
    ensure!(named.iter().all(|name| TARGETS.contains(name)), "the targets are {TARGETS:?}");
    // With a target named, the flags spare build scripts and macros, which have no libFuzzer.
    let host = String::from_utf8(command("rustc").arg("--print=host-tuple").output()?.stdout)?;
    cargo("build")
        .args(["--package=despina-fuzz", "--features=libfuzzer", "--profile=fuzz"])
        .args(["--target", host.trim()])
        .env("RUSTFLAGS", COVERAGE.join(" "))
        .run()?;
    let program = target_folder()?.join(host.trim()).join("fuzz/fuzz");
    let mut count = 0;
    for name in if named.is_empty() { &TARGETS } else { named } {
        count += fuzz(&program, name, Duration::from_secs_f64(60.0 * minutes))?;
    }
    ensure!(
        count == 0,
        "mend the {count} findings, and keep them in crates/fuzz/regressions/TARGET"
    );
    Ok(())
}

/// Returns the number of findings. The corpus is kept for the next time.
fn fuzz(program: &Path, name: &str, time: Duration) -> Result<usize> {
    let folder = target_folder()?.join("fuzzing").join(name);
    let (corpus, findings) = (folder.join("corpus"), folder.join("findings"));
    let is_new = !corpus.exists();
    crate::dist::remove(&findings)?;
    [&corpus, &findings].into_iter().try_for_each(fs::create_dir_all)?;
    if is_new && name == "onnx" {
        Environment::prepare()?.script("crates/fuzz/operator_seeds.py").arg(&corpus).run()?;
    }
    let (start, log) = (Instant::now(), fs::File::create(folder.join("log"))?);
    // libFuzzer ends at an input that passes a cap.
    while let left @ 1.. = time.saturating_sub(start.elapsed()).as_secs_f64().ceil() as u64 {
        let status = command(program)
            .current_dir(&folder)
            .env("FUZZ_TARGET", name)
            .args(["corpus", "-artifact_prefix=findings/", &format!("-max_total_time={left}")])
            .args(CAPS)
            .arg("-report_slow_units=1000")
            .stderr(log.try_clone()?)
            .status()?;
        let has_findings = findings.read_dir()?.next().is_some();
        ensure!(status.success() || has_findings, "it failed; see {}/log", folder.display());
    }
    let found = findings.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    found.iter().for_each(|path| println!("{}", path.display()));
    println!(
        "{name}: {} findings in {:.0?}; see {}/log",
        found.len(),
        start.elapsed(),
        folder.display()
    );
    Ok(found.len())
}
