//! Compiles the schema of `config.pbtxt`, into Rust types and into a descriptor for reflection.

use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.open_file("model_config.proto")?;
    let descriptor = PathBuf::from(env::var("OUT_DIR")?).join("model_config.bin");
    fs::write(descriptor, compiler.encode_file_descriptor_set())?;
    Ok(prost_build::Config::new().btree_map(["."]).compile_fds(compiler.file_descriptor_set())?)
}
