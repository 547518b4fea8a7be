//! What to do with arbitrary bytes, for each kind of input that Despina parses.
//!
//! A target may refuse its input. It has found a fault if it panics, on whichever thread, and even if
//! the product would have caught that.

mod config;
mod dump;
mod model;
mod request;

use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{fs, panic};

use parking_lot::Mutex;

pub struct Target {
    pub name: &'static str,
    /// Returns whether the input was accepted.
    run: fn(&[u8]) -> bool,
    /// Inputs that are well formed.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 5] = [
    Target { name: "onnx", run: model::onnx, seeds: model::onnx_seeds },
    Target { name: "om", run: model::om, seeds: model::om_seeds },
    Target { name: "config", run: config::run, seeds: config::seeds },
    Target { name: "request", run: request::run, seeds: request::seeds },
    Target { name: "dump", run: dump::run, seeds: dump::seeds },
];

pub struct Fault {
    /// In the source, which tells one fault from another.
    pub place: String,
    pub message: String,
}

impl Target {
    /// Whether `input` was accepted. One call at a time, as a panic is the whole process's.
    pub fn try_input(&self, input: &[u8]) -> Result<bool, Fault> {
        static FIRST: Mutex<Option<Fault>> = Mutex::new(None);
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            panic::set_hook(Box::new(|panic| {
                eprintln!("{panic}");
                let place = panic.location().map(ToString::to_string).unwrap_or_default();
                FIRST.lock().get_or_insert(Fault { place, message: panic.to_string() });
            }));
        });
        let is_accepted = panic::catch_unwind(|| (self.run)(input)).unwrap_or(false);
        FIRST.lock().take().map_or(Ok(is_accepted), Err)
    }
}

/// A path in the checkout.
fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The contents of the files in `folder` whose names end in `ending`, by name.
fn fixtures(folder: &str, ending: &str) -> Vec<Vec<u8>> {
    let entries = fixture(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut paths = Vec::from_iter(entries.filter(|path| path.to_string_lossy().ends_with(ending)));
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}
