//! libFuzzer on the target that `FUZZ_TARGET` names, as `cargo xtask fuzz` starts it.
//!
//! It works in a folder with `corpus` and `findings`, and goes on after a panic, so that one run finds
//! all that it can.

#![no_main]

use std::sync::OnceLock;
use std::{env, fs};

use despina_fuzz::{TARGETS, Target};

static TARGET: OnceLock<&Target> = OnceLock::new();

libfuzzer_sys::fuzz_target!(
    init: {
        let name = env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set");
        let target = TARGETS.iter().find(|target| target.name == name).expect("a known target");
        for (number, seed) in (target.seeds)().iter().enumerate() {
            fs::write(format!("corpus/seed-{number}"), seed).expect("there is a corpus");
        }
        TARGET.get_or_init(|| target);
    },
    |input: &[u8]| {
        if let Err(fault) = TARGET.wait().try_input(input) {
            let name = fault.place.replace(['/', ':'], "-");
            fs::write(format!("findings/panic-{name}"), input).expect("there are findings");
        }
    }
);
